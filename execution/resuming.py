"""Take over the work of an earlier try, but only if this run would have done it alike."""

import functools
import logging
from collections import Counter
from pathlib import Path

from jetsieve.execution.columns import ColumnFile
from jetsieve.execution.ledger import FileRecord, without
from jetsieve.execution.merging import differences
from jetsieve.execution.plan import Plan
from jetsieve.execution.result import Result
from jetsieve.execution.settings import PlanSettings
from jetsieve.execution.tasks import digest_file, probe_again
from jetsieve.execution.workers import Workers
from jetsieve.processors.study import require_same_inputs

logger = logging.getLogger(__name__)
_PROBES = 3
"""Files of each dataset on which the user's functions are tried again."""


def _key(file: FileRecord) -> tuple[str, str, str | None]:
    return file.dataset, file.path, file.tree


def reason_against(
    earlier: Result, is_finished: bool, plan: Plan, settings: PlanSettings, workers: Workers
) -> str | None:
    """Return why the earlier work cannot be reused, in words that follow "holds"; or None."""
    result = plan.result
    if unlike := differences(earlier, result):
        return f"a run with another {' and '.join(unlike)}"
    planned = {_key(file): file for file in result.ledger.files}
    if is_finished and earlier.complete:
        if planned.keys() != set(map(_key, earlier.ledger.files)):
            return "the result of other files"
        if (earlier.metadata, earlier.luminosity) != (result.metadata, result.luminosity):
            return "a result with other cross-sections or another luminosity"
    for old in earlier.ledger.files:
        new = planned.get(_key(old))
        if not old.finished or (new and new.error):
            continue
        if new and (old.identity, old.stamp) != (new.identity, new.stamp):
            return f"work on {old.path}, which has changed since"
        if new is None or any(without(old.finished, new.planned)):
            return f"work on {old.path} that this run does not ask for"
        if old.is_simulation != new.is_simulation:
            return (
                f"work in which {old.dataset} was {'' if old.is_simulation else 'not '}simulation"
            )
    for name in earlier.inputs.keys() & result.inputs.keys():
        require_same_inputs(
            name, ("the earlier run", earlier.inputs[name]), ("this run", result.inputs[name])
        )
    return _changed_behaviour(earlier, plan, settings, workers)


def _changed_behaviour(
    earlier: Result, plan: Plan, settings: PlanSettings, workers: Workers
) -> str | None:
    """The digests of the user's code are equal, but they cannot see everything."""
    for path, digest in workers.map(digest_file, earlier.ledger.user_files):
        if digest != earlier.ledger.user_files[path]:
            return f"a run whose functions read {path}, which has changed since"
    files = plan.result.ledger.files
    numbers = {_key(file): number for number, file in enumerate(files) if not file.error}
    tasks, expected, probed = [], {}, Counter[str]()
    for old in earlier.ledger.files:
        if old.probe and _key(old) in numbers and probed[old.dataset] < _PROBES:
            probed[old.dataset] += 1
            tasks.append(plan.task(numbers[_key(old)], old.probe.start, old.probe.stop))
            expected[tasks[-1].number] = old.probe.digest
    for task, digest in workers.map(functools.partial(probe_again, settings=settings), tasks):
        if digest not in (None, expected[task.number]):
            return f"a run whose selection or variations gave other values for {task.file.path}"
    return None


def adopt(earlier: Result, sums: dict[str, Path], result: Result) -> dict[str, Path]:
    """Enter the earlier work in the planned `result`, and return the files of its sums."""
    for part in earlier.column_parts:
        if isinstance(part, ColumnFile):
            part.verify()
    planned = {_key(file): file for file in result.ledger.files}
    for old in earlier.ledger.files:
        if not old.finished:
            continue
        new = planned[_key(old)]
        if new.error:
            # What was summed before the file went away still counts.
            failed = [(start, stop, new.error) for start, stop in old.gaps()]
            vars(new).update(vars(old), failed=failed, planned=old.finished)
        else:
            new.finish(old.finished)
            new.probe = old.probe
    for name in result.counts.keys() & earlier.counts.keys():
        result.counts[name] = earlier.counts[name]
    result.inputs = {k: x for k, x in earlier.inputs.items() if k in result.counts} | result.inputs
    result.ledger.chunks, result.ledger.user_files = (
        earlier.ledger.chunks,
        earlier.ledger.user_files,
    )
    result.column_parts = earlier.column_parts
    result.ledger.note_devices(earlier.ledger.devices)
    logger.info("Carrying on from %d finished chunks", result.ledger.chunks)
    return {name: path for name, path in sums.items() if name in result.counts}
