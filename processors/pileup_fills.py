"""Events' scores and jets' errors into the pile-up job's histograms."""

import importlib
from collections.abc import Mapping

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.compile import Array
from jetsieve.kernels.jagged import Lists
from jetsieve.models.dipz.output import Estimate
from jetsieve.processors import pileup_book as axes
from jetsieve.processors.tally import Entries


def fill_scores(
    signal_jets: int,
    scores: Mapping[str, Array],
    jets: Lists,
    sizes: Array,
    kind: Array,
    weights: Array,
    pileup: Array,
    entries: Entries,
) -> None:
    """An event with fewer than n jets has no score: it is in `events` alone."""
    xp = device.module_of(sizes)
    pileup_bin = None if pileup is None else bin_index(axes.PILEUP_EDGES, pileup)
    # The last entry stands in for the n-th jet of an event that has none.
    pt = xp.concatenate([jets["pt"], xp.zeros(1, "f4")])
    nth_pt = pt.take(xp.minimum(jets.offsets[:-1] + signal_jets - 1, len(pt) - 1))
    pt_bin = bin_index(axes.PT_EDGES, xp.where(kind == axes.FEW_JETS, 0, nth_pt))
    for name, score in scores.items():
        fine, scored = bin_index(axes.SCORE_EDGES, score), score > -np.inf
        for variation, weight in enumerate(weights):
            entries.fill(name, weight, variation, kind, fine, where=scored)
        # Here, failing for want of jets is the underflow, so that each bin has its whole total.
        coarse = (fine + axes.COARSENING - 1) // axes.COARSENING
        entries.fill(f"{name}_vs_pt", weights[0], kind, pt_bin, coarse, where=sizes > 0)
        if pileup is not None:
            entries.fill(
                f"{name}_vs_pileup",
                weights[0],
                kind,
                pileup_bin,
                coarse,
                where=(sizes > 0) & xp.isfinite(pileup),
            )


def fill_errors(
    true_z: Array,
    estimate: Estimate,
    simple: Array,
    places: Mapping[str, Array],
    weight: Array,
    entries: Entries,
) -> None:
    """Compare DIPz and the `simple` baselines with the truth, also against each of `places`."""
    xp = device.module_of(weight)
    known = xp.flatnonzero(xp.isfinite(true_z))
    entries.counts["jets_with_truth"] = len(known)
    true_z, weight = true_z.take(known), weight.take(known)
    bins = {name: bin_index(axes.JET_AXES[name][1], x.take(known)) for name, x in places.items()}
    for row, z in enumerate([estimate.z, *simple]):
        residual = z.take(known) - true_z
        entries.fill("residual", weight, row, bin_index(axes.RESIDUAL_EDGES, residual))
        size = bin_index(axes.ERROR_EDGES, abs(residual))
        for name, place in bins.items():
            entries.fill(f"error_vs_{name}", weight, row, place, size)
    pull = (estimate.z.take(known) - true_z) / estimate.sigma.take(known)
    entries.fill("pull", weight, bin_index(axes.PULL_EDGES, pull))
    shares, means, widths = (xp.take(part, known, axis=1) for part in estimate[2:])
    ndtr = importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special").ndtr
    quantile = (shares * ndtr((true_z - means) / widths)).sum(axis=0)
    entries.fill("quantile", weight, bin_index(axes.QUANTILE_EDGES, xp.clip(quantile, 0, 0.9999)))
