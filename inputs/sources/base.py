"""What a layout needs of a container: branches by name."""

import abc
import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import awkward as ak
import fsspec

from jetsieve.errors import JetsieveError, ReadError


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

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        """Return the named branches for the entries from `start` up to `stop`."""
        with reading(self.path):
            arrays = self._read(names, start, stop)
            for name, array in arrays.items():
                if len(array) != stop - start:
                    raise ValueError(
                        f"{name} has {len(array)} of the {stop - start} entries asked for"
                    )
        return arrays

    @abc.abstractmethod
    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]: ...

    def generated(self) -> tuple[int, float] | None:
        """The number of events and their weight sum before any skim, if the file says."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of the file."""


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report what a reader library raises as a `ReadError`. Damaged bytes can raise anything."""
    try:
        yield
    except (JetsieveError, MemoryError):
        raise
    except Exception as error:
        # Further paragraphs are the library's advice to programmers.
        reason = " ".join(str(error).partition("\n\n")[0].split())[:300]
        raise ReadError(
            f"Cannot read {path} ({type(error).__name__}: {reason}). It may be missing, "
            "truncated or damaged: check it, or copy it again."
        ) from error


def open_binary(path: str) -> Any:
    """Open a path or URL. Unlike `fsspec.open`, this takes brackets in a name as they are."""
    filesystem, name = fsspec.url_to_fs(path)
    return filesystem.open(name, "rb")


def sampled_identity(file: Any) -> str:
    """Hash the size and both ends of an open file whose format has no identifier of its own."""
    size, edge = file.seek(0, 2), 1 << 16
    state = hashlib.sha256(str(size).encode())
    for position in (max(size - edge, 0), 0):
        file.seek(position)
        state.update(file.read(edge))
    file.seek(0)
    return state.hexdigest()[:32]


def descend(array: ak.Array, name: str) -> ak.Array:
    """Follow a dotted name, such as `jets.tracks.z`, into nested records."""
    if name in array.fields:
        return array[name]
    first, _, rest = name.partition(".")
    return descend(array[first], rest)
