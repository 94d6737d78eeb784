"""A weighted histogram that holds only its filled bins, on either device.

Each filled bin has a row of sums, and a hash table leads from the bin to its row. Once that would
be as large as the whole histogram, the CPU gives every bin a row and does without the table.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jetsieve.kernels import device, hashing
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.compile import cpu_kernel, formula, prefetch
from jetsieve.kernels.hashing import MOST_BINS, OUT_OF_RANGE, ROWS_USED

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
        xp: `numpy` or `cupy`.
    """

    def __init__(self, shape: Sequence[int], variations: int = 1, xp: Any = np) -> None:
        self._shape, self._size, self._xp = tuple(shape), math.prod(shape), xp
        if self._size > MOST_BINS:
            raise ValueError(f"A histogram can have {MOST_BINS} bins, and not {self._size}.")
        self._bins: Integers = xp.zeros(0, np.int32)
        self._sums: Floats = xp.zeros((0, variations, 2))
        self._slots: Integers = xp.zeros(0, np.int64)
        self._counters: Integers = xp.zeros(2, np.int64)
        self._is_dense = False
        """Whether row k is bin k."""
        self._most_rows = 0
        """A bound on the rows in use, which the host knows without waiting for a GPU."""

    @classmethod
    def holding(cls, contents: FilledBins, shape: Sequence[int]) -> Self:
        """Take over `contents` without a copy. They are left as they are by what is added."""
        histogram = cls(shape, contents.sums.shape[1])
        histogram._bins, histogram._sums = contents
        histogram._counters[ROWS_USED] = histogram._most_rows = len(contents.bins)
        return histogram

    @property
    def nbytes(self) -> int:
        return self._sums.nbytes + self._bins.nbytes + self._slots.nbytes

    def fill(
        self, indices: Sequence[Integers | int], weights: Floats, where: Mask | None = None
    ) -> None:
        """Add entries.

        Args:
            indices: for each axis, each entry's bin or one bin for all. Up to three are arrays.
            weights: (entries, variations), as float64.
            where: the entries to add; by default all.
        """
        if not len(weights):
            return
        if where is None:
            where = self._xp.ones(len(weights), bool)
        address = hashing.address(self._shape, indices, self._xp, len(weights))
        self._make_room(len(weights))
        if self._is_dense:
            self._counters[OUT_OF_RANGE] += _fill_densely(self._sums, address, where, weights)
            return
        rows = self._rows(address, where)
        if device.on_cuda(weights):
            from jetsieve.kernels.sparse_histogram_cuda import add_weights

            add_weights(self._sums, rows, weights)
        else:
            _add_weights(self._sums, rows, weights)

    def add(self, contents: FilledBins) -> None:
        """Add the contents of a histogram of the same shape. Both are on the host."""
        size = len(contents.bins)
        if not size:
            return
        if contents.bins.min() < 0 or contents.bins.max() >= self._size:
            raise IndexError(f"The bins to add lie outside {self._shape}.")
        self._make_room(size)
        rows: Integers = contents.bins.astype(np.int64)
        if not self._is_dense:
            rows = self._rows(hashing.address([self._size], [rows], np, size), np.ones(size, bool))
        _add_sums(self._sums, rows, contents.sums)

    def contents(self) -> FilledBins:
        """Return what was filled. This waits for a GPU."""
        counters = device.to_host(self._counters)
        if counters[OUT_OF_RANGE]:
            raise IndexError(f"{counters[OUT_OF_RANGE]} entries lay outside {self._shape} bins.")
        if self._is_dense:
            filled = _rows_in_use(self._sums)
            return FilledBins(filled, self._sums.take(filled, axis=0))
        bins, sums = (device.to_host(x[: counters[ROWS_USED]]) for x in (self._bins, self._sums))
        if device.on_cuda(self._bins):
            # Threads that race for a new bin each take a row, and the losers leave theirs unused.
            return FilledBins(bins[bins >= 0], sums[bins >= 0])
        if len(bins) < len(self._bins):
            # A view would keep the unused rows in memory too.
            return FilledBins(bins.copy(), sums.copy())
        return FilledBins(bins, sums)

    def _rows(self, address: hashing.Address, where: Mask) -> Integers:
        """Return the row of each entry's bin, or -1 where the entry is not added."""
        rows: Integers = self._xp.empty(len(where), np.int64)
        table = self._slots, self._bins, self._counters
        if device.on_cuda(where):
            from jetsieve.kernels.sparse_histogram_cuda import find_rows

            find_rows(table, address, where, rows)
        else:
            _find_rows(table, address, where, rows)
        return rows

    def _make_room(self, entries: int) -> None:
        self._most_rows += entries
        if self._is_dense or (self._most_rows <= len(self._bins) and len(self._slots)):
            return
        used = int(self._counters[ROWS_USED])
        self._most_rows = used + entries
        if self._most_rows <= len(self._bins) and len(self._slots):
            return
        capacity, bins, sums = 2 * self._most_rows, self._bins[:used], self._sums[:used]
        if capacity >= self._size and not device.on_cuda(bins):
            self._sums = np.zeros((self._size, *sums.shape[1:]))
            self._sums[bins] = sums
            self._bins, self._slots = np.zeros(0, np.int32), np.zeros(0, np.int64)
            self._is_dense, self._counters[ROWS_USED] = True, self._size
            return
        self._bins = self._xp.empty(capacity, np.int32)
        self._sums = self._xp.zeros((capacity, *sums.shape[1:]))
        self._bins[:used], self._sums[:used] = bins, sums
        slots = np.zeros(2 ** (3 * min(capacity, self._size) // 2).bit_length(), np.int64)
        _enter_rows(slots, device.to_host(self._bins[:used]))
        self._slots = self._xp.asarray(slots)


@cpu_kernel
def _fill_densely(sums: Floats, address: hashing.Address, where: Mask, weights: Floats) -> int:
    """Return the number of entries that lay outside the axes."""
    outside = 0
    for entry in range(len(where)):
        if where[entry]:
            number = hashing.bin_number(address, entry)
            if number < 0:
                outside += 1
            else:
                _add_entry(sums, number, weights, entry)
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
def _add_entry(sums: Floats, row: int, weights: Floats, entry: int) -> None:
    # The first is taken out of the loop, whose set-up would cost more than one weight does.
    _add_weight(sums[np.uint64(row), 0], weights[entry, 0])
    for variation in range(1, weights.shape[1]):
        _add_weight(sums[np.uint64(row), variation], weights[entry, variation])


@formula
def _add_weight(sums: Floats, weight: float) -> None:
    sums[0] += weight
    sums[1] += weight * weight


@cpu_kernel
def _enter_rows(slots: Integers, bins: Integers) -> None:
    for row in range(len(bins)):
        prefetch(slots, hashing.first_slot(slots, bins[min(row + _AHEAD, len(bins) - 1)]))
        if bins[row] >= 0:
            slots[hashing.find_slot(slots, bins[row])] = hashing.slot_entry(bins[row], row)


@cpu_kernel
def _find_rows(table: hashing.Table, address: hashing.Address, where: Mask, rows: Integers) -> None:
    slots, bins, counters = table
    # Without a branch, since a CPU cannot foresee which entries are added.
    entries, numbers, count = np.empty(len(where), np.int64), np.empty(len(where), np.int64), 0
    for entry in range(len(where)):
        rows[entry], entries[count], numbers[count] = -1, entry, hashing.bin_number(address, entry)
        count += where[entry]
    used = counters[ROWS_USED]
    for k in range(count):
        prefetch(slots, hashing.first_slot(slots, numbers[min(k + _AHEAD, count - 1)]))
        if numbers[k] < 0:
            counters[OUT_OF_RANGE] += 1
            continue
        slot = hashing.find_slot(slots, numbers[k])
        if not slots[slot]:
            slots[slot], bins[used] = hashing.slot_entry(numbers[k], used), numbers[k]
            used += 1
        rows[entries[k]] = hashing.row_of(slots[slot])
    counters[ROWS_USED] = used


@cpu_kernel
def _add_weights(sums: Floats, rows: Integers, weights: Floats) -> None:
    for entry in range(len(rows)):
        prefetch(sums, max(rows[min(entry + _AHEAD, len(rows) - 1)], 0))
        if rows[entry] >= 0:
            _add_entry(sums, rows[entry], weights, entry)


@cpu_kernel
def _add_sums(sums: Floats, rows: Integers, others: Floats) -> None:
    for entry in range(len(rows)):
        prefetch(sums, max(rows[min(entry + _AHEAD, len(rows) - 1)], 0))
        if rows[entry] >= 0:
            row = np.uint64(rows[entry])
            for variation in range(others.shape[1]):
                sums[row, variation, 0] += others[entry, variation, 0]
                sums[row, variation, 1] += others[entry, variation, 1]
