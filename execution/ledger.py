"""Which entries of which files were planned, are finished, and have failed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from jetsieve.errors import InputError

Range = tuple[int, int]


@dataclass
class FileRecord:
    dataset: str
    path: str
    tree: str | None = None
    error: str | None = None
    """Why the file could not be opened. Nothing below is then known."""
    identity: str = ""
    stamp: int = 0
    """The time of the last change, for a format whose identity could miss one."""
    layout: str = ""
    caveat: str | None = None
    weighted: bool = False
    """It has generator weights."""
    generated: tuple[int, float] | None = None
    """The events and their weight sum before any skim, if the file says."""
    entries: int = 0
    planned: int = 0
    """Entries to process, from the first. Fewer than `entries` in a trial."""
    finished: list[Range] = field(default_factory=list)
    failed: list[tuple[int, int, str]] = field(default_factory=list)

    @property
    def done(self) -> int:
        return sum(stop - start for start, stop in self.finished)

    def finish(self, ranges: Iterable[Range]) -> None:
        """Mark entries as summed. Nothing can be marked twice, so nothing can be counted twice."""
        joined: list[Range] = []
        for start, stop in sorted((start, stop) for start, stop in (*self.finished, *ranges)):
            if joined and start < joined[-1][1]:
                raise InputError(
                    f"Entries {start} to {min(stop, joined[-1][1])} of {self.path} would be "
                    "counted twice. Only results of different events can be added."
                )
            if joined and start == joined[-1][1]:
                start = joined.pop()[0]
            joined.append((start, stop))
        self.finished = joined

    def gaps(self) -> Iterator[Range]:
        """The planned entries that are not finished."""
        position = 0
        for start, stop in (*self.finished, (self.planned, self.planned)):
            if position < min(start, self.planned):
                yield position, min(start, self.planned)
            position = stop


@dataclass
class Ledger:
    files: list[FileRecord]
    left_out: dict[str, int] = field(default_factory=dict)
    """For each dataset, the files that a trial did not open."""
    chunks: int = 0
    """Finished so far."""

    @property
    def complete(self) -> bool:
        """Every entry of every file that was given has been summed."""
        whole = all(not file.error and file.done == file.entries for file in self.files)
        return whole and not any(self.left_out.values())

    def failures(self) -> list[dict[str, Any]]:
        """What could not be read. `entries` is None for a file that would not open."""
        return [
            {"dataset": file.dataset, "file": file.path, "entries": entries, "reason": reason}
            for file in self.files
            for entries, reason in (
                [(None, file.error)] if file.error else [([a, b], why) for a, b, why in file.failed]
            )
        ]

    def of(self, dataset: str) -> list[FileRecord]:
        return [file for file in self.files if file.dataset == dataset]
