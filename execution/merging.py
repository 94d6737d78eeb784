"""Add results, and refuse those that are not parts of one."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from jetsieve.errors import InputError
from jetsieve.execution.folder import Folder, refuse_existing
from jetsieve.execution.ledger import FileRecord, Ledger, joined, without
from jetsieve.execution.overlap import FirstEvents
from jetsieve.execution.result import Result, require_result
from jetsieve.execution.store import load_result
from jetsieve.execution.totals import Totals
from jetsieve.processors.axes import binnings_to_json
from jetsieve.processors.study import require_same_inputs
from jetsieve.processors.sums import read_dataset


def differences(first: Result, second: Result) -> list[str]:
    """The names of what keeps the histograms of two results from being added."""
    if first.job != second.job:
        return ["job"]
    if first.versions["jetsieve"] != second.versions["jetsieve"]:
        return ["version of jetsieve"]
    names = [
        name
        for name in first.settings | second.settings
        if first.settings.get(name) != second.settings.get(name)
    ]
    if not names and binnings_to_json(first.binnings) != binnings_to_json(second.binnings):
        return ["binning"]
    return names


def merge(results: Iterable[Result | str | Path]) -> Result:
    """Add results of one study over different events. Their saved columns are kept.

    Args:
        results: Results, or the folders that hold them. They are taken one at a time.

    Returns:
        The sum, normalised as if one run had read all of the events.

    Raises:
        InputError: If they overlap, or differ in their settings, models or metadata.
    """
    if isinstance(results, Result | str | Path) or not isinstance(results, Iterable):
        raise InputError("Give the results as a list, as in js.merge([first, second]).")
    total, totals = _add_up(results)
    total.sums = totals.finished()
    return total


def store_merged(
    parts: Sequence[Path], path: Path, overwrite: bool, command: str | None = None
) -> Result:
    """Add stored results, and store the sum with their columns. Hold `locked(path)` meanwhile."""
    for part in parts:
        if path.resolve() == (part.parent if part.is_file() else part).resolve():
            raise InputError(
                f"{path} is one of the results to add. Write the sum to another folder."
            )
    if not overwrite:
        refuse_existing(path)
    total, totals = _add_up(parts)
    total.command = command
    try:
        Folder(path, overwrite=True).finish(total, totals)
    finally:
        totals.close()
    return total


def _add_up(results: Iterable[Result | str | Path]) -> tuple[Result, Totals]:
    total, totals, files = None, None, dict[str, FileRecord]()
    for given in results:
        part = load_result(given) if isinstance(given, str | Path) else require_result(given)
        if total is None or totals is None:
            totals = Totals(part.binnings)
            total = _emptied(part, totals)
        _refuse_unlike(total, part)
        for file in part.ledger.files:
            _enter(files, file)
        _add_records(total, part)
        for name in part.datasets:
            totals.add(name, read_dataset(part.sums, name, part.binnings))
            totals.limit_memory()
    if total is None or totals is None:
        raise InputError("There are no results to add.")
    opened = {file.path for file in files.values() if not file.error}
    total.ledger.files = [
        file for file in files.values() if not (file.error and file.path in opened)
    ]
    first_events = FirstEvents(total.ledger.files)
    for file in total.ledger.files:
        if file.finished:
            first_events.refuse_others(file, file.first_events)
    total.check_datasets()
    return total, totals


def _emptied(part: Result, sums: Totals) -> Result:
    """Return a result of the same study that has read nothing."""
    return replace(
        part,
        sums=sums,
        counts={},
        metadata={},
        inputs={},
        ledger=Ledger([]),
        fitted_on=[],
        command=None,
        folder=None,
        column_parts=[],
    )


def _refuse_unlike(total: Result, part: Result) -> None:
    unlike = differences(total, part)
    if total.luminosity != part.luminosity:
        unlike.append("luminosity")
    for name, metadata in part.metadata.items():
        if total.metadata.get(name, metadata) != metadata:
            unlike.append(f"metadata of {name}")
    called = str(part.folder or "A result")
    if unlike:
        raise InputError(
            f"{called} differs from the first in: {', '.join(unlike)}. Only parts of one study "
            "can be added."
        )
    for name in part.inputs.keys() & total.inputs.keys():
        earlier = "an earlier result", total.inputs[name]
        require_same_inputs(name, earlier, (called, part.inputs[name]))


def _add_records(total: Result, part: Result) -> None:
    for name, counts in part.counts.items():
        total.counts.setdefault(name, Counter()).update(counts)
    for name, count in part.ledger.left_out.items():
        total.ledger.left_out[name] = max(count, total.ledger.left_out.get(name, 0))
    total.metadata |= part.metadata
    total.inputs |= part.inputs
    total.ledger.chunks += part.ledger.chunks
    total.ledger.note_devices(part.ledger.devices)
    total.ledger.note_user_files(part.ledger.user_files)
    total.fitted_on = sorted({*total.fitted_on, *part.fitted_on})
    total.column_parts += part.column_parts
    if total.origin != part.origin:
        total.origin = None


def _enter(files: dict[str, FileRecord], file: FileRecord) -> None:
    # Empty files can be identical, and one that would not open has no identity.
    key = file.identity if file.entries else f"{bool(file.error)} {file.path}"
    if key not in files:
        files[key] = copy.deepcopy(file)
        return
    known = files[key]
    if known.dataset != file.dataset:
        raise InputError(f"{file.path} is in both {known.dataset} and {file.dataset}. Keep one.")
    known.finish(file.finished)
    known.planned = joined([*known.planned, *file.planned])
    known.probe = known.probe or file.probe
    known.failed = [
        (start, stop, reason)
        for start, stop, reason in (*known.failed, *file.failed)
        if any(without([(start, stop)], known.finished))
    ]
