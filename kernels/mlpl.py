"""MLPL(n, m), exactly: the best group of n among an event's first m jets.

A jet's log-likelihood is a parabola in z, of height -ln σ - ½ ln 2π. A GPU searches every event.
The CPU does better on small events by trying every group: events with equally many jets have the
same groups, so side by side they fill its vector registers and need no branch.
"""

import functools
import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.compile import aligned_zeros, cpu_kernel, formula, span
from jetsieve.kernels.launch import ForEach
from jetsieve.kernels.mlpl_search import (
    LOG_ROOT_TAU,
    Groups,
    Jets,
    Parabola,
    best_group,
    join,
    scratch_shapes,
)
from jetsieve.kernels.threads import in_parallel

_MAX_GROUPS = 1_400
"""Trying this many groups, whole and partial, takes about as long as a search."""
_MAX_JETS = 16
_RANGE = 1e4
"""Jets joined in any order keep their precision while |z|, σ and 1/σ lie below this."""
_LANES = 64
_BLOCK = 16_384
# A row holds these for all lanes. At fixed distances, the compiler sees that none overlap.
# `_MEMBERS` has a bit for each of the group's jets.
_Z, _VARIANCE, _VALUE, _MEMBERS = range(0, 4 * _LANES, _LANES)
_ROW = 4 * _LANES


def best_groups(offsets: Integers, z: Floats, sigma: Floats, n: int, m: int | None) -> Groups:
    """Find each event's best group of jets, on the device that holds the arrays.

    Args:
        offsets: Where each event's jets start, and last the number of jets.
        z: Of each jet, in mm.
        sigma: The error of that z, in mm.
        n: The jets in a group.
        m: How many of an event's first jets are used, or None for all.

    Returns:
        Each event's MLPL (N,), its vertex in mm (N,) and its jets' rising positions (N, n). An
        event with fewer than n jets gets -inf, NaN and -1. An event with a z or σ out of range
        gets the value NaN.
    """
    xp = device.module_of(z)
    size = len(offsets) - 1
    value, vertex, members = xp.empty(size), xp.empty(size), xp.empty((size, n), "i4")
    longest = int(xp.diff(offsets).max()) if size else 0
    pool = longest if m is None else min(m, longest)
    shapes = scratch_shapes(pool)
    if device.on_cuda(z):
        out = value, vertex, members
        _search_each(size, offsets, (z, sigma, _log(sigma)), (n, pool), out, **shapes)
        return out

    def fill(start: int, stop: int) -> None:
        scratch = np.empty(shapes["reals"]), np.empty(shapes["integers"], np.int32)
        for first in range(start, stop, _BLOCK):
            last = min(first + _BLOCK, stop)
            own = slice(offsets[first], offsets[last])
            log_sigma = _log(sigma[own])
            tame = (abs(z[own]) < _RANGE) & (abs(log_sigma) < math.log(_RANGE))
            own_offsets = offsets[first : last + 1] - offsets[first]
            out = value[first:last], vertex[first:last], members[first:last]
            jets = z[own], sigma[own], log_sigma
            _search_or_try_all(tame, _most_jets(n), scratch, own_offsets, jets, (n, pool), out)

    in_parallel(fill, size, 2 * _BLOCK)
    return value, vertex, members


def _log(sigma: Floats) -> Floats:
    """NumPy's logarithm is vectorised, and numba's is not."""
    with np.errstate(all="ignore"):
        logarithm: Floats = device.module_of(sigma).log(sigma, dtype="f8")
    return logarithm


@functools.cache
def _most_jets(n: int) -> int:
    """The largest pool in which all groups are tried."""
    pools = range(n, _MAX_JETS + 1) if n > 1 else ()
    return max((m for m in pools if math.comb(m + 1, n) <= _MAX_GROUPS), default=0)


@cpu_kernel
def _search_or_try_all(
    tame: Mask,
    most: int,
    scratch: tuple[Floats, Integers],
    offsets: Integers,
    jets: Jets,
    sizes: tuple[int, int],
    out: Groups,
) -> None:
    """Search the large events. Queue those of at most `most` jets, all `tame`, by their size."""
    reals, integers = scratch
    z, sigma, log_sigma = jets
    n, pool = sizes
    value, vertex, positions = out
    size, all_tame = len(value), tame.all()
    queues, lengths = np.empty((most + 1, size), np.uint64), np.zeros(most + 1, np.uint64)
    for event in span(0, size):
        first, last = offsets[event], offsets[event + np.uint64(1)]
        m = min(last - first, pool)
        if m <= most and (all_tame or tame[first:last].all()):
            queues[m, lengths[m]] = event
            lengths[m] += 1
        else:
            best_group(event, reals, integers, offsets, jets, sizes, out)

    rows = aligned_zeros((2, most, _ROW), np.float64)
    tile, groups = rows[0], rows[1]
    members = np.empty(n, np.int64)
    for m in range(most + 1):
        queue = queues[m, : lengths[m]]
        if m < n:
            for event in queue:
                value[event], vertex[event], positions[event] = -math.inf, math.nan, -1
            continue
        for first in range(0, len(queue), _LANES):
            events = queue[first : first + _LANES]
            for lane in range(len(events)):
                origin = offsets[events[lane]]
                for k in range(m):
                    jet = np.uint64(origin + k)
                    tile[k, _Z + lane] = z[jet]
                    tile[k, _VARIANCE + lane] = np.float64(sigma[jet]) ** 2
                    tile[k, _VALUE + lane] = -log_sigma[jet]
            _try_all_groups(tile[:m], groups, members)
            for lane in range(len(events)):
                event, bits = events[lane], np.int64(groups[0, _MEMBERS + lane])
                value[event] = groups[0, _VALUE + lane] - n * LOG_ROOT_TAU
                vertex[event] = groups[0, _Z + lane]
                for k in span(0, n):
                    positions[event, k] = trailing_zeros(bits)
                    bits &= bits - 1


@formula
def _try_all_groups(tile: Floats, groups: Floats, members: Integers) -> None:
    """Go depth first through the groups of a tile, which has a row for each jet.

    `groups[k]` holds the group of `members[: k + 1]`, and `groups[0]` ends up as the best.
    """
    m, n, best = len(tile), len(members), groups[0]
    for lane in range(_LANES):
        best[_VALUE + lane] = -math.inf
    depth, members[0] = 0, -1
    while depth >= 0:
        members[depth] += 1
        if members[depth] > m - n + depth:
            depth -= 1
            continue
        if depth:
            jet = tile[members[depth]]
            old = groups[depth - 1] if depth > 1 else tile[members[0]]
            if depth == n - 1:
                bits = 0
                for k in range(n):
                    bits |= 1 << members[k]
                _keep_better(old, jet, float(bits), best)
                continue
            new = groups[depth]
            for lane in range(_LANES):
                new[_Z + lane], new[_VARIANCE + lane], new[_VALUE + lane] = _join(old, jet, lane)
        depth += 1
        members[depth] = members[depth - 1]


@formula
def _keep_better(group: Floats, jet: Floats, bits: float, best: Floats) -> None:
    for lane in range(_LANES):
        z, _, value = _join(group, jet, lane)
        if value > best[_VALUE + lane]:
            best[_Z + lane], best[_MEMBERS + lane], best[_VALUE + lane] = z, bits, value


@formula
def _join(group: Floats, jet: Floats, lane: int) -> Parabola:
    return join(
        (group[_Z + lane], group[_VARIANCE + lane], group[_VALUE + lane]),
        (jet[_Z + lane], jet[_VARIANCE + lane], jet[_VALUE + lane]),
    )


_search_each = ForEach(best_group)
