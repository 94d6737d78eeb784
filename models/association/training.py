"""Fit the association. Its loss is on each jet at each candidate, and on the events' scores."""

import copy
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from jetsieve.errors import InputError
from jetsieve.kernels.association import MOST_LOG_ODDS, describe
from jetsieve.kernels.jagged import Lists, parents
from jetsieve.kernels.reductions import nth_of_one_kind
from jetsieve.kernels.vertices import FEATURES
from jetsieve.models.association.model import AssociationModel, kernel_inputs
from jetsieve.models.association.settings import AssociationTraining
from jetsieve.progress import progress_bar

_SAME_VERTEX = 0.5
"""mm. A candidate this near to a jet's true vertex is that vertex."""
_GROUP_SIZES = (2, 3, 4, 5)
_SIGNAL_WEIGHT = 8.0
"""Triggers run at high efficiency, where to lose an event costs more than to pass one."""
_BATCH_EVENTS = 128
_FEWEST_EVENTS = 100


class _Events(NamedTuple):
    """Events with equally many jets, so that nothing is padded."""

    x: torch.Tensor
    """(events, jets, candidates, FEATURES), in half precision."""
    belongs: torch.Tensor
    """(events, jets, candidates): 1, 0, or -1 where it is not known."""
    is_candidate: torch.Tensor
    """(events, candidates)"""
    has_group: torch.Tensor
    """(events, `_GROUP_SIZES`): whether that many jets share a true vertex."""
    weight: torch.Tensor
    """(events,)"""


def _examples(chunks: Iterable[tuple[Lists, Lists]]) -> list[_Events]:
    by_size: dict[int, list[_Events]] = {}
    for jets, tracks in chunks:
        x, z = describe(jets.offsets, *kernel_inputs(jets, tracks))
        event, true_z = parents(jets.offsets), jets["true_z"]
        belongs = (abs(z[event] - true_z[:, None]) < _SAME_VERTEX).astype(np.int8)
        # Of a jet without a true z, we know only that it is not from the other jets' vertex.
        is_true_vertex = np.zeros(z.shape, bool)
        np.logical_or.at(is_true_vertex, event, belongs > 0)
        belongs[np.isnan(z[event]) | (np.isnan(true_z)[:, None] & ~is_true_vertex[event])] = -1
        groups = [nth_of_one_kind(jets.offsets, true_z, jets["pt"], n) > 0 for n in _GROUP_SIZES]
        sizes = np.diff(jets.offsets) * np.isfinite(z[:, 0])
        for size in np.unique(sizes[sizes > 0]):
            own = np.flatnonzero(sizes == size)
            rows = jets.offsets[own, None] + np.arange(size)
            parts = (
                x[rows][..., :size].swapaxes(2, 3).astype(np.float16, order="C"),
                belongs[rows][..., :size],
                np.isfinite(z[own, :size]),
                np.stack(groups, axis=1)[own],
                jets["weight"][rows[:, 0]].astype(np.float32),
            )
            by_size.setdefault(size, []).append(_Events(*map(torch.from_numpy, parts)))
    return [_Events(*map(torch.cat, zip(*parts, strict=True))) for parts in by_size.values()]


def _batches(groups: list[_Events], rng: np.random.Generator) -> Iterator[_Events]:
    chosen = []
    for group in groups:
        order = torch.from_numpy(rng.permutation(len(group.x)))
        chosen += [(group, some) for some in torch.split(order, _BATCH_EVENTS)]
    for k in rng.permutation(len(chosen)):
        group, some = chosen[k]
        yield _Events(*(part[some] for part in group))


