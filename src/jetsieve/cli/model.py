import typing
from pathlib import Path

import click

from jetsieve.cli import options
from jetsieve.models.dipz.model import Dipz
from jetsieve.models.exchange import athena
from jetsieve.models.exchange.export import Format, export_model, load_any
from jetsieve.models.exchange.lwtnn import import_lwtnn


@click.group()
def model() -> None:
    """Exchange models with the tools of ATLAS and CMS."""


@model.command("import")
@click.argument("file")
@click.option(
    "--z-unit",
    type=float,
    required=True,
    metavar="MM",
    help="The mm in one unit of the outputs, which the file omits: 50 for dipz20230223.",
)
@options.new_file("The model file.")
def import_(file: str, z_unit: float, output: Path) -> None:
    """Read a DIPz network in lwtnn JSON."""
    imported = import_lwtnn(file, z_unit)
    imported.save(output)
    click.echo(f"{imported}\nWrote {output}")


@model.command()
@click.argument("name", metavar="MODEL")
@click.option("--format", "format_", type=click.Choice(typing.get_args(Format)), required=True)
@options.new_file("The file to write. A name that ends in .gz is compressed.")
def export(name: str, format_: Format, output: Path) -> None:
    """Write a model or a tagger for other tools. MODEL is a file, or a shipped one's name."""
    loaded = load_any(name)
    export_model(loaded, format_, output)
    if isinstance(loaded, Dipz) and format_ == "lwtnn":
        click.echo("Its z and sigma are in mm.")
        if loaded.inputs.selection != athena.TRACKS:
            click.echo(
                "lwtnn selects no tracks, so give it only those that it was trained on: "
                f"{loaded.inputs.selection}"
            )
    click.echo(f"Wrote {output}")
