"""Legends that fit their axes whatever the names, with room kept free for them."""

import math
import weakref
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis.names import drawn_length, shortened, wrapped

_WIDTH = 84
"""Of the axes, in a legend's characters."""
_MARK = 7
"""The characters that an entry's line and its spaces take."""


@dataclass
class _Legend:
    columns: int
    title: str | None
    limits: tuple[float, float]
    """Of the y axis, before it was extended for the legend."""
    top: float = 1.0
    """As a fraction of the axes' height."""


_legends: weakref.WeakKeyDictionary[Axes, _Legend] = weakref.WeakKeyDictionary()


def legend(ax: Axes, columns: int = 1, title: str | None = None) -> None:
    """Draw the legend at the top, in up to so many columns, and extend the y axis below it."""
    (low, high), top = ax.get_ylim(), 1.0
    if earlier := _legends.get(ax):
        low, high = min(low, earlier.limits[0]), max(high, earlier.limits[1])
        top = earlier.top
    _legends[ax] = _Legend(columns, title, (low, high), top)
    redraw_legend(ax)


def lower_legend(ax: Axes, top: float) -> None:
    """Leave the axes free above `top`, which is a fraction of their height."""
    if ax in _legends:
        _legends[ax].top = top
        redraw_legend(ax)
    elif not ax.yaxis_inverted():
        _make_room(ax, ax.get_ylim(), 1 - top)


def redraw_legend(ax: Axes) -> None:
    handles, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    if not entries or ax not in _legends:
        return
    own = _legends[ax]
    labels = [wrapped(label, _WIDTH - _MARK) for label in shortened(list(entries))]
    size = 11 if len(labels) <= 6 else 10 if len(labels) <= 18 else 8
    columns = max(own.columns, math.ceil(len(labels) / 5))
    while columns > 1 and _width(labels, columns) > _WIDTH * 11 / size:
        columns -= 1
    drawn = ax.legend(
        entries.values(),
        labels,
        ncols=columns,
        title=own.title and wrapped(own.title, _WIDTH),
        loc="upper left",
        bbox_to_anchor=(0.01, own.top - 0.01),
        alignment="left",
        fontsize=size,
        columnspacing=1.2,
        borderpad=0.4,
        labelspacing=0.4,
    )
    # Otherwise the layout would squeeze the axes to make room for it.
    drawn.set_in_layout(False)
    fraction = drawn.get_window_extent().height / ax.get_window_extent().height
    _make_room(ax, own.limits, min(fraction + 1.04 - own.top, 0.7))


def _width(labels: list[str], columns: int) -> int:
    """In characters."""
    lengths = np.array_split(list(map(drawn_length, labels)), columns)
    return sum(int(column.max(initial=0)) + _MARK for column in lengths)


def _make_room(ax: Axes, limits: tuple[float, float], fraction: float) -> None:
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(limits)
    ax.set_ylim(*scale.inverted().transform([low, low + (high - low) / (1 - fraction)]))
