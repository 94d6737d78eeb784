"""A layout's columns as flat arrays, checked against the collection that they belong to."""

import copy
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.four_vectors import component_of
from jetsieve.inputs.layout import Column, Condition
from jetsieve.inputs.physical import Refusal, is_padding
from jetsieve.kernels.arrays import Array, Integers, Mask
from jetsieve.kernels.device import CPU, Device, to_host
from jetsieve.kernels.jagged import Spread, select_in_lists
from jetsieve.kernels.missing import is_sentinel


class Collection:
    """The rows of one kind of object in a chunk: its events, its jets or its tracks.

    The `reference` branch decides how many rows each event has. A branch with fewer levels of
    lists, such as the primary vertex's z beside the tracks, is repeated to fit. Arrays that it
    returns are on the `device`.
    """

    def __init__(self, chunk: Chunk, reference: str | None = None, device: Device = CPU) -> None:
        self.chunk, self._reference, self.device = chunk, reference, device
        self._flat: dict[str, Array] = {}
        self.levels: Sequence[Integers] = chunk.unpacked(reference)[0] if reference else []
        """On the host, the offsets of each level of lists, outermost first."""
        self.stored_rows: Integers | None = None
        """Which of the file's rows these are, if some were dropped."""

    @functools.cached_property
    def offsets(self) -> Integers:
        """Where each event's rows begin."""
        if not self.levels:
            return self.device.arange(len(self.chunk) + 1)
        offsets: Integers = self.device.put(self.levels[0])
        for level in self.levels[1:]:
            offsets = self.device.put(level).take(offsets)
        return offsets

    def without(self, padding: Mask) -> Self:
        """Return the other rows. Branches and selections are still given as the file has them."""
        rest = copy.copy(self)
        rest.offsets, rest.stored_rows = select_in_lists(self.offsets, ~padding)
        rest._flat = {}
        return rest

    def __len__(self) -> int:
        if self.stored_rows is not None:
            return len(self.stored_rows)
        return int(self.levels[-1][-1]) if self.levels else len(self.chunk)

    def event_of(self, row: int) -> int:
        return int(np.searchsorted(to_host(self.offsets), row, side="right")) - 1

    def branch(self, name: str) -> Array:
        """The branch as it is stored, with one value for each row."""
        if name not in self._flat:
            self._flat[name] = self.fit(self.chunk.label(name), *self.chunk.unpacked(name))
        return self._flat[name]

    def fit(self, name: str, levels: Sequence[Integers], flat: Array) -> Array:
        """Bring flat host values with the given offsets to one for each row."""
        self.require_fitting(name, levels)
        flat = self.device.put(flat)
        for level in self.levels[len(levels) :]:
            flat = Spread(self.device.put(level), int(level[-1]))(flat)
        return flat if self.stored_rows is None else flat.take(self.stored_rows)

    def require_fitting(self, name: str, levels: Sequence[Integers]) -> None:
        """Refuse levels of lists that are not these rows' own, or the outer ones of those."""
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
            if own is not expected and not np.array_equal(own, expected):
                event = int(np.argmax(own != expected)) - 1
                for outer in reversed(self.levels[:depth]):
                    event = int(np.searchsorted(outer, event, side="right")) - 1
                raise self.chunk.error(
                    f"{name} and {self.chunk.label(self._reference or '')} have unequal lengths",
                    event,
                )

    def column(self, column: Column, scale: float = 1.0) -> Array:
        """The column's values times `scale`, and NaN where they are marked as missing."""
        first, *others = map(self.branch, column.branch)
        scale *= column.times
        missing = self.missing(column)
        if column.component:
            first, others = component_of(column.component, [first, *others]), []
        if not others and not column.over and missing is None and scale == 1:
            return first
        total = first.astype(np.result_type(first, np.float32))
        for other in others:
            total += other
        if column.over:
            with np.errstate(divide="ignore", invalid="ignore"):
                total /= self.branch(column.over)
        total *= scale
        return total if missing is None else np.where(missing, np.nan, total)

    def missing(self, column: Column) -> Mask | None:
        """Where one of the column's branches holds a sentinel; None if none does."""
        if not column.missing or not len(self):
            return None
        # Most sentinels lie below all real values, and then one pass rules them all out.
        marked = [
            is_sentinel(self.branch(name), column.missing)
            for name in column.branches
            if self.chunk.least(name) <= max(column.missing)
        ]
        return functools.reduce(np.logical_or, marked) if marked else None

    def padding(self, pt: Column) -> Mask | None:
        """The rows that only fill a list up to a fixed length; None if there are none."""
        if pt.component:
            px, py = map(self.branch, pt.branch[:2])
            both: Mask = (px == py) & is_padding(px)
            return both
        if len(pt.branch) > 1 or not self.chunk.least(pt.branch[0]) <= 0:
            return None
        return is_padding(self.branch(pt.branch[0]))

    def empty(self, pt: Column) -> Mask | None:
        """As `padding`, with the rows whose pT is NaN. A link need not account for either."""
        stored, padding = self.branch(pt.branch[0]), self.padding(pt)
        if not self.chunk.has_nan(pt.branch[0]):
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
            names = " + ".join(map(self.chunk.label, column.branch))
            return self.chunk.error(f"{names} {problem}", event, cure)

        return refuse
