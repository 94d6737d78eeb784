"""Exclusive kt clustering of one jet's constituents down to two subjets."""

import math

from numba import int64

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula, span

PX, PY, PZ, ENERGY, PT, RAPIDITY, PHI, _DISTANCE = range(8)
ROWS = 8
"""Rows of the scratch array, in which each column is a pseudojet."""


@formula
def separation2(y_a: float, phi_a: float, y_b: float, phi_b: float) -> float:
    """ΔR² in rapidity and φ, for angles within [-π, π]."""
    dphi = abs(phi_a - phi_b)
    dphi = dphi if dphi < math.pi else math.tau - dphi
    return (y_a - y_b) * (y_a - y_b) + dphi * dphi


@formula
def set_direction(jets: Floats, k: int) -> None:
    """Fill in a pseudojet's pT, rapidity and φ from its four-momentum."""
    px, py, pz, energy = jets[PX, k], jets[PY, k], jets[PZ, k], jets[ENERGY, k]
    jets[PT, k] = math.sqrt(px * px + py * py)
    jets[RAPIDITY, k] = 0.5 * math.log((energy + pz) / (energy - pz))
    jets[PHI, k] = math.atan2(py, px)


@formula
def two_subjets(jets: Floats, neighbour: Integers, size: int, winner_takes_all: bool) -> None:
    """Merge the first `size` columns of `jets` until columns 0 and 1 alone are left.

    The closest pair in kt is always a pair of geometric nearest neighbours, so keeping track of
    those makes this O(size²). With `winner_takes_all`, only pT, rapidity and φ are kept up.
    """
    for k in range(size):
        _find_neighbour(jets, neighbour, k, size)
    while size > 2:
        # The softer jet of the closest pair has the other as its neighbour.
        soft, least = 0, math.inf
        for k in range(size):
            distance = jets[PT, k] * jets[PT, k] * jets[_DISTANCE, k]
            soft, least = (k, distance) if distance < least else (soft, least)
        hard = neighbour[soft]
        if winner_takes_all:
            jets[PT, hard] += jets[PT, soft]
        else:
            for row in range(ENERGY + 1):
                jets[row, hard] += jets[row, soft]
            set_direction(jets, hard)

        size -= 1
        for row in range(ROWS):
            jets[row, soft] = jets[row, size]
        neighbour[soft] = neighbour[size]
        merged = soft if hard == size else hard
        for k in range(size):
            moved = not winner_takes_all and (neighbour[k] == hard or k == merged)
            if neighbour[k] == soft or moved:
                _find_neighbour(jets, neighbour, k, size)
                continue
            if neighbour[k] == size:
                neighbour[k] = soft
            if not winner_takes_all:
                distance = separation2(
                    jets[RAPIDITY, k], jets[PHI, k], jets[RAPIDITY, merged], jets[PHI, merged]
                )
                if distance < jets[_DISTANCE, k]:
                    neighbour[k], jets[_DISTANCE, k] = merged, distance


@formula
def _find_neighbour(jets: Floats, neighbour: Integers, k: int, size: int) -> None:
    y, phi = jets[RAPIDITY, k], jets[PHI, k]
    nearest, least = 0, math.inf
    for other in span(0, size):
        distance = separation2(y, phi, jets[RAPIDITY, other], jets[PHI, other])
        closer = (distance < least) & (int64(other) != k)
        nearest, least = (int64(other), distance) if closer else (nearest, least)
    neighbour[k], jets[_DISTANCE, k] = nearest, least
