"""LLR(n, m): the log odds that at least n of an event's first m jets share a vertex.

With the beam-spot density b(z), a jet whose z has the density p(z) favours a vertex at z by
r(z) = ε + (1 - ε) p(z) / b(z), where ε allows for a jet that is simply wrong. Summed over all
groups of k jets, that is the elementary symmetric polynomial e_k(ρ r), with ρ the prior odds of a
jet's belonging to the vertex, so no group is ever enumerated:

    LLR = ln [ ∫ b Σ_{k ≥ n} e_k(ρ r) dz / ∫ b Σ_{k < n} e_k(ρ r) dz ]

Each p is a sum of Gaussians, less the faint ones, whose peak is under ε b at their mean. That is
part of the definition. Since r ≥ ε, a jet whose faint Gaussians would add at most δ ε to r moves
the LLR by at most ln(1 + δ); for one narrow Gaussian δ is about 1 or less.

Every term of the integrand is assigned to its narrowest Gaussian, on whose scale it is smooth, and
is summed on a short grid there. That costs O(m² n).
"""

import functools
import math
from typing import TypeAlias

import numpy as np
from numba import int64, uint64

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.device import device_of
from jetsieve.kernels.jagged import longest
from jetsieve.kernels.lanes import (
    WIDTH,
    Lanes,
    doubled,
    lane_numbers,
    lane_sum,
    load,
    multiply_add,
    store,
    where_less,
)
from jetsieve.kernels.launch import ForEach
from jetsieve.kernels.mlpl_search import LIMIT

SATURATION = 400.0
"""|LLR| is capped here, which takes some sixty precise jets from one vertex."""
BEAM_REACH = 3.0
"""Beyond this many widths b(z) is held level, or a vague jet there would count as evidence."""
_LEVEL = math.exp(-0.5 * BEAM_REACH**2)
_NODES = WIDTH
_STEP = 0.5
"""Of the grid, in the narrowest Gaussian's σ."""
_TAIL = 6.0
"""A Gaussian is zero beyond this many σ."""
_RESCALE = 1e200
_MAX_RATIO = 1e8
_MAX_HEIGHT = 1e30
"""Single precision holds this, and even its tail is above `_MAX_RATIO`."""
_SAFE_JETS = 24
"""`_MAX_RATIO` to this power is below `_RESCALE`."""
_GRID_WEIGHT = _STEP / math.sqrt(math.tau)
# Row k of the scratch array `reals` is e_k, up to k = n, with a column for each node of the grid.
# The rest of it is the table `parts`, which has a row for each Gaussian and these columns.
_MEAN, _WIDTH, _WEIGHT, _INVERSE = range(4)
# Columns of `integers`: each Gaussian's jet, and those near the anchor with their jets.
_JET, _NEAR, _NEAR_JET = range(3)

_Mixtures: TypeAlias = tuple[Floats, Floats, Floats]
"""The weights, means and widths, each (Gaussians, jets)."""
_Prior: TypeAlias = tuple[float, float, float, float]
"""The beam spot's centre and width, ε and ρ."""


def log_odds(
    offsets: Integers,
    weights: Floats,
    means: Floats,
    widths: Floats,
    n: int,
    m: int | None,
    beam_centre: float,
    beam_width: float,
    outliers: float,
    prior_odds: float,
    most_jets: int | None = None,
) -> Floats:
    """Return each event's LLR, on the device that holds the arrays.

    Args:
        offsets: Where each event's jets start, and last the number of jets.
        weights: Of the Gaussians of each jet's density in z, as (Gaussians, jets).
        means: Of the same, in mm.
        widths: Of the same, in mm.
        n: The fewest jets that must share a vertex.
        m: How many of an event's first jets are used, or None for all.
        beam_centre: In mm.
        beam_width: In mm.
        outliers: ε, the fraction of jets that are simply wrong.
        prior_odds: ρ, the odds that a jet belongs to the vertex.
        most_jets: A number that no event's jets exceed. Without it, a GPU is waited for.

    Returns:
        -inf with fewer than n jets, and NaN where a mean or a width is out of range.
    """
    value: Floats = np.empty_like(offsets, np.float64, shape=len(offsets) - 1)
    most_jets = longest(offsets) if most_jets is None else most_jets
    pool = most_jets if m is None else min(m, most_jets)
    prior = float(beam_centre), float(beam_width), float(outliers), float(prior_odds)
    table = device_of(offsets).constant(_outlier_table(n, pool, float(prior_odds * outliers)))
    arguments = offsets, (weights, means, widths), (n, pool), prior, table, value
    slots = pool * len(means) + 1
    _for_each_event(*arguments, reals=(n + 1 + slots, _NODES), integers=(slots, 3))
    return value


