"""The bin of a value, on either device. Bin 0 is the underflow, and a bin holds its lower edge."""

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Array, Floats, Integers
from jetsieve.kernels.compile import cpu_kernel, formula, span
from jetsieve.kernels.launch import ForEach

_BLOCK = 256


def bin_index(edges: Floats, x: Array) -> Integers:
    """Return the bin of each of `x`, which may be on a GPU. `edges` are on the host."""
    home = device.device_of(x)
    if home.name == "cuda":
        found: Integers = home.xp.searchsorted(home.constant(edges), x, side="right")
        return found
    index = np.zeros(len(x), np.int64)
    # Padded to a power of two, the search needs no bounds check.
    padded = np.full(2 ** len(edges).bit_length(), np.nan)
    padded[: len(edges)] = edges
    _search(padded, x, index)
    return index


@cpu_kernel
def _search(edges: Floats, x: Array, index: Integers) -> None:
    # Many searches advance together, a step each, so none waits for its own last load.
    for first in range(0, len(x), _BLOCK):
        some, found = x[first : first + _BLOCK], index[first : first + _BLOCK]
        step = len(edges) // 2
        while step:
            for k in range(len(some)):
                found[k] += step * (edges[np.uint64(found[k] + step - 1)] <= some[k])
            step //= 2


def most_equal(offsets: Integers, x: Floats) -> Integers:
    """Return the size of each list's largest set of equal values. NaN equals nothing."""
    most: Integers = device.module_of(x).zeros(len(offsets) - 1, "i4")
    _most_equal_each(len(most), offsets, x, most)
    return most


@formula
def _most_equal(
    row: int, _reals: Floats, _integers: Integers, offsets: Integers, x: Floats, most: Integers
) -> None:
    for first in span(offsets[row], offsets[row + 1]):
        equal = 0
        for other in span(first, offsets[row + 1]):
            equal += x[other] == x[first]
        most[row] = max(most[row], equal)


_most_equal_each = ForEach(_most_equal, grain=100_000)
