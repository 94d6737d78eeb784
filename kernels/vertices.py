"""An event's candidate vertices, and what each jet's tracks say about each of them.

The candidates lie side by side in `Lanes`, so one pass over a jet's tracks serves them all.
Lengths are in mm and momenta in GeV.
"""

import math
from typing import Any, TypeAlias

from numba import float32

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.lanes import WIDTH, Lanes, lane_min, lane_numbers, load, store, where_less
from jetsieve.kernels.tracks import REACH, SLACK

CANDIDATES = WIDTH
MIN_TRACK_PT = 1.0
WIDE_SLACK = 0.7
"""In place of `SLACK`, for the wide window, which also holds the decays of b hadrons."""
CORE_RADIUS = 0.1
"""A track at this ΔR from the jet's axis counts half towards its core."""
FEATURES = 20
_SEED_Z, _SEED_PT, _RIVAL_PT = range(3)
"""Columns of the scratch array `seeds`, which has a row for each jet."""

Tracks: TypeAlias = tuple[Integers, Floats, Floats, Floats, Floats, Floats]
"""Each jet's offset, and the tracks' z, its error, pT, Δη and Δφ."""
Totals: TypeAlias = tuple[Lanes, Lanes, Lanes]
"""At each candidate, of all jets: the tracks' pT, their number, and about how many jets."""


@formula
def momentum(tracks: Tracks, track: int) -> float:
    """The track's pT, or 0 if it is too soft to count."""
    pt: float = tracks[3][track]
    return pt if pt > MIN_TRACK_PT else float32(0)


@formula
def variance(tracks: Tracks, track: int, slack: float) -> float:
    error: float = tracks[2][track]
    return error * error + float32(slack * slack)  # type: ignore[no-any-return]


@formula
def closeness(z: Lanes, tracks: Tracks, track: int, slack: float) -> Lanes:
    """1 at the track, falling to 0 at `REACH` of its errors. A soft track is close to nothing."""
    distance = z - tracks[1][track]
    inverse = float32(1 / REACH**2) / variance(tracks, track, slack)
    near = float32(momentum(tracks, track) > 0) - distance * distance * inverse
    return where_less(near, 0, 0, near)


@formula
def lane_max(lanes: Lanes) -> float:
    return -lane_min(0 - lanes)


@formula
def at_highest(key: Lanes, values: Lanes) -> float:
    """The lowest of the values whose key is the highest."""
    return lane_min(where_less(key, lane_max(key), math.inf, values))


@formula
def _find_seed(seeds: Floats, row: int, tracks: Tracks, jet: int, votes: Floats) -> None:
    """Note the z of the track with the most of the jet's pT near it, that pT, and its rival's."""
    offsets, z = tracks[0], tracks[1]
    start, stop = offsets[jet], offsets[jet + 1]
    most, centre, rival = float32(0), float32(0), float32(0)
    for first in range(start, stop, WIDTH):
        own_z = load(z, first, stop, 1e9)
        own = own_z * 0
        for voter in span(start, stop):
            own += closeness(own_z, tracks, voter, SLACK) * momentum(tracks, voter)
        store(votes, first, stop, own)
        # Ties go to the lower z, so that the order of the tracks does not matter.
        highest, position = lane_max(own), at_highest(own, own_z)
        if highest > most or (highest == most and position < centre):
            most, centre = highest, position
    for first in range(start, stop, WIDTH):
        distance = load(z, first, stop, 0) - centre
        far = where_less(distance * distance, 1, 0, load(votes, first, stop, 0))
        rival = max(rival, lane_max(far))
    seeds[row, _SEED_Z], seeds[row, _SEED_PT], seeds[row, _RIVAL_PT] = centre, most, rival


@formula
def find_candidates(
    seeds: Floats, start: int, stop: int, tracks: Tracks, votes: Floats
) -> tuple[Lanes, int]:
    """Return the candidates' z and their number. Spare lanes repeat the first.

    Each of the hardest jets gives its likeliest vertex, which all tracks near it then refine.
    """
    z, count = lane_numbers() * 0, 0
    for jet in range(start, stop):
        _find_seed(seeds, jet - start, tracks, jet, votes)
        if seeds[jet - start, _SEED_PT] > 0 and count < CANDIDATES:
            away = (lane_numbers() - count) * count
            z = where_less(away * away, 0.5, seeds[jet - start, _SEED_Z], z)
            count += 1
    weights, shift = z * 0 + 1e-20, z * 0
    for track in span(tracks[0][start], tracks[0][stop]):
        near = closeness(z, tracks, track, SLACK)
        weight = near * near * (float32(1) / variance(tracks, track, SLACK))
        weights += weight
        shift += weight * (tracks[1][track] - z)
    return z + shift / weights, count


