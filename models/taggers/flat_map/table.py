"""The fitted map, as a table that is read linearly."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.device import device_of
from jetsieve.kernels.interpolation import piecewise_linear, trilinear
from jetsieve.kernels.special import logistic

ROWS = 44
BEND = 0.016
"""With this, the table's values are nearly in proportion to a Gaussian's quantiles."""
_SLICES_IN_A_UNIT = 1009.37
"""Of the column that deals out the folds. It is odd, since NanoAOD rounds to powers of two."""


class MapTable(NamedTuple):
    thresholds: Floats
    """Scores, rising towards signal."""
    rows: Floats
    """For each threshold, its position among the rows of `logits`."""
    logits: Floats
    """(folds × rows, nodes in mass, nodes in pT), in float32.

    Of a value v, the fraction of background below has the logit v + `bend` × v³. Most scores are
    nearly Gaussian, so v is nearly linear between the rows.
    """
    log_mass: Floats
    """The nodes in ln m - `tilt` × ln pT, with both in GeV."""
    log_pt: Floats
    """The nodes in ln pT."""
    bend: Floats
    """(1,)."""
    tilt: Floats
    """(1,): 0 for a map in mass, and 1 for one in ρ."""

    def __call__(
        self, score: Floats, mass: Floats, pt: Floats, fold: Integers | None = None
    ) -> Floats:
        """Return the fraction of background below each score. Beyond the table, its edge holds."""
        here = device_of(score)
        row = piecewise_linear(score, here.constant(self.thresholds), here.constant(self.rows))
        if fold is not None:
            row = row + fold * ROWS
        nodes = here.constant(self.log_mass), here.constant(self.log_pt)
        position = coordinates(mass, pt, float(self.tilt[0]))
        value = trilinear((row, *position), nodes, here.constant(self.logits))
        return logistic(value * (1 + float(self.bend[0]) * value * value)).astype(np.float32)

    def cut(self, efficiency: float, mass: Floats, pt: float) -> Floats:
        """Return the score that keeps this fraction of the background, in the first fold."""
        cuts = []
        for one in mass:
            position = (np.full(len(self.thresholds), x) for x in (one, pt))
            cuts.append(
                np.interp(1 - efficiency, self(self.thresholds, *position), self.thresholds)
            )
        return np.array(cuts)


def coordinates(mass: Floats, pt: Floats, tilt: float) -> tuple[Floats, Floats]:
    """Return the jets' places along the map's two axes."""
    log_mass, log_pt = np.log(mass, dtype=float), np.log(pt, dtype=float)
    return (log_mass - tilt * log_pt if tilt else log_mass), log_pt


def fold_of(column: Floats, folds: int) -> Integers:
    """Deal jets to the folds by thin slices of a column, on either device."""
    slices: Integers = (abs(column.astype(float)) * _SLICES_IN_A_UNIT).astype(np.int64)
    return slices - slices // folds * folds


def to_table_values(normal: Floats) -> Floats:
    """Return what the table holds for quantiles that are given in standard deviations."""
    # Beyond this, single precision could not tell the fraction from 1.
    normal = normal.clip(-5.2, 5.2)
    values = np.linspace(-9, 9, 3601)
    logits: Floats = log_ndtr(normal) - log_ndtr(-normal)
    return np.interp(logits, values + BEND * values**3, values)
