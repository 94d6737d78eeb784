"""A layout's columns as flat arrays, checked against the collection that they belong to."""

from collections.abc import Sequence

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.layout import Column, Condition
from jetsieve.kernels.compile import Array
from jetsieve.kernels.jagged import split, values


class Collection:
    """The rows of one kind of object in a chunk: its events, its jets or its tracks.

    The `reference` branch decides how many rows each event has. A branch with fewer levels of
    lists, such as the primary vertex's z beside the tracks, is repeated to fit.
    """

    def __init__(self, chunk: Chunk, reference: str | None = None) -> None:
        self.chunk, self._reference = chunk, reference
        self.levels: Sequence[Array] = self._unpack(reference)[0] if reference else []
        """The offsets of each level of lists, outermost first."""
        self.offsets = np.arange(len(chunk) + 1)
        """Where each event's rows begin."""
        for level in self.levels:
            self.offsets = level[self.offsets]
        self._flat: dict[str, Array] = {}

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def event_of(self, row: int) -> int:
        return int(np.searchsorted(self.offsets, row, side="right")) - 1

    def branch(self, name: str) -> Array:
        if name not in self._flat:
            self._flat[name] = self.fit(name, *self._unpack(name))
        return self._flat[name]

    def fit(self, name: str, levels: Sequence[Array], flat: Array) -> Array:
        """Bring flat values with the given offsets to one for each row."""
        if len(levels) > len(self.levels):
            expected = (
                f"is to go with {self._reference}"
                if self._reference
                else "is to be one number an event"
            )
            raise self.chunk.error(
                f"{name} has {len(levels)} levels of lists, but {expected}",
                cure=f"Name another branch, or one element as in {name}[0].",
            )
        for depth, (own, expected) in enumerate(zip(levels, self.levels, strict=False)):
            if not np.array_equal(own, expected):
                event = int(np.argmax(own != expected)) - 1
                for outer in reversed(self.levels[:depth]):
                    event = int(np.searchsorted(outer, event, side="right")) - 1
                raise self.chunk.error(f"{name} and {self._reference} have unequal lengths", event)
        for level in self.levels[len(levels) :]:
            flat = np.repeat(flat, np.diff(level))
        return flat

    def column(self, column: Column, scale: float = 1.0) -> Array:
        """The column's values times `scale`, and NaN where they are marked as missing."""
        first, *others = map(self.branch, column.branch)
        scale *= column.times
        if not others and not column.over and not column.missing and scale == 1:
            return first
        total = first.astype(np.result_type(first, np.float32))
        for other in others:
            total += other
        if column.over:
            with np.errstate(divide="ignore", invalid="ignore"):
                total /= self.branch(column.over)
        total *= scale
        if column.missing:
            total[self.is_missing(column)] = np.nan
        return total

    def is_missing(self, column: Column) -> Array:
        missing = np.zeros(len(self), bool)
        for branch in map(self.branch, column.branches):
            for sentinel in column.missing:
                missing |= branch <= sentinel if sentinel <= -999 else branch == sentinel
        return missing

    def holds(self, condition: Condition) -> Array:
        """NaN passes, so that it is counted later and not lost here."""
        flat = self.branch(condition.branch)
        return flat != 0 if condition.above is None else ~(flat <= condition.above)

    def _unpack(self, name: str) -> tuple[list[Array], Array]:
        array = self.chunk[name]
        try:
            return unpack(array, name)
        except InputError as error:
            raise self.chunk.error(str(error).rstrip(".")) from None


def unpack(array: ak.Array, name: str) -> tuple[list[Array], Array]:
    """Return the offsets of each level of lists, and the numbers inside."""
    levels = []
    while array.ndim > 1:
        offsets, array = split(array, name)
        levels.append(offsets)
    flat = values(array, name)
    return levels, flat.astype(np.float32) if flat.dtype == np.float16 else flat
