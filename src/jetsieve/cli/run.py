from pathlib import Path
from typing import Any

import click

from jetsieve import running
from jetsieve.analysis.publish import Publishing
from jetsieve.cli import options
from jetsieve.cli.show import show_result
from jetsieve.condor.settings import JobSettings
from jetsieve.execution.settings import RunSettings
from jetsieve.inputs.fileset import resolve
from jetsieve.kernels.threads import available_cores
from jetsieve.processors.decorrelation import DecorrelationProcessor
from jetsieve.processors.decorrelation_settings import DecorrelationSettings
from jetsieve.processors.pileup import PileupProcessor
from jetsieve.processors.pileup_settings import PileupSettings
from jetsieve.settings import Settings

JOBS: dict[str, tuple[Any, type[Settings], str]] = {
    "pileup": (
        PileupProcessor,
        PileupSettings,
        "Give each jet its z with DIPz, and each event its MLPL and likelihood ratio.",
    ),
    "decorrelation": (
        DecorrelationProcessor,
        DecorrelationSettings,
        "Compare jet taggers by their rejection, and by how they sculpt the jet mass.",
    ),
}
_WORTH_A_CLUSTER = 2e9
"""Bytes of input that repay the seconds that a local Dask cluster takes to start."""


@click.group()
def run() -> None:
    """Run a job. INPUT is a file, a folder, a glob, or a coffea fileset in JSON or YAML."""


def make_processor(job: str, settings: dict[str, Any]) -> Any:
    """Take the job's own settings out of `settings`."""
    processor, kind, _ = JOBS[job]
    return processor(**{name: settings.pop(name) for name in kind.model_fields if name in settings})


def _is_large(inputs: tuple[str, ...], timeout: float) -> bool:
    paths = [
        Path(file.path) for dataset in resolve(inputs, timeout).values() for file in dataset.files
    ]
    return (
        sum(path.stat().st_size if path.is_file() else _WORTH_A_CLUSTER / 4 for path in paths)
        > _WORTH_A_CLUSTER
    )


def _add_command(job: str) -> None:
    @run.command(job, help=f"{JOBS[job][2]}\n\nThe same command again does only what is left.")
    @options.inputs
    @options.output("The folder for the result.")
    @options.settings_options(JOBS[job][1], RunSettings, JobSettings, Publishing)
    def command(inputs: tuple[str, ...], output: Path, settings: dict[str, Any]) -> None:
        processor = make_processor(job, settings)
        chosen = {"workers", "executor", "scheduler", "max_files", "max_chunks"} & settings.keys()
        timeout = RunSettings(**{k: x for k, x in settings.items() if k == "timeout"}).timeout
        if not chosen and _is_large(inputs, timeout):
            settings["workers"] = available_cores()
        running.run(processor, inputs, output=output, command=options.command_line(), **settings)
        show_result(output)


for _job in JOBS:
    _add_command(_job)
