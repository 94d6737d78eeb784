"""Opening a file on a worker, and trying again when a read fails."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from jetsieve.errors import ReadError
from jetsieve.execution.ledger import FileRecord
from jetsieve.inputs.files import split_tree
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.friends import WithFriends
from jetsieve.inputs.sources.opening import container_of, open_source
from jetsieve.inputs.sources.remote import DEFAULT_TIMEOUT

logger = logging.getLogger(__name__)
T = TypeVar("T")
FIRST_WAIT = 0.25
"""Seconds before the first retry of a local read. A remote one waits four times as long."""


class _LastOpened(threading.local):
    """Opening a wide NanoAOD takes a second, so a thread keeps the file of its last task open."""

    key: object = None
    source: Source | None = None

    def open(
        self, file: FileRecord, timeout: float, copies: Mapping[str, str] | None = None
    ) -> Source:
        """`copies` has the names under which a batch job was sent the file and its friends."""
        key = file.path, file.tree, tuple(file.friends)
        if self.source is None or self.key != (*key, file.identity, file.stamp):
            self.close()
            self.source = open_with_friends(file, timeout, copies)
            stamp = file.stamp if file.path in (copies or {}) else stamp_of(file.path)
            self.key = *key, self.source.identity, stamp
        return self.source

    def close(self) -> None:
        if self.source is not None:
            self.source.close()
        self.key = self.source = None


last_opened = _LastOpened()


def open_with_friends(
    file: FileRecord, timeout: float = DEFAULT_TIMEOUT, copies: Mapping[str, str] | None = None
) -> Source:
    with ExitStack() as on_failure:
        sources = []
        for path, tree in [(file.path, file.tree), *map(split_tree, file.friends)]:
            sources.append(open_source((copies or {}).get(path, path), tree, timeout))
            sources[-1].path = path
            on_failure.callback(sources[-1].close)
        source = WithFriends(sources[0], sources[1:]) if file.friends else sources[0]
        on_failure.pop_all()
    return source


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
