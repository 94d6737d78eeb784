"""Efficiencies, cuts and quantiles from a weighted histogram of one variable."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import hist
import numpy as np

from jetsieve.errors import InputError
from jetsieve.execution.result import Result
from jetsieve.kernels.compile import Array

Datasets = str | Sequence[str] | None


class NothingToShow(InputError):
    """The result lacks what this figure or number needs, such as truth."""


def select(
    result: Result, name: str, datasets: Datasets = None, **labels: str | Sequence[str]
) -> Array:
    """Return a histogram's (…, 2) weights and squared weights, flow bins included.

    It is summed over the `datasets`, by default all, and over the given labels of other axes.
    """
    if name not in result.histograms:
        raise InputError(
            f"The result has no histogram {name}. It has: {', '.join(result.histograms)}."
        )
    histogram: hist.Hist = result.histograms[name]
    view = histogram.view(flow=True)
    cells = np.stack([view.value, view.variance], axis=-1)
    chosen = {"dataset": list(result.tallies) if datasets is None else datasets, **labels}
    for position, axis in reversed(list(enumerate(histogram.axes))):
        if axis.name in chosen:
            wanted = chosen[axis.name]
            wanted = [wanted] if isinstance(wanted, str) else wanted
            if unknown := set(wanted) - set(axis):
                raise InputError(
                    f"There is no {axis.name} {min(unknown)}. Choose from: {', '.join(axis)}."
                )
            cells = cells.take([axis.index(label) for label in wanted], axis=position).sum(
                axis=position
            )
    return cells


def edges_of(result: Result, name: str, axis: str | int = -1) -> Array:
    return result.histograms[name].axes[axis].edges


def share(part: Array, whole: Array) -> tuple[Array, Array]:
    """The weighted fraction of (…, 2) sums that is `part`, and its binomial error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        total = np.where(whole[..., 0] > 0, whole[..., 0], np.nan)
        value = part[..., 0] / total
        variance = part[..., 1] * (1 - value) ** 2 + (whole[..., 1] - part[..., 1]) * value**2
        return value, np.sqrt(np.maximum(variance, 0)) / total


def effective_size(sums: Array) -> float:
    """The number of unweighted entries with the same statistical power."""
    return float(sums[0] ** 2 / sums[1]) if sums[1] > 0 else 0.0


def interpolate(rows: Array, place: Array) -> Array:
    """Index the first axis at fractional places."""
    low = np.clip(np.floor(np.nan_to_num(place)).astype(int), 0, len(rows) - 2)
    part = np.reshape(place - low, np.shape(place) + (1,) * (rows.ndim - 1))
    return rows[low] * (1 - part) + rows[low + 1] * part


def at_or_above(cells: Array) -> Array:
    """Row k is the sum of the first axis from bin k up. One more row, of zeros, follows."""
    return np.concatenate([np.cumsum(cells[::-1], axis=0)[::-1], np.zeros_like(cells[:1])])


@dataclass(frozen=True)
class Spectrum:
    """A *place* k + f lies the fraction f into bin k, where the underflow is bin 0.

    A cut inside a bin takes its share of that bin, which is also how ties are split.
    """

    edges: Array
    cells: Array
    """(edges + 1, 2): weights and their squares."""
    total: Array = None
    """The same for everything, including what has no value and so fails every cut."""

    @functools.cached_property
    def above(self) -> Array:
        return at_or_above(self.cells)

    @property
    def whole(self) -> Array:
        return self.above[0] if self.total is None else self.total

    def __bool__(self) -> bool:
        return bool(self.whole[0] > 0)

    def efficiency(self, place: Array) -> tuple[Array, Array]:
        return share(interpolate(self.above, place), self.whole)

    def place_for(self, efficiency: Array) -> Array:
        """The tightest cut that keeps this share; NaN if none does.

        With negative weights the efficiency is not monotonic, and this is its first crossing.
        """
        kept = self.above[::-1, 0] / self.whole[0]
        target = np.asarray(efficiency, float)
        row = np.searchsorted(np.maximum.accumulate(kept), target - 1e-12).clip(1, len(kept) - 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            part = np.nan_to_num((target - kept[row - 1]) / (kept[row] - kept[row - 1])).clip(0, 1)
        return np.where(kept.max() >= target - 1e-12, len(kept) - row - part, np.nan)

    def value_at(self, place: Array) -> Array:
        """The variable at a place. In the underflow and overflow, that is the nearest edge."""
        return np.interp(place, np.arange(len(self.edges)) + 1, self.edges)

    def place_of(self, value: Array) -> Array:
        return np.interp(value, self.edges, np.arange(len(self.edges)) + 1)

    def quantile(self, below: Array) -> Array:
        return self.value_at(self.place_for(1 - np.asarray(below)))

    def between(self, low: float, high: float) -> Array:
        """The sums within a range."""
        ends = interpolate(self.above, self.place_of(np.array([low, high])))
        return ends[0] - ends[1]

    def moments(self, limit: float = np.inf) -> tuple[float, float]:
        """The mean and standard deviation of the bins within ±`limit`."""
        centres = 0.5 * (self.edges[1:] + self.edges[:-1])
        weights = self.cells[1:-1, 0] * (np.abs(centres) < limit)
        if weights.sum() <= 0:
            return np.nan, np.nan
        mean = np.average(centres, weights=weights)
        return mean, np.sqrt(max(np.average((centres - mean) ** 2, weights=weights), 0))


class Roc(NamedTuple):
    """Arrays with one entry for each signal efficiency. All are NaN where it cannot be reached."""

    efficiency: Array
    place: Array
    cut: Array
    rejection: Array
    """One over the background's efficiency."""
    error: Array
    """Statistical, from both samples."""
    is_bound: Array
    """No background passes, and `rejection` is a lower bound at 95% confidence."""

    def rows(self) -> list[dict[str, Any]]:
        names = ("efficiency", "cut", "rejection", "rejection_error", "rejection_is_lower_bound")
        columns = self.efficiency, self.cut, self.rejection, self.error, self.is_bound
        return [
            dict(zip(names, row, strict=True))
            for row in zip(*(x.tolist() for x in columns), strict=True)
        ]


def roc_of(signal: Spectrum, background: Spectrum, efficiency: Array) -> Roc:
    if not signal or not background:
        raise NothingToShow(
            "This needs both signal and background. Run on simulation with truth, or name datasets "
            "with --signal and --background."
        )
    efficiency = np.atleast_1d(np.asarray(efficiency, float))
    place = signal.place_for(efficiency)
    passing, error = background.efficiency(place)
    # The cut itself is uncertain, by as much as the signal's efficiency is.
    _, spread = signal.efficiency(place)
    most = signal.above[:, 0].max() / signal.whole[0]
    shifted = (signal.place_for(np.clip(efficiency + sign * spread, 0, most)) for sign in (1, -1))
    looser, tighter = (background.efficiency(other)[0] for other in shifted)
    error = np.hypot(error, 0.5 * (looser - tighter))
    # Less than one effective entry is a sliver of a bin, or weights that cancel.
    size = effective_size(background.whole)
    is_bound = passing < 0.5 / size
    with np.errstate(divide="ignore", invalid="ignore"):
        rejection = np.where(is_bound, max(size / 3, 1), 1 / passing)
        error = np.where(is_bound, np.nan, error / passing**2)
    return Roc(efficiency, place, signal.value_at(place), rejection, error, is_bound)
