"""Tracks matched to jets by their distance in η and φ."""

import math

import numpy as np

from jetsieve.kernels.compile import Array, cpu_kernel, formula, span


@formula
def wrap_phi(angle: Array) -> Array:
    """Bring an angle, or an array of them, into [-π, π]."""
    return angle - math.tau * np.rint(angle / math.tau)


@cpu_kernel
def nearest_jet(
    jet_offsets: Array,
    jet_eta: Array,
    jet_phi: Array,
    track_offsets: Array,
    track_eta: Array,
    track_phi: Array,
    radius: float,
) -> Array:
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
def group_by_owner(owner: Array, n_owners: int) -> tuple[Array, Array]:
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
def from_jet(offsets: Array, track: Array, jet: Array, is_angle: bool) -> Array:
    """Each track's value less its jet's."""
    out = np.empty_like(track)
    for row in range(len(jet)):
        for k in span(offsets[row], offsets[row + 1]):
            out[k] = track[k] - jet[row]
    if is_angle:
        for k in range(len(out)):
            out[k] = wrap_phi(out[k])
    return out
