"""How well taggers reject background, and how much they sculpt its mass."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jetsieve.analysis.closure import VIEWS
from jetsieve.analysis.figures.captions import Labelling, caption
from jetsieve.analysis.figures.closure import closure, meant_to_close
from jetsieve.analysis.figures.marks import FEWEST, band, points, roc_curves
from jetsieve.analysis.figures.search import templates
from jetsieve.analysis.figures.style import axes_or_new, styled
from jetsieve.analysis.figures.tagger_looks import AT_HALF, finish, is_scan, looks_of
from jetsieve.analysis.figures.tagger_masses import efficiency_vs_mass, mass_spectra
from jetsieve.analysis.spectrum import NothingToShow, effective_size
from jetsieve.analysis.tagger_spectra import Spectra, taggers
from jetsieve.analysis.working_points import find_cut
from jetsieve.errors import InputError
from jetsieve.execution.result import Names, Result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.templates import REGIONS

_MARKERS = {"flat": "*", "flat_count": "^", "flat_shapes": "v"}


@styled
def roc(
    result: Result,
    names: Names = None,
    *,
    window: bool = False,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """With `window`, a jet must also have its mass in the window to pass."""
    looks, efficiency = looks_of(result, names), np.linspace(0.2, 1, 81)
    study = Spectra(result)
    if window:
        curves = [study.roc_in_window(name, efficiency) for name in looks]
    else:
        curves = [study.compare(name).roc(efficiency) for name in looks]
    if not curves:
        raise NothingToShow("The result has no taggers.")
    ax = axes_or_new(ax)
    roc_curves(ax, list(zip(curves, looks.values(), strict=True)), 0, columns=3)
    note = (
        "With {:g} < mass < {:g} GeV".format(*result.settings["window"])
        if window
        else "No mass window"
    )
    caption(ax, note, label, result)
    return ax


def _limit_band(
    ax: Axes, study: Spectra, efficiencies: Floats, x: Floats, inverse: bool = False
) -> None:
    limit, spread = np.array([study.random_cuts().jsd(passing) for passing in efficiencies]).T
    low, middle, high = (
        (limit + k * np.minimum(spread, 0.7 * limit)) ** (-1 if inverse else 1) for k in (-1, 0, 1)
    )
    ax.plot(x, middle, color="black", linewidth=1, label="Statistical limit")
    ax.fill_between(x, low, high, color="black", alpha=0.12, linewidth=0)


@styled
def rejection_vs_jsd(
    result: Result, names: Names = None, *, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw each tagger's rejection against its 1/JSD, at 50% of the signal.

    Up and to the right is better. Lines join the points of a scan in λ or α.

    Args:
        result: Of a decorrelation run.
        names: The taggers. By default, all.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    study = Spectra(result)
    about, found = study.taggers, {}
    for name, look in looks_of(result, names, scans=True).items():
        comparison = study.compare(name)
        point = comparison.roc()
        sculpting = comparison.sculpting_at_working_point(point.position[0])
        if sculpting["jsd"] > 0 and np.isfinite(point.error[0]):
            found[name] = (
                (
                    point.rejection[0],
                    1 / sculpting["jsd"],
                    sculpting["jsd_error"] / sculpting["jsd"] ** 2,
                    point.error[0],
                ),
                look,
            )
    if not found:
        raise NothingToShow("Too little background passes any tagger's cut.")
    ax = axes_or_new(ax)
    ax.set(xlabel="Background rejection", ylabel="1 / JSD", xscale="log", yscale="log")
    for name, ((x, y, y_error, x_error), look) in found.items():
        further, plain = is_scan(name, about[name]), look["linestyle"] == "--"
        marks: dict[str, Any] = {
            "marker": _MARKERS.get(name, "s" if plain else "o"),
            "markersize": 15 if name == "flat" else 4 if further else 8,
            "markerfacecolor": look["color"] if look["linestyle"] == "-" else "white",
            "color": look["color"],
            "linestyle": "none",
        }
        ax.errorbar(
            x,
            y,
            min(y_error, 0.8 * y),
            x_error,
            elinewidth=1,
            label=None if further else look["label"],
            **marks,
        )
    for method, plain_name in (("ann", "nn"), ("uboost", "adaboost")):
        scan = sorted(
            (
                entry
                for name, entry in found.items()
                if about[name]["method"] in (method, plain_name)
            ),
            key=lambda e: e[0][1],
        )
        if len(scan) > 2:
            ax.plot(
                *np.array([entry[0][:2] for entry in scan]).T,
                ":",
                color=scan[0][1]["color"],
                linewidth=1.2,
            )
    measured = [entry[0][0] for entry in found.values()]
    rejections = np.geomspace(0.8 * min(measured), 1.25 * max(measured), 12).clip(1.05)
    _limit_band(ax, study, 1 / rejections, rejections, inverse=True)
    ax.set_xlim(rejections[0], rejections[-1])
    return finish(ax, result, label, AT_HALF)


@styled
def jsd_vs_efficiency(
    result: Result, names: Names = None, *, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw how much each tagger sculpts the mass, against the background's efficiency.

    Args:
        result: Of a decorrelation run.
        names: The taggers. By default, all but the further points of a scan.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    study = Spectra(result)
    if not effective_size(study.jets("background").sum(axis=0)):
        raise NothingToShow("The result has no background jets.")
    ax, efficiencies = axes_or_new(ax), np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])
    ax.set(
        xlabel="Background efficiency", ylabel="JSD", xscale="log", yscale="log", xlim=(0.01, 0.9)
    )
    for name, look in looks_of(result, names).items():
        comparison = study.compare(name)
        positions = find_cut(comparison.background, efficiencies, None, comparison.full_bins)
        found = [comparison.sculpting(position) for position in positions]
        value, error = (np.array([x[key] for x in found]) for key in ("jsd", "jsd_error"))
        kept, _ = comparison.background.efficiency(positions)
        band(ax, kept, value, np.minimum(error, 0.6 * value), look)
    _limit_band(ax, study, efficiencies, efficiencies)
    return finish(ax, result, label, "")


@styled
def robustness(
    result: Result,
    metric: str = "rejection",
    against: str = "pt",
    names: Names = None,
    *,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """Draw a figure of merit in ranges of pT or of vertices, each cut at its own 50% of signal.

    Args:
        result: Of a decorrelation run.
        metric: `rejection` or `jsd`.
        against: `pt` or `npv`.
        names: The taggers. By default, all but the further points of a scan.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    if metric not in ("rejection", "jsd") or against not in ("pt", "npv"):
        raise InputError("The metric is rejection or jsd, and it is drawn against pt or npv.")
    study, curves = Spectra(result), []
    for name, look in looks_of(result, names).items():
        edges, parts = study.in_ranges(name, against)
        found = np.full((len(parts), 3), np.nan)
        for row, part in zip(found, parts, strict=True):
            enough = min(effective_size(x.whole) for x in (part.signal, part.background)) >= FEWEST
            if not enough:
                continue
            point = part.roc()
            if not np.isfinite(point.error[0]):
                continue
            if metric == "rejection":
                row[:2] = point.rejection[0], point.error[0]
                continue
            x = part.sculpting_at_working_point(point.position[0])
            if x["jsd"] > 0:
                row[:] = 1 / x["jsd"], x["jsd_error"] / x["jsd"] ** 2, 1 / x["jsd_limit"]
        if np.isfinite(found[:, 0]).sum() > 1:
            curves.append((found, look))
    if not curves:
        raise NothingToShow(f"Signal and background do not fill two ranges of {against}.")
    ax = axes_or_new(ax)
    for found, look in curves:
        points(ax, edges, found[:, 0], np.minimum(found[:, 1], 0.8 * found[:, 0]), look)
    if metric == "jsd":
        highest = np.fmax.reduce([found[:, 2] for found, _ in curves])
        ax.stairs(highest, edges, baseline=None, color="black", linewidth=1, label="Highest limit")
    ylabel = "Background rejection" if metric == "rejection" else "1 / JSD"
    ax.set(xlabel="Jet $p_T$ [GeV]" if against == "pt" else "Vertices", ylabel=ylabel, yscale="log")
    return finish(ax, result, label, f"{AT_HALF} in each range")


