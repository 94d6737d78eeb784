"""The bin of a value, on either device.

Bin 0 is the underflow, which also takes NaN. A bin holds its lower edge.
"""

import functools

import numpy as np

from jetsieve.kernels.arrays import Array, Floats, Integers
from jetsieve.kernels.compile import formula
from jetsieve.kernels.device import device_of
from jetsieve.kernels.launch import Elementwise

_GUIDE_BITS = 16
"""The leading bits of a float32, by which a value's bin is first looked up."""
_SHIFT = 32 - _GUIDE_BITS


def bin_index(edges: Floats, x: Array) -> Integers:
    """Return the bin of each of `x`, which may be on a GPU. `edges` are on the host."""
    here = device_of(x)
    tables = _guided(np.asarray(edges, np.float64).tobytes())
    values = x if x.dtype == np.float32 else x.astype(np.float64, copy=False)
    return _each_value([values], *map(here.constant, tables))


@functools.lru_cache(maxsize=256)
def _guided(edge_bytes: bytes) -> tuple[Floats, Integers]:
    """Return the edges, and the bins at which each small range of floats starts and ends.

    Most ranges lie within one bin, and the others need a search of a step or two.
    """
    edges = np.frombuffer(edge_bytes)
    first = np.arange(2**_GUIDE_BITS, dtype=np.uint32) << _SHIFT
    start, end = first.view(np.float32), (first + (2**_SHIFT - 1)).view(np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        end = np.where(np.isnan(end), start, end)
        # A float64 may have been rounded into the range.
        low = np.nextafter(np.minimum(start, end), -np.inf).astype(np.float64)
        high = np.nextafter(np.maximum(start, end), np.inf).astype(np.float64)
    guide = np.stack([np.searchsorted(edges, x, side="right") for x in (low, high)], axis=1)
    guide[np.isnan(start)] = 0
    return np.append(edges, np.inf), guide.astype(np.uint32)


@formula
def _bin_of(entry: tuple[float], edges: Floats, guide: Integers) -> int:
    x = entry[0]
    row = np.uint64(np.float32(x).view(np.uint32) >> _SHIFT)
    low, high = np.uint64(guide[row, 0]), np.uint64(guide[row, 1])
    while high > low + np.uint64(1):
        middle = (low + high) >> np.uint64(1)
        is_above = edges[middle] <= x
        low, high = (middle + np.uint64(1), high) if is_above else (low, middle)
    index: int = np.int64(low) + ((edges[low] <= x) & (low < high))
    return index


_each_value = Elementwise(_bin_of, np.int64)
