"""What a tagger does to a search for a peak in the jet mass."""

import numpy as np

from jetsieve.kernels.arrays import Floats

_DEGREE = 5
"""The smooth background is the exponential of a polynomial in ln m of this degree."""
_EMPTIED = 0.1
"""A bin is emptied if the cut keeps less than this times its mean fraction there."""
_MOST_EMPTIED = 1 / 3


def _fit(centres: Floats, sums: Floats, variance: Floats, peak: Floats) -> tuple[float, float]:
    """Fit background plus a multiple of `peak`; return that multiple and its error."""
    from scipy.optimize import least_squares

    used = variance > 0
    if used.sum() < _DEGREE + 4:
        return np.nan, np.nan
    x = np.log(centres[used])
    basis = np.polynomial.legendre.legvander(2 * (x - x[0]) / (x[-1] - x[0]) - 1, _DEGREE)
    y, error, peak = sums[used], np.sqrt(variance[used]), peak[used]

    def pulls(p: Floats) -> Floats:
        found: Floats = (np.exp(basis @ p[1:]) + p[0] * peak - y) / error
        return found

    def slopes(p: Floats) -> Floats:
        found: Floats = np.column_stack([peak, np.exp(basis @ p[1:])[:, None] * basis])
        return found / error.reshape(-1, 1)

    level = np.maximum(y, error)
    start = np.linalg.lstsq(basis * (level / error)[:, None], np.log(level) * level / error)[0]
    with np.errstate(over="ignore"):
        fit = least_squares(pulls, np.append(0, start), slopes, x_scale="jac")
    return float(fit.x[0]), float(np.sqrt(np.linalg.pinv(fit.jac.T @ fit.jac)[0, 0]))


def bump_hunt(
    edges: Floats, before: Floats, after: Floats, signal: Floats, efficiency: float
) -> dict[str, float]:
    """Compare the background's (bins, 2) mass spectra before and after a cut.

    `false_signal` is the peak that a fit finds in the background alone, as a fraction of the
    passing background, with the signal's shape before the cut. `significance_gain` is the factor by
    which the cut raises a small signal's expected significance in data, with the background fitted.
    Neither is given if the cut empties the sidebands, since a fit then cannot tell peak from curve.
    """
    centres, peak = 0.5 * (edges[1:] + edges[:-1]), signal / signal.sum()
    total, passing = before[:, 0].sum(), after[:, 0].sum()
    emptied = after[:, 0] * total < _EMPTIED * before[:, 0] * passing
    if not passing > 0 or before[emptied, 0].sum() > _MOST_EMPTIED * total:
        return {}
    # A bin counts with no less variance than under a flat cut. Otherwise a sideband that the cut
    # has emptied pins the peak's tail, and the worst tagger seems the best.
    least = np.maximum(after, before * (passing / total))
    false, error = _fit(centres, after[:, 0] / passing, least[:, 1] / passing**2, peak)
    # In data every jet counts once, so a bin's variance is its content.
    errors = [
        _fit(centres, x[:, 0] / total, variance[:, 0] / total, peak)[1]
        for x, variance in ((before, before), (after, least))
    ]
    gain = efficiency * errors[0] / errors[1] if errors[1] > 0 else np.nan
    return {"false_signal": false, "false_signal_error": error, "significance_gain": gain}
