"""Scored jets into the decorrelation job's histograms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.device import device_of
from jetsieve.kernels.jagged import compact
from jetsieve.models.taggers.weights import PT_BINS
from jetsieve.processors import decorrelation_histograms as axes
from jetsieve.processors.axes import score_axis
from jetsieve.processors.decorrelation_settings import DecorrelationSettings
from jetsieve.processors.jet_selection import SelectedJets
from jetsieve.processors.sums import Fills, Weights
from jetsieve.processors.templates import TEMPLATES


@dataclass(frozen=True)
class _Group:
    """The jets of some classes, with their bins."""

    rows: Integers
    weights: Weights
    bins: Mapping[str, Integers]

    def along(self, *names: str) -> dict[str, Integers]:
        return {name: self.bins[name] for name in names}


def fill_jets(
    jets: SelectedJets,
    weights: Weights,
    oriented_scores: Mapping[str, Floats],
    settings: DecorrelationSettings,
    sums: Fills,
) -> None:
    """Fill the kinematics, and each tagger's score, which is to rise towards signal."""
    mass, kinematics = jets.columns[settings.mass], sums.binnings["jets"]
    bins: dict[str, Integers] = {
        "class": jets.jet_class,
        "pt": kinematics.bins("pt").index(jets.columns[settings.pt]),
        "mass": kinematics.bins("mass").index(mass),
        "window": ((mass > settings.window[0]) & (mass < settings.window[1])).astype(np.int64),
    }
    if "npv" in jets.columns:
        # A jet whose event has no number of vertices goes to the underflow, which nothing reads.
        bins["npv"] = axes.NPV.index(jets.columns["npv"])
    sums.fill("jets", weights, {name: bins[name] for name in ("class", "pt", "mass")})

    # Split once, so that each tagger's fills go through only the jets that they add.
    is_signal = jets.jet_class == axes.SIGNAL
    signal, others = (
        _Group(rows, weights.take(rows), {name: index.take(rows) for name, index in bins.items()})
        for _, rows in (compact(is_signal), compact(~is_signal))
    )
    if len(signal.rows):
        _fill_signal(signal, oriented_scores, sums)
    if len(others.rows):
        _fill_others(others, oriented_scores, sums)
    _fill_working_points(jets, weights, oriented_scores, settings, sums)


def fill_left_out(jets: SelectedJets, event_weights: Floats, sums: Fills) -> None:
    """Fill the weights that each step of the selection has removed, for the cut flow."""
    weights = device_of(jets.all_weights).put(event_weights).take(jets.all_events)
    step = {"step": jets.failed_step}
    sums.fill("left_out", Weights(weights * jets.all_weights), step, ~jets.kept)


def _fill_working_points(
    jets: SelectedJets,
    weights: Weights,
    scores: Mapping[str, Floats],
    settings: DecorrelationSettings,
    sums: Fills,
) -> None:
    """Fill the templates, and the background's closure. All taggers share their other axes."""
    mass, pt = jets.columns[settings.mass], jets.columns[settings.pt]
    values = {"pt": pt, "mass": mass, "rho": axes.rho_of(mass, pt)}
    background = jets.jet_class == axes.BACKGROUND
    shared: dict[str, dict[str, Integers]] = {}

    def bins_for(kind: str, name: str, along: Sequence[str]) -> dict[str, Integers]:
        if kind not in shared:
            binning = sums.binnings[f"{name}:{kind}"]
            shared[kind] = {axis: binning.bins(axis).index(values[axis]) for axis in along}
        return shared[kind]

    for name, all_scores in scores.items():
        has_templates = f"{name}:{TEMPLATES}" in sums.binnings
        if weights.shift is not None and not has_templates:
            continue
        score = {"score": sums.binnings[f"{name}:closure"].bins("score").index(all_scores)}
        if has_templates:
            bins = bins_for(TEMPLATES, name, ("pt", "mass")) | {"class": jets.jet_class}
            sums.fill(f"{name}:{TEMPLATES}", weights, bins | score)
        if weights.shift is None:
            bins = bins_for("closure", name, ("pt", "mass", "rho"))
            sums.fill(f"{name}:closure", weights, bins | score, background)


def _coarse(fine: Integers) -> Integers:
    to_coarse = score_axis(axes.SCORE_BITS).to_coarser(axes.COARSE_SCORE_BITS)
    coarse: Integers = device_of(fine).constant(to_coarse).take(fine)
    return coarse


def _fill_signal(jets: _Group, scores: Mapping[str, Floats], sums: Fills) -> None:
    for name, all_scores in scores.items():
        fine = {"score": score_axis(axes.SCORE_BITS).index(all_scores.take(jets.rows))}
        sums.fill(f"{name}:signal", jets.weights, jets.along("pt", "window") | fine)
        if "npv" in jets.bins and jets.weights.shift is None:
            coarse = {"score": _coarse(fine["score"])}
            sums.fill(f"{name}:signal_vs_npv", jets.weights, jets.along("npv", "pt") | coarse)


def _fill_others(jets: _Group, scores: Mapping[str, Floats], sums: Fills) -> None:
    """Unlabelled jets get their mass spectra. The further studies are of background alone."""
    background = jets.bins["class"] == axes.BACKGROUND
    in_window = background & (jets.bins["window"] == 1)
    pt_range = (jets.bins["pt"] - 1) // (PT_BINS // axes.PT_RANGES) + 1
    regions = {"pt": {"pt": pt_range, "mass": jets.bins["mass"]}}
    if "npv" in jets.bins:
        regions["npv"] = jets.along("npv", "mass")
    weight = {"jet_weight": axes.WEIGHT.index(jets.weights.nominal)}
    for variable, region in regions.items():
        sums.fill(f"weights_vs_{variable}", jets.weights, region | weight, background)

    for name, all_scores in scores.items():
        fine = {"score": score_axis(axes.SCORE_BITS).index(all_scores.take(jets.rows))}
        sums.fill(f"{name}:mass", jets.weights, jets.along("class", "mass") | fine)
        if jets.weights.shift is not None:
            continue
        coarse = {"score": _coarse(fine["score"])}
        sums.fill(f"{name}:window", jets.weights, fine, in_window)
        for variable, region in regions.items():
            sums.fill(f"{name}:mass_vs_{variable}", jets.weights, region | coarse, background)
