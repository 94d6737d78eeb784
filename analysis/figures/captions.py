"""The text above a figure: the experiment's label, and what is shown."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import mplhep
from matplotlib.axes import Axes

from jetsieve.analysis.figures.legends import lower_legend
from jetsieve.analysis.names import shortened, wrapped
from jetsieve.analysis.summary import conditions
from jetsieve.execution.result import Result

_WIDTH = 80
"""Of the axes, in a caption's characters."""
_EXPERIMENTS = {"CMS": mplhep.cms, "ATLAS": mplhep.atlas}


class Label(NamedTuple):
    """A figure's `label`, with the collision energy. A plain string is a label without one.

    Args:
        text: If it begins with CMS or ATLAS, the figure gets mplhep's style and label for that
            experiment. "Simulation" is added if the result has no collision data.
        energy: In TeV. It is known already for jetsieve's own simulation.

    Example:
        >>> js.plot.roc(result, label=js.plot.Label("CMS Preliminary", 13.6))
    """

    text: str
    energy: float | None = None


Labelling = Label | str | None


def as_label(label: Labelling) -> Label:
    return label if isinstance(label, Label) else Label(label or "")


def experiment_of(label: Labelling) -> str | None:
    first = "".join(as_label(label).text.split()[:1])
    return first if first in _EXPERIMENTS else None


def literal(text: str) -> str:
    """Return a user's text in such a form that matplotlib never parses it as mathematics."""
    text = " ".join(text.split()).replace("$", r"\$")
    # A legend skips labels that begin with an underscore.
    return f" {text}" if text.startswith("_") else text


def caption(
    ax: Axes, note: str = "", label: Labelling = None, of: Result | Mapping[str, Any] | None = None
) -> None:
    """Write the label at the top left, and the `note` at the top right.

    Args:
        ax: The axes.
        note: What is shown.
        label: The user's.
        of: The result that is drawn, or its `conditions`.
    """
    known = conditions(of) if isinstance(of, Result) else of or {}
    text, energy = as_label(label)
    energy, experiment = energy or known.get("energy"), experiment_of(label)
    is_complete = known.get("complete", True)
    if not is_complete:
        note = f"INCOMPLETE INPUT  {note}"
    width = _WIDTH
    if experiment:
        _experiments_label(ax, experiment, text, energy, known)
    else:
        if as_label(label).energy:
            text = f"{text}, {energy:g} TeV".lstrip(", ")
        if text:
            title = wrapped(literal(text), 28)
            ax.set_title(title, loc="left", fontsize=15, fontweight="bold")
            width -= round(1.5 * max(map(len, title.split("\n")))) + 2
    colour = "black" if is_complete else "firebrick"
    note = wrapped(shortened([note])[0], width)
    ax.set_title(note, loc="right", fontsize=11, color=colour, pad=_pad(label))


def add_to_caption(ax: Axes, name: str, label: Labelling) -> None:
    """Put a user's name on a line above the caption."""
    lines = f"{shortened([literal(name)])[0]}\n{ax.get_title('right')}".strip()
    ax.set_title(lines, loc="right", fontsize=11, pad=_pad(label))


def _pad(label: Labelling) -> int:
    """In points. CMS's label takes the line above the axes."""
    return 24 if experiment_of(label) == "CMS" else 6


def _experiments_label(
    ax: Axes, experiment: str, text: str, energy: float | None, known: Mapping[str, Any]
) -> None:
    for old in [x for x in ax.texts if type(x).__module__.startswith("mplhep")]:
        old.remove()
    words = literal(text).removeprefix(experiment).strip()
    luminosity = known.get("luminosity") and f"{known['luminosity']:g}"
    beams: dict[str, Any] = {"lumi": luminosity, "com": f"{energy:g}"} if energy else {}
    if not energy:
        # mplhep would write 13 TeV.
        beams["rlabel"] = f"{luminosity} fb$^{{-1}}$" if luminosity else ""
    is_simulation = known.get("has_data") is False and "Simulation" not in words
    _EXPERIMENTS[experiment].label(words, data=not is_simulation, ax=ax, **beams)
    if experiment == "ATLAS":
        # Its label lies within the axes.
        lower_legend(ax, 0.8 if len(ax.figure.axes) > 1 else 0.85)
