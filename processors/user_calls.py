"""Calls of a user's functions on one chunk: as it is stored, and under each shift."""

import functools
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError, JetsieveError
from jetsieve.inputs.chunk import ChangedChunk, Chunk, as_branch, branch_of
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.events_view import Branches, is_nanoaod
from jetsieve.kernels.arrays import Array, Floats
from jetsieve.kernels.jagged import join, unpack
from jetsieve.models.fingerprint import place_of
from jetsieve.processors.user_code import UserCode

_ENTRIES_TRIED_AGAIN = 50


class UserCalls:
    """Calls each function at most once. Under a shift, only those that read what it changes.

    Attributes:
        chunk: The branches that the functions see.
        changed: Under a shift, the branches and columns that differ from the nominal ones.
    """

    def __init__(self, code: UserCode, chunk: Chunk, metadata: Mapping[str, Any]) -> None:
        self._code, self.chunk = code, chunk
        self._metadata = {
            **metadata,
            "filename": chunk.source.path,
            "entrystart": chunk.first_entry,
            "entrystop": chunk.first_entry + len(chunk),
        }
        self.changed: set[str] = set()
        self._nominal: UserCalls | None = None
        self._results: dict[str, ak.Array] = {}
        self._reads: dict[str, set[str]] = {}
        """The branches and columns that each function read, or is reading."""
        self._nano_events: ak.Array | None = None
        self._nano_reads: set[str] = set()

    def shifted(self, shift: str) -> "UserCalls":
        """Return the calls on the same events, with a shift's branches in place of the file's."""
        branches: dict[str, ak.Array] = {}
        columns: dict[str, ak.Array] = {}
        for name in self._code.shifts[shift]:
            is_stored = name in self.chunk.source.names
            before = self.chunk[name] if is_stored else self.column(name)
            (branches if is_stored else columns)[name] = self._shift(shift, name, before)
        calls = UserCalls(self._code, ChangedChunk(self.chunk, branches), self._metadata)
        calls._nominal = self
        calls._results = {UserCode.column_key(name): x for name, x in columns.items()}
        calls.changed = {*branches, *map(as_branch, columns)}
        return calls

    def with_columns(self, branches: list[str]) -> Chunk:
        """Return the chunk, with those of the user's columns that are among the `branches`."""
        wanted = [name for name in self._code.columns if as_branch(name) in branches]
        if not wanted:
            return self.chunk
        made = {as_branch(name): self.column(name) for name in wanted}
        labels = {as_branch(name): self.label(UserCode.column_key(name)) for name in wanted}
        return ChangedChunk(self.chunk, made, labels)

    def column(self, name: str) -> ak.Array:
        key = UserCode.column_key(name)
        is_new = key not in self._results
        values = self.result(key)
        if is_new and self._nominal and self.differs(key, self._nominal):
            self.changed.add(as_branch(name))
        return values

    def differs(self, key: str, other: "UserCalls") -> bool:
        """Whether there is such a function, and it gives something else in the other calls."""
        if key not in self._code.functions:
            return False
        own, theirs = self.result(key), other.result(key)
        return own is not theirs and not ak.array_equal(own, theirs, equal_nan=True)

    def mask(self, key: str) -> ak.Array:
        mask = ak.fill_none(self.result(key), False)
        flat = self._unpack(key, mask)[1]
        if flat.dtype != bool and len(flat):
            raise self._refusal(key, f"gave {flat.dtype} values", "Return True or False.")
        return mask

    def for_each_event(self, key: str, array: ak.Array) -> Array:
        return Collection(self.chunk).fit(self.label(key), *self._unpack(key, array))

    def factor(self, key: str, branch: str | None = None) -> Floats:
        """Return the factor on each event's weight that a function gives, or else a branch."""
        array = self.result(key) if branch is None else self.chunk[branch]
        factor = self.for_each_event(key, array).astype(np.float64)
        if not np.isfinite(factor).all():
            event = int(np.isfinite(factor).argmin())
            raise self._refusal(key, "is not finite", "Give a factor for every event.", event)
        return factor

    def result(self, key: str) -> ak.Array:
        """Return what a function gives, with a value or a list for each event."""
        if key not in self._results:
            self._results[key] = self._call(key) if self._is_affected(key) else self._reused(key)
        return self._results[key]

    def label(self, key: str) -> str:
        """Return the function's name in words, with where it is defined."""
        function = self._code.functions.get(key)
        while isinstance(function, functools.partial):
            function = function.func
        if function is not None and not inspect.isroutine(function):
            function = type(function).__call__
        code = getattr(function, "__code__", None)
        return f"{key} ({code.co_filename}, line {code.co_firstlineno})" if code else key

    def digest(self) -> str:
        """Return a digest of all that the functions have given."""
        state = hashlib.sha256()
        for key in sorted(self._results):
            # Single precision, since two machines may round the last bit of a function differently.
            state.update(self._unpack(key, self._results[key])[1].astype(np.float32).tobytes())
        return state.hexdigest()[:16]

    @property
    def made_nano_events(self) -> bool:
        return self._nano_events is not None

    def refuse_dependence_on_chunks(self) -> None:
        """Call the functions again on a few of the events, which must get the same values."""
        keys = [key for key in self._results if key in self._code.checked_for_chunking]
        chunk, stop = self.chunk, min(len(self.chunk), _ENTRIES_TRIED_AGAIN)
        if not keys or stop < 2:
            return
        part = Chunk(chunk.source, chunk.start + 1, chunk.start + stop, chunk.first_entry + 1)
        again = UserCalls(self._code, part, self._metadata)
        for key in keys:
            first, second = (
                self._unpack(key, x)[1].astype(float)
                for x in (self._results[key][1:stop], again.result(key))
            )
            scale = np.abs(first[np.isfinite(first)]).max(initial=0)
            if first.shape != second.shape or not np.allclose(
                first, second, 1e-4, 1e-6 * scale, True
            ):
                raise self._refusal(
                    key,
                    "gives an event other values in another chunk, so no result could be repeated",
                    "If it draws random numbers, take them from js.normal.",
                )

    def _is_affected(self, key: str) -> bool:
        if self._nominal is None:
            return True
        self._nominal.result(key)
        for name in self._code.columns:
            if as_branch(name) in self._nominal._reads[key]:
                self.column(name)
        return not self.changed.isdisjoint(self._nominal._reads[key])

    def _reused(self, key: str) -> ak.Array:
        assert self._nominal
        return self._nominal.result(key)

    def _call(self, key: str) -> ak.Array:
        if key in self._reads:
            raise InputError(f"{self.label(key)} needs its own result. Break that circle.")
        self._reads[key] = set()
        events, function = self._events_for(key), self._code.functions[key]
        try:
            # What it returns may not have been read yet.
            result = ak.Array(ak.to_layout(_as_array(function(events))).materialize())
        except (JetsieveError, MemoryError) as error:
            if isinstance(error, InputError) and not getattr(error, "is_placed", False):
                error.args = (f"In {key}{self._place(key, error)}: {error}",)
                error.is_placed = True  # type: ignore[attr-defined]
            raise
        except Exception as error:
            problem = f"{key} raised {type(error).__name__}: {error}{self._place(key, error)}"
            refusal = self.chunk.error(problem, cure="Correct it.")
            refusal.is_placed = True  # type: ignore[attr-defined]
            raise refusal from error
        if len(result) != len(self.chunk):
            raise self._refusal(key, f"gave {len(result)} values for {len(self.chunk)} events")
        if "_layout" in vars(events):
            # NanoEvents keep what they have read, so it may have used any of that.
            self._reads[key] |= self._nano_reads
        return result

    def _events_for(self, key: str) -> Any:
        """Each function gets an object of its own, so what one adds to it reaches no other."""
        source = self.chunk.source

        def get(name: str) -> ak.Array:
            if name in self._code.columns and name not in source.names:
                self._reads[key].add(as_branch(name))
                return self.column(name)
            self._reads[key].add(branch_of(name))
            return self.chunk[name]

        branches = Branches(source, len(self.chunk), self._code.columns, get, self._metadata)
        if not is_nanoaod(source):
            return branches
        from jetsieve.inputs.nano_events import Events, nano_events

        def build() -> ak.Array:
            if self._nano_events is None:
                self._nano_events = nano_events(self.chunk, self._metadata, self._nano_reads)
            return self._nano_events

        return Events.lazily(branches, build)

    def _shift(self, shift: str, name: str, before: ak.Array) -> ak.Array:
        """Return a branch's new values, with the shape and the type that it has in the file."""
        key = UserCode.shift_key(shift, name)
        (levels, old), (own_levels, new) = unpack(before, name), self._unpack(key, self.result(key))
        if len(levels) != len(own_levels) or not all(map(np.array_equal, levels, own_levels)):
            raise self._refusal(
                key, f"has not the shape of {name}", "Give a value for each of its."
            )
        with np.errstate(invalid="ignore"):
            typed = new.astype(old.dtype, copy=False)
        if (np.isfinite(old) & ~np.isfinite(new)).any():
            cure = "Fill None and NaN, as with ak.fill_none for jets without a match."
            raise self._refusal(key, "gave values that are not finite", cure)
        if old.dtype.kind != "f" and (typed != new).any():
            raise self._refusal(key, f"gave values that {old.dtype} cannot hold", "Round them.")
        array = ak.Array(typed)
        for offsets in reversed(levels):
            array = join(offsets, array)
        return array

    def _place(self, key: str, error: Exception | None = None) -> str:
        """Return the user's line that raised the error or, failing that, the function's first."""
        return (error and place_of(error)) or self.label(key).removeprefix(key)

    def _unpack(self, key: str, array: ak.Array) -> tuple[list[Any], Array]:
        try:
            return unpack(array, self.label(key))
        except InputError as error:
            raise self.chunk.error(str(error).rstrip("."), cure="Correct it.") from None

    def _refusal(
        self, key: str, problem: str, cure: str = "Correct it.", event: int | None = None
    ) -> InputError:
        return self.chunk.error(f"{key} {problem}{self._place(key)}", event, cure)


def _as_array(result: Any) -> ak.Array:
    if result is None or np.isscalar(result):
        raise TypeError(f"it returned {result!r}, and not a value for each event")
    return ak.Array(result)
