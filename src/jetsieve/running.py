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
from jetsieve.processors.base import Processor
from jetsieve.settings import share_out

_CONDOR_WORKERS = 10


def run(
    processor: Processor,
    fileset: Fileset,
    *,
    client: Any = None,
    output: str | Path | None = None,
    command: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Run a processor over files, globs or a coffea fileset, in this process or on a Dask `client`.

    With `output`, the result is stored in that folder with its summary, figures and report, and
    the same call again does only what is left. `settings` are the fields of `RunSettings`,
    `Publishing` and, for the condor executor, `JobSettings`.
    """
    how, looks, job = share_out(settings, RunSettings, Publishing, JobSettings)
    folder, publishing = Path(output) if output else None, Publishing(**looks)
    resolved, start = RunSettings(**how), None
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
