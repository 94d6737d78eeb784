import click

from jetsieve.analysis import inspection


@click.command()
@click.argument("file")
@click.option("--layout", metavar="NAME|FILE", help="Read the file with this layout.")
def inspect(file: str, layout: str | None) -> None:
    """Say what FILE is and what it can feed. A folder, a glob or a fileset will do too.

    For an unknown ntuple, print a layout to start from.
    """
    click.echo(inspection.inspect(file, layout))
