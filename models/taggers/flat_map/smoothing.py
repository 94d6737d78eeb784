"""Smooth surfaces over mass and pT, by Gaussian-process regression on splines.

No smoothness is chosen. Every combination of the lengths and heights below is fitted, and the fits
are averaged by their marginal likelihoods. So a surface has only the detail that the jets support.
"""

import itertools
from typing import NamedTuple

import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.models.taggers.flat_map.grid import Grid

_LENGTHS_IN_MASS = (0.12, 0.25, 0.5, 1, 2)
_LENGTHS_IN_PT = (0.7, 2, 6)
"""Of the surface's features, in the logarithm."""
_TILTS = (0, 1)
"""A feature may stay at one mass, or at one ρ."""
_HEIGHTS = np.geomspace(0.002, 5, 24)
"""In standard deviations of one jet."""


class Surface(NamedTuple):
    coefficients: Floats
    """Of the splines."""
    prior: Floats
    """(shapes,): each shape's part in the variance before the fit."""
    learnt: Floats
    """(shapes, modes): how much of each mode's variance the fit has removed."""


class Smoother:
    """All surfaces share the cells and their errors, so the linear algebra is done once.

    Args:
        grid: Has the splines.
        splines: (cells, splines), at each cell's centre of gravity.
        jets: (cells,) effective numbers of jets.
    """

    def __init__(self, grid: Grid, splines: Floats, jets: Floats) -> None:
        self._splines, self._jets = splines, jets
        self._information = (splines.T * jets) @ splines
        strengths, directions = np.linalg.eigh(self._information)
        measured = strengths > 1e-9 * strengths.max()
        root = directions[:, measured] * np.sqrt(strengths[measured])
        whitening = (directions[:, measured] / np.sqrt(strengths[measured])).T

        log_mass, log_pt = (x[:, None] - x for x in grid.spline_centres())
        self._priors = np.array(
            [
                # A rational quadratic kernel, which allows several scales at once.
                1 / (1 + ((log_mass - tilt * log_pt) / across) ** 2 / 2 + (log_pt / up) ** 2 / 2)
                for tilt, across, up in itertools.product(_TILTS, _LENGTHS_IN_MASS, _LENGTHS_IN_PT)
            ]
        )
        variances, modes = np.linalg.eigh(root.T @ self._priors @ root)
        self._to_modes = modes.transpose(0, 2, 1) @ whitening
        self._from_modes = self._priors @ root @ modes
        # (heights, shapes, modes): the variance of the signal plus that of the noise, which is 1.
        self._totals = 1 + _HEIGHTS[:, None, None] ** 2 * variances.clip(0)
        self._log_determinants = np.log(self._totals).sum(axis=2)

    def fit(self, sums: Floats, deviation: float) -> Surface:
        """Fit to each cell's sum over its effective jets, each of which has that `deviation`."""
        mean = sums.sum() / self._jets.sum()
        amplitudes = self._to_modes @ (self._splines.T @ (sums - mean * self._jets)) / deviation
        log_likelihood = -0.5 * (self._log_determinants + (amplitudes**2 / self._totals).sum(2))
        weights = np.exp(log_likelihood - log_likelihood.max())
        variances = _HEIGHTS[:, None] ** 2 * weights / weights.sum()
        gains = variances[:, :, None] / self._totals
        coefficients = np.einsum("sck,sk->c", self._from_modes, gains.sum(axis=0) * amplitudes)
        return Surface(
            # The splines add up to 1 everywhere.
            coefficients * deviation + mean,
            variances.sum(axis=0) * deviation**2,
            np.tensordot(_HEIGHTS**2, gains, 1) * deviation**2,
        )

    def error_modes(self, parts: list[tuple[float, Surface]], count: int) -> Floats:
        """Return (count, splines) independent errors of a sum of surfaces, each times a factor.

        They leave out the error of the mean over all jets.
        """
        prior = sum(factor**2 * surface.prior for factor, surface in parts)
        learnt = sum(factor**2 * surface.learnt for factor, surface in parts)
        covariance = np.tensordot(prior, self._priors, 1)
        covariance -= np.einsum(
            "sak,sk,sbk->ab", self._from_modes, learnt, self._from_modes, optimize=True
        )
        variances, directions = np.linalg.eigh(covariance)
        modes = directions * np.sqrt(variances.clip(0))
        modes -= (self._jets @ self._splines) @ modes / self._jets.sum()
        # Those that matter most for the jets come first.
        rotation = np.linalg.eigh(modes.T @ self._information @ modes)[1][:, ::-1]
        largest: Floats = (modes @ rotation[:, :count]).T
        return largest
