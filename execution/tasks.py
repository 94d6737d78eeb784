"""The work that a worker does: describe a file, or sum consecutive chunks of one."""

import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from jetsieve.errors import InputError, ReadError
from jetsieve.execution.ledger import FileRecord, Range
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.sources.base import Source, reading
from jetsieve.inputs.sources.opening import container_of, open_source
from jetsieve.processors.base import Processor
from jetsieve.processors.tally import Tally

T = TypeVar("T")
FIRST_WAIT = 0.25
"""Seconds before the first retry of a local read. A remote one waits four times as long."""


@dataclass(frozen=True)
class Task:
    number: int
    """Of the file in the ledger."""
    file: FileRecord
    start: int
    stop: int
    chunk_size: int
    copy: str | None = None
    """The name under which a batch job was sent the file."""


@dataclass
class Outcome:
    tally: Tally = field(default_factory=Tally)
    finished: list[Range] = field(default_factory=list)
    failed: list[tuple[int, int, str]] = field(default_factory=list)
    tables: list[pa.Table] = field(default_factory=list)


class _LastOpened(threading.local):
    """Opening a wide NanoAOD takes a second, so a thread keeps the file of its last task open."""

    key: object = None
    source: Source | None = None

    def open(self, file: FileRecord, copy: str | None = None) -> Source:
        if self.source is None or self.key != (file.path, file.tree, file.identity, file.stamp):
            self.close()
            self.source = open_source(copy or file.path, file.tree)
            self.source.path = file.path
            self.key = (
                file.path,
                file.tree,
                self.source.identity,
                file.stamp if copy else _stamp(file.path),
            )
        return self.source

    def close(self) -> None:
        if self.source is not None:
            self.source.close()
        self.key = self.source = None


last_opened = _LastOpened()


def _stamp(path: str) -> int:
    return 0 if "://" in path or container_of(path) == "root" else Path(path).stat().st_mtime_ns


def _retrying(action: Callable[[], T], path: str, retries: int) -> T:
    for attempt in range(retries):
        try:
            return action()
        except ReadError:
            last_opened.close()
            time.sleep(FIRST_WAIT * 2**attempt * (4 if "://" in path else 1))
    return action()


def describe_file(processor: Processor, file: FileRecord, retries: int) -> FileRecord:
    """Open a file and check that it can feed the processor.

    One that will not open gets an `error`.
    """

    def describe() -> FileRecord:
        source = last_opened.open(file)
        layout = processor.accept(source, file.dataset)
        with reading(file.path):
            generated = source.generated()
        return replace(
            file,
            identity=source.identity,
            stamp=_stamp(file.path),
            layout=layout.name,
            caveat=layout.caveat if processor.job == "pileup" else None,
            weighted="weight" in layout.events,
            generated=generated,
            entries=source.entries,
        )

    try:
        return _retrying(describe, file.path, retries)
    except ReadError as error:
        return replace(file, error=str(error))


def run_task(processor: Processor, task: Task, retries: int) -> Outcome:
    """Sum the task's chunks. It has no side effects, so Dask may run it again."""
    file, outcome = task.file, Outcome()
    layout_of = functools.cache(lambda source: processor.accept(source, file.dataset))

    def add(start: int, stop: int) -> list[pa.Table]:
        source = last_opened.open(file, task.copy)
        if source.identity != file.identity:
            raise InputError(
                f"{file.path} has changed since the run began. Run again with --overwrite."
            )
        return processor.add_chunk(
            Chunk(source, start, stop), layout_of(source), file.dataset, outcome.tally
        )

    for start in range(task.start, task.stop, task.chunk_size):
        stop = min(start + task.chunk_size, task.stop)
        try:
            outcome.tables += _retrying(functools.partial(add, start, stop), file.path, retries)
            outcome.finished.append((start, stop))
        except ReadError as error:
            outcome.failed.append((start, stop, str(error)))
    outcome.tally = outcome.tally.on_host()
    return outcome
