"""Events for the decorrelation study: trimmed large-radius jets from W bosons or from QCD."""

from collections.abc import Iterator
from itertools import pairwise

import awkward as ak
import fastjet
import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.cone import wrap_phi
from jetsieve.kernels.jagged import offsets_from, parents, split, take_lists, values
from jetsieve.kernels.substructure import MULTIPLICITY, substructure
from jetsieve.simulation.calorimeter import cluster
from jetsieve.simulation.detector import Detector
from jetsieve.simulation.generator import Particles, batches, start_pythia, visible_particles
from jetsieve.simulation.nanoaod import collection
from jetsieve.simulation.overlay import Crossings, overlay
from jetsieve.simulation.particle_flow import candidates

MIN_JET_PT = 180.0
MAX_JET_ETA = 2.2
MATCH_RADIUS = 0.75
_PARTON_PT = (160.0, 2300.0)
_W_PRIME_MASS = (450.0, 4800.0)
_SLICES = 6
_W = 24
_MILLIBARN = 1e9
"""In pb."""
_UNCHECKED = "Check:event = off"
"""Pythia's audit of each finished event changes no physics, and takes a tenth of the time."""
_W_PRIME = [
    _UNCHECKED,
    "NewGaugeBoson:ffbar2Wprime = on",
    "Wprime:coup2WZ = 1",
    "34:onMode = off",
    "34:onIfAll = 23 24",
    "23:onMode = off",
    "23:onIfAny = 12 14 16",
    "24:onMode = off",
    "24:onIfAny = 1 2 3 4",
]


def boosted_events(
    process: str,
    count: int,
    pileup: float,
    reuse: int,
    detector: Detector,
    rng: np.random.Generator,
) -> ak.Array:
    """Simulate `count` events of `w` or `qcd`, evenly in ln pT."""
    parts, weights, truths = zip(*(_w if process == "w" else _qcd)(count, rng), strict=True)
    truth, events, done = np.concatenate(truths), [], 0
    for crossings in overlay(Particles.join(parts), pileup, rng, reuse):
        events.append(_reconstruct(crossings, truth[done : done + len(crossings)], detector, rng))
        done += len(crossings)
    result = ak.concatenate(events)
    result["genWeight"] = np.concatenate(weights).astype(np.float32)
    # Slices follow each other, and a part of a file should still be a fair sample of it.
    return result[rng.permutation(count)]


def _slice_sizes(count: int) -> list[int]:
    return [int(n) for n in np.diff(np.linspace(0, count, min(_SLICES, count) + 1).astype(int))]


def _qcd(count: int, rng: np.random.Generator) -> Iterator[tuple[Particles, Floats, Floats]]:
    """Dijets in slices of parton pT. The mean weight of all events is the cross-section in pb."""
    sizes = _slice_sizes(count)
    for size, (low, high) in zip(
        sizes, pairwise(np.geomspace(*_PARTON_PT, len(sizes) + 1)), strict=True
    ):
        commands = [
            _UNCHECKED,
            "HardQCD:all = on",
            f"PhaseSpace:pTHatMin = {low}",
            f"PhaseSpace:pTHatMax = {high}",
            # The spectrum falls by about this power, which is steeper near the kinematic limit.
            "PhaseSpace:bias2Selection = on",
            f"PhaseSpace:bias2SelectionPow = {min(4.5 + low / 450, 9)}",
        ]
        pythia = start_pythia(commands, rng)
        made = [
            (visible_particles(pythia, e), e.info.weights[:, 0].to_numpy())
            for e in batches(pythia, size)
        ]
        parts, biases = zip(*made, strict=True)
        bias = np.concatenate(biases)
        cross_section = pythia.infoPython().sigmaGen() * _MILLIBARN
        yield (
            Particles.join(parts),
            bias * (count * cross_section / bias.sum()),
            np.empty((size, 0, 2)),
        )


def _w(count: int, rng: np.random.Generator) -> Iterator[tuple[Particles, Floats, Floats]]:
    """W′ → WZ → qqνν at a random mass in each slice, with the W's and its quarks' directions."""
    sizes = _slice_sizes(count)
    for k, size in enumerate(sizes):
        mass = _W_PRIME_MASS[0] * (_W_PRIME_MASS[1] / _W_PRIME_MASS[0]) ** (
            (k + rng.random()) / len(sizes)
        )
        pythia = start_pythia([*_W_PRIME, f"34:m0 = {mass}", f"34:mMin = {0.8 * mass}"], rng)
        for events in batches(pythia, size):
            record = events.prt
            w = record[abs(record.id) == _W][:, -1:]
            p = ak.concatenate([w.p, record.p[w.daughter1], record.p[w.daughter2]], axis=1)
            px, py, pz = (p[axis].to_numpy() for axis in ("px", "py", "pz"))
            directions = np.stack([np.arcsinh(pz / np.hypot(px, py)), np.arctan2(py, px)], axis=-1)
            yield visible_particles(pythia, events), np.ones(len(events)), directions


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
