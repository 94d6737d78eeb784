"""Each tagger's colour and line, the same in every figure."""

import itertools
from typing import Any

from matplotlib.axes import Axes

from jetsieve.analysis.figures.captions import Labelling, caption, literal
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.marks import Look
from jetsieve.analysis.figures.style import COLOURS
from jetsieve.analysis.tagger_spectra import distinct_titles, taggers
from jetsieve.execution.result import Names, Result
from jetsieve.processors.histograms import choose

_FAMILIES = {
    "tau21": 0, "ddt": 0, "d2": 1, "knn": 1, "css": 6, "nn": 4, "ann": 4, "adaboost": 5,
    "uboost": 5, "flat": 2, "flat_count": 2, "flat_shapes": 2,
    "planing": 7, "disco": 9, "mode": 8,
}  # fmt: skip
"""A decorrelated tagger has the colour of its plain counterpart, in every figure."""
_PLAIN = ("variable", "nn", "adaboost")
_LINES = {"flat_count": "-.", "flat_shapes": ":"}
AT_HALF = "At 50% signal efficiency"


def looks_of(result: Result, names: Names, scans: bool = False) -> dict[str, Look]:
    """By default every tagger but the further points of a scan."""
    about = taggers(result)
    titles = distinct_titles(about)
    spare = itertools.cycle([COLOURS[k] for k in (8, 4, 6, 5, 7, 9, 3)])
    looks: dict[str, Look] = {}
    for name, tagger in about.items():
        family = _FAMILIES.get(
            name, _FAMILIES.get(tagger["method"]) if is_scan(name, tagger) else None
        )
        looks[name] = {
            "label": literal(titles[name]),
            "color": next(spare) if family is None else COLOURS[family],
            "linestyle": "--" if tagger["method"] in _PLAIN else _LINES.get(name, "-"),
        }
    if names:
        return {name: looks[name] for name in choose("tagger", names, looks)}
    return {name: look for name, look in looks.items() if scans or not is_scan(name, about[name])}


def is_scan(name: str, tagger: dict[str, Any]) -> bool:
    return name.startswith((f"{tagger['method']}_lambda", f"{tagger['method']}_alpha"))


def finish(ax: Axes, result: Result, label: Labelling, note: str) -> Axes:
    legend(ax, 3)
    caption(ax, note, label, result)
    return ax
