"""A trigger study's figures: rates, turn-on curves, and checks on single jets."""

import itertools

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis import jet_checks, trigger_study
from jetsieve.analysis.figures.captions import Labelling, caption, literal
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.marks import (
    CHOOSE,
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
from jetsieve.analysis.rates import BIASED, Rates, is_biased, signal_datasets
from jetsieve.analysis.roc import Roc
from jetsieve.analysis.spectrum import NothingToShow, edges_of, effective_size, fraction, select
from jetsieve.execution.result import Names, Result, require_result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.cuts import KINDS, Discriminant
from jetsieve.processors.histograms import choose
from jetsieve.processors.pileup_fills import JET_SCORE_PT, PAIR_PT
from jetsieve.processors.pileup_histograms import JET_SCORES

PALETTES = {
    "mlpl": (0, 5, 7, 9),
    "llr": (1, 6, 5, 7),
    "association": (2, 6, 5, 9),
    "median_mlpl": (3,) * 4,
    "rpt": (4,) * 4,
    "pt": (8,) * 4,
}
"""For each kind of discriminant, its colour for n = 4, 1, 2 and 3."""


def colour_of(discriminant: Discriminant) -> str:
    palette = PALETTES.get(discriminant.kind)
    return COLOURS[palette[discriminant.group[0] % 4]] if palette else "black"


def pileup_caption(ax: Axes, result: Result, note: str, label: Labelling) -> None:
    """Also name the model, and mark a result whose files have lost their pile-up tracks."""
    about = f"Model {literal(str(result.settings['model']))}"
    about += f". {BIASED}" if is_biased(result) else ""
    caption(ax, f"{about}\n{note}".strip(), label, result)


@styled
def rates(
    result: Result, names: Names = None, *, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw the background's rate against the signal's efficiency, at each method's best threshold.

    Args:
        result: Of a pile-up run with a signal and a background dataset.
        names: Methods and baselines, such as `rpt_4_all`. By default, those for all jets.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    if not trigger_study.can_compare(require_result(result, "pileup")):
        raise NothingToShow("This needs a signal and a background. Name the first with --signal.")
    methods = {x.name: x for x in trigger_study.methods(result)}
    usual = [k for k, x in methods.items() if x.group[0] == result.settings["signal_jets"]]
    targets = result.settings["target_rate"] if Rates.of(result).in_hertz else ()
    least = 0.02 if targets else 0.3
    ax = axes_or_new(ax)
    for name in choose("method", names or usual, methods):
        method = methods[name]
        found = trigger_study.for_efficiency(result, name, np.linspace(least, 0.995, 140))
        shown = found.rate > 0
        rate, line = found.rate[shown], "-" if name.startswith(("mlpl", "llr", "asso")) else "--"
        if method.group[1]:
            line = ":" if method.group[1] % 2 else "-."
        look = {"label": method.words, "color": colour_of(method), "linestyle": line}
        band(ax, found.efficiency[shown], rate, np.fmin(found.rate_error[shown], 0.7 * rate), look)
    what = "Rate [Hz]" if Rates.of(result).in_hertz else "Fraction of the background that passes"
    ax.set(xlabel="Signal efficiency", ylabel=what, xlim=(least, 1))
    for target in targets:
        ax.axhline(target, color="black", linewidth=0.8, label="Target")
    ax.set_yscale("log" if any(np.size(line.get_ydata()) for line in ax.lines) else "linear")
    legend(ax, 2)
    pileup_caption(ax, result, f"For {trigger_study.denominator_in_words(result)}", label)
    return ax


def cut_efficiencies(
    result: Result, histogram: str, groups: dict[str, list[str]], ax: Axes | None
) -> Axes:
    """Draw the fraction of each group of datasets that passes each cut, in a histogram's bins."""
    curves: list[tuple[Floats, Floats, Look]] = []
    cuts = trigger_study.labels(require_result(result, "pileup"), histogram)
    pairs = itertools.product(cuts, groups.items())
    for cut, (name, datasets) in pairs:
        colour = COLOURS[len(curves) % len(COLOURS)]
        sums = select(result, histogram, datasets, cut=cut)[1:-1]
        value, error = fraction(sums[:, 1], sums.sum(axis=1))
        value[np.array([effective_size(x) for x in sums.sum(axis=1)]) < FEWEST] = np.nan
        look: Look = {"label": literal(f"{cut}, {name}"), "color": colour}
        if np.isfinite(value).any():
            curves.append((value, error, look))
    if not curves:
        raise NothingToShow(f"This needs a --cut or a --trigger, and {FEWEST} events in a bin.")
    ax = axes_or_new(ax)
    for curve in curves[: len(COLOURS)]:
        points(ax, edges_of(result, histogram, result.binning(histogram).axes[1].name), *curve)
    ax.set(ylabel="Efficiency", ylim=(-0.04, 1.04))
    ax.set_yticks(np.linspace(0, 1, 6))
    more = len(curves) > len(COLOURS)
    legend(ax, title=f"The first {len(COLOURS)} of {len(curves)}. {CHOOSE}" if more else None)
    return ax


@styled
def turn_on(
    result: Result, *, datasets: Names = None, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw each cut's efficiency against the n-th true or offline jet's pT, for a cut on n jets.

    No threshold is in the denominator.

    Args:
        result: Of a pile-up run with a cut, on files whose layout has `reference_jets`.
        datasets: Datasets or processes, or globs of them. By default, the signal.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    groups = groups_of(result, datasets or signal_datasets(result) or None)
    ax = cut_efficiencies(result, "turn_on", dict(groups), ax)
    ax.set(xlabel="$p_T$ of the n-th reference jet [GeV]", xlim=(0, None))
    pileup_caption(ax, result, "Of all selected events with such a jet", label)
    return ax


@styled
def jet_roc(
    result: Result, *, datasets: Names = None, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw the rejection of single pile-up jets, by the association and by RpT.

    Args:
        result: Of a pile-up run with truth.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    curves: list[tuple[Roc, Look]] = [
        (
            jet_checks.jet_roc(result, method, np.linspace(0.7, 0.995, 60), datasets),
            {"label": KINDS[method], "color": COLOURS[PALETTES[method][0]]},
        )
        for method in JET_SCORES
    ]
    ax = axes_or_new(ax)
    roc_curves(ax, curves, JET_SCORES.index("rpt"))
    ax.set_ylabel("Rejection of pile-up jets")
    pileup_caption(ax, result, f"Single jets below {JET_SCORE_PT:g} GeV", label)
    return ax


@styled
def calibration(
    result: Result, *, datasets: Names = None, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw the distance in z of the two hardest jets over its error. This needs no truth.

    Args:
        result: Of a pile-up run.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    spectra, title = largest(
        {k: jet_checks.jet_spectrum(result, "pair_pull", x) for k, x in groups_of(result, datasets)}
    )
    if not spectra:
        raise NothingToShow(f"No event has two jets above {PAIR_PT:g} GeV.")
    ax, x = axes_or_new(ax), np.linspace(-6, 6, 241)
    for colour, (name, spectrum) in zip(itertools.cycle(COLOURS), spectra.items()):
        shape(ax, spectrum, x[::5], {"label": name, "color": colour}, density=True)
    ax.plot(x, np.exp(-0.5 * x**2) / np.sqrt(2 * np.pi), "k--", label="Unit Gaussian")
    ax.set(xlabel=r"$(z_1 - z_2)\,/\,(\sigma_1^2 + \sigma_2^2)^{1/2}$", ylabel="Density")
    ax.set(xlim=(-6, 6), ylim=(0, None))
    legend(ax, title=title)
    pileup_caption(ax, result, f"The two hardest jets, above {PAIR_PT:g} GeV", label)
    return ax
