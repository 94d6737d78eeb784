"""Scored jets into the decorrelation job's histograms."""

from collections.abc import Mapping, Sequence
from typing import Any

from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.compile import Array
from jetsieve.models.taggers.base import Kinematics, Tagger
from jetsieve.processors import decorrelation_book as axes
from jetsieve.processors.tally import Entries


def fill_jets(
    taggers: Mapping[str, Tagger[Any]],
    settings: Kinematics,
    window: Sequence[float],
    table: Mapping[str, Array],
    scores: Mapping[str, Array],
    weights: Sequence[Array],
    entries: Entries,
) -> None:
    """`weights` has an entry for each variation, the nominal one first."""
    _, _, pt_axis, mass_axis = entries.book["jets"]
    kind, pt = table["class"], bin_index(pt_axis.edges, table[settings.pt])
    mass = bin_index(mass_axis.edges, table[settings.mass])
    first, last = axes.window_bins(mass_axis.edges, window)
    in_window, pt_range = (
        (mass >= first) & (mass < last),
        (pt - 1) // (pt_axis.size // axes.PT_RANGES) + 1,
    )
    signal, background = kind == axes.SIGNAL, kind == axes.BACKGROUND
    for variation, weight in enumerate(weights):
        entries.fill("jets", weight, variation, kind, pt, mass)
    npv = bin_index(axes.NPV_EDGES, table["npv"]) if "npv" in table else None
    for name, score in scores.items():
        edges = taggers[name].arrays["edges"]
        fine = bin_index(edges, taggers[name].orient(score))
        step = axes.coarsening(edges)
        coarse = (fine + step - 1) // step
        for variation, weight in enumerate(weights):
            if not signal.all():
                entries.fill(f"{name}:mass", weight, variation, kind, mass, fine, where=~signal)
            if signal.any():
                entries.fill(f"{name}:signal", weight, variation, pt, in_window, fine, where=signal)
        if background.any():
            entries.fill(f"{name}:mass_vs_pt", weights[0], pt_range, mass, coarse, where=background)
        for histogram, members, other in (("mass", background, mass), ("signal", signal, pt)):
            if npv is not None and members.any():
                entries.fill(
                    f"{name}:{histogram}_vs_npv", weights[0], npv, other, coarse, where=members
                )
