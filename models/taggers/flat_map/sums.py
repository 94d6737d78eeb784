"""Three passes over background jets, which leave a histogram of a fixed size.

The score enters only by its rank, so any rescaling that keeps its order gives the same histogram.
"""

import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.interpolation import piecewise_linear
from jetsieve.models.taggers.flat_map.grid import MASS, PT, RHO, Axis, Grid
from jetsieve.models.taggers.flat_map.table import ROWS, coordinates
from jetsieve.models.taggers.settings import Bounds
from jetsieve.models.taggers.weights import weighted_quantile

BINS_IN_A_ROW = 4
SCORE_BINS = (ROWS - 1) * BINS_IN_A_ROW
_THRESHOLDS = 384
_SAMPLED_JETS = 300_000
"""The thresholds are chosen on no more jets than this."""
_JETS_AT_ONCE = 250_000


class Jets(NamedTuple):
    score: Floats
    """Rising towards signal."""
    mass: Floats
    pt: Floats
    weight: Floats
    fold: Integers

    def take(self, rows: slice | Integers) -> "Jets":
        return Jets._make(column[rows] for column in self)

    def pieces(self) -> Iterator["Jets"]:
        for start in range(0, len(self.score), _JETS_AT_ONCE):
            yield self.take(slice(start, start + _JETS_AT_ONCE))


class Spool:
    """Jets in a temporary file, so that a stream can be passed over several times."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` does.
        self._pieces = 0

    def add(self, jets: Jets) -> None:
        for piece in jets.pieces():
            for column in piece:
                np.save(self._file, column)
            self._pieces += 1

    def __iter__(self) -> Iterator[Jets]:
        self._file.seek(0)
        for _ in range(self._pieces):
            yield Jets(*(np.load(self._file) for _ in Jets._fields))

    def close(self) -> None:
        self._file.close()


class CellSums(NamedTuple):
    """Each has the folds along its first axis, and then the cells."""

    scores: Floats
    """(folds, cells, `SCORE_BINS`): the sums of weights."""
    squares: Floats
    """The sums of the weights' squares."""
    places: Floats
    """(folds, cells, 3): the sums of |weight|, and of that times each coordinate."""


class Summed(NamedTuple):
    grid: Grid
    thresholds: Floats
    ranks: Floats
    """Each threshold's quantile among all jets, in standard deviations of a Gaussian."""
    cells: CellSums


def sum_jets(
    batches: Iterable[Jets], mass_range: Bounds, pt_range: Bounds, tilt: float, folds: int
) -> Summed:
    """Pass over the `batches` three times. The grid is finest within the ranges, in GeV."""
    thresholds, reach = _survey(batches, tilt)
    below, equal = _fractions(batches, thresholds)
    log_mass, log_pt = (tuple(np.log(bounds)) for bounds in (mass_range, pt_range))
    along_mass = Axis.covering(log_mass, reach[0], MASS)
    if tilt:
        corners = log_mass[0] - tilt * log_pt[1], log_mass[1] - tilt * log_pt[0]
        along_mass = Axis.covering(corners, reach[0], RHO)
    grid = Grid(along_mass, Axis.covering(log_pt, reach[1], PT), tilt)
    cells = _fill(batches, grid, thresholds, (below, equal), folds)
    return Summed(grid, thresholds, ndtri(below + equal / 2), cells)


def score_edges(ranks: Floats) -> Floats:
    """Return the edges of the score's bins, in standard deviations of a Gaussian."""
    return np.linspace(min(ranks[0], -3), max(ranks[-1], 3), SCORE_BINS + 1)


