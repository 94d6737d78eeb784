"""The decorrelation job's histograms.

Their score axes rise towards signal, whatever the tagger's side.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jetsieve.kernels.compile import Array
from jetsieve.models.taggers.base import Kinematics
from jetsieve.models.taggers.weights import PT_BINS
from jetsieve.processors.tally import Book, categories, variable

CLASSES = ("background", "unlabelled", "signal")
BACKGROUND, UNLABELLED, SIGNAL = range(len(CLASSES))
MASS_BINS = 50
PT_RANGES = 6
"""Of the study against pT. The signal's finer bins, for its reweighting, divide them evenly."""
NPV_EDGES = np.array([0, 10, 20, 30, 40, 60, 100, 250.0])


def coarsening(edges: Array) -> int:
    """The score axes of the studies against pT and vertices keep one edge in this many."""
    return 4 if len(edges) > 64 else 1


def decorrelation_book(
    edges: Mapping[str, Array], kinematics: Kinematics, variations: Sequence[str]
) -> Book:
    weights, npv = categories("variation", variations), variable("npv", "Vertices", NPV_EDGES)
    mass = variable("mass", "Jet mass [GeV]", np.linspace(*kinematics.mass_range, MASS_BINS + 1))
    pt_edges = np.geomspace(*kinematics.pt_range, PT_BINS + 1)
    pt, pt_range = (
        variable("pt", "Jet $p_T$ [GeV]", pt_edges[::step]) for step in (1, PT_BINS // PT_RANGES)
    )
    window = categories("window", ("outside", "inside"))
    book: dict[str, Sequence[Any]] = {"jets": (weights, categories("class", CLASSES), pt, mass)}
    for name, own in edges.items():
        fine = variable("score", "Score, rising towards signal", own)
        coarse = variable("score", fine.label, own[:: coarsening(own)])
        book |= {
            f"{name}:mass": (weights, categories("class", CLASSES[:2]), mass, fine),
            f"{name}:signal": (weights, pt, window, fine),
            f"{name}:mass_vs_pt": (pt_range, mass, coarse),
            f"{name}:mass_vs_npv": (npv, mass, coarse),
            f"{name}:signal_vs_npv": (npv, pt, coarse),
        }
    return book


def window_bins(edges: Array, window: Sequence[float]) -> tuple[int, int]:
    """The first mass bin of the window and the one after its last, with the underflow as bin 0."""
    first, last = (int(np.abs(edges - end).argmin()) + 1 for end in window)
    return first, last
