from pathlib import Path
from typing import Any

import click

from jetsieve.analysis import comparison
from jetsieve.analysis.friend_export import export_friends
from jetsieve.analysis.publish import Publishing, publish
from jetsieve.analysis.root_export import export_root
from jetsieve.atomic import refuse_existing
from jetsieve.cli import options
from jetsieve.cli.show import show_result, show_tables
from jetsieve.execution.folder import locked
from jetsieve.execution.merging import store_merged
from jetsieve.execution.store import load_result


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@options.settings_options(Publishing)
def plot(folder: Path, settings: dict[str, Any]) -> None:
    """Redraw the figures and the report of the result in DIR, with another label or format."""
    publishing, home = Publishing(**settings), folder.parent if folder.is_file() else folder
    with locked(home):
        publish(load_result(folder), home, publishing)
    show_result(home)


@click.command()
@click.argument("parts", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR...")
@options.output("The folder for the sum.")
@click.option("--overwrite", is_flag=True, help="Replace what the output folder holds.")
@options.settings_options(Publishing)
def merge(parts: tuple[Path, ...], output: Path, overwrite: bool, settings: dict[str, Any]) -> None:
    """Add results of one study. Any that overlap, or differ in their settings, are refused."""
    publishing = Publishing(**settings)
    with locked(output):
        publish(store_merged(parts, output, overwrite, options.command_line()), output, publishing)
    show_result(output)


@click.command()
@click.argument("parts", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR...")
@options.output("The folder for the report.")
def compare(parts: tuple[Path, ...], output: Path) -> None:
    """Compare results of one job with the first: models, samples, or data and simulation."""
    found = comparison.compare(parts, output)
    show_tables([comparison.table(found)], found["notes"], f"See {output / 'report.html'}")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--format",
    type=click.Choice(["root", "friend"]),
    default="root",
    help="root: the histograms. friend: the saved scores, as a friend tree of each input.",
)
@options.output("The ROOT file or, for friends, a folder.")
@click.option("--overwrite", is_flag=True, help="Replace what is there.")
def export(folder: Path, format: str, output: Path, overwrite: bool) -> None:
    """Write the result in DIR for other tools."""
    if format == "friend":
        written = export_friends(load_result(folder), output, overwrite)
        click.echo(f"Wrote {len(written)} friends to {output}")
        return
    refuse_existing(output, overwrite)
    click.echo(f"Wrote {len(export_root(load_result(folder), output))} histograms to {output}")
