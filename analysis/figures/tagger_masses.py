"""The background's mass after each tagger's cut."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis.decorrelation import working_cut
from jetsieve.analysis.figures.captions import Labelling
from jetsieve.analysis.figures.marks import Look, steps
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, ratio_panel, styled
from jetsieve.analysis.figures.tagger_looks import AT_HALF, finish, looks_of
from jetsieve.analysis.spectrum import NothingToShow, edges_of, fraction
from jetsieve.analysis.tagger_spectra import Spectra
from jetsieve.execution.result import Names, Result
from jetsieve.kernels.arrays import Floats


def _cuts(study: Spectra, names: Iterable[str]) -> tuple[dict[str, float], str]:
    """Return each tagger's cut, and what it keeps: of the signal, or else of the background."""
    templates = study.result.templates
    if (
        study.jets("signal").any()
        or not templates.working_points
        or not study.jets("background").any()
    ):
        return {name: working_cut(study, name) for name in names}, AT_HALF
    point = templates.working_points[0]
    cuts = {name: templates.cuts(name).get(point, np.nan) for name in names}
    return cuts, f"At {100 * float(point):g}% background efficiency"


def _cut_spectra(
    study: Spectra, names: Names
) -> tuple[str, Floats, dict[str, tuple[Floats, Look]], str]:
    """The class shown, its mass spectrum, that after each tagger's cut, and the cuts in words."""
    kinds = [kind for kind in ("background", "unlabelled") if study.jets(kind)[:, 0].sum() > 0]
    if not kinds:
        raise NothingToShow("The result has no background or unlabelled jets.")
    found, looks = {}, looks_of(study.result, names)
    cuts, words = _cuts(study, looks)
    for name, look in looks.items():
        cut, comparison = cuts[name], study.compare(name, kinds[0])
        passing = comparison.passing(float(comparison.signal.position_of(cut)))
        if passing[:, 0].sum() > 0:
            found[name] = passing, look
    return kinds[0], study.jets(kinds[0]), found, words


def _normalised(sums: Floats) -> tuple[Floats, Floats]:
    total = sums[:, 0].sum()
    return sums[:, 0] / total, np.sqrt(np.abs(sums[:, 1])) / total


@styled
def mass_spectra(
    result: Result, names: Names = None, *, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw the background's mass before and after each tagger's cut, beside the signal's.

    Args:
        result: Of a decorrelation run.
        names: The taggers. By default, all but the further points of a scan.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    study = Spectra(result)
    kind, whole, passing, words = _cut_spectra(study, names)
    ax, edges, signal = axes_or_new(ax), edges_of(result, "jets"), study.jets("signal")
    ax.set(
        xlabel="Jet mass [GeV]",
        ylabel=f"Fraction of jets / {edges[1] - edges[0]:g} GeV",
        yscale="log",
        xlim=edges[[0, -1]],
    )
    panel, (before, _) = ratio_panel(ax, "After over\nbefore"), _normalised(whole)
    ax.stairs(
        before, edges, fill=True, color=COLOURS[3], alpha=0.35, label=f"{kind.capitalize()}, no cut"
    )
    if signal[:, 0].sum() > 0:
        ax.stairs(
            _normalised(signal)[0],
            edges,
            color="black",
            linestyle=":",
            linewidth=1.5,
            label="Signal, no cut",
        )
    for sums, look in passing.values():
        value, error = _normalised(sums)
        ax.stairs(value, edges, baseline=None, linewidth=1.6, **look)
        reference = np.where(before > 0, before, np.nan)
        steps(panel, edges, value / reference, error / reference, look)
    ax.set_ylim(max(before[before > 0].min() / 3, 1e-4), 0.6)
    panel.set_ylim(0, 2.9)
    return finish(ax, result, label, words)


@styled
def efficiency_vs_mass(
    result: Result, names: Names = None, *, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw the background's efficiency against its mass, at the cut for 50% of the signal.

    Args:
        result: Of a decorrelation run.
        names: The taggers. By default, all but the further points of a scan.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    kind, whole, passing, words = _cut_spectra(Spectra(result), names)
    if not passing:
        raise NothingToShow("No tagger has a working point that any jet passes.")
    ax, edges = axes_or_new(ax), edges_of(result, "jets")[::2]
    for sums, look in passing.values():
        steps(ax, edges, *fraction(*(x.reshape(-1, 2, 2).sum(axis=1) for x in (sums, whole))), look)
    ax.set(
        xlabel="Jet mass [GeV]",
        ylabel=f"{kind.capitalize()} efficiency",
        yscale="log",
        xlim=edges[[0, -1]],
        ylim=(2e-3, 1),
    )
    return finish(ax, result, label, words)