def _of_the_search(
    result: Result, leading: str | None
) -> dict[str, tuple[str, Callable[..., Axes]]]:
    """The closure and the templates, at the first working point."""
    if not result.templates.working_points:
        return {}
    others = meant_to_close(result, result.templates.working_points[0])
    names = list(dict.fromkeys([leading, *others] if leading else others))[:3]
    figures: dict[str, tuple[str, Callable[..., Axes]]] = {}
    for against, words in zip(VIEWS, ("mass", "ρ", "pT", "ρ and pT"), strict=True):
        shown = names[:1] if against == "map" else names
        draw = functools.partial(closure, against=against, names=shown)
        figures[f"closure_{against}"] = f"Closure against {words}", draw
    for tagger in [name for name in names if name in result.templates.taggers][:1]:
        for region in REGIONS:
            draw = functools.partial(templates, tagger=tagger, region=region)
            figures[f"templates_{region}"] = f"The jets that {region} {tagger}", draw
    return figures


def gallery(
    result: Result, leading: str | None = None
) -> dict[str, tuple[str, Callable[..., Axes]]]:
    """Return every figure by its file's name, with a line about it. One tagger may be `leading`."""
    part, about = functools.partial, taggers(result)
    simple = [
        name
        for name in looks_of(result, None)
        if about[name]["method"] in ("variable", "ddt", "knn", "css")
    ]
    others = [name for name in looks_of(result, None) if name not in simple]
    spectra = (
        {"mass": simple + others}
        if len(about) <= 6
        else {"mass": simple, "mass_multivariate": others}
    )
    return {
        "rejection_vs_jsd": ("Rejection against decorrelation", rejection_vs_jsd),
        **{
            key: ("The mass after each cut", part(mass_spectra, names=names))
            for key, names in spectra.items()
            if names
        },
        **_of_the_search(result, leading),
        "roc": ("Rejection against signal efficiency", roc),
        "roc_window": ("The same with the mass window", part(roc, window=True)),
        "jsd_vs_efficiency": ("Sculpting at every cut", jsd_vs_efficiency),
        "efficiency_vs_mass": ("Efficiency against mass", efficiency_vs_mass),
        **{
            f"{metric}_vs_{against}": (
                f"{words} against {place}",
                part(robustness, metric=metric, against=against),
            )
            for metric, words in (("rejection", "Rejection"), ("jsd", "1/JSD"))
            for against, place in (("pt", "pT"), ("npv", "the number of vertices"))
        },
    }
