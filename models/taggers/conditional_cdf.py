"""The background's CDF of a score at each mass and pT, as a table that is read linearly.

At each of some thresholds, the fraction of background below it is fitted as a smooth surface over
ln m and ln pT: a logistic regression on tensor-product B-splines, with a penalty on their curvature
that AIC chooses (distribution regression with P-splines).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit, logit

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.device import device_of
from jetsieve.kernels.interpolation import logistic_of_table
from jetsieve.models.taggers.settings import Bounds
from jetsieve.models.taggers.weights import weighted_quantile

_THRESHOLDS = 40
_PENALTIES = np.geomspace(1e3, 1e-2, 6)
_MAX_LOGIT = 15.0
_GROWTH = 1.1
"""Beyond a range, each step between nodes is this much longer than the one before. The map then
stays fine next to the range, and a jet of 0.01 GeV adds tens of nodes and not hundreds."""


class _Resolution(NamedTuple):
    """Into how many parts the range of mass, or of pT, is divided."""

    steps: int
    """Between the table's nodes."""
    cells: int
    """In which the jets are summed."""
    intervals: int
    """Between the splines' knots."""


_MASS, _PT = _Resolution(40, 64, 17), _Resolution(16, 24, 6)


class CdfTable(NamedTuple):
    thresholds: Floats
    logits: Floats
    """(thresholds, nodes in mass, nodes in pT), in float32."""
    log_mass: Floats
    """The nodes in ln(m / GeV)."""
    log_pt: Floats
    """The nodes in ln(pT / GeV)."""

    @property
    def nodes(self) -> tuple[Floats, Floats, Floats]:
        return self.thresholds, self.log_mass, self.log_pt

    def __call__(self, score: Floats, mass: Floats, pt: Floats) -> Floats:
        """The fraction of background below each score. Outside the table, its edge is used."""
        here = device_of(score)
        points = score.astype(float), np.log(mass, dtype=float), np.log(pt, dtype=float)
        thresholds, log_mass, log_pt = map(here.constant, self.nodes)
        logits = here.constant(self.logits)
        return logistic_of_table(points, (thresholds, log_mass, log_pt), logits)


class _Axis:
    """Nodes in the logarithm of mass or pT: even within a range, and on until all jets are held.

    Cells and splines are even in the number of the node.
    """

    def __init__(self, values: Floats, bounds: Bounds, resolution: _Resolution) -> None:
        logarithms = np.log(values, dtype=float)
        low, high = np.log(bounds)
        inner, step = np.linspace(low, high, resolution.steps + 1, retstep=True)
        below = _growing_steps(float(inner[0] - logarithms.min()), float(step))
        above = _growing_steps(float(logarithms.max() - inner[-1]), float(step))
        self.nodes: Floats = np.concatenate([inner[0] - below[::-1], inner, inner[-1] + above])
        stretch = (len(self.nodes) - 1) / resolution.steps
        self.n_cells = round(resolution.cells * stretch)
        self.n_splines = round(resolution.intervals * stretch) + 3
        places = np.interp(logarithms, self.nodes, np.linspace(0, self.n_cells, len(self.nodes)))
        self.cell: Integers = np.minimum(places.astype(int), self.n_cells - 1)
        """Of each jet."""

    def splines_at_cells(self) -> Floats:
        return self._splines((np.arange(self.n_cells) + 0.5) / self.n_cells)

    def splines_at_nodes(self) -> Floats:
        return self._splines(np.linspace(0, 1, len(self.nodes)))

    def _splines(self, places: Floats) -> Floats:
        from scipy.interpolate import BSpline

        knots = np.arange(-3, self.n_splines + 1) / (self.n_splines - 3)
        values: Floats = BSpline.design_matrix(places, knots, 3, extrapolate=True).toarray()
        return values

    def roughness(self) -> Floats:
        """The quadratic form that sums the squared second differences of coefficients."""
        curvature = np.diff(np.eye(self.n_splines), 2, axis=0)
        form: Floats = curvature.T @ curvature
        return form


def _growing_steps(distance: float, step: float) -> Floats:
    """Return the distances of further nodes from a range's end. The last is at `distance`."""
    # Single precision may have rounded a jet at the range's end past it.
    if distance < 1e-6:
        return np.empty(0)
    count = np.ceil(np.log1p(distance / step * (_GROWTH - 1)) / np.log(_GROWTH))
    distances: Floats = step * np.cumsum(_GROWTH ** np.arange(count))
    return distances


