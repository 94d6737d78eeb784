"""The statistical error of a map, for tests of its closure."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from jetsieve.kernels.arrays import Array, Floats
from jetsieve.models.taggers.flat_map.grid import Axis, Grid
from jetsieve.models.taggers.flat_map.table import coordinates

LEVELS = np.array([-0.8, 0.0, 0.8, 1.6, 2.3, 3.0, 3.7])
"""The cuts at which the error is kept, in standard deviations of a Gaussian."""
MODES = 40
_NAMES = ("log_mass", "log_pt", "tilt", "error_modes", "effective_jets")


def gaussian_density(x: float) -> float:
    return float(np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi))


class MapErrors(NamedTuple):
    """The fields are among a fitted `Flat`'s arrays."""

    log_mass: Floats
    log_pt: Floats
    tilt: Floats
    error_modes: Floats
    """(`LEVELS`, `MODES`, splines in mass, splines in pT): independent errors of the cut, in
    standard deviations of a Gaussian."""
    effective_jets: Floats
    """(1,): that the map was fitted on."""

    @classmethod
    def among(cls, arrays: Mapping[str, Array]) -> Self | None:
        """Return None for a map of release 0.1.0, which kept no errors."""
        return cls(*(arrays[name] for name in _NAMES)) if "error_modes" in arrays else None

    def at(self, efficiency: float, mass: Floats, pt: Floats) -> Floats:
        """Return (points, modes) independent errors of the fraction of background that passes."""
        level, tilt = -float(ndtri(efficiency)), float(self.tilt[0])
        across, up = self.error_modes.shape[2:]
        grid = Grid(Axis(self.log_mass, 1, across), Axis(self.log_pt, 1, up), tilt)
        # The covariance is interpolated between the two levels around the cut.
        parts = [np.interp(level, LEVELS, own) for own in np.eye(len(LEVELS))]
        modes = np.concatenate(
            [
                np.sqrt(x) * own.astype(float)
                for x, own in zip(parts, self.error_modes, strict=True)
                if x
            ]
        )
        local = grid.splines_at(*coordinates(mass, pt, tilt)) @ modes.reshape(len(modes), -1).T
        overall = np.sqrt(efficiency * (1 - efficiency) / self.effective_jets[0])
        return np.column_stack([local * gaussian_density(level), np.full(len(mass), overall)])
