"""Special functions as plain array code, which NumPy vectorises and a GPU fuses."""

import math

import numpy as np

from jetsieve.kernels.arrays import Floats

_ERFC_SCALE = 0.3275911
_ERFC_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
"""Abramowitz and Stegun, 7.1.26."""


def logistic(x: Floats) -> Floats:
    """Return 1 / (1 + exp(-x))."""
    with np.errstate(over="ignore"):
        odds_against: Floats = np.exp(-x)
    return 1 / (1 + odds_against)


def normal_cdf(x: Floats) -> Floats:
    """Return the standard normal's probability below x, to within 10⁻⁶ in single precision."""
    size = np.minimum(abs(x) * math.sqrt(0.5), 6)
    t = 1 / (1 + _ERFC_SCALE * size)
    series = _ERFC_TERMS[0] * t
    for term in _ERFC_TERMS[1:]:
        series += term
        series *= t
    tail: Floats = 0.5 * series * np.exp(-size * size)
    return np.where(x < 0, tail, 1 - tail)
