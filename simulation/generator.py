"""Pythia 8 events as flat arrays of particles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import awkward as ak
import numpy as np
import pythia8mc

from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.jagged import offsets_from, parents

PROCESSES = {
    "ttbar": ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on"],
    # Pythia has no gg → HH, so a 400 GeV scalar, near the peak of m(HH), makes the pair.
    "hh4b": [
        "Higgs:useBSM = on",
        "HiggsBSM:gg2H2 = on",
        "35:m0 = 400",
        "35:onMode = off",
        "35:onIfMatch = 25 25",
        "25:onMode = off",
        "25:onIfMatch = 5 -5",
    ],
    "dijet": ["HardQCD:all = on", "PhaseSpace:pTHatMin = 50"],
}
NEUTRINOS = (12, 14, 16)
MAX_ETA = 3.2
_SEEDS = 900_000_000
_CARRIES = 2**24


@dataclass(frozen=True)
class Particles:
    """The visible final state of some collisions, within the calorimeter's acceptance."""

    offsets: Integers
    pt: Floats
    """GeV."""
    eta: Floats
    phi: Floats
    pdg_id: Integers
    charge: Integers
    radius: Floats
    """Transverse distance of the production vertex from the collision, mm."""
    d0: Floats
    """Impact parameters to the collision along a straight line, mm."""
    z0: Floats

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def select(self, keep: Mask) -> Self:
        columns = (getattr(self, field.name)[keep] for field in fields(self)[1:])
        return type(self)(offsets_from(keep)[self.offsets], *columns)

    @classmethod
    def nothing(cls, count: int) -> Self:
        """Return `count` collisions without a particle."""
        reals, integers = np.zeros(0), np.zeros(0, np.int8)
        offsets = np.zeros(count + 1, np.int64)
        return cls(offsets, reals, reals, reals, integers, integers, reals, reals, reals)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        counts = np.concatenate([np.diff(part.offsets) for part in parts])
        columns = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)[1:])
        return cls(offsets_from(counts), *columns)


def start_pythia(commands: Sequence[str], rng: np.random.Generator, hooks: Any = None) -> Any:
    """Return an initialised generator at 13.6 TeV whose events depend only on `rng`."""
    pythia = pythia8mc.Pythia("", False)
    if hooks is not None:
        pythia.setUserHooksPtr(hooks)
    seed = rng.integers(1, _SEEDS)
    common = [
        "Print:quiet = on",
        "Beams:eCM = 13600",
        "Random:setSeed = on",
        f"Random:seed = {seed}",
    ]
    if not all(map(pythia.readString, [*common, *commands])) or not pythia.init():
        raise RuntimeError(f"Pythia refused the configuration {commands}")
    # Two large productions would share some of Pythia's 9e8 seeds, and so whole shards. Drawing
    # the generator's carry as well gives 1.5e16 streams.
    state = pythia.rndm.getState()
    state.c = rng.integers(_CARRIES) / _CARRIES
    pythia.rndm.setState(state)
    return pythia


def batches(pythia: Any, count: int) -> Iterator[ak.Array]:
    """Yield `count` event records, a few at a time: they are far larger than what we keep."""
    while count:
        events = pythia.nextBatch(min(count, 250), "skip")
        count -= len(events)
        yield events


def visible_particles(pythia: Any, events: ak.Array, max_eta: float = MAX_ETA) -> Particles:
    """Reduce Pythia's event records to what a detector can see."""
    record = ak.flatten(events.prt)
    pdg_id = record.id.to_numpy()
    px, py, pz = (record.p[axis].to_numpy() for axis in ("px", "py", "pz"))
    pt = np.hypot(px, py)
    seen = (record.status.to_numpy() > 0) & (np.abs(pz) < pt * np.sinh(max_eta))
    seen &= ~np.isin(np.abs(pdg_id), NEUTRINOS)
    px, py, pz, pt, pdg_id = (column[seen] for column in (px, py, pz, pt, pdg_id))
    x, y, z = (ak.fill_none(record.vProd[axis], 0).to_numpy()[seen] for axis in ("px", "py", "pz"))
    species, which = np.unique(pdg_id, return_inverse=True)
    charge = np.array([pythia.particleData.charge(int(code)) for code in species])[which]
    owner = parents(offsets_from(ak.num(events.prt).to_numpy()))[seen]
    return Particles(
        offsets=offsets_from(np.bincount(owner, minlength=len(events))),
        pt=pt,
        eta=np.arcsinh(pz / pt),
        phi=np.arctan2(py, px),
        pdg_id=pdg_id,
        charge=charge.astype(np.int8),
        radius=np.hypot(x, y),
        d0=(y * px - x * py) / pt,
        z0=z - (x * px + y * py) * pz / pt**2,
    )


def generate(
    process: str, count: int, rng: np.random.Generator, max_eta: float = MAX_ETA
) -> Particles:
    """Generate `count` unweighted collisions of one of `PROCESSES`."""
    pythia = start_pythia(PROCESSES[process], rng)
    return Particles.join([visible_particles(pythia, x, max_eta) for x in batches(pythia, count)])
