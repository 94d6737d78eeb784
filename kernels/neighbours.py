"""Regression on the k nearest of a few fixed points in a plane, on either device."""

import math
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.device import device_of
from jetsieve.kernels.jagged import offsets_from
from jetsieve.kernels.launch import Elementwise

LEAST_DISTANCE = 1e-12
_SQUARES = 128
"""Along each side of the grid."""
_MARGIN = 0.3
"""The grid reaches this fraction of the points' extent beyond them."""
_TIE = 1 + 1e-9
"""Squared distances within this factor may be ordered either way by rounding."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Points with values, and for each square of a grid those that can be near a place in it.

    A place then looks at about ten points, where a tree would branch unpredictably.
    """

    k: int
    corner: tuple[float, float]
    side: tuple[float, float]
    """Of a square."""
    offsets: Integers
    """Each square's rows of `candidates`. One more list, for outside the grid, holds all points."""
    candidates: Floats
    """(rows, 3): x, y and value."""

    @classmethod
    def of(cls, points: Floats, k: int) -> "Neighbours":
        """Index (points, 3) rows of x, y and value, of which there are at least k."""
        from scipy.spatial import KDTree

        low, high = points[:, :2].min(axis=0), points[:, :2].max(axis=0)
        margin = _MARGIN * max((high - low).max(), LEAST_DISTANCE)
        corner, side = low - margin, (high - low + 2 * margin) / _SQUARES
        centres = corner + side * (np.indices((_SQUARES, _SQUARES)).reshape(2, -1).T + 0.5)
        tree = KDTree(points[:, :2])
        # From the centre to any place in a square, no distance changes by over half a diagonal.
        reach = (tree.query(centres, [k])[0][:, 0] + np.hypot(*side)) * _TIE
        lists = [*tree.query_ball_point(centres, reach, return_sorted=True), range(len(points))]
        offsets = offsets_from(np.array([len(near) for near in lists]))
        index = np.fromiter((point for near in lists for point in near), np.int64)
        return cls(k, tuple(corner.tolist()), tuple(side.tolist()), offsets, points[index])

    def regress(self, x: Floats, y: Floats, ties_as_nan: bool = False) -> Floats:
        """Return the mean value of each place's k nearest, weighted by inverse distance.

        Args:
            x: Of the places, in float64. It decides the device.
            y: The same.
            ties_as_nan: Give NaN where a further point is as near as the k-th. Otherwise the
                earlier point is taken.
        """
        here, grid = device_of(x), (*self.corner, *self.side)
        lists = here.constant(self.offsets), here.constant(self.candidates)
        return _regress_each([x, y], grid, *lists, self.k, ties_as_nan)


@formula
def _square_of(x: float, y: float, grid: tuple[float, float, float, float]) -> int:
    across, up = (x - grid[0]) / grid[2], (y - grid[1]) / grid[3]
    if 0 <= across < _SQUARES and 0 <= up < _SQUARES:
        return int(across) * _SQUARES + int(up)
    return _SQUARES * _SQUARES


@formula
def _regress(
    position: tuple[float, float],
    grid: tuple[float, float, float, float],
    offsets: Integers,
    candidates: Floats,
    k: int,
    ties_as_nan: bool,
) -> float:
    x, y = position
    square = _square_of(x, y, grid)
    last, last_row = -1.0, np.uint64(0)
    weights = total = 0.0
    # Each round finds the nearest point after the last one, with no branch on the distances.
    for rank in range(k + ties_as_nan):
        least, nearest = math.inf, np.uint64(0)
        for row in span(offsets[square], offsets[square + 1]):
            dx, dy = candidates[row, 0] - x, candidates[row, 1] - y
            squared = dx * dx + dy * dy
            is_next = (squared < least) & (
                (squared > last) | ((squared == last) & (row > last_row))
            )
            least, nearest = (squared, np.uint64(row)) if is_next else (least, nearest)
        if rank == k:
            return math.nan if least <= last * _TIE else total / weights
        weight = 1 / max(math.sqrt(least), LEAST_DISTANCE)
        weights += weight
        total += weight * candidates[nearest, 2]
        last, last_row = least, nearest
    return total / weights


_regress_each = Elementwise(_regress, np.float64, is_costly=True, grain=50_000)
