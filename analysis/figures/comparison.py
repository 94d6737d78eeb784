"""Several results in one figure, each over its ratio to the first."""

import functools
import itertools
from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis import pileup, trigger_study
from jetsieve.analysis.figures.captions import caption, literal
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.marks import Look, band, roc_curves
from jetsieve.analysis.figures.pileup_events import headline
from jetsieve.analysis.figures.style import COLOURS, ratio_panel
from jetsieve.analysis.rates import Rates, is_biased
from jetsieve.analysis.roc import Roc
from jetsieve.analysis.spectrum import NothingToShow, Spectrum
from jetsieve.analysis.tagger_spectra import Spectra
from jetsieve.execution.result import Result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.pileup_histograms import CLASSES

Results = Mapping[str, Result]
Curve = tuple[Floats, Floats]
"""Values and their errors."""


def _looks(results: Results) -> list[Look]:
    looks: list[Look] = []
    for colour, (name, result) in zip(itertools.cycle(COLOURS), results.items()):
        model = f" ({result.settings['model']})" if result.job == "pileup" else ""
        words = name + model
        if is_biased(result):
            words += ", BIASED"
        if not result.complete:
            words += ", INCOMPLETE"
        looks.append({"label": literal(words), "color": colour})
    return looks


def _with_ratios(ax: Axes, x: Floats, curves: list[Curve], results: Results) -> None:
    panel, first = ratio_panel(ax, "Ratio to\nthe first"), curves[0][0]
    first = np.where(first > 0, first, np.nan)
    for (value, error), look in zip(curves, _looks(results), strict=True):
        band(ax, x, value, np.fmin(error, 0.7 * value), look)
        band(panel, x, value / first, error / first, look)
    panel.set_ylim(0, 2.1)
    legend(ax)


def _rocs(results: Results, roc_of: Callable[[Result], Roc], words: str, ax: Axes) -> None:
    looks = _looks(results)
    roc_curves(ax, list(zip(map(roc_of, results.values()), looks, strict=True)), 0, columns=1)
    ax.figure.axes[-1].set_ylabel("Ratio to\nthe first")
    caption(ax, literal(words))


def _passing(
    results: Results, spectrum_of: Callable[[Result], Spectrum], words: str, ax: Axes
) -> None:
    """This needs no truth, and so compares data with simulation."""
    spectra = list(map(spectrum_of, results.values()))
    if not all(x and x.above[0, 0] > 0 for x in spectra):
        raise NothingToShow(f"A result has no events with a {words}.")
    ends = np.array([Spectrum(x.edges, x.sums).quantile([0.1, 0.99]) for x in spectra])
    cuts = np.linspace(ends[:, 0].max(), ends[:, 1].max(), 200)
    ax.set(xlabel=literal(f"Cut on {words}"), ylabel="Fraction that passes")
    _with_ratios(ax, cuts, [x.efficiency(x.position_of(cuts)) for x in spectra], results)


def _rates(results: Results, name: str, words: str, ax: Axes) -> None:
    units = {Rates.of(x).in_hertz for x in results.values()}
    if len(units) > 1 or not all(map(trigger_study.can_compare, results.values())):
        raise NothingToShow("The results do not all have rates.")
    denominators = set(map(trigger_study.denominator_in_words, results.values()))
    if len(denominators) > 1:
        raise NothingToShow("The results' efficiencies have other denominators.")
    efficiency = np.linspace(0.3, 0.995, 140)
    found = [trigger_study.for_efficiency(x, name, efficiency) for x in results.values()]
    if not any((x.rate > 0).any() for x in found):
        raise NothingToShow("No background passes.")
    what = "Rate [Hz]" if units.pop() else "Fraction of the background that passes"
    ax.set(xlabel="Signal efficiency", ylabel=what, yscale="log")
    _with_ratios(ax, efficiency, [(x.rate, x.rate_error) for x in found], results)
    caption(ax, f"{words}, for {denominators.pop()}")


def _tagger_roc(result: Result, name: str) -> Roc:
    return Spectra(result).compare(name).roc(np.linspace(0.2, 1, 81))


def _tagger_scores(result: Result, name: str) -> Spectrum:
    """Of the jets that are not signal, be they simulated background or data."""
    shown = [dataset for dataset in result.datasets if dataset not in result.blinded]
    filled, binning = result.total(f"{name}:mass", shown), result.binning(f"{name}:mass")
    axis = binning.bins("score")
    bins = filled.bins % axis.size
    sums = [np.bincount(bins, filled.sums[:, 0, k], axis.size) for k in range(2)]
    return Spectrum(axis.edges, np.stack(sums, axis=1))


def gallery(results: Results) -> list[tuple[str, Callable[..., None]]]:
    """Return a caption and a function of `ax` for what all the results have."""
    first, part = next(iter(results.values())), functools.partial
    figures: list[tuple[str, Callable[..., None]]] = []
    if first.job == "pileup":
        known = [pileup.discriminants(x) for x in results.values()]
        for name in [x for x in headline(first) if all(x in own for own in known)]:
            words = known[0][name]
            roc = part(pileup.roc, name=name, efficiency=np.linspace(0.5, 0.998, 167))
            scores = part(pileup.scores, name=name, kind=CLASSES)
            figures += [
                (f"{words}: rate", part(_rates, results, name, words)),
                (f"{words}: rejection", part(_rocs, results, roc, words)),
                (f"{words}: the fraction that passes", part(_passing, results, scores, words)),
            ]
        return figures
    for name in first.settings["taggers"]:
        if all(name in x.settings["taggers"] for x in results.values()):
            words = f"{name}, rising towards signal"
            figures += [
                (f"{name}: rejection", part(_rocs, results, part(_tagger_roc, name=name), name)),
                (
                    f"{name}: the fraction of background or data that passes",
                    part(_passing, results, part(_tagger_scores, name=name), words),
                ),
            ]
    return figures
