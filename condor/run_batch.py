"""A run as batch jobs. Each sums a list of tasks into a result, and the last step adds those."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from jetsieve.condor.batch import FOLDER, Batch, Job, refuse_unfinished
from jetsieve.condor.settings import BatchSettings
from jetsieve.errors import ReadError
from jetsieve.execution.folder import Folder, locked, refuse_existing, store_merged
from jetsieve.execution.ledger import Ledger
from jetsieve.execution.plan import list_files, make_plan, refuse_missing, tasks_left
from jetsieve.execution.result import Result
from jetsieve.execution.run import sum_tasks
from jetsieve.execution.settings import PlanSettings
from jetsieve.execution.store import write_result
from jetsieve.execution.tasks import Task, last_opened
from jetsieve.execution.workers import InProcess
from jetsieve.inputs.fileset import Fileset, resolve
from jetsieve.processors.base import Processor
from jetsieve.processors.tally import Tally

_PLAN = "plan.zip"


def prepare_run(
    processor: Processor,
    fileset: Fileset,
    output: Path,
    settings: PlanSettings,
    batch: BatchSettings,
    publish: Callable[[Result, Path], object],
    command: str | None = None,
) -> Batch:
    """Open every file here, and write the jobs. Nothing is submitted yet."""
    datasets = resolve(fileset)
    ledger = list_files(processor, datasets, settings)
    if not settings.skip_bad_files:
        refuse_missing(ledger)
    processor.prepare(datasets)
    with locked(output):
        refuse_unfinished(output, settings.overwrite)
        if not settings.overwrite:
            refuse_existing(output)
        plan = make_plan(processor, datasets, ledger, settings, InProcess(processor))
        last_opened.close()
        failures = plan.ledger.failures()
        if failures and (not settings.skip_bad_files or len(failures) == len(plan.ledger.files)):
            raise ReadError(
                f"{failures[0]['reason']} Nothing was submitted. --skip-bad-files would go on "
                "without it."
            )
        transfer = batch.transfer_inputs or not batch.rules().shared_files
        tasks = tasks_left(plan.ledger, settings.chunk_size, 1, batch.job_entries)
        jobs = [
            _job(processor, plan, own, settings, transfer)
            for own in _share_out(tasks, batch.job_entries)
        ]
        prepared = Batch.create(
            output, jobs, functools.partial(_add_up, publish, settings.overwrite, command), batch
        )
        write_result(plan, prepared.folder / _PLAN)
    return prepared


def _share_out(tasks: Iterable[Task], entries: int) -> Iterator[list[Task]]:
    own: list[Task] = []
    size = 0
    for task in tasks:
        if own and size + task.stop - task.start > entries:
            yield own
            own, size = [], 0
        own.append(task)
        size += task.stop - task.start
    if own:
        yield own


def _job(
    processor: Processor, plan: Result, tasks: list[Task], settings: PlanSettings, transfer: bool
) -> Job:
    files = {task.number: task.file for task in tasks}
    local = {k: file.path for k, file in files.items() if transfer and "://" not in file.path}
    copies = {
        k: f"input{k}{''.join(x for x in Path(path).suffixes[-2:] if x[1:].isalnum())}"
        for k, path in local.items()
    }
    places = {number: place for place, number in enumerate(files)}
    own = [
        replace(task, number=places[task.number], copy=copies.get(task.number)) for task in tasks
    ]
    datasets = dict.fromkeys(file.dataset for file in files.values())
    empty = replace(
        plan,
        ledger=Ledger(list(files.values())),
        tallies={name: Tally() for name in datasets},
        metadata={name: plan.metadata[name] for name in datasets},
        fitted_on=[],
    )
    return Job(
        functools.partial(_sum, processor, empty, own, settings),
        {copies[k]: path for k, path in local.items()},
    )


def _sum(
    processor: Processor, result: Result, tasks: list[Task], settings: PlanSettings, path: Path
) -> None:
    folder = Folder(path, result, overwrite=True)
    sum_tasks(processor, tasks, result, settings, InProcess(processor), folder, lambda chunks: None)
    if (failures := result.ledger.failures()) and not settings.skip_bad_files:
        raise ReadError(failures[0]["reason"])
    folder.finish()


def _add_up(
    publish: Callable[[Result, Path], object],
    overwrite: bool,
    command: str | None,
    output: Path,
    parts: list[Path],
) -> None:
    with locked(output):
        # A second try finds the result of the first.
        again = (marker := output / FOLDER / "merging").exists()
        if not (overwrite or again):
            refuse_existing(output)
        marker.touch()
        publish(store_merged([output / FOLDER / _PLAN, *parts], output, True, command), output)
