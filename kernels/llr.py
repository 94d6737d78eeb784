"""LLR(n, m): the log odds that at least n of an event's first m jets share a vertex.

With the beam-spot density b(z), a jet whose z has the density p(z) favours a vertex at z by
r(z) = ε + (1 - ε) p(z) / b(z), where ε allows for a jet that is simply wrong. Summed over all
groups of k jets, that is the elementary symmetric polynomial e_k(ρ r), with ρ the prior odds of a
jet's belonging to the vertex, so no group is ever enumerated:

    LLR = ln [ ∫ b Σ_{k ≥ n} e_k(ρ r) dz / ∫ b Σ_{k < n} e_k(ρ r) dz ]

Each p is a sum of Gaussians. Every term of the integrand is assigned to its narrowest Gaussian, on
whose scale it is smooth, and is summed on a short grid there. That costs O(m² n).
"""

import math

from jetsieve.kernels import device
from jetsieve.kernels.compile import Array, formula, span
from jetsieve.kernels.launch import ForEach
from jetsieve.kernels.mlpl import LIMIT

SATURATION = 400.0
"""|LLR| is capped here, which takes some sixty precise jets from one vertex."""
BEAM_REACH = 3.0
"""Beyond this many widths b(z) is held level, or a vague jet there would count as evidence."""
_NODES = 16
_STEP = 0.5
"""Of the grid, in the narrowest Gaussian's σ."""
_TAIL = 6.0
"""A Gaussian is zero beyond this many σ."""
_NEGLIGIBLE = 1e-3
"""A Gaussian is left out where it adds less than this share of ε to r."""
_RESCALE = 1e200
_MAX_RATIO = 1e8
_SAFE_JETS = 24
"""`_MAX_RATIO` to this power is below `_RESCALE`."""
_ROOT_TAU = math.sqrt(math.tau)
_Z, _FACTOR, _RATIO, _STATES = range(4)
"""Rows of the scratch array, which has a column for each node. Row `_STATES + k` is e_k."""


def log_odds(
    offsets: Array,
    weights: Array,
    means: Array,
    widths: Array,
    n: int,
    m: int | None,
    beam_centre: float,
    beam_width: float,
    outliers: float,
    prior_odds: float,
) -> Array:
    """Return each event's LLR from the jets' (Gaussians, jets) densities, in mm.

    It is -inf with fewer than n jets, and NaN where a mean or a width is out of range.
    """
    xp, size = device.module_of(means), len(offsets) - 1
    value = xp.empty(size)
    pool = means.shape[1] if m is None else m
    constants = float(beam_centre), float(beam_width), float(outliers), float(prior_odds)
    arguments = offsets, weights, means, widths, n, pool, *constants, value
    _for_each_event(size, *arguments, reals=(_STATES + n + 1, _NODES))
    return value


@formula
def _gaussian(x: float) -> float:
    """exp(-x²/2), to 1e-5 of its peak, in arithmetic that the compiler can vectorise."""
    u = x * x * (-0.5 / 32)
    u = u if u > -1.0 else -1.0
    y = 1 + u * (1 + u * (0.5 + u * (1 / 6 + u * (1 / 24))))
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@formula
def _add_jet(reals: Array, n: int, highest: int) -> None:
    """Multiply the polynomial by 1 + ratio. The last row gathers every order from n up."""
    ratio = reals[_RATIO]
    if highest >= n:
        gathered, below = reals[_STATES + n], reals[_STATES + n - 1]
        for node in span(0, reals.shape[1]):
            gathered[node] += ratio[node] * (gathered[node] + below[node])
    for k in range(min(highest, n - 1), 0, -1):
        state, below = reals[_STATES + k], reals[_STATES + k - 1]
        for node in span(0, reals.shape[1]):
            state[node] += ratio[node] * below[node]


