"""The numbers of the pile-up study."""

import re
from typing import Any

import numpy as np

from jetsieve.analysis.spectrum import (
    Datasets,
    NothingToShow,
    Roc,
    Spectrum,
    edges_of,
    effective_size,
    roc_of,
    select,
    share,
)
from jetsieve.analysis.tables import Table, number, percent, with_error
from jetsieve.execution.result import Result
from jetsieve.inputs.selection import JetSelection
from jetsieve.kernels.compile import Array
from jetsieve.processors.pileup_book import CLASSES, ESTIMATORS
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
_SCORE = re.compile(r"(mlpl|llr|median_mlpl)_(\d+)_(\d+|all)")
_KINDS = {"mlpl": "MLPL", "llr": "LLR", "median_mlpl": "Median-z baseline"}


def discriminants(result: Result) -> dict[str, str]:
    """The result's discriminants, each with its name in words."""
    matches = filter(None, map(_SCORE.fullmatch, result.book))
    return {match[0]: f"{_KINDS[match[1]]}({match[2]}, {match[3]})" for match in matches}


def scores(
    result: Result,
    name: str,
    kind: str | tuple[str, ...],
    datasets: Datasets = None,
    variation: str = "nominal",
) -> Spectrum:
    """A discriminant's spectrum for events of the given `CLASSES`."""
    labels = {"class": kind, "variation": variation}
    cells, total = (select(result, histogram, datasets, **labels) for histogram in (name, "events"))
    return Spectrum(edges_of(result, name), cells, total)


def roc(
    result: Result,
    name: str = "mlpl_4_all",
    efficiency: Array = EFFICIENCIES,
    datasets: Datasets = None,
    variation: str = "nominal",
) -> Roc:
    """The cuts on a discriminant that keep the given shares of signal, and their rejections."""
    signal, background = (scores(result, name, kind, datasets, variation) for kind in CLASSES[:2])
    return roc_of(signal, background, efficiency)


def pass_fraction(
    result: Result, name: str, cut: Array, datasets: Datasets = None
) -> tuple[Array, Array]:
    """The share of all selected events whose score is at least `cut`, and its error."""
    spectrum = scores(result, name, CLASSES, datasets)
    return spectrum.efficiency(spectrum.place_of(cut))


def jet_spectrum(result: Result, name: str, datasets: Datasets = None, **labels: str) -> Spectrum:
    return Spectrum(edges_of(result, name), select(result, name, datasets, **labels))


def absolute(signed: Spectrum) -> Spectrum:
    """Fold a spectrum whose edges mirror each other."""
    half = len(signed.cells) // 2
    folded = signed.cells[half:] + signed.cells[half - 1 :: -1]
    return Spectrum(signed.edges[half - 1 :], np.concatenate([np.zeros((1, 2)), folded]))


def jet_performance(result: Result, datasets: Datasets = None) -> dict[str, Any] | None:
    """Pulls, coverage and errors in mm, for the jets with a true z."""
    pull, quantile = (jet_spectrum(result, name, datasets) for name in ("pull", "quantile"))
    if not pull:
        return None
    mean, width = pull.moments(PULL_RANGE)
    errors = {
        name: absolute(jet_spectrum(result, "residual", datasets, estimator=name))
        for name in ESTIMATORS
    }
    return {
        "pull": {
            "mean": mean,
            "width": width,
            "beyond_5": 1 - pull.between(-PULL_RANGE, PULL_RANGE)[0] / pull.whole[0],
            "rms": np.hypot(*pull.moments()),
        },
        "coverage": {
            f"{p:g}": quantile.between(0.5 - p / 2, 0.5 + p / 2)[0] / quantile.whole[0]
            for p in INTERVALS
        },
        "median_error_mm": {name: x.quantile(0.5) for name, x in errors.items() if x},
        "beyond_1_mm": {name: x.efficiency(x.place_of(1.0))[0] for name, x in errors.items() if x},
    }


def working_points(result: Result, name: str) -> list[dict[str, Any]]:
    """A row for each of `EFFICIENCIES`. Without background there are still the cuts."""
    signal = scores(result, name, "signal")
    if not signal:
        return []
    try:
        rows = roc(result, name).rows()
    except NothingToShow:
        rows = [{"efficiency": e, "cut": float(signal.quantile(1 - e))} for e in EFFICIENCIES]
    kind, n, m = name.rsplit("_", 2)
    jets = JetSelection(**{key: result.settings[key] for key in JetSelection.model_fields})
    for row in rows:
        if kind == "mlpl":
            row["trigger"] = spell_trigger(row["cut"], int(n), None if m == "all" else int(m), jets)
        row["pass_fraction"] = {
            d: pass_fraction(result, name, row["cut"], d)[0] for d in result.tallies
        }
    return rows


