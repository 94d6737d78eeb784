"""The Jensen-Shannon divergence of weighted histograms, in bits."""

import functools

import numpy as np
from scipy.special import rel_entr

from jetsieve.kernels.compile import Array

_TOYS = 1000


def _normalised(sums: Array) -> Array:
    """A bin whose weights add up to less than zero counts as empty."""
    sums = np.maximum(np.asarray(sums, np.float64), 0)
    with np.errstate(invalid="ignore"):
        return sums / sums.sum(axis=-1, keepdims=True)


def jsd(first: Array, second: Array) -> Array:
    """Between sums of weights along the last axis; NaN if either is empty."""
    p, q = _normalised(first), _normalised(second)
    mean = 0.5 * (p + q)
    return np.maximum(rel_entr(p, mean) + rel_entr(q, mean), 0).sum(axis=-1) / (2 * np.log(2))


def jsd_error(first: Array, second: Array) -> float:
    """The statistical error, from (bins, 2) sums of weights and of their squares."""
    p, q = _normalised(first[:, 0]), _normalised(second[:, 0])
    variance = 0.0
    for share, sums in ((p, first), (q, second)):
        with np.errstate(divide="ignore", invalid="ignore"):
            slope = np.where(share > 0, 0.5 * np.log2(2 * share / (p + q)), 0)
            variance += ((slope - slope @ share) ** 2 @ sums[:, 1]) / sums[:, 0].clip(0).sum() ** 2
    return float(np.sqrt(variance))


def jsd_limit(sums: Array, share: float) -> tuple[float, float]:
    """The mean and spread of the JSD between two resamplings, of `share` and of the rest.

    `sums` is (bins, 2). Each bin is drawn as its effective number of equal entries, which stays
    right for the sparse bins that the χ² approximation overrates.
    """
    filled = sums[(sums[:, 0] > 0) & (sums[:, 1] > 0)]
    if not len(filled) or not 0 < share < 1:
        return np.nan, np.nan
    # Rounded, since every tagger of a study asks about the same background.
    entries, sizes = filled[:, 0] ** 2 / filled[:, 1], filled[:, 0] / filled[:, 0].sum()
    return _resample(
        *(tuple(x.astype(np.float32)) for x in (entries, sizes)), round(float(share), 6)
    )


@functools.lru_cache(256)
def _resample(
    entries: tuple[float, ...], sizes: tuple[float, ...], share: float
) -> tuple[float, float]:
    means, rng = np.array(entries, float), np.random.default_rng(0)
    draws = (rng.poisson(means * part, (_TOYS, len(means))) for part in (share, 1 - share))
    toys = jsd(*(draw * np.array(sizes) / means for draw in draws))
    toys = toys[np.isfinite(toys)]
    return (float(toys.mean()), float(toys.std())) if len(toys) else (np.nan, np.nan)
