"""The numbers of the pile-up study."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jetsieve.analysis import jet_checks, trigger_study
from jetsieve.analysis import tables as text
from jetsieve.analysis.jet_checks import jet_spectrum
from jetsieve.analysis.rates import BIASED, is_biased, signal_datasets
from jetsieve.analysis.roc import Roc, roc_of
from jetsieve.analysis.spectrum import Spectrum, edges_of, effective_size, fraction, select
from jetsieve.analysis.tables import Table
from jetsieve.analysis.working_points import FullBins, find_cut, printed_cut
from jetsieve.execution.result import Names, Result, require_result
from jetsieve.inputs.selection import JetSelection
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.cuts import NAME, Discriminant
from jetsieve.processors.pileup_histograms import CLASSES, ESTIMATORS, SCORE_EDGES
from jetsieve.processors.trigger import parse_trigger, spell_trigger

EFFICIENCIES = (0.80, 0.90, 0.95, 0.97, 0.98, 0.99)
PASS_FRACTIONS = (0.5, 0.2, 0.1, 0.05, 0.01)
INTERVALS = (0.68, 0.95, 0.99)
PULL_RANGE = 5.0
ESTIMATOR_LABELS = dict(
    zip(
        ESTIMATORS,
        ("DIPz", "Hardest track", "Inverse-variance mean", "pT-weighted median"),
        strict=True,
    )
)


def discriminants(result: Result) -> dict[str, str]:
    """The result's discriminants, each with its name in words."""
    names = [x for x in require_result(result, "pileup").binnings if re.fullmatch(NAME, x)]
    if not any(counts["jets_associated"] for counts in result.counts.values()):
        names = [name for name in names if not name.startswith("association")]
    return {name: Discriminant.named(name).words for name in names}


def scores(
    result: Result,
    name: str,
    kind: str | tuple[str, ...],
    datasets: Names = None,
    variation: str = NOMINAL,
) -> Spectrum:
    """A discriminant's spectrum for events of the given `CLASSES`."""
    sums, total = (
        select(result, histogram, datasets, variation, **{"class": kind})
        for histogram in (name, "events")
    )
    return Spectrum(edges_of(result, name), sums, total)


def _full_bins(result: Result) -> FullBins:
    return FullBins.COARSE if result.first_format == 1 else FullBins.UNKNOWN


def roc(
    result: Result,
    name: str = "mlpl_4_all",
    efficiency: ArrayLike = EFFICIENCIES,
    datasets: Names = None,
    variation: str = NOMINAL,
) -> Roc:
    """The cuts on a discriminant that keep the given fractions of signal, and their rejections."""
    signal, background = (scores(result, name, kind, datasets, variation) for kind in CLASSES[:2])
    return roc_of(signal, background, efficiency, _full_bins(result))


def pass_fraction(
    result: Result, name: str, cut: ArrayLike, datasets: Names = None
) -> tuple[Floats, Floats]:
    """The fraction of all selected events whose score is at least `cut`, and its error."""
    spectrum = scores(result, name, CLASSES, datasets)
    return spectrum.efficiency(spectrum.position_of(cut))


def absolute(signed: Spectrum) -> Spectrum:
    """Fold a spectrum whose edges mirror each other."""
    half = len(signed.sums) // 2
    folded = signed.sums[half:] + signed.sums[half - 1 :: -1]
    return Spectrum(signed.edges[half - 1 :], np.concatenate([np.zeros((1, 2)), folded]))


def jet_performance(result: Result, datasets: Names = None) -> dict[str, Any] | None:
    """Pulls, coverage and errors in mm, for the jets with a true z."""
    pull, quantile = (jet_spectrum(result, name, datasets) for name in ("pull", "quantile"))
    if not pull:
        return None
    mean, width = pull.moments(PULL_RANGE)
    edges, residuals = edges_of(result, "residual"), select(result, "residual", datasets)
    sizes = (absolute(Spectrum(edges, sums)) for sums in residuals)
    errors = {name: x for name, x in zip(ESTIMATORS, sizes, strict=True) if x}
    beyond_1_mm = {name: x.efficiency(x.position_of(1.0)) for name, x in errors.items()}
    beyond_5 = fraction(pull.whole - pull.between(-PULL_RANGE, PULL_RANGE), pull.whole)
    coverage = {
        f"{p:g}": fraction(quantile.between(0.5 - p / 2, 0.5 + p / 2), quantile.whole)
        for p in INTERVALS
    }
    return {
        "pull": {
            "mean": mean,
            "width": width,
            "beyond_5": beyond_5[0],
            "beyond_5_error": beyond_5[1],
            "rms": np.hypot(*pull.moments()),
        },
        "median_error_mm": {name: x.quantile(0.5) for name, x in errors.items()},
        **_with_errors("coverage", coverage),
        **_with_errors("beyond_1_mm", beyond_1_mm),
    }


