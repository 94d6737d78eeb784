"""Tracks: inefficient, smeared with heavy tails, some displaced and some fake."""

import numpy as np

from jetsieve.kernels.arrays import Array, Floats, Integers
from jetsieve.kernels.cone import wrap_phi
from jetsieve.simulation.detector import Detector
from jetsieve.simulation.overlay import Crossings

MAX_PRODUCTION_RADIUS = 50.0
"""mm. A particle made further out crosses too few pixel layers."""
_TAIL_SCALE = 5.0


def reconstruct_tracks(
    crossings: Crossings, vertex_z: Floats, detector: Detector, rng: np.random.Generator
) -> tuple[Integers, dict[str, Array]]:
    """Return each track's event, in rising order, and the tracks' columns in mm and GeV."""
    particles = crossings.particles
    # Particles just below the threshold can be measured above it.
    source = np.flatnonzero((particles.charge != 0) & (particles.pt > 0.9 * detector.track_min_pt))
    source = source[
        (np.abs(particles.eta[source]) < detector.track_max_eta)
        & (particles.radius[source] < MAX_PRODUCTION_RADIUS)
        & (rng.random(len(source)) < detector.track_efficiency)
    ]
    # Fakes are wrong combinations of real hits, so they appear beside real tracks.
    faked = source[rng.random(len(source)) < detector.fake_fraction]
    source = np.concatenate([source, faked])
    order = np.argsort(source, kind="stable")
    source, fake = source[order], order >= len(source) - len(faked)

    def noise() -> Floats:
        return rng.normal(size=len(source))

    pt = particles.pt[source]
    pt = pt * np.exp(np.hypot(0.01, 5e-4 * pt) * noise())
    pt[fake] = detector.track_min_pt * (1 + rng.exponential(size=len(faked)))
    spread = np.where(fake, 0.1, 1e-3)
    eta = particles.eta[source] + spread * noise()
    phi = wrap_phi(particles.phi[source] + spread * noise())
    z0_error = np.hypot(detector.z0_resolution, detector.z0_scattering * np.cosh(eta) ** 1.5 / pt)
    d0_error = np.hypot(0.012, 0.08 * np.sqrt(np.cosh(eta)) / pt)
    in_tail = rng.random(len(source)) < detector.tail_fraction
    scale = np.where(in_tail, _TAIL_SCALE, 1.0)
    z0 = vertex_z[crossings.vertex[source]] + particles.z0[source] + scale * z0_error * noise()
    d0 = particles.d0[source] + scale * d0_error * noise()
    z0[fake] = rng.normal(0, detector.beam_spot_width, len(faked))
    d0[fake] = rng.normal(0, 1, len(faked))
    ndof = 7 + rng.binomial(10, np.where(fake, 0.4, 0.8))
    chi2 = rng.chisquare(ndof) * np.select([fake, in_tail], [2.0, 1.3], 1.0)

    columns = {
        "pt": pt,
        "eta": eta,
        "phi": phi,
        "charge": particles.charge[source],
        "z0": z0,
        "z0Err": z0_error,
        "d0": d0,
        "chi2": chi2,
        "ndof": ndof.astype(np.uint8),
        "isFake": fake,
    }
    kept = (pt > detector.track_min_pt) & (np.abs(eta) < detector.track_max_eta)
    return crossings.event[source][kept], {name: x[kept] for name, x in columns.items()}
