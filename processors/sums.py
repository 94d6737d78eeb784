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
    shift: int | None = None
    """If the entries are a shift's, its position among the variations. They then go only there."""

    def take(self, index: Integers) -> "Weights":
        event = None if self.event is None else self.event.take(index)
        return Weights(self.nominal.take(index), self.factors, event, self.shift)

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
        if weights.shift is None:
            self._fill_block(name, NOMINAL, ordered, weights, where)
        if VARIED not in binning.blocks or (weights.factors is None and weights.shift is None):
            return
        ordered = ordered.copy()
        for position, axis in enumerate(binning.axes):
            if isinstance(axis, ScoreBins) and not binning.stays_fine:
                to_wide = device_of(weights.nominal).constant(axis.to_wide)
                ordered[position] = to_wide.take(ordered[position])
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
        self._fills: dict[tuple[str, int | None], dict[str, list[Any]]] = {}
        """By block and shift, and then by histogram."""
        self._factors: Floats | None = None

    def _fill_block(
        self, name: str, block: str, indices: list[Any], weights: Weights, where: Mask | None
    ) -> None:
        own = self._fills.setdefault((block, weights.shift), {}).setdefault(name, [])
        own.append((indices, weights.nominal, where, weights.event))
        if weights.factors is not None:
            self._factors = weights.factors

    def start(self) -> Callable[[], list[tuple[Contents, int]]]:
        """Launch the fills. Return the function that waits for the arguments of `Sums.add`."""
        from jetsieve.kernels.gpu.histograms import Fill, start_filling

        collectors = []
        for (block, shift), fills in self._fills.items():
            shapes = {(name, block): self.binnings[name].shape(block) for name in fills}
            own = {(name, block): [Fill(*fill) for fill in some] for name, some in fills.items()}
            factors = self._factors if block == VARIED and shift is None else None
            collectors.append((start_filling(self._gpu, shapes, own, factors), shift or 0))
        return lambda: [(collect(), first) for collect, first in collectors]


class Sums(Fills):
    """Unscaled, and on the host."""

    def __init__(self, binnings: Binnings) -> None:
        super().__init__(binnings)
        self.counts: Counter[str] = Counter()
        self._histograms: dict[tuple[str, str], SparseHistogram] = {}

    def _fill_block(
        self, name: str, block: str, indices: list[Any], weights: Weights, where: Mask | None
    ) -> None:
        has_factors = block == VARIED and weights.shift is None
        columns = weights.varied if has_factors else weights.nominal.reshape(-1, 1)
        self._histogram(name, block).fill(indices, columns, where, weights.shift or 0)

    def _width(self, name: str, block: str) -> int:
        return 1 if block == NOMINAL else len(self.binnings[name].variations) - 1

    def _histogram(self, name: str, block: str) -> SparseHistogram:
        if (name, block) not in self._histograms:
            shape = self.binnings[name].shape(block)
            self._histograms[name, block] = SparseHistogram(shape, self._width(name, block))
        return self._histograms[name, block]

    def add(self, contents: Contents, first: int = 0) -> None:
        """Add other histograms. Those of variations may hold only some, from the `first` on."""
        for (name, block), filled in contents.items():
            if (name, block) in self._histograms or filled.sums.shape[1] < self._width(name, block):
                self._histogram(name, block).add(filled, first)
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
