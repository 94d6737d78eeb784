"""The background's efficiency at a fixed cut, against mass, ρ and pT."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle

from jetsieve.analysis.closure import VIEWS, Closure, View
from jetsieve.analysis.figures.captions import Labelling, caption
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.marks import points
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, styled
from jetsieve.analysis.figures.tagger_looks import looks_of
from jetsieve.analysis.search.processes import choose_point
from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.errors import InputError
from jetsieve.execution.result import Names, Result
from jetsieve.processors.histograms import choose

_LABELS = {"mass": "Jet mass [GeV]", "rho": r"$\rho = 2 \ln(m / p_T)$", "pt": "Jet $p_T$ [GeV]"}
_MOST_TAGGERS = 3
_COLOURS = COLOURS[2], *COLOURS[:2], *COLOURS[3:]


def meant_to_close(result: Result, point: str) -> list[str]:
    """Return the first few taggers that were made flat at a working point, or else of all."""
    templates = result.templates
    cut = [name for name in looks_of(result, None) if point in templates.cuts(name)]
    fixed = [name for name in cut if templates.is_fixed(name, point)]
    # The strongest flat map leads.
    return sorted(fixed or cut, key=lambda name: name != "flat")[:_MOST_TAGGERS]


def _test(view: View) -> str:
    p_value = "p < 0.001" if view.p_value < 0.001 else f"p = {view.p_value:.2g}"
    return rf"$\chi^2$ = {view.chi2:,.1f} / {view.ndf}, {p_value}"


@styled
def closure(
    result: Result,
    against: str = "mass",
    background_efficiency: float | None = None,
    names: Names = None,
    *,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """Draw the background's efficiency around its target, with each tagger's χ².

    Args:
        result: Of a decorrelation run with background.
        against: `mass`, `rho`, `pt`, or `map` for one tagger's efficiency over ρ and pT.
        background_efficiency: The working point. By default, the run's first.
        names: The taggers. By default, up to three that were made flat there.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    choose("view", against, VIEWS)
    point = choose_point(result, background_efficiency)
    shown = names or meant_to_close(result, point)[: 1 if against == "map" else None]
    views = []
    for name, look in (looks_of(result, shown) if shown else {}).items():
        if point in result.templates.cuts(name):
            views.append((Closure(result, name, point).view(against), look))
    views = [(view, look) for view, look in views if len(view.low) > 1]
    if not views:
        raise NothingToShow(f"Too little background passes at {point} to fill two bins.")
    if against == "map" and len(views) > 1:
        raise InputError("A map shows one tagger. Name one.")
    ax, target = axes_or_new(ax), 100 * float(point)
    if against == "map":
        view, look = views[0]
        _draw_map(ax, view, target)
        caption(ax, f"{look['label']}: {_test(view)}", label, result)
        return ax
    ax.axhline(target, color="black", linewidth=0.8)
    reach = 0.0
    for k, (view, look) in enumerate(views):
        edges, value, error = (
            np.append(view.low, view.high[-1]),
            100 * view.efficiency,
            100 * view.error,
        )
        own = {
            "color": _COLOURS[k % len(_COLOURS)],
            "label": f"{look['label']}: {_test(view)}",
        }
        points(ax, edges, value, error, own)
        reach = max(reach, 1.1 * (abs(value - target) + error).max())
    ax.set(xlabel=_LABELS[against], ylabel="Background efficiency [%]")
    ax.set_ylim(max(target - reach, 0), target + reach)
    legend(ax)
    caption(ax, f"One cut, for {target:g}% of the background", label, result)
    return ax


def _draw_map(ax: Axes, view: View, target: float) -> None:
    cells = [Rectangle(low, *(high - low)) for low, high in zip(view.low, view.high, strict=True)]
    reach = abs(100 * view.efficiency - target).max()
    colours = PatchCollection(cells, cmap="RdBu_r", edgecolor="0.6", linewidth=0.4)
    colours.set(array=100 * view.efficiency, clim=(target - reach, target + reach))
    ax.add_collection(colours)
    ax.set(xlabel=_LABELS["rho"], ylabel=_LABELS["pt"])
    low, high = view.low.min(axis=0), view.high.max(axis=0)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.figure.colorbar(colours, ax=ax, label=f"Background efficiency [%], for {target:g}%")
