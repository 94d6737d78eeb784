"""Fit the map, by moving the score step by step until it is a standard Gaussian everywhere.

The first steps take out a smooth mean and width, which every jet helps to measure. The later ones
work outwards through the tails. Each fits only what the ones before have left, so a tight cut,
which few jets pass, inherits the shape of the looser ones.
"""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array, Floats
from jetsieve.models.taggers.flat_map import errors
from jetsieve.models.taggers.flat_map.grid import Grid
from jetsieve.models.taggers.flat_map.smoothing import Smoother, Surface
from jetsieve.models.taggers.flat_map.sums import (
    BINS_IN_A_ROW,
    SCORE_BINS,
    CellSums,
    Summed,
    score_edges,
)
from jetsieve.models.taggers.flat_map.table import BEND, ROWS, MapTable, to_table_values

_UPPER_TAIL = (0.0, 0.8, 1.6, 2.3, 3.0, 3.7)
_LOWER_TAIL = (0.0, -1.0, -2.0)
"""The cuts at which the efficiency is corrected, in standard deviations."""
_FEWEST_BEYOND = 20
"""Effective jets beyond a cut, for it to get a surface of its own."""


def fit_map(summed: Summed) -> dict[str, Array]:
    """Return the arrays of a `MapTable` and of its `MapErrors`.

    With several folds, each one's table is fitted on the others.
    """
    grid, ranks, folds = summed.grid, summed.ranks, len(summed.cells.scores)
    edges = score_edges(ranks)
    tables = []
    for fold in range(folds):
        others = [k for k in range(folds) if k != fold] or [fold]
        flow = _Flow(grid, CellSums(*(x[others].sum(axis=0) for x in summed.cells)), edges)
        flow.fit()
        tables.append(flow.table())
    table = MapTable(
        thresholds=summed.thresholds,
        rows=np.interp(ranks, edges[[0, -1]], [0, ROWS - 1]),
        logits=np.concatenate(tables).astype(np.float32),
        log_mass=grid.mass.nodes,
        log_pt=grid.pt.nodes,
        bend=np.array([BEND]),
        tilt=np.array([grid.tilt]),
    )
    # Between them, the folds' tables rest on all jets.
    in_one_table = max(folds - 1, 1) / folds
    modes = flow.error_modes() * np.sqrt(in_one_table)
    return table._asdict() | {
        "error_modes": modes.reshape(*modes.shape[:2], grid.mass.splines, -1).astype(np.float16),
        "effective_jets": np.array([flow.jets.sum() / in_one_table]),
    }


def _effective_weights(grid: Grid, cells: CellSums) -> Floats:
    """Return each cell's factor that turns its weights into effective jets.

    Within a cell the weights matter, and between cells only the amount of evidence does. The factor
    comes from the neighbours too. A cell's own would favour its light jets, whatever their scores.
    """
    from scipy.ndimage import gaussian_filter

    weights = cells.scores.sum(axis=1)
    around, squares = (
        gaussian_filter(x.reshape(grid.shape), (3, 0.5)).ravel() for x in (weights, cells.squares)
    )
    factors: Floats = around.clip(0) / np.where(squares > 0, squares, np.inf)
    if not factors @ weights > 0:
        raise InputError("The background's weights add up to nothing. Give the map more jets.")
    return factors * float(factors @ weights / (factors**2 @ cells.squares))


