"""Efficiencies and quantiles from a weighted histogram of one variable."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jetsieve.errors import InputError
from jetsieve.execution.result import Names, Result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.axes import NOMINAL, Categories
from jetsieve.processors.histograms import choose


class NothingToShow(InputError):
    """The result lacks what this figure or number needs, such as truth."""


def select(
    result: Result,
    name: str,
    datasets: Names = None,
    variation: str = NOMINAL,
    **labels: str | Sequence[str],
) -> Floats:
    """Return a histogram's (…, 2) weights and squared weights, flow bins included.

    It is summed over the `datasets`, by default all, and over the given labels of other axes.
    """
    sums = result.dense_total(name, datasets, variation)
    for position, axis in reversed(list(enumerate(result.binning(name).axes))):
        if isinstance(axis, Categories) and axis.name in labels:
            chosen = [
                axis.labels.index(x) for x in choose(axis.name, labels[axis.name], axis.labels)
            ]
            sums = sums.take(chosen, axis=position).sum(axis=position)
    return sums


def edges_of(result: Result, name: str, axis: str | None = None) -> Floats:
    """The edges of one of a histogram's axes; by default, of its last."""
    binning = result.binning(name)
    return binning.bins(axis or binning.axes[-1].name).edges


def fraction(part: Floats, whole: Floats) -> tuple[Floats, Floats]:
    """Return the weighted fraction of (…, 2) sums that is `part`, and its binomial error.

    Negative weights can take it past 0 or 1, where it is held. If nothing or everything is in
    `part`, the error is the length of the Wilson interval, and not zero.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        total = np.where(whole[..., 0] > 0, whole[..., 0], np.nan)
        value = (part[..., 0] / total).clip(0, 1)
        variance = part[..., 1] * (1 - value) ** 2 + (whole[..., 1] - part[..., 1]) * value**2
        error = np.sqrt(np.maximum(variance, 0)) / total
        wilson = 1 / (total**2 / whole[..., 1] + 1)
    at_an_end = (value < 1e-15) | (value > 1 - 1e-12)
    return value, np.where(at_an_end, np.maximum(error, wilson), error)


def effective_size(sums: Floats) -> float:
    """The number of unweighted entries with the same statistical power."""
    return float(sums[0] ** 2 / sums[1]) if sums[1] > 0 else 0.0


def interpolate(rows: Floats, position: ArrayLike) -> Floats:
    """Index the first axis at fractional positions."""
    position = np.asarray(position, float)
    low = np.fmin(np.fmax(position, 0), len(rows) - 2).astype(int)
    part = np.reshape(position - low, position.shape + (1,) * (rows.ndim - 1))
    found: Floats = rows[low] * (1 - part) + rows[low + 1] * part
    return found


@dataclass(frozen=True)
class Spectrum:
    """A cut has a *position*: k + f lies the fraction f into bin k. The underflow is bin 0."""

    edges: Floats
    sums: Floats
    """(edges + 1, 2): weights and their squares."""
    total: Floats | None = None
    """The same for everything, including what has no value and so fails every cut."""

    @functools.cached_property
    def above(self) -> Floats:
        """Row k is the sum from bin k up. One more row, of zeros, follows."""
        return np.concatenate([np.cumsum(self.sums[::-1], axis=0)[::-1], np.zeros((1, 2))])

    @property
    def whole(self) -> Floats:
        return self.above[0] if self.total is None else self.total

    def __bool__(self) -> bool:
        return bool(self.whole[0] > 0)

    def passing(self, position: ArrayLike) -> Floats:
        return interpolate(self.above, position)

    def efficiency(self, position: ArrayLike) -> tuple[Floats, Floats]:
        """The fraction that passes, and its error."""
        return fraction(self.passing(position), self.whole)

    def position_for(self, efficiency: ArrayLike) -> Floats:
        """The tightest cut that keeps this fraction; NaN if none does.

        With negative weights the efficiency is not monotonic, and this is its first crossing.
        """
        (kept, most), target = self._kept_by_looser_cuts, np.asarray(efficiency, float)
        row = np.searchsorted(most, target - 1e-12).clip(1, len(kept) - 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            part = np.nan_to_num((target - kept[row - 1]) / (kept[row] - kept[row - 1])).clip(0, 1)
        return np.where(most[-1] >= target - 1e-12, len(kept) - row - part, np.nan)

    @functools.cached_property
    def _kept_by_looser_cuts(self) -> tuple[Floats, Floats]:
        """The fraction that each edge keeps, from the tightest on, and the highest so far."""
        kept = self.above[::-1, 0] / self.whole[0]
        return kept, np.maximum.accumulate(kept)

    def value_at(self, position: ArrayLike) -> Floats:
        """The variable at a position. In the underflow and overflow, that is the nearest edge."""
        value: Floats = np.interp(np.asarray(position, float), self._edge_positions, self.edges)
        return value

    def position_of(self, value: ArrayLike) -> Floats:
        position: Floats = np.interp(np.asarray(value, float), self.edges, self._edge_positions)
        return position

    @property
    def _edge_positions(self) -> Floats:
        return np.arange(len(self.edges)) + 1.0

    def quantile(self, below: ArrayLike) -> Floats:
        return self.value_at(self.position_for(1 - np.asarray(below, float)))

    def between(self, low: float, high: float) -> Floats:
        """The sums within a range."""
        ends = self.passing(self.position_of([low, high]))
        within: Floats = ends[0] - ends[1]
        return within

    def moments(self, limit: float = np.inf) -> tuple[float, float]:
        """The mean and standard deviation of the bins within ±`limit`."""
        centres = 0.5 * (self.edges[1:] + self.edges[:-1])
        weights = self.sums[1:-1, 0] * (np.abs(centres) < limit)
        if weights.sum() <= 0:
            return np.nan, np.nan
        mean = np.average(centres, weights=weights)
        variance = np.average((centres - mean) ** 2, weights=weights)
        return float(mean), float(np.sqrt(max(variance, 0)))
