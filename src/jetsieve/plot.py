"""Every figure, for notebooks. Each takes an optional `ax` and `label`, and returns the axes."""

from typing import Any

from matplotlib.axes import Axes

from jetsieve.analysis.figures import pileup_events
from jetsieve.analysis.figures.pileup_events import distribution, efficiency, pass_fraction
from jetsieve.analysis.figures.pileup_jets import predictions, pulls, residuals, resolution
from jetsieve.analysis.figures.style import style
from jetsieve.analysis.figures.training import loss_curves
from jetsieve.execution.result import Result

__all__ = [
    "distribution",
    "efficiency",
    "loss_curves",
    "pass_fraction",
    "predictions",
    "pulls",
    "residuals",
    "resolution",
    "roc",
    "style",
]


def roc(
    result: Result, names: list[str] | None = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Background rejection against signal efficiency, for the discriminants or taggers named."""
    return pileup_events.roc(result, names, ax=ax, **options)