@formula
def _rescale(reals: Array, n: int) -> int:
    """Divide the polynomial by `_RESCALE` if it nears overflow; return how often that was done."""
    largest = 0.0
    for k in range(_STATES, _STATES + n + 1):
        for node in range(_NODES):
            largest = max(largest, reals[k, node])
    if largest < _RESCALE:
        return 0
    for k in range(_STATES, _STATES + n + 1):
        for node in range(_NODES):
            reals[k, node] /= _RESCALE
    return 1


@formula
def _log_odds(
    event: int,
    reals: Array,
    _integers: Array,
    offsets: Array,
    weights: Array,
    means: Array,
    widths: Array,
    n: int,
    pool: int,
    centre: float,
    beam: float,
    outliers: float,
    odds: float,
    value: Array,
) -> None:
    start, gaussians, nodes = offsets[event], len(means), reals.shape[1]
    m = min(offsets[event + 1] - start, pool)
    valid = True
    for g in range(gaussians):
        for jet in span(start, offsets[event + 1]):
            valid &= (
                (abs(means[g, jet]) < LIMIT)
                & (widths[g, jet] > 1 / LIMIT)
                & (widths[g, jet] < LIMIT)
            )
    if m < n or not valid:
        value[event] = -math.inf if valid else math.nan
        return

    # The terms without any Gaussian are binomial in ε.
    floor, term, fewer, enough, scale = odds * outliers, 1.0, 0.0, 0.0, 0
    for k in range(m + 1):
        fewer, enough = (fewer + term, enough) if k < n else (fewer, enough + term)
        term *= floor * (m - k) / (k + 1)

    z, factor, ratio = reals[_Z], reals[_FACTOR], reals[_RATIO]
    level = math.exp(-0.5 * BEAM_REACH**2)
    for anchor in range(start, start + m):
        for own in range(gaussians):
            mean, width, weight = means[own, anchor], widths[own, anchor], weights[own, anchor]
            if weight * beam < _NEGLIGIBLE * outliers * level * width:
                continue
            reals[_STATES:] = 0.0
            first, inverse_beam = reals[_STATES + 1], 1 / beam
            for node in span(0, nodes):
                x = _STEP * (node - 0.5 * (_NODES - 1))
                z[node] = x * width
                density = _gaussian((mean + x * width - centre) * inverse_beam)
                factor[node] = (
                    odds * (1 - outliers) * beam / (density if density > level else level)
                )
                first[node] = (odds * (1 - outliers) * weight * _STEP / _ROOT_TAU) * _gaussian(x)
            highest, own_scale = 1, 0
            for jet in range(start, start + m):
                if jet == anchor:
                    continue
                ratio[:] = 0.0
                for g in range(gaussians):
                    other, distance = widths[g, jet], mean - means[g, jet]
                    wider = (other > width) | ((other == width) & (jet > anchor))
                    if wider & (abs(distance) < _TAIL * other + 0.5 * _STEP * _NODES * width):
                        inverse = 1.0 / other
                        height = weights[g, jet] * inverse
                        for node in span(0, nodes):
                            ratio[node] += height * _gaussian((z[node] + distance) * inverse)
                for node in span(0, nodes):
                    scaled = floor + ratio[node] * factor[node]
                    ratio[node] = scaled if scaled < _MAX_RATIO else _MAX_RATIO
                highest += 1
                _add_jet(reals, n, highest)
                if highest > _SAFE_JETS:
                    own_scale += _rescale(reals, n)
            while scale < own_scale:
                fewer, enough, scale = fewer / _RESCALE, enough / _RESCALE, scale + 1
            shrink = 1.0 if own_scale == scale else _RESCALE ** float(own_scale - scale)
            for node in range(_NODES):
                below = 0.0
                for k in range(1, n):
                    below += reals[_STATES + k, node]
                fewer += shrink * below
                enough += shrink * reals[_STATES + n, node]
    ratio_of_sums = math.log(max(enough, 1e-300)) - math.log(max(fewer, 1e-300))
    value[event] = min(max(ratio_of_sums, -SATURATION), SATURATION)


_for_each_event = ForEach(_log_odds, grain=2_000)
