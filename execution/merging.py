"""Add results, and refuse those that are not parts of one."""

import copy
from collections.abc import Iterable

from jetsieve.errors import InputError
from jetsieve.execution.ledger import FileRecord, Ledger
from jetsieve.execution.result import Result
from jetsieve.processors.tally import Tally


def differences(first: Result, second: Result) -> list[str]:
    """The names of what keeps the histograms of two results from being added."""
    if first.job != second.job:
        return ["job"]
    names = [
        k
        for k in first.settings | second.settings
        if first.settings.get(k) != second.settings.get(k)
    ]
    if first.versions["jetsieve"] != second.versions["jetsieve"]:
        names.append("version of jetsieve")
    return names or ["binning"] * (_binning(first) != _binning(second))


def _binning(result: Result) -> dict[str, list[list[object]]]:
    return {
        name: [list(axis) if axis.traits.discrete else axis.edges.tolist() for axis in axes]
        for name, axes in result.book.items()
    }


def merge(results: Iterable[Result]) -> Result:
    """Add results of one study over different events. They are taken one at a time."""
    total: Result | None = None
    files: dict[str, FileRecord] = {}
    for part in results:
        if total is None:
            total = Result(part.job, part.settings, part.book, {}, {}, Ledger([]), part.luminosity)
            total.versions = part.versions
        unlike = differences(total, part) + ["luminosity"] * (total.luminosity != part.luminosity)
        for name, metadata in part.metadata.items():
            if total.metadata.setdefault(name, metadata) != metadata:
                unlike.append(f"metadata of {name}")
        if unlike:
            raise InputError(
                f"{part.folder or 'A result'} differs from the first in: {', '.join(unlike)}. "
                "Only parts of one study can be added."
            )
        for file in part.ledger.files:
            _enter(files, file)
        for name, tally in part.tallies.items():
            total.tallies.setdefault(name, Tally()).__iadd__(tally)
        for name, count in part.ledger.left_out.items():
            total.ledger.left_out[name] = max(count, total.ledger.left_out.get(name, 0))
        total.ledger.chunks += part.ledger.chunks
        total.fitted_on = sorted({*total.fitted_on, *part.fitted_on})
    if total is None:
        raise InputError("There are no results to add.")
    opened = {file.path for file in files.values() if not file.error}
    total.ledger.files = [
        file for file in files.values() if not (file.error and file.path in opened)
    ]
    return total


def _enter(files: dict[str, FileRecord], file: FileRecord) -> None:
    key = file.identity if file.entries else f"{bool(file.error)} {file.path}"
    if key not in files:
        files[key] = copy.deepcopy(file)
        return
    known = files[key]
    if known.dataset != file.dataset:
        raise InputError(f"{file.path} is in both {known.dataset} and {file.dataset}. Keep one.")
    known.finish(file.finished)
    known.planned = max(known.planned, file.planned)
    known.failed = [
        failure
        for failure in (*known.failed, *file.failed)
        if not any(start <= failure[0] and failure[1] <= stop for start, stop in known.finished)
    ]
