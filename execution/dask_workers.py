"""Tasks on any Dask cluster. Dask schedules them, and the driver takes each as it completes."""

import itertools
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from jetsieve.errors import InputError, JetsieveError
from jetsieve.execution.result import versions
from jetsieve.execution.workers import Answer, Item
from jetsieve.processors.base import Processor

_COMPARED = ("jetsieve", "awkward", "uproot")
"""Another version of these could read or compute other numbers."""


class _Delivery(WorkerPlugin):  # type: ignore[misc]
    """Dask sends a plugin to each worker once, also to those that join later."""

    def __init__(self, processor: Processor) -> None:
        self.processor = processor
        self.versions = {name: versions()[name] for name in _COMPARED}


def _call(
    delivery: str, function: Callable[[Processor, Item], Answer], item: Item
) -> Answer | JetsieveError:
    """Our own errors come back as values, or every worker would log them with a traceback."""
    worker = get_worker()
    plugin = worker.plugins[delivery]
    try:
        _compare(worker.address, {name: versions()[name] for name in _COMPARED}, plugin.versions)
        return function(plugin.processor, item)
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


class DaskWorkers:
    def __init__(
        self, client: Client, delivery: str, watch: Callable[[], None] | None, expected: int
    ) -> None:
        self._client, self._delivery, self._watch, self._expected = (
            client,
            delivery,
            watch,
            expected,
        )

    @property
    def threads(self) -> int:
        return max(sum(self._client.nthreads().values()), self._expected, 1)

    def map(
        self, function: Callable[[Processor, Item], Answer], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Answer]]:
        items, finished = iter(items), queue.SimpleQueue[Any]()
        running: dict[Any, Item] = {}
        window, next_look, fetcher = 0, 0.0, ThreadPoolExecutor(1)
        try:
            while True:
                if time.monotonic() > next_look:
                    self._look()
                    # Enough to keep all busy and to let a cluster grow, and few enough for flat
                    # memory.
                    window, next_look = 3 * self.threads + 4, time.monotonic() + 1
                for item in itertools.islice(items, max(window - len(running), 0)):
                    future = self._client.submit(_call, self._delivery, function, item, pure=False)
                    running[future] = item
                    future.add_done_callback(finished.put)
                if not running:
                    return
                with suppress(queue.Empty):
                    future = finished.get(timeout=1)
                    if future.status in ("lost", "pending"):
                        # Its worker died holding the answer, and Dask computes it again.
                        future.add_done_callback(finished.put)
                        continue
                    answer = self._fetch(future, fetcher)
                    future.release()
                    yield running.pop(future), answer
        finally:
            with suppress(Exception):
                self._client.cancel(list(running))
            fetcher.shutdown(wait=False)

    def _look(self) -> None:
        if self._client.status != "running":
            raise JetsieveError("The connection to the Dask scheduler was lost.")
        if self._watch:
            self._watch()

    def _fetch(self, future: Any, fetcher: ThreadPoolExecutor) -> Any:
        if future.cancelled():
            raise JetsieveError(
                "Dask cancelled a task: its scheduler was closed, restarted or lost."
            )
        # The worker may die during the fetch, and only the watch can replace it or give up.
        fetching = fetcher.submit(future.result)
        while not wait([fetching], timeout=1).done:
            self._look()
        try:
            answer = fetching.result()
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
    client: Client, processor: Processor, watch: Callable[[], None] | None = None, expected: int = 0
) -> Iterator[DaskWorkers]:
    """Deliver the processor for the length of a run.

    `watch` is called each second, and may raise.
    """

    def installed() -> dict[str, str | None]:
        # Nested, so that it travels by value to a worker that may have no jetsieve.
        from importlib.metadata import distributions

        return {
            name: next((d.version for d in distributions(name=name)), None) for name in _COMPARED
        }

    delivery, name = _Delivery(processor), f"jetsieve-{uuid.uuid4().hex}"
    for address, found in client.run(installed).items():
        _compare(address, found, delivery.versions)
    client.register_plugin(delivery, name=name)
    try:
        yield DaskWorkers(client, name, watch, expected)
    finally:
        with suppress(Exception):
            client.unregister_worker_plugin(name)
