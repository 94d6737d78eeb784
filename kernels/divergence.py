"""The Jensen-Shannon divergence of weighted histograms, in bits."""

import math

import numpy as np
from scipy.special import expit, logit, rel_entr

from jetsieve.kernels.arrays import Array, Floats

_TOYS = 250
"""They give the limit to under 2%, and its spread to 5%."""
_STEP = 0.25
"""Random cuts are tried at these steps in the logit of their efficiency."""


def _normalised(sums: Array) -> Floats:
    """A bin whose weights add up to less than zero counts as empty."""
    kept = np.maximum(np.asarray(sums, np.float64), 0)
    with np.errstate(invalid="ignore"):
        fractions: Floats = kept / kept.sum(axis=-1, keepdims=True)
    return fractions


def jsd(first: Array, second: Array) -> Floats:
    """Return the JSD between sums of weights along the last axis; NaN if either is empty."""
    p, q = _normalised(first), _normalised(second)
    mean = 0.5 * (p + q)
    terms = np.maximum(rel_entr(p, mean) + rel_entr(q, mean), 0)
    divergence: Floats = terms.sum(axis=-1) / (2 * np.log(2))
    return divergence


def jsd_error(first: Floats, second: Floats, chance_spread: float = math.inf) -> float:
    """Return the JSD's statistical error.

    Args:
        first: (bins, 2) sums of weights and their squares.
        second: the same for the other spectrum.
        chance_spread: the scatter of the JSD among random cuts, if the spectra are from a cut.
    """
    p, q = _normalised(first[:, 0]), _normalised(second[:, 0])
    first_order, noise = 0.0, np.zeros(len(p))
    with np.errstate(divide="ignore", invalid="ignore"):
        for fraction, sums in ((p, first), (q, second)):
            slope = np.where(fraction > 0, 0.5 * np.log2(2 * fraction / (p + q)), 0)
            variance = sums[:, 1] / sums[:, 0].clip(0).sum() ** 2
            first_order += (slope - slope @ fraction) ** 2 @ variance
            noise += np.where(fraction > 0, variance / (p + q), 0)
    # Between like spectra the JSD is Σ (p - q)² / (p + q) / (4 ln 2), and scatters as a χ² does.
    as_chi2 = np.sqrt(2 * (noise**2).sum()) / (4 * np.log(2))
    # In sparse bins that is rough, and random cuts know better, unless this cut prefers light jets.
    second_order = np.fmin(chance_spread, 1.25 * as_chi2) ** 2
    # The slopes are noisy too, which puts the second order into the first twice over.
    return float(np.sqrt(max(first_order - second_order, second_order)))


class RandomCuts:
    """The JSD between passing and failing jets that chance alone gives: its statistical limit.

    Args:
        sums: (mass bins, groups, 2) sums of weights and their squares, with the jets of each bin
            in groups of nearly equal weight. A tight cut mostly misses the few heavy jets, so one
            effective number of jets for a whole bin would overstate the limit.
    """

    def __init__(self, sums: Floats) -> None:
        self._mass_bin, group = np.nonzero((sums[..., 0] != 0) & (sums[..., 1] > 0))
        total, squares = sums[self._mass_bin, group].T
        self._jets = np.maximum(np.rint(total**2 / squares), 1).astype(np.int64)
        self._weight = total / self._jets
        self._tried: dict[int, Floats] = {}

    def jsd(self, efficiency: float) -> tuple[float, float]:
        """Return the mean JSD of cuts of this efficiency, and its standard deviation."""
        if not len(self._jets) or not 0 < efficiency < 1:
            return math.nan, math.nan
        # Every tagger of a study asks about the same background, at nearly the same efficiencies.
        step, part = divmod(float(logit(efficiency)) / _STEP, 1)
        below, above = self._at(int(step)), self._at(int(step) + 1)
        mean, spread = below ** (1 - part) * above**part
        return float(mean), float(spread)

    def _at(self, step: int) -> Floats:
        if step not in self._tried:
            rng = np.random.default_rng(0)
            # Group by group, since a binomial is set up anew whenever its parameters change.
            passing = rng.binomial(
                self._jets[:, None], expit(step * _STEP), (len(self._jets), _TOYS)
            )
            starts = np.flatnonzero(np.diff(self._mass_bin, prepend=-1))
            passed = np.add.reduceat(passing * self._weight[:, None], starts).T
            toys = jsd(passed, np.add.reduceat(self._jets * self._weight, starts) - passed)
            toys = toys[np.isfinite(toys)]
            found = (toys.mean(), toys.std()) if len(toys) else (math.nan, math.nan)
            self._tried[step] = np.array(found)
        return self._tried[step]