@functools.lru_cache(maxsize=256)
def _outlier_table(n: int, pool: int, floor: float) -> Floats:
    """What a term adds to the orders below n and to the rest, as (pool + 1, n + 1, 2).

    At [r, k], the term has the order k, and is multiplied by 1 + floor for each of r further jets.
    """
    table = np.zeros((pool + 1, n + 1, 2))
    table[0, :n, 0] = table[0, n, 1] = 1
    higher = np.minimum(np.arange(1, n + 2), n)
    for r in range(pool):
        table[r + 1] = table[r] + floor * table[r, higher]
    return table


@formula
def _gaussian(x: Lanes) -> Lanes:
    """exp(-x²/2), to 1e-5 of its peak, in plain arithmetic."""
    u = x * x * (-0.5 / 32)
    u = where_less(0 - u, 1, u, -1)
    y = multiply_add(u, 1 / 24, 1 / 6)
    y = multiply_add(y, u, 0.5)
    y = multiply_add(y, u, 1)
    y = multiply_add(y, u, 1)
    for _ in range(5):
        y = y * y
    return y


@formula
def _state(reals: Floats, k: int) -> Lanes:
    return load(reals[uint64(k)], 0, _NODES, 0)


@formula
def _set_state(reals: Floats, k: int, state: Lanes) -> None:
    store(reals[uint64(k)], 0, _NODES, state)


@formula
def _add_jet(reals: Floats, n: int, ratio: Lanes) -> None:
    """Multiply the polynomial by 1 + ratio. The last row gathers every order from n up."""
    below, gathered = _state(reals, n - 1), _state(reals, n)
    _set_state(reals, n, multiply_add(ratio, gathered + below, gathered))
    for k in range(n - 1, 1, -1):
        state, below = below, _state(reals, k - 1)
        _set_state(reals, k, multiply_add(ratio, below, state))


@formula
def _rescale(reals: Floats, n: int) -> int:
    """Divide the polynomial by `_RESCALE` if it nears overflow; return how often that was done."""
    size = 0.0
    for k in range(n + 1):
        size += lane_sum(_state(reals, k))
    if size < _RESCALE:
        return 0
    for k in range(n + 1):
        _set_state(reals, k, _state(reals, k) / _RESCALE)
    return 1


@formula
def _integrate_around(
    reals: Floats, integers: Integers, anchor: int, near: int, n: int, prior: _Prior
) -> tuple[int, int]:
    """Put the terms of one anchor and its `near` Gaussians into the states.

    Returns the number of jets in them, and how often they were rescaled.
    """
    centre, beam, outliers, odds = prior
    floor, gain = odds * outliers, odds * (1 - outliers)
    parts = reals[n + 1 :]
    mean, width, weight = parts[anchor, _MEAN], parts[anchor, _WIDTH], parts[anchor, _WEIGHT]
    # The grid is in units of the anchor's width, so single precision does for the Gaussians.
    x = (lane_numbers() - 0.5 * (_NODES - 1)) * _STEP
    spot = _gaussian(multiply_add(x, width / beam, (mean - centre) / beam))
    factor = 1 / where_less(spot, _LEVEL, _LEVEL, spot)
    nothing = x * 0
    for k in range(n + 1):
        _set_state(reals, k, doubled(nothing))
    _set_state(reals, 1, doubled(_gaussian(x)) * (gain * weight * _GRID_WEIGHT))
    jets, scale, density = 1, 0, nothing
    for position in range(near):
        part = integers[position, _NEAR]
        inverse = parts[part, _INVERSE]
        height = min(gain * beam * parts[part, _WEIGHT] * inverse, _MAX_HEIGHT)
        pull = multiply_add(x, width * inverse, (mean - parts[part, _MEAN]) * inverse)
        density = multiply_add(_gaussian(pull), height, density)
        # A jet's Gaussians follow each other in the list, so this is its last.
        is_last = int64(integers[position + 1, _NEAR_JET] != integers[position, _NEAR_JET])
        # A CPU could not foresee a branch here, and a ratio of zero changes nothing.
        ratio = multiply_add(density, factor, floor)
        ratio = where_less(ratio, _MAX_RATIO, ratio, _MAX_RATIO) * is_last
        _add_jet(reals, n, doubled(ratio))
        jets, density = jets + is_last, density * (1 - is_last)
        if jets > _SAFE_JETS:
            scale += _rescale(reals, n)
    return jets, scale


