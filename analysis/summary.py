"""A result's headline figures, and all that a reader must know before using them."""

import math
import weakref
from types import ModuleType
from typing import Any

import numpy as np

from jetsieve.analysis import cut_flow, decorrelation, pileup, trigger_study, variations
from jetsieve.analysis.answer import answer
from jetsieve.analysis.names import shortened
from jetsieve.analysis.rates import BIASED
from jetsieve.analysis.tables import Table
from jetsieve.execution.result import Result, require_result

_STUDIES: dict[str, ModuleType] = {"pileup": pileup, "decorrelation": decorrelation}
_OUR_ENERGY = 13.6
_INTERNAL_COUNTS = (
    "jets_above_1_gev",
    "events_with_jets",
    "jets_in_other_units",
    "jets_to_check",
    "jets_associated",
    "jets_near_truth",
    "jets_just_above_truth",
    "jets_just_below_truth",
    "events_in_listed_runs",
)
_variations: weakref.WeakKeyDictionary[Result, dict[str, Any]] = weakref.WeakKeyDictionary()
"""They take a pass over all that is stored, and both the summary and a figure need them."""


def summarise(result: Result) -> dict[str, Any]:
    """Work out a result's figures of merit.

    Args:
        result: From `js.run`, `js.merge` or `js.load_result`.

    Returns:
        What `summary.json` holds, beginning with the `answer`. A figure that the statistics or the
        bins cannot support is None, and `notes` then says what is needed.
    """
    study = _STUDIES[require_result(result).job]
    figures = _plain(study.summarise(result))
    if varied := variations_of(result, figures):
        figures["variations"] = varied
    if result.signals:
        figures["signals"] = {name: study.summarise(own) for name, own in result.signals.items()}
    scales, ledger = result.scales, result.ledger
    files = ledger.by_dataset()
    datasets = {
        name: {k: x for k, x in counts.items() if k not in _INTERNAL_COUNTS}
        | {"files": len(files[name]), "scale": scales[name]}
        for name, counts in result.counts.items()
    }
    head = {
        "job": result.job,
        "complete": result.complete,
        "events_read": result.events_read,
        "notes": input_notes(result) + study.notes(result, figures) + variations.notes(varied),
        "skipped": ledger.failures(),
        "evaluated_on_training_files": result.fitted_on,
    }
    tail = {
        "cut_flow": cut_flow.cut_flow(result),
        "datasets": datasets,
        "processes": result.processes,
        "chunks": {
            "finished": ledger.chunks,
            "failed": sum(len(file.failed) for file in ledger.files),
        },
        "devices": ledger.devices,
        "luminosity": result.luminosity,
        "command": result.command,
        "settings": result.settings,
        "versions": result.versions,
    }
    summary: dict[str, Any] = _plain(head | figures | tail)
    return {"answer": answer(summary), **summary}


def variations_of(result: Result, figures: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the summary's `variations`, given its other figures or not."""
    if len(variations.labels_of(require_result(result))) < 2:
        return {}
    if result not in _variations:
        figures = figures or _plain(_STUDIES[result.job].summarise(result))
        _variations[result] = _plain(variations.summarise(result, figures))
    return _variations[result]


def tables(summary: dict[str, Any]) -> list[Table]:
    skipped = [
        [x["file"], "{} to {}".format(*x["entries"]) if x["entries"] else "all", x["reason"]]
        for x in summary["skipped"]
    ]
    study, varied = _STUDIES[summary["job"]], variations.table(summary.get("variations", {}))
    if summary.get("is_biased"):
        varied = varied._replace(title=f"{varied.title}. {BIASED}")
    signals = summary.get("signals", {})
    found = [
        *study.tables(summary),
        *(
            table._replace(title=f"{name} alone: {table.title}")
            for name, figures in zip(shortened(list(signals)), signals.values(), strict=True)
            for table in _of_the_signal(summary | figures)
        ),
        varied,
        cut_flow.table(summary),
        Table("Skipped", ["File", "Entries", "Reason"], skipped, text_columns=3),
    ]
    return [table for table in found if table.rows]


def _of_the_signal(summary: dict[str, Any]) -> list[Table]:
    """Return the tables that are worth repeating for each signal."""
    own = trigger_study.tables(summary) if summary["job"] == "pileup" else []
    return own or _STUDIES[summary["job"]].tables(summary)[:1]


def conditions(result: Result) -> dict[str, Any]:
    """Return what a figure's label says of the input. The energy is in TeV, if it is known."""
    is_ours = all(file.layout.startswith("simulation") for file in result.ledger.files)
    return {
        "complete": result.complete,
        "luminosity": result.luminosity,
        "has_data": any(not x.is_simulation and not x.error for x in result.ledger.files),
        "energy": _OUR_ENERGY if is_ours else None,
    }


def input_notes(result: Result) -> list[str]:
    """Return what a reader must know about the events that were read."""
    ledger, notes = result.ledger, []
    if failures := ledger.failures():
        notes.append(
            f"INCOMPLETE: {len(failures)} files or chunks could not be read, and were skipped."
        )
    if any(ledger.left_out.values()) or any(
        f.done + sum(b - a for a, b, _ in f.failed) < f.entries for f in ledger.files
    ):
        notes.append("INCOMPLETE: only a part of the input was processed.")
    if result.fitted_on:
        notes.append(
            f"A model was fitted on {len(result.fitted_on)} of these files, such as "
            f"{result.fitted_on[0]}, so its performance here is too good. Evaluate on other files."
        )
    # Two samples that make up one class are added, which only cross-sections can do rightly.
    for kind in ("signal", "background"):
        members = result.members(kind)
        unscaled = [name for name in members if result.metadata[name].xsec is None]
        if unscaled and len(members) > 1:
            notes.append(
                f"No cross-section was given for {', '.join(unscaled)}, so the {kind} adds its "
                "datasets with their weights as they are."
            )
    for name, counts in result.counts.items():
        for what in ("jets", "tracks"):
            if count := counts.get(f"{what}_not_finite"):
                notes.append(
                    f"{count:,} {what} of {name} were left out because they are not finite."
                )
    return notes + sorted({file.caveat for file in ledger.files if file.caveat})


def _plain(value: Any) -> Any:
    """Bring NumPy's types to JSON's, which has no NaN."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
