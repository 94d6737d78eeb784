"""`js.run` and `js.train_taggers`: where the run, the batch system and the studies meet."""

import functools
from pathlib import Path
from typing import Any

from jetsieve.analysis.publish import Publishing, publish
from jetsieve.analysis.tagger_study import ONLY_FOR_RUNS, TaggerStudy
from jetsieve.analysis.tagger_training import fit_taggers
from jetsieve.condor.settings import JobSettings
from jetsieve.errors import InputError
from jetsieve.execution.result import Result
from jetsieve.execution.run import Start, execute
from jetsieve.execution.settings import RunSettings
from jetsieve.inputs.fileset import Fileset
from jetsieve.models.taggers.base import Tagger
from jetsieve.processors.job import Job
from jetsieve.processors.user_code import FOR_TRAINING
from jetsieve.settings import split_settings, takes_settings

_CONDOR_WORKERS = 10
NOT_FOR_TRAINING = (*ONLY_FOR_RUNS, "luminosity", "overwrite")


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
    how, looks, job = split_settings(settings, RunSettings, Publishing, JobSettings)
    folder, publishing = Path(output) if output else None, Publishing(**looks)
    resolved = RunSettings(**how)
    if folder is None and looks.keys() & {"label", "energy", "formats", "all_figures"}:
        raise InputError(
            "A label, an energy and formats are for the figures of a folder. Give an output."
        )
    publishing.require_job(processor.job)
    result = execute(
        processor,
        fileset,
        resolved,
        client=client,
        start=_condor_start(resolved, job, client, folder),
        output=folder,
        publish=(lambda result: publish(result, folder, publishing)) if folder else None,
        command=command,
        progress=progress,
    )
    return result.unblinded() if publishing.unblind else result


@takes_settings(TaggerStudy, RunSettings, JobSettings, without=NOT_FOR_TRAINING)
def train_taggers(
    fileset: Fileset,
    output: str | Path | None = None,
    *,
    client: Any = None,
    overwrite: bool = False,
    command: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Tagger[Any]]:
    """Fit taggers to the labelled jets of some files, which are read as `js.run` would.

    The flat map of a `variable` takes its jets as a stream. Any other method holds them in memory.
    It takes `select_events`, `select_jets`, `weight` and `columns` as the processors do.

    Args:
        fileset: Files, folders, globs or a coffea fileset.
        output: A folder for the taggers and their diagnostic figures. Each is saved as soon as it
            is fitted, and the same call again fits only those that are missing. Further methods
            can be added later, if the jets and their selection are the same.
        client: A Dask client, to read the files on its cluster.
        overwrite: Replace all taggers that an earlier training wrote in `output`, once the new
            ones are fitted. Your own files there are left alone.
        command: A command line to record in each tagger.
        progress: Whether to draw progress bars.

    Returns:
        The fitted taggers, by name.

    Example:
        >>> files = {"w": [js.sample("w")], "qcd": [js.sample("qcd")]}
        >>> taggers = js.train_taggers(files, "taggers", methods=["ddt", "flat"], variable="d2")
        >>> list(taggers)
        ['d2', 'ddt', 'flat']
    """
    functions = {name: settings.pop(name) for name in FOR_TRAINING if name in settings}
    study, how, job = split_settings(settings, TaggerStudy, RunSettings, JobSettings)
    if "luminosity" in how:
        raise InputError("No fit depends on the luminosity. Leave it out.")
    folder, resolved = Path(output) if output else None, RunSettings(**how, overwrite=True)
    start = _condor_start(resolved, job, client, folder)

    def read(reader: Job[Any], files: Fileset, store: Path | None) -> Result:
        return execute(
            reader, files, resolved, client=client, start=start, output=store, progress=progress
        )

    return fit_taggers(
        fileset,
        folder,
        read,
        study | functions,
        overwrite=overwrite,
        command=command,
        progress=progress,
    )


def _condor_start(
    settings: RunSettings, job: dict[str, Any], client: Any, folder: Path | None
) -> Start | None:
    """Return what starts the workers as HTCondor jobs, if that is the executor."""
    if settings.executor != "condor":
        if job:
            raise InputError(
                f"The setting '{min(job)}' is for HTCondor jobs. Add --executor condor, or "
                "leave it out."
            )
        return None
    if client is not None or settings.scheduler:
        raise InputError(
            "The condor executor starts a cluster of its own. Give no client or scheduler."
        )
    from jetsieve.condor.workers import condor_workers

    return functools.partial(
        condor_workers,
        settings=JobSettings(**job),
        workers=settings.workers or _CONDOR_WORKERS,
        host=settings.host,
        parent=folder,
    )
