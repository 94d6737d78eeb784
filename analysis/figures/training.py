"""How a network's training went."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jetsieve.analysis.figures.style import axes_or_new, caption, styled
from jetsieve.errors import InputError


@styled
def loss_curves(model: Any, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The losses after each epoch, for DIPz or a neural tagger."""
    losses = model.training.get("losses")
    if not losses:
        raise InputError("This model was not trained by jetsieve, so it has no loss curves.")
    ax = axes_or_new(ax)
    for name, values in losses.items():
        ax.plot(
            np.arange(len(values)) + 1, np.array(values, float), marker=".", label=name.capitalize()
        )
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    caption(ax, label=label)
    return ax
