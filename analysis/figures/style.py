"""One look for every figure."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib as mpl
import matplotlib.pyplot as plt
import mplhep
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator, NullLocator

from jetsieve.analysis.figures import overlay
from jetsieve.analysis.figures.captions import Labelling, experiment_of
from jetsieve.analysis.names import shortened, wrapped
from jetsieve.atomic import replacing
from jetsieve.execution.result import Result

COLOURS = (
    "#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6",
    "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd",
)  # fmt: skip
"""Petroff's ten colours (arXiv:2107.02270), which stay apart under colour blindness."""
_OUR_SETTINGS = {
    "figure.figsize": (7.5, 6.0),
    # The second has the characters that the first lacks, such as the prime of Z′.
    "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
    "mathtext.default": "regular",
    # mplhep's own set would be looked up when a notebook shows the figure, outside this style.
    "mathtext.fontset": "stixsans",
    "font.size": 14,
    "axes.labelsize": 15,
    "axes.linewidth": 1.2,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.autolimit_mode": "data",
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


@contextmanager
def style(label: Labelling = None) -> Iterator[None]:
    """A context with our style, for figures of your own. A notebook's settings come back after it.

    Args:
        label: If it begins with CMS or ATLAS, the style is mplhep's for that experiment, at our
            sizes.
    """
    settings = getattr(mplhep.style, experiment_of(label) or "ROOT") | _OUR_SETTINGS
    # `rc_context` would also undo a notebook's switch to showing figures, made by its first one.
    before = {key: mpl.rcParams[key] for key in settings}
    mpl.rcParams.update(settings)
    try:
        yield
    finally:
        mpl.rcParams.update(before)


def styled(draw: Callable[P, Axes]) -> Callable[P, Axes]:
    """Draw in the `label`'s style, and apart from any result that the `ax` shows already."""

    @functools.wraps(draw)
    def inner(*args: P.args, **kwargs: P.kwargs) -> Axes:
        options: dict[str, Any] = kwargs
        given, result = options.get("ax"), args[0] if args else options.get("result")
        earlier = overlay.marks_on(given) if given else []
        limits: tuple[float, ...] = ()
        if given and overlay.is_used(given):
            limits = given.get_xlim()
            given.autoscale(axis="y")
        with style(options.get("label")):
            ax = draw(*args, **kwargs)
            if isinstance(result, Result):
                overlay.tell_apart(ax, result, earlier, COLOURS)
            if limits:
                ax.set_xlim(min(*limits, *ax.get_xlim()), max(*limits, *ax.get_xlim()))
            _tidy(ax)
        return ax

    return inner


def _tidy(ax: Axes) -> None:
    for own in ax.get_shared_x_axes().get_siblings(ax):
        is_panel = own.get_gid() == "ratio"
        for axis, width in ((own.xaxis, 60), (own.yaxis, 14 if is_panel else 48)):
            axis.label.set_text(wrapped(shortened([axis.label.get_text()])[0], width))
            if axis.get_scale() == "log" and isinstance(axis.get_major_formatter(), LogFormatter):
                _label_log_ticks(axis, 1.6 if is_panel else 2.2)


def _label_log_ticks(axis: Axis, most_decades: float) -> None:
    """On an axis of few decades, matplotlib may label only one tick."""

    def decades() -> float:
        low, high = axis.get_view_interval()
        return abs(math.log10(high / low))

    def text(value: float, _: float) -> str:
        if all(9e-5 < limit < 1e6 for limit in axis.get_view_interval()):
            return f"{value:,.6g}"
        digit, power = f"{value:.2e}".split("e")
        return ("" if float(digit) == 1 else f"{float(digit):g}×") + f"$10^{{{int(power)}}}$"

    def minor(value: float, position: float) -> str:
        digits = "" if decades() > most_decades else "25" if decades() > 0.9 else "123468"
        return text(value, position) if f"{value:.0e}"[0] in digits else ""

    if decades() < 0.6:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(text)
    axis.set_minor_formatter(minor)


def axes_or_new(ax: Axes | None) -> Axes:
    return ax if ax is not None else plt.subplots(layout="constrained")[1]


def ratio_panel(ax: Axes, label: str) -> Axes:
    """Give the lower quarter of `ax` to a second panel, which takes over its x axis."""
    panels = [x for x in ax.get_shared_x_axes().get_siblings(ax) if x.get_gid() == "ratio"]
    if not panels:
        cell = ax.get_subplotspec()
        assert cell is not None, "a ratio panel needs axes from plt.subplots"
        grid = cell.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.03)
        ax.set_subplotspec(grid[0])
        panels.append(ax.figure.add_subplot(grid[1], sharex=ax, gid="ratio"))
        panels[0].axhline(1, color="black", linewidth=0.8)
    else:
        label = "Ratio within\neach result"
    panel: Axes = panels[0]
    panel.autoscale(axis="y")
    panel.set_xlabel(ax.get_xlabel())
    panel.set_ylabel(label, loc="center", fontsize=12)
    panel.tick_params(axis="y", which="both", labelsize=11)
    ax.set_xlabel("")
    ax.tick_params(which="both", labelbottom=False)
    return panel


def save_figure(draw: Callable[..., Any], paths: Iterable[Path], label: Labelling = None) -> None:
    """Draw once and save in each path's format. No window opens, whatever the backend."""
    with style(label):
        figure = Figure(layout="constrained")
        # mplhep measures its label on the canvas.
        FigureCanvasAgg(figure)
        ax = figure.subplots()
        draw(ax=ax, **({"label": label} if label else {}))
        _tidy(ax)
        for path in paths:
            with replacing(path) as scratch:
                figure.savefig(scratch, format=path.suffix[1:])
            # The layout is most of the cost, and the same for every format.
            figure.set_layout_engine("none")
