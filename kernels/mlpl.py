"""MLPL(n, m), exactly: the best group of n among an event's first m jets.

A jet's log-likelihood is a parabola in z, of height -ln σ - ½ ln 2π. A GPU searches every event,
with events of like size in one warp.
The CPU does better on small events by trying every group: events with equally many jets have the
same groups, so side by side they fill its vector registers and need no branch.
"""

import functools
import math

import numpy as np
from numba import int64
from numba.cpython.unsafe.numbers import trailing_zeros

from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.compile import aligned_zeros, cpu_kernel, formula, span
from jetsieve.kernels.device import gpu_of
from jetsieve.kernels.jagged import longest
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


def best_groups(
    offsets: Integers, z: Floats, sigma: Floats, n: int, m: int | None, most_jets: int | None = None
) -> Groups:
    """Find each event's best group of jets, on the device that holds the arrays.

    Args:
        offsets: Where each event's jets start, and last the number of jets.
        z: Of each jet, in mm.
        sigma: The error of that z, in mm.
        n: The jets in a group.
        m: How many of an event's first jets are used, or None for all.
        most_jets: A number that no event's jets exceed. Without it, a GPU is waited for.

    Returns:
        Each event's MLPL (N,), its vertex in mm (N,) and its jets' rising positions (N, n). An
        event with fewer than n jets gets -inf, NaN and -1. An event with a z or σ out of range
        gets the value NaN.
    """
    size = len(offsets) - 1
    value: Floats = np.empty_like(offsets, np.float64, shape=size)
    vertex, members = np.empty_like(value), np.empty_like(offsets, np.int32, shape=(size, n))
    most_jets = longest(offsets) if most_jets is None else most_jets
    pool = most_jets if m is None else min(m, most_jets)
    shapes = scratch_shapes(pool)
    if gpu_of(z):
        out = value, vertex, members
        _search_each(
            offsets, (z, sigma, np.empty_like(sigma, np.float64)), (n, pool), out, **shapes
        )
        return out

    def fill(start: int, stop: int) -> None:
        most = _most_jets(n)
        scratch = (
            np.empty(shapes["reals"]),
            np.empty(shapes["integers"], np.int32),
        )
        tiles = aligned_zeros((2, most, _ROW), np.float64), np.empty(n, np.int64)
        for first in range(start, stop, _BLOCK):
            last = min(first + _BLOCK, stop)
            own = slice(offsets[first], offsets[last])
            log_sigma = _log(sigma[own])
            tame = (abs(z[own]) < _RANGE) & (abs(log_sigma) < math.log(_RANGE))
            own_offsets = offsets[first : last + 1] - offsets[first]
            out = value[first:last], vertex[first:last], members[first:last]
            jets = z[own], sigma[own], log_sigma
            queues = np.empty((most + 2, last - first), np.uint64)
            lengths = np.zeros(most + 2, np.uint64)
            _queue_by_size(tame, bool(tame.all()), own_offsets, pool, queues, lengths)
            for jets_in_event in range(most + 1):
                events = queues[jets_in_event, : lengths[jets_in_event]]
                if len(events):
                    _try_all(events, jets_in_event, tiles, own_offsets, jets, out)
            if lengths[-1]:
                _search(queues[-1, : lengths[-1]], scratch, own_offsets, jets, (n, pool), out)

    in_parallel(fill, size, 2 * _BLOCK)
    return value, vertex, members


def _log(sigma: Floats) -> Floats:
    """NumPy's logarithm is vectorised, and numba's is not."""
    with np.errstate(all="ignore"):
        logarithm: Floats = np.log(sigma, dtype="f8")
    return logarithm


@functools.cache
def _most_jets(n: int) -> int:
    """The largest pool in which all groups are tried."""
    pools = range(n, _MAX_JETS + 1) if n > 1 else ()
    return max((m for m in pools if math.comb(m + 1, n) <= _MAX_GROUPS), default=0)


@cpu_kernel
def _queue_by_size(
    tame: Mask, all_tame: bool, offsets: Integers, pool: int, queues: Integers, lengths: Integers
) -> None:
    """Queue each event by its number of jets. The last queue takes the large and the untame."""
    last_queue = len(queues) - 1
    for event in range(len(offsets) - 1):
        queue = min(offsets[event + 1] - offsets[event], pool, last_queue)
        if not all_tame:
            for jet in range(offsets[event], offsets[event + 1]):
                queue = queue if tame[jet] else last_queue
        queues[queue, lengths[queue]] = event
        lengths[queue] += 1


@cpu_kernel
def _search(
    events: Integers,
    scratch: tuple[Floats, Integers],
    offsets: Integers,
    jets: Jets,
    sizes: tuple[int, int],
    out: Groups,
) -> None:
    for event in events:
        best_group(int64(event), scratch[0], scratch[1], offsets, jets, sizes, out)


@cpu_kernel
def _try_all(
    queue: Integers,
    m: int,
    scratch: tuple[Floats, Integers],
    offsets: Integers,
    jets: Jets,
    out: Groups,
) -> None:
    """Try all groups of events that have m jets each."""
    rows, members = scratch
    z, sigma, log_sigma = jets
    value, vertex, positions = out
    tile, groups, n = rows[0], rows[1], len(members)
    if m < n:
        for event in queue:
            value[event], vertex[event] = -math.inf, math.nan
            for k in range(n):
                positions[event, k] = -1
        return
    for first in range(0, len(queue), _LANES):
        events = queue[first : first + _LANES]
        for lane in range(len(events)):
            origin = offsets[events[lane]]
            for k in range(m):
                jet = np.uint64(origin + k)
                tile[k, _Z + lane] = z[jet]
                tile[k, _VARIANCE + lane] = np.float64(sigma[jet]) * np.float64(sigma[jet])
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


@formula
def _search_event(
    event: int,
    reals: Floats,
    integers: Integers,
    offsets: Integers,
    jets: tuple[Floats, Floats, Floats],
    sizes: tuple[int, int],
    out: Groups,
) -> None:
    """The search as a GPU does it. It takes its own logarithms, which saves a launch."""
    _, sigma, log_sigma = jets
    for jet in span(offsets[event], offsets[event + 1]):
        log_sigma[jet] = math.log(np.float64(sigma[jet])) if sigma[jet] > 0 else math.nan
    best_group(event, reals, integers, offsets, jets, sizes, out)


_search_each = ForEach(_search_event)
