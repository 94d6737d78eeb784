"""Open every file once, and settle how each dataset is read. Jobs and trainings start here."""

import functools
import logging
import math
from dataclasses import dataclass
from pathlib import Path

from jetsieve.errors import InputError, ReadError
from jetsieve.execution.ledger import FileRecord, Ledger, Range, count
from jetsieve.execution.normalisation import check_normalisable
from jetsieve.execution.opening import last_opened
from jetsieve.execution.overlap import FirstEvents
from jetsieve.execution.settings import PlanSettings
from jetsieve.execution.tasks import describe_file
from jetsieve.execution.workers import InProcess, Workers
from jetsieve.inputs.fileset import Dataset, File, refuse_repeats
from jetsieve.processors.reader import Reader
from jetsieve.processors.study import DatasetRecord, require_same_inputs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """All that is settled before the first chunk."""

    ledger: Ledger
    datasets: dict[str, DatasetRecord]
    """Of those that have any entries."""
    records: list[DatasetRecord | None]
    """For each file of the ledger that would open: its dataset's, in the file's own spelling."""
    shared_columns: frozenset[str]
    first_events: FirstEvents


def check_request(job: Reader, datasets: dict[str, Dataset], settings: PlanSettings) -> None:
    """Refuse what is plainly mistyped, before a cluster is started."""
    job.check_datasets({name: dataset.metadata.process for name, dataset in datasets.items()})
    if settings.luminosity and all(dataset.metadata.xsec is None for dataset in datasets.values()):
        raise InputError(
            "A luminosity needs cross-sections. Give each dataset's as 'xsec' in its "
            "metadata, in pb."
        )


def refuse_missing(datasets: dict[str, Dataset], max_files: int | None = None) -> None:
    paths = (file.path for dataset in datasets.values() for file in dataset.files[:max_files])
    missing = [path for path in paths if "://" not in path and not Path(path).exists()]
    if missing:
        more = f" (nor {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise InputError(f"{missing[0]} does not exist{more}. Check the path.")


def resolve_study(
    job: Reader, datasets: dict[str, Dataset], settings: PlanSettings, workers: Workers
) -> Study:
    listed = [
        (name, file) for name, x in datasets.items() for file in x.files[: settings.max_files]
    ]
    files, records = _describe(job, datasets, listed, settings, workers)
    refuse_repeats(
        (file.identity.partition("&")[0], file.dataset, file.path) for file in files if file.entries
    )
    agreed = _one_record_each(files, records)
    shared = job.shared_columns(list(agreed.values()))
    distinct = {id(record): record for record in records if record}
    narrowed = {key: job.narrow(record, shared) for key, record in distinct.items()}

    ledger = Ledger(files)
    for (_, given), file in zip(listed, files, strict=True):
        file.planned = _steps(given, file)
    for name, own in ledger.by_dataset().items():
        metadata = datasets[name].metadata
        ledger.left_out[name] = len(datasets[name].files) - len(own)
        if settings.luminosity and metadata.xsec is None and any(x.is_simulation for x in own):
            raise InputError(
                f"{name} is simulation without a cross-section, so it cannot be scaled. Give its "
                "'xsec' or, if it is collision data, 'is_mc: false'."
            )
        if metadata.xsec is not None and name in agreed and not agreed[name].is_simulation:
            raise InputError(
                f"{name} is collision data, and has a cross-section that would scale it. Remove "
                "that from its metadata or, if it is simulation, add 'is_mc: true'."
            )
        check_normalisable(name, metadata, own, ledger.left_out[name])
        if settings.max_chunks:
            _shorten(own, settings.max_chunks, settings.entries_in_a_chunk)
    agreed = {name: narrowed[id(record)] for name, record in agreed.items()}
    for name, record in agreed.items():
        kind = "simulation" if record.is_simulation else "data"
        logger.info("%s is %s, in the layout %s: %s", name, kind, record.layout.name, record.inputs)
    unnamed = [name for name, dataset in datasets.items() if not dataset.named]
    own_records = [narrowed.get(id(record)) for record in records]
    return Study(ledger, agreed, own_records, shared, FirstEvents(files, unnamed))


def resolve_here(reader: Reader, datasets: dict[str, Dataset]) -> Study:
    """Resolve in this process, and refuse any file that will not open."""
    settings = PlanSettings()
    check_request(reader, datasets, settings)
    refuse_missing(datasets)
    try:
        study = resolve_study(reader, datasets, settings, InProcess(reader))
    finally:
        last_opened.close()
    if failures := study.ledger.failures():
        raise ReadError(failures[0]["reason"])
    return study


def _describe(
    job: Reader,
    datasets: dict[str, Dataset],
    listed: list[tuple[str, File]],
    settings: PlanSettings,
    workers: Workers,
) -> tuple[list[FileRecord], list[DatasetRecord | None]]:
    tree = job.layout.tree if job.layout else None
    files = [
        FileRecord(name, file.path, file.tree or tree, job.friends_of(file.path, name))
        for name, file in listed
    ]
    numbers = {id(file): number for number, file in enumerate(files)}
    records: list[DatasetRecord | None] = [None] * len(files)
    latest: dict[str, DatasetRecord | None] = {}
    items = [
        (file, datasets[file.dataset].metadata, datasets[file.dataset].given_metadata)
        for file in files
    ]
    logger.info("Opening %d files", len(files))
    describe = functools.partial(describe_file, settings=settings)
    for (listed_file, *_), (file, record) in workers.map(describe, items):
        # Nearly all files of a dataset give equal records, so they share one.
        if latest.get(file.dataset) != record:
            latest[file.dataset] = record
        files[numbers[id(listed_file)]] = file
        records[numbers[id(listed_file)]] = latest.get(file.dataset)
    return files, records


def _one_record_each(
    files: list[FileRecord], records: list[DatasetRecord | None]
) -> dict[str, DatasetRecord]:
    """Return each dataset's record, with which all of its files must agree."""
    first: dict[str, tuple[str, DatasetRecord]] = {}
    # An empty file adds nothing, and is often written without some of the branches.
    any_entries = any(file.entries for file in files)
    for file, record in zip(files, records, strict=True):
        if record and (file.entries or not any_entries):
            path, other = first.setdefault(file.dataset, (file.path, record))
            if other is not record:
                require_same_inputs(file.dataset, (path, other.inputs), (file.path, record.inputs))
    return {name: record for name, (_, record) in first.items()}


def _steps(given: File, file: FileRecord) -> list[Range]:
    """The entries that the fileset asks for."""
    if file.error:
        return []
    steps = [(0, file.entries)] if given.steps is None else list(given.steps)
    last = max((stop for _, stop in steps), default=0)
    if last > file.entries or given.entries not in (None, file.entries):
        raise InputError(
            f"{file.path} has {file.entries} entries, and the fileset speaks of "
            f"{max(last, given.entries or 0)}. Preprocess it again."
        )
    return [(start, stop) for start, stop in steps if start < stop]


def _shorten(files: list[FileRecord], chunks: int, chunk_size: int) -> None:
    """Plan only a dataset's first `chunks`."""
    for file in files:
        kept = []
        for start, stop in file.planned:
            if chunks > 0:
                kept.append((start, min(stop, start + chunks * chunk_size)))
                chunks -= math.ceil(count(kept[-1:]) / chunk_size)
        file.planned = kept
