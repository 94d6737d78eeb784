"""The odds that each jet comes from each candidate vertex, and the event's score from those."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, uint64

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.jagged import longest
from jetsieve.kernels.lanes import (
    Lanes,
    doubled,
    lane_min,
    lane_numbers,
    load,
    multiply_add,
    store,
    where_less,
)
from jetsieve.kernels.launch import ForEach
from jetsieve.kernels.tracks import SLACK
from jetsieve.kernels.vertices import (
    CANDIDATES,
    FEATURES,
    Tracks,
    at_highest,
    closeness,
    describe_jet,
    find_candidates,
    find_totals,
    momentum,
    variance,
)

MOST_LOG_ODDS = 16.0
RPT_WINDOW = 2.0, 1.0
"""RpT counts tracks within this many errors of the vertex, each with this slack in mm.

Of the windows from 2 to 5 errors and 0.3 to 1.6 mm, it rejects most at 80 to 95% efficiency.
"""


class Associated(NamedTuple):
    odds: Floats
    """(CANDIDATES, jets): that the jet comes from that candidate."""
    vertex: Floats
    """(events,) The candidate with the most jet pT to be expected, in mm; NaN without tracks."""
    probability: Floats
    """(jets,) That the jet comes from that vertex."""
    rpt: Floats
    """(jets,) The baseline: the pT of its tracks at the vertex of highest Σ pT², over its own."""


def associate(
    offsets: Integers,
    jets: tuple[Floats, Floats],
    tracks: Tracks,
    weights: Floats,
    most_jets: int | None = None,
) -> Associated:
    """Apply the network, on the device that holds the arrays.

    Args:
        offsets: Where each event's jets start. They are in falling pT.
        jets: Their pT and η, in float32.
        tracks: Of those jets, in float32.
        weights: (units + 1, FEATURES + 2). A hidden unit's row has its weights, its bias and its
            weight in the output. The last row begins with the output's bias.
        most_jets: A number that no event's jets exceed. Without it, a GPU is waited for.
    """
    pt = jets[0]
    found = Associated(
        np.empty_like(pt, shape=(CANDIDATES, len(pt))),
        np.empty_like(offsets, np.float32, shape=len(offsets) - 1),
        np.empty_like(pt),
        np.empty_like(pt),
    )
    seeds = (longest(offsets) if most_jets is None else most_jets), 3
    votes = np.empty_like(tracks[1])
    _associate_each(offsets, jets, tracks, votes, weights, RPT_WINDOW, tuple(found), reals=seeds)
    return found


@formula
def _exp(x: Lanes) -> Lanes:
    """To 1 part in 10⁴, in plain arithmetic."""
    x = where_less(x, -MOST_LOG_ODDS, -MOST_LOG_ODDS, x)
    u = where_less(x, MOST_LOG_ODDS, x, MOST_LOG_ODDS) * (1 / 64)
    y = multiply_add(u, 1 / 120, 1 / 24)
    y = multiply_add(y, u, 1 / 6)
    y = multiply_add(y, u, 0.5)
    y = multiply_add(y, u, 1)
    y = multiply_add(y, u, 1)
    for _ in range(6):
        y = y * y
    return y


@formula
def _network(x: tuple[Lanes, ...], weights: Floats) -> Lanes:
    total = x[0] * 0 + weights[len(weights) - 1, 0]
    for unit in span(0, len(weights) - 1):
        own = weights[unit]
        # Two sums do not wait for each other.
        even, odd = multiply_add(x[0], own[0], own[FEATURES]), x[1] * own[1]
        for k in range(1, FEATURES // 2):
            even = multiply_add(x[2 * k], own[2 * k], even)
            odd = multiply_add(x[2 * k + 1], own[2 * k + 1], odd)
        hidden = even + odd
        total = multiply_add(where_less(hidden, 0, 0, hidden), own[FEATURES + 1], total)
    return total


@formula
def _rpt(
    z: Lanes, span_of_jets: tuple[int, int], pt: Floats, tracks: Tracks, window: Any, rpt: Floats
) -> None:
    (start, stop), (reach, slack), squares = span_of_jets, window, z * 0
    for track in span(tracks[0][start], tracks[0][stop]):
        squares += closeness(z, tracks, track, SLACK) * momentum(tracks, track) ** 2
    hardest = at_highest(squares, z)
    for jet in span(start, stop):
        near = float32(0)
        for track in span(tracks[0][jet], tracks[0][jet + 1]):
            distance = tracks[1][track] - hardest
            is_near = distance * distance < reach * reach * variance(tracks, track, slack)
            near += momentum(tracks, track) * float32(is_near)
        rpt[jet] = near / pt[jet]


@formula
def _associate(
    event: int,
    seeds: Floats,
    _integers: Integers,
    offsets: Integers,
    jets: tuple[Floats, Floats],
    tracks: Tracks,
    votes: Floats,
    weights: Floats,
    window: tuple[float, float],
    out: tuple[Floats, Floats, Floats, Floats],
) -> None:
    odds, vertex, probability, rpt = out
    start, stop = offsets[event], offsets[event + 1]
    z, count = find_candidates(seeds, start, stop, tracks, votes)
    totals, expected_pt = find_totals(z, start, stop, jets[0], tracks), z * 0
    for jet in range(start, stop):
        own = _exp(
            _network(describe_jet(z, totals, seeds[jet - start], jets, jet, tracks), weights)
        )
        store(odds[:, jet], 0, CANDIDATES, own)
        expected_pt += own / (own + 1) * jets[0][jet]
    # An input that is out of range gives NaN, which must not become an index.
    best = int(min(at_highest(where_less(0 - expected_pt, 0, expected_pt, 0), lane_numbers()), 15))
    vertex[event] = at_highest(expected_pt, z) if count else math.nan
    for jet in range(start, stop):
        probability[jet] = odds[best, jet] / (odds[best, jet] + 1)
    _rpt(z, (start, stop), jets[0], tracks, window, rpt)


def describe(
    offsets: Integers, jets: tuple[Floats, Floats], tracks: Tracks
) -> tuple[Floats, Floats]:
    """For training: return the (jets, FEATURES, CANDIDATES) inputs of the network, and the
    (events, CANDIDATES) candidates' z, which is NaN for the spare ones.
    """
    x = np.empty((len(jets[0]), FEATURES, CANDIDATES), np.float32)
    z = np.empty((len(offsets) - 1, CANDIDATES), np.float32)
    votes = np.empty_like(tracks[1])
    _describe_each(offsets, jets, tracks, votes, x, z, reals=(longest(offsets), 3))
    return x, z


@formula
def _describe(
    event: int,
    seeds: Floats,
    _integers: Integers,
    offsets: Integers,
    jets: tuple[Floats, Floats],
    tracks: Tracks,
    votes: Floats,
    x: Floats,
    candidates: Floats,
) -> None:
    start, stop = offsets[event], offsets[event + 1]
    z, count = find_candidates(seeds, start, stop, tracks, votes)
    totals = find_totals(z, start, stop, jets[0], tracks)
    store(candidates[event], 0, CANDIDATES, where_less(lane_numbers(), count, z, math.nan))
    for jet in range(start, stop):
        own = describe_jet(z, totals, seeds[jet - start], jets, jet, tracks)
        for k in range(FEATURES):
            store(x[jet, k], 0, CANDIDATES, own[k])


def event_scores(
    offsets: Integers, odds: Floats, pt: Floats, n: int, m: int | None, threshold: float = 0.0
) -> Floats:
    """Return the log odds that n or more jets come from one vertex, at the best candidate.

    Only an event's m hardest jets count, and only those above the threshold in GeV. With fewer
    than n of them the score is -inf.
    """
    value: Floats = np.empty_like(offsets, np.float64, shape=len(offsets) - 1)
    sizes = n, m or np.iinfo(np.int32).max
    _score_each(offsets, odds, pt, sizes, float(threshold), value, reals=(n + 1, CANDIDATES))
    return value


@formula
def _score(
    event: int,
    chances: Floats,
    _integers: Integers,
    offsets: Integers,
    odds: Floats,
    pt: Floats,
    sizes: tuple[int, int],
    threshold: float,
    value: Floats,
) -> None:
    """Row k of `chances` is that of exactly k jets so far, and the last row that of n or more."""
    (n, m), start = sizes, offsets[event]
    stop, nothing = min(offsets[event + 1], start + m), doubled(lane_numbers() * 0)
    while stop > start and not pt[stop - 1] > threshold:
        stop -= 1
    if stop - start < n:
        value[event] = -math.inf
        return
    for k in range(n + 1):
        store(chances[k], 0, CANDIDATES, nothing + (1.0 if k == 0 else 0.0))
    for jet in range(start, stop):
        own = doubled(load(odds[:, jet], 0, CANDIDATES, 0))
        miss, fewer = 1 / (own + 1), nothing
        for k in range(n + 1):
            chance = load(chances[uint64(k)], 0, CANDIDATES, 0)
            stays = chance * miss if k < n else chance
            store(chances[uint64(k)], 0, CANDIDATES, multiply_add(fewer, own * miss, stays))
            fewer = chance
    too_few = nothing + 1e-150
    for k in range(n):
        too_few += load(chances[k], 0, CANDIDATES, 0)
    value[event] = -math.log(lane_min(too_few / (load(chances[n], 0, CANDIDATES, 0) + 1e-150)))


_associate_each, _describe_each = ForEach(_associate, grain=2_000), ForEach(_describe, grain=2_000)
_score_each = ForEach(_score)
