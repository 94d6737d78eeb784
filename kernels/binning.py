"""Histogram filling that works where the data is."""

from collections.abc import Sequence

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


def accumulate(cells: Array, weight: Array, bins: Sequence[Array], where: Array = None) -> None:
    """Add each weight and its square to (…, 2) sums, `where` that is true.

    `bins` has an entry for each axis: one index for all weights, or at most three arrays of them.
    """
    xp = device.module_of(cells)
    arrays = [index.astype(np.int64, copy=False) for index in bins if not isinstance(index, int)]
    part = cells[tuple(slice(None) if not isinstance(index, int) else index for index in bins)]
    if xp is np:
        part = part.reshape(*part.shape[:-1], *[1] * (3 - len(arrays)), 2, copy=False)
        padding = [np.zeros(len(weight), np.int64)] * (3 - len(arrays))
        _accumulate(
            part, weight, np.ones(len(weight), bool) if where is None else where, *arrays, *padding
        )
        return
    if where is not None:
        weight, *arrays = (xp.where(where, x, 0) for x in (weight, *arrays))
    # The indices that are the same for all stay in: CuPy adds only into a whole array.
    given = iter(arrays)
    index = tuple(next(given) if not isinstance(x, int) else xp.full(len(weight), x) for x in bins)
    xp.add.at(cells, index, xp.stack([weight, weight * weight], axis=1))


@cpu_kernel
def _accumulate(cells: Array, weight: Array, where: Array, a: Array, b: Array, c: Array) -> None:
    for k in range(len(weight)):
        if where[k]:
            cell = cells[np.uint64(a[k]), np.uint64(b[k]), np.uint64(c[k])]
            cell[0] += weight[k]
            cell[1] += weight[k] * weight[k]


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
