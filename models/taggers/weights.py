"""The weights of jets, for evaluation and for training."""

from typing import Literal

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.binning import bin_index

Weighting = Literal["flat_pt", "flat_log_pt", "planed", "as_given"]
PT_BINS = 48
_ENOUGH = 10
"""A bin with fewer effective jets than this gets that much less than its part of the target."""
_MAX_WEIGHT = 50
"""No jet counts in training for more than this many average ones."""


def effective_size(weight: Floats) -> float:
    return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0


def weighted_quantile(x: Floats, weight: Floats, levels: Floats | float) -> Floats:
    """The least values with these fractions of the weight at or below them.

    Weights may be negative.
    """
    order = np.argsort(x)
    reached = np.maximum.accumulate(np.cumsum(weight[order]))
    position = np.searchsorted(reached, np.asarray(levels) * weight.sum())
    quantiles: Floats = x[order[np.minimum(position, len(x) - 1)]]
    return quantiles


def factors_towards(sums: Floats, target: Floats) -> Floats:
    """Each bin's factor that gives (bins, 2) sums of weights and their squares the `target` shape.

    Where a class has almost no jets, they are not made to carry the bin's whole target.
    """
    filled = (sums[:, 0] > 0) & (sums[:, 1] > 0)
    total, squares = np.where(filled[:, None], sums, 1.0).T
    trust = np.minimum(total**2 / squares / _ENOUGH, 1)
    factors: Floats = filled * np.maximum(target, 0) / total * trust
    return factors


def _sums(bins: Integers, weight: Floats, size: int) -> Floats:
    """Return (bins, 2): the sums of the weights and of their squares."""
    sums = [np.bincount(bins, w, size) for w in (weight, weight * weight)]
    return np.stack(sums, axis=1, dtype=float)


def _log_bins(x: Floats, count: int) -> tuple[Integers, Floats]:
    edges = np.geomspace(x.min(), x.max(), count + 1)
    return bin_index(edges[1:-1], x), edges


def evaluation_weights(signal: Mask, weight: Floats, pt: Floats | None) -> Floats:
    """The background's own weights, with the signal reweighted to its pT spectrum."""
    if pt is None or signal.all() or not signal.any():
        return weight
    bins, _ = _log_bins(pt, PT_BINS)
    target = _sums(bins[~signal], weight[~signal], PT_BINS)[:, 0]
    factors = factors_towards(_sums(bins[signal], weight[signal], PT_BINS), target)
    return np.where(signal, weight * factors[bins], weight) if factors.any() else weight


def training_weights(
    weighting: Weighting, signal: Mask, weight: Floats, pt: Floats | None, mass: Floats | None
) -> Floats:
    """Weights with a mean of 1 in each class. Jets of negative weight get 0: they are left out.

    `planed` gives both classes one spectrum of mass in each range of pT: their harmonic mean.
    """
    weight = np.maximum(weight, 0)

    def reshape(bins: Integers, target: Floats) -> None:
        for members in (signal, ~signal):
            factors = factors_towards(_sums(bins[members], weight[members], len(target)), target)
            weight[members] *= factors[bins[members]]

    if pt is not None and weighting != "as_given" and pt.max() > pt.min():
        bins, edges = _log_bins(pt, PT_BINS)
        reshape(bins, np.diff(edges) if weighting == "flat_pt" else np.ones(PT_BINS))
    if weighting == "planed":
        assert mass is not None
        # As fine as the smaller class can fill.
        cells = min(signal.sum(), (~signal).sum()) / 100
        mass_bins = int(np.clip(cells, 8, 64))
        bins, size = _log_bins(mass, mass_bins)[0], mass_bins
        if pt is not None:
            pt_bins = int(np.clip(cells / 64, 1, 8))
            bins = bins + mass_bins * _log_bins(pt, pt_bins)[0]
            size *= pt_bins
        of_signal = _sums(bins[signal], weight[signal], size)[:, 0]
        of_background = _sums(bins[~signal], weight[~signal], size)[:, 0]
        # No jet's weight more than doubles, so a class's thin tails are not blown up.
        reshape(bins, of_signal * of_background / np.maximum(of_signal + of_background, 1e-300))
    for members in (signal, ~signal):
        used = members & (weight > 0)
        if used.any():
            capped = np.minimum(weight[used], _MAX_WEIGHT * weight[used].mean())
            weight[used] = capped / capped.mean()
    return weight