def _loss(network: torch.nn.Module, events: _Events) -> torch.Tensor:
    """Return the sum over the events."""
    logit = network(4 * events.x.float() - 2)[..., 0].clamp(-MOST_LOG_ODDS, MOST_LOG_ODDS)
    _, jets, candidates = logit.shape
    each = cross_entropy(logit, events.belongs.clamp(min=0).float(), reduction="none")
    loss = (each * (events.belongs >= 0)).sum((1, 2)) / candidates

    # chances[k] is that of k or more jets at each candidate, and misses[k] that of fewer.
    most = min(jets, _GROUP_SIZES[-1])
    chances = logit.new_zeros((most + 1, len(logit), candidates))
    chances[0] = 1
    misses = 1 - chances
    for hit, miss in zip(logit.sigmoid().unbind(1), (-logit).sigmoid().unbind(1), strict=True):
        chances, misses = (
            torch.cat([x[:1], x[1:] * miss + x[:-1] * hit]) for x in (chances, misses)
        )
    first = _GROUP_SIZES[0]
    scores = (chances[first:] + 1e-30).log() - (misses[first:] + 1e-30).log()
    best = scores.masked_fill(~events.is_candidate, -1e3).amax(2).T
    # Shifting the score as far as the weight does leaves it the true log odds.
    has_group, shifted = (
        events.has_group[:, : best.shape[1]].float(),
        best + math.log(_SIGNAL_WEIGHT),
    )
    weight = 1 + (_SIGNAL_WEIGHT - 1) * has_group
    loss += cross_entropy(shifted, has_group, weight, reduction="none").sum(1)
    return torch.dot(loss, events.weight)


def fit_association(
    training: Iterable[tuple[Lists, Lists]],
    validation: Iterable[tuple[Lists, Lists]],
    settings: AssociationTraining,
    progress: bool = True,
) -> AssociationModel:
    """Take chunks of events' jets, with `true_z` and `weight`, and of their selected tracks."""
    fit_on, held_out = _examples(training), _examples(validation)
    events, held = (sum(len(x.x) for x in groups) for groups in (fit_on, held_out))
    if events < _FEWEST_EVENTS or not held:
        raise InputError(
            f"There are {events} events with jets and tracks to train on, and {held} to validate "
            f"on. Give at least {_FEWEST_EVENTS}, and some for each."
        )
    rng = np.random.default_rng(settings.seed)
    with torch.random.fork_rng():
        torch.manual_seed(settings.seed)
        hidden, output = (
            torch.nn.Linear(FEATURES, settings.units),
            torch.nn.Linear(settings.units, 1),
        )
    network = torch.nn.Sequential(hidden, torch.nn.ReLU(), output)
    optimiser = torch.optim.Adam(network.parameters())
    steps = sum(len(range(0, len(x.x), _BATCH_EVENTS)) for x in fit_on) * settings.epochs
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, steps, pct_start=0.1)
    losses: dict[str, list[float]] = {"training": [], "validation": []}
    best = network.state_dict()
    with progress_bar("Training", settings.epochs, progress) as advance:
        for _ in range(settings.epochs):
            total = 0.0
            for batch in _batches(fit_on, rng):
                loss = _loss(network, batch)
                optimiser.zero_grad()
                (loss / _BATCH_EVENTS).backward()  # type: ignore[no-untyped-call]
                optimiser.step()
                schedule.step()
                total += loss.item()
            with torch.no_grad():
                checked = sum(_loss(network, x).item() for x in _batches(held_out, rng)) / held
            if checked < min(losses["validation"], default=np.inf):
                best = copy.deepcopy(network.state_dict())
            losses["training"].append(total / events)
            losses["validation"].append(checked)
            advance(1)
    network.load_state_dict(best)

    # The inputs' stretching to ±2 goes into the first layer.
    first, bias = hidden.weight.numpy(force=True), hidden.bias.numpy(force=True)
    weights = np.zeros((settings.units + 1, FEATURES + 2), np.float32)
    weights[:-1, :FEATURES], weights[:-1, FEATURES] = 4 * first, bias - 2 * first.sum(axis=1)
    weights[:-1, -1], weights[-1, 0] = output.weight.numpy(force=True)[0], output.bias.item()
    return AssociationModel(weights, {"events": events, "losses": losses})
