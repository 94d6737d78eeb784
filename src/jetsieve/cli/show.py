"""A result in the terminal."""

import json
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from jetsieve.analysis.names import shortened
from jetsieve.analysis.summary import tables
from jetsieve.analysis.tables import Table as TextTable

_WIDTH = 100
_MOST_ROWS = 20
_WIDEST_NAME = 34


def _console() -> Console:
    return Console(width=min(Console().width, _WIDTH) if Console().is_terminal else _WIDTH)


def show_result(folder: Path, with_tables: bool = True) -> None:
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    console, answer = _console(), Text("\n".join(summary["answer"]["sentences"]), style="bold")
    console.print(Text(summary["answer"]["run"]))
    console.print(answer, end="\n\n")
    where = f"Computed on {' and '.join(summary['devices'])}. " if summary["devices"] else ""
    found = tables(summary) if with_tables else []
    show_tables(found, summary["notes"], f"{where}See {folder / 'report.html'}")
    # It has scrolled off the screen by now.
    if console.is_terminal and sum(len(table.rows) + 4 for table in found) > console.height - 8:
        console.print(answer)


def show_tables(found: list[TextTable], notes: list[str], last_line: str) -> None:
    """Print the notes, and the tables without their small print."""
    console = _console()
    for note in notes:
        console.print(Text(note, style="yellow"), end="\n\n")
    for table in found:
        console.print(Text(table.title, style="bold"))
        for part in _parts(table, console.width):
            console.print(part)
            console.print()
        if len(table.rows) > _MOST_ROWS:
            console.print(f"The report has {len(table.rows) - _MOST_ROWS:,} more rows.\n")
    # A path stays whole, so that it can be copied.
    console.print(Text(last_line), soft_wrap=True)


def _parts(table: TextTable, width: int) -> Iterator[Table]:
    """Yield as many tables as the columns need, so that no number is ever broken."""
    rows = [[cell.partition("\n")[0] for cell in row] for row in table.rows[:_MOST_ROWS]]
    header, named = shortened(table.header), table.text_columns
    columns = [list(column) for column in zip(*rows, strict=True)] or [[] for _ in header]
    if named < len(header):
        columns[:named] = [shortened(column) for column in columns[:named]]
    widths = [
        max(map(cell_len, [*name.split(), *column, " "]))
        for name, column in zip(header, columns, strict=True)
    ]
    groups: list[list[int]] = [[]]
    room = width - sum(min(x, _WIDEST_NAME) + 2 for x in widths[:named])
    for number in range(named, len(header)):
        if groups[-1] and sum(widths[k] + 2 for k in (*groups[-1], number)) > room:
            groups.append([])
        groups[-1].append(number)
    for group in groups:
        shown = [Column(Text(name), overflow="fold") for name in header[:named]]
        shown += [Column(Text(header[k]), justify="right", min_width=widths[k]) for k in group]
        part = Table(
            *shown, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for row in zip(*(columns[k] for k in (*range(named), *group)), strict=True):
            part.add_row(*map(Text, row))
        yield part
