from pathlib import Path
from typing import Any

import click

from jetsieve.analysis.association_training import AssociationStudy, train_association
from jetsieve.analysis.dipz_training import DipzStudy, train_dipz
from jetsieve.analysis.tagger_study import TaggerStudy
from jetsieve.cli import options
from jetsieve.condor.settings import JobSettings
from jetsieve.execution.settings import RunSettings
from jetsieve.running import NOT_FOR_TRAINING, train_taggers


@click.group()
def train() -> None:
    """Fit a model. INPUT is a file, a folder, a glob, or a coffea fileset in JSON or YAML."""


@train.command()
@options.inputs
@options.output("The model file. Its loss curves are drawn beside it.")
@click.option(
    "--from", "start", metavar="MODEL", help="Fine-tune this model: default, paper or a file."
)
@click.option("--overwrite", is_flag=True, help="Replace the model file.")
@options.settings_options(DipzStudy)
def dipz(
    inputs: tuple[str, ...],
    output: Path,
    start: str | None,
    overwrite: bool,
    settings: dict[str, Any],
) -> None:
    """Train DIPz on simulated jets. The same command again carries on after an interruption."""
    model = train_dipz(
        inputs, output, start=start, overwrite=overwrite, command=options.command_line(), **settings
    )
    click.echo(
        f"{model}\nLowest validation loss: "
        f"{min(model.training['losses']['validation']):.4f}\nWrote {output}"
    )


@train.command()
@options.inputs
@options.output("The model file.")
@click.option("--overwrite", is_flag=True, help="Replace the model file.")
@options.settings_options(AssociationStudy)
def association(
    inputs: tuple[str, ...], output: Path, overwrite: bool, settings: dict[str, Any]
) -> None:
    """Train the association of jets with vertices, on simulation with pile-up."""
    model = train_association(
        inputs, output, overwrite=overwrite, command=options.command_line(), **settings
    )
    lowest = min(model.training["losses"]["validation"])
    click.echo(f"{model}\nLowest validation loss: {lowest:.4f}\nWrote {output}")


@train.command()
@options.inputs
@options.output("The folder for the taggers and their diagnostic figures.")
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace all taggers that this command wrote there, once the new ones are fitted.",
)
@options.settings_options(TaggerStudy, RunSettings, JobSettings, without=NOT_FOR_TRAINING)
def taggers(
    inputs: tuple[str, ...], output: Path, overwrite: bool, settings: dict[str, Any]
) -> None:
    """Fit jet taggers. The same command again fits only those that are missing."""
    fitted = train_taggers(
        inputs, output, overwrite=overwrite, command=options.command_line(), **settings
    )
    for name, tagger in fitted.items():
        click.echo(f"{name}: {tagger}")
    click.echo(f"Wrote {output}")
