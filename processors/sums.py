"""One dataset's histograms and counts, while they are filled and added."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.sparse_histogram import FilledBins, SparseHistogram
from jetsieve.processors.axes import NOMINAL, VARIED, Binnings, ScoreBins

Contents = dict[tuple[str, str], FilledBins]
"""By the histogram's name and its block."""
Indices = Mapping[str, Integers | Mask | int]
"""By the name of each axis, the entries' bins or one bin for all."""


class SumsStore(Protocol):
    """Where the unscaled histograms of many datasets are, be it in memory or on disk."""

    def read(self, dataset: str, name: str, block: str = NOMINAL) -> FilledBins | None:
        """Return one block of one histogram, or None if nothing was filled."""


class Weights(NamedTuple):
    """Of the entries that are being filled, as float64."""

    nominal: Floats
    """(entries,)."""
    varied: Floats | None = None
    """(entries, variations), if there are any besides the nominal."""

    def take(self, index: Integers) -> "Weights":
        varied = None if self.varied is None else self.varied.take(index, axis=0)
        return Weights(self.nominal.take(index), varied)


class Sums:
    """Unscaled. The histograms live on the device that first fills them."""

    def __init__(self, binnings: Binnings) -> None:
        self.binnings = binnings
        self.counts: Counter[str] = Counter()
        self._histograms: dict[tuple[str, str], SparseHistogram] = {}

    def fill(
        self,
        name: str,
        weights: Weights,
        indices: Indices,
        where: Mask | None = None,
    ) -> None:
        """Add entries to a histogram, and to its variations if it keeps any.

        Args:
            name: the histogram.
            weights: of each entry.
            indices: the entries' bins.
            where: the entries to add; by default all.
        """
        binning = self.binnings[name]
        if len(indices) != len(binning.axes):
            raise IndexError(f"{name} has {len(binning.axes)} axes, and was given {list(indices)}.")
        ordered = [indices[axis.name] for axis in binning.axes]
        self._fill_block(name, NOMINAL, ordered, weights.nominal.reshape(-1, 1), where)
        if VARIED not in binning.blocks:
            return
        if weights.varied is None or weights.varied.shape[1] != len(binning.variations) - 1:
            raise IndexError(f"{name} needs a weight for each of {binning.variations}.")
        for place, axis in enumerate(binning.axes):
            if isinstance(axis, ScoreBins):
                to_wide = device.device_of(weights.varied).constant(axis.to_wide)
                ordered[place] = to_wide.take(ordered[place])
        self._fill_block(name, VARIED, ordered, weights.varied, where)

    def _fill_block(
        self, name: str, block: str, indices: list[Any], weights: Floats, where: Mask | None
    ) -> None:
        if (name, block) not in self._histograms:
            shape, xp = self.binnings[name].shape(block), device.module_of(weights)
            self._histograms[name, block] = SparseHistogram(shape, weights.shape[1], xp)
        self._histograms[name, block].fill(indices, weights, where)

    def add(self, contents: Contents) -> None:
        """Add other histograms, on the host."""
        for (name, block), filled in contents.items():
            if (name, block) in self._histograms:
                self._histograms[name, block].add(filled)
            else:
                shape = self.binnings[name].shape(block)
                self._histograms[name, block] = SparseHistogram.holding(filled, shape)

    def read(self, name: str, block: str = NOMINAL) -> FilledBins | None:
        histogram = self._histograms.get((name, block))
        return None if histogram is None else histogram.contents()

    def contents(self) -> Contents:
        """Return all that was filled, on the host."""
        return {key: histogram.contents() for key, histogram in self._histograms.items()}

    @property
    def nbytes(self) -> int:
        return sum(histogram.nbytes for histogram in self._histograms.values())


def read_dataset(store: SumsStore, dataset: str, binnings: Binnings) -> Contents:
    """Return all histograms of one dataset."""
    found = {
        (name, block): store.read(dataset, name, block)
        for name, binning in binnings.items()
        for block in binning.blocks
    }
    return {key: filled for key, filled in found.items() if filled is not None}
