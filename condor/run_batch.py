"""A run as batch jobs. Each sums a list of tasks into a result, and the last step adds those."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from jetsieve.condor.batch import Batch, Final, Job, refuse_unfinished
from jetsieve.condor.settings import BatchSettings
from jetsieve.errors import ReadError
from jetsieve.execution.columns import COLUMNS, OUR_NAMES
from jetsieve.execution.folder import Folder, locked, refuse_existing
from jetsieve.execution.ledger import Ledger
from jetsieve.execution.merging import store_merged
from jetsieve.execution.opening import last_opened
from jetsieve.execution.overlap import FirstEvents
from jetsieve.execution.plan import Plan, make_plan
from jetsieve.execution.published import published_files
from jetsieve.execution.resolving import check_request, refuse_missing
from jetsieve.execution.result import Result
from jetsieve.execution.settings import PlanSettings
from jetsieve.execution.store import RESULT, write_result
from jetsieve.execution.summing import Driver
from jetsieve.execution.tasks import Task
from jetsieve.execution.totals import Totals
from jetsieve.execution.workers import InProcess
from jetsieve.inputs.fileset import Fileset, resolve, split_tree
from jetsieve.processors.base import Processor

_PLAN = "plan.zip"


def prepare_run(
    processor: Processor[Any],
    fileset: Fileset,
    output: Path,
    settings: PlanSettings,
    batch: BatchSettings,
    publish: Callable[[Result, Path], object],
    command: str | None = None,
) -> Batch:
    """Open every file here, and write the jobs. Nothing is submitted yet."""
    datasets = resolve(fileset, settings.timeout)
    check_request(processor, datasets, settings)
    if not settings.skip_bad_files:
        refuse_missing(datasets, settings.max_files)
    with locked(output):
        refuse_unfinished(output, settings.overwrite)
        if not settings.overwrite:
            refuse_existing(output)
        plan = make_plan(processor, datasets, settings, InProcess(processor))
        last_opened.close()
        ledger = plan.result.ledger
        failures = ledger.failures()
        if failures and (not settings.skip_bad_files or len(failures) == len(ledger.files)):
            raise ReadError(
                f"{failures[0]['reason']} Nothing was submitted. --skip-bad-files would go on "
                "without it."
            )
        transfer = batch.transfer_inputs or not batch.rules().shared_files
        tasks = plan.tasks_left(settings.entries_in_a_chunk, 1, batch.job_entries)
        jobs = [
            _job(processor, plan, own, settings, transfer)
            for own in _into_jobs(tasks, batch.job_entries)
        ]
        old_columns = (x for x in (output / COLUMNS).glob("*") if OUR_NAMES.fullmatch(x.name))
        old = (
            [output / RESULT, *published_files(output), *old_columns] if settings.overwrite else []
        )
        replaced = [str(path.relative_to(output)) for path in old]
        final = Final(functools.partial(_add_up, publish, command), [_PLAN], replaced)
        prepared = Batch.create(output, jobs, final, batch)
        write_result(plan.result, Totals(plan.result.binnings), prepared.folder / _PLAN)
    return prepared


def _into_jobs(tasks: Iterable[Task], entries: int) -> Iterator[list[Task]]:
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
    processor: Processor[Any], plan: Plan, tasks: list[Task], settings: PlanSettings, transfer: bool
) -> Job:
    files = {task.number: task.file for task in tasks}
    paths = [split_tree(friend)[0] for file in files.values() for friend in file.friends]
    paths += [file.path for file in files.values()]
    local = dict.fromkeys(path for path in paths if transfer and "://" not in path)
    copies = {path: plain_name(number, path) for number, path in enumerate(local)}
    positions = {number: position for position, number in enumerate(files)}
    own = [replace(task, number=positions[task.number], copies=copies) for task in tasks]
    datasets = dict.fromkeys(file.dataset for file in files.values())
    empty = replace(
        plan.result,
        ledger=Ledger(list(files.values())),
        counts={name: Counter() for name in datasets},
        metadata={name: plan.result.metadata[name] for name in datasets},
        inputs={name: plan.result.inputs[name] for name in datasets},
        fitted_on=[],
    )
    return Job(
        functools.partial(_sum, processor, empty, own, plan.study.first_events, settings),
        {copy: path for path, copy in copies.items()},
    )


def plain_name(number: int, path: str) -> str:
    """A name of ours for a file that is sent along, with the endings that give its format."""
    endings = [suffix for suffix in Path(path).suffixes[-2:] if suffix[1:].isalnum()]
    return f"input{number}{''.join(endings)}"


def _sum(
    processor: Processor[Any],
    result: Result,
    tasks: list[Task],
    first_events: FirstEvents,
    settings: PlanSettings,
    path: Path,
) -> None:
    driver = Driver(processor, result, first_events, Folder(path, overwrite=True))
    driver.run(tasks, settings, InProcess(processor), lambda entries: None)
    if (failures := result.ledger.failures()) and not settings.skip_bad_files:
        raise ReadError(failures[0]["reason"])
    driver.finish(is_part=True)


def _add_up(
    publish: Callable[[Result, Path], object], command: str | None, parts: list[Path], output: Path
) -> None:
    with locked(output):
        publish(store_merged([Path(_PLAN), *parts], output, True, command), output)
