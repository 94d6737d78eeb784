"""The axes of histograms.

They are plain records, because building `hist` objects costs more than a small chunk's whole
analysis. Those are made only when a user asks for a histogram.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import hist
import numpy as np

from jetsieve.kernels import score_bins
from jetsieve.kernels.arrays import Array, Floats, Integers
from jetsieve.kernels.binning import bin_index

NOMINAL, VARIED = "nominal", "varied"
"""The blocks in which a histogram is kept. Most readers need only the first, which is small."""


@dataclass(frozen=True)
class Categories:
    name: str
    labels: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.labels)

    def to_hist(self) -> Any:
        return hist.axis.StrCategory(list(self.labels), name=self.name, overflow=False)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "labels": list(self.labels)}


class Bins:
    """An axis with an underflow, which is bin 0, and an overflow."""

    def __init__(self, name: str, label: str, edges: Array) -> None:
        self.name, self.label = name, label
        self.edges: Floats = np.asarray(edges, np.float64)

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    def index(self, values: Array) -> Integers:
        """Return each value's bin, on the device that holds the values."""
        return bin_index(self.edges, values)

    def to_hist(self) -> Any:
        return hist.axis.Variable(self.edges, name=self.name, label=self.label)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "label": self.label, "edges": self.edges.tolist()}


class ScoreBins(Bins):
    """The axis of `kernels.score_bins`. It is far too fine to be held densely or looked at."""

    def __init__(self, bits: int) -> None:
        super().__init__("score", "Score, rising towards signal", score_bins.score_edges(bits))
        self.bits = bits
        self.wide = Bins(self.name, self.label, _wide_score_edges())
        """For the variations, and for the histograms that users get."""

    def __reduce__(self) -> tuple[Any, ...]:
        return score_axis, (self.bits,)

    def index(self, values: Array) -> Integers:
        return score_bins.score_bin(values, self.bits)

    @functools.cached_property
    def to_wide(self) -> Integers:
        """For each bin, the wide one that holds it."""
        return np.append(0, self.wide.index(self.edges))

    @functools.cache  # noqa: B019 - There are only three such axes, and they live for good.
    def to_coarser(self, bits: int) -> Integers:
        """For each bin, the one that holds it on an axis of fewer `bits`."""
        return np.append(0, score_axis(bits).index(self.edges))

    def to_json(self) -> dict[str, Any]:
        return {"score_bits": self.bits}


@functools.cache
def score_axis(bits: int) -> ScoreBins:
    return ScoreBins(bits)


def _wide_score_edges() -> Floats:
    """Steps of 1/32 within ±1, which shrink towards 0 and ±1 and grow beyond."""
    small = np.outer(2.0 ** np.arange(-14, -3), [1, 1.5]).ravel()
    up_to_half = np.concatenate([small, np.arange(4, 16) / 32])
    large = np.outer(2.0 ** np.arange(1, 6), [1, 1.25, 1.5, 1.75]).ravel()
    positive = np.concatenate(
        [
            up_to_half,
            [0.5],
            1 - up_to_half[::-1],
            np.arange(8, 16) / 8,
            large,
            2 ** np.arange(6, 15),
        ]
    )
    return np.concatenate([-positive[::-1], [0.0], positive])


Axis = Categories | Bins


def axis_from_json(fields: Mapping[str, Any]) -> Axis:
    if "score_bits" in fields:
        return score_axis(fields["score_bits"])
    if "labels" in fields:
        return Categories(fields["name"], tuple(fields["labels"]))
    return Bins(fields["name"], fields["label"], np.array(fields["edges"]))


class Binning:
    """One histogram's axes, without those of the dataset and the variation.

    Args:
        axes: in order.
        variations: the labels of the variation axis, `nominal` first, if it has one.
        stays_fine: the variations have the nominal's score bins, and not the wide ones.
    """

    def __init__(
        self, *axes: Axis, variations: tuple[str, ...] = (), stays_fine: bool = False
    ) -> None:
        self.axes, self.variations, self.stays_fine = axes, variations, stays_fine
        self.wide_axes = tuple(axis.wide if isinstance(axis, ScoreBins) else axis for axis in axes)
        self.blocks = (NOMINAL, VARIED) if len(variations) > 1 else (NOMINAL,)

    def axes_of(self, block: str) -> tuple[Axis, ...]:
        return self.axes if block == NOMINAL or self.stays_fine else self.wide_axes

    def shape(self, block: str) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes_of(block))

    def is_like(self, other: "Binning") -> bool:
        """Whether each bin means the same in both."""
        return self is other or self._described == other._described

    @functools.cached_property
    def _described(self) -> list[Any]:
        return [self.variations, self.stays_fine, *(axis.to_json() for axis in self.axes)]

    def bins(self, name: str) -> Bins:
        """Return the numeric axis of this name."""
        return next(axis for axis in self.axes if axis.name == name and isinstance(axis, Bins))


Binnings = Mapping[str, Binning]


def binnings_to_json(binnings: Binnings) -> dict[str, Any]:
    """Write each axis once, since histograms share theirs."""
    axes: list[dict[str, Any]] = []
    numbers: dict[int, int] = {}
    for axis in (axis for binning in binnings.values() for axis in binning.axes):
        if id(axis) not in numbers:
            fields = axis.to_json()
            if fields not in axes:
                axes.append(fields)
            numbers[id(axis)] = axes.index(fields)
    histograms = {
        name: {
            "axes": [numbers[id(axis)] for axis in binning.axes],
            "variations": list(binning.variations),
            "stays_fine": binning.stays_fine,
        }
        for name, binning in binnings.items()
    }
    return {"axes": axes, "histograms": histograms}


def binnings_from_json(fields: Mapping[str, Any]) -> dict[str, Binning]:
    axes = [axis_from_json(axis) for axis in fields["axes"]]
    return {
        name: Binning(
            *(axes[k] for k in own["axes"]),
            variations=tuple(own["variations"]),
            stays_fine=own.get("stays_fine", False),
        )
        for name, own in fields["histograms"].items()
    }
