"""Where tasks run: in this process, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from jetsieve.processors.reader import Reader

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Workers(Protocol):
    @property
    def threads(self) -> int:
        """How many tasks are expected to run at once."""

    def map(
        self, function: Callable[[Any, Item], Answer], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Answer]]:
        """Yield each item with `function(processor, item)`, once, in any order."""


class InProcess:
    threads = 1

    def __init__(self, processor: Reader) -> None:
        self._processor = processor

    def map(
        self, function: Callable[[Any, Item], Answer], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Answer]]:
        return ((item, function(self._processor, item)) for item in items)