@formula
def _sum_states(reals: Floats, n: int, table: Floats) -> tuple[float, float]:
    """Sum over the nodes: the orders below n, and the rest."""
    state = _state(reals, 1)
    fewer, enough = state * table[1, 0], state * table[1, 1]
    for k in span(2, n + 1):
        state = _state(reals, k)
        fewer = multiply_add(state, table[k, 0], fewer)
        enough = multiply_add(state, table[k, 1], enough)
    return lane_sum(fewer), lane_sum(enough)


@formula
def _list_gaussians(
    parts: Floats,
    integers: Integers,
    mixtures: _Mixtures,
    jets: tuple[int, int, int],
    prior: _Prior,
) -> tuple[int, bool]:
    """Fill `parts` with the Gaussians that count. `jets` is the event's start and stop, and m.

    Returns their number, and whether all of the event's means and widths are in range.
    """
    weights, means, widths = mixtures
    start, stop, m = jets
    centre, beam, outliers, _ = prior
    count, valid = uint64(0), True
    for jet in range(stop - start):
        for g in range(len(means)):
            mean, width = means[g, start + jet], widths[g, start + jet]
            weight = weights[g, start + jet]
            valid &= (abs(mean) < LIMIT) & (width > 1 / LIMIT) & (width < LIMIT)
            # Each is written, and kept by moving on, which leaves no branch to mispredict.
            parts[count, _MEAN], parts[count, _WIDTH], parts[count, _WEIGHT] = mean, width, weight
            integers[count, _JET] = jet
            parts[count, _INVERSE] = 1 / width
            peak = weight * beam * parts[count, _INVERSE]
            spot = 1.0
            # For most Gaussians the beam spot's height makes no difference.
            if (peak <= outliers) & (peak > outliers * _LEVEL):
                spot = math.exp(-0.5 * ((mean - centre) / beam) ** 2)
            count += uint64((jet < m) & (peak > outliers * spot))
    return count, valid


@formula
def _list_near(parts: Floats, integers: Integers, anchor: int, count: int) -> int:
    """List the wider Gaussians of other jets that reach the anchor's grid; return their number."""
    mean, width = parts[anchor, _MEAN], parts[anchor, _WIDTH]
    near: int = uint64(0)
    for part in span(0, count):
        other = parts[part, _WIDTH]
        wider = (other > width) | ((other == width) & (part > anchor))
        close = abs(parts[part, _MEAN] - mean) < _TAIL * other + 0.5 * _STEP * _NODES * width
        integers[near, _NEAR], integers[near, _NEAR_JET] = part, integers[part, _JET]
        near += uint64(wider & close & (integers[part, _JET] != integers[anchor, _JET]))
    integers[near, _NEAR_JET] = -1
    return near


@formula
def _log_odds(
    event: int,
    reals: Floats,
    integers: Integers,
    offsets: Integers,
    mixtures: _Mixtures,
    sizes: tuple[int, int],
    prior: _Prior,
    table: Floats,
    value: Floats,
) -> None:
    n, pool = sizes
    start, stop = offsets[event], offsets[event + 1]
    m, parts = min(stop - start, pool), reals[n + 1 :]
    count, valid = _list_gaussians(parts, integers, mixtures, (start, stop, m), prior)
    if m < n or not valid:
        value[event] = -math.inf if valid else math.nan
        return

    _, _, outliers, odds = prior
    gain, scale = odds * (1 - outliers), 0
    fewer, enough = table[m, 0, 0], table[m, 0, 1]
    for anchor in span(0, count):
        near = _list_near(parts, integers, anchor, count)
        if near:
            jets, own_scale = _integrate_around(reals, integers, anchor, int64(near), n, prior)
            own_fewer, own_enough = _sum_states(reals, n, table[m - jets])
        else:
            alone, own_scale = gain * parts[anchor, _WEIGHT], 0
            own_fewer, own_enough = alone * table[m - 1, 1, 0], alone * table[m - 1, 1, 1]
        while scale < own_scale:
            fewer, enough, scale = fewer / _RESCALE, enough / _RESCALE, scale + 1
        shrink = 1.0 if own_scale == scale else _RESCALE ** float(own_scale - scale)
        fewer, enough = fewer + shrink * own_fewer, enough + shrink * own_enough
    ratio_of_sums = math.log(max(enough, 1e-300)) - math.log(max(fewer, 1e-300))
    value[event] = min(max(ratio_of_sums, -SATURATION), SATURATION)


_for_each_event = ForEach(_log_odds, grain=2_000)
