"""The result file: an archive of sparse histograms, unscaled, with one JSON record.

It holds no pickle.
"""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError
from jetsieve.execution.archive import Archive, write_archive
from jetsieve.execution.columns import ColumnFile
from jetsieve.execution.ledger import FileRecord, Ledger
from jetsieve.execution.result import Result
from jetsieve.execution.totals import Totals
from jetsieve.inputs.fileset import Metadata
from jetsieve.processors.axes import binnings_from_json, binnings_to_json
from jetsieve.processors.sums import SumsStore

logger = logging.getLogger(__name__)
FORMAT_VERSION = 2
RESULT = "result.zip"
UNFINISHED = ".unfinished"
"""The folder with the work of a run that has not ended well. Only that same run opens it."""
_PLAIN_FIELDS = (
    "job", "settings", "inputs", "luminosity", "fitted_on", "origin", "command", "versions",
    "first_format", "maps",
)  # fmt: skip


def to_record(result: Result, folder: Path) -> dict[str, Any]:
    """All but the histograms, as JSON. The column files are named from `folder`."""
    files = (part for part in result.column_parts if isinstance(part, ColumnFile))
    return {
        "format_version": FORMAT_VERSION,
        **{name: getattr(result, name) for name in _PLAIN_FIELDS},
        "counts": result.counts,
        "metadata": {name: metadata.model_dump() for name, metadata in result.metadata.items()},
        "ledger": asdict(result.ledger),
        "binnings": binnings_to_json(result.binnings),
        "columns": {str(file.path.relative_to(folder)): file.digest for file in files},
    }


def from_record(record: Mapping[str, Any], sums: SumsStore, folder: Path) -> Result:
    files = [FileRecord.from_json(fields) for fields in record["ledger"]["files"]]
    return Result(
        **{name: record[name] for name in _PLAIN_FIELDS if name in record},
        binnings=binnings_from_json(record["binnings"]),
        sums=sums,
        counts={name: Counter(counts) for name, counts in record["counts"].items()},
        metadata={name: Metadata(**fields) for name, fields in record["metadata"].items()},
        ledger=Ledger(**record["ledger"] | {"files": files}),
        folder=folder,
        column_parts=[
            ColumnFile(folder.absolute() / name, digest)
            for name, digest in record["columns"].items()
        ],
    )


def write_result(result: Result, totals: Totals, path: Path) -> None:
    """Write the result with its sums. Its column files must lie below the folder of `path`."""
    datasets = ((name, totals.whole(name)) for name in result.datasets)
    write_archive(path, to_record(result, path.parent.absolute()), datasets)


def load_result(path: str | Path) -> Result:
    """Open a stored result, of this or any earlier release.

    Args:
        path: The folder that a run wrote, or its `result.zip`.

    Returns:
        The result. Its histograms stay on disk until they are asked for.
    """
    if not isinstance(path, str | Path):
        raise InputError(f"Give the folder that a run wrote, and not a {type(path).__name__}.")
    path = Path(path)
    file = path / RESULT if path.is_dir() else path
    if not file.exists():
        if (path / UNFINISHED).exists():
            raise InputError(f"The run in {path} is unfinished. Repeat its command to finish it.")
        raise InputError(f"There is no result in {path}. Give the folder that a run wrote.")
    archive = Archive(file)
    record = archive.record()
    with archive.reading():
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{file} was written by jetsieve {record['versions']['jetsieve']}, in a newer "
                "format. Upgrade jetsieve to open it."
            )
        sums: SumsStore = archive
        if record["format_version"] == 1:
            from jetsieve.execution.format_1 import migrate

            logger.info("%s has format 1, and is converted in memory.", file)
            record, sums = migrate(record, archive)
        return from_record(record, sums, file.parent)
