"""Events' scores and jets' errors into the pile-up job's histograms."""

import importlib

import numpy as np

from jetsieve.kernels.device import module_of
from jetsieve.kernels.jagged import parents
from jetsieve.models.dipz.typical import SCALES
from jetsieve.processors import pileup_histograms as axes
from jetsieve.processors.pileup_evaluation import PileupEvaluation
from jetsieve.processors.sums import Indices, Sums, Weights


def fill_events(found: PileupEvaluation, signal_jets: int, sums: Sums) -> None:
    """An event with fewer than n jets has no score: it is in `events` alone."""
    xp, weights, jets = module_of(found.selected), found.weights, found.jets
    by_class = {"class": found.event_class}
    sums.fill("events", weights, by_class, where=found.selected)
    if found.passes_trigger is not None:
        decision = {"decision": found.passes_trigger}
        sums.fill("trigger", weights, by_class | decision, where=found.selected)

    # The last entry stands in for the n-th jet of an event that has none.
    pt = xp.concatenate([jets["pt"], xp.zeros(1, "f4")])
    nth_pt = pt.take(xp.minimum(jets.offsets[:-1] + signal_jets - 1, len(pt) - 1))
    nth_pt = xp.where(found.event_class == axes.FEW_JETS, 0, nth_pt)
    has_jets = xp.diff(jets.offsets) > 0
    studies = {"pt": (axes.NTH_PT.index(nth_pt), has_jets)}
    if found.pileup is not None:
        studies["pileup"] = axes.PILEUP.index(found.pileup), has_jets & xp.isfinite(found.pileup)

    for name, score in {**found.scores, **found.baseline_scores}.items():
        fine = axes.SCORE.index(score)
        sums.fill(name, weights, by_class | {"score": fine}, where=score > -np.inf)
        # Here, failing for want of jets is the underflow, so that each bin has its whole total.
        coarse = (fine + axes.COARSENING - 1) // axes.COARSENING
        for variable, (index, known) in studies.items():
            indices = by_class | {variable: index, "score": coarse}
            sums.fill(f"{name}_vs_{variable}", weights, indices, where=known)


def fill_jets(found: PileupEvaluation, sums: Sums) -> None:
    xp = module_of(found.selected)
    weights = Weights(found.weights.nominal.take(parents(found.jets.offsets)))
    sums.fill("jet_z", weights, {"z": axes.JET_Z.index(found.estimate.z)})
    sums.fill("jet_sigma", weights, {"sigma": axes.JET_SIGMA.index(found.estimate.sigma)})
    if found.tracks is not None:
        for name, column in found.tracks.scales.items():
            indices: Indices = {"input": SCALES.index(name), "size": axes.INPUT_SIZE.index(column)}
            sums.fill("input_scales", Weights(xp.ones(len(column))), indices)
    if "true_z" in found.jets.columns:
        _fill_errors(found, weights, sums)


def _fill_errors(found: PileupEvaluation, weights: Weights, sums: Sums) -> None:
    """Compare the model and the baselines with the truth, for the jets that have one."""
    xp, estimate, true_z = module_of(found.selected), found.estimate, found.jets["true_z"]
    known = xp.isfinite(true_z)
    variables = {"pt": found.jets["pt"], "eta": abs(found.jets["eta"])}
    estimators = [estimate.z]
    if found.tracks is not None:
        variables["tracks"] = found.tracks.multiplicity
        estimators += list(found.tracks.baselines)
    bins = {name: axes.JET_AXES[name].index(values) for name, values in variables.items()}
    for estimator, z in enumerate(estimators):
        residual = z - true_z
        indices: Indices = {"estimator": estimator, "residual": axes.RESIDUAL.index(residual)}
        sums.fill("residual", weights, indices, known)
        error = axes.ERROR.index(abs(residual))
        for name, index in bins.items():
            indices = {"estimator": estimator, name: index, "error": error}
            sums.fill(f"error_vs_{name}", weights, indices, known)

    pull = (estimate.z - true_z) / estimate.sigma
    sums.fill("pull", weights, {"pull": axes.PULL.index(pull)}, known)
    ndtr = importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special").ndtr
    below = (estimate.weights * ndtr((true_z - estimate.means) / estimate.widths)).sum(axis=0)
    sums.fill("quantile", weights, {"quantile": axes.QUANTILE.index(below.clip(0, 0.9999))}, known)
