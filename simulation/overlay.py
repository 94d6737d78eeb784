"""Bunch crossings: a hard collision with minimum-bias collisions laid over it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels.arrays import Integers
from jetsieve.kernels.cone import wrap_phi
from jetsieve.kernels.jagged import offsets_from, parents, take_lists
from jetsieve.simulation.generator import MAX_ETA, Particles
from jetsieve.simulation.minimum_bias import deal, library

_EVENTS_PER_USE = 16
"""Even in a small shard, a collision is in at most one event of this many."""


@dataclass(frozen=True)
class Crossings:
    """The particles of some events, grouped by vertex.

    Each event's first vertex is the hard one.
    """

    vertex_offsets: Integers
    particles: Particles
    """One list for each vertex."""
    vertex: Integers
    """Each particle's index into the flat vertices."""
    event: Integers
    """Each particle's event."""

    def __len__(self) -> int:
        return len(self.vertex_offsets) - 1


def overlay(
    hard: Particles,
    pileup: float,
    rng: np.random.Generator,
    reuse: int = 1,
    max_eta: float = MAX_ETA,
) -> Iterator[Crossings]:
    """Add a Poisson number of collisions to each hard one, and yield the events in batches.

    The minimum-bias library is made here and used for these events alone, so two shards never
    share a collision. Each use turns the collision by a random angle around the beam.

    Args:
        hard: A collision for each event.
        pileup: The mean number of collisions to add.
        rng: Decides all that is random.
        reuse: The fewest times that any minimum-bias collision is used.
        max_eta: The calorimeter's reach.
    """
    counts = rng.poisson(pileup, len(hard)) if pileup else np.zeros(len(hard), int)
    pool, added, extra = hard, offsets_from(counts), np.zeros(0, int)
    if added[-1]:
        most_uses = max(len(hard) // _EVENTS_PER_USE, 1)
        collisions, uses = library(int(added[-1]), reuse, most_uses, max_eta, rng)
        pool = Particles.join([hard, collisions])
        extra = len(hard) + deal(uses, parents(added), rng)
    for start in range(0, len(hard), 100):
        chosen = [
            np.append(event, extra[added[event] : added[event + 1]])
            for event in range(start, min(start + 100, len(hard)))
        ]
        vertex_offsets = offsets_from(np.array([len(own) for own in chosen]))
        offsets, index = take_lists(pool.offsets, np.concatenate(chosen))
        vertex = parents(offsets)
        turn = rng.uniform(0, math.tau, vertex_offsets[-1])
        turn[vertex_offsets[:-1]] = 0
        columns = {name: column[index] for name, column in vars(pool).items() if name != "offsets"}
        columns["phi"] = wrap_phi(columns["phi"] + turn[vertex])
        particles = Particles(offsets, **columns)
        yield Crossings(vertex_offsets, particles, vertex, parents(vertex_offsets)[vertex])
