"""The pile-up job's histograms."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jetsieve.kernels.compile import Array
from jetsieve.kernels.tracks import BASELINES
from jetsieve.models.dipz.typical import SCALES
from jetsieve.processors.tally import Book, categories, variable

CLASSES = ("signal", "background", "unlabelled", "few_jets")
"""An event with too few selected jets to be signal is `few_jets`, whatever else is known."""
SIGNAL, BACKGROUND, UNLABELLED, FEW_JETS = range(len(CLASSES))
ESTIMATORS = ("dipz", *BASELINES)
COARSENING = 10
"""The score axis of the efficiency studies keeps one edge in this many."""


def _mirrored(positive: Array) -> Array:
    return np.concatenate([-positive[::-1], [0], positive])


# Linear where cuts are made, so that each of ATLAS's tenths is an edge, and then geometric.
SCORE_EDGES = np.concatenate(
    [-np.geomspace(1e7, 25, 501)[:-1], np.arange(-1250, 1251) / 50, np.geomspace(25, 1e3, 301)[1:]]
)
RESIDUAL_EDGES = _mirrored(np.geomspace(1e-3, 1e3, 301))
ERROR_EDGES = np.geomspace(1e-3, 1e3, 61)
PULL_EDGES = _mirrored(np.concatenate([np.arange(1, 201) / 20, np.geomspace(10, 1e4, 151)[1:]]))
QUANTILE_EDGES = np.arange(1001) / 1000
SCALE_EDGES = np.geomspace(1e-6, 1e8, 141)
Z_EDGES = np.linspace(-250, 250, 101)
PT_EDGES = np.array([0, 15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 150, 250, 500, 1000.0])
ETA_EDGES = np.array([*np.arange(9) * 3 / 10, 2.8, 3.2, 4.9])
TRACK_EDGES = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 41.0])
PILEUP_EDGES = np.array([0, 10, *range(20, 100, 5), *range(100, 261, 20)], float)
JET_AXES = {
    "pt": ("Jet $p_T$ [GeV]", PT_EDGES),
    "eta": (r"Jet $|\eta|$", ETA_EDGES),
    "tracks": ("Tracks in the jet", TRACK_EDGES),
}


def pileup_book(scores: Iterable[str], variations: Sequence[str], trigger: bool) -> Book:
    classes, weights = categories("class", CLASSES), categories("variation", variations)
    estimators = categories("estimator", ESTIMATORS)
    error = variable("error", r"$|z - z_\mathrm{true}|$ [mm]", ERROR_EDGES)
    book: dict[str, Sequence[Any]] = {
        "events": (weights, classes),
        "jet_z": (variable("z", "Predicted $z$ [mm]", Z_EDGES),),
        "jet_sigma": (variable("sigma", r"Predicted $\sigma$ [mm]", ERROR_EDGES),),
        "input_scales": (categories("input", SCALES), variable("size", "GeV or mm", SCALE_EDGES)),
        "residual": (
            estimators,
            variable("residual", r"$z - z_\mathrm{true}$ [mm]", RESIDUAL_EDGES),
        ),
        "pull": (variable("pull", r"$(z - z_\mathrm{true})\,/\,\sigma$", PULL_EDGES),),
        "quantile": (variable("quantile", r"Predicted $P(z < z_\mathrm{true})$", QUANTILE_EDGES),),
        **{
            f"error_vs_{k}": (estimators, variable(k, *axis), error) for k, axis in JET_AXES.items()
        },
    }
    fine, coarse = (variable("score", "Score", SCORE_EDGES[::step]) for step in (1, COARSENING))
    pileup = variable("pileup", "Pile-up collisions", PILEUP_EDGES)
    for name in scores:
        book[name] = weights, classes, fine
        book[f"{name}_vs_pileup"] = classes, pileup, coarse
        book[f"{name}_vs_pt"] = (
            classes,
            variable("pt", "$p_T$ of the n-th jet [GeV]", PT_EDGES),
            coarse,
        )
    if trigger:
        book["trigger"] = weights, classes, categories("decision", ("fail", "pass"))
    return book
