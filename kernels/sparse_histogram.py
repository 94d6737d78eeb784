"""A weighted histogram that holds only its filled bins, on the host.

Each filled bin has a row of sums, and a hash table leads from the bin to its row. Once that would
be as large as the whole histogram, every bin gets a row and there is no table.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from jetsieve.kernels import hashing
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.compile import cpu_kernel, formula, prefetch
from jetsieve.kernels.hashing import MOST_BINS

_ROW_BITS = 32
"""A slot is zero while it is free. Otherwise it holds a bin's number, and in these bits its row."""
_SMALL = 2**16
"""A histogram with no more sums than this is filled densely from the start."""
_AHEAD = 24
"""The tables outgrow the caches, so each place in them is fetched this many entries early."""


class FilledBins(NamedTuple):
    """The contents of a histogram, on the host and in no order. No bin comes twice."""

    bins: Integers
    """(filled,): as `np.ravel_multi_index` numbers them."""
    sums: Floats
    """(filled, variations, 2): the sums of weights and of their squares."""

    def scaled(self, factor: float) -> "FilledBins":
        return self if factor == 1 else FilledBins(self.bins, self.sums * [factor, factor**2])


class SparseHistogram:
    """Grows as it is filled.

    Args:
        shape: the number of bins along each axis, flow bins included.
        variations: the number of weights that each entry has.
    """

    def __init__(self, shape: Sequence[int], variations: int = 1) -> None:
        self._shape, self._size = tuple(shape), math.prod(shape)
        if self._size > MOST_BINS:
            raise ValueError(f"A histogram can have {MOST_BINS} bins, and not {self._size}.")
        self._bins: Integers = np.zeros(0, np.int32)
        self._sums: Floats = np.zeros((0, variations, 2))
        self._slots: Integers = np.zeros(0, np.int64)
        self._rows_used = 0
        self._is_dense = False
        """Whether row k is bin k."""

    @classmethod
    def holding(cls, contents: FilledBins, shape: Sequence[int]) -> Self:
        """Take over `contents` without a copy. They are left as they are by what is added."""
        histogram = cls(shape, contents.sums.shape[1])
        histogram._bins, histogram._sums = contents
        histogram._rows_used = len(contents.bins)
        return histogram

    @property
    def nbytes(self) -> int:
        return self._sums.nbytes + self._bins.nbytes + self._slots.nbytes

    def fill(
        self,
        indices: Sequence[Integers | int],
        weights: Floats,
        where: Mask | None = None,
        first: int = 0,
    ) -> None:
        """Add entries.

        Args:
            indices: for each axis, each entry's bin or one bin for all.
            weights: (entries, variations), as float64.
            where: the entries to add; by default all.
            first: the variation that the first weight goes to.
        """
        self._require_variations(first + weights.shape[1])
        if not len(weights):
            return
        if where is None:
            where = np.ones(len(weights), bool)
        address = hashing.address(self._shape, indices, len(weights))
        is_small = self._size * self._sums.shape[1] <= _SMALL
        self._make_room(self._size if is_small else len(weights))
        if self._is_dense:
            self._refuse(_fill_densely(self._sums, address, where, weights, first))
        else:
            _add_weights(self._sums, self._rows(address, where), weights, first)

    def add(self, contents: FilledBins, first: int = 0) -> None:
        """Add the contents of a histogram of the same shape, to the variations from `first` on."""
        self._require_variations(first + contents.sums.shape[1])
        size = len(contents.bins)
        if not size:
            return
        if contents.bins.min() < 0 or contents.bins.max() >= self._size:
            raise IndexError(f"The bins to add lie outside {self._shape}.")
        self._make_room(size)
        rows: Integers = contents.bins.astype(np.int64)
        if not self._is_dense:
            rows = self._rows(hashing.address([self._size], [rows], size), np.ones(size, bool))
        _add_sums(self._sums, rows, contents.sums, first)

    def contents(self) -> FilledBins:
        """Return what was filled."""
        if self._is_dense:
            filled = _rows_in_use(self._sums)
            return FilledBins(filled, self._sums.take(filled, axis=0))
        if self._rows_used < len(self._bins):
            # A view would keep the unused rows in memory too.
            used = slice(self._rows_used)
            return FilledBins(self._bins[used].copy(), self._sums[used].copy())
        return FilledBins(self._bins, self._sums)

    def _require_variations(self, count: int) -> None:
        if count > self._sums.shape[1]:
            raise IndexError(f"There are {self._sums.shape[1]} variations, and not {count}.")

    def _refuse(self, outside: int) -> None:
        if outside:
            raise IndexError(f"{outside} entries lay outside {self._shape} bins.")

    def _rows(self, address: hashing.Address, where: Mask) -> Integers:
        """Return the row of each entry's bin, or -1 where the entry is not added."""
        rows, entries, numbers = np.empty((3, len(where)), np.int64)
        table = self._slots, self._bins, self._rows_used
        self._rows_used, outside = _find_rows(table, address, where, (entries, numbers), rows)
        self._refuse(outside)
        return cast(Integers, rows)

    def _make_room(self, entries: int) -> None:
        used = self._rows_used
        if self._is_dense or (used + entries <= len(self._bins) and len(self._slots)):
            return
        capacity, bins, sums = 2 * (used + entries), self._bins[:used], self._sums[:used]
        if capacity >= self._size:
            self._sums = np.zeros((self._size, *sums.shape[1:]))
            self._sums[bins] = sums
            self._bins, self._slots = np.zeros(0, np.int32), np.zeros(0, np.int64)
            self._is_dense = True
            return
        self._bins = np.empty(capacity, np.int32)
        self._sums = np.zeros((capacity, *sums.shape[1:]))
        self._bins[:used], self._sums[:used] = bins, sums
        self._slots = np.zeros(2 ** (3 * capacity // 2).bit_length(), np.int64)
        if used:
            _enter_rows(self._slots, self._bins[:used])


@cpu_kernel
def _fill_densely(
    sums: Floats, address: hashing.Address, where: Mask, weights: Floats, first: int
) -> int:
    """Return the number of entries that lay outside the axes."""
    (a, b, c), strides = address
    outside = 0
    for entry in range(len(where)):
        if where[entry]:
            number = hashing.bin_number(strides, a[entry], b[entry], c[entry])
            if number < 0:
                outside += 1
            else:
                _add_entry(sums, number, weights, entry, first)
    return outside


@cpu_kernel
def _rows_in_use(sums: Floats) -> Integers:
    rows, count = np.empty(len(sums), np.int32), 0
    for row in range(len(sums)):
        squares = 0.0
        for variation in range(sums.shape[1]):
            squares += sums[row, variation, 1]
        rows[count] = row
        count += squares != 0
    return rows[:count]


@formula
def _add_entry(sums: Floats, row: int, weights: Floats, entry: int, first: int) -> None:
    # The first is taken out of the loop, whose set-up would cost more than one weight does.
    _add_weight(sums[np.uint64(row), np.uint64(first)], weights[entry, 0])
    for variation in range(1, weights.shape[1]):
        _add_weight(sums[np.uint64(row), first + variation], weights[entry, variation])


@formula
def _add_weight(sums: Floats, weight: float) -> None:
    sums[0] += weight
    sums[1] += weight * weight


@formula
def _find_slot(slots: Integers, number: int) -> int:
    """Return the slot that holds this bin, or else the free one where it belongs."""
    slot = hashing.first_slot(len(slots), number)
    while slots[slot] and slots[slot] >> _ROW_BITS != number + 1:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@formula
def _slot_entry(number: int, row: int) -> int:
    return ((number + 1) << _ROW_BITS) | row


@cpu_kernel
def _enter_rows(slots: Integers, bins: Integers) -> None:
    for row in range(len(bins)):
        prefetch(slots, hashing.first_slot(len(slots), bins[min(row + _AHEAD, len(bins) - 1)]))
        slots[_find_slot(slots, bins[row])] = _slot_entry(bins[row], row)


@cpu_kernel
def _find_rows(
    table: tuple[Integers, Integers, int],
    address: hashing.Address,
    where: Mask,
    scratch: tuple[Integers, Integers],
    rows: Integers,
) -> tuple[int, int]:
    """Return the number of rows that are now in use, and that of the entries outside the axes."""
    slots, bins, used = table
    (a, b, c), strides = address
    entries, numbers = scratch
    # Without a branch, since a CPU cannot foresee which entries are added.
    count = outside = 0
    for entry in range(len(where)):
        rows[entry], entries[count] = -1, entry
        numbers[count] = hashing.bin_number(strides, a[entry], b[entry], c[entry])
        count += where[entry]
    for k in range(count):
        prefetch(slots, hashing.first_slot(len(slots), numbers[min(k + _AHEAD, count - 1)]))
        if numbers[k] < 0:
            outside += 1
            continue
        slot = _find_slot(slots, numbers[k])
        if not slots[slot]:
            slots[slot], bins[used] = _slot_entry(numbers[k], used), numbers[k]
            used += 1
        rows[entries[k]] = slots[slot] & ((1 << _ROW_BITS) - 1)
    return used, outside


@cpu_kernel
def _add_weights(sums: Floats, rows: Integers, weights: Floats, first: int) -> None:
    for entry in range(len(rows)):
        prefetch(sums, max(rows[min(entry + _AHEAD, len(rows) - 1)], 0))
        if rows[entry] >= 0:
            _add_entry(sums, rows[entry], weights, entry, first)


@cpu_kernel
def _add_sums(sums: Floats, rows: Integers, others: Floats, first: int) -> None:
    for entry in range(len(rows)):
        prefetch(sums, max(rows[min(entry + _AHEAD, len(rows) - 1)], 0))
        if rows[entry] >= 0:
            row = np.uint64(rows[entry])
            for variation in range(others.shape[1]):
                sums[row, first + variation, 0] += others[entry, variation, 0]
                sums[row, first + variation, 1] += others[entry, variation, 1]
