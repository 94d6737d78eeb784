"""A run's output folder: one writer at a time, finished work kept, nothing replaced unasked.

A run works in a hidden folder. Whatever was there before stays whole until the new result is, and
then all of our files are replaced together.
"""

import fcntl
import json
import logging
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from jetsieve.atomic import uninterrupted, write_text
from jetsieve.errors import InputError
from jetsieve.execution.archive import Archive
from jetsieve.execution.columns import COLUMNS, OUR_NAMES, ColumnFile, common_schema
from jetsieve.execution.published import FIGURES, TEXTS, remove_published
from jetsieve.execution.result import Result
from jetsieve.execution.store import (
    RESULT,
    UNFINISHED,
    from_record,
    load_result,
    to_record,
    write_result,
)
from jetsieve.execution.totals import InMemory, Totals

logger = logging.getLogger(__name__)
_LOCK = ".lock"
_STATE = "state.json"
_FORMAT_1_STATE = "unfinished.zip"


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
            _move_into_place(path)
            yield
        finally:
            if made and [entry.name for entry in path.iterdir()] == [_LOCK]:
                shutil.rmtree(path)


def refuse_users_files(path: Path) -> None:
    """Files of our names that no run of ours wrote are the user's, and we would replace them."""
    if (path / RESULT).exists():
        return
    for name in (*TEXTS, FIGURES):
        if (path / name).exists() and not (path / UNFINISHED).exists():
            raise InputError(
                f"{path} holds a {name} that is not from a run. Use another folder, or --overwrite."
            )


def refuse_existing(path: Path) -> None:
    refuse_users_files(path)
    if (path / RESULT).exists() or (path / UNFINISHED / _STATE).exists():
        raise InputError(f"{path} holds a result already. Use another folder, or --overwrite.")


class Folder:
    """Keeps a growing result on disk. Use it only while holding `locked(path)`.

    Args:
        path: the output folder.
        overwrite: the run may replace a result of another study.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self.work = path, path.absolute() / UNFINISHED
        self._overwrite = overwrite
        self._unsaved, self._next_save = False, 0.0
        if not overwrite:
            refuse_users_files(path)

    def earlier_work(self) -> tuple[Result, dict[str, Path], bool] | None:
        """Return what an earlier run left, each dataset's file of sums, and whether it ended."""
        if (self.work / _STATE).exists():
            state = json.loads((self.work / _STATE).read_text(encoding="utf-8"))
            # --overwrite starts anew, but an interrupted one is carried on.
            if state["overwrite"] or not self._overwrite:
                files = {name: self.work.parent / file for name, file in state["sums"].items()}
                return from_record(state["result"], InMemory({}), self.path), files, False
        if (self.path / RESULT).exists() and not self._overwrite:
            stored = load_result(self.path)
            return stored, dict.fromkeys(stored.datasets, self.work.parent / RESULT), True
        return None

    def write_columns(self, name: str, tables: list[pa.Table]) -> ColumnFile:
        # The prefix keeps it apart from an earlier try's files, which count until a checkpoint.
        return ColumnFile.write(self.work / f"{uuid.uuid4().hex}-{name}", pa.concat_tables(tables))

    def note_progress(self) -> None:
        self._unsaved = True

    def checkpoint(self, result: Result, totals: Totals, now: bool = False) -> None:
        """Store the sums so far, spending no more than a twentieth of the time on it."""
        began = time.monotonic()
        if not self._unsaved or (began < self._next_save and not now):
            return
        totals.store_all()
        state = {
            "overwrite": self._overwrite,
            "sums": {
                k: str(path.relative_to(self.work.parent)) for k, path in totals.files.items()
            },
            "result": to_record(result, self.work.parent),
        }
        write_text(self.work / _STATE, json.dumps(state))
        used = {self.work / _STATE, *totals.files.values(), *(x.path for x in _files(result))}
        for path in self.work.iterdir():
            if path not in used and path.is_file():
                path.unlink()
        self._unsaved = False
        self._next_save = began + 20 * (time.monotonic() - began)
        logger.debug("Stored a checkpoint in %.2f s", time.monotonic() - began)

    def finish(self, result: Result, totals: Totals, is_part: bool = False) -> None:
        """Store the result in place of any other, and make it read from there.

        A part of a batch cannot be normalised by itself, so its columns keep their weights.
        """
        shutil.rmtree(self.work / COLUMNS, ignore_errors=True)
        parts = sorted(_files(result), key=_final_name)
        staged = []
        if parts:
            schema = common_schema(parts)
            reweighting = None if is_part else result.reweighting()
            for part in parts:
                table = part.read()
                table = table.cast(pa.schema(schema.field(name) for name in table.column_names))
                table = reweighting.apply(table) if reweighting else table
                staged.append(ColumnFile.write(self.work / COLUMNS / _final_name(part), table))
        write_result(replace(result, column_parts=list(staged)), totals, self.work / RESULT)
        # The result is safe, and a checkpoint from here on would describe files that are gone.
        self._unsaved = False
        _move_into_place(self.path)
        result.folder, result.sums = self.path, Archive(self.path / RESULT)
        final = self.work.parent / COLUMNS
        result.column_parts = [ColumnFile(final / x.path.name, x.digest) for x in staged]
        logger.info("Stored the result in %s", self.path)


def _files(result: Result) -> list[ColumnFile]:
    return [part for part in result.column_parts if isinstance(part, ColumnFile)]


def _final_name(file: ColumnFile) -> str:
    return file.path.name.rpartition("-")[2]


def _move_into_place(path: Path) -> None:
    """Replace our files by a result that is ready. If this is cut short, it can be done again."""
    work = path / UNFINISHED
    if not (work / RESULT).exists():
        return
    new_columns = Archive(work / RESULT).record()["columns"]
    with uninterrupted():
        (work / _STATE).unlink(missing_ok=True)
        remove_published(path)
        for old in (path / COLUMNS).glob("*.parquet"):
            if OUR_NAMES.fullmatch(old.name) and f"{COLUMNS}/{old.name}" not in new_columns:
                old.unlink()
        for new in (work / COLUMNS).glob("*.parquet"):
            (path / COLUMNS).mkdir(exist_ok=True)
            new.replace(path / COLUMNS / new.name)
        # It stays if it holds anything.
        with suppress(OSError):
            (path / COLUMNS).rmdir()
        (work / RESULT).replace(path / RESULT)
        (path / _FORMAT_1_STATE).unlink(missing_ok=True)
    shutil.rmtree(work, ignore_errors=True)
