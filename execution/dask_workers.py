"""Tasks on any Dask cluster. Dask schedules them, and the driver takes each as it completes."""

import itertools
import logging
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from jetsieve.errors import InputError, JetsieveError
from jetsieve.execution.pickling import from_bytes, naming_missing_modules, to_bytes
from jetsieve.execution.result import versions
from jetsieve.execution.workers import Answer, Item
from jetsieve.processors.reader import Reader

logger = logging.getLogger(__name__)
T = TypeVar("T")

_COMPARED = ("jetsieve", "awkward", "uproot")
"""Another version of these could read or compute other numbers."""
_FIRST_REMINDER, _LATER_REMINDERS = 3.0, 60.0
"""Seconds of waiting before we say what for, and before we say it again."""
_unpickling = threading.Lock()


class _Delivery(WorkerPlugin):  # type: ignore[misc]
    """Dask sends a plugin to each worker once, also to those that join later.

    The processor travels as bytes. If Dask unpickled it, a module that a worker lacks would give
    tracebacks, and end each worker that joins.
    """

    def __init__(self, processor: Reader) -> None:
        self.versions = {name: versions()[name] for name in _COMPARED}
        self._pickled = to_bytes(processor)
        self._processor: Reader | None = None

    def processor(self, position: str) -> Reader:
        with _unpickling:
            if self._processor is None:
                self._processor = from_bytes(self._pickled, position)
            return self._processor


def _call(delivery: str, task: bytes) -> Any:
    """Our own errors come back as values, or every worker would log them with a traceback."""
    worker = get_worker()
    plugin, position = worker.plugins[delivery], f"The worker at {worker.address}"
    try:
        _compare(worker.address, {name: versions()[name] for name in _COMPARED}, plugin.versions)
        function, item = from_bytes(task, position)
        with naming_missing_modules(position):
            return function(plugin.processor(position), item)
    except JetsieveError as error:
        return error


def _compare(address: str, found: dict[str, str | None], expected: dict[str, str]) -> None:
    for name, wanted in expected.items():
        if found[name] != wanted:
            has = f"{name} {found[name]}" if found[name] else f"no {name}"
            raise InputError(
                f"The worker at {address} has {has}, and this process has {wanted}. "
                "Install the same version on both."
            )


class _Reminder:
    """Says what we wait for: after a few seconds, and then now and again."""

    def __init__(self, message: str) -> None:
        self._message = message
        self.restart()

    def restart(self) -> None:
        self._began = time.monotonic()
        self._due = self._began + _FIRST_REMINDER

    def remind(self) -> None:
        now = time.monotonic()
        if now >= self._due:
            logger.warning("%s (%.0f s so far)", self._message, now - self._began)
            self._due = now + _LATER_REMINDERS


def _in_background(call: Callable[[], T], each_second: Callable[[], None]) -> T:
    """Return `call()`. Meanwhile `each_second` is called, and may raise."""
    thread = ThreadPoolExecutor(1)
    try:
        running = thread.submit(call)
        while not wait([running], timeout=1).done:
            each_second()
        return running.result()
    finally:
        thread.shutdown(wait=False)


class DaskWorkers:
    """The `Workers` of a Dask client. `dask_workers` makes them."""

    def __init__(
        self, client: Client, delivery: str, watch: Callable[[], None] | None, expected: int
    ) -> None:
        self._client = client
        self._delivery = delivery
        self._watch = watch
        self._expected = expected
        if expected:
            cure = f"Waiting for the {expected} that were asked for to start."
        else:
            cure = "Waiting for one to join: start workers, or scale the cluster up."
        self._no_workers = _Reminder(
            f"The Dask scheduler at {client.scheduler.address} has no workers. {cure}"
        )

    @property
    def threads(self) -> int:
        return max(self._threads_present(), self._expected, 1)

    def map(
        self, function: Callable[[Any, Item], Answer], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Answer]]:
        items = iter(items)
        finished = queue.SimpleQueue[Any]()
        running: dict[Any, Item] = {}
        window, next_look = 0, 0.0
        try:
            while True:
                if time.monotonic() > next_look:
                    self._look()
                    # Enough to keep all busy and to let a cluster grow, and few enough for flat
                    # memory.
                    window = 3 * self.threads + 4
                    next_look = time.monotonic() + 1
                for item in itertools.islice(items, max(window - len(running), 0)):
                    task = to_bytes((function, item))
                    future = self._client.submit(_call, self._delivery, task, pure=False)
                    running[future] = item
                    future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=1)
                except queue.Empty:
                    continue
                if future.status in ("lost", "pending"):
                    # Its worker died holding the answer, and Dask computes it again.
                    future.add_done_callback(finished.put)
                    continue
                answer = self._fetch(future)
                future.release()
                yield running.pop(future), answer
        finally:
            with suppress(Exception):
                self._client.cancel(list(running))

    def _threads_present(self) -> int:
        return int(sum(self._client.nthreads().values()))

    def _look(self) -> None:
        if self._client.status != "running":
            raise JetsieveError("The connection to the Dask scheduler was lost.")
        if self._watch:
            self._watch()
        # This is no error: a cluster that adapts starts empty, and batch jobs wait in a queue.
        if self._threads_present():
            self._no_workers.restart()
        else:
            self._no_workers.remind()

    def _fetch(self, future: Any) -> Any:
        if future.cancelled():
            raise JetsieveError(
                "Dask cancelled a task: its scheduler was closed, restarted or lost."
            )
        try:
            # The worker may die during the fetch, and only the watch can replace it or give up.
            answer = _in_background(future.result, self._look)
        except KilledWorker as error:
            raise JetsieveError(
                f"A task ended {error.allowed_failures + 1} workers in a row, most likely by using "
                "too much memory. Lower --chunk-size, or give the workers more."
            ) from None
        if isinstance(answer, JetsieveError):
            raise answer
        return answer


@contextmanager
def dask_workers(
    client: Client, processor: Reader, watch: Callable[[], None] | None = None, expected: int = 0
) -> Iterator[DaskWorkers]:
    """Deliver the processor to a cluster's workers, for the length of the block.

    Args:
        client: Of the cluster. It may have no workers yet.
        processor: What each task gets as its first argument.
        watch: Called each second while tasks run. It may raise, which ends the run.
        expected: How many workers have been asked for, if we know.
    """
    if client.scheduler is None:
        raise InputError("The Dask client is not connected to a scheduler. Make a new one.")
    delivery, name = _Delivery(processor), f"jetsieve-{uuid.uuid4().hex}"

    def installed() -> dict[str, str | None]:
        # Nested, so that it travels by value to a worker that may have no jetsieve.
        from importlib.metadata import distributions

        return {
            name: next((d.version for d in distributions(name=name)), None) for name in _COMPARED
        }

    def deliver() -> None:
        for address, found in client.run(installed).items():
            _compare(address, found, delivery.versions)
        client.register_plugin(delivery, name=name)

    # Both calls wait for every worker, so one that is frozen holds them up.
    slow = _Reminder(
        f"Waiting for the Dask scheduler at {client.scheduler.address} and all of its workers to "
        "answer. If this lasts, restart those that do not."
    )
    _in_background(deliver, slow.remind)
    try:
        yield DaskWorkers(client, name, watch, expected)
    finally:
        with suppress(Exception):
            client.unregister_worker_plugin(name)
