"""The map's nodes, the cells in which jets are summed, and the splines of its surfaces."""

from typing import NamedTuple

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.models.taggers.settings import Bounds

_GROWTH = 1.1
"""Beyond a range, each step between nodes is this much longer than the one before. The map then
stays fine next to the range, and a jet of 0.01 GeV adds tens of nodes and not hundreds."""


class Resolution(NamedTuple):
    """Into how many parts a range is divided."""

    steps: int
    """Between the table's nodes."""
    cells: int
    intervals: int
    """Between the splines' knots."""


MASS, RHO, PT = Resolution(56, 64, 18), Resolution(80, 96, 26), Resolution(20, 32, 7)


class Axis(NamedTuple):
    """Cells and splines are even in the number of the node."""

    nodes: Floats
    cells: int
    splines: int

    @classmethod
    def covering(cls, bounds: Bounds, reach: Bounds, resolution: Resolution) -> "Axis":
        """Return nodes that are even within `bounds`, and go on until they hold `reach`."""
        low, high = max(bounds[0], reach[0]), min(bounds[1], reach[1])
        # No nodes are spent where there are no jets.
        bounds = (low, high) if high - low > 0.1 else bounds
        inner, step = np.linspace(*bounds, resolution.steps + 1, retstep=True)
        below = _growing_steps(bounds[0] - reach[0], float(step))
        above = _growing_steps(reach[1] - bounds[1], float(step))
        nodes = np.concatenate([inner[0] - below[::-1], inner, inner[-1] + above])
        stretch = (len(nodes) - 1) / resolution.steps
        return cls(
            nodes, round(resolution.cells * stretch), round(resolution.intervals * stretch) + 3
        )

    def _fraction(self, x: Floats) -> Floats:
        return np.interp(x, self.nodes, np.linspace(0, 1, len(self.nodes)))

    def cell_of(self, x: Floats) -> Integers:
        cell: Integers = np.minimum((self._fraction(x) * self.cells).astype(int), self.cells - 1)
        return cell

    def splines_at(self, x: Floats) -> Floats:
        """Return the (points, splines) values of the cubic B-splines."""
        positions = self._fraction(x) * (self.splines - 3)
        distance = abs(positions[:, None] - np.arange(-1, self.splines - 1))
        values: Floats = np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3
        return values / 6

    def spline_centres(self) -> Floats:
        intervals = self.splines - 3
        positions = np.linspace(0, 1, len(self.nodes))
        inner = np.interp(np.arange(intervals + 1) / intervals, positions, self.nodes)
        return np.concatenate([[2 * inner[0] - inner[1]], inner, [2 * inner[-1] - inner[-2]]])


def _growing_steps(distance: float, step: float) -> Floats:
    """Return the distances of further nodes from a range's end. The last reaches `distance`."""
    # Single precision may have rounded a jet at the range's end past it.
    if distance < 1e-6:
        return np.empty(0)
    count = np.ceil(np.log1p(distance / step * (_GROWTH - 1)) / np.log(_GROWTH))
    distances: Floats = step * np.cumsum(_GROWTH ** np.arange(count))
    return distances


class Grid(NamedTuple):
    mass: Axis
    """In ln m - `tilt` × ln pT."""
    pt: Axis
    """In ln pT."""
    tilt: float

    @property
    def shape(self) -> tuple[int, int]:
        """Of the cells."""
        return self.mass.cells, self.pt.cells

    def cell_of(self, x: Floats, y: Floats) -> Integers:
        return self.mass.cell_of(x) * self.pt.cells + self.pt.cell_of(y)

    def splines_at(self, x: Floats, y: Floats) -> Floats:
        """Return the (points, splines) products of both axes' splines."""
        products = self.mass.splines_at(x)[:, :, None] * self.pt.splines_at(y)[:, None, :]
        return products.reshape(len(x), -1)

    def nodes(self) -> tuple[Floats, Floats]:
        x, y = np.meshgrid(self.mass.nodes, self.pt.nodes, indexing="ij")
        return x.ravel(), y.ravel()

    def spline_centres(self) -> tuple[Floats, Floats]:
        """Return each spline's ln m and ln pT."""
        x, y = np.meshgrid(self.mass.spline_centres(), self.pt.spline_centres(), indexing="ij")
        return (x + self.tilt * y).ravel(), y.ravel()
