"""Events' scores and jets' errors into the pile-up job's histograms."""

import numpy as np

from jetsieve.kernels.jagged import Spread, gather
from jetsieve.kernels.special import normal_cdf
from jetsieve.models.dipz.typical import SCALES
from jetsieve.processors import pileup_histograms as axes
from jetsieve.processors.pileup_evaluation import PileupEvaluation
from jetsieve.processors.sums import Fills, Indices, Weights

PAIR_PT = 50.0
"""GeV. Pile-up seldom gives a harder jet."""
JET_SCORE_PT = 60.0
"""GeV. Single jets are judged below this, where experiments apply their pile-up taggers."""


def fill_events(found: PileupEvaluation, signal_jets: int, sums: Fills) -> None:
    """An event with fewer than n jets has no score: it is in `events` alone."""
    weights, jets = found.weights, found.jets
    by_class = {"class": found.event_class}
    sums.fill("events", weights, by_class, where=found.selected)
    if found.passes_trigger is not None:
        decision = {"decision": found.passes_trigger}
        sums.fill("trigger", weights, by_class | decision, where=found.selected)

    scores = {**found.scores, **found.baseline_scores}
    fine = {name: axes.SCORE.index(score) for name, score in scores.items()}
    for name, score in scores.items():
        sums.fill(name, weights, by_class | {"score": fine[name]}, where=score > -np.inf)
    if weights.shift is not None:
        return

    nth_pt = gather(jets["pt"], jets.offsets[:-1] + (signal_jets - 1))
    nth_pt = np.where(found.event_class == axes.FEW_JETS, 0, nth_pt)
    has_jets = np.diff(jets.offsets) > 0
    studies = {"pt": (axes.NTH_PT.index(nth_pt), has_jets)}
    if found.pileup is not None:
        studies["pileup"] = axes.PILEUP.index(found.pileup), has_jets & np.isfinite(found.pileup)

    for number, passes in enumerate(found.decisions):
        for variable, (index, _) in studies.items():
            own: Indices = {"cut": number, variable: index, "decision": passes}
            sums.fill(f"cuts_vs_{variable}", weights, own, found.selected)

    for name in scores:
        # Here, failing for want of jets is the underflow, so that each bin has its whole total.
        coarse = (fine[name] + axes.COARSENING - 1) // axes.COARSENING
        for variable, (index, known) in studies.items():
            indices = by_class | {variable: index, "score": coarse}
            sums.fill(f"{name}_vs_{variable}", weights, indices, where=known)


def fill_jets(found: PileupEvaluation, sums: Fills) -> None:
    pt = found.jets["pt"]
    weights = Weights(Spread(found.jets.offsets, pt)(found.weights.nominal))
    sums.fill("jet_z", weights, {"z": axes.JET_Z.index(found.estimate.z)})
    sums.fill("jet_sigma", weights, {"sigma": axes.JET_SIGMA.index(found.estimate.sigma)})
    if found.tracks is not None:
        unweighted, has_tracks = Weights(np.ones_like(pt, float)), found.tracks.multiplicity > 0
        for name, column in {"jet_pt": pt, **found.tracks.scales}.items():
            indices: Indices = {"input": SCALES.index(name), "size": axes.INPUT_SIZE.index(column)}
            sums.fill("input_scales", unweighted, indices, None if column is pt else has_tracks)
        eta = found.jets["eta"]
        for number, own in enumerate((eta, eta + found.tracks.hardest_deta)):
            indices = {"of": number, "eta": axes.REACH.index(abs(own))}
            sums.fill("reach", unweighted, indices, has_tracks if number else None)
    if "true_z" in found.jets.columns:
        _fill_errors(found, weights, sums)
    _fill_pairs(found, sums)
    _fill_jet_scores(found, weights, sums)


def _fill_pairs(found: PileupEvaluation, sums: Fills) -> None:
    """Two hard jets nearly always share a vertex, so their distance checks σ without any truth."""
    first, estimate = found.jets.offsets[:-1], found.estimate
    (z1, z2), (sigma1, sigma2) = (
        (gather(x, first), gather(x, first + 1)) for x in (estimate.z, estimate.sigma)
    )
    is_pair = (np.diff(found.jets.offsets) > 1) & (gather(found.jets["pt"], first + 1) > PAIR_PT)
    pull = (z1 - z2) / np.where(is_pair, np.sqrt(sigma1 * sigma1 + sigma2 * sigma2), 1)
    sums.fill("pair_pull", Weights(found.weights.nominal), {"pull": axes.PULL.index(pull)}, is_pair)


def _fill_jet_scores(found: PileupEvaluation, weights: Weights, sums: Fills) -> None:
    jets, layout = found.jets, found.loaded.record.layout
    if found.associated is None:
        return
    is_judged = jets["pt"] < JET_SCORE_PT
    if "true_vertex" in jets.columns:
        is_hard = jets["true_vertex"] == 0
        is_judged &= np.isfinite(jets["true_vertex"])
    elif "true_z" in jets.columns and (layout.matched or layout.matched_within):
        is_hard = np.isfinite(jets["true_z"])
    else:
        return
    probability = np.clip(found.associated.probability, 1e-7, 1 - 1e-7)
    scores = np.log(probability / (1 - probability)), 100 * found.associated.rpt
    for method, score in enumerate(scores):
        indices: Indices = {"method": method, "origin": is_hard, "score": axes.SCORE.index(score)}
        sums.fill("jet_scores", weights, indices, is_judged)


def _fill_errors(found: PileupEvaluation, weights: Weights, sums: Fills) -> None:
    """Compare the model and the baselines with the truth, for the jets that have one."""
    estimate, true_z = found.estimate, found.jets["true_z"]
    known = np.isfinite(true_z)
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
    gaussians = zip(estimate.weights, estimate.means, estimate.widths, strict=True)
    parts = [weight * normal_cdf((true_z - mean) / width) for weight, mean, width in gaussians]
    below = np.clip(sum(parts[1:], parts[0]), 0, 0.9999)
    sums.fill("quantile", weights, {"quantile": axes.QUANTILE.index(below)}, known)
