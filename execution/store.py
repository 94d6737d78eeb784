"""The result file: a zip of UHI histograms, unscaled, beside one JSON record.

It holds no pickle.
"""

import json
import zipfile
import zlib
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import hist
import uhi.io.zip

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.execution.ledger import FileRecord, Ledger
from jetsieve.execution.result import Result
from jetsieve.inputs.fileset import Metadata
from jetsieve.processors.tally import from_histograms, to_histograms

FORMAT_VERSION = 1
RESULT = "result.zip"
PARTIAL = "unfinished.zip"
"""The sums so far of a run that has not ended well. Only that same run opens it."""
_RECORD = "jetsieve.json"


def write_result(result: Result, path: Path) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        **{
            k: getattr(result, k)
            for k in ("job", "settings", "luminosity", "fitted_on", "command", "versions", "counts")
        },
        "metadata": {name: metadata.model_dump() for name, metadata in result.metadata.items()},
        "ledger": asdict(result.ledger),
        "histograms": list(result.book),
    }
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_RECORD, json.dumps(record))
        # Numbered, because a histogram may be named after a user's column.
        for number, histogram in enumerate(to_histograms(result.book, result.tallies).values()):
            uhi.io.zip.write(archive, f"histogram_{number}", histogram)


def load_result(path: str | Path) -> Result:
    """Load the result in a run's folder, or a result file."""
    path = Path(path)
    file = path / RESULT if path.is_dir() else path
    if not file.exists():
        if (path / PARTIAL).exists():
            raise InputError(f"The run in {path} is unfinished. Repeat its command to finish it.")
        raise InputError(f"There is no result in {path}. Give the folder that a run wrote.")
    try:
        with zipfile.ZipFile(file) as archive:
            record = json.loads(archive.read(_RECORD))
            if record.pop("format_version") > FORMAT_VERSION:
                raise InputError(
                    f"{file} was written by jetsieve {record['versions']['jetsieve']}, in a newer "
                    "format. Upgrade jetsieve to open it."
                )
            names = enumerate(record.pop("histograms"))
            histograms = {
                name: hist.Hist(uhi.io.zip.read(archive, f"histogram_{k}")) for k, name in names
            }
    except (OSError, zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise InputError(
            f"{file} is not a whole jetsieve result ({error}). Copy it again."
        ) from None
    book, tallies = from_histograms(histograms)
    for name, counts in record.pop("counts").items():
        tallies[name].counts = Counter(counts)
    ledger = record.pop("ledger")
    ledger["files"] = [FileRecord(**fields) for fields in ledger["files"]]
    metadata = {name: Metadata(**fields) for name, fields in record.pop("metadata").items()}
    return Result(
        book=book,
        tallies=tallies,
        metadata=metadata,
        ledger=Ledger(**ledger),
        folder=file.parent,
        **record,
    )
