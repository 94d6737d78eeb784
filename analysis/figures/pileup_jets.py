"""How well DIPz finds each jet's z."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from jetsieve.analysis.figures.marks import FEWEST, points, shape
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, headroom, literal, styled
from jetsieve.analysis.figures.triggers import pileup_caption
from jetsieve.analysis.jet_checks import jet_spectrum
from jetsieve.analysis.pileup import ESTIMATOR_LABELS, PULL_RANGE, absolute
from jetsieve.analysis.spectrum import (
    NothingToShow,
    Spectrum,
    edges_of,
    effective_size,
    select,
)
from jetsieve.errors import InputError
from jetsieve.execution.result import Names, Result, require_result
from jetsieve.processors import pileup_histograms as axes
from jetsieve.processors.pileup_histograms import JET_AXES

_NO_TRUTH = "The result has no jets with a true z."


def _by_dataset(result: Result, name: str, **labels: str) -> dict[str, Spectrum]:
    """The first ten datasets that have entries, since there are ten colours."""
    datasets = require_result(result, "pileup").datasets
    spectra = {dataset: jet_spectrum(result, name, dataset, **labels) for dataset in datasets}
    filled = [(literal(dataset), spectrum) for dataset, spectrum in spectra.items() if spectrum]
    if not filled:
        raise NothingToShow(
            "The result has no selected jets." if name.startswith("jet_") else _NO_TRUTH
        )
    return dict(filled[: len(COLOURS)])


def _finish(ax: Axes, result: Result, label: str | None, note: str = "") -> Axes:
    headroom(ax, 0.22)
    ax.legend(loc="upper left")
    pileup_caption(ax, result, note, label)
    return ax


@styled
def pulls(result: Result, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The error over the predicted σ for each dataset, beside a unit Gaussian."""
    spectra, edges = _by_dataset(result, "pull"), np.linspace(-PULL_RANGE, PULL_RANGE, 51)
    ax = axes_or_new(ax)
    for colour, (name, spectrum) in zip(COLOURS, spectra.items(), strict=False):
        mean, width = spectrum.moments(PULL_RANGE)
        shape(
            ax,
            spectrum,
            edges,
            {"color": colour, "label": f"{name}: mean {mean:.2f}, width {width:.2f}"},
        )
    x = np.linspace(-PULL_RANGE, PULL_RANGE, 201)
    ax.plot(x, 0.2 * np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi), "k:", label="Unit Gaussian")
    ax.set(
        xlabel=axes.PULL.label,
        ylabel="Fraction of jets / 0.2",
        xlim=edges[[0, -1]],
        ylim=(0, None),
    )
    return _finish(ax, result, label)


@styled
def residuals(result: Result, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The error in z for each dataset, on an axis that is logarithmic on both sides."""
    spectra = _by_dataset(result, "residual", estimator="dipz")
    ax, scale = axes_or_new(ax), 0.03
    edges = scale * np.sinh(np.linspace(-10, 10, 61))
    for colour, (name, spectrum) in zip(COLOURS, spectra.items(), strict=False):
        median = absolute(spectrum).quantile(0.5)
        shape(
            ax,
            spectrum,
            edges,
            {"color": colour, "label": f"{name}: median size {median:.2g} mm"},
            density=True,
        )
    ax.set_xscale("asinh", linear_width=scale)
    ax.set_xticks(
        ticks := [-100, -10, -1, -0.1, 0, 0.1, 1, 10, 100],
        [f"{x:g}".replace("-", "−") for x in ticks],
    )
    ax.set(
        xlabel=axes.RESIDUAL.label,
        ylabel="Fraction of jets / mm",
        xlim=edges[[0, -1]],
        yscale="log",
    )
    return _finish(ax, result, label)


@styled
def predictions(
    result: Result, of: str = "z", *, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """The predicted `z` or `sigma` for each dataset. This needs no truth."""
    spectra = _by_dataset(result, f"jet_{of}")
    ax = axes_or_new(ax)
    for colour, (name, spectrum) in zip(COLOURS, spectra.items(), strict=False):
        shape(ax, spectrum, spectrum.edges, {"color": colour, "label": name})
    ax.set(
        xlabel=result.binning(f"jet_{of}").bins(of).label, ylabel="Fraction of jets", ylim=(0, None)
    )
    ax.set_xscale("log" if of == "sigma" else "linear")
    return _finish(ax, result, label)


@styled
def resolution(
    result: Result,
    against: str = "pt",
    *,
    datasets: Names = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """The median and the 90th percentile of the error against `pt`, `eta` or `tracks`."""
    if against not in JET_AXES:
        raise InputError(f"Cannot plot against {against}: choose from {', '.join(JET_AXES)}.")
    require_result(result, "pileup")
    name, curves = f"error_vs_{against}", []
    for colour, (estimator, words) in zip(COLOURS, ESTIMATOR_LABELS.items(), strict=False):
        bins = [
            Spectrum(edges_of(result, name), c)
            for c in select(result, name, datasets, estimator=estimator)[1:-1]
        ]
        for level, line in ((0.5, "-"), (0.9, "--")):
            value, error = np.array([_quantile(spectrum, level) for spectrum in bins]).T
            if np.isfinite(value).any():
                curves.append(
                    (
                        value,
                        error,
                        {
                            "color": colour,
                            "linestyle": line,
                            "label": words if level == 0.5 else None,
                        },
                    )
                )
    if not curves:
        raise NothingToShow(f"No bin has {FEWEST} jets with a true z.")
    ax = axes_or_new(ax)
    for value, error, look in curves:
        points(ax, edges_of(result, name, against), value, np.minimum(error, 0.9 * value), look)
    ax.set(xlabel=JET_AXES[against].label, ylabel=axes.ERROR.label, yscale="log")
    if against == "pt":
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_minor_formatter("")
    headroom(ax, 0.2)
    ax.legend(ncols=2, loc="upper left")
    pileup_caption(ax, result, "Filled: median. Open: 90th percentile", label)
    return ax


def _quantile(spectrum: Spectrum, level: float) -> tuple[float, float]:
    size = effective_size(spectrum.whole)
    if not spectrum or size < FEWEST:
        return np.nan, np.nan
    spread = np.sqrt(level * (1 - level) / size)
    low, middle, high = spectrum.quantile([level - spread, level, level + spread])
    return middle, 0.5 * (high - low)