def _with_errors(name: str, pairs: dict[str, tuple[Any, Any]]) -> dict[str, Any]:
    return {
        name: {key: value for key, (value, _) in pairs.items()},
        f"{name}_error": {key: error for key, (_, error) in pairs.items()},
    }


def working_points(result: Result, name: str) -> list[dict[str, Any]]:
    """A row for each of `EFFICIENCIES`. Without background there are still the cuts."""
    signal = scores(result, name, "signal")
    if not signal:
        return []
    if scores(result, name, "background"):
        rows = roc(result, name).rows()
    else:
        positions = find_cut(signal, EFFICIENCIES, None, _full_bins(result))
        columns = EFFICIENCIES, signal.value_at(positions), *signal.efficiency(positions)
        names = "efficiency", "cut", "signal_efficiency", "signal_efficiency_error"
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    kind, n, m = name.rsplit("_", 2)
    jets = JetSelection(**{key: result.settings[key] for key in JetSelection.model_fields})
    for row in rows:
        row["printed_cut"] = printed_cut(signal.edges, row["cut"])
        row["is_reached"] = bool(np.isfinite(signal.position_for(row["efficiency"])))
        if kind == "mlpl":
            row["trigger"] = spell_trigger(row["cut"], int(n), None if m == "all" else int(m), jets)
        if row.get("trigger") and (datasets := signal_datasets(result)):
            cut = parse_trigger(row["trigger"]).cut
            row["trigger_efficiency"] = pass_fraction(result, name, cut, datasets)[0]
    return rows


def _discriminant(result: Result, name: str, label: str) -> dict[str, Any]:
    points, cuts_for_fractions = working_points(result, name), {}
    cuts, passing = [point["cut"] for point in points], {}
    for dataset, members in result.groups.items():
        spectrum = scores(result, name, CLASSES, members)
        passing[dataset] = spectrum.efficiency(spectrum.position_of(cuts))
        cuts_for_fractions[dataset] = _cuts_for_fractions(spectrum, _full_bins(result))
    for k, point in enumerate(points):
        pairs = {dataset: (values[k], errors[k]) for dataset, (values, errors) in passing.items()}
        point |= _with_errors("pass_fraction", pairs)
    return {"label": label, "working_points": points, "cut_for_pass_fraction": cuts_for_fractions}


def _cuts_for_fractions(spectrum: Spectrum, full_bins: FullBins) -> dict[str, float]:
    """A fraction that is less than one event has no cut."""
    if not spectrum:
        return {}
    cuts = spectrum.value_at(find_cut(spectrum, PASS_FRACTIONS, None, full_bins))
    events = effective_size(spectrum.whole)
    return {
        f"{passing:g}": cut if passing * events >= 1 else np.nan
        for passing, cut in zip(PASS_FRACTIONS, cuts, strict=True)
    }


def _trigger(result: Result, figures: dict[str, Any]) -> dict[str, Any]:
    """Take the trigger's entry among the `cuts`."""
    trigger = parse_trigger(result.settings["trigger"])
    sums = select(result, "trigger", None, NOMINAL, **{"class": "background"})
    value, error = fraction(sums[1], sums.sum(axis=0))
    summary = {"name": trigger.name, "cut": trigger.cut, **figures}
    summary["background_efficiency"] = {"value": value, "error": error}
    if "rate_hz" in figures:
        summary["rate_hz"] = summary.pop("rate_hz_by_dataset")
    return summary


def summarise(result: Result) -> dict[str, Any]:
    events = select(result, "events")
    summary: dict[str, Any] = {
        "signal_jets": result.settings["signal_jets"],
        "is_biased": is_biased(result),
        "effective_events": {
            kind: effective_size(events[CLASSES.index(kind)]) for kind in ("signal", "background")
        },
        "jets": {name: jet_performance(result, members) for name, members in result.groups.items()},
        "discriminants": {
            name: _discriminant(result, name, label)
            for name, label in discriminants(result).items()
        },
    }
    summary |= trigger_study.summarise(result) | jet_checks.summarise(result)
    if result.settings["trigger"]:
        summary["trigger"] = _trigger(result, list(summary["cuts"].values())[-1])
    return summary


