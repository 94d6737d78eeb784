"""Every figure, for notebooks. Each takes an optional `ax` and `label`, and returns the axes."""

from typing import Any

from matplotlib.axes import Axes

from jetsieve.analysis.figures import decorrelation, pileup_events
from jetsieve.analysis.figures.captions import Label
from jetsieve.analysis.figures.closure import closure
from jetsieve.analysis.figures.decorrelation import jsd_vs_efficiency, rejection_vs_jsd, robustness
from jetsieve.analysis.figures.event_display import event
from jetsieve.analysis.figures.pileup_events import distribution, efficiency, pass_fraction
from jetsieve.analysis.figures.pileup_jets import predictions, pulls, residuals, resolution
from jetsieve.analysis.figures.search import limits, spurious_signal, templates
from jetsieve.analysis.figures.style import style
from jetsieve.analysis.figures.tagger_masses import efficiency_vs_mass, mass_spectra
from jetsieve.analysis.figures.taggers import diagnostic
from jetsieve.analysis.figures.training import loss_curves
from jetsieve.analysis.figures.triggers import calibration, jet_roc, rates, turn_on
from jetsieve.analysis.figures.variations import variations
from jetsieve.execution.result import Names, Result, require_result

__all__ = [
    "Label",
    "calibration",
    "closure",
    "diagnostic",
    "distribution",
    "efficiency",
    "efficiency_vs_mass",
    "event",
    "jet_roc",
    "jsd_vs_efficiency",
    "limits",
    "loss_curves",
    "mass_spectra",
    "pass_fraction",
    "predictions",
    "pulls",
    "rates",
    "rejection_vs_jsd",
    "residuals",
    "resolution",
    "robustness",
    "roc",
    "spurious_signal",
    "style",
    "templates",
    "turn_on",
    "variations",
]


def roc(result: Result, names: Names = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the background's rejection against the signal's efficiency, over a ratio panel.

    Args:
        result: Of either job.
        names: Discriminants or taggers. By default, all.
        ax: The axes to draw on, from `plt.subplots`. By default, new ones.
        **options: `label`; for pile-up, `datasets`; for taggers, `window=True`, with which a jet
            must also lie in the mass window to pass.
    """
    draw = pileup_events.roc if require_result(result).job == "pileup" else decorrelation.roc
    return draw(result, names, ax=ax, **options)
