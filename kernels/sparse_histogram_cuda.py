"""Filling a sparse histogram on a GPU, where all entries are added at once."""

import math

from numba import cuda

from jetsieve.kernels import hashing, launch_cuda
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.hashing import OUT_OF_RANGE, ROWS_USED

_THREADS = 128


def find_rows(table: hashing.Table, address: hashing.Address, where: Mask, rows: Integers) -> None:
    blocks = math.ceil(len(rows) / _THREADS)
    launch_cuda.launch(_find_rows_kernel, blocks, _THREADS, table, address, where, rows)


def add_weights(sums: Floats, rows: Integers, weights: Floats) -> None:
    blocks = math.ceil(weights.size / _THREADS)
    launch_cuda.launch(_add_weights_kernel, blocks, _THREADS, sums, rows, weights)


def _find_rows(table: hashing.Table, address: hashing.Address, where: Mask, rows: Integers) -> None:
    slots, bins, counters = table
    entry = cuda.grid(1)
    if entry >= len(rows):
        return
    rows[entry] = -1
    if not where[entry]:
        return
    number = hashing.bin_number(address, entry)
    if number < 0:
        cuda.atomic.add(counters, OUT_OF_RANGE, 1)
        return
    slot, own_row = hashing.find_slot(slots, number), -1
    held = slots[slot]
    while hashing.bin_of(held) != number:
        if own_row < 0:
            own_row = cuda.atomic.add(counters, ROWS_USED, 1)
            bins[own_row] = -1
        # The swap returns what the slot really holds, where a plain read may see a stale cache.
        held = cuda.atomic.cas(slots, slot, 0, hashing.slot_entry(number, own_row))
        if held == 0:
            bins[own_row], rows[entry] = number, own_row
            return
        slot = (slot + 1) & (len(slots) - 1)
    rows[entry] = hashing.row_of(held)


def _add_weights(sums: Floats, rows: Integers, weights: Floats) -> None:
    entry, variation = divmod(cuda.grid(1), weights.shape[1])
    if entry < len(rows) and rows[entry] >= 0:
        weight = weights[entry, variation]
        cuda.atomic.add(sums, (rows[entry], variation, 0), weight)
        cuda.atomic.add(sums, (rows[entry], variation, 1), weight * weight)


_find_rows_kernel = cuda.jit(_find_rows)
_add_weights_kernel = cuda.jit(_add_weights)
