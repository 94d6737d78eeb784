"""Bins for any tagger's score, which depend on no sample.

Scores crowd at 0, at 1 or at -1, so a bin's width is proportional to its distance from the nearest
of these. Each doubling of that distance has 2^`bits` bins. The edges are the floating-point
numbers with a mantissa of `bits`, so a score's bin is read off its bits, with no search.

Stored results name their axis by `bits` alone, so these constants are part of the result format.
"""

import functools

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula
from jetsieve.kernels.launch import Elementwise

# The powers of two at which the edges end: towards 0, towards 1 from each side, and upwards.
_NEAR_ZERO, _BELOW_ONE, _ABOVE_ONE, _HIGHEST = -126, -44, -20, 64
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023


@functools.cache
def score_edges(bits: int) -> Floats:
    """Return all edges, rising. There are about 500 × 2^`bits`."""

    def steps(low: int, high: int) -> Floats:
        mantissas = 1 + np.arange(2**bits) / 2**bits
        return np.outer(2.0 ** np.arange(low, high), mantissas).ravel()

    positive = np.concatenate(
        [
            steps(_NEAR_ZERO, -1),
            [0.5],
            1 - steps(_BELOW_ONE, -1)[::-1],
            [1.0],
            1 + steps(_ABOVE_ONE, 0),
            steps(1, _HIGHEST),
        ]
    )
    return np.concatenate([-positive[::-1], [0.0], positive])


def score_bin(score: Floats, bits: int) -> Integers:
    """Return each finite score's bin among `score_edges(bits)`, on either device."""
    return _each_score([score.astype(np.float64, copy=False)], bits)


@formula
def _steps_up_to(distance: float, lowest: int, bits: int, inclusive: bool) -> int:
    """Count the numbers with a mantissa of `bits` from 2^`lowest` up to `distance`."""
    pattern = int(np.float64(distance).view(np.int64)) - (0 if inclusive else 1)
    steps = (pattern >> (_MANTISSA_BITS - bits)) - ((_EXPONENT_BIAS + lowest) << bits) + 1
    return max(steps, 0)


@formula
def _score_bin(score: tuple[float], bits: int) -> int:
    # The numbers of positive edges that lie below 0.5, below 1 and below 2, and of all.
    to_half = (-1 - _NEAR_ZERO) << bits
    to_one = to_half + 1 + ((-1 - _BELOW_ONE) << bits)
    to_two = to_one + 1 + (-_ABOVE_ONE << bits)
    total = to_two + ((_HIGHEST - 1) << bits)

    # A negative score on an edge belongs to the bin that is nearer to zero.
    size, positive = abs(score[0]), score[0] >= 0
    if size < 0.5:
        passed = _steps_up_to(size, _NEAR_ZERO, bits, positive)
    elif size < 1 or (size == 1 and not positive):
        passed = to_one - _steps_up_to(1 - size, _BELOW_ONE, bits, not positive)
    elif size < 2:
        passed = to_one + 1 + _steps_up_to(size - 1, _ABOVE_ONE, bits, positive)
    else:
        passed = min(to_two + _steps_up_to(size, 1, bits, positive), total)
    return total + 1 + passed if positive else total - passed


_each_score = Elementwise(_score_bin, np.int64)
