"""The driver's loop: add each task to the result as it completes."""

import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from jetsieve.atomic import uninterrupted
from jetsieve.execution.columns import file_name
from jetsieve.execution.folder import Folder
from jetsieve.execution.opening import last_opened
from jetsieve.execution.overlap import FirstEvents
from jetsieve.execution.result import Result
from jetsieve.execution.settings import PlanSettings
from jetsieve.execution.tasks import Outcome, Task, run_task
from jetsieve.execution.totals import Totals
from jetsieve.execution.workers import Workers
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.job import Job


class Driver:
    """Fills a planned `result`, and keeps it in `folder` if there is one."""

    def __init__(
        self, job: Job[Any], result: Result, first_events: FirstEvents, folder: Folder | None
    ) -> None:
        self._job, self._result = job, result
        self._first_events, self._folder = first_events, folder
        self.totals = result.sums = Totals(result.binnings, folder.work if folder else None)
        self._tables: dict[tuple[int, int], list[pa.Table]] = {}
        self._in_step = True
        """False while the sums and the ledger are being changed."""

    def run(
        self,
        tasks: Iterable[Task],
        settings: PlanSettings,
        workers: Workers,
        advance: Callable[[int], None],
    ) -> None:
        """However this ends, finished work is kept."""
        try:
            for task, outcome in workers.map(functools.partial(run_task, settings=settings), tasks):
                self._check(task, outcome)
                self._enter(task, outcome)
                self.totals.limit_memory()
                self.checkpoint(now=False)
                advance(task.stop - task.start)
            for name, counts in self._result.counts.items():
                self._job.check(name, counts, functools.partial(self.totals.read, name))
        except BaseException:
            # If the disk is what failed, the last checkpoint stands and the first error is told.
            with suppress(OSError):
                self.checkpoint()
            raise
        finally:
            last_opened.close()
        for position in sorted(self._tables):
            self._result.column_parts += self._tables[position]

    def checkpoint(self, now: bool = True) -> None:
        if self._folder and self._in_step:
            self._folder.checkpoint(self._result, self.totals, now)

    def finish(self, is_part: bool = False) -> None:
        """Give the result its final sums, and store it. `is_part` is for a batch job's."""
        if self._folder is None:
            self._result.sums = self.totals.finished()
            return
        try:
            self._folder.finish(self._result, self.totals, is_part)
        except BaseException:
            with suppress(OSError):
                self.checkpoint()
            raise

    def _check(self, task: Task, outcome: Outcome) -> None:
        file = self._result.ledger.files[task.number]
        # One file in the wrong units must not hide among a dataset's good ones.
        self._job.check(
            f"{file.path} ({file.dataset})",
            outcome.counts,
            lambda name: outcome.contents.get((name, NOMINAL)),
        )
        self._first_events.refuse_others(file, outcome.found)
        self._result.ledger.note_user_files(outcome.user_files)

    def _enter(self, task: Task, outcome: Outcome) -> None:
        result, written = self._result, []
        file = result.ledger.files[task.number]
        if self._folder and outcome.tables:
            name = file_name(task.number, file, outcome.finished[0][0])
            written = [self._folder.write_columns(name, outcome.tables)]
        elif outcome.tables:
            self._tables[task.number, task.start] = outcome.tables
        with uninterrupted():
            self._in_step = False
            file.finish(outcome.finished)
            file.failed = sorted([*file.failed, *outcome.failed])
            file.probe = file.probe or outcome.probe
            self.totals.add(file.dataset, outcome.contents)
            result.counts[file.dataset].update(outcome.counts)
            result.column_parts += written
            result.ledger.chunks += len(outcome.finished)
            result.ledger.note_devices([outcome.device])
            self._in_step = True
            if self._folder and outcome.finished:
                self._folder.note_progress()
