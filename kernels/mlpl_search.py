"""The search for one event's MLPL, on either device.

Branch and bound finds the best group of a real event in a few steps. If it has not finished after
O(m²) steps, a sweep over the parabolas' crossings takes over, so no input needs more than
polynomial time.
"""

import math
from typing import TypeAlias

from numba import int64, uint64

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula, span

LIMIT = 1e50
"""|z|, σ and 1/σ must lie below this, so that no product overflows. All of float32 does."""
LOG_ROOT_TAU = 0.5 * math.log(math.tau)
_STEPS_PER_PAIR = 8
"""Branch and bound may take this × m² steps, which is less than the sweep costs."""

# Columns of the scratch array `reals`. A row is, in turn: a jet, in order of σ; a place in the
# shortlist; an anchor; a depth of the search; and a crossing of the sweep.
_Z, _VARIANCE, _HEIGHT, _HEIGHT_SUM = range(4)
_GAIN = 4
_BOUND, _ALL_BUT_ONE = range(5, 7)
_GROUP_Z, _GROUP_VARIANCE, _GROUP_VALUE = range(7, 10)
_CROSSING = 10
# Columns of `integers`. A row is, in turn: a jet; a place in the shortlist; a member of the best
# group; a depth of the search; and a crossing.
_JET, _ABOVE = range(2)
_CANDIDATE = 2
_BEST = 3
_MEMBER, _PLACE = range(4, 6)
_CROSSER = 6

Parabola: TypeAlias = tuple[float, float, float]
"""The log-likelihood of a jet or a group: the z of its peak, its variance and its height."""
Jets: TypeAlias = tuple[Floats, Floats, Floats]
"""Each jet's z, σ and ln σ."""
Groups: TypeAlias = tuple[Floats, Floats, Integers]
"""Each event's MLPL, its vertex and the positions of its n jets."""


def scratch_shapes(pool: int) -> dict[str, tuple[int, int]]:
    """Of `reals` and `integers`, for groups among at most `pool` jets."""
    rows = 2 * pool + 1
    return {"reals": (rows, _CROSSING + 1), "integers": (rows, _CROSSER + 1)}


@formula
def best_group(
    event: int,
    reals: Floats,
    integers: Integers,
    offsets: Integers,
    jets: Jets,
    sizes: tuple[int, int],
    out: Groups,
) -> None:
    """Write one event's best group into `out`. `sizes` is n, and the most jets to choose from."""
    z, sigma, _ = jets
    n, pool = sizes
    value, vertex, members = out
    start, stop = offsets[event], offsets[event + 1]
    m = min(stop - start, pool)
    valid = True
    for jet in span(start, stop):
        valid &= (abs(z[jet]) < LIMIT) & (sigma[jet] > 1 / LIMIT) & (sigma[jet] < LIMIT)
    if m < n or not valid:
        value[event] = -math.inf if valid else math.nan
        vertex[event] = math.nan
        for k in range(n):
            members[event, k] = -1
        return

    _sort_by_sigma(reals, integers, jets, start, m)
    if n == 1:
        value[event], vertex[event] = reals[0, _HEIGHT] - LOG_ROOT_TAU, reals[0, _Z]
        members[event, 0] = integers[0, _JET]
        return
    best, best_z, finished = _branch_and_bound(reals, integers, n, m)
    if not finished:
        best, best_z = _sweep(reals, integers, n, m, best, best_z)
    value[event] = best - n * LOG_ROOT_TAU
    vertex[event] = best_z
    for k in range(n):
        rank = 0
        for other in range(n):
            rank += integers[other, _BEST] < integers[k, _BEST]
        members[event, rank] = integers[k, _BEST]


@formula
def _sort_by_sigma(reals: Floats, integers: Integers, jets: Jets, start: int, m: int) -> None:
    z, sigma, log_sigma = jets
    # Counting ranks has no branch to mispredict, which beats a real sort on lists this short.
    for jet in span(0, m):
        integers[jet, _JET] = -1
    for jet in span(start, start + m):
        width = sigma[jet]
        rank = uint64(0)
        for other in span(start, start + m):
            rank += uint64(sigma[other] < width)
        while integers[rank, _JET] >= 0:
            rank += uint64(1)
        integers[rank, _JET] = int64(jet) - start
        reals[rank, _Z] = z[jet]
        reals[rank, _VARIANCE] = width
        reals[rank, _VARIANCE] *= width
        reals[rank, _HEIGHT] = -log_sigma[jet]
    total = 0.0
    for rank in range(m):
        reals[rank, _HEIGHT_SUM] = total
        total += reals[rank, _HEIGHT]
    reals[m, _HEIGHT_SUM] = total


