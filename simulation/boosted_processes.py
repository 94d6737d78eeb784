"""The hard collisions that give large-radius jets: QCD, W bosons, and a light Z′."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import awkward as ak
import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.simulation.generator import Particles, batches, start_pythia, visible_particles

_PARTON_PT = (160.0, 2300.0)
_W_PRIME_MASS = (450.0, 4800.0)
_SLICES = 6
_EVENTS_PER_MASS, _FEWEST_MASSES = 400, 12
"""Of a range of masses. Each mass starts Pythia anew, which takes as long as 100 events."""
_Z, _W = 23, 24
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
# Pythia's own Z′ cannot recoil against a jet, so its Z is given the mass, without the photon.
_Z_PRIME = [
    "WeakBosonAndParton:qqbar2gmZg = on",
    "WeakBosonAndParton:qg2gmZq = on",
    "WeakZ0:gmZmode = 2",
    "23:onMode = off",
    "23:onIfAny = 1 2 3 4 5",
]


class Collisions(NamedTuple):
    particles: Particles
    weight: Floats
    truth: Floats
    """(events, particles, 2): the η and φ of a boson and its quarks. QCD has no particles."""


def qcd(count: int, min_pt: float | None, rng: np.random.Generator) -> Iterator[Collisions]:
    """Yield dijets, whose mean weight is the cross-section in pb.

    Args:
        count: The number of events.
        min_pt: In GeV. The events follow the true spectrum above this, and have equal weights.
            Without it they are even in ln pT.
        rng: Decides the events.
    """
    return _two_to_two(["HardQCD:all = on"], None, count, min_pt, rng)


def z_prime(
    count: int, masses: Sequence[float], min_pt: float | None, rng: np.random.Generator
) -> Iterator[Collisions]:
    """Yield Z′ → qq beside a jet, as `qcd` does. `masses` is one mass or a range, in GeV."""
    if len(masses) == 1:
        yield from _two_to_two(_z_prime_of_mass(masses[0]), _Z, count, min_pt, rng)
        return
    low, high = masses
    sizes = _even_parts(count, max(math.ceil(count / _EVENTS_PER_MASS), _FEWEST_MASSES))
    for k, size in enumerate(sizes):
        mass = low + (high - low) * (k + rng.random()) / len(sizes)
        # Below this pT, one jet seldom holds both quarks.
        lowest = max(min_pt or _PARTON_PT[0], 2 * mass)
        spectrum = _spectrum(lowest, _PARTON_PT[1], 4.5) if min_pt is None else _spectrum(lowest)
        made = _generate([*_z_prime_of_mass(mass), *spectrum], _Z, size, rng)
        # Each mass is to count alike, whatever its cross-section.
        yield made._replace(weight=np.ones(size))


def w(count: int, rng: np.random.Generator) -> Iterator[Collisions]:
    """Yield W′ → WZ → qqνν with unit weights, at a random W′ mass in each slice."""
    sizes = _even_parts(count, _SLICES)
    lightest, heaviest = _W_PRIME_MASS
    for k, size in enumerate(sizes):
        mass = lightest * (heaviest / lightest) ** ((k + rng.random()) / len(sizes))
        pythia = start_pythia([*_W_PRIME, f"34:m0 = {mass}", f"34:mMin = {0.8 * mass}"], rng)
        for events in batches(pythia, size):
            particles = visible_particles(pythia, events)
            yield Collisions(particles, np.ones(len(events)), _directions(events, _W))


def _z_prime_of_mass(mass: float) -> list[str]:
    return [*_Z_PRIME, f"23:m0 = {mass}", f"23:mMin = {0.8 * mass}", f"23:mMax = {1.2 * mass}"]


def _even_parts(count: int, parts: int) -> list[int]:
    return [int(n) for n in np.diff(np.linspace(0, count, min(parts, count) + 1).astype(int))]


def _spectrum(low: float, high: float | None = None, power: float | None = None) -> list[str]:
    """Return Pythia's commands for a range of parton pT, sampled with a further pT^power."""
    commands = [f"PhaseSpace:pTHatMin = {low}"]
    if high is not None:
        commands.append(f"PhaseSpace:pTHatMax = {high}")
    if power is not None:
        commands += ["PhaseSpace:bias2Selection = on", f"PhaseSpace:bias2SelectionPow = {power}"]
    return commands


def _two_to_two(
    process: Sequence[str],
    boson: int | None,
    count: int,
    min_pt: float | None,
    rng: np.random.Generator,
) -> Iterator[Collisions]:
    if min_pt is not None:
        yield _generate([*process, *_spectrum(min_pt)], boson, count, rng, total=count)
        return
    sizes = _even_parts(count, _SLICES)
    edges = np.geomspace(*_PARTON_PT, len(sizes) + 1)
    for size, (low, high) in zip(sizes, pairwise(edges), strict=True):
        # The spectrum falls by about this power, which is steeper near the kinematic limit.
        spectrum = _spectrum(low, high, min(4.5 + low / 450, 9))
        yield _generate([*process, *spectrum], boson, size, rng, total=count)


def _generate(
    commands: Sequence[str], boson: int | None, count: int, rng: np.random.Generator, total: int = 1
) -> Collisions:
    """Generate events whose weights add up to `total` times their cross-section in pb."""
    pythia = start_pythia([_UNCHECKED, *commands], rng)
    made = [
        (visible_particles(pythia, x), x.info.weights[:, 0].to_numpy(), _directions(x, boson))
        for x in batches(pythia, count)
    ]
    parts, biases, directions = zip(*made, strict=True)
    bias = np.concatenate(biases)
    cross_section = pythia.infoPython().sigmaGen() * _MILLIBARN
    weight = bias * (total * cross_section / bias.sum())
    return Collisions(Particles.join(parts), weight, np.concatenate(directions))


def _directions(events: ak.Array, boson: int | None) -> Floats:
    """Return the (events, 3, 2) η and φ of a boson and of its two quarks."""
    if boson is None:
        return np.empty((len(events), 0, 2))
    record = events.prt
    last = record[abs(record.id) == boson][:, -1:]
    p = ak.concatenate([last.p, record.p[last.daughter1], record.p[last.daughter2]], axis=1)
    px, py, pz = (p[axis].to_numpy() for axis in ("px", "py", "pz"))
    return np.stack([np.arcsinh(pz / np.hypot(px, py)), np.arctan2(py, px)], axis=-1)
