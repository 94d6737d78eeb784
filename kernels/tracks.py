"""What can be worked out from one jet's tracks without a network. Lengths are in mm."""

import math

import numpy as np
from numba import float32

from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.lanes import (
    WIDTH,
    Lanes,
    doubled,
    lane_min,
    lane_sum,
    load,
    store,
    where_less,
)
from jetsieve.kernels.launch import ForEach

BASELINES = ("hardest_track", "weighted_mean", "weighted_median")
SEEDS = 3
NO_SEED_ERROR = 50.0
"""A jet out of tracks gets seeds at z = 0 with this error, about the beam spot's width."""
REACH = 4.0
"""A track supports a z that lies within this many of its errors."""
SLACK = 0.1
"""Added to each error in quadrature, because decay products miss the vertex by about this much."""


def keep_highest(offsets: Integers, rank_by: Array, tie_break: Array, limit: int) -> Mask:
    """Return a mask of each jet's `limit` tracks with the highest `rank_by`.

    Of two that are equal, the lower `tie_break` wins, and then the earlier track. One whose
    `rank_by` is -inf is never kept.
    """
    keep: Mask = np.empty_like(rank_by, bool)
    _keep_each(offsets, (rank_by, tie_break), limit, keep)
    return keep


@formula
def _keep_highest(
    jet: int,
    _reals: Floats,
    _integers: Integers,
    offsets: Integers,
    keys: tuple[Array, Array],
    limit: int,
    keep: Mask,
) -> None:
    key, tie = keys
    start, stop = offsets[jet], offsets[jet + 1]
    candidates = 0
    for track in span(start, stop):
        keep[track] = key[track] > -math.inf
        candidates += keep[track]
    if candidates > limit:
        for track in span(start, stop):
            rank = 0
            for k in span(start, stop):
                first = (tie[k] < tie[track]) | ((tie[k] == tie[track]) & (k < track))
                rank += (key[k] > key[track]) | ((key[k] == key[track]) & first)
            keep[track] = rank < limit


def baselines(offsets: Integers, z: Floats, z_error: Floats, pt: Floats) -> tuple[Floats, Integers]:
    """Return the (3, jets) estimates of `BASELINES`, and the index of each jet's hardest track.

    They are that track's z, the inverse-variance mean and the pT-weighted median. A jet without
    tracks gets 0, the nominal centre of the beam spot, and the index -1.
    """
    size = len(offsets) - 1
    estimates: Floats = np.empty_like(offsets, np.float32, shape=(len(BASELINES), size))
    hardest = np.empty_like(offsets, shape=size)
    _baselines_each(offsets, (z, z_error, pt), estimates, hardest)
    return estimates, hardest


@formula
def _baselines(
    jet: int,
    _reals: Floats,
    _integers: Integers,
    offsets: Integers,
    tracks: tuple[Floats, Floats, Floats],
    estimates: Floats,
    hardest: Integers,
) -> None:
    z, z_error, pt = tracks
    start, stop = offsets[jet], offsets[jet + 1]
    if start == stop:
        hardest[jet] = -1
        estimates[0, jet] = estimates[1, jet] = estimates[2, jet] = 0
        return
    best, highest, weights, weighted, total_pt = start, pt[start], 0.0, 0.0, 0.0
    for track in range(start, stop):
        if pt[track] > highest:
            best, highest = track, pt[track]
        weight = 1.0 / (z_error[track] * z_error[track])
        weights += weight
        weighted += weight * z[track]
        total_pt += pt[track]
    # The median is the lowest z with half of the pT at or below it.
    median = math.inf
    for first in range(start, stop, WIDTH):
        candidates = doubled(load(z, first, stop, z[first]))
        below = candidates * 0
        for track in span(start, stop):
            below += where_less(candidates, z[track], 0, pt[track])
        median = min(median, lane_min(where_less(2 * below, total_pt, math.inf, candidates)))
    hardest[jet] = best
    estimates[0, jet], estimates[1, jet], estimates[2, jet] = z[best], weighted / weights, median


def find_seeds(offsets: Integers, z: Floats, z_error: Floats, pt: Floats) -> Floats:
    """Return (3, SEEDS, jets): the z, error and summed pT of each jet's likeliest vertices.

    Every track votes with its pT for the tracks near it in z. The winner's neighbours are averaged
    into a seed and claimed, and the next seed is found among the rest.
    """
    seeds: Floats = np.empty_like(offsets, np.float32, shape=(3, SEEDS, len(offsets) - 1))
    variance = z_error * z_error + np.float32(SLACK**2)
    _seeds_each(offsets, (z, variance, pt), np.empty_like(z, np.float32), seeds)
    return seeds


@formula
def _closeness(distance: Lanes, variance: Lanes) -> Lanes:
    """1 at no distance, falling to 0 at `REACH` standard deviations."""
    closeness = 1 - distance * distance / (REACH**2 * variance)
    return where_less(0 - closeness, 0, closeness, 0)


@formula
def _find_seeds(
    jet: int,
    _reals: Floats,
    _integers: Integers,
    offsets: Integers,
    tracks: tuple[Floats, Floats, Floats],
    votes: Floats,
    seeds: Floats,
) -> None:
    z, variance, pt = tracks
    start, stop = offsets[jet], offsets[jet + 1]
    for first in range(start, stop, WIDTH):
        own_z, own_variance = load(z, first, stop, 0), load(variance, first, stop, 1)
        own_votes = own_z * 0
        for voter in span(start, stop):
            own_votes += pt[voter] * _closeness(own_z - z[voter], own_variance + variance[voter])
        store(votes, first, stop, own_votes)
    for seed in range(SEEDS):
        most, centre, spread = float32(0), float32(math.inf), float32(0)
        for track in span(start, stop):
            # Ties go to the lower z, so that the order of the tracks does not matter.
            wins = (votes[track] > most) | ((votes[track] == most) & (z[track] < centre))
            centre = z[track] if wins else centre
            spread = variance[track] if wins else spread
            most = votes[track] if wins else most
        if most == 0:
            for rest in range(seed, SEEDS):
                seeds[0, rest, jet], seeds[1, rest, jet], seeds[2, rest, jet] = 0, NO_SEED_ERROR, 0
            return
        weights, shift, support = float32(0), float32(0), float32(0)
        for first in range(start, stop, WIDTH):
            own_votes, own_variance = load(votes, first, stop, 0), load(variance, first, stop, 1)
            distance = load(z, first, stop, 0) - centre
            closeness = where_less(0 - own_votes, 0, _closeness(distance, own_variance + spread), 0)
            weight = closeness * closeness / own_variance
            weights += lane_sum(weight)
            shift += lane_sum(weight * distance)
            support += lane_sum(closeness * load(pt, first, stop, 0))
            # A track that this seed claims loses its votes.
            store(votes, first, stop, where_less(0 - closeness, 0, -1, own_votes))
        seeds[0, seed, jet] = centre + shift / weights
        seeds[1, seed, jet] = float32(1) / math.sqrt(weights)
        seeds[2, seed, jet] = support


_keep_each = ForEach(_keep_highest, grain=500_000)
_baselines_each = ForEach(_baselines)
_seeds_each = ForEach(_find_seeds)
