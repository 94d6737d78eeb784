"""The pile-up job's histograms."""

from collections.abc import Iterable

import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.tracks import BASELINES
from jetsieve.models.dipz.typical import SCALES
from jetsieve.processors.axes import Binning, Bins, Categories

CLASSES = ("signal", "background", "unlabelled", "few_jets")
"""An event with too few selected jets to be signal is `few_jets`, whatever else is known."""
SIGNAL, BACKGROUND, UNLABELLED, FEW_JETS = range(len(CLASSES))
JET_CLASSES = ("few_jets", "jets", "true_jets")
"""Whatever its dataset: an event has too few jets, enough, or enough from one true vertex."""
JET_SCORES = ("association", "rpt")
ESTIMATORS = ("dipz", *BASELINES)
COARSENING = 10
"""The score axis of the efficiency studies keeps one edge in this many."""


def _mirrored(positive: Floats) -> Floats:
    return np.concatenate([-positive[::-1], [0], positive])


# Linear where cuts are made, so that each of ATLAS's tenths is an edge, and then geometric.
SCORE_EDGES = np.concatenate(
    [-np.geomspace(1e7, 25, 501)[:-1], np.arange(-1250, 1251) / 50, np.geomspace(25, 1e3, 301)[1:]]
)
_SIZES = np.geomspace(1e-3, 1e3, 61)
_PULLS = np.concatenate([np.arange(1, 201) / 20, np.geomspace(10, 1e4, 151)[1:]])
_PT_EDGES = np.array([0, 15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 150, 250, 500, 1000])

SCORE = Bins("score", "Score", SCORE_EDGES)
COARSE_SCORE = Bins("score", "Score", SCORE_EDGES[::COARSENING])
RESIDUAL = Bins("residual", r"$z - z_\mathrm{true}$ [mm]", _mirrored(np.geomspace(1e-3, 1e3, 301)))
ERROR = Bins("error", r"$|z - z_\mathrm{true}|$ [mm]", _SIZES)
PULL = Bins("pull", r"$(z - z_\mathrm{true})\,/\,\sigma$", _mirrored(_PULLS))
QUANTILE = Bins("quantile", r"Predicted $P(z < z_\mathrm{true})$", np.arange(1001) / 1000)
INPUT_SIZE = Bins("size", "GeV or mm", np.geomspace(1e-6, 1e8, 141))
JET_Z = Bins("z", "Predicted $z$ [mm]", np.linspace(-250, 250, 101))
JET_SIGMA = Bins("sigma", r"Predicted $\sigma$ [mm]", _SIZES)
NTH_PT = Bins("pt", "$p_T$ of the n-th jet [GeV]", _PT_EDGES)
PILEUP = Bins(
    "pileup", "Pile-up collisions", np.array([0, 10, *range(20, 100, 5), *range(100, 261, 20)])
)
REFERENCE_PT = Bins(
    "pt",
    "$p_T$ of the n-th reference jet [GeV]",
    np.array([*range(10, 50, 4), *range(50, 100, 10), 100, 125, 150, 200, 300, 500]),
)
REACH = Bins("eta", r"$|\eta|$", np.arange(51) / 10)
JET_AXES = {
    "pt": Bins("pt", "Jet $p_T$ [GeV]", _PT_EDGES),
    "eta": Bins("eta", r"Jet $|\eta|$", np.array([*np.arange(9) * 3 / 10, 2.8, 3.2, 4.9])),
    "tracks": Bins(
        "tracks",
        "Tracks in the jet",
        np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 41]),
    ),
}


def pileup_binnings(
    scores: Iterable[str], variations: tuple[str, ...], trigger: bool
) -> dict[str, Binning]:
    classes, estimators = Categories("class", CLASSES), Categories("estimator", ESTIMATORS)
    binnings = {
        "events": Binning(classes, variations=variations),
        "jet_z": Binning(JET_Z),
        "jet_sigma": Binning(JET_SIGMA),
        "input_scales": Binning(Categories("input", SCALES), INPUT_SIZE),
        "residual": Binning(estimators, RESIDUAL),
        "pull": Binning(PULL),
        "quantile": Binning(QUANTILE),
        "pair_pull": Binning(PULL),
        "reach": Binning(Categories("of", ("jet", "hardest_track")), REACH),
        "jet_scores": Binning(
            Categories("method", JET_SCORES), Categories("origin", ("pileup", "hard")), SCORE
        ),
    }
    for name, axis in JET_AXES.items():
        binnings[f"error_vs_{name}"] = Binning(estimators, axis, ERROR)
    for name in scores:
        binnings[name] = Binning(classes, SCORE, variations=variations)
        binnings[f"{name}_vs_pileup"] = Binning(classes, PILEUP, COARSE_SCORE)
        binnings[f"{name}_vs_pt"] = Binning(classes, NTH_PT, COARSE_SCORE)
    if trigger:
        decision = Categories("decision", ("fail", "pass"))
        binnings["trigger"] = Binning(classes, decision, variations=variations)
    return binnings


def trigger_binnings(
    methods: Iterable[str],
    thresholds: Iterable[float],
    cuts: tuple[str, ...],
    variations: tuple[str, ...],
) -> dict[str, Binning]:
    jets, decision = Categories("jets", JET_CLASSES), Categories("decision", ("fail", "pass"))
    threshold = Categories("threshold", tuple(f"{x:g}" for x in thresholds))
    binnings = {"selected": Binning(jets, variations=variations)}
    binnings |= {f"{name}_scan": Binning(threshold, jets, SCORE) for name in methods}
    if cuts:
        binnings["cuts"] = Binning(Categories("cut", cuts), jets, decision, variations=variations)
        binnings["turn_on"] = Binning(Categories("cut", cuts), REFERENCE_PT, decision)
        for axis in (NTH_PT, PILEUP):
            binnings[f"cuts_vs_{axis.name}"] = Binning(Categories("cut", cuts), axis, decision)
    return binnings
