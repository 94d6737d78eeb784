"""The numbers of the decorrelation study."""

from typing import Any

import numpy as np

from jetsieve.analysis import background_points
from jetsieve.analysis import tables as text
from jetsieve.analysis.closure import tested_datasets
from jetsieve.analysis.spectrum import edges_of, effective_size
from jetsieve.analysis.tables import Table
from jetsieve.analysis.tagger_spectra import Spectra, distinct_titles
from jetsieve.analysis.working_points import find_cut, printed_cut
from jetsieve.execution.result import Result
from jetsieve.models.taggers.base import WORKING_POINT
from jetsieve.processors.decorrelation_histograms import UNLABELLED

_NOTABLY_MORE = 0.02
"""Of the signal, that a cut keeps beyond what was asked for."""


def working_cut(study: Spectra, name: str) -> float:
    """The score, rising towards signal, that keeps half of the study's signal; or NaN.

    Without any signal, it is the edge nearest to the cut that did so when the tagger was fitted.
    """
    whole, about = study.compare(name), study.taggers[name]
    if whole.signal:
        position = find_cut(whole.signal, WORKING_POINT, whole.background, whole.full_bins)
        return float(whole.signal.value_at(position[0]))
    if about["cut"] is None:
        return np.nan
    cut = about["cut"] if about["signal_side"] == "high" else -about["cut"]
    if study.result.first_format == 1:
        return float(cut)
    edges = edges_of(study.result, f"{name}:mass")
    return float(edges[max(int(np.searchsorted(edges, cut, "right")) - 1, 0)])


def _figures(study: Spectra, name: str) -> dict[str, Any]:
    about, whole, result = study.taggers[name], study.compare(name), study.result
    sign, cut = 1 if about["signal_side"] == "high" else -1, working_cut(study, name)
    figures: dict[str, Any] = {key: about[key] for key in ("method", "signal_side")}
    figures["title"] = distinct_titles(study.taggers)[name]
    figures |= {"cut": sign * cut, "rejection": None, "jsd": None, "jsd_limit": None}
    figures["printed_cut"] = printed_cut(edges_of(result, f"{name}:mass"), cut, sign, strict=True)
    figures["working_points"] = background_points.figures(study, name)
    if not np.isfinite(cut):
        if whole.signal:
            figures["crowded_at"] = sign * whole.signal.quantile(1 - WORKING_POINT)
        return figures

    position = float(whole.signal.position_of(cut))
    figures |= {"pass_fraction": {}, "pass_fraction_error": {}}
    for dataset, members in result.groups.items():
        has_any = any(result.counts[member]["jets_unlabelled"] for member in members)
        is_blind = not set(members).isdisjoint(result.blinded)
        if has_any and not is_blind and (scores := study.unlabelled(name, members)):
            value, error = scores.efficiency(scores.position_of(cut))
            figures["pass_fraction"][dataset], figures["pass_fraction_error"][dataset] = (
                value,
                error,
            )
    if whole.signal:
        kept, error = whole.signal.efficiency(position)
        figures |= {"signal_efficiency": kept, "signal_efficiency_error": error}
    if whole.background:
        figures |= whole.sculpting_at_working_point(position)
    if whole.signal and whole.background:
        (point,), (windowed,) = whole.roc().rows(), study.roc_in_window(name, WORKING_POINT).rows()
        figures |= {key: value for key, value in point.items() if key.startswith("rejection")}
        for key, value in windowed.items():
            if key.startswith("rejection"):
                figures[key.replace("rejection", "rejection_in_window")] = value
    return figures


def summarise(result: Result) -> dict[str, Any]:
    study = Spectra(result)
    sizes = {x: effective_size(study.jets(x).sum(axis=0)) for x in ("signal", "background")}
    sizes["unlabelled"] = effective_size(result.dense_total("jets")[UNLABELLED].sum(axis=(0, 1)))
    return {
        "effective_jets": sizes,
        "blinded": result.blinded,
        "closure_datasets": tested_datasets(result),
        "taggers": {name: _figures(study, name) for name in study.taggers},
    }


