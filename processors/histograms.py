"""Stored sums as the `hist.Hist` objects that users get."""

import abc
import math
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence

import hist
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.processors.axes import NOMINAL, VARIED, Axis, Binning, Bins, ScoreBins
from jetsieve.processors.sums import SumsStore

MOST_BYTES = 2 * 2**30
"""Of one dense histogram."""
_BYTES_A_BIN = 16


class LazyHistograms(MutableMapping[str, hist.Hist]):
    """Builds a histogram when it is first asked for, and keeps it, since the user may change it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._built: dict[str, hist.Hist | None] = dict.fromkeys(names)

    @abc.abstractmethod
    def _build(self, name: str) -> hist.Hist: ...

    def __getitem__(self, name: str) -> hist.Hist:
        histogram = self._built[name]
        if histogram is None:
            histogram = self._built[name] = self._build(name)
        return histogram

    def __setitem__(self, name: str, histogram: hist.Hist) -> None:
        self._built[name] = histogram

    def __delitem__(self, name: str) -> None:
        del self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._built

    def __iter__(self) -> Iterator[str]:
        return iter(self._built)

    def __len__(self) -> int:
        return len(self._built)

    def __repr__(self) -> str:
        return f"Histograms: {', '.join(self)}"


def choose(what: str, wanted: str | Iterable[str] | None, known: Iterable[str]) -> list[str]:
    """Return the labels that a user asked for: one, several, or by default all that are known."""
    if wanted is None:
        return list(known)
    chosen = [wanted] if isinstance(wanted, str) else list(wanted)
    if unknown := set(chosen) - set(known):
        raise InputError(f"There is no {what} {min(unknown)}. Choose from: {', '.join(known)}.")
    if len(set(chosen)) < len(chosen):
        raise InputError(f"A {what} is named twice in {chosen}. Name each once.")
    return chosen


def require_room(name: str, shape: Sequence[int]) -> None:
    """Refuse a dense histogram that is too large."""
    size = _BYTES_A_BIN * math.prod(shape)
    if size > MOST_BYTES:
        raise InputError(
            f"The histogram {name} would take {size / 2**30:.1f} GB. Take a part of it, as in "
            f"result.histogram({name!r}, datasets=[...], variations=[...])."
        )


def to_hist(
    store: SumsStore,
    name: str,
    binning: Binning,
    scales: Mapping[str, float],
    variations: Sequence[str],
    score_range: tuple[float, float] | None = None,
) -> hist.Hist:
    """Build one histogram, reading a dataset at a time.

    Args:
        store: holds the sums.
        name: the histogram.
        binning: its axes.
        scales: the datasets to include, each with the factor on its weights.
        variations: those to include, if the histogram has that axis.
        score_range: give a tagger's score its finest bins between these two values.
    """
    axes = binning.wide_axes if score_range is None else _zoomed(binning, variations, score_range)
    shape = [len(scales), max(len(variations), 1), *(axis.size for axis in axes)]
    require_room(name, shape)
    outer = [hist.axis.StrCategory(list(scales), name="dataset", growth=True)]
    if binning.variations:
        outer.append(hist.axis.StrCategory(list(variations), name="variation", overflow=False))
    histogram = hist.Hist(*outer, *(axis.to_hist() for axis in axes), storage=hist.storage.Weight())
    view = histogram.view(flow=True)
    for row, (dataset, scale) in enumerate(scales.items()):
        blocks: dict[str, tuple[Integers, Floats]] = {}
        for column, variation in enumerate(variations or [NOMINAL]):
            block = NOMINAL if variation == NOMINAL else VARIED
            if block not in blocks:
                filled = store.read(dataset, name, block)
                if filled is None:
                    continue
                blocks[block] = _rebinned(filled, binning.axes_of(block), axes), filled.sums
            bins, sums = blocks[block]
            own = sums[:, 0 if block == NOMINAL else binning.variations.index(variation) - 1]
            position = (row, column) if binning.variations else (row,)
            for power, target in enumerate((view.value, view.variance)):
                dense = np.bincount(bins, own[:, power], math.prod(shape[2:]))
                target[position] = dense.reshape(shape[2:]) * scale ** (power + 1)
    return histogram


def _zoomed(
    binning: Binning, variations: Sequence[str], score_range: tuple[float, float]
) -> tuple[Axis, ...]:
    *others, score = binning.axes
    if not isinstance(score, ScoreBins) or set(variations) - {NOMINAL}:
        raise InputError(
            "Only a tagger's nominal histograms have finer bins. Leave out score_range, or add "
            "variations='nominal'."
        )
    if not score_range[0] < score_range[1]:
        raise InputError("Give the lower end of score_range first, and then a higher one.")
    first = max(int(np.searchsorted(score.edges, score_range[0], "right")) - 1, 0)
    last = int(np.searchsorted(score.edges, score_range[1]))
    return *others, Bins(score.name, score.label, score.edges[first : last + 1])


def _rebinned(filled: FilledBins, stored: Sequence[Axis], wanted: Sequence[Axis]) -> Integers:
    """Return each filled bin's number among the `wanted` axes, whose edges are among the stored."""
    indices = list(np.unravel_index(filled.bins, [axis.size for axis in stored]))
    for k, (old, new) in enumerate(zip(stored, wanted, strict=True)):
        if old is not new and isinstance(old, Bins) and isinstance(new, Bins):
            lower_edge = np.where(indices[k] > 0, old.edges[indices[k] - 1], -np.inf)
            indices[k] = np.searchsorted(new.edges, lower_edge, "right")
    return np.ravel_multi_index(indices, [axis.size for axis in wanted])
