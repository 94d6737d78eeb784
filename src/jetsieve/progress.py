"""What a run says on stderr, so that stdout can be piped: its progress bar and its log."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn


@contextmanager
def progress_bar(label: str, total: int, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. It suits terminals, notebooks and log files."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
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
