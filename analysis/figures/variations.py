"""What the variations and shifts do to the headline numbers."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis import variations as study
from jetsieve.analysis.figures.captions import Labelling, caption, literal
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, styled
from jetsieve.analysis.figures.triggers import pileup_caption
from jetsieve.analysis.names import shortened, wrapped
from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.analysis.summary import variations_of
from jetsieve.execution.result import Names, Result
from jetsieve.processors.histograms import choose

_MOST_SOURCES = 5
_MARKERS = {"up": "^", "down": "v"}


def _fitted(names: Iterable[str], width: int) -> list[str]:
    return [wrapped(name, width) for name in shortened(list(map(literal, names)))]


@styled
def variations(
    result: Result, sources: Names = None, *, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw each headline number's change under each source, with `Up` and `Down` joined by a line.

    Args:
        result: Of a run with variations or shifts.
        sources: Their names without `Up` and `Down`. By default, the five with the largest effects.
        ax: The axes to draw on. By default, new ones, as tall as the numbers need.
        label: The experiment's, as for `Label`.
    """
    numbers = variations_of(result)
    if not numbers:
        raise NothingToShow("The result has no variations. Define some, or some shifts.")
    ranked = list(study.by_size(numbers))
    shown = choose("variation", sources, ranked) if sources else ranked[:_MOST_SOURCES]
    ax = axes_or_new(ax)
    if len(ax.figure.axes) == 1:
        ax.get_figure(root=True).set_figheight(max(4, 1.8 + 0.32 * len(numbers)))  # type: ignore[union-attr]
    rows = np.arange(len(numbers))
    total = 100 * np.array([list(x["total"].values()) for x in numbers.values()], float)
    ax.barh(rows, total[:, 0] - total[:, 1], 0.85, total[:, 1], color="0.88", label="All")
    for position, source in enumerate(shown):
        y, colour = (
            rows + 0.7 * ((position + 0.5) / len(shown) - 0.5),
            COLOURS[position % len(COLOURS)],
        )
        changes = 100 * np.array(
            [study.relative_changes(x, source) for x in numbers.values()], float
        )
        ax.hlines(
            y, changes.min(1, initial=0), changes.max(1, initial=0), colour, label=f" {source}"
        )
        sides = [
            side for side in _MARKERS if side in next(iter(numbers.values()))["sources"][source]
        ]
        for side, x in zip(sides, changes.T, strict=True):
            ax.plot(x, y, _MARKERS[side], color=colour, markersize=5)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(rows, _fitted(numbers, 45), fontsize=9)
    ax.tick_params(axis="y", which="both", length=0)
    ax.set(xlabel="Change [%]", ylim=(len(rows) - 0.4, -0.6))
    ax.use_sticky_edges = False
    ax.margins(x=0.08)
    handles, names = ax.get_legend_handles_labels()
    ax.legend(handles, _fitted(names, 20), loc="upper left", bbox_to_anchor=(1, 1), fontsize=10)
    note = "Up is $\\blacktriangle$, and Down $\\blacktriangledown$"
    if result.job == "pileup":
        pileup_caption(ax, result, note, label)
    else:
        caption(ax, note, label, result)
    return ax
