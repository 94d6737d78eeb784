"""Background rejection at given signal efficiencies, with its statistical errors."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv

from jetsieve.analysis.spectrum import NothingToShow, Spectrum
from jetsieve.analysis.working_points import FullBins, find_cut
from jetsieve.kernels.arrays import Floats, Mask

_FEWEST_FOR_AN_ERROR = 4.0
"""Effective entries that pass. With fewer, the rejection's error is too lopsided for one number."""
_NORMAL_95 = 1.645
_POISSON_95 = 3.0
"""If nothing is seen, at most this many were to be expected, at 95% confidence."""


class Roc(NamedTuple):
    """Arrays with one entry for each signal efficiency. They are NaN where there is no such cut."""

    efficiency: Floats
    """As it was asked for."""
    position: Floats
    cut: Floats
    signal_efficiency: Floats
    """What the cut keeps."""
    signal_error: Floats
    rejection: Floats
    """One over the background's efficiency."""
    error: Floats
    """Statistical, from both samples. NaN if too little background passes."""
    interval: Floats
    """(2, cuts): the rejection's central 90% interval, so its lower end is a bound at 95%."""
    is_bound: Mask
    """No background passes, and `rejection` is that lower end."""

    def rows(self) -> list[dict[str, Any]]:
        columns = {
            "efficiency": self.efficiency,
            "cut": self.cut,
            "signal_efficiency": self.signal_efficiency,
            "signal_efficiency_error": self.signal_error,
            "rejection": self.rejection,
            "rejection_error": self.error,
            "rejection_interval": self.interval.T,
            "rejection_is_lower_bound": self.is_bound,
        }
        values = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in values]


def roc_of(
    signal: Spectrum,
    background: Spectrum,
    efficiency: ArrayLike,
    full_bins: FullBins = FullBins.UNKNOWN,
) -> Roc:
    if not signal or not background:
        raise NothingToShow(
            "This needs both signal and background. Run on simulation with truth, or name datasets "
            "with --signal and --background."
        )
    target = np.atleast_1d(np.asarray(efficiency, float))
    position = find_cut(signal, target, background, full_bins)
    kept, kept_error = signal.efficiency(position)
    passing, own_error = background.efficiency(position)
    looser, tighter = (background.efficiency(x)[0] for x in uncertain_cuts(signal, position))
    error = np.hypot(own_error, 0.5 * (looser - tighter))

    total, squares = background.passing(position).T
    with np.errstate(divide="ignore", invalid="ignore"):
        entries = np.where(total > 0, total**2 / squares, 0)
        # Less than one effective entry is a sliver of a bin, or weights that cancel.
        is_bound = (entries < 0.5) & np.isfinite(position)
        least, most = _poisson_interval(background, total, squares)
        from_the_cut = _NORMAL_95 * 0.5 * (looser - tighter)
        most = np.minimum(passing + np.hypot(most - passing, from_the_cut), 1)
        least = np.maximum(passing - np.hypot(passing - least, from_the_cut), 0.5 * least)
        interval = np.stack([1 / most, np.where(is_bound, np.inf, 1 / least)])
        rejection = np.where(is_bound, interval[0], 1 / passing)
        error = np.where(entries >= _FEWEST_FOR_AN_ERROR, error / passing**2, np.nan)
    cut = signal.value_at(position)
    return Roc(target, position, cut, kept, kept_error, rejection, error, interval, is_bound)


def uncertain_cuts(signal: Spectrum, position: Floats) -> tuple[Floats, Floats]:
    """Return a looser and a tighter cut, which another signal sample might as well have given."""
    kept, error = signal.efficiency(position)
    most = signal.above[:, 0].max() / signal.whole[0]
    looser, tighter = (signal.position_for(np.clip(kept + k * error, 0, most)) for k in (1, -1))
    # Within a set of equal scores there is no other cut to be had.
    own = np.floor(np.nan_to_num(position)).astype(int).clip(0, len(signal.sums) - 1)
    is_tied = signal.sums[own, 0] / signal.whole[0] > 4 * error
    is_tied &= position == own
    return np.where(is_tied, position, looser), np.where(is_tied, position, tighter)


def _poisson_interval(
    background: Spectrum, total: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """Return the central 90% interval of the efficiency, from the sums of what passes.

    These are Fay and Feuer's gamma intervals (Stat. Med. 16 (1997) 791): the upper end allows for
    one more entry, of a typical weight. For equal weights they are the exact Poisson ones.
    """
    whole, weight = background.whole[0], background.whole[1] / background.whole[0]
    total = np.maximum(total, 0)
    # The more entries pass, the better their own weights say what a further one would have.
    entries = np.where(total > 0, total**2 / squares, 0)
    weight = (weight + total) / (1 + entries)
    # The number of all entries is fixed, so the variance shrinks as the efficiency nears 1.
    variance = np.maximum(squares * (1 - total / whole), 1e-12 * weight**2)

    def gamma_quantile(level: float, mean: Floats, variance: Floats) -> Floats:
        quantile: Floats = gammaincinv(mean**2 / variance, level) * variance / mean
        return quantile

    least = np.where(total > 0, gamma_quantile(0.05, total, variance), 0)
    most = gamma_quantile(0.95, total + weight, variance + weight**2)
    return least / whole, np.where(squares > 0, most, _POISSON_95 * weight) / whole
