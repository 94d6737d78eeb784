"""What a layout needs of a container: branches by name."""

import abc
import gc
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from jetsieve.errors import InputError, JetsieveError, ReadError
from jetsieve.inputs.sources.causes import why_unreadable


class BranchType(NamedTuple):
    """Of a branch with a number, or a list of numbers, for each entry."""

    dtype: np.dtype[Any]
    is_list: bool

    @classmethod
    def of(cls, form: ak.forms.Form) -> "BranchType | None":
        """Return None for any other branch."""
        kind, depth = form.type, 0
        while isinstance(kind, ak.types.ListType | ak.types.OptionType):
            kind, depth = kind.content, depth + isinstance(kind, ak.types.ListType)
        if depth > 1 or not isinstance(kind, ak.types.NumpyType) or kind.parameter("__array__"):
            return None
        return cls(np.dtype(kind.primitive), depth == 1)


class Source(abc.ABC):
    path: str
    container: str
    """The format, in words."""
    names: Collection[str]
    entries: int
    identity: str
    """The same for a copy of the file, and different for other contents."""
    shuffled: bool = False
    """The jets of one event are not stored together."""
    repeated: Mapping[str, Sequence[str]] = {}
    """The names that several branches share, each with the paths of those branches."""
    timeout: float | None = None
    """Seconds that a server may stall."""

    def refuse_repeated(self, name: str) -> None:
        """Refuse a name that does not say which branch is meant."""
        if name not in self.repeated:
            return
        paths = self.repeated[name]
        if len(set(paths)) == len(paths):
            cure = f"Name the one that you mean by its path: {' or '.join(paths)}."
        else:
            cure = "Nothing tells them apart: write the file again with different names."
        raise InputError(f"{self.path} has {len(paths)} branches called {name}. {cure}")

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        """Return the named branches for the entries from `start` up to `stop`."""
        for name in names:
            self.refuse_repeated(name)
        with reading(self.path, self.timeout):
            arrays = self._read(names, start, stop)
            for name, array in arrays.items():
                if len(array) != stop - start:
                    raise ValueError(
                        f"{name} has {len(array)} of the {stop - start} entries asked for"
                    )
        return arrays

    @abc.abstractmethod
    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]: ...

    def branch_types(self) -> dict[str, BranchType]:
        """Return the type of each plain branch, without reading any entry."""
        empty = self.read([name for name in self.names if name not in self.repeated], 0, 0)
        types = {name: BranchType.of(array.layout.form) for name, array in empty.items()}
        return {name: kind for name, kind in types.items() if kind}

    def tree_with(self, branches: Sequence[str]) -> str | None:
        """Return another tree of the file that has one of the `branches`, and could be a friend."""
        return None

    def generated(self) -> tuple[int, float] | None:
        """The number of events and their weight sum before any skim, if the file says."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of the file."""


@contextmanager
def reading(path: str, timeout: float | None = None) -> Iterator[None]:
    """Report what a reader library raises as a `ReadError`. Damaged bytes can raise anything."""
    try:
        yield
    except (JetsieveError, MemoryError):
        raise
    except Exception as error:
        raise ReadError(why_unreadable(path, error, timeout)) from error


def descend(array: ak.Array, name: str) -> ak.Array:
    """Follow a dotted name, such as `jets.tracks.z`, into nested records."""
    if name in array.fields:
        return array[name]
    first, _, rest = name.partition(".")
    return descend(array[first], rest)


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For describing a thousand branches. That makes a million objects and frees none of them, so
    Python's searches for cycles would double its time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