def trigger_decisions(result: Result) -> dict[str, Any]:
    trigger, input_rate = parse_trigger(result.settings["trigger"]), result.settings["input_rate"]

    def passing(kind: str | tuple[str, ...], datasets: Datasets = None) -> dict[str, Array]:
        cells = select(result, "trigger", datasets, **{"class": kind, "variation": "nominal"})
        return dict(zip(("value", "error"), share(cells[1], cells.sum(axis=0)), strict=True))

    fractions = {name: passing(CLASSES, name) for name in result.tallies}
    summary = {
        "name": trigger.name,
        "cut": trigger.cut,
        "efficiency": passing("signal"),
        "background_efficiency": passing("background"),
        "pass_fraction": fractions,
    }
    if input_rate:
        summary["rate_hz"] = {
            name: {k: x * input_rate for k, x in f.items()} for name, f in fractions.items()
        }
    return summary


def summarise(result: Result) -> dict[str, Any]:
    def cuts_for_rates(name: str, dataset: str) -> dict[str, Array]:
        spectrum = scores(result, name, CLASSES, dataset)
        return {f"{f:g}": spectrum.quantile(1 - f) for f in PASS_FRACTIONS} if spectrum else {}

    totals = {
        kind: select(result, "events", **{"class": kind, "variation": "nominal"})
        for kind in CLASSES[:2]
    }
    summary: dict[str, Any] = {
        "signal_jets": result.settings["signal_jets"],
        "effective_events": {kind: effective_size(total) for kind, total in totals.items()},
        "jets": {name: jet_performance(result, name) for name in result.tallies},
        "discriminants": {
            name: {
                "label": label,
                "working_points": working_points(result, name),
                "cut_for_pass_fraction": {
                    dataset: cuts_for_rates(name, dataset) for dataset in result.tallies
                },
            }
            for name, label in discriminants(result).items()
        },
    }
    if result.settings["trigger"]:
        summary["trigger"] = trigger_decisions(result)
    return summary


def notes(result: Result, summary: dict[str, Any]) -> list[str]:
    found = []
    for name, jets in summary["jets"].items():
        if (
            jets
            and result.counts[name]["jets_with_truth"] >= 200
            and not 0.5 < (jets["pull"]["width"] or 0) < 1.5
        ):
            found.append(
                f"The pull width on {name} is {number(jets['pull']['width'])}, far from 1. "
                "Consider adapting the model with 'jetsieve train dipz --from'."
            )
    if "trigger" in summary and parse_trigger(summary["trigger"]["name"]).b_tagged:
        found.append(
            "The trigger's b-tags are not applied: the figures are for its MLPL cut alone."
        )
    return found


def tables(summary: dict[str, Any]) -> list[Table]:
    found, scored = [], summary["discriminants"].values()
    header = ["Discriminant", *(f"{e:.0%}" for e in EFFICIENCIES)]
    points = {
        entry["label"]: entry["working_points"] for entry in scored if entry["working_points"]
    }
    signal = f"signal efficiency (signal: {summary['signal_jets']} or more jets)"
    if any("rejection" in rows[0] for rows in points.values()):
        rows = [
            [
                label,
                *(
                    with_error(p["rejection"], p["rejection_error"], p["rejection_is_lower_bound"])
                    for p in row
                ),
            ]
            for label, row in points.items()
        ]
        found.append(Table(f"Background rejection by {signal}", header, rows))
    if points:
        rows = [
            [
                label,
                *("\n".join(filter(None, [number(p["cut"], 4), p.get("trigger")])) for p in row),
            ]
            for label, row in points.items()
        ]
        found.append(Table(f"Cuts by {signal}", header, rows))
    else:
        rows = [
            [f"{entry['label']}, {dataset}", *(number(cut, 4) for cut in cuts.values())]
            for entry in scored
            for dataset, cuts in entry["cut_for_pass_fraction"].items()
            if cuts
        ]
        found.append(
            Table(
                "Cuts by the share of events that pass",
                ["Discriminant", *(f"{f:.0%}" for f in PASS_FRACTIONS)],
                rows,
            )
        )
    if trigger := summary.get("trigger"):
        rows = [["Signal efficiency", with_error(**trigger["efficiency"])]]
        rows += [
            [f"Pass fraction of {name}", with_error(**x)]
            for name, x in trigger["pass_fraction"].items()
        ]
        rows += [
            [f"Rate of {name} [Hz]", with_error(**x)]
            for name, x in trigger.get("rate_hz", {}).items()
        ]
        found.append(Table(f"Trigger {trigger['name']}", ["", "Value"], rows))
    rows = [
        [
            name,
            number(jets["median_error_mm"]["dipz"]),
            percent(jets["beyond_1_mm"]["dipz"]),
            *(number(jets["pull"][key], 2) for key in ("mean", "width")),
            percent(jets["pull"]["beyond_5"]),
        ]
        for name, jets in summary["jets"].items()
        if jets
    ]
    header = ["Dataset", "Median error [mm]", "Beyond 1 mm", "Pull mean", "Pull width", "Beyond 5σ"]
    return [*found, Table("Jets with a true z (pulls within ±5)", header, rows)]
