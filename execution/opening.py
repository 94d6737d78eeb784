"""Opening a file on a worker, and trying again when a read fails."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from jetsieve.errors import ReadError
from jetsieve.execution.ledger import FileRecord
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.opening import container_of, open_source

logger = logging.getLogger(__name__)
T = TypeVar("T")
FIRST_WAIT = 0.25
"""Seconds before the first retry of a local read. A remote one waits four times as long."""


class _LastOpened(threading.local):
    """Opening a wide NanoAOD takes a second, so a thread keeps the file of its last task open."""

    key: object = None
    source: Source | None = None

    def open(self, file: FileRecord, timeout: float, copy: str | None = None) -> Source:
        """`copy` is the name under which a batch job was sent the file."""
        if self.source is None or self.key != (file.path, file.tree, file.identity, file.stamp):
            self.close()
            self.source = open_source(copy or file.path, file.tree, timeout)
            self.source.path = file.path
            stamp = file.stamp if copy else stamp_of(file.path)
            self.key = file.path, file.tree, self.source.identity, stamp
        return self.source

    def close(self) -> None:
        if self.source is not None:
            self.source.close()
        self.key = self.source = None


last_opened = _LastOpened()


def stamp_of(path: str) -> int:
    return 0 if "://" in path or container_of(path) == "root" else Path(path).stat().st_mtime_ns


def retrying(action: Callable[[], T], path: str, retries: int) -> T:
    is_remote = "://" in path
    for attempt in range(retries):
        try:
            return action()
        except ReadError as error:
            last_opened.close()
            # A server can keep a run waiting for minutes, so the user is told at once.
            logger.log(logging.WARNING if is_remote else logging.INFO, "Trying again: %s", error)
            time.sleep(FIRST_WAIT * 2**attempt * (4 if is_remote else 1))
    return action()
