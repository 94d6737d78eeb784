from pathlib import Path

import click

from jetsieve.cli import options
from jetsieve.cli.show import show_result
from jetsieve.models.storage import SHIPPED
from jetsieve.processors.pileup import PileupProcessor
from jetsieve.running import run


@click.command()
@click.option(
    "-o",
    "--output",
    default="demo",
    type=click.Path(path_type=Path),
    show_default=True,
    help="The folder for the results.",
)
def demo(output: Path) -> None:
    """Run on small shipped samples from jetsieve's own simulation."""
    sample = {"ttbar": [SHIPPED / "ttbar.root"]}
    run(PileupProcessor(), sample, output=output / "pileup", command=options.command_line())
    show_result(output / "pileup")
