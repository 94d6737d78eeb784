"""One event along the beam line."""

from pathlib import Path

import awkward as ak
import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis.figures.captions import Labelling, caption
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, styled
from jetsieve.errors import InputError
from jetsieve.models.prediction import predict
from jetsieve.models.protocols import ZModel, as_z_model
from jetsieve.processors.discriminants import mlpl

_HEIGHT = 0.7
_REACH = 250.0
"""mm. A stray track beyond this does not widen the axis."""


@styled
def event(
    events: ak.Array,
    index: int = 0,
    model: ZModel | str | Path | None = None,
    n: int = 4,
    m: int | None = None,
    *,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """Draw each jet's tracks and likelihood along z, with MLPL's group marked.

    Args:
        events: As from `js.read`.
        index: The event to draw.
        model: A z model, its file or a shipped one's name. By default, `default`.
        n: The number of jets in the group.
        m: Choose them among the first m jets. By default, among all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.

    Example:
        >>> js.plot.event(js.read(js.sample("ttbar")), 3, model="paper")
    """
    z_model = as_z_model("default" if model is None else model)
    if not isinstance(events, ak.Array) or "jets" not in events.fields:
        raise InputError("Give events with the field 'jets', as js.read returns them.")
    if not -len(events) <= index < len(events) or not len(events.jets[index]):
        raise InputError(
            f"Among these {len(events)} events, there is no event {index} with selected jets."
        )
    one = events.jets[[index]]
    prediction = predict(z_model, one, "cpu")
    best = mlpl(prediction.z, prediction.sigma, n, m)
    ax = axes_or_new(ax)
    positions = np.append(ak.ravel(one.tracks.z).to_numpy(), prediction.z[0].to_numpy())
    positions = positions.clip(-_REACH, _REACH)
    ends = positions.min() - 10, positions.max() + 10
    for row, (jet, mixture) in enumerate(zip(one[0], prediction.mixture[0], strict=True)):
        chosen = row in best.jets[0].tolist()
        colour = COLOURS[0] if chosen else COLOURS[8]
        weight, mean, width = (
            mixture[name].to_numpy()[:, None] for name in ("weight", "mean", "width")
        )
        z = np.sort(np.append(np.linspace(*ends, 400), mean + width * np.linspace(-5, 5, 41)))
        density = (weight / width * np.exp(-0.5 * ((z - mean) / width) ** 2)).sum(axis=0)
        # The root keeps a second, less likely vertex in sight.
        curve = -row + _HEIGHT * np.sqrt(density / density.max())
        ax.fill_between(
            z,
            -row,
            curve,
            facecolor=(colour, 0.3),
            edgecolor=colour,
            linewidth=1.2,
            label="In the group" if chosen else "Other jets",
        )
        sizes = 14 * np.sqrt(jet.tracks.pt.to_numpy())
        ax.scatter(
            jet.tracks.z,
            np.full(len(sizes), -row),
            sizes,
            "none",
            edgecolors="black",
            linewidths=0.7,
            label="Tracks, by $p_T$",
        )
        if "true_z" in one.fields:
            ax.plot(jet.true_z, -row - 0.18, "^", color=COLOURS[2], markersize=6, label="True $z$")
    words = f"MLPL({n}, {m or 'all'}) = {best.value[0]:.1f}"
    if np.isfinite(best.z[0]):
        ax.axvline(
            best.z[0], color=COLOURS[1], linewidth=3, alpha=0.5, zorder=0, label="The group's $z$"
        )
    jets = len(one[0])
    ax.set_yticks(-np.arange(jets), [f"{pt:.0f}" for pt in one[0].pt])
    ax.set_yticks([], minor=True)
    ax.set(xlabel="$z$ [mm]", ylabel="Jet $p_T$ [GeV]", xlim=ends, ylim=(0.5 - jets, 0.9))
    legend(ax, 3)
    caption(ax, f"{words}. Curves: √likelihood", label)
    return ax
