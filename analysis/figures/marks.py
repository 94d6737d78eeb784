"""The few kinds of mark that all figures are drawn with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis.figures.captions import literal
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.style import COLOURS, ratio_panel
from jetsieve.analysis.roc import Roc
from jetsieve.analysis.spectrum import Spectrum, effective_size
from jetsieve.execution.result import Names, Result
from jetsieve.kernels.arrays import Floats

CHOOSE = "Choose with datasets="
FEWEST = 20
"""A bin with fewer effective entries than this gets no point."""
Look = Mapping[str, Any]
"""A line's `label`, `color` and `linestyle`."""


def groups_of(result: Result, datasets: Names) -> list[tuple[str, list[str]]]:
    """Return each process with those of its datasets that were chosen, if any were."""
    chosen = result.choose_datasets(datasets)
    groups = ((k, [x for x in own if x in chosen]) for k, own in result.processes.items())
    return [(name, own) for name, own in groups if own]


def largest(spectra: Mapping[str, Spectrum]) -> tuple[dict[str, Spectrum], str | None]:
    """Return the filled spectra that there are colours for, and a title if that is not all."""
    filled = {name: x for name, x in spectra.items() if x and x.above[0, 0] > 0}
    kept = sorted(filled, key=lambda name: -effective_size(filled[name].whole))[: len(COLOURS)]
    title = f"The {len(kept)} largest samples of {len(filled)}. {CHOOSE}"
    shown = {literal(name): x for name, x in filled.items() if name in kept}
    return shown, title if len(kept) < len(filled) else None


def steps(ax: Axes, edges: Floats, value: Floats, error: Floats, look: Look) -> None:
    """A histogram with a band for its statistical error."""
    line = ax.stairs(value, edges, baseline=None, linewidth=1.8, **look)
    low, high = (np.append(x, x[-1]) for x in (value - error, value + error))
    ax.fill_between(
        edges, low, high, step="post", color=line.get_edgecolor(), alpha=0.2, linewidth=0
    )


def shape(ax: Axes, spectrum: Spectrum, edges: Floats, look: Look, density: bool = False) -> None:
    """The fraction of a spectrum in each bin, or per unit. `edges` are moved onto its own."""
    positions = np.unique(np.rint(spectrum.position_of(edges)))
    sums = -np.diff(spectrum.passing(positions), axis=0)
    edges = spectrum.value_at(positions)
    total = spectrum.whole[0] * (np.diff(edges) if density else 1)
    steps(ax, edges, sums[:, 0] / total, np.sqrt(np.abs(sums[:, 1])) / total, look)


def band(ax: Axes, x: Floats, y: Floats, error: Floats, look: Look) -> None:
    (line,) = ax.plot(x, y, **look)
    ax.fill_between(x, y - error, y + error, color=line.get_color(), alpha=0.2, linewidth=0)


def points(ax: Axes, edges: Floats, value: Floats, error: Floats, look: Look) -> None:
    """One marker for each bin that has a value."""
    shown = np.isfinite(value)
    centres, half = 0.5 * (edges[1:] + edges[:-1])[shown], 0.5 * np.diff(edges)[shown]
    hollow = look.get("linestyle", "-") != "-"
    marks = {**look, "linestyle": "none", "markerfacecolor": "white" if hollow else None}
    ax.errorbar(
        centres, value[shown], error[shown], half, marker="o", markersize=5, elinewidth=1.2, **marks
    )


def roc_curves(ax: Axes, curves: list[tuple[Roc, Look]], reference: int, columns: int = 2) -> None:
    """Rejection against efficiency with error bands, over each curve's ratio to the `reference`."""
    ax.set(xlabel="Signal efficiency", ylabel="Background rejection", yscale="log")
    name = curves[reference][1]["label"]
    panel = ratio_panel(
        ax, f"Ratio to\n{'the first' if len(name) > 14 and not reference else name}"
    )
    measured = [np.where(curve.is_bound, np.nan, curve.rejection) for curve, _ in curves]
    for (curve, look), rejection in zip(curves, measured, strict=True):
        # A band that reaches zero would run off a logarithmic axis.
        error = np.minimum(curve.error, 0.7 * rejection)
        band(ax, curve.signal_efficiency, rejection, error, look)
        # Equal scores can hold a cut far from the efficiency that was asked for.
        apart = abs(curve.signal_efficiency - curves[reference][0].signal_efficiency)
        other = np.where(apart < 0.02, measured[reference], np.nan)
        band(panel, curve.efficiency, rejection / other, error / other, look)
    ax.set_xlim(curves[0][0].efficiency[0], 1)
    ax.set_ylim(1, max(2, *(np.nanmax(x, initial=1) for x in measured)) * 1.3)
    panel.set_yscale("log")
    low, high = panel.get_ylim()
    panel.set_ylim(min(low, 0.45), max(high, 2.2))
    legend(ax, columns)
