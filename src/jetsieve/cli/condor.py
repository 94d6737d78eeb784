import collections
import functools
import shlex
import typing
from pathlib import Path
from typing import Any

import click

from jetsieve.analysis.publish import Publishing, publish
from jetsieve.cli import options
from jetsieve.cli.run import JOBS, make_processor
from jetsieve.cli.show import show_result
from jetsieve.condor import batch as batches
from jetsieve.condor import check as checks
from jetsieve.condor.batch import Batch, Status
from jetsieve.condor.run_batch import prepare_run
from jetsieve.condor.settings import BatchSettings
from jetsieve.condor.simulation_batch import prepare_simulation
from jetsieve.errors import InputError, JetsieveError
from jetsieve.execution.settings import PlanSettings
from jetsieve.settings import split_settings
from jetsieve.simulation.production import Process, Sample

folder = click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
wait = click.option("--wait", is_flag=True, help="Stay until the batch ends, and fail if it does.")


@click.group()
def condor() -> None:
    """Run as HTCondor jobs under a DAG, so that you can log out."""


@condor.group()
def submit() -> None:
    """Write the jobs and their DAG into DIR/condor, and submit them."""


def _batch_settings(given: dict[str, Any], wait: bool) -> BatchSettings:
    settings = BatchSettings(**given)
    if wait and settings.dry_run:
        raise InputError("--dry-run submits nothing to --wait for. Leave out one of them.")
    return settings


def _start(batch: Batch, wait: bool) -> None:
    if batch.settings.dry_run:
        click.echo(f"Wrote {len(batch.jobs)} jobs to {batch.folder}. Nothing was submitted.")
        return
    batch.submit()
    jobs = "1 job" if len(batch.jobs) == 1 else f"{len(batch.jobs)} jobs"
    click.echo(
        f"Submitted {jobs}. See: jetsieve condor status {shlex.quote(str(batch.folder.parent))}"
    )
    if wait:
        _report(batch, batch.wait())


def _report(batch: Batch, states: list[Status]) -> None:
    *jobs, final = states
    counts = collections.Counter(job.state for job in jobs)
    click.echo(
        ", ".join(
            f"{counts[state]} {state}" for state in ("done", "running", "waiting", "held", "failed")
        )
    )
    for name, state, reason in states if counts["done"] == len(jobs) else jobs:
        if reason:
            click.echo(f"{name} {state}: {reason}")
    if final.state == "done":
        click.echo("Finished.")
        if (batch.folder.parent / "summary.json").exists():
            show_result(batch.folder.parent, with_tables=False)
    elif not batches.is_moving(states):
        raise JetsieveError(
            "The batch has stopped. 'jetsieve condor resubmit' redoes only what is missing."
        )


def _add_command(job: str) -> None:
    @submit.command(job, help=JOBS[job][2])
    @options.inputs
    @options.output("The folder for the jobs and the result.")
    @wait
    @options.settings_options(JOBS[job][1], PlanSettings, BatchSettings, Publishing)
    def command(
        inputs: tuple[str, ...], output: Path, wait: bool, settings: dict[str, Any]
    ) -> None:
        processor = make_processor(job, settings)
        plan, batch, looks = split_settings(settings, PlanSettings, BatchSettings, Publishing)
        publishing = Publishing(**looks)
        publishing.require_job(job)
        finish = functools.partial(publish, settings=publishing)
        how = PlanSettings(**plan), _batch_settings(batch, wait)
        _start(prepare_run(processor, inputs, output, *how, finish, options.command_line()), wait)


for _job in JOBS:
    _add_command(_job)


@submit.command()
@click.argument("process", type=click.Choice(typing.get_args(Process)))
@options.output("The folder for the shards.")
@wait
@options.settings_options(
    Sample, BatchSettings, without=["process", "job_entries", "transfer_inputs"]
)
def simulate(process: Process, output: Path, wait: bool, settings: dict[str, Any]) -> None:
    """Make a sample, with a job for each shard."""
    sample, batch = split_settings(settings, Sample, BatchSettings)
    how = _batch_settings(batch, wait)
    _start(prepare_simulation(Sample(process=process, **sample), output, how), wait)


@condor.command()
@folder
@wait
def status(folder: Path, wait: bool) -> None:
    """Count the jobs that are done, running, held and failed, and give the reasons."""
    batch = Batch.load(folder)
    _report(batch, batch.wait() if wait else batch.status())


@condor.command()
@folder
@wait
def resubmit(folder: Path, wait: bool) -> None:
    """Redo only the jobs that failed, with more memory where that was the cause."""
    batch = Batch.load(folder)
    again = batch.resubmit()
    click.echo(
        f"Resubmitted {len(again) - 1} of {len(batch.jobs)} jobs, and the final step."
        if again
        else "Nothing is left to do."
    )
    if wait:
        _report(batch, batch.wait())


@condor.command()
@folder
def cancel(folder: Path) -> None:
    """Remove the batch's jobs. Finished ones are kept for 'resubmit'."""
    Batch.load(folder).cancel()
    click.echo("Cancelled.")


@condor.command()
@click.argument("inputs", nargs=-1, metavar="[INPUT]...")
@options.settings_options(checks.CheckSettings)
def check(inputs: tuple[str, ...], settings: dict[str, Any]) -> None:
    """Send one small job, and report on its Python, proxy, input, GPU and connection."""
    chosen = checks.CheckSettings(**settings)
    click.echo("Sending one job, and waiting for it.", err=True)
    found = checks.check(inputs, chosen)
    for what, is_good, words in found:
        click.echo(f"{'ok' if is_good else 'FAILED':7}{what:11}{words}")
    if not all(finding.is_good for finding in found):
        raise JetsieveError("A run with these options would fail. Put right what is marked above.")


@condor.command(hidden=True)
def answer() -> None:
    """What the job of 'check' runs."""
    checks.answer()


@condor.command(hidden=True)
@click.argument("name")
def work(name: str) -> None:
    """What a job runs."""
    batches.work(name)
