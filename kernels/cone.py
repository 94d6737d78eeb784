"""Tracks matched to jets by their distance in η and φ."""

import math
from typing import TypeVar

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import cpu_kernel, formula, span

Angle = TypeVar("Angle", float, Floats)


@formula
def wrap_phi(angle: Angle) -> Angle:
    """Bring an angle, or an array of them, into [-π, π]."""
    wrapped: Angle = angle - math.tau * np.rint(angle / math.tau)
    return wrapped


@cpu_kernel
def nearest_jet(
    jet_offsets: Integers,
    jet_eta: Floats,
    jet_phi: Floats,
    track_offsets: Integers,
    track_eta: Floats,
    track_phi: Floats,
    radius: float,
) -> Integers:
    """Return each track's nearest jet within `radius` as an index into the flat jets, or -1."""
    owner = np.full(len(track_eta), -1, np.int64)
    for event in range(len(jet_offsets) - 1):
        for track in range(track_offsets[event], track_offsets[event + 1]):
            nearest = radius * radius
            for jet in range(jet_offsets[event], jet_offsets[event + 1]):
                deta = track_eta[track] - jet_eta[jet]
                dphi = wrap_phi(track_phi[track] - jet_phi[jet])
                distance = deta * deta + dphi * dphi
                if distance < nearest:
                    nearest = distance
                    owner[track] = jet
    return owner


@cpu_kernel
def group_by_owner(owner: Integers, n_owners: int) -> tuple[Integers, Integers]:
    """Return offsets, and the index that sorts elements by owner. Negative owners drop out."""
    offsets = np.zeros(n_owners + 1, np.int64)
    for target in owner:
        if target >= 0:
            offsets[target + 1] += 1
    offsets = np.cumsum(offsets)
    cursor = offsets[:-1].copy()
    index = np.empty(offsets[-1], np.int64)
    for element, target in enumerate(owner):
        if target >= 0:
            index[cursor[target]] = element
            cursor[target] += 1
    return offsets, index


@cpu_kernel
def first_repeat(offsets: Integers, index: Integers, n_tracks: int) -> int:
    """Return the first jet whose part of `index` holds a track twice, or -1."""
    last_jet = np.full(n_tracks, -1, np.int64)
    for jet in range(len(offsets) - 1):
        for k in span(offsets[jet], offsets[jet + 1]):
            if last_jet[index[k]] == jet:
                return jet
            last_jet[index[k]] = jet
    return -1


@cpu_kernel
def from_jet(offsets: Integers, track: Floats, jet: Floats, is_angle: bool) -> Floats:
    """Each track's value less its jet's."""
    out = np.empty_like(track)
    for row in range(len(jet)):
        for k in span(offsets[row], offsets[row + 1]):
            out[k] = track[k] - jet[row]
    if is_angle:
        for k in range(len(out)):
            out[k] = wrap_phi(out[k])
    return out