@formula
def _saturated(x: Any, half: Any) -> Any:
    """Rises from 0 to 1. It does a logarithm's job, and no input can be far out of range."""
    return x / (x + half)


@formula
def find_totals(z: Lanes, start: int, stop: int, jet_pt: Floats, tracks: Tracks) -> Totals:
    all_pt, all_tracks, all_jets = z * 0, z * 0, z * 0
    for jet in span(start, stop):
        own_pt = z * 0
        for track in span(tracks[0][jet], tracks[0][jet + 1]):
            near = closeness(z, tracks, track, SLACK)
            own_pt += near * momentum(tracks, track)
            all_tracks += near
        all_pt += own_pt
        all_jets += _saturated(own_pt, 0.3 * jet_pt[jet])
    return all_pt, all_tracks, all_jets


@formula
def describe_jet(
    z: Lanes,
    totals: Totals,
    seed: Floats,
    jets: tuple[Floats, Floats],
    jet: int,
    tracks: Tracks,
) -> tuple[Lanes, ...]:
    """Return the `FEATURES` of one jet at each candidate. `jets` is the jets' pT and η."""
    nothing = z * 0
    pt, number, hardest, precise = nothing, nothing, nothing, nothing
    core_pt, core_number, wide_pt, wide_number = nothing, nothing, nothing, nothing
    any_pt, any_core_pt, any_hardest, any_number = 0.0, 0.0, 0.0, 0.0
    for track in span(tracks[0][jet], tracks[0][jet + 1]):
        own_pt, deta, dphi = momentum(tracks, track), tracks[4][track], tracks[5][track]
        core = float32(1) / (float32(1) + (deta * deta + dphi * dphi) * float32(CORE_RADIUS**-2))
        near, wide = closeness(z, tracks, track, SLACK), closeness(z, tracks, track, WIDE_SLACK)
        near_pt = near * own_pt
        pt, number = pt + near_pt, number + near
        hardest = where_less(hardest, near_pt, near_pt, hardest)
        precise = precise + near * (float32(2 * SLACK**2) / variance(tracks, track, SLACK))
        core_pt, core_number = core_pt + near_pt * core, core_number + near * core
        wide_pt, wide_number = wide_pt + wide * own_pt, wide_number + wide
        any_pt, any_core_pt = any_pt + own_pt, any_core_pt + own_pt * core
        any_hardest, any_number = max(any_hardest, own_pt), any_number + (own_pt > 0)
    distance = z - seed[_SEED_Z]
    rival = where_less(distance * distance, 1, seed[_RIVAL_PT], seed[_SEED_PT])
    narrow = pt, number, hardest, precise, core_pt, core_number
    anywhere = any_pt, any_core_pt, any_hardest, any_number
    own = jets[0][jet], abs(jets[1][jet])
    return _features(narrow, (wide_pt, wide_number), anywhere, rival, totals, own)  # type: ignore[no-any-return]


def features(narrow: Any, wide: Any, anywhere: Any, rival: Any, totals: Any, jet: Any) -> Any:
    """Turn the sums of `describe_jet` into the network's inputs. ONNX traces this too."""
    pt, number, hardest, precise, core_pt, core_number = narrow
    wide_pt, wide_number = wide
    any_pt, any_core_pt, any_hardest, any_number = anywhere
    jet_pt, jet_eta = jet
    rpt, zero = pt / (pt + jet_pt * 0.3), pt * 0
    other_pt, other_tracks, other_jets = totals[0] - pt, totals[1] - number, totals[2] - rpt
    return (
        rpt,
        pt / (pt + 8),
        number / (number + 3),
        hardest / (hardest + 4),
        precise / (precise + 2),
        core_pt / (core_pt + jet_pt * 0.1),
        core_number / (core_number + 1),
        wide_pt / (wide_pt + jet_pt * 0.3),
        wide_number / (wide_number + 3),
        pt / (any_pt + 1),
        core_pt / (any_core_pt + 0.5),
        hardest / (any_hardest + 0.5),
        rival / (rival + jet_pt * 0.3),
        rival / (rival + pt + 1),
        zero + jet_pt / (jet_pt + 30),
        zero + jet_eta / (jet_eta + 3),
        zero + any_number / (any_number + 10),
        other_pt / (other_pt + 40),
        other_tracks / (other_tracks + 12),
        other_jets / (other_jets + 1.5),
    )


_features = formula(features)
