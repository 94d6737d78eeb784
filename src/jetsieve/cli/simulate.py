import typing
from pathlib import Path
from typing import Any

import click

from jetsieve.cli import options
from jetsieve.simulation import production
from jetsieve.simulation.detector import PRESETS


@click.command()
@click.argument("process", type=click.Choice(typing.get_args(production.Process)))
@options.output("A folder for the shards, or one file ending in .root.")
@click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Processes. [default: all cores]"
)
@click.option("--detector", type=click.Choice(list(PRESETS)), help="[default: run3]")
@options.settings_options(production.Sample, without=["process"])
def simulate(
    process: production.Process,
    output: Path,
    workers: int | None,
    settings: dict[str, Any],
) -> None:
    """Make a sample with Pythia 8, FastJet and a parametric detector.

    The same command again finishes an interrupted sample. A detector of your own is set under
    'detector' in the --config file.
    """
    files = production.simulate(process, output, workers=workers, **settings)
    click.echo(f"Wrote {output}" + (f" ({len(files)} files)" if len(files) > 1 else ""))