@formula
def join(group: Parabola, jet: Parabola) -> Parabola:
    """Add a jet to a group. Updating the mean and χ² stepwise avoids the cancellation in Σwz²."""
    z, variance, value = group
    jet_z, jet_variance, height = jet
    distance = jet_z - z
    weight = 1.0 / (variance + jet_variance)
    return (
        z + distance * variance * weight,
        variance * jet_variance * weight,
        value + height - 0.5 * distance * distance * weight,
    )


@formula
def _jet(reals: Floats, rank: int) -> Parabola:
    return reals[rank, _Z], reals[rank, _VARIANCE], reals[rank, _HEIGHT]


@formula
def _shortlist(reals: Floats, integers: Integers, anchor: int, n: int, m: int, least: float) -> int:
    """List the wider jets that may add over `least` to the anchor's group; return their number.

    Giving each of the n - 1 others an equal share of the anchor's weight, and its own z to agree
    on, can only lower the group's χ². So these gains add up to a bound, and a tight one.
    """
    z, variance, size = reals[anchor, _Z], (n - 1) * reals[anchor, _VARIANCE], uint64(0)
    for jet in span(anchor + 1, m):
        distance = reals[jet, _Z] - z
        gain = reals[jet, _HEIGHT] - 0.5 * distance * distance / (variance + reals[jet, _VARIANCE])
        reals[size, _GAIN], integers[size, _CANDIDATE] = gain, jet
        size += uint64(gain > least)
    count: int = int64(size)
    return count


@formula
def _guess(
    reals: Floats, integers: Integers, anchor: int, n: int, size: int
) -> tuple[float, float, float, float]:
    """Join the anchor with its n - 1 highest gains; this spends the shortlist.

    Returns the group's value and z, the bound on any other group of this anchor, and the sum
    of the anchor's height and its n - 2 highest gains.
    """
    z, variance, value = _jet(reals, anchor)
    integers[0, _MEMBER] = anchor
    bound = all_but_one = value
    for depth in span(1, n + 1):
        highest, position = -math.inf, uint64(0)
        for k in span(0, size):
            gain = reals[k, _GAIN]
            position = k if gain > highest else position
            highest = gain if gain > highest else highest
        if depth == n:
            return value, z, all_but_one + highest, all_but_one
        jet = integers[position, _CANDIDATE]
        size -= 1
        integers[position, _CANDIDATE] = integers[size, _CANDIDATE]
        reals[position, _GAIN] = reals[size, _GAIN]
        integers[depth, _MEMBER] = jet
        z, variance, value = join((z, variance, value), _jet(reals, jet))
        all_but_one, bound = bound, bound + highest
    return value, z, bound, all_but_one


@formula
def _branch_and_bound(
    reals: Floats, integers: Integers, n: int, m: int
) -> tuple[float, float, bool]:
    """Guess one group for each anchor, then search the few anchors that might have a better."""
    best, best_z = -math.inf, math.nan
    anchors = 0
    while anchors <= m - n and _heights(reals, anchors, n) > best:
        anchor, anchors = anchors, anchors + 1
        reals[anchor, _BOUND] = -math.inf
        size = _shortlist(reals, integers, anchor, n, m, best - _heights(reals, anchor, n - 1))
        if size >= n - 1:
            value, z, bound, all_but_one = _guess(reals, integers, anchor, n, size)
            reals[anchor, _BOUND], reals[anchor, _ALL_BUT_ONE] = bound, all_but_one
            if value > best:
                best, best_z = value, z
                _keep_group(integers, n)

    steps = _STEPS_PER_PAIR * m * m
    for anchor in range(anchors):
        if reals[anchor, _BOUND] > best and steps >= 0:
            size = _shortlist(reals, integers, anchor, n, m, best - reals[anchor, _ALL_BUT_ONE])
            best, best_z, steps = _search(reals, integers, anchor, n, size, best, best_z, steps)
    return best, best_z, steps >= 0


@formula
def _search(
    reals: Floats,
    integers: Integers,
    anchor: int,
    n: int,
    size: int,
    best: float,
    best_z: float,
    steps: int,
) -> tuple[float, float, int]:
    """Go depth first through the shortlist. A jet adds at most its height, and heights fall."""
    z, variance, value = _jet(reals, anchor)
    integers[0, _MEMBER] = anchor
    depth, position = 1, 0
    while depth > 0 and steps >= 0:
        steps -= 1
        missing = n - depth
        jet = integers[min(position, size - 1), _CANDIDATE]
        if position + missing > size or value + _heights(reals, jet, missing) <= best:
            depth -= 1
            z, variance = reals[depth, _GROUP_Z], reals[depth, _GROUP_VARIANCE]
            value, position = reals[depth, _GROUP_VALUE], integers[depth, _PLACE] + 1
            continue
        new_z, new_variance, new_value = join((z, variance, value), _jet(reals, jet))
        if new_value + _heights(reals, jet + 1, missing - 1) > best:
            integers[depth, _MEMBER], integers[depth, _PLACE] = jet, position
            if missing == 1:
                best, best_z = new_value, new_z
                _keep_group(integers, n)
            else:
                reals[depth, _GROUP_Z], reals[depth, _GROUP_VARIANCE] = z, variance
                reals[depth, _GROUP_VALUE] = value
                z, variance, value = new_z, new_variance, new_value
                depth += 1
        position += 1
    return best, best_z, steps


