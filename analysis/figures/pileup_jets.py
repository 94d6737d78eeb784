"""How well DIPz finds each jet's z."""

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis.figures.captions import Labelling
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.marks import FEWEST, groups_of, largest, points, shape
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, styled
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
from jetsieve.processors.histograms import choose
from jetsieve.processors.pileup_histograms import JET_AXES

_NO_TRUTH = "The result has no jets with a true z."


def _by_process(
    result: Result, name: str, datasets: Names, **labels: str
) -> tuple[dict[str, Spectrum], str | None]:
    groups = groups_of(require_result(result, "pileup"), datasets)
    spectra, title = largest({k: jet_spectrum(result, name, x, **labels) for k, x in groups})
    if not spectra:
        raise NothingToShow(
            "The result has no selected jets." if name.startswith("jet_") else _NO_TRUTH
        )
    return spectra, title


def _finish(ax: Axes, result: Result, label: Labelling, title: str | None) -> Axes:
    legend(ax, title=title)
    pileup_caption(ax, result, "", label)
    return ax


@styled
def pulls(
    result: Result, *, datasets: Names = None, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw the error in z over the predicted σ for each process, beside a unit Gaussian.

    Args:
        result: Of a pile-up run with truth.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    spectra, title = _by_process(result, "pull", datasets)
    edges = np.linspace(-PULL_RANGE, PULL_RANGE, 51)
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
    return _finish(ax, result, label, title)


@styled
def residuals(
    result: Result, *, datasets: Names = None, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw the error in z for each process, on an axis that is logarithmic on both sides.

    Args:
        result: Of a pile-up run with truth.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    spectra, title = _by_process(result, "residual", datasets, estimator="dipz")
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
    ticks = [-100, -10, -1, -0.1, 0, 0.1, 1, 10, 100]
    ax.set_xticks(
        ticks,
        [f"{x:g}".replace("-", "−") for x in ticks],
    )
    ax.set(
        xlabel=axes.RESIDUAL.label,
        ylabel="Fraction of jets / mm",
        xlim=edges[[0, -1]],
        yscale="log",
    )
    return _finish(ax, result, label, title)


@styled
def predictions(
    result: Result,
    of: str = "z",
    *,
    datasets: Names = None,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """Draw the jets' predicted z or σ for each process. This needs no truth.

    Args:
        result: Of a pile-up run.
        of: `z` or `sigma`.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    choose("prediction", of, ("z", "sigma"))
    spectra, title = _by_process(result, f"jet_{of}", datasets)
    ax = axes_or_new(ax)
    for colour, (name, spectrum) in zip(COLOURS, spectra.items(), strict=False):
        shape(ax, spectrum, spectrum.edges, {"color": colour, "label": name})
    ax.set(
        xlabel=result.binning(f"jet_{of}").bins(of).label, ylabel="Fraction of jets", ylim=(0, None)
    )
    ax.set_xscale("log" if of == "sigma" else "linear")
    return _finish(ax, result, label, title)


@styled
def resolution(
    result: Result,
    against: str = "pt",
    *,
    datasets: Names = None,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """Draw the median and the 90th percentile of the error in z, for the model and baselines.

    Args:
        result: Of a pile-up run with truth.
        against: `pt`, `eta` or `tracks`.
        datasets: Datasets or processes, or globs of them. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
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
    legend(ax, 2)
    pileup_caption(ax, result, "Filled: median. Open: 90th percentile", label)
    return ax


def _quantile(spectrum: Spectrum, level: float) -> tuple[float, float]:
    size = effective_size(spectrum.whole)
    if not spectrum or size < FEWEST:
        return np.nan, np.nan
    spread = np.sqrt(level * (1 - level) / size)
    low, middle, high = spectrum.quantile([level - spread, level, level + spread])
    return middle, 0.5 * (high - low)
