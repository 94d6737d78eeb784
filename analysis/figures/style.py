"""One look for every figure."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import matplotlib.pyplot as plt
import mplhep
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jetsieve.atomic import replacing

COLOURS = (
    "#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6",
    "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd",
)  # fmt: skip
"""Petroff's ten colours (arXiv:2107.02270), which stay apart under colour blindness."""
_SIZE = (7.5, 6.0)
_STYLE = mplhep.style.ROOT | {
    "figure.figsize": _SIZE,
    "font.size": 14,
    "axes.labelsize": 15,
    "axes.linewidth": 1.2,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.fontsize": 11,
    "legend.title_fontsize": 11,
    "xtick.labelsize": 13,
    "ytick.labelsize": 13,
    "xtick.major.size": 8,
    "ytick.major.size": 8,
    "xtick.minor.size": 4,
    "ytick.minor.size": 4,
    "lines.linewidth": 1.8,
    "savefig.dpi": 120,
}

P = ParamSpec("P")
T = TypeVar("T")


@contextmanager
def style() -> Iterator[None]:
    """Our style, for as long as we draw: a notebook's own settings are left alone."""
    # `rc_context` would also undo a notebook's switch to showing figures, made by its first one.
    before = {key: mpl.rcParams[key] for key in _STYLE}
    mpl.rcParams.update(_STYLE)
    try:
        yield
    finally:
        mpl.rcParams.update(before)


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(draw)
    def inner(*args: P.args, **kwargs: P.kwargs) -> T:
        with style():
            return draw(*args, **kwargs)

    return inner


def axes_or_new(ax: Axes | None) -> Axes:
    return ax if ax is not None else plt.subplots(layout="constrained")[1]


def literal(text: str) -> str:
    """A user's text as matplotlib must be given it, so that it is never parsed as mathematics."""
    # A legend also skips labels that begin with an underscore.
    return (
        " ".join(text.split()).replace("$", r"\$").replace("_", " _" if text[:1] == "_" else "_", 1)
    )


def ratio_panel(ax: Axes, label: str) -> Axes:
    """Give the lower quarter of `ax` to a second panel, which takes over its x axis."""
    cell = ax.get_subplotspec()
    assert cell is not None, "a ratio panel needs axes from plt.subplots"
    grid = cell.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.03)
    ax.set_subplotspec(grid[0])
    panel: Axes = ax.figure.add_subplot(grid[1], sharex=ax)
    panel.set(xlabel=ax.get_xlabel())
    panel.set_ylabel(label, loc="center", fontsize=12)
    panel.axhline(1, color="black", linewidth=0.8)
    ax.set_xlabel("")
    ax.tick_params(labelbottom=False)
    return panel


def headroom(ax: Axes, share: float = 0.3) -> None:
    """Keep the top `share` of the axes free for the legend."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(ax.get_ylim())
    ax.set_ylim(*scale.inverted().transform([low, low + (high - low) / (1 - share)]))


def caption(ax: Axes, note: str = "", label: str | None = None, complete: bool = True) -> None:
    """Write the user's experiment label at the top left, and what is shown at the top right."""
    if label:
        ax.set_title(literal(label), loc="left", fontsize=15, fontweight="bold")
    text = note if complete else f"INCOMPLETE INPUT  {note}"
    ax.set_title(text, loc="right", fontsize=11, color="black" if complete else COLOURS[2])


@styled
def save_figure(draw: Callable[..., Any], paths: Iterable[Path]) -> None:
    """Draw once and save in each path's format. No window opens, whatever the backend."""
    figure = Figure(layout="constrained")
    draw(ax=figure.subplots())
    for path in paths:
        with replacing(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:])
        # The layout is most of the cost, and the same for every format.
        figure.set_layout_engine("none")
