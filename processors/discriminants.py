"""MLPL and the likelihood ratio, on users' own arrays."""

import operator
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from pydantic import Field, PositiveFloat

from jetsieve.errors import InputError
from jetsieve.kernels import device as devices
from jetsieve.kernels.compile import Array
from jetsieve.kernels.jagged import join, offsets_from, split, values
from jetsieve.kernels.llr import log_odds
from jetsieve.kernels.mlpl import best_groups
from jetsieve.kernels.mlpl_search import LIMIT
from jetsieve.models.dipz.output import evidence
from jetsieve.settings import Settings

Group = tuple[int, int | None]
"""(n, m): n jets among the m hardest, or among all if m is None."""


class VertexPrior(Settings):
    """What the likelihood ratio assumes before it sees an event."""

    beam_centre: float = 0.0
    """Mean z of the collisions, in mm."""
    beam_width: PositiveFloat = 38.0
    """Spread of the collisions in z, in mm."""
    outliers: float = Field(0.01, gt=0, lt=1)
    """Share of the jets whose predicted z says nothing about their vertex."""
    prior_odds: float = Field(1.0, gt=0, le=10)
    """Odds that a jet belongs to the vertex sought."""

    def constants(self) -> tuple[float, float, float, float]:
        return self.beam_centre, self.beam_width, self.outliers, self.prior_odds


@dataclass(frozen=True)
class BestGroup:
    """Each event's best group of jets. The arrays live where the input did."""

    value: Array
    """MLPL, with z in mm; -inf with fewer than n jets."""
    z: Array
    """The group's vertex in mm; NaN with fewer than n jets."""
    jets: ak.Array
    """The rising positions of its n jets, so that `events.jets[best.jets]` picks them; or none."""


def parse_group(given: Any) -> Group:
    """Take `"4,6"`, `"4,all"` or `(4, None)`."""
    try:
        n, m = given.split(",") if isinstance(given, str) else given
        every = m is None or str(m).strip().lower() == "all"
        n, m = (int(x) if isinstance(x, str) else operator.index(x) for x in (n, n if every else m))
    except (TypeError, ValueError):
        raise InputError(
            f"{given!r} is not a pair of whole numbers n,m such as 4,6 or 4,all."
        ) from None
    if not 1 <= n <= m:
        raise InputError(
            f"No group of n = {n} jets can be chosen among m = {'all' if every else m}: "
            "n must be at least 1 and at most m."
        )
    return n, None if every else m


def group_name(kind: str, group: Group) -> str:
    return f"{kind}_{group[0]}_{group[1] or 'all'}"


def mlpl(
    z: Any, sigma: Any, n: int = 4, m: int | None = None, device: devices.DeviceName = "auto"
) -> BestGroup:
    """The maximum log product of likelihoods of n jets among each event's first m, exactly.

    `z` and `sigma` are events × jets in mm, with the jets in falling pT: Awkward arrays, or
    rectangular NumPy or CuPy ones. With `auto`, the work is done where they are.
    """
    n, m = parse_group((n, m))
    home, offsets, flat_z, flat_sigma = _flatten(z, sigma, device)
    value, vertex, jets = best_groups(offsets, flat_z, flat_sigma, n, m)
    _refuse_invalid(value, offsets, flat_z[None], flat_sigma[None])
    value, vertex, jets = (_move(x, home) for x in (value, vertex, jets))
    found = value > -np.inf
    return BestGroup(
        value, vertex, join(offsets_from(found * n), jets.compress(found, axis=0).ravel())
    )


def llr(
    z: Any,
    sigma: Any = None,
    n: int = 4,
    m: int | None = None,
    device: devices.DeviceName = "auto",
    **prior: float,
) -> Array:
    """The log odds that at least n of each event's first m jets share a vertex; -inf with fewer.

    Give `z` and `sigma` as for `mlpl`, or a model's `Prediction` alone, whose whole density is
    then used. `prior` may set any field of `VertexPrior`.
    """
    n, m = parse_group((n, m))
    if sigma is None and not hasattr(z, "mixture"):
        raise InputError("Give z and sigma, or the prediction of a model.")
    home, offsets, means, widths = _flatten(
        *((z.z, z.sigma) if sigma is None else (z, sigma)), device
    )
    xp = devices.module_of(means)
    parts = [xp.ones_like(means)[None], means[None], widths[None]]
    if sigma is None and len(means):
        _, gaussians = split(split(z.mixture)[1])
        columns = (_move(values(gaussians[name]), xp) for name in ("weight", "mean", "width"))
        parts = [xp.ascontiguousarray(column.reshape(len(means), -1).T) for column in columns]
    weights, means, widths = parts
    value = log_odds(
        offsets, evidence(weights), means, widths, n, m, *VertexPrior(**prior).constants()
    )
    _refuse_invalid(value, offsets, means, widths)
    return _move(value, home)


def _move(array: Array, xp: Any) -> Array:
    return devices.to_host(array) if xp is np else xp.asarray(array)


def _flatten(z: Any, sigma: Any, device: devices.DeviceName) -> tuple[Any, Array, Array, Array]:
    """Return the module that holds the input, and its offsets, z and σ on the device."""
    flat = []
    for name, array in (("z", z), ("sigma", sigma)):
        offsets, content = split(array, name)
        numbers = values(content, name)
        flat.append(
            (offsets, numbers if numbers.dtype == np.float32 else numbers.astype("f8", copy=False))
        )
    home = devices.module_of(flat[0][1])
    xp = home if device == "auto" else devices.get_device(device).xp
    offsets, flat_z, other, flat_sigma = (_move(x, xp) for pair in flat for x in pair)
    if offsets.shape != other.shape or not (offsets == other).all():
        raise InputError("z and sigma must have the same number of events, and of jets in each.")
    return home, offsets, flat_z, flat_sigma


def _refuse_invalid(value: Array, offsets: Array, z: Array, sigma: Array) -> None:
    invalid = devices.module_of(value).isnan(value)
    if invalid.any():
        event = int(invalid.argmax())
        jets = slice(int(offsets[event]), int(offsets[event + 1]))
        z, sigma = (devices.to_host(x[:, jets]).astype(float) for x in (z, sigma))
        bad = ~((abs(z) < LIMIT) & (sigma > 1 / LIMIT) & (sigma < LIMIT))
        jet, gaussian = np.argwhere(bad.T)[0]
        raise InputError(
            f"Jet {jet} of event {event} has z = {z[gaussian, jet]:g} and σ = "
            f"{sigma[gaussian, jet]:g}. z must be finite, and σ positive and finite (from "
            f"{1 / LIMIT:g} to {LIMIT:g} mm): leave such jets out first."
        )
