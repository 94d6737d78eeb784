"""MLPL and the likelihood ratio, on users' own arrays."""

import operator
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from pydantic import Field, PositiveFloat

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.device import (
    Device,
    DeviceName,
    device_of,
    first_true,
    for_user,
    get_device,
    module_of,
    to_host,
)
from jetsieve.kernels.jagged import join, offsets_from, split, values
from jetsieve.kernels.llr import log_odds
from jetsieve.kernels.masked import Masked
from jetsieve.kernels.mlpl import best_groups
from jetsieve.kernels.mlpl_search import LIMIT
from jetsieve.models.estimate import Estimate
from jetsieve.models.prediction import MIXTURE_FIELDS
from jetsieve.settings import Settings, takes_settings

_WEIGHT_TOLERANCE = 1e-2
"""By how much a mixture's weights may miss a sum of 1. Half precision needs a tenth of this."""
Group = tuple[int, int | None]
"""(n, m): n jets among the m hardest, or among all if m is None."""


class VertexPrior(Settings):
    """What the likelihood ratio assumes before it sees an event."""

    beam_centre: float = 0.0
    """Mean z of the collisions, in mm."""
    beam_width: PositiveFloat = 38.0
    """Spread of the collisions in z, in mm."""
    outliers: float = Field(0.01, gt=0, lt=1)
    """Fraction of the jets whose predicted z says nothing about their vertex."""
    prior_odds: float = Field(1.0, gt=0, le=10)
    """Odds that a jet belongs to the vertex sought."""

    def constants(self) -> tuple[float, float, float, float]:
        return self.beam_centre, self.beam_width, self.outliers, self.prior_odds


@dataclass(frozen=True)
class BestGroup:
    """Each event's best group of jets. The arrays live where the input did."""

    value: Floats
    """MLPL, with z in mm; -inf with fewer than n jets."""
    z: Floats
    """The group's vertex in mm; NaN with fewer than n jets."""
    jets: ak.Array
    """The rising positions of its n jets, so that `events.jets[best.jets]` picks them; or none."""


def parse_group(given: Any) -> Group:
    """Take `"4,6"`, `"4,all"` or `(4, None)`."""
    try:
        first, second = given.split(",") if isinstance(given, str) else given
        n = _whole_number(first)
        among_all = second is None or str(second).strip().lower() == "all"
        m = None if among_all else _whole_number(second)
    except (TypeError, ValueError):
        raise InputError(
            f"{given!r} is not a pair of whole numbers n,m such as 4,6 or 4,all."
        ) from None
    if n < 1 or (m is not None and n > m):
        raise InputError(
            f"No group of n = {n} jets can be chosen among m = {'all' if m is None else m}: "
            "n must be at least 1 and at most m."
        )
    return n, m


def _whole_number(given: Any) -> int:
    return int(given) if isinstance(given, str) else operator.index(given)


def group_name(kind: str, group: Group) -> str:
    return f"{kind}_{group[0]}_{group[1] or 'all'}"


def mlpl(
    z: Any, sigma: Any, n: int = 4, m: int | None = None, device: DeviceName = "auto"
) -> BestGroup:
    """Find the n jets of each event that are likeliest to share a vertex, exactly.

    MLPL is the maximum, over groups of jets and over z, of the log of the product of their
    Gaussian likelihoods.

    Args:
        z: Events × jets in mm, with the jets in falling pT. An Awkward array, or a rectangular
            NumPy or CuPy one. A None is no jet.
        sigma: The errors of `z`, in mm and of the same shape.
        n: The number of jets in a group.
        m: Choose them among each event's first m jets. By default, among all.
        device: Where to compute. `auto` does so where the arrays are.

    Returns:
        Each event's `value`, the group's `z`, and the positions of its `jets`.

    Example:
        >>> js.mlpl([[1.0, 1.2, 30.0]], [[0.2, 0.2, 0.2]], n=2).jets.tolist()
        [[0, 1]]
    """
    n, m = parse_group((n, m))
    masked = Masked(z)
    worker, offsets, flat_z, flat_sigma = _flatten(masked.drop(z), masked.drop(sigma), device)
    best = best_groups(worker.put(offsets), worker.put(flat_z), worker.put(flat_sigma), n, m)
    _refuse_invalid(best[0], offsets, flat_z[None], flat_sigma[None])
    value, vertex, jets = for_user(offsets, *best)
    found = value > -np.inf
    members = join(offsets_from(found * n), jets.compress(found, axis=0).ravel())
    return BestGroup(value, vertex, masked.positions(members))


