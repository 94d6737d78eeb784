"""How well the discriminants tell signal from pile-up."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis import pileup
from jetsieve.analysis.figures import pileup_jets, triggers
from jetsieve.analysis.figures.marks import FEWEST, Look, band, points, roc_curves, shape
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, headroom, literal, styled
from jetsieve.analysis.figures.triggers import pileup_caption
from jetsieve.analysis.spectrum import (
    NothingToShow,
    Spectrum,
    edges_of,
    effective_size,
    fraction,
    select,
)
from jetsieve.errors import InputError
from jetsieve.execution.result import Names, Result
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.cuts import Discriminant
from jetsieve.processors.histograms import choose
from jetsieve.processors.pileup_histograms import CLASSES, JET_AXES

_LINEAR_WIDTH = 10.0


def _looks(result: Result) -> dict[str, Look]:
    """The colour goes by the kind and n, so it is the same in every figure, and the line by m."""
    looks: dict[str, Look] = {}
    names = pileup.discriminants(result)
    pools = sorted({name.rpartition("_")[2] for name in names} - {"all"}, key=int, reverse=True)
    lines = {"all": "-", **dict(zip(pools, itertools.cycle(("--", ":", "-.")), strict=False))}
    for name, words in names.items():
        looks[name] = {
            "label": words,
            "color": triggers.colour_of(Discriminant.named(name)),
            "linestyle": lines[name.rpartition("_")[2]],
        }
    return looks


def headline(result: Result) -> list[str]:
    """The last of each kind that was asked for: by default, n = 4 among all jets."""
    names = pileup.discriminants(result)
    return [
        same[-1]
        for kind in ("mlpl", "llr", "association")
        if (same := [x for x in names if x.startswith(kind)])
    ]


def _look_of(result: Result, name: str) -> Look:
    looks = _looks(result)
    if name not in looks:
        raise InputError(f"The result has no discriminant {name}. It has: {', '.join(looks)}.")
    return looks[name]


@styled
def roc(
    result: Result,
    names: Names = None,
    *,
    datasets: Names = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    names = choose("discriminant", names or None, pileup.discriminants(result))
    looks = [_look_of(result, name) for name in names]
    curves = [pileup.roc(result, name, np.linspace(0.5, 0.998, 167), datasets) for name in names]
    reference = names.index(main) if (main := headline(result)[0]) in names else 0
    ax = axes_or_new(ax)
    roc_curves(ax, list(zip(curves, looks, strict=True)), reference)
    pileup_caption(ax, result, f"Events with {result.settings['signal_jets']} or more jets", label)
    return ax


def _score_axis(ax: Axes, spectra: Sequence[Spectrum], words: str) -> Any:
    """Lay out an axis that is linear near 0 and logarithmic far out, and return its bin edges."""
    ends = np.array([Spectrum(x.edges, x.sums).quantile([0.02, 0.999]) for x in spectra])
    low, high = np.arcsinh(np.array([ends.min() - 1, ends.max() + 1]) / _LINEAR_WIDTH)
    edges = _LINEAR_WIDTH * np.sinh(np.linspace(low, high, 51))
    ax.set_xscale("asinh", linear_width=_LINEAR_WIDTH)
    ticks = (
        [-1e6, -1e5, -1e4, -1e3, -100, -30, -10, 0, 10, 30, 100]
        if high - low > 2
        else range(-100, 101, 5)
    )
    ax.set_xticks(
        ticks,
        [f"$-10^{np.log10(-x):.0f}$" if x < -100 else f"{x:g}".replace("-", "−") for x in ticks],
    )
    ax.set_xticks([], minor=True)
    ax.set(xlabel=words, xlim=edges[[0, -1]])
    return edges


def _filled(spectra: dict[str, Spectrum]) -> dict[str, Spectrum]:
    filled = [(name, x) for name, x in spectra.items() if x and x.above[0, 0] > 0]
    if not filled:
        raise NothingToShow("No event has enough jets for this discriminant.")
    return dict(filled[: len(COLOURS)])


@styled
def distribution(
    result: Result, name: str | None = None, *, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """A discriminant for signal, for background, and for each dataset that is neither."""
    name = name or headline(result)[0]
    words = _look_of(result, name)["label"]
    spectra = {kind.capitalize(): pileup.scores(result, name, kind) for kind in CLASSES[:2]}
    spectra |= {
        literal(process): pileup.scores(result, name, "unlabelled", datasets)
        for process, datasets in result.processes.items()
    }
    spectra = _filled(spectra)
    ax = axes_or_new(ax)
    edges = _score_axis(ax, list(spectra.values()), words)
    for colour, (kind, spectrum) in zip(COLOURS, spectra.items(), strict=False):
        shape(ax, spectrum, edges, {"label": kind, "color": colour})
    ax.set(ylabel="Fraction of events", ylim=(0, None))
    headroom(ax, 0.15)
    ax.legend(loc="upper left")
    pileup_caption(ax, result, f"Events with {result.settings['signal_jets']} or more jets", label)
    return ax


@styled
def pass_fraction(
    result: Result, name: str | None = None, *, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """The fraction of each dataset's selected events that pass, against the cut.

    This needs no truth.
    """
    name = name or headline(result)[0]
    words = _look_of(result, name)["label"]
    spectra = _filled(
        {
            literal(process): pileup.scores(result, name, CLASSES, datasets)
            for process, datasets in result.processes.items()
        }
    )
    ax = axes_or_new(ax)
    cuts = _score_axis(ax, list(spectra.values()), f"Cut on {words}")
    for dataset, spectrum in spectra.items():
        band(ax, cuts, *spectrum.efficiency(spectrum.position_of(cuts)), {"label": dataset})
    ax.set(ylabel="Fraction of events that pass", ylim=(0, 1.05))
    ax.legend(loc="lower left")
    pileup_caption(ax, result, "", label)
    return ax


@styled
def efficiency(
    result: Result,
    against: str = "pileup",
    names: Names = None,
    working_point: float = 0.8,
    *,
    datasets: Names = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Signal and background efficiency at one cut, against `pileup` or the n-th jet's `pt`.

    For a run with a trigger or cuts, those are drawn, unless you name discriminants.
    """
    if against not in ("pileup", "pt"):
        raise InputError(f"Cannot plot against {against}: choose pileup or pt.")
    nth = f"$p_T$ of jet {result.settings['signal_jets']} [GeV]"
    xlabel = "Pile-up collisions" if against == "pileup" else nth
    if names is None and f"cuts_vs_{against}" in result.binnings:
        chosen = result.choose_datasets(datasets)
        groups = {k: [x for x in own if x in chosen] for k, own in result.processes.items()}
        groups = {name: own for name, own in groups.items() if own}
        ax = triggers.cut_efficiencies(result, f"cuts_vs_{against}", groups, ax)
        ax.set_xlabel(xlabel)
        pileup_caption(ax, result, "Of all selected events", label)
        return ax
    curves = []
    for name in choose("discriminant", names or headline(result), pileup.discriminants(result)):
        look, histogram = _look_of(result, name), f"{name}_vs_{against}"
        signal, background = (
            select(result, histogram, datasets, NOMINAL, **{"class": kind}) for kind in CLASSES[:2]
        )
        spectrum = Spectrum(edges_of(result, histogram), signal.sum(axis=0))
        if not spectrum:
            raise NothingToShow(f"The result has no signal events with a known {against}.")
        position = max(int(np.rint(spectrum.position_for(working_point))), 1)
        for kind, sums, line in (("signal", signal, "-"), ("background", background, "--")):
            total = sums[1:-1].sum(axis=1)
            value, error = fraction(sums[1:-1, position:].sum(axis=1), total)
            value[np.array([effective_size(x) for x in total]) < FEWEST] = np.nan
            words = f"{look['label']} ≥ {spectrum.value_at(position):.6g}, {kind}"
            if np.isfinite(value).any():
                curves.append((value, error, {**look, "label": words, "linestyle": line}))
    if not curves:
        raise NothingToShow(f"No bin has {FEWEST} events.")
    ax = axes_or_new(ax)
    for curve in curves:
        points(ax, edges_of(result, histogram, against), *curve)
    ax.set(xlabel=xlabel, ylabel="Efficiency", ylim=(-0.04, 1.4))
    ax.set_yticks(np.linspace(0, 1, 6))
    ax.legend(ncols=2, loc="upper center", columnspacing=0.8, handletextpad=0.3)
    pileup_caption(ax, result, f"Cuts near {working_point:.0%} signal efficiency", label)
    return ax


