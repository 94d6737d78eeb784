from pathlib import Path

import click

from jetsieve.cli import options
from jetsieve.cli.show import show_result
from jetsieve.processors.decorrelation import DecorrelationProcessor
from jetsieve.processors.pileup import PileupProcessor
from jetsieve.running import run
from jetsieve.samples import sample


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
    """Run both jobs on small shipped samples from jetsieve's own simulation."""
    jobs = ((PileupProcessor(), ["ttbar"]), (DecorrelationProcessor(), ["w", "qcd"]))
    for processor, samples in jobs:
        fileset = {name: [sample(name)] for name in samples}
        run(processor, fileset, output=output / processor.job, command=options.command_line())
        show_result(output / processor.job)
