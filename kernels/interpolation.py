"""Read fitted tables linearly, on either device."""

import math

from numba import uint64

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.launch import ForEach

Triple = tuple[Floats, Floats, Floats]


def logistic_of_table(points: Triple, nodes: Triple, logits: Floats) -> Floats:
    """Interpolate a three-dimensional table of logits, and return the probabilities as float32.

    Args:
        points: The three float64 coordinates of each point. Outside the table, its edge is used.
        nodes: The rising float64 positions of the table's nodes along each axis.
        logits: The table, in float32.
    """
    out: Floats = device.module_of(logits).empty(len(points[0]), "f4")
    _logistic_each(len(out), logits, points, nodes, out)
    return out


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
def _logistic(
    point: int, _r: Floats, _i: Floats, logits: Floats, points: Triple, nodes: Triple, out: Floats
) -> None:
    i, u = _locate(nodes[0], points[0][point])
    j, v = _locate(nodes[1], points[1][point])
    k, w = _locate(nodes[2], points[2][point])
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
    out[point] = 1.0 / (1.0 + math.exp(-_between(lower, upper, u)))


def along_rows(table: Floats, rows: Floats, places: Floats) -> Floats:
    """Read one row of a table for each point, linearly between its columns.

    Args:
        table: (rows, columns), in float32.
        rows: Each point's row, in float64. It is rounded down, and to the nearest that exists.
        places: Each point's column, in float64. Beyond a row's ends, the result keeps the
            point's distance from the end.
    """
    out: Floats = device.module_of(table).empty(len(places))
    _along_rows_each(len(out), table, rows, places, out)
    return out


@formula
def _whole_part(x: float, highest: int) -> int:
    """Round down into [0, highest]. NaN gives 0, so that it indexes nothing out of bounds."""
    x = x if x > 0.0 else 0.0
    return int(x if x < highest else float(highest))


@formula
def _along_rows(
    point: int, _r: Floats, _i: Floats, table: Floats, rows: Floats, places: Floats, out: Floats
) -> None:
    row = _whole_part(rows[point], table.shape[0] - 1)
    column = _whole_part(places[point], table.shape[1] - 2)
    beyond = places[point] - column
    fraction = min(max(beyond, 0.0), 1.0)
    out[point] = _between(table[row, column], table[row, column + 1], fraction) + beyond - fraction


_logistic_each = ForEach(_logistic, grain=50_000)
_along_rows_each = ForEach(_along_rows, grain=500_000)
