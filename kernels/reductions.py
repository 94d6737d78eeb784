"""Sums, maxima and counts within each list, on either device."""

import math

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.launch import Elementwise, ForEach


def sum_in_lists(offsets: Integers, values: Floats) -> Floats:
    """Return the sum of each list, in float64."""
    sums: Floats = np.empty_like(offsets, np.float64, shape=len(offsets) - 1)
    _sum_each(offsets, values, sums)
    return sums


@formula
def _sum(
    row: int, _reals: Floats, _integers: Integers, offsets: Integers, values: Floats, sums: Floats
) -> None:
    total = 0.0
    for element in span(offsets[row], offsets[row + 1]):
        total += np.float64(values[element])
    sums[row] = total


def highest_in_lists(offsets: Integers, key: Floats) -> Integers:
    """Return the index of the first element with each list's highest key, or -1 if it is empty."""
    index = np.empty_like(offsets, shape=len(offsets) - 1)
    _highest_each(offsets, key, index)
    return index


@formula
def _highest(
    row: int, _reals: Floats, _integers: Integers, offsets: Integers, key: Floats, index: Integers
) -> None:
    start, stop = offsets[row], offsets[row + 1]
    if start == stop:
        index[row] = -1
        return
    best, highest = start, key[start]
    for element in range(start + 1, stop):
        best, highest = (element, key[element]) if key[element] > highest else (best, highest)
    index[row] = best


def count_equal(offsets: Integers, x: Floats) -> tuple[Integers, Integers]:
    """Count equal values within each list. NaN equals nothing.

    Returns:
        For each element, how many from there on equal it; and the most of that in each list.
    """
    equal: Integers = np.empty_like(x, np.int32)
    most: Integers = np.empty_like(offsets, np.int32, shape=len(offsets) - 1)
    _count_each(offsets, x, equal, most)
    return equal, most


@formula
def _count_equal(
    row: int,
    _reals: Floats,
    _integers: Integers,
    offsets: Integers,
    x: Floats,
    equal: Integers,
    most: Integers,
) -> None:
    highest = 0
    for first in span(offsets[row], offsets[row + 1]):
        count = 0
        for other in span(first, offsets[row + 1]):
            count += x[other] == x[first]
        equal[first], highest = count, max(highest, count)
    most[row] = highest


_count_each = ForEach(_count_equal, grain=100_000)
_sum_each, _highest_each = ForEach(_sum, grain=200_000), ForEach(_highest, grain=200_000)


def nth_highest(offsets: Integers, values: Floats, n: int) -> Floats:
    """Return each list's n-th highest value in float64, or -inf if it has fewer. NaN is none."""
    return _nth_highest_each([offsets[:-1], offsets[1:]], values, n)


@formula
def _nth_highest(entry: tuple[int, int], values: Floats, n: int) -> float:
    start, stop, best = max(entry[0], 0), min(entry[1], len(values)), -math.inf
    for element in range(start, stop):
        as_high = 0
        for other in span(start, stop):
            as_high += values[other] >= values[element]
        best = max(best, values[element]) if as_high >= n else best
    return best


def nth_of_one_kind(offsets: Integers, kind: Floats, values: Floats, n: int) -> Floats:
    """Return, in float64, the value of the first element that is the n-th of its kind in a list.

    Without one it is -inf. NaN is of no kind.
    """
    return _nth_of_kind_each([offsets[:-1], offsets[1:]], kind, values, n)


@formula
def _nth_of_kind(entry: tuple[int, int], kind: Floats, values: Floats, n: int) -> float:
    start, stop = max(entry[0], 0), min(entry[1], len(values))
    for element in range(start + n - 1, stop):
        alike = 0
        for other in span(start, element + 1):
            alike += kind[other] == kind[element]
        if alike >= n:
            return np.float64(values[element])
    return -math.inf


_nth_highest_each = Elementwise(_nth_highest, np.float64, is_costly=True)
_nth_of_kind_each = Elementwise(_nth_of_kind, np.float64, is_costly=True)
