"""Sum a processor over a fileset."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError, JetsieveError, ReadError
from jetsieve.execution.folder import Folder, locked
from jetsieve.execution.opening import last_opened
from jetsieve.execution.plan import Plan, make_plan
from jetsieve.execution.resolving import check_request, refuse_missing
from jetsieve.execution.result import Result
from jetsieve.execution.resuming import adopt, reason_against
from jetsieve.execution.settings import PlanSettings, RunSettings
from jetsieve.execution.summing import Driver
from jetsieve.execution.workers import InProcess, Workers
from jetsieve.inputs.fileset import Fileset, resolve
from jetsieve.kernels.threads import available_cores
from jetsieve.processors.job import Job
from jetsieve.progress import progress_bar

logger = logging.getLogger(__name__)
Start = Callable[[Job[Any]], AbstractContextManager[Workers]]


def execute(
    job: Job[Any],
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
    datasets = resolve(fileset, settings.timeout)
    check_request(job, datasets, settings)
    # Another's cluster may see files that this machine does not.
    if not (settings.skip_bad_files or client or settings.scheduler):
        refuse_missing(datasets, settings.max_files)
    with ExitStack() as held:
        folder = None
        if output:
            held.enter_context(locked(output))
            folder = Folder(output, settings.overwrite)
        with start(job) if start else _workers(job, settings, client) as workers:
            plan = make_plan(job, datasets, settings, workers)
            result = plan.result
            result.command = command
            driver = Driver(job, result, plan.study.first_events, folder)
            held.callback(driver.totals.close)
            if folder:
                driver.totals.files = _resume(folder, plan, settings, workers)
            chunks = plan.chunks_left(settings.entries_in_a_chunk)
            logger.info("Summing %d chunks on %d threads", chunks, workers.threads)
            with progress_bar("Events", plan.entries_left(), progress, "events") as advance:
                tasks = plan.tasks_left(settings.entries_in_a_chunk, workers.threads)
                driver.run(tasks, settings, workers, advance)
        try:
            _refuse_failures(result, settings, folder)
            result.check_datasets()
        except JetsieveError:
            driver.checkpoint()
            raise
        driver.finish()
        if publish:
            publish(result)
    return result


def _resume(
    folder: Folder, plan: Plan, settings: PlanSettings, workers: Workers
) -> dict[str, Path]:
    """Take over an earlier try of the same run, and return the files that hold its sums."""
    found = folder.earlier_work()
    if found is None:
        return {}
    earlier, sums, is_finished = found
    try:
        if reason := reason_against(earlier, is_finished, plan, settings, workers):
            raise InputError(
                f"{folder.path} holds {reason}. Use another folder, or --overwrite to start anew."
            )
        return adopt(earlier, sums, plan.result)
    except InputError as refusal:
        if not settings.overwrite:
            raise
        logger.info("Starting anew. %s", refusal)
        return {}


def _refuse_failures(result: Result, settings: PlanSettings, folder: Folder | None) -> None:
    """Stop if something could not be read, unless that was allowed for."""
    failures = result.ledger.failures()
    if not failures or (settings.skip_bad_files and result.events_read):
        return
    message = failures[0]["reason"]
    if len(failures) > 1:
        message += f" {len(failures) - 1} more files or chunks failed too."
    if result.events_read and folder:
        message += (
            f" The rest is kept in {folder.path}: repeat the command to do only what is left, or "
            "add --skip-bad-files."
        )
    elif result.events_read:
        message += " Or run with skip_bad_files=True."
    raise ReadError(message)


@contextmanager
def _workers(job: Job[Any], settings: RunSettings, client: Any) -> Iterator[Workers]:
    if client is not None and settings.scheduler:
        raise InputError("Give a client or a scheduler's address, and not both.")
    is_ours = client is None and settings.scheduler is None
    in_process = is_ours and settings.executor == "local" and (settings.workers or 1) == 1
    if not is_ours and settings.workers:
        raise InputError("A running cluster has its own workers, so leave --workers out.")
    if settings.host and (in_process or not is_ours):
        raise InputError("--host is for a cluster that jetsieve starts. Leave it out.")
    if in_process:
        try:
            yield InProcess(job)
        finally:
            last_opened.close()
        return
    from distributed import Client

    from jetsieve.execution.dask_workers import dask_workers
    from jetsieve.execution.local_cluster import local_cluster

    with ExitStack() as stack:
        if is_ours:
            count = settings.workers or available_cores()
            client = stack.enter_context(local_cluster(count, settings.host, job.settings.device))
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
        yield stack.enter_context(dask_workers(client, job))
