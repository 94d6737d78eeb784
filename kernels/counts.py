"""Numbers that a GPU is still counting."""

from collections.abc import Callable, Mapping
from typing import TypeAlias


class RefusedOnGpuError(Exception):
    """A GPU cannot finish the work, mostly since a check failed. The CPU then says which."""


class Later:
    """A count that can be added and subtracted at once. `get` waits for it."""

    def __init__(self, get: Callable[[], float]) -> None:
        self.get = get

    def __add__(self, other: "Count") -> "Later":
        return Later(lambda: self.get() + now(other))

    __radd__ = __add__

    def __sub__(self, other: "Count") -> "Later":
        return Later(lambda: self.get() - now(other))

    def __rsub__(self, other: "Count") -> "Later":
        return Later(lambda: now(other) - self.get())

    def __bool__(self) -> bool:
        raise TypeError("A count on a GPU is not known yet.")


Count: TypeAlias = float | Later


def now(count: Count) -> float:
    """Return the count, waiting for it if need be."""
    return count.get() if isinstance(count, Later) else count


def all_now(counts: Mapping[str, Count]) -> dict[str, float]:
    return {name: now(count) for name, count in counts.items()}
