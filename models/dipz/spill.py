"""Training features kept on disk, and read back in shuffled batches of bounded memory."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jetsieve.kernels.arrays import Array, Floats, Integers
from jetsieve.kernels.jagged import Lists, offsets_from, parents, take_lists
from jetsieve.kernels.missing import FAR_SENTINEL, is_measured
from jetsieve.kernels.tracks import SEEDS
from jetsieve.models.dipz.features import Columns, Inputs
from jetsieve.models.dipz.typical import SAMPLE_JETS, scale_columns

_BLOCK_JETS = 20_000
_EMPTY_EVERY = 200
"""One jet in this many is also shown without tracks. Real files have such jets and a sample may
not, and then nothing would teach the network that they say nothing about z."""


class Block(NamedTuple):
    """Rows are jets, except in `track_x`."""

    jet_x: Floats
    seeds: Floats
    true_z: Floats
    weight: Floats
    counts: Integers
    track_x: Floats

    def take(self, jets: Integers) -> "Block":
        tracks: Integers = take_lists(offsets_from(self.counts), jets)[1]
        return Block(
            self.jet_x.take(jets, axis=0),
            self.seeds.take(jets, axis=0),
            self.true_z.take(jets),
            self.weight.take(jets),
            self.counts.take(jets),
            self.track_x.take(tracks, axis=0),
        )


class Batch(NamedTuple):
    jet_x: Floats
    track_x: Floats
    owner: Integers
    seeds: Floats
    true_z: Floats
    weight: Floats
    """On each jet's loss. Their mean over the sample is 1."""


class Moments:
    """The running mean and standard deviation of each column."""

    def __init__(self) -> None:
        self._count, self._sums = 0, np.zeros((2, 1))

    def add(self, rows: Floats) -> None:
        rows = rows.astype(np.float64)
        self._count += len(rows)
        self._sums = self._sums + np.stack([rows.sum(axis=0), (rows * rows).sum(axis=0)])

    def standardiser(self) -> tuple[Floats, Floats]:
        """Return the scale and shift that give zero mean and unit width."""
        mean, square = self._sums / max(self._count, 1)
        width = np.sqrt(np.maximum(square - mean**2, 0))
        width = np.where(width > 1e-6 * (1 + np.abs(mean)), width, 1.0)
        return 1 / width, -mean / width


class Spill:
    """A stream of flat jets and their tracks, turned into features once."""

    def __init__(
        self, stream: Iterable[tuple[Columns, Lists]], inputs: Inputs, folder: Path
    ) -> None:
        self.jets = self.tracks = 0
        """Counts of the stream's jets with a true z, and of their selected tracks."""
        self.total_weight = 0.0
        self.jet_moments, self.track_moments = Moments(), Moments()
        self.scales: dict[str, list[Floats]] = {}
        self._blocks: list[tuple[Path, int]] = []
        folder.mkdir()
        for jets, tracks in stream:
            for start in range(0, len(tracks), _BLOCK_JETS):
                some = {name: x[start : start + _BLOCK_JETS] for name, x in jets.items()}
                selected, _ = inputs.select(tracks.slice(start, start + _BLOCK_JETS), some["eta"])
                self._add(some, selected, inputs, folder / f"{len(self._blocks)}.npz")

    @property
    def rows(self) -> int:
        return sum(size for _, size in self._blocks)

    def _add(self, jets: Columns, tracks: Lists, inputs: Inputs, path: Path) -> None:
        weight = jets["weight"] if "weight" in jets else np.ones(len(tracks))
        known = np.flatnonzero(is_measured("true_z", jets["true_z"], [FAR_SENTINEL]) & (weight > 0))
        if len(known) == 0:
            return
        offsets, index = take_lists(tracks.offsets, known)
        tracks = Lists(offsets, {name: x[index] for name, x in tracks.columns.items()})
        if self.jets < SAMPLE_JETS:
            for name, column in scale_columns(jets["pt"][known], tracks).items():
                self.scales.setdefault(name, []).append(column)
        self.jets += len(known)
        self.tracks += len(index)

        rows = np.concatenate([known, known[::_EMPTY_EVERY]])
        offsets = np.pad(offsets, (0, len(rows) - len(known)), mode="edge")
        x = inputs.features(
            {k: jets[k][rows] for k in ("pt", "eta")}, Lists(offsets, tracks.columns)
        )
        seeds = np.zeros((3, SEEDS, len(rows)), np.float32) if x.seeds is None else x.seeds
        true_z = jets["true_z"][rows].astype(np.float32)
        self.total_weight += float(weight[rows].sum())
        by_jet = x.jet_x.T, seeds.transpose(2, 0, 1), true_z, weight[rows], np.diff(offsets)
        block = Block(*by_jet, x.track_x.T)
        self.jet_moments.add(block.jet_x)
        self.track_moments.add(block.track_x)
        np.savez(path, *map(np.ascontiguousarray, block))
        self._blocks.append((path, len(rows)))

    def batches(self, size: int, held_jets: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield every jet once, shuffling random sets of blocks with about `held_jets` jets."""
        groups = min(math.ceil(self.rows / held_jets), len(self._blocks))
        for group in np.array_split(rng.permutation(len(self._blocks)), groups):
            parts = zip(*(_load(self._blocks[k][0]) for k in group), strict=True)
            block = Block(*map(np.concatenate, parts))
            block = block.take(rng.permutation(len(block.counts)))
            offsets = offsets_from(block.counts)
            # Equal batches, since a last one of a few jets would take a wild step.
            n_batches = math.ceil(len(block.counts) / size)
            edges = np.linspace(0, len(block.counts), n_batches + 1).astype(int)
            for start, stop in pairwise(edges):
                yield Batch(
                    block.jet_x[start:stop],
                    block.track_x[offsets[start] : offsets[stop]],
                    parents(offsets[start : stop + 1]),
                    block.seeds[start:stop].transpose(1, 2, 0),
                    block.true_z[start:stop],
                    (block.weight[start:stop] * (self.rows / self.total_weight)).astype("f4"),
                )


def _load(path: Path) -> list[Array]:
    with np.load(path) as file:
        return list(file.values())
