"""A result in the terminal."""

import json
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from jetsieve.analysis.summary import tables
from jetsieve.analysis.tables import Table as TextTable


def show_result(folder: Path) -> None:
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    where = f", computed on {' and '.join(summary['devices'])}" if summary["devices"] else ""
    line = f"{summary['events_read']:,} events{where}. See {folder / 'report.html'}"
    show_tables(tables(summary), summary["notes"], line)


def show_tables(found: list[TextTable], notes: list[str], last_line: str) -> None:
    # A log file has no width to fit.
    console = Console() if Console().is_terminal else Console(width=160)
    for title, header, rows in found:
        if title != "Cut flow":
            columns = (
                Column(Text(name), justify="right" if k else "left", overflow="fold")
                for k, name in enumerate(header)
            )
            table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for row in rows:
                table.add_row(
                    *(
                        Text(cell.partition("\n")[0] if console.width < 150 else cell)
                        for cell in row
                    )
                )
            console.print(Text(title, style="bold"), table)
    for note in notes:
        console.print(Text(note, style="yellow"), soft_wrap=True)
    console.print(Text(last_line), soft_wrap=True)
