from pathlib import Path
from typing import Any

import click

from jetsieve.analysis import comparison
from jetsieve.analysis.friend_export import export_friends
from jetsieve.analysis.publish import Publishing, publish
from jetsieve.analysis.root_export import export_root
from jetsieve.analysis.search import limits as search
from jetsieve.analysis.search.export import ExportSettings, export_search
from jetsieve.atomic import refuse_existing
from jetsieve.cli import options
from jetsieve.cli.show import show_result, show_tables
from jetsieve.errors import InputError
from jetsieve.execution.folder import locked
from jetsieve.execution.merging import store_merged
from jetsieve.execution.store import load_result


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@options.settings_options(Publishing, without=["all_figures"])
def plot(folder: Path, settings: dict[str, Any]) -> None:
    """Draw every figure of the result in DIR, in any label and format, and renew its report."""
    publishing = Publishing(**settings, all_figures=settings.get("figures", True))
    home = folder.parent if folder.is_file() else folder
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
@options.output("The folder for the limits, their page and their figures.")
@options.settings_options(search.LimitSettings)
def limits(folder: Path, output: Path, settings: dict[str, Any]) -> None:
    """Work out each signal's limit with each tagger and working point of DIR, and with no cut."""
    found = search.limits(load_result(folder), output, **settings)
    show_tables([search.table(found)], found["notes"], f"See {output / 'limits.html'}")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--format",
    type=click.Choice(["root", "friend", "pyhf", "combine"]),
    default="root",
    help="root: the histograms. friend: the saved scores, as a friend tree of each input. pyhf and "
    "combine: the model of a search, which the options from --qcd on are for.",
)
@options.output("The file or, for friends, a folder.")
@click.option("--overwrite", is_flag=True, help="Replace what is there.")
@options.settings_options(ExportSettings)
def export(
    folder: Path, format: Any, output: Path, overwrite: bool, settings: dict[str, Any]
) -> None:
    """Write the result in DIR for other tools."""
    result = load_result(folder)
    if format in ("pyhf", "combine"):
        click.echo(
            "\n".join(export_search(result, format, output, overwrite=overwrite, **settings))
        )
        return
    if format == "root" and settings.pop("unblind", False):
        result = result.unblinded()
    if settings:
        raise InputError(
            f"--{min(settings).replace('_', '-')} is not for --format {format}. Leave it out, or "
            "choose pyhf or combine."
        )
    if format == "friend":
        written = export_friends(result, output, overwrite)
        click.echo(f"Wrote {len(written)} friends to {output}")
        return
    refuse_existing(output, overwrite)
    click.echo(f"Wrote {len(export_root(result, output))} histograms to {output}")
    if result.blinded:
        click.echo(f"The pass region of {', '.join(result.blinded)} is blind, and left out.")