@formula
def _heights(reals: Floats, first: int, count: int) -> float:
    """The most that `count` jets from `first` on can add."""
    total: float = reals[uint64(first + count), _HEIGHT_SUM] - reals[uint64(first), _HEIGHT_SUM]
    return total


@formula
def _keep_group(integers: Integers, n: int) -> None:
    for k in span(0, n):
        integers[k, _BEST] = integers[uint64(integers[k, _MEMBER]), _JET]


@formula
def _sweep(
    reals: Floats, integers: Integers, n: int, m: int, best: float, best_z: float
) -> tuple[float, float]:
    """Try every group that is the n highest parabolas at some z, as the best group must be.

    Each jet in turn is the pivot. Walking along its crossings with the others, a group is found
    wherever exactly n - 1 of them lie above it.
    """
    for pivot in range(m):
        crossings = 0
        for jet in range(m):
            # Far to the left, the wider parabolas are the higher ones.
            integers[jet, _ABOVE] = jet > pivot
            if jet != pivot:
                narrow = min(jet, pivot)
                shift = reals[narrow, _Z] - reals[pivot, _Z]
                for root in _crossings(reals, narrow, max(jet, pivot)):
                    reals[crossings, _CROSSING] = shift + root
                    integers[crossings, _CROSSER] = jet
                    crossings += 1
        for root_node in range(crossings // 2 - 1, -1, -1):
            _sift_down(reals, integers, root_node, crossings)

        above = m - 1 - pivot
        while True:
            if above == n - 1:
                z, variance, value = _jet(reals, pivot)
                integers[0, _MEMBER], size = pivot, 1
                for jet in range(m):
                    if integers[jet, _ABOVE]:
                        z, variance, value = join((z, variance, value), _jet(reals, jet))
                        integers[size, _MEMBER] = jet
                        size += 1
                if value > best:
                    best, best_z = value, z
                    _keep_group(integers, n)
            if crossings == 0:
                break
            crosser = integers[0, _CROSSER]
            above += 1 - 2 * integers[crosser, _ABOVE]
            integers[crosser, _ABOVE] ^= 1
            crossings -= 1
            reals[0, _CROSSING] = reals[crossings, _CROSSING]
            integers[0, _CROSSER] = integers[crossings, _CROSSER]
            _sift_down(reals, integers, 0, crossings)
    return best, best_z


@formula
def _crossings(reals: Floats, narrow: int, wide: int) -> tuple[float, float]:
    """The two points, measured from the narrow jet's z, between which its parabola is higher.

    Every sum here has terms of one sign, so nearly equal jets lose no precision.
    """
    w_narrow, w_wide = 1.0 / reals[narrow, _VARIANCE], 1.0 / reals[wide, _VARIANCE]
    distance = reals[wide, _Z] - reals[narrow, _Z]
    gap = max(reals[narrow, _HEIGHT] - reals[wide, _HEIGHT], 0.0)
    curvature = w_narrow - w_wide
    root = math.sqrt(w_narrow * w_wide * distance * distance + 2 * curvature * gap)
    q = math.copysign(w_wide * abs(distance) + root, distance)
    if q == 0:
        return (0.0, 0.0) if curvature > 0 else (-math.inf, math.inf)
    far = -q / curvature if curvature > 0 else math.copysign(math.inf, -q)
    return (2 * gap + w_wide * distance * distance) / q, far


@formula
def _sift_down(reals: Floats, integers: Integers, node: int, size: int) -> None:
    """Restore the heap of crossings, whose first entry is the leftmost."""
    position, crosser = reals[node, _CROSSING], integers[node, _CROSSER]
    while 2 * node + 1 < size:
        child = 2 * node + 1
        child += reals[min(child + 1, size - 1), _CROSSING] < reals[child, _CROSSING]
        if reals[child, _CROSSING] >= position:
            break
        reals[node, _CROSSING] = reals[child, _CROSSING]
        integers[node, _CROSSER] = integers[child, _CROSSER]
        node = child
    reals[node, _CROSSING], integers[node, _CROSSER] = position, crosser
