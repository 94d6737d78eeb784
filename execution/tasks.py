"""The work that a worker does: describe a file, sum consecutive chunks of one, or probe a chunk."""

import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from jetsieve.errors import InputError, ReadError
from jetsieve.execution.allocator import keep_freed_memory
from jetsieve.execution.ledger import FileRecord, Probe, Range
from jetsieve.execution.opening import last_opened, retrying, stamp_of
from jetsieve.execution.settings import PlanSettings
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.fileset import Metadata
from jetsieve.inputs.sources.base import Source, reading
from jetsieve.kernels.arrays import Integers
from jetsieve.models.fingerprint import file_digest
from jetsieve.processors.job import Job
from jetsieve.processors.loaded import Loaded
from jetsieve.processors.reader import Reader
from jetsieve.processors.study import DatasetRecord
from jetsieve.processors.sums import Contents, Sums

logger = logging.getLogger(__name__)
_FIRST_EVENTS = 5
_ENTRIES_SEARCHED = 200
"""For a file's first events with jets."""
_BYTES_AT_ONCE = {"cpu": 4_000_000, "cuda": 240_000_000}
"""Of branches. More would outgrow a CPU's cache, and less would leave a GPU partly idle."""
_CHUNKS_FOR_NANO_EVENTS = 10
"""They take as long to build for few events as for many."""


@dataclass(frozen=True)
class Task:
    number: int
    """Of the file in the ledger."""
    file: FileRecord
    record: DatasetRecord
    shared_columns: frozenset[str]
    start: int
    stop: int
    sought: Integers
    """The keys of other files' first events, which this file must not hold."""
    copies: Mapping[str, str] | None = None
    """The names under which a batch job was sent the file and its friends, by their paths."""


@dataclass
class Outcome:
    contents: Contents = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    finished: list[Range] = field(default_factory=list)
    failed: list[tuple[int, int, str]] = field(default_factory=list)
    tables: list[pa.Table] = field(default_factory=list)
    found: set[int] = field(default_factory=set)
    """Those of the task's `sought` events that it met."""
    probe: Probe | None = None
    device: str = ""
    """What it was computed on."""
    user_files: dict[str, str | None] = field(default_factory=dict)


def describe_file(
    job: Reader, listed: tuple[FileRecord, Metadata, Mapping[str, Any]], settings: PlanSettings
) -> tuple[FileRecord, DatasetRecord | None]:
    """Open a file, and return what it is and how it is to be read.

    One that cannot feed the job is refused, and one that will not open gets an `error`.
    """
    file, metadata, given_metadata = listed

    def describe() -> tuple[FileRecord, DatasetRecord]:
        source = last_opened.open(file, settings.timeout)
        record = job.resolve_file(source, file.dataset, metadata, given_metadata)
        with reading(file.path):
            generated = source.generated()
        described = replace(
            file,
            identity=source.identity,
            stamp=stamp_of(file.path),
            layout=record.layout.name,
            caveat=job.caveat(source, record.layout),
            is_simulation=record.is_simulation,
            generated=generated,
            entries=source.entries,
            first_events=_first_events(job, source, record),
        )
        return described, record

    try:
        return retrying(describe, file.path, settings.retries)
    except ReadError as error:
        return replace(file, error=str(error)), None


def _first_events(job: Reader, source: Source, record: DatasetRecord) -> list[int]:
    try:
        keys = job.event_keys(Chunk(source, 0, min(source.entries, _ENTRIES_SEARCHED)), record)
    except ReadError:
        # The rest of the file may be sound. The task that reads these entries will report them.
        return []
    return [int(key) for key in keys[:_FIRST_EVENTS]]


def run_task(job: Job[Any], task: Task, settings: PlanSettings) -> Outcome:
    """Sum the task's chunks. It has no side effects, so Dask may run it again."""
    keep_freed_memory()
    outcome, sums = Outcome(), Sums(job.binnings(task.shared_columns))
    files_read: set[str] = set()
    unfinished: Callable[[], list[pa.Table]] = list
    # Each chunk is read before the one before it is finished, which a GPU computes meanwhile.
    for loaded in _read_chunks(job, task, settings, outcome):
        outcome.tables += unfinished()
        unfinished = job.start(loaded, sums)
        chunk = loaded.chunk
        logger.debug("Summing entries %d to %d of %s", chunk.start, chunk.stop, task.file.path)
        files_read |= loaded.files_read
        if job.user.has_functions and outcome.probe is None:
            outcome.probe = Probe(chunk.start, chunk.stop, loaded.calls.digest())
        outcome.found |= job.find_events(chunk, task.record, task.sought)
    outcome.tables += unfinished()
    outcome.contents, outcome.counts = sums.contents(), sums.counts
    outcome.user_files = {path: file_digest(path) for path in files_read}
    outcome.device = job.device.title
    return outcome


def _read_chunks(
    job: Job[Any], task: Task, settings: PlanSettings, outcome: Outcome
) -> Iterator[Loaded]:
    """Yield the task's entries, and note in `outcome` which of its chunks were read.

    Unless the user chose their size, several chunks are read as one, to suit the device.
    """
    size = settings.entries_in_a_chunk
    chunks = [(first, min(first + size, task.stop)) for first in range(task.start, task.stop, size)]
    together, may_join = 1, settings.chunk_size is None
    while chunks:
        some = chunks[:together]
        start, stop = some[0][0], some[-1][1]
        load = functools.partial(_load, job, task, start, stop, settings.timeout)
        try:
            loaded = retrying(load, task.file.path, settings.retries if len(some) == 1 else 0)
        except ReadError as error:
            if len(some) == 1:
                outcome.failed.append((*chunks.pop(0), str(error)))
            # One by one, no more is lost than is damaged.
            together, may_join = 1, False
            continue
        del chunks[: len(some)]
        outcome.finished += some
        if may_join:
            each = loaded.chunk.bytes_read() / len(some)
            least = _CHUNKS_FOR_NANO_EVENTS if loaded.calls.made_nano_events else 1
            together = max(int(_BYTES_AT_ONCE[job.device.name] / each), least)
        yield loaded


def probe_again(job: Job[Any], task: Task, settings: PlanSettings) -> str | None:
    """Return the digest of the user's functions' output on the task's entries, if it can be had."""

    def probe() -> str:
        return _load(job, task, task.start, task.stop, settings.timeout).calls.digest()

    try:
        return retrying(probe, task.file.path, settings.retries)
    except ReadError:
        return None


def digest_file(_: Job[Any], path: str) -> str | None:
    return file_digest(path)


def _load(job: Job[Any], task: Task, start: int, stop: int, timeout: float) -> Loaded:
    return job.load(_chunk(task, start, stop, timeout), task.record)


def _chunk(task: Task, start: int, stop: int, timeout: float) -> Chunk:
    source = last_opened.open(task.file, timeout, task.copies)
    if source.identity != task.file.identity:
        raise InputError(
            f"{task.file.path} has changed since the run began. Run again with --overwrite."
        )
    return Chunk(source, start, stop)
