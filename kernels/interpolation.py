"""Read fitted tables linearly, on either device."""

import numpy as np
from numba import uint64

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.launch import Elementwise
from jetsieve.kernels.special import logistic

Triple = tuple[Floats, Floats, Floats]


def logistic_of_table(points: Triple, nodes: Triple, logits: Floats) -> Floats:
    """Interpolate a three-dimensional table of logits, and return the probabilities as float32.

    Args:
        points: The three float64 coordinates of each point. Outside the table, its edge is used.
        nodes: The rising float64 positions of the table's nodes along each axis.
        logits: The table, in float32.
    """
    return logistic(_logit_each(points, logits, *nodes)).astype(np.float32)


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
def _between(low: float, high: float, fraction: float) -> float:
    return (1.0 - fraction) * low + fraction * high


@formula
def _logit(
    point: tuple[float, float, float], logits: Floats, first: Floats, second: Floats, third: Floats
) -> float:
    i, u = _locate(first, point[0])
    j, v = _locate(second, point[1])
    k, w = _locate(third, point[2])
    lower = _between(
        _between(logits[i, j, k], logits[i, j, k + 1], w),
        _between(logits[i, j + 1, k], logits[i, j + 1, k + 1], w),
        v,
    )
    upper = _between(
        _between(logits[i + 1, j, k], logits[i + 1, j, k + 1], w),
        _between(logits[i + 1, j + 1, k], logits[i + 1, j + 1, k + 1], w),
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
def _whole_part(x: float, highest: int) -> int:
    """Round down into [0, highest]. NaN gives 0, so that it indexes nothing out of bounds."""
    x = x if x > 0.0 else 0.0
    return int(x if x < highest else float(highest))


@formula
def _along_rows(point: tuple[float, float], table: Floats) -> float:
    row = _whole_part(point[0], table.shape[0] - 1)
    column = _whole_part(point[1], table.shape[1] - 2)
    beyond = point[1] - column
    fraction = min(max(beyond, 0.0), 1.0)
    return _between(table[row, column], table[row, column + 1], fraction) + beyond - fraction


_logit_each = Elementwise(_logit, np.float64, is_costly=True, grain=50_000)
_along_rows_each = Elementwise(_along_rows, np.float64)
