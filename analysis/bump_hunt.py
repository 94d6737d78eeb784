"""What a tagger does to a search for a peak in the jet mass."""

import numpy as np
from scipy.optimize import least_squares

from jetsieve.kernels.compile import Array

_DEGREE = 5
"""The smooth background is the exponential of a polynomial in ln m of this degree."""


def _fit(centres: Array, sums: Array, variance: Array, peak: Array) -> tuple[float, float]:
    """Fit background plus a multiple of `peak`; return that multiple and its error."""
    used = (sums > 0) & (variance > 0)
    if used.sum() < _DEGREE + 4:
        return np.nan, np.nan
    x = np.log(centres[used])
    basis = np.polynomial.legendre.legvander(2 * (x - x[0]) / (x[-1] - x[0]) - 1, _DEGREE)
    y, error, peak = sums[used], np.sqrt(variance[used]), peak[used]

    def pulls(p: Array) -> Array:
        return (np.exp(basis @ p[1:]) + p[0] * peak - y) / error

    def slopes(p: Array) -> Array:
        return np.column_stack([peak, np.exp(basis @ p[1:])[:, None] * basis]) / error[:, None]

    start = np.linalg.lstsq(basis * (y / error)[:, None], np.log(y) * y / error)[0]
    with np.errstate(over="ignore"):
        fit = least_squares(pulls, np.append(0, start), slopes, x_scale="jac")
    return float(fit.x[0]), float(np.sqrt(np.linalg.pinv(fit.jac.T @ fit.jac)[0, 0]))


def bump_hunt(
    edges: Array, before: Array, after: Array, signal: Array, efficiency: float
) -> dict[str, float]:
    """Compare the background's (bins, 2) mass spectra before and after a cut.

    `false_signal` is the peak that a fit finds in the background alone, as a share of the passing
    background, with the signal's shape before the cut. `significance_gain` is the factor by which
    the cut raises a small signal's expected significance in data, with the background fitted.
    """
    centres, peak = 0.5 * (edges[1:] + edges[:-1]), signal / signal.sum()
    total, passing = before[:, 0].sum(), after[:, 0].sum()
    if not passing > 0:
        return {}
    false, error = _fit(centres, after[:, 0] / passing, after[:, 1] / passing**2, peak)
    # In data every jet counts once, so a bin's variance is its content.
    errors = [_fit(centres, x[:, 0] / total, x[:, 0] / total, peak)[1] for x in (before, after)]
    gain = efficiency * errors[0] / errors[1] if errors[1] > 0 else np.nan
    return {"false_signal": false, "false_signal_error": error, "significance_gain": gain}
