"""How well the discriminants tell signal from pile-up."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis import pileup
from jetsieve.analysis.figures import pileup_jets, triggers
from jetsieve.analysis.figures.captions import Labelling
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.marks import (
    FEWEST,
    Look,
    band,
    groups_of,
    largest,
    points,
    roc_curves,
    shape,
)
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, styled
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
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.cuts import Discriminant
from jetsieve.processors.histograms import choose
from jetsieve.processors.pileup_histograms import CLASSES, JET_AXES

_LEVELS = (0.005, 0.5, 0.9, 0.999)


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
    label: Labelling = None,
) -> Axes:
    names = choose("discriminant", names or None, pileup.discriminants(result))
    looks = [_look_of(result, name) for name in names]
    curves = [pileup.roc(result, name, np.linspace(0.5, 0.998, 167), datasets) for name in names]
    main = headline(result)[0]
    reference = names.index(main) if main in names else 0
    ax = axes_or_new(ax)
    roc_curves(ax, list(zip(curves, looks, strict=True)), reference)
    pileup_caption(ax, result, f"Events with {result.settings['signal_jets']} or more jets", label)
    return ax


def _score_axis(ax: Axes, spectra: Sequence[Spectrum], words: str) -> Floats:
    """Lay out a linear axis around the peaks, and return its bin edges.

    MLPL's tail reaches a million times as far, and on any axis that holds it the peak is a spike.
    """
    # Events with too few jets have no score, and are no part of the shape.
    scored = [Spectrum(x.edges, x.sums) for x in spectra]
    lowest, middle, upper, highest = np.array([x.quantile(_LEVELS) for x in scored]).T
    low = max(lowest.min(), (middle - 6 * (upper - middle)).max())
    edges = np.linspace(low - 0.5, highest.max() + 0.5, 51)
    ax.set(xlabel=words, xlim=edges[[0, -1]])
    return edges


def _filled(spectra: dict[str, Spectrum]) -> tuple[dict[str, Spectrum], str | None]:
    filled, title = largest(spectra)
    if not filled:
        raise NothingToShow("No event has enough jets for this discriminant.")
    return filled, title


@styled
def distribution(
    result: Result,
    name: str | None = None,
    *,
    datasets: Names = None,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """Draw a discriminant for signal, for background, and for each process that is neither.

    The legend gives the fraction of events that lies below the axis.

    Args:
        result: Of a pile-up run.
        name: A discriminant, such as `llr_4_all`. By default, the last MLPL.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    name = name or headline(result)[0]
    words = _look_of(result, name)["label"]
    spectra = {x.capitalize(): pileup.scores(result, name, x, datasets) for x in CLASSES[:2]}
    for process, own in groups_of(result, datasets):
        if unlabelled := pileup.scores(result, name, "unlabelled", own):
            spectra[f"{process}, unlabelled" if process in spectra else process] = unlabelled
    spectra, title = _filled(spectra)
    ax = axes_or_new(ax)
    edges = _score_axis(ax, list(spectra.values()), words)
    for colour, (kind, spectrum) in zip(COLOURS, spectra.items(), strict=False):
        below = 1 - spectrum.efficiency(spectrum.position_of(edges[0]))[0]
        entry = f"{kind} ({below:.0%} below)" if below >= 0.005 else kind
        shape(ax, spectrum, edges, {"label": entry, "color": colour}, density=True)
    ax.set(ylabel="Fraction of events per unit", ylim=(0, None))
    legend(ax, title=title)
    pileup_caption(ax, result, f"Events with {result.settings['signal_jets']} or more jets", label)
    return ax


@styled
def pass_fraction(
    result: Result,
    name: str | None = None,
    *,
    datasets: Names = None,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """Draw the fraction of each process's selected events that pass a cut. This needs no truth.

    Args:
        result: Of a pile-up run.
        name: A discriminant, such as `llr_4_all`. By default, the last MLPL.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    name = name or headline(result)[0]
    words = _look_of(result, name)["label"]
    spectra, title = _filled(
        {k: pileup.scores(result, name, CLASSES, x) for k, x in groups_of(result, datasets)}
    )
    ax = axes_or_new(ax)
    cuts = _score_axis(ax, list(spectra.values()), f"Cut on {words}")
    for colour, (process, spectrum) in zip(COLOURS, spectra.items(), strict=False):
        passing = spectrum.efficiency(spectrum.position_of(cuts))
        band(ax, cuts, *passing, {"label": process, "color": colour})
    ax.set(ylabel="Fraction of events that pass", ylim=(0, 1.02))
    ax.set_yticks(np.linspace(0, 1, 6))
    legend(ax, title=title)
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
    label: Labelling = None,
) -> Axes:
    """Draw the efficiency of one cut for signal and background, or that of the run's own cuts.

    Args:
        result: Of a pile-up run.
        against: `pileup`, or `pt` for the n-th jet's.
        names: Discriminants. By default, the run's cuts, or else one of each kind.
        working_point: The signal efficiency at which a discriminant is cut.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    if against not in ("pileup", "pt"):
        raise InputError(f"Cannot plot against {against}: choose pileup or pt.")
    nth = f"$p_T$ of jet {result.settings['signal_jets']} [GeV]"
    xlabel = "Pile-up collisions" if against == "pileup" else nth
    if names is None and f"cuts_vs_{against}" in result.binnings:
        groups = dict(groups_of(result, datasets))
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
    ax.set(xlabel=xlabel, ylabel="Efficiency", ylim=(-0.04, 1.04))
    ax.set_yticks(np.linspace(0, 1, 6))
    legend(ax, 2)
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
