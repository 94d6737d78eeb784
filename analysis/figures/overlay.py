"""Several results on one pair of axes, each with colours and names of its own."""

import itertools
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.text import Text

from jetsieve.analysis.figures.captions import literal
from jetsieve.analysis.figures.legends import redraw_legend
from jetsieve.analysis.names import listed
from jetsieve.analysis.rates import BIASED, is_biased
from jetsieve.execution.result import Result

_NEUTRAL = ("#000000", "#ffffff")


class _Layer(NamedTuple):
    names: list[str]
    """What the result could be called, best first."""
    labels: weakref.WeakKeyDictionary[Any, str]
    """Its marks that have an entry in the legend."""
    warning: str
    """A later result's caption replaces its own, so this goes into the legend."""


_layers: weakref.WeakKeyDictionary[Axes, list[_Layer]] = weakref.WeakKeyDictionary()


def marks_on(ax: Axes) -> list[Any]:
    """Return what has been drawn on the axes and on their ratio panel."""
    sharing = [x for x in ax.get_shared_x_axes().get_siblings(ax) if x.get_gid() == "ratio"]
    return [mark for x in (ax, *sharing) for mark in (*x.lines, *x.collections, *x.patches)]


def is_used(ax: Axes) -> bool:
    """Return whether a result is drawn on the axes."""
    return bool(_layers.get(ax) and marks_on(ax))


def tell_apart(ax: Axes, result: Result, earlier: list[Any], colours: tuple[str, ...]) -> None:
    """Call this after drawing `result`. `earlier` is `marks_on(ax)` from before."""
    layers = _layers[ax] = _layers.get(ax, []) if earlier else []
    new = [mark for mark in marks_on(ax) if mark not in earlier]
    labels = weakref.WeakKeyDictionary[Any, str]()
    for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
        # An error bar is a tuple of marks, and its first stands for it.
        mark = handle[0] if isinstance(handle, tuple) else handle
        # What is black, such as a unit Gaussian, is the same for all results.
        if mark in new and any(_colours_of(mark)):
            labels[mark] = label
    layers.append(_Layer(_names_for(result, len(layers) + 1), labels, _warning(result)))
    if len(layers) == 1:
        return
    _recolour(new, earlier, colours)
    if len({(*layer.names[:-1], layer.warning) for layer in layers}) > 1 or _share_a_label(layers):
        _rename(ax, layers)
    redraw_legend(ax)


def _warning(result: Result) -> str:
    if not result.complete:
        return ", INCOMPLETE"
    return ", BIASED" if result.job == "pileup" and is_biased(result) else ""


def _names_for(result: Result, number: int) -> list[str]:
    folder = result.folder.name if result.folder else ""
    return [str(result.settings.get("model", "")), listed(result.datasets, 2), folder, f"#{number}"]


def _share_a_label(layers: list[_Layer]) -> bool:
    labels = [label for layer in layers for label in set(layer.labels.values())]
    return len(set(labels)) < len(labels)


def _rename(ax: Axes, layers: list[_Layer]) -> None:
    candidates = zip(*(layer.names for layer in layers), strict=True)
    names = next(own for own in candidates if all(own) and len(set(own)) == len(own))
    error_bars = {container[0]: container for container in ax.containers if len(container)}
    for layer, name in zip(layers, names, strict=True):
        for mark, label in layer.labels.items():
            error_bars.get(mark, mark).set_label(f"{label}, {literal(name)}{layer.warning}")
    if len({layer.names[0] for layer in layers}) > 1:
        # The caption names the last model alone.
        for title in ax.findobj(Text):
            lines = title.get_text().split("\n")
            if lines[0].startswith("Model ") and BIASED not in " ".join(lines):
                title.set_text("\n".join(lines[1:]))


def _colours_of(mark: Any) -> Iterator[tuple[str, str]]:
    """Yield the name of each property that is a colour, and that colour."""
    is_line = isinstance(mark, Line2D)
    for name in ("color", "markerfacecolor") if is_line else ("facecolor", "edgecolor"):
        colour = getattr(mark, f"get_{name}")()
        for one in colour[:1] if isinstance(mark, Collection) else [colour]:
            if mpl.colors.to_rgba(one)[3] and to_hex(one) not in _NEUTRAL:
                yield name, to_hex(one)


def _recolour(new: list[Any], earlier: list[Any], colours: tuple[str, ...]) -> None:
    taken, own = ({x for mark in marks for _, x in _colours_of(mark)} for marks in (earlier, new))
    further = map(to_hex, mpl.colormaps["tab20b"](range(20)))
    spare = itertools.cycle([x for x in (*colours, *further) if x not in taken | own] or colours)
    replacements = {colour: next(spare) for colour in sorted(taken & own)}
    for mark in new:
        for name, colour in list(_colours_of(mark)):
            mark.set(**{name: replacements.get(colour, colour)})