class _Flow:
    """Where each edge of the score's bins has been moved to, in each cell and at each node."""

    def __init__(self, grid: Grid, cells: CellSums, edges: Floats) -> None:
        self._grid = grid
        filled = cells.squares > 0
        self._counts = (cells.scores * _effective_weights(grid, cells)[:, None])[filled]
        """(cells, score bins), in effective jets. Negative weights can make some negative."""
        self._below = np.pad(np.cumsum(self._counts, axis=1), ((0, 0), (1, 0)))
        self.jets = self._below[:, -1]

        size, *positions = cells.places[filled].T
        in_cells = grid.splines_at(positions[0] / size, positions[1] / size)
        self._splines = np.concatenate([in_cells, grid.splines_at(*grid.nodes())])
        self._smoother = Smoother(grid, in_cells, _without_negatives(self.jets))
        self._edges: Floats = np.tile(edges, (len(self._splines), 1))
        """(cells and then nodes, edges)."""
        self._steps: list[tuple[Callable[[float], float], Surface]] = []
        """Each surface, and how far a unit of it moves a cut."""

    def fit(self) -> None:
        # The second round finds what is left at another scale, such as a peak on a slope.
        for _ in range(2):
            self._remove_mean()
            self._make_gaussian()
            self._remove_width()
            self._make_gaussian()
        for _ in range(2):
            self._correct_cut(0.0, None)
            for levels in (_UPPER_TAIL, _LOWER_TAIL):
                for inner, level in itertools.pairwise(levels):
                    if self.jets.sum() * ndtr(-abs(level)) >= _FEWEST_BEYOND:
                        self._correct_cut(level, inner)
            self._make_gaussian()

    def table(self) -> Floats:
        """Return the (rows, nodes in mass, nodes in pT) values of `MapTable.logits`."""
        at_nodes = self._edges[len(self.jets) :, ::BINS_IN_A_ROW]
        normal = at_nodes.T.reshape(ROWS, len(self._grid.mass.nodes), -1).copy()
        # A chord lies to one side of a curve. This moves it to where it errs as much both ways.
        for axis in range(normal.ndim):
            along = np.moveaxis(normal, axis, 0)
            along[1:-1] -= np.diff(along, 2, axis=0) / 12
        return to_table_values(np.maximum.accumulate(normal))

    def error_modes(self) -> Floats:
        """Return the (levels, modes, splines) errors of `MapErrors`."""
        modes = []
        for level in errors.LEVELS:
            parts = [(moves(level), surface) for moves, surface in self._steps]
            modes.append(self._smoother.error_modes(parts, errors.MODES))
        return np.array(modes)

    def _centres(self) -> Floats:
        edges = self._edges[: len(self.jets)]
        centres: Floats = 0.5 * (edges[:, 1:] + edges[:, :-1])
        return centres

    def _jets_below(self, level: float) -> Floats:
        """Return each cell's effective jets below a cut."""
        cells = np.arange(len(self.jets))
        upper = np.count_nonzero(self._edges[: len(cells)] < level, axis=1).clip(1, SCORE_BINS)
        low, high = self._edges[cells, upper - 1], self._edges[cells, upper]
        part = ((level - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
        below: Floats = self._below[cells, upper - 1] + part * self._counts[cells, upper - 1]
        return below

    def _surface(self, sums: Floats, deviation: float, moves: Callable[[float], float]) -> Floats:
        """Return (cells and nodes, 1) smoothed means of a quantity, from its sum in each cell."""
        surface = self._smoother.fit(sums, deviation)
        self._steps.append((moves, surface))
        values: Floats = self._splines @ surface.coefficients
        return values[:, None]

    def _remove_mean(self) -> None:
        self._edges -= self._surface((self._counts * self._centres()).sum(axis=1), 1, lambda _: 1)

    def _remove_width(self) -> None:
        squares = (self._counts * self._centres() ** 2).sum(axis=1)
        variance = max(squares.sum() / self.jets.sum(), 1e-6)
        # For a Gaussian, (x² - 1) / 2 estimates the logarithm of the width.
        sums = (squares / variance - self.jets) / 2
        log_width = self._surface(sums, np.sqrt(0.5), lambda level: level)
        self._edges *= np.exp(-log_width.clip(-1, 1)) / np.sqrt(variance)

    def _make_gaussian(self) -> None:
        """Move all cells alike, so that their sum is Gaussian."""
        levels, total = np.linspace(-4.5, 4.5, 37), self.jets.sum()
        below = np.maximum.accumulate([self._jets_below(level).sum() for level in levels])
        measured = (below > 3) & (below < total - 3)
        if measured.any():
            moves = ndtri(below[measured] / total) - levels[measured]
            self._edges += np.interp(self._edges, levels[measured], moves)

    def _correct_cut(self, level: float, inner: float | None) -> None:
        """Move a cut to its efficiency, with all beyond it. The cut at `inner` stays."""
        fraction, density = ndtr(level), errors.gaussian_density(level)
        excess = (fraction * self.jets - self._jets_below(level)) / density
        deviation = np.sqrt(fraction * (1 - fraction)) / density
        if inner is None:
            self._edges -= self._surface(excess, deviation, lambda _: 1)
            return
        gap = level - inner
        move = self._surface(excess, deviation, lambda x: min(max((x - inner) / gap, 0), 1))
        # The cut may not cross the inner one.
        move = gap * (move / gap).clip(-0.8, 4)
        self._edges -= move * ((self._edges - inner) / (gap + move)).clip(0, 1)


def _without_negatives(jets: Floats) -> Floats:
    """Return the same total, with none in the cells where negative weights prevail."""
    kept: Floats = jets.clip(0) * (jets.sum() / jets.clip(0).sum())
    return kept
