"""Fill all of a chunk's histograms in one kernel.

Each histogram gets a stretch of one table: a slot for every bin or, if its bins far outnumber its
entries, a hash table. Only the filled slots come down.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba import cuda, int32

from jetsieve.kernels import hashing
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.gpu.array import GpuArray
from jetsieve.kernels.gpu.launching import device_function
from jetsieve.kernels.gpu.runtime import Gpu
from jetsieve.kernels.sparse_histogram import FilledBins

_SLOTS_FOR_AN_ENTRY = 1.25
_SKIPPED, _OUTSIDE = -1, -2
K = TypeVar("K")


class Fill(NamedTuple):
    """Entries to add to one histogram."""

    indices: Sequence[Integers | int]
    """For each axis, each entry's bin or one bin for all."""
    weights: Floats
    where: Mask | None = None
    event: Integers | None = None
    """Each entry's row of the factors, if there are any."""


def start_filling(
    gpu: Gpu,
    shapes: Mapping[K, Sequence[int]],
    fills: Mapping[K, Sequence[Fill]],
    factors: Floats | None = None,
) -> Callable[[], dict[K, FilledBins]]:
    """Launch the fills, and return the function that waits for the filled bins.

    Args:
        gpu: Which holds the arrays.
        shapes: Each histogram's bins along each axis.
        fills: Those of each histogram.
        factors: (events, variations) on the weights, or None for the weights as they are.
    """
    sizes = [math.prod(shapes[name]) for name in fills]
    entries = np.array([sum(len(fill.weights) for fill in own) for own in fills.values()])
    slots = np.minimum(sizes, entries * _SLOTS_FOR_AN_ENTRY + 1).astype(np.int64)
    starts, n_slots = gpu.put(np.append(0, np.cumsum(slots))), int(slots.sum())
    width = 2 if factors is None else 2 * factors.shape[1]
    keys = GpuArray(gpu, gpu.zeros(n_slots, np.int32))
    sums = GpuArray(gpu, gpu.zeros(n_slots * width, np.float64))
    for number, (name, own) in enumerate(fills.items()):
        for indices, weights, where, event in own:
            arrays, strides = hashing.address(shapes[name], indices, len(weights))
            columns = [*arrays, np.ones_like(weights, bool) if where is None else where, weights]
            tables = [strides, (number, sizes[number]), starts, keys, sums]
            if factors is None:
                outside = gpu.formula(_add, bool, columns, tables)
            else:
                outside = gpu.formula(_add_varied, bool, [*columns, event], [*tables, factors])
            if gpu.first_true(outside) is not None:
                raise IndexError(f"An entry lay outside {shapes[name]} bins.")
    # Other blocks may still be filling until the launch ends, so the keys are read by the next.
    gpu.send()
    filled_before, filled = gpu.scan(keys != 0, n_slots, with_index=True)

    def collect() -> dict[K, FilledBins]:
        slot = gpu.put(gpu.to_cupy(filled))
        position = gpu.arange(len(slot) * width)
        row = position // width
        parts = (
            filled_before.take(starts),
            keys.take(slot) - 1,
            sums.take((slot.take(row) - row) * width + position),
        )
        gpu.store_soon(*parts)
        edges, bins, flat = map(gpu.to_host, parts)
        all_sums = flat.reshape(len(bins), width // 2, 2)
        return {
            name: FilledBins(bins[first:last], all_sums[first:last])
            for name, first, last in zip(fills, edges, edges[1:], strict=False)
        }

    return collect


@device_function
def _slot(
    entry: Any, strides: hashing.Strides, histogram: Any, starts: Integers, keys: Integers
) -> int:
    """Return the slot of the entry's bin, and claim one if it has none. A key is a bin plus 1."""
    if not entry[3]:
        return _SKIPPED
    number = hashing.bin_number(strides, entry[0], entry[1], entry[2])
    if number < 0:
        return _OUTSIDE
    which, size = histogram
    first: int = starts[which]
    slots, key = starts[which + 1] - first, int32(number + 1)
    if slots == size:
        slot = first + number
        keys[slot] = key
        return slot
    slot = first + hashing.first_slot(slots, number)
    while True:
        # The swap returns what the slot really holds, where a plain read may see a stale cache.
        held = cuda.atomic.cas(keys, slot, int32(0), key)
        if held == 0 or held == key:
            return slot
        slot = slot + 1 if slot + 1 < first + slots else first


@device_function
def _add_weight(sums: Floats, row: int, weight: float) -> None:
    cuda.atomic.add(sums, 2 * row, weight)
    cuda.atomic.add(sums, 2 * row + 1, weight * weight)


@device_function
def _add(
    entry: Any, strides: Any, histogram: Any, starts: Integers, keys: Integers, sums: Floats
) -> bool:
    """Add an entry of three indices, a mask and a weight. Return whether it is out of range."""
    slot = _slot(entry, strides, histogram, starts, keys)
    if slot >= 0:
        _add_weight(sums, slot, entry[4])
    return bool(slot == _OUTSIDE)


@device_function
def _add_varied(
    entry: Any,
    strides: Any,
    histogram: Any,
    starts: Integers,
    keys: Integers,
    sums: Floats,
    factors: Floats,
) -> bool:
    """The same once for each variation. The entry ends with its event."""
    slot, variations = _slot(entry, strides, histogram, starts, keys), factors.shape[1]
    event = min(max(entry[5], 0), len(factors) - 1)
    if slot >= 0:
        for variation in range(variations):
            _add_weight(sums, slot * variations + variation, entry[4] * factors[event, variation])
    return bool(slot == _OUTSIDE)
