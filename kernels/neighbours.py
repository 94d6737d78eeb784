"""Regression on the k nearest of a few fixed points in a plane, on either device."""

import math
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.jagged import offsets_from
from jetsieve.kernels.launch import ForEach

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
        lists = [*tree.query_ball_point(centres, reach), range(len(points))]
        offsets = offsets_from(np.array([len(near) for near in lists]))
        index = np.fromiter((point for near in lists for point in near), np.int64)
        return cls(k, tuple(corner.tolist()), tuple(side.tolist()), offsets, points[index])

    def regress(self, x: Floats, y: Floats) -> tuple[Floats, Mask]:
        """Return the mean value of each place's k nearest, weighted by inverse distance.

        `x` and `y` are float64, and decide the device. The mask marks the places for which a
        further point is as near as the k-th. All that tie are then used.
        """
        here = device.device_of(x)
        mean, tied = here.xp.empty(len(x)), here.xp.empty(len(x), bool)
        lists = here.constant(self.offsets), here.constant(self.candidates)
        grid = (*self.corner, *self.side)
        _regress_each(len(x), x, y, grid, lists, (mean, tied), reals=(1, self.k))
        return mean, tied


@formula
def _square_of(x: float, y: float, grid: tuple[float, float, float, float]) -> int:
    across, up = (x - grid[0]) / grid[2], (y - grid[1]) / grid[3]
    if 0 <= across < _SQUARES and 0 <= up < _SQUARES:
        return int(across) * _SQUARES + int(up)
    return _SQUARES * _SQUARES


@formula
def _regress(
    place: int,
    reals: Floats,
    _i: Integers,
    xs: Floats,
    ys: Floats,
    grid: tuple[float, float, float, float],
    lists: tuple[Integers, Floats],
    out: tuple[Floats, Mask],
) -> None:
    offsets, candidates = lists
    x, y, k = xs[place], ys[place], reals.shape[1]
    square = _square_of(x, y, grid)
    # The k least squared distances are kept in rising order, with no branch on their values.
    for rank in span(0, k):
        reals[0, rank] = math.inf
    for row in span(offsets[square], offsets[square + 1]):
        dx, dy = candidates[row, 0] - x, candidates[row, 1] - y
        carried = dx * dx + dy * dy
        for rank in span(0, k):
            held = reals[0, rank]
            reals[0, rank] = held if held < carried else carried
            carried = held if held > carried else carried
    farthest = reals[0, k - 1] * _TIE
    used, weights, total = 0, 0.0, 0.0
    for row in span(offsets[square], offsets[square + 1]):
        dx, dy = candidates[row, 0] - x, candidates[row, 1] - y
        squared = dx * dx + dy * dy
        is_near = squared <= farthest
        weight = is_near / max(math.sqrt(squared), LEAST_DISTANCE)
        used += is_near
        weights += weight
        total += weight * candidates[row, 2]
    out[0][place] = total / weights
    out[1][place] = used > k


_regress_each = ForEach(_regress, grain=50_000)
