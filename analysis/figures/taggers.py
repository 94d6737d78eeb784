"""What each method has fitted."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis.figures.captions import Labelling, caption, literal
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, styled
from jetsieve.analysis.figures.training import loss_curves
from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.models.protocols import as_tagger
from jetsieve.models.taggers.analytical import DDT, KNN
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.boosting import UBoost
from jetsieve.models.taggers.css import CSS
from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.neural import Neural


@styled
def diagnostic(tagger: Tagger[Any], *, ax: Axes | None = None, label: Labelling = None) -> Axes:
    """Draw DDT's profile, k-NN's map, CSS's shapes, the losses, boosting's stages or flat's cuts.

    Args:
        tagger: A fitted one of `js.taggers`.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.

    Example:
        >>> js.plot.diagnostic(js.taggers.load("knn"))
    """
    drawers: dict[type, Callable[[Any, Axes], None]] = {
        DDT: _profile,
        KNN: _map,
        CSS: _shapes,
        UBoost: _stages,
        Flat: _cuts,
        Neural: _losses,
    }
    as_tagger("to draw", tagger)
    draw = next((draw for kind, draw in drawers.items() if isinstance(tagger, kind)), None)
    if draw is None:
        raise NothingToShow(f"{tagger.title} has nothing fitted to show.")
    ax = axes_or_new(ax)
    draw(tagger, ax)
    caption(ax, literal(tagger.title), label)
    return ax


def _losses(tagger: Neural[Any], ax: Axes) -> None:
    loss_curves(tagger, ax=ax)


def _profile(tagger: DDT, ax: Axes) -> None:
    rho, mean, error = tagger.arrays["profile"].T
    ends = np.array(tagger.settings.rho_range)
    ax.errorbar(rho, mean, error, fmt="o", label="Background")
    ax.errorbar(rho, mean - tagger.slope * (rho - ends[0]), error, fmt="s", label="After DDT")
    ax.plot(
        ends,
        np.polyval(tagger.arrays["line"], ends - ends[0]),
        "k",
        label=f"Slope {tagger.slope:.3f}",
    )
    ax.set(
        xlabel=r"$\rho_\mathrm{DDT} = \ln(m^2 / (p_T \cdot 1\,\mathrm{GeV}))$",
        ylabel=f"Mean {literal(tagger.settings.variable)}",
    )
    legend(ax, 3)


def _map(tagger: KNN, ax: Axes) -> None:
    settings, centres = tagger.settings, tagger.arrays["cells"][:, :2]
    # Cells lie outside the unit square if the jets reached beyond the ranges.
    low = np.minimum(centres.min(axis=0) - 0.5 / settings.cells, 0)
    high = np.maximum(centres.max(axis=0) + 0.5 / settings.cells, 1)
    steps = (np.arange(100) + 0.5) / 100
    positions = low + (high - low) * np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    starts, ends = np.transpose([settings.rho_range, settings.pt_range])
    (left, bottom), (right, top) = starts + (ends - starts) * np.array([low, high])
    cuts = tagger.cut_at(positions).reshape(100, 100)
    image = ax.imshow(cuts, origin="lower", aspect="auto", extent=(left, right, bottom, top))
    ax.plot(*(starts + (ends - starts) * centres).T, "w.", markersize=3)
    words = f"Cut that keeps {tagger.training['efficiency']:.0%} of the background"
    ax.figure.colorbar(image, ax=ax, label=words)
    ax.set(
        xlabel=r"$\rho = \ln(m^2 / p_T^2)$; dots are the measured cells", ylabel="Jet $p_T$ [GeV]"
    )


def _shapes(tagger: CSS, ax: Axes) -> None:
    settings, from_reference = tagger.settings, slice(tagger.bins_below, None)
    before = tagger.arrays["before"][from_reference][: settings.mass_bins]
    after = tagger.arrays["after"][from_reference]
    x, width = np.linspace(*settings.variable_range, before.shape[1], retstep=True)
    masses = np.linspace(*settings.mass_range, settings.mass_bins + 1)
    ax.fill_between(
        x,
        before[0] / width,
        color=COLOURS[3],
        alpha=0.4,
        label=f"Reference, {masses[0]:.0f} to {masses[1]:.0f} GeV",
    )
    for colour, k in zip(
        COLOURS, sorted({len(before) // 8, len(before) // 3, 3 * len(before) // 5}), strict=False
    ):
        ax.plot(x, before[k] / width, "--", color=colour)
        ax.plot(
            x, after[k] / width, color=colour, label=f"{masses[k]:.0f} to {masses[k + 1]:.0f} GeV"
        )
    ax.set(
        xlabel=literal(settings.variable),
        ylabel="Background density",
        xlim=settings.variable_range,
        ylim=(0, None),
    )
    legend(ax, title=f"Dashed: before. Solid: after (α = {tagger.training['shape']:.2g})")


def _stages(tagger: UBoost, ax: Axes) -> None:
    trees, rejection, jsd = (
        np.array(tagger.training["stages"][k], float) for k in ("trees", "rejection", "jsd")
    )
    ax.plot(trees, rejection, marker=".", label="Rejection")
    if (jsd > 0).any():
        ax.plot(trees, 1 / np.where(jsd > 0, jsd, np.nan), marker=".", label="1/JSD")
    ax.set(xlabel="Trees", ylabel="At 50% signal efficiency, on the training jets", ylim=(0, None))
    legend(ax, 2)


def _cuts(tagger: Flat, ax: Axes) -> None:
    masses = np.geomspace(*tagger.settings.mass_range, 100)
    pts = np.geomspace(*tagger.settings.pt_range, 9)[1::3]
    for colour, pt in zip(COLOURS, pts, strict=False):
        ax.plot(masses, tagger.table.cut(0.5, masses, pt), "--", color=colour)
        cut = tagger.table.cut(0.05, masses, pt)
        ax.plot(masses, cut, color=colour, label=f"$p_T$ = {pt:.0f} GeV")
    ax.set(
        xlabel="Jet mass [GeV]",
        ylabel="Cut on the score before flattening",
        xlim=(masses[0], masses[-1]),
    )
    legend(ax, 3, title="Solid: keeps 5% of the background. Dashed: 50%")
