"""How a network's training went."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jetsieve.analysis.figures.captions import Labelling, caption
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.style import axes_or_new, styled
from jetsieve.errors import InputError
from jetsieve.models.protocols import training_record


@styled
def loss_curves(model: object, *, ax: Axes | None = None, label: Labelling = None) -> Axes:
    """Draw the losses after each epoch.

    Args:
        model: DIPz, a neural tagger, or a flat map of one.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.

    Example:
        >>> js.plot.loss_curves(js.load_model("paper"))
    """
    losses = training_record(getattr(model, "base", model)).get("losses")
    if not losses:
        raise InputError(
            f"This {type(model).__name__} is no network that jetsieve trained, so it has no loss "
            "curves. Give DIPz from js.load_model, or a fitted neural tagger."
        )
    ax = axes_or_new(ax)
    for name, values in losses.items():
        ax.plot(
            np.arange(len(values)) + 1, np.array(values, float), marker=".", label=name.capitalize()
        )
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    caption(ax, label=label)
    return ax
