"""Histogram filling that works where the data is."""

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.compile import Array, cpu_kernel, formula, span
from jetsieve.kernels.launch import ForEach

_BLOCK = 256


def bin_index(edges: Array, x: Array) -> Array:
    """Return each value's bin: 0 is the underflow, and a bin includes its lower edge."""
    xp = device.module_of(x)
    if xp is not np:
        return xp.searchsorted(xp.asarray(edges), x, side="right")
    index = np.zeros(len(x), np.int64)
    # Padded to a power of two, the search needs no bounds check.
    padded = np.full(2 ** len(edges).bit_length(), np.nan)
    padded[: len(edges)] = edges
    _search(padded, x, index)
    return index


@cpu_kernel
def _search(edges: Array, x: Array, index: Array) -> None:
    # Many searches advance together, a step each, so none waits for its own last load.
    for first in range(0, len(x), _BLOCK):
        some, found = x[first : first + _BLOCK], index[first : first + _BLOCK]
        step = len(edges) // 2
        while step:
            for k in range(len(some)):
                found[k] += step * (edges[np.uint64(found[k] + step - 1)] <= some[k])
            step //= 2


def accumulate(cells: Array, index: Array, weight: Array) -> None:
    """Add each weight and its square to the (cells, 2) sums. A negative index is left out."""
    xp = device.module_of(cells)
    if xp is np:
        _accumulate(cells, index, weight)
        return
    weight = xp.where(index < 0, 0.0, weight)
    xp.add.at(cells, xp.maximum(index, 0), xp.stack([weight, weight * weight], axis=1))


@cpu_kernel
def _accumulate(cells: Array, index: Array, weight: Array) -> None:
    for k in range(len(index)):
        if index[k] >= 0:
            cells[np.uint64(index[k]), 0] += weight[k]
            cells[np.uint64(index[k]), 1] += weight[k] * weight[k]


def most_equal(offsets: Array, x: Array) -> Array:
    """Return the size of each list's largest set of equal values. NaN equals nothing."""
    most = device.module_of(x).zeros(len(offsets) - 1, "i4")
    _most_equal_each(len(most), offsets, x, most)
    return most


@formula
def _most_equal(row: int, _r: Array, _i: Array, offsets: Array, x: Array, most: Array) -> None:
    for first in span(offsets[row], offsets[row + 1]):
        equal = 0
        for other in span(first, offsets[row + 1]):
            equal += x[other] == x[first]
        most[row] = max(most[row], equal)


_most_equal_each = ForEach(_most_equal, grain=100_000)