def notes(result: Result, summary: dict[str, Any]) -> list[str]:
    found = trigger_study.notes(result, summary) + jet_checks.notes(result, summary)
    for name, members in result.processes.items():
        jets = summary["jets"][name]
        if jets and sum(result.counts[x]["jets_with_truth"] for x in members) >= 200:
            width = jets["pull"]["width"]
            if not 0.5 < (width or 0) < 1.5:
                found.append(
                    f"The pull width on {name} is {text.number(width)}, far from 1. Consider "
                    "adapting the model with 'jetsieve train dipz --from'."
                )
    for entry in summary["discriminants"].values():
        points = entry["working_points"]
        if lost := [
            f"{x['efficiency']:.0%}" for x in points if x["is_reached"] and x["cut"] is None
        ]:
            found.append(
                f"{entry['label']} has no cut for {', '.join(lost)}: its bins are too wide there. "
                "With --save-columns you can cut on the scores themselves."
            )
    if "trigger" in summary and parse_trigger(summary["trigger"]["name"]).b_tagged:
        found.append(
            "The trigger's b-tags are not applied: the figures are for its MLPL cut alone."
        )
    return found


def tables(summary: dict[str, Any]) -> list[Table]:
    found = [*trigger_study.tables(summary), *_cut_tables(summary), *jet_checks.tables(summary)]
    if summary["is_biased"]:
        found = [x._replace(title=f"{x.title}. {BIASED}") for x in found]
    rows = [
        [
            name,
            text.number(jets["median_error_mm"]["dipz"]),
            text.percent(jets["beyond_1_mm"]["dipz"], jets["beyond_1_mm_error"]["dipz"]),
            *(text.number(jets["pull"][key], 2) for key in ("mean", "width")),
            text.percent(jets["pull"]["beyond_5"], jets["pull"]["beyond_5_error"]),
        ]
        for name, jets in text.by_process(summary, summary["jets"])
        if jets
    ]
    header = ["Dataset", "Median error [mm]", "Beyond 1 mm [%]", "Pull mean", "Pull width"]
    return [*found, Table("Jets with a true z (pulls within ±5)", [*header, "Beyond 5σ [%]"], rows)]


def _cut_tables(summary: dict[str, Any]) -> list[Table]:
    entries = summary["discriminants"].values()
    points = {x["label"]: x["working_points"] for x in entries if x["working_points"]}
    if not points:
        rows = [
            [f"{x['label']}, {dataset}", *(_cut(cut) for cut in cuts.values())]
            for x in entries
            for dataset, cuts in text.by_process(summary, x["cut_for_pass_fraction"])
            if cuts
        ]
        header = ["Discriminant", *(f"{passing:.0%}" for passing in PASS_FRACTIONS)]
        return [Table("Cuts by the fraction of events that pass", header, rows)]
    header = ["Discriminant", *(f"{efficiency:.0%}" for efficiency in EFFICIENCIES)]
    by_truth = not (summary["settings"]["signal"] or summary["settings"]["background"])
    jets = f"{summary['signal_jets']} or more jets{' from one vertex' if by_truth else ''}"
    signal = f"efficiency for signal events with {jets}"
    rejections = [
        [label, *map(text.rejection, row)] for label, row in points.items() if "rejection" in row[0]
    ]
    cuts = [
        [label, *("\n".join(filter(None, [x["printed_cut"], _chain(x)])) for x in row)]
        for label, row in points.items()
    ]
    return [
        Table(f"Background rejection by {signal}", header, rejections),
        Table(f"Cuts by {signal}", header, cuts),
    ]


def _chain(point: dict[str, Any]) -> str | None:
    """A trigger's efficiency is for all events, and so not the column's."""
    name, kept = point.get("trigger"), point.get("trigger_efficiency")
    return name if not name or kept is None else f"{name}: {kept:.1%} of all"


def _cut(cut: float | None) -> str:
    return text.MISSING if cut is None else printed_cut(SCORE_EDGES, cut)
