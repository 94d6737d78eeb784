"""Bunch crossings: a hard collision with minimum-bias collisions laid over it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels.arrays import Integers
from jetsieve.kernels.cone import wrap_phi
from jetsieve.kernels.jagged import offsets_from, parents, take_lists
from jetsieve.simulation.generator import Particles, generate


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


def overlay(hard: Particles, pileup: float, rng: np.random.Generator) -> Iterator[Crossings]:
    """Add a Poisson number of collisions to each hard one, and yield the events in batches.

    The minimum-bias library is made here and used for these events alone, so two shards never
    share a collision. Each use turns the collision by a random angle around the beam.
    """
    size = max(len(hard), math.ceil(16 * pileup), 100) if pileup else 0
    pool = Particles.join([hard, generate("minimum_bias", size, rng)]) if size else hard
    for start in range(0, len(hard), 100):
        chosen = [
            np.append(event, len(hard) + rng.choice(size, rng.poisson(pileup), replace=False))
            for event in range(start, min(start + 100, len(hard)))
        ]
        vertex_offsets = offsets_from(np.array([len(collisions) for collisions in chosen]))
        offsets, index = take_lists(pool.offsets, np.concatenate(chosen))
        vertex = parents(offsets)
        turn = rng.uniform(0, math.tau, vertex_offsets[-1])
        turn[vertex_offsets[:-1]] = 0
        columns = {name: column[index] for name, column in vars(pool).items() if name != "offsets"}
        columns["phi"] = wrap_phi(columns["phi"] + turn[vertex])
        particles = Particles(offsets, **columns)
        yield Crossings(vertex_offsets, particles, vertex, parents(vertex_offsets)[vertex])
