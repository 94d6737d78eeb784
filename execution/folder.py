"""A run's output folder: one writer at a time, finished work kept, nothing replaced unasked."""

import fcntl
import hashlib
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.execution.ledger import FileRecord
from jetsieve.execution.merging import differences, merge
from jetsieve.execution.result import COLUMNS, Result
from jetsieve.execution.store import PARTIAL, RESULT, load_result, write_result

PUBLISHED = ("summary.json", "report.html", "figures", "working_points.csv")
"""What is made from a result, and so must not outlive it."""
_LOCK = ".lock"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the folder. The system frees the lock of a killed process, and an unused folder goes."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Name a folder for the output.")
    made = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    with (path / _LOCK).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another run is writing to {path}. Wait for it, or use another folder."
            ) from None
        try:
            yield
        finally:
            if made and [entry.name for entry in path.iterdir()] == [_LOCK]:
                shutil.rmtree(path)


def clear(path: Path, names: tuple[str, ...] = (*PUBLISHED, RESULT, PARTIAL, COLUMNS)) -> None:
    for entry in map(path.joinpath, names):
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)


def refuse_strangers(path: Path) -> None:
    """Files of our names that no run of ours wrote are the user's, and we would replace them."""
    ours = any((path / name).exists() for name in (RESULT, PARTIAL))
    if not ours and (found := [name for name in (*PUBLISHED, COLUMNS) if (path / name).exists()]):
        raise InputError(
            f"{path} holds a {found[0]} that is not from a run. Use another folder, or --overwrite."
        )


def refuse_existing(path: Path) -> None:
    refuse_strangers(path)
    if (path / RESULT).exists() or (path / PARTIAL).exists():
        raise InputError(f"{path} holds a result already. Use another folder, or --overwrite.")


def store_merged(
    parts: Sequence[Path], path: Path, overwrite: bool, command: str | None = None
) -> Result:
    """Add stored results, and store the sum with their columns. Hold `locked(path)` meanwhile."""
    if any(
        path.resolve() in (part.resolve(), part.resolve().parent if part.is_file() else None)
        for part in parts
    ):
        raise InputError(f"{path} is one of the results to add. Write the sum to another folder.")
    if not overwrite:
        refuse_existing(path)
    total = merge(map(load_result, parts))
    total.command, total.folder = command, path
    total.scales  # noqa: B018
    clear(path)
    for part in parts:
        for table in ((part.parent if part.is_file() else part) / COLUMNS).glob("*.parquet"):
            with replacing(path / COLUMNS / table.name) as scratch:
                shutil.copyfile(table, scratch)
    write_result(total, path / RESULT)
    return total


class Folder:
    """Keeps a growing result on disk. Call it only while holding `locked(path)`."""

    def __init__(self, path: Path, result: Result, overwrite: bool) -> None:
        """Take over into the planned `result` whatever an earlier try of the same run finished."""
        self.path, self._result = path, result
        self._replace = overwrite
        self._unsaved, self._next_save = False, 0.0
        result.folder = path
        if overwrite:
            return
        refuse_strangers(path)
        if stored := next(
            (path / name for name in (PARTIAL, RESULT) if (path / name).exists()), None
        ):
            _adopt(load_result(stored), result, path)
            finished = {_key(file): file.finished for file in result.ledger.files}
            for table in (path / COLUMNS).glob("*.parquet"):
                _, key, start = table.stem.split("_")
                if not any(first <= int(start) < last for first, last in finished.get(key, ())):
                    table.unlink()

    def add(self, number: int, start: int, tables: list[pa.Table]) -> None:
        """Write a task's columns. This comes before the task is entered in the ledger."""
        self._begin()
        if tables:
            import pyarrow.parquet as pq

            name = f"{number:06d}_{_key(self._result.ledger.files[number])}_{start:012d}.parquet"
            with replacing(self.path / COLUMNS / name) as scratch:
                pq.write_table(pa.concat_tables(tables), scratch, compression="zstd")
        self._unsaved = True

    def checkpoint(self, now: bool = False) -> None:
        """Store the sums so far, spending no more than a twentieth of the time on it."""
        began = time.monotonic()
        if self._unsaved and (now or began > self._next_save):
            write_result(self._result, self.path / PARTIAL)
            self._unsaved = False
            self._next_save = began + 20 * (time.monotonic() - began)

    def finish(self) -> None:
        self._drop_replaced()
        if (self.path / PARTIAL).exists() or self._unsaved:
            clear(self.path, PUBLISHED)
        write_result(self._result, self.path / RESULT)
        (self.path / PARTIAL).unlink(missing_ok=True)

    def _drop_replaced(self) -> None:
        # Not before there is something to put in its place, so a mistyped run destroys nothing.
        if self._replace:
            clear(self.path)
            self._replace = False

    def _begin(self) -> None:
        self._drop_replaced()
        if self._result.settings["save_columns"] and not any(
            (self.path / x).exists() for x in (PARTIAL, RESULT)
        ):
            # Columns must never lie there without a ledger that says which of them count.
            write_result(self._result, self.path / PARTIAL)


def _key(file: FileRecord) -> str:
    return hashlib.sha256(file.identity.encode()).hexdigest()[:12]


def _adopt(stored: Result, plan: Result, path: Path) -> None:
    def refuse(reason: str) -> InputError:
        return InputError(
            f"{path} holds {reason}. Use another folder, or --overwrite to start anew."
        )

    if unlike := differences(stored, plan):
        raise refuse(f"a run with another {' and '.join(unlike)}")
    planned = {(file.dataset, file.path, file.tree): file for file in plan.ledger.files}
    if stored.complete and (path / RESULT).exists():
        if planned.keys() != {(f.dataset, f.path, f.tree) for f in stored.ledger.files}:
            raise refuse("the result of other files")
        if (stored.metadata, stored.luminosity) != (plan.metadata, plan.luminosity):
            raise refuse("a result with other cross-sections or another luminosity")
    for old in stored.ledger.files:
        if not old.finished:
            continue
        new = planned.get((old.dataset, old.path, old.tree))
        if new and not new.error and (old.identity, old.stamp) != (new.identity, new.stamp):
            raise refuse(f"work on {old.path}, which has changed since")
        if new is None or (not new.error and old.finished[-1][1] > new.planned):
            raise refuse(f"work on {old.path} that this run does not ask for")
        if new.error:
            # What was summed before the file went away still counts.
            vars(new).update(vars(old), failed=[])
        else:
            new.finish(old.finished)
    plan.tallies |= {name: tally for name, tally in stored.tallies.items() if name in plan.tallies}
    plan.ledger.chunks = stored.ledger.chunks
