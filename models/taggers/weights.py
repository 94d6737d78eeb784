"""The weights of jets, for evaluation and for training."""

from typing import Literal

import numpy as np

from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.compile import Array

Weighting = Literal["flat_pt", "flat_log_pt", "planed", "as_given"]
PT_BINS = 48
_ENOUGH = 10
"""A bin with fewer effective jets than this gets that much less than its share."""
_MAX_WEIGHT = 50
"""No jet counts in training for more than this many average ones."""


def effective_size(weight: Array) -> float:
    return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0


def weighted_quantile(x: Array, weight: Array, levels: Array) -> Array:
    """The least values with these shares of the weight at or below them.

    Weights may be negative.
    """
    order = np.argsort(x)
    reached = np.maximum.accumulate(np.cumsum(weight[order]))
    place = np.searchsorted(reached, np.asarray(levels) * weight.sum())
    return x[order[np.minimum(place, len(x) - 1)]]


def factors_towards(sums: Array, target: Array) -> Array:
    """Each bin's factor that gives (bins, 2) sums of weights and their squares the `target` shape.

    Where a class has almost no jets, they are not made to carry the bin's whole share.
    """
    filled = (sums[:, 0] > 0) & (sums[:, 1] > 0)
    total, squares = np.where(filled[:, None], sums, 1.0).T
    return filled * np.maximum(target, 0) / total * np.minimum(total**2 / squares / _ENOUGH, 1)


def _sums(bins: Array, weight: Array, size: int) -> Array:
    return np.stack([np.bincount(bins, w, size) for w in (weight, weight * weight)], axis=1)


def _log_bins(x: Array, count: int) -> tuple[Array, Array]:
    edges = np.geomspace(x.min(), x.max(), count + 1)
    return bin_index(edges[1:-1], x), edges


def evaluation_weights(signal: Array, weight: Array, pt: Array | None) -> Array:
    """The background's own weights, with the signal reweighted to its pT spectrum."""
    if pt is None or signal.all() or not signal.any():
        return weight
    bins, _ = _log_bins(pt, PT_BINS)
    target = np.bincount(bins[~signal], weight[~signal], PT_BINS)
    factors = factors_towards(_sums(bins[signal], weight[signal], PT_BINS), target)
    return np.where(signal, weight * factors[bins], weight) if factors.any() else weight


def training_weights(
    weighting: Weighting, signal: Array, weight: Array, pt: Array | None, mass: Array | None
) -> Array:
    """Weights with a mean of 1 in each class. Jets of negative weight get 0: they are left out.

    `planed` gives both classes one spectrum of mass in each range of pT: their harmonic mean.
    """
    weight = np.maximum(weight, 0)

    def reshape(bins: Array, target: Array) -> None:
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
        across, ranges = (
            int(np.clip(cells, 8, 64)),
            1 if pt is None else int(np.clip(cells / 64, 1, 8)),
        )
        bins = _log_bins(mass, across)[0] + (0 if pt is None else across * _log_bins(pt, ranges)[0])
        spectra = [
            np.bincount(bins[members], weight[members], across * ranges)
            for members in (signal, ~signal)
        ]
        # No jet's weight more than doubles, so a class's thin tails are not blown up.
        reshape(bins, spectra[0] * spectra[1] / np.maximum(spectra[0] + spectra[1], 1e-300))
    for members in (signal, ~signal):
        if (used := members & (weight > 0)).any():
            capped = np.minimum(weight[used], _MAX_WEIGHT * weight[used].mean())
            weight[used] = capped / capped.mean()
    return weight
