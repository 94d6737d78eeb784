"""A file together with its friends: trees or files that hold further branches of its entries."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.files import split_tree
from jetsieve.inputs.sources.base import BranchType, Source
from jetsieve.inputs.sources.opening import container_of

_EVENT_NUMBERS = ("run", "luminosityBlock", "event")


def friend_of(pattern: str, path: str, dataset: str) -> str:
    """Return the friend of an input, as `file` or `file:Tree`.

    Args:
        pattern: A folder that `export --format friend` wrote; a tree in the input itself; or a
            path in which {folder}, {name}, {stem} and {dataset} stand for the input's.
        path: The input.
        dataset: Its dataset.
    """
    folder, _, name = path.rpartition("/")
    if Path(pattern).is_dir():
        exported = exported_path(Path(pattern), path, dataset)
        return str((exported if exported.parent.is_dir() else Path(pattern, name)).absolute())
    parts = {"folder": folder, "name": name, "stem": PurePosixPath(name).stem, "dataset": dataset}
    text = pattern
    for key, part in parts.items():
        text = text.replace(f"{{{key}}}", part)
    if container_of(split_tree(text)[0]):
        return text if "://" in text else str(Path(text).expanduser().absolute())
    if text == pattern and container_of(path) in ("root", "hdf5"):
        return f"{path}:{pattern}"
    raise InputError(
        f"The friend {pattern} is no folder, file or tree. Give a path such as 'friends/{{name}}'."
    )


def exported_path(folder: Path, path: str, dataset: str) -> Path:
    """Return where the friend that we write of an input belongs."""
    stem = PurePosixPath(path.partition("?")[0]).stem
    return folder / dataset.replace("/", "_").lstrip(".") / f"{stem}.root"


def _is_counter(name: str, source: Source) -> bool:
    """Whether it is like `nJet`, which a friend with branches of the jets must have too."""
    return name.startswith("n") and any(x.startswith(f"{name[1:]}_") for x in source.names)


class _Names(Collection[str]):
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def __contains__(self, name: object) -> bool:
        return any(name in source.names for source in self._sources)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for source in self._sources for name in source.names))

    def __len__(self) -> int:
        return len(list(iter(self)))


class WithFriends(Source):
    def __init__(self, main: Source, friends: Sequence[Source]) -> None:
        self._main, self._friends = main, friends
        self.path, self.container, self.entries = main.path, main.container, main.entries
        self.shuffled, self.timeout = main.shuffled, main.timeout
        self.identity = "&".join(source.identity for source in (main, *friends))
        self.names = _Names([main, *friends])
        self._verified: set[tuple[int, int, int]] = set()
        for friend in friends:
            if friend.entries != main.entries:
                raise InputError(
                    f"The friend {friend.path} has {friend.entries} entries, and {main.path} has "
                    f"{main.entries}. A friend must match its file entry for entry."
                )

    def refuse_repeated(self, name: str) -> None:
        holders = self._holders(name)
        if len(holders) > 1 and name not in _EVENT_NUMBERS and not _is_counter(name, holders[0]):
            raise InputError(
                f"Both {holders[0].path} and its friend {holders[1].path} have a branch {name}. "
                "Rename it in the friend."
            )
        for source in holders[:1]:
            source.refuse_repeated(name)

    def _holders(self, name: str) -> list[Source]:
        return [source for source in (self._main, *self._friends) if name in source.names]

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        arrays: dict[str, ak.Array] = {}
        for source in (self._main, *self._friends):
            if own := [name for name in names if self._holders(name)[0] is source]:
                arrays |= source.read(own, start, stop)
                if source is not self._main:
                    self._require_same_events(source, start, stop)
        return arrays

    def _require_same_events(self, friend: Source, start: int, stop: int) -> None:
        shared = [x for x in _EVENT_NUMBERS if x in friend.names and x in self._main.names]
        if not shared or (id(friend), start, stop) in self._verified:
            return
        own, theirs = (source.read(shared, start, stop) for source in (self._main, friend))
        for name in shared:
            differs = own[name].to_numpy() != theirs[name].to_numpy()
            if differs.any():
                raise InputError(
                    f"At entry {start + int(np.argmax(differs))}, the friend {friend.path} has "
                    f"another {name} than {self.path}. Give each file its own friend."
                )
        self._verified.add((id(friend), start, stop))

    def branch_types(self) -> dict[str, BranchType]:
        sources = reversed((self._main, *self._friends))
        return {name: kind for source in sources for name, kind in source.branch_types().items()}

    def generated(self) -> tuple[int, float] | None:
        return self._main.generated()

    def close(self) -> None:
        for source in (self._main, *self._friends):
            source.close()