def notes(result: Result, summary: dict[str, Any]) -> list[str]:
    sizes, found = summary["effective_jets"], []
    if not any(sizes.values()):
        return ["No jet passed the selection. The cut flow says why."]
    if missing := [kind for kind in ("signal", "background") if not sizes[kind]]:
        found.append(
            f"There are no {' and no '.join(missing)} jets, so there is no ROC curve. For one, "
            "give a label column, or name datasets with --signal and --background."
        )
    if result.blinded:
        found.append(
            f"The pass region of {', '.join(result.blinded)} is blind. To see it, add --unblind to "
            "'jetsieve plot', 'export' or 'limits'."
        )
    found += background_points.notes(summary, result.templates.working_points)
    for name, figures in summary["taggers"].items():
        found += _tagger_notes(result, name, figures)
    is_ours = all(file.layout.startswith("simulation") for file in result.ledger.files)
    if result.settings["shipped"] and not is_ours:
        found.append(
            "The shipped taggers were fitted to jetsieve's own simulation. Fit your own before "
            "relying on their flatness."
        )
    if result.first_format == 1:
        found.append(
            "This result is from jetsieve 0.1.0, which kept no spectrum of the weights. If those "
            "differ widely, the JSD's limit is too high at tight cuts. A new run mends that."
        )
    return found


def _tagger_notes(result: Result, name: str, figures: dict[str, Any]) -> list[str]:
    found = []
    if "crowded_at" in figures:
        cure = "Subtract that value from it, or take its logit."
        found.append(
            f"{name} has no figures: its scores crowd around {figures['crowded_at']:.6g} more "
            "closely than the bins can tell apart. "
            + ("Run it again with this version." if result.first_format == 1 else cure)
        )
    kept, error = figures.get("signal_efficiency"), figures.get("signal_efficiency_error")
    if kept and kept > WORKING_POINT + max(_NOTABLY_MORE, 2 * (error or 0)):
        found.append(
            f"No cut on {name} keeps half of the signal, since many jets have equal scores. Its "
            f"figures are for the tightest that keeps more: {kept:.1%}."
        )
    fitted_with, used = result.settings["taggers"][name].get("selection"), result.origin or {}
    if fitted_with and fitted_with != used.get("selection", {}).get("code"):
        found.append(f"{name} was fitted with a --selection that this run does not have.")
    own_columns = used.get("selection", {}).get("own_columns", {})
    for column, code in result.settings["taggers"][name].get("own_columns", {}).items():
        if own_columns.get(column) != code:
            found.append(
                f"{name} was fitted with OTHER CODE for its column {column}. Fit it again."
            )
    return found


def tables(summary: dict[str, Any]) -> list[Table]:
    entries, sizes = summary["taggers"].values(), summary["effective_jets"]
    title = "At 50% signal efficiency ({} effective signal jets, {} background)".format(
        text.number(sizes["signal"]), text.number(sizes["background"])
    )
    if not sizes["signal"]:
        title = "At the cut that kept half of the signal when each tagger was fitted"
    header = ["Tagger", "Cut", "Signal [%]", "Rejection", "1/JSD", "Limit of 1/JSD"]
    rows = [_row(x) for x in entries if x["rejection"] or x["jsd"]]
    passing = [
        [x["title"], dataset, text.percent(value, x["pass_fraction_error"][dataset])]
        for x in entries
        for dataset, value in text.by_process(summary, x.get("pass_fraction", {}))
    ]
    return [
        Table(title, header, rows),
        background_points.table(summary),
        Table("Unlabelled jets that pass", ["Tagger", "Dataset", "Fraction [%]"], passing, 2),
    ]


def _row(figures: dict[str, Any]) -> list[str]:
    divergence, limit = figures["jsd"], figures["jsd_limit"]
    inverse = text.MISSING
    if divergence and figures["jsd_error"]:
        inverse = text.with_error(1 / divergence, figures["jsd_error"] / divergence**2)
        if figures["jsd_error"] >= divergence:
            inverse = f"> {text.number(1 / (divergence + 1.645 * figures['jsd_error']))}"
    return [
        figures["title"],
        f"{'>' if figures['signal_side'] == 'high' else '<'} {figures['printed_cut']}",
        text.percent(figures.get("signal_efficiency"), figures.get("signal_efficiency_error")),
        text.rejection(figures),
        inverse,
        text.number(1 / limit if limit else None),
    ]