def _survey(batches: Iterable[Jets], tilt: float) -> tuple[Floats, list[Bounds]]:
    """Return scores at even steps of a Gaussian's quantiles, and the range of each coordinate."""
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    # The sample is the jets with the lowest hashes, whatever their order and their scores.
    sample, hashes = np.empty((2, 0)), np.empty(0, np.uint64)
    highest_hash = np.iinfo(np.uint64).max
    for jets in batches:
        columns = (*coordinates(jets.mass, jets.pt, tilt), jets.score)
        low = np.minimum(low, [x.min() for x in columns])
        high = np.maximum(high, [x.max() for x in columns])
        own = _hash(jets)
        chosen = own <= highest_hash
        sample = np.append(sample, [jets.score[chosen], abs(jets.weight[chosen])], axis=1)
        hashes = np.append(hashes, own[chosen])
        while len(hashes) > _SAMPLED_JETS and highest_hash:
            highest_hash //= 2
            sample, hashes = sample[:, hashes <= highest_hash], hashes[hashes <= highest_hash]
    score, weight = sample
    # Unweighted jets count too, or the rare high-pT ones could all lie beyond the last threshold.
    both = weight / weight.sum() + 1 / len(weight)
    reach = -ndtri(1 / len(score))
    inner = weighted_quantile(score, both, ndtr(np.linspace(-reach, reach, _THRESHOLDS - 2)))
    if len(np.unique(inner[_THRESHOLDS // 16 : -_THRESHOLDS // 16])) < 2:
        raise InputError(
            f"Nearly all background jets have the score {np.median(score):g}, so it cannot be made "
            "flat. Check the column."
        )
    return np.unique([low[2], *inner, high[2]]), [(low[0], high[0]), (low[1], high[1])]


def _hash(jets: Jets) -> Integers:
    mixer = np.uint64(0x9E3779B97F4A7C15)
    hashes = np.zeros(len(jets.mass), np.uint64)
    for column in (jets.mass, jets.pt):
        hashes = (hashes + column.astype(np.float32).view(np.uint32)) * mixer
        hashes ^= hashes >> np.uint64(29)
    return hashes * mixer


def _fractions(batches: Iterable[Jets], thresholds: Floats) -> tuple[Floats, Floats]:
    """Return the fractions of all jets that lie below each threshold, and that equal it."""
    sums = np.zeros((2, 2 * len(thresholds) + 1))
    for jets in batches:
        bins = _place(thresholds, jets.score)
        sums += [np.bincount(bins, x, sums.shape[1]) for x in (None, abs(jets.weight))]
    fractions = (sums / sums.sum(axis=1, keepdims=True)).mean(axis=0)
    return np.cumsum(fractions)[:-1:2], fractions[1::2]


def _place(thresholds: Floats, score: Floats) -> Integers:
    """Return 2k + 1 for a score that equals threshold k, and 2k for one just below it."""
    edges = np.stack([thresholds, np.nextafter(thresholds, np.inf)], axis=1)
    return bin_index(edges.ravel(), score)


def _fill(
    batches: Iterable[Jets],
    grid: Grid,
    thresholds: Floats,
    fractions: tuple[Floats, Floats],
    folds: int,
) -> CellSums:
    size = folds * grid.mass.cells * grid.pt.cells
    scores, squares, positions = np.zeros(size * SCORE_BINS), np.zeros(size), np.zeros((3, size))
    below, equal = fractions
    ranks = ndtri(below + equal / 2)
    edges = score_edges(ranks)
    for jets in batches:
        x, y = coordinates(jets.mass, jets.pt, grid.tilt)
        cell = jets.fold.astype(int) * (size // folds) + grid.cell_of(x, y)
        rank = piecewise_linear(jets.score, thresholds, ranks)
        # Equal scores are spread over their ranks, or the fit would have steps to follow.
        threshold, is_tied = np.divmod(_place(thresholds, jets.score), 2)
        tied = np.flatnonzero(is_tied)
        part = _hash(jets.take(tied)) / 2.0**64
        rank[tied] = ndtri(below[threshold[tied]] + part * equal[threshold[tied]])
        score_bin = ((rank - edges[0]) / (edges[1] - edges[0])).clip(0, SCORE_BINS - 1).astype(int)
        np.add.at(scores, cell * SCORE_BINS + score_bin, jets.weight)
        squares += np.bincount(cell, jets.weight**2, size)
        positions += [np.bincount(cell, abs(jets.weight) * factor, size) for factor in (1, x, y)]
    return CellSums(
        scores.reshape(folds, -1, SCORE_BINS),
        squares.reshape(folds, -1),
        positions.T.reshape(folds, -1, 3),
    )
