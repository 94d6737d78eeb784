"""Sum a processor over a fileset."""

import functools
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError, JetsieveError, ReadError
from jetsieve.execution.folder import Folder, locked
from jetsieve.execution.plan import chunks_left, list_files, make_plan, refuse_missing, tasks_left
from jetsieve.execution.result import Result
from jetsieve.execution.settings import PlanSettings, RunSettings
from jetsieve.execution.tasks import Task, last_opened, run_task
from jetsieve.execution.workers import InProcess, Workers
from jetsieve.inputs.fileset import Fileset, resolve
from jetsieve.kernels.threads import available_cores
from jetsieve.processors.base import Processor
from jetsieve.progress import progress_bar

Start = Callable[[Processor], AbstractContextManager[Workers]]


def execute(
    processor: Processor,
    fileset: Fileset,
    settings: RunSettings,
    *,
    client: Any = None,
    start: Start | None = None,
    output: Path | None = None,
    publish: Callable[[Result], object] | None = None,
    command: str | None = None,
    progress: bool = True,
) -> Result:
    """Plan, sum and store. `start` provides the workers, if not `client` or the `settings`.

    `publish` is called with the stored result while the folder is still held.
    """
    datasets = resolve(fileset)
    ledger = list_files(processor, datasets, settings)
    # Another's cluster may see files that this machine does not.
    if not (settings.skip_bad_files or client or settings.scheduler):
        refuse_missing(ledger)
    processor.prepare(datasets)
    with ExitStack() as held:
        if output:
            held.enter_context(locked(output))
        with start(processor) if start else _workers(processor, settings, client) as workers:
            result = make_plan(processor, datasets, ledger, settings, workers)
            result.command = command
            folder = Folder(output, result, settings.overwrite) if output else None
            tasks = tasks_left(result.ledger, settings.chunk_size, workers.threads)
            total = chunks_left(result.ledger, settings.chunk_size)
            with progress_bar("Chunks", total, progress) as advance:
                sum_tasks(processor, tasks, result, settings, workers, folder, advance)
        conclude(result, settings, folder)
        if publish:
            publish(result)
    return result


def sum_tasks(
    processor: Processor,
    tasks: Iterable[Task],
    result: Result,
    settings: PlanSettings,
    workers: Workers,
    folder: Folder | None,
    advance: Callable[[int], None],
) -> None:
    """Add each task to `result` as it completes. However this ends, finished work is kept."""
    tables = []
    try:
        for task, outcome in workers.map(
            functools.partial(run_task, retries=settings.retries), tasks
        ):
            file = result.ledger.files[task.number]
            tally = result.tallies[file.dataset]
            # One file in the wrong units must not hide among a dataset's good ones.
            processor.check(f"{file.path} ({file.dataset})", outcome.tally)
            with _uninterrupted():
                if folder and outcome.finished:
                    folder.add(task.number, outcome.finished[0][0], outcome.tables)
                elif outcome.tables:
                    tables.append(((task.number, task.start), outcome.tables))
                file.finish(outcome.finished)
                file.failed = sorted(
                    {(a, b): (a, b, why) for a, b, why in (*file.failed, *outcome.failed)}.values()
                )
                tally += outcome.tally
                result.ledger.chunks += len(outcome.finished)
            if folder:
                folder.checkpoint()
            advance(len(outcome.finished) + len(outcome.failed))
        for name, tally in result.tallies.items():
            processor.check(name, tally)
    except BaseException:
        if folder:
            # If the disk is what failed, the last checkpoint stands and the first error is told.
            with suppress(OSError):
                folder.checkpoint(now=True)
        raise
    finally:
        last_opened.close()
    result.tables = [
        table for _, some in sorted(tables, key=lambda pair: pair[0]) for table in some
    ]


def conclude(result: Result, settings: PlanSettings, folder: Folder | None) -> None:
    """Store the result, unless something could not be read and that was not allowed for."""
    failures = result.ledger.failures()
    if failures and not (settings.skip_bad_files and result.events_read):
        if folder:
            folder.checkpoint(now=True)
        more = f" {len(failures) - 1} more files or chunks failed too." if len(failures) > 1 else ""
        kept = (
            f" The rest is kept in {folder.path}: repeat the command to do only what is left,"
            if folder
            else ""
        )
        cure = f"{kept} or add --skip-bad-files." if folder else " Or run with skip_bad_files=True."
        raise ReadError(f"{failures[0]['reason']}{more}{cure if result.events_read else ''}")
    try:
        result.scales  # noqa: B018
    except JetsieveError:
        if folder:
            folder.checkpoint(now=True)
        raise
    if folder:
        folder.finish()


@contextmanager
def _workers(processor: Processor, settings: RunSettings, client: Any) -> Iterator[Workers]:
    if client is not None and settings.scheduler:
        raise InputError("Give a client or a scheduler's address, and not both.")
    local = client is None and settings.scheduler is None
    if local and settings.executor == "local" and (settings.workers or 1) == 1:
        try:
            yield InProcess(processor)
        finally:
            last_opened.close()
        return
    from distributed import Client

    from jetsieve.execution.dask_workers import dask_workers
    from jetsieve.execution.local_cluster import local_cluster

    with ExitStack() as stack:
        if local:
            count = settings.workers or available_cores()
            client = stack.enter_context(
                local_cluster(count, settings.host, processor.settings.device)
            )
        elif client is None:
            try:
                client = stack.enter_context(
                    Client(settings.scheduler, set_as_default=False, timeout=10)
                )
            except (OSError, ValueError, TypeError) as error:
                raise InputError(
                    f"Cannot connect to a Dask scheduler at {settings.scheduler} ({error}). Check "
                    "the address, and for TLS the certificates in Dask's configuration."
                ) from None
        yield stack.enter_context(dask_workers(client, processor))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, so that the sums and the ledger are never stored out of step."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    stops = signal.SIGINT, signal.SIGTERM
    previous = [signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops]
    try:
        yield
    finally:
        for stop, handler in zip(stops, previous, strict=True):
            signal.signal(stop, handler)
    for number in caught:
        signal.raise_signal(number)
