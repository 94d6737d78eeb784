"""`js.run`: where the run, the batch system and the studies meet."""

import functools
from pathlib import Path
from typing import Any

from jetsieve.analysis.publish import Publishing, publish
from jetsieve.condor.settings import JobSettings
from jetsieve.errors import InputError
from jetsieve.execution.result import Result
from jetsieve.execution.run import execute
from jetsieve.execution.settings import RunSettings
from jetsieve.inputs.fileset import Fileset
from jetsieve.processors.job import Job
from jetsieve.settings import share_out, takes_settings

_CONDOR_WORKERS = 10


@takes_settings(RunSettings, Publishing, JobSettings)
def run(
    processor: Job[Any],
    fileset: Fileset,
    *,
    client: Any = None,
    output: str | Path | None = None,
    command: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Run a job over files, in this process or on a cluster.

    Args:
        processor: A `js.PileupProcessor` or a `js.DecorrelationProcessor`.
        fileset: Files, folders, globs, or a coffea fileset.
        client: A Dask client, to run on its cluster.
        output: A folder for the result, its summary, figures and report. The same call again then
            does only what is left.
        command: What the report gives as the way to repeat the run.
        progress: Show a progress bar.

    Returns:
        The result, with `.histograms`, `.counts`, `.columns` and `.complete`.

    Example:
        >>> result = js.run(js.PileupProcessor(), {"ttbar": [js.sample("ttbar")]}, output="out")
    """
    if not isinstance(processor, Job):
        raise InputError(
            f"js.run takes js.PileupProcessor(...) or js.DecorrelationProcessor(...), and was "
            f"given {processor!r}. Run a processor of your own with coffea's Runner."
        )
    how, looks, job = share_out(settings, RunSettings, Publishing, JobSettings)
    folder, publishing = Path(output) if output else None, Publishing(**looks)
    resolved, start = RunSettings(**how), None
    if folder is None and (publishing.label or "formats" in looks):
        raise InputError("A label and formats are for the figures of a folder. Give an output.")
    if resolved.executor == "condor":
        if client is not None or resolved.scheduler:
            raise InputError(
                "The condor executor starts a cluster of its own. Give no client or scheduler."
            )
        from jetsieve.condor.workers import condor_workers

        workers = resolved.workers or _CONDOR_WORKERS
        start = functools.partial(
            condor_workers,
            settings=JobSettings(**job),
            workers=workers,
            host=resolved.host,
            parent=folder,
        )
    elif job:
        raise InputError(
            f"The setting '{min(job)}' is for HTCondor jobs. Add --executor condor, or "
            "leave it out."
        )
    return execute(
        processor,
        fileset,
        resolved,
        client=client,
        start=start,
        output=folder,
        publish=(lambda result: publish(result, folder, publishing)) if folder else None,
        command=command,
        progress=progress,
    )