@takes_settings(VertexPrior)
def llr(
    z: Any,
    sigma: Any = None,
    n: int = 4,
    m: int | None = None,
    device: DeviceName = "auto",
    **prior: float,
) -> Floats:
    """Compute the log odds that at least n of each event's jets share a vertex.

    Args:
        z: A model's `Prediction`, whose whole density is then used; or events × jets in mm, as
            for `mlpl`. The Gaussians of a `mixture` may come in any order. Each counts by its
            `evidence` or, without that field, by its `weight`.
        sigma: The errors of a plain `z`, in mm.
        n: The least number of jets from one vertex.
        m: Use only each event's first m jets. By default, all.
        device: Where to compute. `auto` does so where the arrays are.

    Returns:
        (events,) values, on the input's device; -inf with fewer than n jets.

    Example:
        >>> prediction = js.load_model().predict(js.read(js.sample("ttbar")).jets)
        >>> js.llr(prediction, n=4, beam_width=42.0)
    """
    n, m = parse_group((n, m))
    constants = VertexPrior(**prior).constants()
    is_prediction = all(hasattr(z, name) for name in ("z", "sigma", "mixture"))
    if is_prediction == (sigma is not None):
        raise InputError(
            "Give z and sigma, or the prediction of a model alone, as in llr(prediction, n=4)."
        )
    drop = Masked(z.z if is_prediction else z).drop
    if is_prediction:
        worker, offsets, flat_z, flat_sigma = _flatten(drop(z.z), drop(z.sigma), device)
        estimate = _with_mixture(drop(z.mixture), offsets, flat_z, flat_sigma)
    else:
        worker, offsets, flat_z, flat_sigma = _flatten(drop(z), drop(sigma), device)
        estimate = Estimate.gaussian(flat_z, flat_sigma)
    weights, means, widths = map(worker.put, (estimate.evidence, estimate.means, estimate.widths))
    value = log_odds(worker.put(offsets), weights, means, widths, n, m, *constants)
    _refuse_invalid(value, offsets, estimate.means, estimate.widths)
    return for_user(offsets, value)[0]


def _flatten(z: Any, sigma: Any, device: DeviceName) -> tuple[Device, Integers, Floats, Floats]:
    """Return the device to compute on, and the offsets, z and σ where the user has them."""
    offsets, flat_z = split(z, "z")
    sigma_offsets, flat_sigma = split(sigma, "sigma")
    worker = device_of(offsets) if device == "auto" else get_device(device)
    if not _are_equal(offsets, sigma_offsets):
        raise InputError("z and sigma must have the same number of events, and of jets in each.")
    return worker, offsets, _floats(flat_z, "z", offsets), _floats(flat_sigma, "sigma", offsets)


def _are_equal(first: Integers, second: Integers) -> bool:
    return first.shape == second.shape and bool((first == for_user(first, second)[0]).all())


def _floats(array: ak.Array, name: str, offsets: Integers) -> Floats:
    numbers = for_user(offsets, values(array, name))[0]
    return numbers if numbers.dtype == np.float32 else numbers.astype("f8", copy=False)


def _with_mixture(mixture: Any, offsets: Integers, z: Floats, sigma: Floats) -> Estimate:
    """Return the estimate of flat jets, from events × jets × Gaussians."""
    if len(z) == 0:
        return Estimate.gaussian(z, sigma)
    event_offsets, jets = split(mixture, "mixture")
    jet_offsets, gaussians = split(jets, "each jet's mixture")
    if not _are_equal(offsets, event_offsets):
        raise InputError("The mixture must have the same events and jets as z.")
    if not {"weight", "mean", "width"} <= set(gaussians.fields):
        raise InputError("Each Gaussian of a mixture needs a weight, a mean and a width.")
    counts = jet_offsets[1:] - jet_offsets[:-1]
    if counts.min() != counts.max() or counts[0] == 0:
        raise InputError(
            "Every jet's mixture must have the same number of Gaussians. Pad the shorter ones "
            "with Gaussians of weight 0 and any positive width."
        )
    parts = {}
    for name in MIXTURE_FIELDS:
        if name in gaussians.fields:
            by_jet = _floats(gaussians[name], name, offsets).reshape(len(z), -1)
            parts[name] = module_of(z).ascontiguousarray(by_jet.T)
    weights = parts["weight"]
    evidence = parts.get("evidence", weights)
    # NaN fails each of these comparisons.
    sound = abs(weights.sum(axis=0) - 1) < _WEIGHT_TOLERANCE
    sound &= ((weights >= 0) & (evidence >= 0) & (evidence < np.inf)).all(axis=0)
    if not sound.all():
        event = int((offsets <= sound.argmin()).sum()) - 1
        raise InputError(
            f"A jet of event {event} has a mixture whose weights are negative, not finite, or do "
            "not add up to 1. Normalise them, or leave such jets out."
        )
    return Estimate(z, sigma, weights, parts["mean"], parts["width"], evidence)


def _refuse_invalid(value: Floats, offsets: Integers, z: Floats, sigma: Floats) -> None:
    """Name the jet that made a kernel give NaN. `z` and `sigma` are (Gaussians, jets)."""
    event = first_true(np.isnan(value))
    if event is None:
        return
    jets = slice(int(offsets[event]), int(offsets[event + 1]))
    z = to_host(z[:, jets]).astype(float)
    sigma = to_host(sigma[:, jets]).astype(float)
    in_range = (abs(z) < LIMIT) & (sigma > 1 / LIMIT) & (sigma < LIMIT)
    jet, gaussian = np.argwhere(~in_range.T)[0]
    raise InputError(
        f"Jet {jet} of event {event} has z = {z[gaussian, jet]:g} and σ = "
        f"{sigma[gaussian, jet]:g}. z must be finite, and σ positive and finite (from "
        f"{1 / LIMIT:g} to {LIMIT:g} mm): leave such jets out first."
    )
