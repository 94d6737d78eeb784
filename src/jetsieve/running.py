"""`js.run`: where the run, the batch system and the studies meet."""

from pathlib import Path
from typing import Any

from jetsieve.analysis.publish import Publishing, publish
from jetsieve.execution.result import Result
from jetsieve.execution.run import execute
from jetsieve.execution.settings import RunSettings
from jetsieve.inputs.fileset import Fileset
from jetsieve.processors.base import Processor
from jetsieve.settings import share_out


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
    the same call again does only what is left. `settings` are the fields of `RunSettings` and
    `Publishing`.
    """
    how, looks = share_out(settings, RunSettings, Publishing)
    folder, publishing = Path(output) if output else None, Publishing(**looks)
    return execute(
        processor,
        fileset,
        RunSettings(**how),
        client=client,
        output=folder,
        publish=(lambda result: publish(result, folder, publishing)) if folder else None,
        command=command,
        progress=progress,
    )
