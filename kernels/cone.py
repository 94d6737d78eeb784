"""Tracks matched to jets, by their distance in η and φ or by an index. On either device."""

import math
from typing import TypeVar

import numpy as np
from numba import int64

from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.jagged import lists_of, parents
from jetsieve.kernels.launch import Elementwise, ForEach
from jetsieve.kernels.recluster import separation2

Angle = TypeVar("Angle", float, Floats)


def wrap_phi(angle: Angle) -> Angle:
    """Bring an angle, or an array of them, into [-π, π]."""
    wrapped: Angle = angle - math.tau * np.rint(angle / math.tau)
    return wrapped


def nearest_jet(
    jet_offsets: Integers,
    jet_eta: Floats,
    jet_phi: Floats,
    track_offsets: Integers,
    track_eta: Floats,
    track_phi: Floats,
    radius: float,
) -> Integers:
    """Return each track's nearest jet within `radius` as an index into the flat jets, or -1.

    The offsets say where each event's jets and tracks start. Angles are within [-π, π].
    """
    tracks = parents(track_offsets, track_eta), track_eta, track_phi
    return _nearest_each(tracks, jet_offsets, jet_eta, jet_phi, radius)


@formula
def _nearest_jet(
    track: tuple[int, float, float], offsets: Integers, eta: Floats, phi: Floats, radius: float
) -> int:
    event, track_eta, track_phi = track
    owner, nearest = -1, radius * radius
    for jet in span(offsets[event], offsets[event + 1]):
        distance = separation2(track_eta, track_phi, eta[jet], phi[jet])
        owner, nearest = (int64(jet), distance) if distance < nearest else (owner, nearest)
    return owner


def group_by_owner(
    offsets: Integers, owner: Integers, jet_offsets: Integers, n_jets: int
) -> tuple[Integers, Integers]:
    """Sort tracks by their jet, and otherwise leave them in order.

    Args:
        offsets: Where each event's tracks start.
        owner: Each track's index into the flat jets, within its own event; or -1 to drop it.
        jet_offsets: Where each event's jets start.
        n_jets: In all.

    Returns:
        Each jet's offsets into an index of the tracks, and that index.
    """
    counts = np.empty_like(jet_offsets, shape=n_jets)
    _count_each(offsets, owner, jet_offsets, counts)
    grouped, position = lists_of(counts, len(owner))
    index = np.empty_like(position)
    _place_each(offsets, owner, (grouped, counts), index)
    return grouped, index


@formula
def _count_owned(
    event: int,
    _reals: Floats,
    _integers: Integers,
    offsets: Integers,
    owner: Integers,
    jet_offsets: Integers,
    counts: Integers,
) -> None:
    for jet in span(jet_offsets[event], jet_offsets[event + 1]):
        counts[jet] = 0
    for track in span(offsets[event], offsets[event + 1]):
        if owner[track] >= 0:
            counts[owner[track]] += 1


@formula
def _place_owned(
    event: int,
    _reals: Floats,
    _integers: Integers,
    offsets: Integers,
    owner: Integers,
    jets: tuple[Integers, Integers],
    index: Integers,
) -> None:
    grouped, left = jets
    for track in span(offsets[event], offsets[event + 1]):
        jet = owner[track]
        if jet >= 0:
            index[grouped[jet + 1] - left[jet]] = track
            left[jet] -= 1


def repeats_a_track(
    jet_offsets: Integers, lists: tuple[Integers, Integers], track_offsets: Integers, n_tracks: int
) -> Mask:
    """Return whether each event has a jet that holds a track twice.

    Args:
        jet_offsets: Where each event's jets start.
        lists: Each jet's offsets into an index of tracks, and that index.
        track_offsets: Where each event's tracks start.
        n_tracks: In all.
    """
    last_jet = np.empty_like(track_offsets, shape=n_tracks)
    repeats: Mask = np.empty_like(jet_offsets, bool, shape=len(jet_offsets) - 1)
    _repeats_each(jet_offsets, lists, (track_offsets, last_jet), repeats)
    return repeats


@formula
def _find_repeat(
    event: int,
    _reals: Floats,
    _integers: Integers,
    jet_offsets: Integers,
    lists: tuple[Integers, Integers],
    tracks: tuple[Integers, Integers],
    repeats: Mask,
) -> None:
    (offsets, index), (track_offsets, last_jet) = lists, tracks
    for track in span(track_offsets[event], track_offsets[event + 1]):
        last_jet[track] = -1
    found = False
    for jet in range(jet_offsets[event], jet_offsets[event + 1]):
        for k in span(offsets[jet], offsets[jet + 1]):
            found |= last_jet[index[k]] == jet
            last_jet[index[k]] = jet
    repeats[event] = found


_nearest_each = Elementwise(_nearest_jet, np.int64, is_costly=True)
_count_each, _place_each = ForEach(_count_owned), ForEach(_place_owned)
_repeats_each = ForEach(_find_repeat)
