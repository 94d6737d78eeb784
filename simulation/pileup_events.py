"""Events for the pile-up study: small-radius jets, their tracks and their true vertices."""

import awkward as ak
import numpy as np

from jetsieve.kernels.arrays import Array
from jetsieve.kernels.cone import group_by_owner, nearest_jet
from jetsieve.kernels.jagged import Lists, offsets_from, parents
from jetsieve.simulation.calorimeter import JET_RADIUS, reconstruct_jets, true_jets
from jetsieve.simulation.detector import Detector
from jetsieve.simulation.generator import Particles, generate
from jetsieve.simulation.nanoaod import collection
from jetsieve.simulation.overlay import Crossings, overlay
from jetsieve.simulation.tracker import reconstruct_tracks

_MATCHING_RADIUS = 0.3


def pileup_events(
    process: str,
    count: int,
    pileup: float,
    reuse: int,
    detector: Detector,
    rng: np.random.Generator,
) -> ak.Array:
    """Simulate `count` events. The record's fields are NanoAOD collections and branches."""
    max_eta = detector.calorimeter_max_eta
    if process == "minbias":
        hard = Particles.nothing(count)
    else:
        hard = generate(process, count, rng, max_eta)
    truth, events, done = true_jets(hard), [], 0
    for crossings in overlay(hard, pileup, rng, reuse, max_eta):
        events.append(
            _reconstruct(crossings, truth.slice(done, done + len(crossings)), detector, rng)
        )
        done += len(crossings)
    return ak.concatenate(events)


def _reconstruct(
    crossings: Crossings, truth: Lists, detector: Detector, rng: np.random.Generator
) -> ak.Array:
    hard_vertex = crossings.vertex_offsets[:-1]
    vertex_z = rng.normal(0, detector.beam_spot_width, crossings.vertex_offsets[-1])
    jets = reconstruct_jets(crossings, detector, rng)
    event, tracks = reconstruct_tracks(crossings, vertex_z, detector, rng)
    track_offsets = offsets_from(np.bincount(event, minlength=len(crossings)))
    owner = nearest_jet(
        jets.offsets, jets.eta, jets.phi, track_offsets, tracks["eta"], tracks["phi"], JET_RADIUS
    )
    # Within a jet, tracks go by pT: Pythia's order would give away the hard collision.
    by_pt = np.argsort(-tracks["pt"], kind="stable")
    as_one_event = np.array([0, len(owner)]), owner[by_pt], np.array([0, len(jets.pt)])
    offsets, index = group_by_owner(*as_one_event, len(jets.pt))
    match = nearest_jet(
        truth.offsets,
        truth["eta"],
        truth["phi"],
        jets.offsets,
        jets.eta,
        jets.phi,
        _MATCHING_RADIUS,
    )
    jet_columns: dict[str, Array] = {
        "pt": jets.pt,
        "eta": jets.eta,
        "phi": jets.phi,
        "mass": jets.mass,
        "nTracks": np.diff(offsets).astype(np.int16),
        "truePt": np.append(truth["pt"], 0)[np.where(match < 0, -1, match)],
        "trueVertex": jets.vertex.astype(np.int16),
        "trueZ": vertex_z[hard_vertex[parents(jets.offsets)] + jets.vertex],
    }
    track_columns = {name: column[by_pt[index]] for name, column in tracks.items()}
    return ak.Array(
        {
            "genWeight": np.ones(len(crossings), np.float32),
            "Pileup_nPU": np.diff(crossings.vertex_offsets).astype(np.int32) - 1,
            "GenJet": collection(truth.columns, truth.offsets),
            "Jet": collection(jet_columns, jets.offsets),
            "Track": collection(track_columns, offsets[jets.offsets]),
        }
    )