def gallery(result: Result) -> dict[str, tuple[str, Callable[..., Axes]]]:
    """Every figure of a run, by file name, with a line about it."""
    part, words = functools.partial, pileup.discriminants(result)
    return {
        "rates": ("The background's rate against the signal's efficiency", triggers.rates),
        "turn_on": ("Efficiency against the n-th true or offline jet's pT", triggers.turn_on),
        "roc": ("Background rejection against signal efficiency", roc),
        **{
            name: (f"The distribution of {words[name]}", part(distribution, name=name))
            for name in words
            if not name.startswith("median")
        },
        "pass_fraction": ("The fraction of events that pass a cut", pass_fraction),
        "efficiency_vs_pileup": ("Efficiency against pile-up", efficiency),
        "efficiency_vs_pt": (
            "Efficiency against the n-th jet's pT",
            part(efficiency, against="pt"),
        ),
        "jet_roc": ("The rejection of single pile-up jets", triggers.jet_roc),
        "calibration": ("The distance of two hard jets over its error", triggers.calibration),
        "pulls": ("The error in z over its predicted size", pileup_jets.pulls),
        "residuals": ("The error in z", pileup_jets.residuals),
        **{
            f"resolution_vs_{name}": (
                f"Resolution against {name}, beside simple baselines",
                part(pileup_jets.resolution, against=name),
            )
            for name in JET_AXES
        },
        **{
            f"jet_{name}": (f"The jets' predicted {name}", part(pileup_jets.predictions, of=name))
            for name in ("z", "sigma")
        },
    }
