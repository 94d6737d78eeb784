"""Consecutive entries of one file, with their branches read on demand."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping, Sequence

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.four_vectors import member_of_four_vector
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.text_numbers import WHY_NOT_NUMBERS
from jetsieve.kernels.arrays import Array, Integers
from jetsieve.kernels.jagged import unpack

_SELECTOR = re.compile(r"(.+)\[(\w{1,40})\]", re.ASCII)


def branch_of(name: str) -> str:
    """Strip the selector from `weights[0]` (an element) or `links[m_persIndex]` (a member)."""
    match = _SELECTOR.fullmatch(name)
    return match[1] if match else name


def as_branch(column: str) -> str:
    """Return the name under which a layout and a chunk know one of the user's columns."""
    return f"{column}()"


def is_users_column(branch: str) -> bool:
    return branch.endswith("()")


class MissingBranchError(InputError, AttributeError):
    """It is also what `hasattr(events, "genWeight")` expects."""


class Chunk:
    """`chunk["Jet_pt"]` is a branch as stored, in the file's own units."""

    def __init__(
        self,
        source: Source,
        start: int = 0,
        stop: int | None = None,
        first_entry: int | None = None,
    ) -> None:
        self.source, self.start = source, start
        self.stop = source.entries if stop is None else stop
        self.first_entry = start if first_entry is None else first_entry
        """Where the chunk begins in its file. NanoEvents are themselves a part of one."""
        self._branches: dict[str, ak.Array] = {}
        self._unpacked: dict[str, tuple[list[Integers], Array]] = {}
        self._scanned: dict[str, tuple[float, bool]] = {}
        self._offsets: list[Integers] = []

    def __len__(self) -> int:
        return self.stop - self.start

    def __contains__(self, name: str) -> bool:
        return branch_of(name) in self.source.names

    def __getitem__(self, name: str) -> ak.Array:
        array, match = self._branch(branch_of(name)), _SELECTOR.fullmatch(name)
        if match is None:
            return array
        if match[2] in array.fields:
            return array[match[2]]
        if array.fields and (member := member_of_four_vector(array, match[2])) is not None:
            return member
        if not match[2].isdigit() or array.ndim < 2 or array.fields:
            raise self.error(f"{match[1]} is {array.type.content}, and has no [{match[2]}]")
        if ak.all(ak.num(array, axis=-1) > int(match[2])):
            return array[..., int(match[2])]
        element = ak.firsts(array[..., int(match[2]) :], axis=-1)
        return ak.fill_none(element, np.nan)

    def _branch(self, name: str) -> ak.Array:
        # `load` strips a selector, and the name may itself end in brackets, as `Jet.Tau[5]` does.
        self.load([f"{name}[0]"])
        return self._branches[name]

    def label(self, name: str) -> str:
        """Return what messages call a branch."""
        return name

    def load(self, names: Iterable[str]) -> None:
        """Read several branches in one request."""
        new = [name for name in names if branch_of(name) not in self._branches]
        require_branches(self.source, new)
        if branches := list(dict.fromkeys(map(branch_of, new))):
            self._branches |= self.source.read(branches, self.start, self.stop)

    def unpacked(self, name: str) -> tuple[list[Integers], Array]:
        """Return a branch's offsets for each level of lists, and the numbers inside."""
        if name not in self._unpacked:
            array = self[name]
            if problem := array.layout.parameter(WHY_NOT_NUMBERS):
                raise InputError(problem)
            try:
                levels, flat = unpack(array, self.label(name))
            except InputError as error:
                cure = "Check the file and the layout."
                if "string" in str(array.type) or "bytes" in str(array.type):
                    cure = "If that is a label, say which are signal with --signal-labels."
                elif member_of_four_vector(array, "pt") is not None:
                    cure = f"For a four-vector, write {name}[pt], or 'p4: {name}' in the layout."
                raise self.error(str(error).rstrip("."), cure=cure) from None
            self._unpacked[name] = [self._shared(level) for level in levels], flat
        return self._unpacked[name]

    def least(self, name: str) -> float:
        """Return a branch's lowest number. It is found on the host, so no GPU is waited for."""
        return self._scan(name)[0]

    def has_nan(self, name: str) -> bool:
        return self._scan(name)[1]

    def _scan(self, name: str) -> tuple[float, bool]:
        if name not in self._scanned:
            flat = self.unpacked(name)[1]
            least = float(flat.min()) if len(flat) else math.inf
            has_nan = math.isnan(least)
            self._scanned[name] = float(np.fmin.reduce(flat)) if has_nan else least, has_nan
        return self._scanned[name]

    def _shared(self, offsets: Integers) -> Integers:
        """A collection's branches get one array of offsets, which then goes to a GPU once."""
        for known in self._offsets:
            if known[-1] == offsets[-1] and np.array_equal(known, offsets):
                return known
        self._offsets.append(offsets)
        return offsets

    def bytes_read(self) -> int:
        return sum(array.nbytes for array in self._branches.values())

    def halves(self) -> tuple["Chunk", "Chunk"]:
        half = len(self) // 2
        return (
            Chunk(self.source, self.start, self.start + half, self.first_entry),
            Chunk(self.source, self.start + half, self.stop, self.first_entry + half),
        )

    def error(
        self, problem: str, event: int | None = None, cure: str = "Check the file and the layout."
    ) -> InputError:
        where = "" if event is None else f", entry {self.first_entry + event}"
        return InputError(f"{self.source.path}{where}: {problem}. {cure}")


