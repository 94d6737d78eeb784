"""From a fileset to a ledger, and from a ledger to the tasks that are left."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jetsieve.errors import InputError
from jetsieve.execution.ledger import FileRecord, Ledger
from jetsieve.execution.normalisation import check_normalisable
from jetsieve.execution.result import Result
from jetsieve.execution.settings import PlanSettings
from jetsieve.execution.tasks import Task, describe_file
from jetsieve.execution.workers import Workers
from jetsieve.inputs.fileset import Dataset, refuse_repeats
from jetsieve.processors.base import Processor
from jetsieve.processors.tally import Tally

_TASK_ENTRIES = 1_000_000
_TASK_CHUNKS = 50
"""A task is what a lost worker loses, so it is kept to seconds."""


def list_files(
    processor: Processor, datasets: dict[str, Dataset], settings: PlanSettings
) -> Ledger:
    """The files to open. What is plainly mistyped is refused here, before a cluster is started."""
    processor.check_datasets(datasets)
    if settings.luminosity and all(dataset.metadata.xsec is None for dataset in datasets.values()):
        raise InputError(
            "A luminosity needs cross-sections. Give each dataset's as 'xsec' in its "
            "metadata, in pb."
        )
    tree = processor.layout.tree if processor.layout else None
    ledger = Ledger([])
    for name, dataset in datasets.items():
        files = dataset.files[: settings.max_files]
        ledger.files += [FileRecord(name, file.path, file.tree or tree) for file in files]
        ledger.left_out[name] = len(dataset.files) - len(files)
    return ledger


def refuse_missing(ledger: Ledger) -> None:
    missing = [f.path for f in ledger.files if "://" not in f.path and not Path(f.path).exists()]
    if missing:
        more = f" (nor {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise InputError(f"{missing[0]} does not exist{more}. Check the path.")


def make_plan(
    processor: Processor,
    datasets: dict[str, Dataset],
    ledger: Ledger,
    settings: PlanSettings,
    workers: Workers,
) -> Result:
    """Open every file, and return an empty result whose ledger says what is to be done."""
    describe = functools.partial(describe_file, retries=settings.retries)
    described = {(f.path, f.tree): f for _, f in workers.map(describe, ledger.files)}
    ledger = replace(ledger, files=[described[file.path, file.tree] for file in ledger.files])
    refuse_repeats(
        (file.identity, file.dataset, file.path) for file in ledger.files if file.entries
    )
    for name, dataset in datasets.items():
        files = [file for file in ledger.of(name) if not file.error]
        if len({file.weighted for file in files if file.entries}) > 1:
            raise InputError(
                f"Only some files of {name} have generator weights. Make data and simulation two "
                "datasets."
            )
        if settings.luminosity and dataset.metadata.xsec is None and any(f.weighted for f in files):
            raise InputError(
                f"{name} has generator weights but no cross-section, so it cannot be scaled. Give "
                "its 'xsec'."
            )
        check_normalisable(name, dataset.metadata, ledger)
        chunks = settings.max_chunks
        for file in files:
            file.planned = (
                file.entries if chunks is None else min(file.entries, chunks * settings.chunk_size)
            )
            chunks = None if chunks is None else chunks - -(-file.planned // settings.chunk_size)
    fitted = processor.fitted_on()
    return Result(
        job=processor.job,
        settings=processor.describe(),
        book=processor.book,
        tallies={name: Tally() for name in datasets},
        metadata={name: dataset.metadata for name, dataset in datasets.items()},
        ledger=ledger,
        luminosity=settings.luminosity,
        fitted_on=[file.path for file in ledger.files if file.identity in fitted],
    )


def chunks_left(ledger: Ledger, chunk_size: int) -> int:
    return sum(
        -((start - stop) // chunk_size) for file in ledger.files for start, stop in file.gaps()
    )


def tasks_left(
    ledger: Ledger, chunk_size: int, threads: int, most: int = _TASK_ENTRIES
) -> Iterator[Task]:
    """Tasks as long as may be, while every thread still gets several."""
    share = chunks_left(ledger, chunk_size) // (4 * threads)
    entries = chunk_size * max(min(share, _TASK_CHUNKS, min(most, _TASK_ENTRIES) // chunk_size), 1)
    for number, file in enumerate(ledger.files):
        bare = replace(file, finished=[], failed=[])
        for first, last in list(file.gaps()):
            for start in range(first, last, entries):
                yield Task(number, bare, start, min(start + entries, last), chunk_size)
