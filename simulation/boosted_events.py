"""Events for the decorrelation study: trimmed large-radius jets from bosons or from QCD."""

from collections.abc import Iterable

import awkward as ak
import fastjet
import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.cone import wrap_phi
from jetsieve.kernels.jagged import offsets_from, parents, split, take_lists, values
from jetsieve.kernels.substructure import MULTIPLICITY, substructure
from jetsieve.simulation.boosted_processes import Collisions
from jetsieve.simulation.calorimeter import cluster
from jetsieve.simulation.detector import Detector
from jetsieve.simulation.generator import Particles
from jetsieve.simulation.nanoaod import collection
from jetsieve.simulation.overlay import Crossings, overlay
from jetsieve.simulation.particle_flow import candidates

MIN_JET_PT = 180.0
MAX_JET_ETA = 2.2
MATCH_RADIUS = 0.75


def boosted_events(
    collisions: Iterable[Collisions],
    pileup: float,
    reuse: int,
    detector: Detector,
    rng: np.random.Generator,
) -> ak.Array:
    """Add pile-up to hard collisions, and reconstruct their large-radius jets."""
    parts, weights, truths = zip(*collisions, strict=True)
    truth, events, done = np.concatenate(truths), [], 0
    for crossings in overlay(Particles.join(parts), pileup, rng, reuse):
        events.append(_reconstruct(crossings, truth[done : done + len(crossings)], detector, rng))
        done += len(crossings)
    result = ak.concatenate(events)
    result["genWeight"] = np.concatenate(weights).astype(np.float32)
    # Slices follow each other, and a part of a file should still be a fair sample of it.
    return result[rng.permutation(len(result))]


def _reconstruct(
    crossings: Crossings, truth: Floats, detector: Detector, rng: np.random.Generator
) -> ak.Array:
    """`truth` holds the (events, particles, 2) η and φ that a jet must contain."""
    sequence = cluster(candidates(crossings, detector, rng), fastjet.antikt_algorithm, 1.0)
    raw_offsets, raw = split(sequence.constituents(MIN_JET_PT))
    offsets, constituents = split(_trim(raw, detector) if len(raw) else raw)
    columns = substructure(offsets, *(values(constituents[k]) for k in ("px", "py", "pz", "E")))
    columns["nConstituents"] = columns.pop(MULTIPLICITY).astype(np.int16)
    columns["label"] = np.full(len(raw), truth.shape[1] > 0, np.int8)

    event = parents(raw_offsets)
    deta, dphi = (
        truth[event, :, k] - columns[name][:, None] for k, name in enumerate(("eta", "phi"))
    )
    matched = (np.hypot(deta, wrap_phi(dphi)) < MATCH_RADIUS).all(axis=1)
    kept = np.flatnonzero(
        matched & (columns["pt"] > MIN_JET_PT) & (abs(columns["eta"]) < MAX_JET_ETA)
    )
    kept = kept[np.lexsort((-columns["pt"][kept], event[kept]))]
    jet_offsets = offsets_from(np.bincount(event[kept], minlength=len(crossings)))
    kept_offsets, index = take_lists(offsets, kept)
    px, py, pz = (values(constituents[k])[index] for k in ("px", "py", "pz"))
    pt = np.hypot(px, py)
    parts = {"pt": pt, "eta": np.arcsinh(pz / pt), "phi": np.arctan2(py, px)}
    return ak.Array(
        {
            "Constituent": collection(parts, kept_offsets[jet_offsets]),
            "PV_npvs": np.diff(crossings.vertex_offsets).astype(np.int32),
            "FatJet": collection({name: x[kept] for name, x in columns.items()}, jet_offsets),
        }
    )


def _trim(constituents: ak.Array, detector: Detector) -> ak.Array:
    """Keep the constituents of the kt subjets that carry enough of their jet's pT."""
    constituents = ak.zip({k: constituents[k] for k in ("px", "py", "pz", "E")})
    subjets = cluster(constituents, fastjet.kt_algorithm, detector.subjet_radius).constituents()
    px, py = ak.sum(subjets.px, axis=2), ak.sum(subjets.py, axis=2)
    jet_pt = np.hypot(ak.sum(px, axis=1), ak.sum(py, axis=1))
    return ak.flatten(subjets[np.hypot(px, py) > detector.trim_fraction * jet_pt], axis=2)
