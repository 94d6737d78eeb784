"""The background's CDF of a score at each mass and pT, as a table that is read linearly.

At each of some thresholds, the share of background below it is fitted as a smooth surface over
ln m and ln pT: a logistic regression on tensor-product B-splines, with a penalty on their curvature
that AIC chooses (distribution regression with P-splines).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage
from scipy.special import expit, logit

from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.compile import Array
from jetsieve.models.taggers.weights import weighted_quantile

_THRESHOLDS = 40
_CELLS = (64, 24)
"""The jets are summed in this many cells of ln m and ln pT."""
_SPLINES = (20, 9)
_NODES = (41, 17)
_PENALTIES = np.geomspace(1e3, 1e-2, 6)
_MAX_LOGIT = 15.0


class CdfTable(NamedTuple):
    thresholds: Array
    logits: Array
    """(thresholds, nodes in ln m, nodes in ln pT). The nodes span the ranges evenly."""
    ranges: Array
    """The lowest and highest mass, and pT."""

    def __call__(self, score: Array, mass: Array, pt: Array) -> Array:
        """The share of background below each score. Outside the table, its edge is used."""
        row = np.interp(score, self.thresholds, np.arange(len(self.thresholds)))
        places = _unit(mass, pt, self.ranges) * (np.array(self.logits.shape[1:])[:, None] - 1)
        return expit(
            ndimage.map_coordinates(
                self.logits, [row, *places], np.float64, order=1, mode="nearest"
            )
        )


def _unit(mass: Array, pt: Array, ranges: Array) -> Array:
    low, high = np.log(ranges).T[..., None]
    return ((np.log(np.stack([mass, pt]).astype(float)) - low) / (high - low)).clip(0, 1)


def _basis(places: list[Array]) -> Array:
    """The splines at all pairs of the given places in ln m and ln pT."""
    from scipy.interpolate import BSpline

    axes = []
    for x, count in zip(places, _SPLINES, strict=True):
        knots = np.arange(-3, count + 1) / (count - 3)
        axes.append(BSpline.design_matrix(x, knots, 3, extrapolate=True).toarray())
    return np.kron(*axes)


def fit_cdf(score: Array, mass: Array, pt: Array, weight: Array, ranges: Array) -> CdfTable:
    """Fit to background jets. Those outside the ranges are not used."""
    inside = (
        (mass >= ranges[0, 0])
        & (mass <= ranges[0, 1])
        & (pt >= ranges[1, 0])
        & (pt <= ranges[1, 1])
    )
    score, weight = score[inside].astype(float), weight[inside]
    reach = -logit(min(max(3 / len(score), 2e-4), 0.1))
    # Unweighted jets count too, or the rare high-pT ones could all lie beyond the last threshold.
    both = np.abs(weight) / np.abs(weight).sum() + 1 / len(weight)
    thresholds = np.unique(
        weighted_quantile(score, both, expit(np.linspace(-reach, reach, _THRESHOLDS)))
    )
    places = _unit(mass[inside], pt[inside], ranges) * np.array(_CELLS)[:, None]
    cell = np.ravel_multi_index(places.astype(int), _CELLS, mode="clip")
    size, steps = int(np.prod(_CELLS)), len(thresholds) + 1
    sums = np.bincount(
        cell * steps + bin_index(thresholds, np.nextafter(score, -np.inf)), weight, size * steps
    )
    below = np.cumsum(sums.reshape(size, steps), axis=1)
    filled = below[:, -1] > 0
    shares = (below[filled, :-1] / below[filled, -1:]).clip(0, 1)
    # Within a cell the weights matter. Between cells only the amount of evidence does.
    evidence = below[filled, -1] ** 2 / np.bincount(cell, weight**2, size)[filled]

    basis = _basis([(np.arange(count) + 0.5) / count for count in _CELLS])[filled]
    curvature = [np.diff(np.eye(count), 2, axis=0) for count in _SPLINES]
    penalty = np.kron(curvature[0].T @ curvature[0], np.eye(_SPLINES[1]))
    penalty += np.kron(np.eye(_SPLINES[0]), curvature[1].T @ curvature[1])
    surfaces = np.array([_surface(basis, share, evidence, penalty) for share in shares.T])
    logits = (surfaces @ _basis([np.linspace(0, 1, count) for count in _NODES]).T).clip(
        -_MAX_LOGIT, _MAX_LOGIT
    )
    # Surfaces fitted apart can cross where there are few jets. Sorting restores their order.
    return CdfTable(
        thresholds, np.sort(logits, axis=0).reshape(-1, *_NODES).astype(np.float32), ranges
    )


def _surface(basis: Array, share: Array, evidence: Array, penalty: Array) -> Array:
    """The spline coefficients of one threshold's logit, at the best smoothness."""
    overall = logit((evidence @ share + 0.5) / (evidence.sum() + 1))
    coefficients, best, lowest = np.zeros(basis.shape[1]), np.zeros(basis.shape[1]), np.inf
    for strength in _PENALTIES:
        # The ridge keeps the fit finite where every jet lies on one side.
        prior = strength * penalty + 1e-3 * np.eye(len(penalty))
        for _ in range(30):
            fitted = expit(overall + basis @ coefficients)
            weighted = basis * np.sqrt(evidence * fitted * (1 - fitted))[:, None]
            information = weighted.T @ weighted
            factor = linalg.cho_factor(information + prior)
            step = linalg.cho_solve(
                factor, basis.T @ (evidence * (share - fitted)) - prior @ coefficients
            )
            coefficients = coefficients + step / max(np.abs(basis @ step).max() / 2, 1)
            if step @ information @ step < 0.5:
                break
        eta = overall + basis @ coefficients
        criterion = evidence @ (np.logaddexp(0, eta) - share * eta) + np.trace(
            linalg.cho_solve(factor, information)
        )
        if criterion > lowest:
            break
        best, lowest = coefficients, criterion
    return best + overall
