"""Which entries of which files were planned, are finished, and have failed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jetsieve.errors import InputError

Range = tuple[int, int]


def joined(ranges: Iterable[Range]) -> list[Range]:
    """Return the same entries as the fewest ranges, in order."""
    found: list[Range] = []
    for start, stop in sorted((start, stop) for start, stop in ranges if start < stop):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(stop, found[-1][1])
        else:
            found.append((start, stop))
    return found


def without(ranges: Iterable[Range], others: list[Range]) -> Iterator[Range]:
    """Yield the entries of `ranges` that are not among the `others`, which are in order."""
    for position, stop in ranges:
        for other_start, other_stop in others:
            if other_start < stop and other_stop > position:
                if position < other_start:
                    yield position, other_start
                position = other_stop
        if position < stop:
            yield position, stop


def count(ranges: Iterable[Range]) -> int:
    return sum(stop - start for start, stop in ranges)


class Probe(NamedTuple):
    """What the user's functions gave on one chunk. A resumed run must get the same."""

    start: int
    stop: int
    digest: str


@dataclass
class FileRecord:
    dataset: str
    path: str
    tree: str | None = None
    friends: list[str] = field(default_factory=list)
    """Each as `file` or `file:Tree`."""
    error: str | None = None
    """Why the file could not be opened. Nothing below is then known."""
    identity: str = ""
    stamp: int = 0
    """The time of the last change, for a format whose identity could miss one."""
    layout: str = ""
    caveat: str | None = None
    is_simulation: bool = False
    generated: tuple[int, float] | None = None
    """The events and their weight sum before any skim, if the file says."""
    entries: int = 0
    first_events: list[int] = field(default_factory=list)
    """Their keys, by which another file that holds them too is found out."""
    probe: Probe | None = None
    planned: list[Range] = field(default_factory=list)
    """The entries to process. A trial, or a fileset with steps, leaves some out."""
    finished: list[Range] = field(default_factory=list)
    failed: list[tuple[int, int, str]] = field(default_factory=list)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "FileRecord":
        """JSON has no tuples, so they are put back."""
        record = cls(**fields)
        record.planned, record.finished = joined(record.planned), joined(record.finished)
        record.failed = [(start, stop, reason) for start, stop, reason in record.failed]
        record.probe = Probe(*record.probe) if record.probe else None
        return record

    @property
    def done(self) -> int:
        return count(self.finished)

    def finish(self, ranges: list[Range]) -> None:
        """Mark entries as summed. Nothing can be marked twice, so nothing can be counted twice."""
        together = joined([*self.finished, *ranges])
        if twice := self.done + count(ranges) - count(together):
            raise InputError(
                f"{twice} entries of {self.path} would be counted twice. Only results of "
                "different events can be added."
            )
        self.finished = together

    def gaps(self) -> list[Range]:
        """The planned entries that are not finished."""
        return list(without(self.planned, self.finished))


@dataclass
class Ledger:
    files: list[FileRecord]
    left_out: dict[str, int] = field(default_factory=dict)
    """For each dataset, the files that a trial did not open."""
    chunks: int = 0
    """Finished so far."""
    devices: list[str] = field(default_factory=list)
    """What they were computed on, such as "the CPU" or "NVIDIA A100"."""
    user_files: dict[str, str | None] = field(default_factory=dict)
    """The digest of each file that the user's functions read."""

    @property
    def complete(self) -> bool:
        """Every entry of every file that was given has been summed."""
        whole = all(not file.error and file.done == file.entries for file in self.files)
        return whole and not any(self.left_out.values())

    def failures(self) -> list[dict[str, Any]]:
        """What could not be read. `entries` is None for a file that would not open."""
        found: list[dict[str, Any]] = []
        for file in self.files:
            position = {"dataset": file.dataset, "file": file.path}
            if file.error:
                found.append(position | {"entries": None, "reason": file.error})
            for start, stop, reason in file.failed:
                found.append(position | {"entries": [start, stop], "reason": reason})
        return found

    def by_dataset(self) -> dict[str, list[FileRecord]]:
        files: dict[str, list[FileRecord]] = defaultdict(list)
        for file in self.files:
            files[file.dataset].append(file)
        return files

    def note_devices(self, devices: Iterable[str]) -> None:
        self.devices = sorted({*self.devices, *devices})

    def note_user_files(self, digests: Mapping[str, str | None]) -> None:
        for path, digest in digests.items():
            if self.user_files.setdefault(path, digest) != digest:
                raise InputError(
                    f"{path}, which your functions read, was not the same for all events. Run "
                    "them all with one version of it."
                )
