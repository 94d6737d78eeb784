"""Read fitted tables linearly, on either device."""

import numpy as np
from numba import uint64

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.launch import Elementwise


def piecewise_linear(x: Floats, nodes: Floats, values: Floats) -> Floats:
    """Return `np.interp(x, nodes, values)` in float64. NaN gives NaN."""
    return _piecewise_each([x if x.dtype == np.float32 else x.astype(float)], nodes, values)


def trilinear(
    points: tuple[Floats, Floats, Floats], nodes: tuple[Floats, Floats], table: Floats
) -> Floats:
    """Interpolate a three-dimensional table. Outside it, its edge is used.

    Args:
        points: The three float64 coordinates of each point. The first counts the table's rows.
        nodes: The rising float64 positions of the table's nodes along the other two axes.
        table: In float32.
    """
    return _trilinear_each(points, table, *nodes)


@formula
def _locate(nodes: Floats, x: float) -> tuple[int, float]:
    """Return the node below x, and the fraction of the way to the next. NaN gives NaN."""
    # Counting a few dozen nodes takes no branch on x, and beats a binary search that mispredicts.
    count = 0
    for node in span(1, len(nodes) - 1):
        count += nodes[node] <= x
    below = uint64(count)
    above = uint64(count + 1)
    fraction = (x - nodes[below]) / (nodes[above] - nodes[below])
    fraction = 0.0 if fraction < 0.0 else fraction
    return count, 1.0 if fraction > 1.0 else fraction


@formula
def _whole_part(x: float, highest: int) -> int:
    """Round down into [0, highest]. NaN gives 0, so that it indexes nothing out of bounds."""
    x = x if x > 0.0 else 0.0
    return int(x if x < highest else float(highest))


@formula
def _between(low: float, high: float, fraction: float) -> float:
    return (1.0 - fraction) * low + fraction * high


@formula
def _piecewise(point: tuple[float], nodes: Floats, values: Floats) -> float:
    x = np.float64(point[0])
    # The steps of this search do not depend on x, so a CPU has no branch to mispredict.
    below, left = uint64(0), uint64(len(nodes) - 1)
    while left > uint64(1):
        half = left >> uint64(1)
        below += half * uint64(nodes[below + half] <= x)
        left -= half
    above = below + uint64(1)
    fraction = (x - nodes[below]) / (nodes[above] - nodes[below])
    fraction = 0.0 if fraction < 0.0 else fraction
    return _between(values[below], values[above], 1.0 if fraction > 1.0 else fraction)


@formula
def _trilinear(
    point: tuple[float, float, float], table: Floats, second: Floats, third: Floats
) -> float:
    i = _whole_part(point[0], table.shape[0] - 2)
    u = point[0] - i
    j, v = _locate(second, point[1])
    k, w = _locate(third, point[2])
    lower = _between(
        _between(table[i, j, k], table[i, j, k + 1], w),
        _between(table[i, j + 1, k], table[i, j + 1, k + 1], w),
        v,
    )
    upper = _between(
        _between(table[i + 1, j, k], table[i + 1, j, k + 1], w),
        _between(table[i + 1, j + 1, k], table[i + 1, j + 1, k + 1], w),
        v,
    )
    return _between(lower, upper, u)


def along_rows(table: Floats, rows: Floats, places: Floats) -> Floats:
    """Read one row of a table for each point, linearly between its columns.

    Args:
        table: (rows, columns), in float32.
        rows: Each point's row, in float64. It is rounded down, and to the nearest that exists.
        places: Each point's column, in float64. Beyond a row's ends, the result keeps the
            point's distance from the end.
    """
    return _along_rows_each([rows, places], table)


@formula
def _along_rows(point: tuple[float, float], table: Floats) -> float:
    row = _whole_part(point[0], table.shape[0] - 1)
    column = _whole_part(point[1], table.shape[1] - 2)
    beyond = point[1] - column
    fraction = min(max(beyond, 0.0), 1.0)
    return _between(table[row, column], table[row, column + 1], fraction) + beyond - fraction


_piecewise_each = Elementwise(_piecewise, np.float64, grain=100_000)
_trilinear_each = Elementwise(_trilinear, np.float64, is_costly=True, grain=50_000)
_along_rows_each = Elementwise(_along_rows, np.float64)
