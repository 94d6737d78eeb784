"""A layout's columns as flat arrays, checked against the collection that they belong to."""

import copy
import functools
from collections.abc import Sequence
from typing import Self

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.layout import Column, Condition
from jetsieve.inputs.physical import Refusal, find_padding
from jetsieve.kernels.arrays import Array, Integers, Mask
from jetsieve.kernels.jagged import offsets_from, split, values
from jetsieve.kernels.missing import is_sentinel


class Collection:
    """The rows of one kind of object in a chunk: its events, its jets or its tracks.

    The `reference` branch decides how many rows each event has. A branch with fewer levels of
    lists, such as the primary vertex's z beside the tracks, is repeated to fit.
    """

    def __init__(self, chunk: Chunk, reference: str | None = None) -> None:
        self.chunk, self._reference = chunk, reference
        self._flat: dict[str, Array] = {}
        self.levels: Sequence[Integers] = []
        """The offsets of each level of lists, outermost first."""
        if reference:
            self.levels, self._flat[reference] = self._unpack(reference)
        self.offsets: Integers = np.arange(len(chunk) + 1)
        """Where each event's rows begin."""
        for level in self.levels:
            self.offsets = level[self.offsets]
        self.stored_rows: Integers | None = None
        """Which of the file's rows these are, if some were dropped."""

    def without(self, padding: Mask) -> Self:
        """Return the other rows. Branches and selections are still given as the file has them."""
        rest = copy.copy(self)
        rest.offsets = offsets_from(~padding)[self.offsets]
        rest.stored_rows = np.flatnonzero(~padding)
        rest._flat = {}
        return rest

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def event_of(self, row: int) -> int:
        return int(np.searchsorted(self.offsets, row, side="right")) - 1

    def branch(self, name: str) -> Array:
        """The branch as it is stored, with one value for each row."""
        if name not in self._flat:
            self._flat[name] = self.fit(name, *self._unpack(name))
        return self._flat[name]

    def fit(self, name: str, levels: Sequence[Integers], flat: Array) -> Array:
        """Bring flat values with the given offsets to one for each row."""
        if len(levels) > len(self.levels):
            wanted = (
                f"is to go with {self._reference}"
                if self._reference
                else "is to be one number an event"
            )
            raise self.chunk.error(
                f"{name} has {len(levels)} levels of lists, but {wanted}",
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
        return flat if self.stored_rows is None else flat[self.stored_rows]

    def column(self, column: Column, scale: float = 1.0) -> Array:
        """The column's values times `scale`, and NaN where they are marked as missing."""
        first, *others = map(self.branch, column.branch)
        scale *= column.times
        missing = self.missing(column)
        if not others and not column.over and missing is None and scale == 1:
            return first
        total = first.astype(np.result_type(first, np.float32))
        for other in others:
            total += other
        if column.over:
            with np.errstate(divide="ignore", invalid="ignore"):
                total /= self.branch(column.over)
        total *= scale
        if missing is not None:
            total[missing] = np.nan
        return total

    def missing(self, column: Column) -> Mask | None:
        """Where one of the column's branches holds a sentinel; None if none does."""
        if not column.missing or not len(self):
            return None
        # Most sentinels lie below all real values, and then one pass rules them all out.
        marked = [
            is_sentinel(branch, column.missing)
            for branch in map(self.branch, column.branches)
            if np.fmin.reduce(branch) <= max(column.missing)
        ]
        return functools.reduce(np.logical_or, marked) if marked else None

    def padding(self, pt: Column) -> Mask | None:
        """The rows that only fill a list up to a fixed length; None if there are none."""
        return find_padding(self.branch(pt.branch[0])) if len(pt.branch) == 1 else None

    def empty(self, pt: Column) -> Mask | None:
        """As `padding`, with the rows whose pT is NaN. A link need not account for either."""
        stored, padding = self.branch(pt.branch[0]), self.padding(pt)
        if not np.isnan(stored.max(initial=0)):
            return padding
        return np.isnan(stored) if padding is None else np.isnan(stored) | padding

    def holds(self, condition: Condition) -> Mask:
        """NaN passes, so that it is counted later and not lost here."""
        flat = self.branch(condition.branch)
        holds: Mask = flat != 0 if condition.above is None else ~(flat <= condition.above)
        return holds

    def refusal(self, column: Column, rows: Integers | None = None, advice: str = "") -> Refusal:
        """How to refuse a value of the column, or of its given `rows`."""
        cure = (
            "Check that the layout names the right branch. If the value means 'not known', list "
            f"it under the column's 'missing'.{advice}"
        )

        def refuse(problem: str, row: int) -> InputError:
            event = self.event_of(row if rows is None else int(rows[row]))
            return self.chunk.error(f"{' + '.join(column.branch)} {problem}", event, cure)

        return refuse

    def _unpack(self, name: str) -> tuple[list[Integers], Array]:
        array = self.chunk[name]
        try:
            return unpack(array, name)
        except InputError as error:
            raise self.chunk.error(str(error).rstrip(".")) from None


def unpack(array: ak.Array, name: str) -> tuple[list[Integers], Array]:
    """Return the offsets of each level of lists, and the numbers inside."""
    layout = array.layout
    if _is_plain_list(layout):
        # Nearly every branch is, and its buffers cost far less than Awkward's general methods.
        offsets = layout.offsets.data.astype(np.int64, copy=False)
        levels, flat = [offsets], np.ascontiguousarray(layout.content.data[: offsets[-1]])
    else:
        levels = []
        while array.ndim > 1:
            offsets, array = split(array, name)
            levels.append(offsets)
        flat = values(array, name)
    return levels, flat.astype(np.float32) if flat.dtype == np.float16 else flat


def _is_plain_list(layout: ak.contents.Content) -> bool:
    """One list of numbers for each entry, in host memory, with offsets that start at 0."""
    if not isinstance(layout, ak.contents.ListOffsetArray) or not layout.content.is_numpy:
        return False
    offsets, numbers = layout.offsets.data, layout.content.data
    in_memory = isinstance(offsets, np.ndarray) and isinstance(numbers, np.ndarray)
    return in_memory and numbers.ndim == 1 and bool(offsets[0] == 0)