class ChangedChunk(Chunk):
    """The same entries with some branches replaced or added. The others are still read once."""

    def __init__(
        self, stored: Chunk, arrays: Mapping[str, ak.Array], labels: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(stored.source, stored.start, stored.stop, stored.first_entry)
        self._stored, self._branches, self._labels = stored, dict(arrays), labels or {}
        self._offsets = stored._offsets

    def _branch(self, name: str) -> ak.Array:
        return self._branches[name] if name in self._branches else self._stored._branch(name)

    def label(self, name: str) -> str:
        return self._labels.get(name, name)

    def load(self, names: Iterable[str]) -> None:
        self._stored.load(name for name in names if branch_of(name) not in self._branches)

    def unpacked(self, name: str) -> tuple[list[Integers], Array]:
        is_own = branch_of(name) in self._branches
        return super().unpacked(name) if is_own else self._stored.unpacked(name)

    def _scan(self, name: str) -> tuple[float, bool]:
        is_own = branch_of(name) in self._branches
        return super()._scan(name) if is_own else self._stored._scan(name)

    def bytes_read(self) -> int:
        return super().bytes_read() + self._stored.bytes_read()


def require_branches(source: Source, names: Iterable[str]) -> None:
    """Refuse a source that lacks a branch. The user's own columns are no branches of it."""
    for name in map(branch_of, names):
        source.refuse_repeated(name)
        if name not in source.names and not is_users_column(name):
            raise missing_branch(source, name)


def missing_branch(source: Source, name: str) -> MissingBranchError:
    """Return the error for a branch that the source lacks, with what may have been meant."""
    return MissingBranchError(f"{source.path} has no branch {name}. {how_to_find(source, [name])}")


def how_to_find(source: Source, spellings: Sequence[str]) -> str:
    """Return advice on a branch that the source has in none of its `spellings`."""
    if tree := source.tree_with(spellings):
        return f"Its tree {tree} has it: add --friends {tree}."
    close = difflib.get_close_matches(spellings[0], source.names, 3, 0.7)
    hint = f"Among its branches are {', '.join(close)}. " if close else ""
    return (
        f"{hint}Use a file that has it, or describe your own branches with --layout FILE. A "
        "formula goes under `columns` in a --selection file."
    )
