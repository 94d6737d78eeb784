"""From a resolved study to an empty result, and to the tasks that are left."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from jetsieve.execution.resolving import Study, resolve_study
from jetsieve.execution.result import Result
from jetsieve.execution.settings import USUAL_CHUNK_SIZE, PlanSettings
from jetsieve.execution.tasks import Task
from jetsieve.execution.totals import InMemory
from jetsieve.execution.workers import Workers
from jetsieve.inputs.fileset import Dataset
from jetsieve.processors.job import Job

_TASK_ENTRIES = 1_000_000
_TASK_CHUNKS = 50
"""A task is what a lost worker loses, so it is kept to seconds."""


@dataclass
class Plan:
    """A study in which everything is settled, and nothing is summed yet."""

    result: Result
    """Its ledger says what is to be done."""
    study: Study

    def task(self, number: int, start: int, stop: int) -> Task:
        file, record = self.result.ledger.files[number], self.study.records[number]
        assert record, "only a file with entries has tasks"
        bare = replace(file, planned=[], finished=[], failed=[])
        sought = self.study.first_events.sought_in(file)
        return Task(number, bare, record, self.study.shared_columns, start, stop, sought)

    def entries_left(self) -> int:
        return sum(stop - start for file in self.result.ledger.files for start, stop in file.gaps())

    def chunks_left(self, chunk_size: int) -> int:
        gaps = (gap for file in self.result.ledger.files for gap in file.gaps())
        return sum(math.ceil((stop - start) / chunk_size) for start, stop in gaps)

    def tasks_left(
        self, chunk_size: int, threads: int, most: int = _TASK_ENTRIES
    ) -> Iterator[Task]:
        """Tasks of up to `most` entries, as long as may be while every thread gets several."""
        # One thread has no load to balance, and a long task can read many chunks as one. Whoever
        # asks for small chunks wants to see progress in small steps.
        fewest_tasks = 1 if threads == 1 and chunk_size >= USUAL_CHUNK_SIZE else 4 * threads
        chunks = min(
            self.chunks_left(chunk_size) // fewest_tasks,
            min(most, _TASK_ENTRIES) // chunk_size,
            _TASK_CHUNKS,
        )
        entries = chunk_size * max(chunks, 1)
        for number, file in enumerate(self.result.ledger.files):
            for first, last in file.gaps():
                for start in range(first, last, entries):
                    yield self.task(number, start, min(start + entries, last))


def make_plan(
    job: Job[Any], datasets: dict[str, Dataset], settings: PlanSettings, workers: Workers
) -> Plan:
    study = resolve_study(job, datasets, settings, workers)
    shared = study.shared_columns
    # A model of format 1 knows its files by a shorter identity, with which today's begins.
    fitted = tuple(job.fitted_on(shared))
    result = Result(
        job=job.job,
        settings=job.describe(shared),
        binnings=job.binnings(shared),
        sums=InMemory({}),
        counts={name: Counter() for name in datasets},
        metadata={name: dataset.metadata for name, dataset in datasets.items()},
        inputs={name: record.inputs for name, record in study.datasets.items()},
        ledger=study.ledger,
        luminosity=settings.luminosity,
        fitted_on=[x.path for x in study.ledger.files if x.identity.startswith(fitted)],
        origin=job.origin(list(study.datasets.values())),
        maps=job.maps(shared),
    )
    return Plan(result, study)
