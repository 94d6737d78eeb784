"""One dataset's histograms and counts, while they are filled and added."""

import abc
import functools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.device import device_of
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


@dataclass(frozen=True)
class Weights:
    """Of the entries that are being filled, as float64."""

    nominal: Floats
    """(entries,)."""
    factors: Floats | None = None
    """(events, variations) on the nominal weight, if there are any variations."""
    event: Integers | None = None
    """With `factors`, each entry's row of them."""

    def take(self, index: Integers) -> "Weights":
        event = None if self.event is None else self.event.take(index)
        return Weights(self.nominal.take(index), self.factors, event)

    @functools.cached_property
    def varied(self) -> Floats:
        """(entries, variations), on the host."""
        assert self.factors is not None
        assert self.event is not None
        return self.factors.take(self.event, axis=0) * self.nominal[:, None]


class Fills(abc.ABC):
    """Where a job's entries go, by the names of histograms and axes."""

    def __init__(self, binnings: Binnings) -> None:
        self.binnings = binnings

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
        self._fill_block(name, NOMINAL, ordered, weights, where)
        if VARIED not in binning.blocks:
            return
        if weights.factors is None or weights.factors.shape[1] != len(binning.variations) - 1:
            raise IndexError(f"{name} needs a weight for each of {binning.variations}.")
        ordered = ordered.copy()
        for place, axis in enumerate(binning.axes):
            if isinstance(axis, ScoreBins):
                to_wide = device_of(weights.nominal).constant(axis.to_wide)
                ordered[place] = to_wide.take(ordered[place])
        self._fill_block(name, VARIED, ordered, weights, where)

    @abc.abstractmethod
    def _fill_block(
        self, name: str, block: str, indices: list[Any], weights: Weights, where: Mask | None
    ) -> None: ...


class GpuFills(Fills):
    """One chunk's entries, which a GPU adds all at once."""

    def __init__(self, binnings: Binnings, gpu: Any) -> None:
        super().__init__(binnings)
        self._gpu = gpu
        self._fills: dict[str, dict[tuple[str, str], list[Any]]] = {}
        self._factors: dict[str, Floats | None] = {}

    def _fill_block(
        self, name: str, block: str, indices: list[Any], weights: Weights, where: Mask | None
    ) -> None:
        own = self._fills.setdefault(block, {}).setdefault((name, block), [])
        own.append((indices, weights.nominal, where, weights.event))
        self._factors[block] = weights.factors if block == VARIED else None

    def start(self) -> Callable[[], Contents]:
        """Launch the fills, and return the function that waits for the histograms."""
        from jetsieve.kernels.gpu.histograms import Fill, start_filling

        collectors = []
        for block, fills in self._fills.items():
            shapes = {key: self.binnings[key[0]].shape(block) for key in fills}
            own = {key: [Fill(*fill) for fill in some] for key, some in fills.items()}
            collectors.append(start_filling(self._gpu, shapes, own, self._factors[block]))
        return lambda: {key: x for collect in collectors for key, x in collect().items()}


class Sums(Fills):
    """Unscaled, and on the host."""

    def __init__(self, binnings: Binnings) -> None:
        super().__init__(binnings)
        self.counts: Counter[str] = Counter()
        self._histograms: dict[tuple[str, str], SparseHistogram] = {}

    def _fill_block(
        self, name: str, block: str, indices: list[Any], weights: Weights, where: Mask | None
    ) -> None:
        columns = weights.nominal.reshape(-1, 1) if block == NOMINAL else weights.varied
        if (name, block) not in self._histograms:
            shape = self.binnings[name].shape(block)
            self._histograms[name, block] = SparseHistogram(shape, columns.shape[1])
        self._histograms[name, block].fill(indices, columns, where)

    def add(self, contents: Contents) -> None:
        """Add other histograms."""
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
        """Return all that was filled."""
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
