"""Histograms while they are being filled: plain arrays, on the device that has the data.

Building and adding `hist.Hist` objects costs more than a small chunk's whole analysis, so they are
made once, from the sums.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import hist
import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.binning import accumulate
from jetsieve.kernels.compile import Array

Book = Mapping[str, Sequence[Any]]
"""Each histogram's axes, by name."""


def categories(name: str, labels: Sequence[str]) -> Any:
    return hist.axis.StrCategory(list(labels), name=name, overflow=False)


def variable(name: str, label: str, edges: Array) -> Any:
    return hist.axis.Variable(edges, name=name, label=label)


@dataclass
class Entries:
    """What one chunk adds. It is all worked out first, so a chunk that fails adds nothing."""

    book: Book
    counts: dict[str, float] = field(default_factory=dict)
    fills: list[tuple[str, Array, Sequence[Array], Array]] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)

    def fill(self, name: str, weight: Array, *bins: Array, where: Array = None) -> None:
        """Add to a histogram. `bins` has an index for each axis, in which underflow counts as 0."""
        self.fills.append((name, weight, bins, where))


@dataclass
class Tally:
    """One dataset's sums: for each histogram, (cells, 2) weights and squared weights."""

    cells: dict[str, Array] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    def enter(self, entries: Entries) -> None:
        for name, weight, bins, where in entries.fills:
            shape = [axis.extent for axis in entries.book[name]]
            if name not in self.cells:
                self.cells[name] = device.module_of(weight).zeros((math.prod(shape), 2))
            accumulate(self.cells[name].reshape(*shape, 2), weight, bins, where)
        self.counts.update(entries.counts)

    def on_host(self) -> "Tally":
        return Tally({name: device.to_host(x) for name, x in self.cells.items()}, self.counts)

    def __iadd__(self, other: Self) -> Self:
        for name, cells in other.cells.items():
            if name in self.cells:
                self.cells[name] += cells
            else:
                self.cells[name] = cells.copy()
        self.counts.update(other.counts)
        return self


def to_histograms(
    book: Book, tallies: Mapping[str, Tally], scales: Mapping[str, float] | None = None
) -> dict[str, hist.Hist]:
    """Return the book's histograms, with a `dataset` axis in front."""
    histograms = {}
    for name, axes in book.items():
        datasets = hist.axis.StrCategory(list(tallies), name="dataset", growth=True)
        histograms[name] = hist.Hist(datasets, *axes, storage=hist.storage.Weight())
        view = histograms[name].view(flow=True)
        for row, (dataset, tally) in enumerate(tallies.items()):
            if name in tally.cells:
                cells = tally.cells[name].reshape(*view.shape[1:], 2)
                scale = scales[dataset] if scales else 1.0
                view.value[row], view.variance[row] = (
                    cells[..., 0] * scale,
                    cells[..., 1] * scale**2,
                )
    return histograms


def from_histograms(histograms: Mapping[str, hist.Hist]) -> tuple[Book, dict[str, Tally]]:
    """The inverse of `to_histograms`, without the counts."""
    tallies: dict[str, Tally] = {}
    for name, histogram in histograms.items():
        view = histogram.view(flow=True)
        for row, dataset in enumerate(histogram.axes["dataset"]):
            cells = np.stack([view.value[row].ravel(), view.variance[row].ravel()], axis=1)
            tallies.setdefault(dataset, Tally()).cells[name] = cells
    return {name: tuple(h.axes)[1:] for name, h in histograms.items()}, tallies