class _Surfaces:
    """Smooth surfaces over (mass cells, pT cells), as (mass splines, pT splines) coefficients."""

    def __init__(self, mass: _Axis, pt: _Axis) -> None:
        self._mass, self._pt = mass.splines_at_cells(), pt.splines_at_cells()
        self.shape = mass.n_splines, pt.n_splines
        self._mass_pairs = np.einsum("ia,ic->aci", self._mass, self._mass).reshape(-1, mass.n_cells)
        self._pt_pairs = np.einsum("jb,jd->jbd", self._pt, self._pt).reshape(pt.n_cells, -1)
        self._penalty = np.kron(mass.roughness(), np.eye(pt.n_splines))
        self._penalty += np.kron(np.eye(mass.n_splines), pt.roughness())

    def _values(self, coefficients: Floats) -> Floats:
        return self._mass @ coefficients.reshape(self.shape) @ self._pt.T

    def _information(self, variance: Floats) -> Floats:
        """Σ variance × spline × spline over the cells, summed along one axis at a time."""
        across, up = self.shape
        pairs = (self._mass_pairs @ (variance @ self._pt_pairs)).reshape(across, across, up, up)
        information: Floats = pairs.transpose(0, 2, 1, 3).reshape(across * up, -1)
        return information

    def fit(self, fraction: Floats, evidence: Floats) -> Floats:
        """Return the coefficients of the logit of each cell's fraction, at the best smoothness."""
        overall = logit(((evidence * fraction).sum() + 0.5) / (evidence.sum() + 1))
        coefficients = best = np.zeros(len(self._penalty))
        lowest = np.inf
        for strength in _PENALTIES:
            # The ridge keeps the fit finite where every jet lies on one side.
            prior = strength * self._penalty + 1e-3 * np.eye(len(self._penalty))
            for _ in range(30):
                fitted = expit(overall + self._values(coefficients))
                information = self._information(evidence * fitted * (1 - fitted))
                factor = linalg.cho_factor(information + prior)
                gradient = (self._mass.T @ (evidence * (fraction - fitted)) @ self._pt).ravel()
                step = linalg.cho_solve(factor, gradient - prior @ coefficients)
                largest = np.abs(self._values(step)[evidence > 0]).max()
                coefficients = coefficients + step / max(largest / 2, 1)
                if step @ information @ step < 0.5:
                    break
            logits = overall + self._values(coefficients)
            misfit = (evidence * (np.logaddexp(0, logits) - fraction * logits)).sum()
            criterion = misfit + np.trace(linalg.cho_solve(factor, information))
            if criterion > lowest:
                break
            best, lowest = coefficients, criterion
        surface: Floats = best.reshape(self.shape) + overall
        return surface


def fit_cdf(
    score: Floats, mass: Floats, pt: Floats, weight: Floats, ranges: tuple[Bounds, Bounds]
) -> CdfTable:
    """Fit to background jets. The table is finest within the ranges of mass and pT."""
    score = score.astype(float)
    thresholds = _thresholds(score, weight)
    across, up = _Axis(mass, ranges[0], _MASS), _Axis(pt, ranges[1], _PT)
    shape = across.n_cells, up.n_cells
    cell = np.ravel_multi_index((across.cell, up.cell), shape)
    n_cells, n_steps = shape[0] * shape[1], len(thresholds) + 1
    # A score at a threshold counts as below it.
    step = bin_index(thresholds, np.nextafter(score, -np.inf))
    sums = np.bincount(cell * n_steps + step, weight, n_cells * n_steps)
    below = np.cumsum(sums.reshape(n_cells, n_steps), axis=1)
    filled = below[:, -1] > 0
    fractions, evidence = np.zeros((n_cells, len(thresholds))), np.zeros(n_cells)
    fractions[filled] = (below[filled, :-1] / below[filled, -1:]).clip(0, 1)
    # Within a cell the weights matter. Between cells only the amount of evidence does.
    evidence[filled] = below[filled, -1] ** 2 / np.bincount(cell, weight**2, n_cells)[filled]

    surfaces = _Surfaces(across, up)
    coefficients = [surfaces.fit(x.reshape(shape), evidence.reshape(shape)) for x in fractions.T]
    logits = across.splines_at_nodes() @ np.array(coefficients) @ up.splines_at_nodes().T
    # Surfaces fitted apart can cross where there are few jets. Sorting restores their order.
    logits = np.sort(logits.clip(-_MAX_LOGIT, _MAX_LOGIT), axis=0)
    return CdfTable(thresholds, logits.astype(np.float32), across.nodes, up.nodes)


def _thresholds(score: Floats, weight: Floats) -> Floats:
    """Return scores at even steps in the logit of their quantile."""
    reach = -logit(min(max(3 / len(score), 2e-4), 0.1))
    # Unweighted jets count too, or the rare high-pT ones could all lie beyond the last threshold.
    both = np.abs(weight) / np.abs(weight).sum() + 1 / len(weight)
    levels = expit(np.linspace(-reach, reach, _THRESHOLDS))
    thresholds = np.unique(weighted_quantile(score, both, levels))
    if len(thresholds) < 2:
        raise InputError(
            f"Nearly all background jets have the score {thresholds[0]:g}, so it cannot be made "
            "flat. Check the column."
        )
    return thresholds
