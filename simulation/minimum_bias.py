"""The minimum-bias collisions that a shard's pile-up is drawn from.

A new collision for every use would take ten times as long as all else. Using each of them many
times makes the events depend on each other, and so every error too small. Nearly all pile-up jets
come from the few hard collisions. So those are used once, and only the soft ones often.
"""

from typing import Any

import numpy as np
import pythia8mc

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.simulation.generator import Particles, start_pythia, visible_particles

_HARDNESS = np.array([6.0, 10.0, 15.0])
"""GeV: edges in the pT of a collision's hardest scattering."""
_USES = np.array([40, 8, 2, 1])
"""Of a collision below, between and above those. Each class then adds little to the variance."""
_BEAMS_ALONE = 3
"""The size of Pythia's process record for a non-diffractive collision, before any scattering."""
_FIRST_SCATTERED = 5


class _Thinning(pythia8mc.UserHooks):  # type: ignore[misc]
    """Keeps one in k of the collisions that are used k times, so that the mixture is Pythia's.

    The others are dropped before their showers and decays, which take nearly all of the time.
    """

    def __init__(self, uses: Integers, rng: np.random.Generator) -> None:
        super().__init__()
        self._uses, self._rng = uses, rng
        self._is_diffractive = False

    def uses(self, pt: Floats | float) -> Integers:
        return self._uses[_HARDNESS.searchsorted(pt)]

    def canVetoProcessLevel(self) -> bool:
        return True

    def doVetoProcessLevel(self, process: Any) -> bool:
        self._is_diffractive = process.size() > _BEAMS_ALONE
        return self._is_diffractive and self._drops(0.0)

    def canVetoMPIStep(self) -> bool:
        return True

    def doVetoMPIStep(self, _: int, event: Any) -> bool:
        return not self._is_diffractive and self._drops(event[_FIRST_SCATTERED].pT())

    def _drops(self, pt: float) -> bool:
        return bool(self._rng.random() * self.uses(pt) >= 1)


def library(
    total: int, least_uses: int, most_uses: int, max_eta: float, rng: np.random.Generator
) -> tuple[Particles, Integers]:
    """Return collisions and how often each is to be used, which adds up to `total` or more."""
    thinning = _Thinning(np.maximum(_USES, least_uses).clip(max=most_uses), rng)
    pythia = start_pythia(["SoftQCD:inelastic = on"], rng, thinning)
    parts, uses = [], []
    while total > 0:
        events = pythia.nextBatch(min(total // most_uses + 10, 250), "skip")
        parts.append(visible_particles(pythia, events, max_eta))
        # In a diffractive collision, this is the small pT that the protons exchange.
        uses.append(thinning.uses(np.sqrt(events.info.pT2Hat.to_numpy())))
        total -= int(uses[-1].sum())
    return Particles.join(parts), np.concatenate(uses)


def deal(uses: Integers, event: Integers, rng: np.random.Generator) -> Integers:
    """Return a collision for each entry of `event`, at random but never twice for one event."""
    chosen = rng.permutation(np.repeat(np.arange(len(uses)), uses))[: len(event)]
    while True:
        first = np.unique(event * len(uses) + chosen, return_index=True)[1]
        repeated = np.delete(np.arange(len(chosen)), first)
        if not len(repeated):
            return chosen
        swapped = np.union1d(repeated, rng.integers(len(chosen), size=len(repeated)))
        chosen[swapped] = chosen[rng.permutation(swapped)]
