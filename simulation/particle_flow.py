"""The constituents of large-radius jets: tracks where there are any, and cells for the rest."""

import math

import awkward as ak
import numpy as np

from jetsieve.kernels.arrays import Array
from jetsieve.simulation.calorimeter import massless
from jetsieve.simulation.detector import Detector
from jetsieve.simulation.generator import MAX_ETA
from jetsieve.simulation.overlay import Crossings
from jetsieve.simulation.tracker import MAX_PRODUCTION_RADIUS

MIN_PT = 0.5
_PHOTON = 22
_PHOTON_CELLS, _HADRON_CELLS = 256, 64
"""Cells along η and along φ: about 0.025 and 0.1 wide."""
_PHOTON_STOCHASTIC_TERM = 0.1


def candidates(crossings: Crossings, detector: Detector, rng: np.random.Generator) -> ak.Array:
    """Return each event's massless candidates. Tracks from pile-up vertices are removed."""
    particles = crossings.particles
    tracked = (particles.charge != 0) & (particles.pt > MIN_PT)
    tracked &= np.abs(particles.eta) < detector.track_max_eta
    tracked &= particles.radius < MAX_PRODUCTION_RADIUS
    tracked &= rng.random(len(tracked)) < detector.track_efficiency
    hard = tracked & (crossings.vertex == crossings.vertex_offsets[crossings.event])
    pt, eta = particles.pt[hard], particles.eta[hard]
    # The calorimeter measures a very hard track better than its curvature does.
    by_calorimeter = np.hypot(0.03, detector.stochastic_term / np.sqrt(pt * np.cosh(eta)))
    resolution = np.minimum(np.hypot(0.01, 5e-4 * pt), by_calorimeter)
    noise = rng.normal(size=(3, len(pt)))
    pt = pt * np.exp(resolution * noise[0])
    found = [
        (crossings.event[hard], pt, eta + 1e-3 * noise[1], particles.phi[hard] + 1e-3 * noise[2])
    ]

    photon = particles.pdg_id == _PHOTON
    for kind, side, stochastic_term in (
        (photon, _PHOTON_CELLS, _PHOTON_STOCHASTIC_TERM),
        (~photon & ~tracked, _HADRON_CELLS, detector.stochastic_term),
    ):
        row = (
            ((particles.eta[kind] + MAX_ETA) * (side / (2 * MAX_ETA))).astype(int).clip(0, side - 1)
        )
        column = ((particles.phi[kind] + math.pi) * (side / math.tau)).astype(int) % side
        cells, which = np.unique(
            (crossings.event[kind] * side + row) * side + column, return_inverse=True
        )
        event, row, column = np.unravel_index(cells, (len(crossings), side, side))
        eta, phi = (
            (row + 0.5) * 2 * MAX_ETA / side - MAX_ETA,
            (column + 0.5) * math.tau / side - math.pi,
        )
        et: Array = np.bincount(which, particles.pt[kind])
        et += stochastic_term * np.sqrt(et / np.cosh(eta)) * rng.normal(size=len(et))
        found.append((event, et, eta, phi))

    event, pt, eta, phi = map(np.concatenate, zip(*found, strict=True))
    kept = np.flatnonzero(pt > MIN_PT)
    kept = kept[np.argsort(event[kept], kind="stable")]
    momenta = massless(pt[kept], eta[kept], phi[kept])
    return ak.unflatten(momenta, np.bincount(event[kept], minlength=len(crossings)))
