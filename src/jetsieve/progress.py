"""What a run says on stderr, so that stdout can be piped: its progress bar and its log."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text


class _Speed(ProgressColumn):
    def __init__(self, unit: str) -> None:
        super().__init__()
        self._unit = unit

    def render(self, task: Task) -> Text:
        # rich's own speed needs two steps, and a small run may have only one.
        seconds = task.finished_time or task.elapsed
        if not (task.completed and seconds):
            return Text("")
        return Text(f"{task.completed / seconds:,.0f} {self._unit}/s")


@contextmanager
def progress_bar(
    label: str, total: int, show: bool = True, unit: str | None = None
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. It suits terminals, notebooks and log files.

    With a `unit`, it also shows how many of those are done in a second.
    """
    columns = (
        TextColumn("{task.description}"),
        BarColumn(16),
        "{task.completed:,}/{task.total:,}",
        _Speed(unit) if unit else "",
        TimeRemainingColumn(),
        "left",
    )
    with Progress(*columns, console=Console(stderr=True), disable=not show) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)


class _AboveTheBar(logging.StreamHandler):  # type: ignore[type-arg]
    def emit(self, record: logging.LogRecord) -> None:
        # While a bar is drawn, sys.stderr is a stand-in that prints above it.
        self.stream = sys.stderr
        super().emit(record)


_HANDLER = _AboveTheBar()
_HANDLER.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))


@contextmanager
def logging_to_stderr(level: str) -> Iterator[None]:
    """Show the `jetsieve` logger's messages from `level` up, such as "INFO", within the block."""
    logger = logging.getLogger("jetsieve")
    previous = logger.level
    logger.setLevel(level)
    logger.addHandler(_HANDLER)
    try:
        yield
    finally:
        logger.removeHandler(_HANDLER)
        logger.setLevel(previous)
