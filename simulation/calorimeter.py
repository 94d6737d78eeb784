"""Towers, and the small-radius jets that FastJet makes of them."""

import math
from dataclasses import dataclass

import awkward as ak
import fastjet
import numpy as np

from jetsieve.kernels.arrays import Array, Floats, Integers
from jetsieve.kernels.jagged import Lists, offsets_from, parents
from jetsieve.simulation.detector import Detector
from jetsieve.simulation.generator import Particles
from jetsieve.simulation.overlay import Crossings

JET_RADIUS = 0.4
MIN_JET_PT = 15.0
MIN_TRUE_JET_PT = 10.0
_SIDE = 64
"""Towers along φ, which makes each about as wide as it is long."""
_LENGTH = 0.1
"""Of a tower, in η."""
_PATCH = 8
"""Towers along the side of one patch of the pile-up density estimate."""
_TOWER_PHI = (np.arange(_SIDE) + 0.5) * math.tau / _SIDE - math.pi
_MUON = 13


@dataclass(frozen=True)
class CalorimeterJets:
    """Flat jets in falling pT within each event; pT and mass in GeV."""

    offsets: Integers
    pt: Floats
    eta: Floats
    phi: Floats
    mass: Floats
    vertex: Integers
    """The collision, counted within the event, that gives the jet most of its pT."""


def cluster(momenta: ak.Array, algorithm: int, radius: float) -> fastjet.ClusterSequence:
    """Cluster each list of (px, py, pz, E) records."""
    # FastJet prints its banner once in every process, through the progress bar.
    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)
    return fastjet.ClusterSequence(momenta, fastjet.JetDefinition(algorithm, radius))


def massless(pt: Floats, eta: Floats, phi: Floats) -> ak.Array:
    """Return flat four-momenta as FastJet takes them."""
    px, py, pz = pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)
    return ak.zip({"px": px, "py": py, "pz": pz, "E": pt * np.cosh(eta)})


def reconstruct_jets(
    crossings: Crossings, detector: Detector, rng: np.random.Generator
) -> CalorimeterJets:
    """Fill and smear the towers, cluster them with anti-kt, and subtract the median pile-up."""
    particles, n_events = crossings.particles, len(crossings)
    max_eta = detector.calorimeter_max_eta
    rows = round(2 * max_eta / _LENGTH)
    tower_eta = (np.arange(rows) + 0.5) * _LENGTH - max_eta
    deposit = np.where(np.abs(particles.pdg_id) == _MUON, 0.0, particles.pt)
    row = ((particles.eta + max_eta) / _LENGTH).astype(int).clip(0, rows - 1)
    column = ((particles.phi + math.pi) * (_SIDE / math.tau)).astype(int) % _SIDE
    tower = (crossings.event * rows + row) * _SIDE + column
    et: Array = np.bincount(tower, deposit, n_events * rows * _SIDE).reshape(n_events, rows, _SIDE)
    resolution = detector.stochastic_term * np.sqrt(et / np.cosh(tower_eta)[:, None])
    et += resolution * rng.normal(size=et.shape)
    et[et < detector.tower_threshold] = 0

    lit = np.flatnonzero(et)
    event, row, column = np.unravel_index(lit, et.shape)
    lit_offsets = offsets_from(np.bincount(event, minlength=n_events))
    momenta = massless(et.ravel()[lit], tower_eta[row], _TOWER_PHI[column])
    sequence = cluster(
        ak.unflatten(momenta, np.diff(lit_offsets)), fastjet.antikt_algorithm, JET_RADIUS
    )
    raw = sequence.inclusive_jets(MIN_JET_PT)
    jet_event = parents(offsets_from(ak.num(raw).to_numpy()))
    px, py, pz, energy = (ak.flatten(raw[axis]).to_numpy() for axis in ("px", "py", "pz", "E"))
    raw_pt = np.hypot(px, py)
    eta = np.arcsinh(pz / raw_pt)
    pt = raw_pt - _pileup_density(et)[jet_event] * math.pi * JET_RADIUS**2
    mass = np.sqrt((energy**2 - raw_pt**2 - pz**2).clip(0)) * pt / raw_pt

    members = ak.flatten(sequence.constituent_index(MIN_JET_PT))
    member_jet = parents(offsets_from(ak.num(members).to_numpy()))
    jet_of_tower = np.full(et.size, -1)
    jet_of_tower[lit[lit_offsets[jet_event[member_jet]] + ak.flatten(members)]] = member_jet
    vertex = _dominant_vertex(crossings, deposit, jet_of_tower[tower], len(pt))

    kept = np.flatnonzero((pt > MIN_JET_PT) & (np.abs(eta) < max_eta - JET_RADIUS))
    kept = kept[np.lexsort((-pt[kept], jet_event[kept]))]
    offsets = offsets_from(np.bincount(jet_event[kept], minlength=n_events))
    phi = np.arctan2(py, px)
    return CalorimeterJets(offsets, pt[kept], eta[kept], phi[kept], mass[kept], vertex[kept])


def true_jets(particles: Particles) -> Lists:
    """Return the `pt`, `eta` and `phi` of each collision's own jets, made of its particles."""
    momenta = massless(particles.pt, particles.eta, particles.phi)
    counts, (px, py, pz) = np.zeros(len(particles), int), np.zeros((3, 0))
    if len(momenta):
        lists = ak.unflatten(momenta, np.diff(particles.offsets))
        jets = cluster(lists, fastjet.antikt_algorithm, JET_RADIUS).inclusive_jets(MIN_TRUE_JET_PT)
        jets = jets[ak.argsort(np.hypot(jets["px"], jets["py"]), ascending=False)]
        counts = ak.num(jets).to_numpy()
        px, py, pz = (ak.flatten(jets[axis]).to_numpy() for axis in ("px", "py", "pz"))
    pt = np.hypot(px, py)
    columns = {"pt": pt, "eta": np.arcsinh(pz / pt), "phi": np.arctan2(py, px)}
    return Lists(offsets_from(counts), columns)


def _pileup_density(et: Floats) -> Floats:
    """Each event's median transverse energy per unit area, GeV."""
    patches = et.reshape(len(et), -1, _PATCH, _SIDE // _PATCH, _PATCH).sum(axis=(2, 4))
    median: Floats = np.median(patches, axis=(1, 2))
    return median / (_PATCH**2 * _LENGTH * math.tau / _SIDE)


def _dominant_vertex(crossings: Crossings, deposit: Floats, jet: Integers, n_jets: int) -> Integers:
    inside = jet >= 0
    vertex = (crossings.vertex - crossings.vertex_offsets[crossings.event])[inside]
    most = np.diff(crossings.vertex_offsets).max()
    pt_by_vertex = np.bincount(jet[inside] * most + vertex, deposit[inside], n_jets * most)
    dominant: Integers = pt_by_vertex.reshape(n_jets, most).argmax(axis=1)
    return dominant
