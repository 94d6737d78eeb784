"""The selections, columns, weights and shifts that users bring as Python functions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, TypedDict, Unpack

from jetsieve.errors import InputError
from jetsieve.models.fingerprint import digest, noting_files_read
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.selection_file import SelectionFile

Function = Callable[[Any], Any]
"""Takes a chunk's `events`."""
_SELECTIONS = ("select_events", "select_jets")


class Analysis(TypedDict, total=False):
    """What a `--selection` file may define. The processors take the same names."""

    select_events: Function | None
    select_jets: Function | None
    weight: Function | None
    columns: Mapping[str, Function] | None
    variations: Mapping[str, str | Function] | None
    shifts: Mapping[str, Mapping[str, Function]] | None


NAMES = tuple(Analysis.__annotations__)
FOR_TRAINING = (*_SELECTIONS, "weight", "columns")


class UserCode:
    """A user's functions, from a file and from arguments.

    Attributes:
        functions: All of them, by the words in which messages name them.
        columns: The names of the user's columns.
        variations: For each, the branch that holds its factors, or None if a function does.
        shifts: For each, the branches and columns that it replaces.
    """

    def __init__(self, path: str | None, **given: Unpack[Analysis]) -> None:
        self._file = SelectionFile.run(path, NAMES) if path else None
        self._given = {name: value for name, value in given.items() if value is not None}
        self._gather()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._file:
            self._file = self._file.on_this_machine(NAMES)
            self._gather()

    @staticmethod
    def column_key(name: str) -> str:
        return f"the column {name}"

    @staticmethod
    def variation_key(name: str) -> str:
        return f"the variation {name}"

    @staticmethod
    def shift_key(shift: str, branch: str) -> str:
        return f"the shift {shift} of {branch}"

    def _gather(self) -> None:
        single = {name: self._one(name) for name in (*_SELECTIONS, "weight")}
        self.functions: dict[str, Function] = {k: x for k, x in single.items() if x is not None}
        columns, variations, shifts = map(self._by_name, ("columns", "variations", "shifts"))
        self.functions |= {self.column_key(name): x for name, x in columns.items()}
        for shift, branches in shifts.items():
            if not isinstance(branches, Mapping) or not branches:
                raise InputError(
                    f"The shift {shift} must be a dict from branches to functions, such as "
                    "{'Jet_pt': lambda events: 1.03 * events.Jet_pt}."
                )
            self.functions |= {self.shift_key(shift, name): x for name, x in branches.items()}
        for key, function in self.functions.items():
            if not callable(function):
                raise InputError(f"{key} must be a function of the events, not {function!r}.")
        self.checked_for_chunking = set(self.functions) - set(_SELECTIONS)

        for name, factor in variations.items():
            if callable(factor):
                self.functions[self.variation_key(name)] = factor
            elif not isinstance(factor, str):
                raise InputError(f"The variation {name} must be a branch's name or a function.")
        for name in (*variations, *shifts):
            if name == NOMINAL or (name in variations and name in shifts):
                raise InputError(f"A variation cannot be called {name!r}. Choose another name.")
        self.columns = tuple(columns)
        self.variations = {k: None if callable(x) else x for k, x in variations.items()}
        self.shifts = {name: tuple(branches) for name, branches in shifts.items()}

    def _one(self, name: str) -> Any:
        defined = self._file.defined.get(name) if self._file else None
        if defined is not None and name in self._given:
            raise self._given_twice(name)
        return self._given.get(name, defined)

    def _by_name(self, kind: str) -> dict[str, Any]:
        joined: dict[str, Any] = {}
        for part in (self._file.defined.get(kind) if self._file else None, self._given.get(kind)):
            if part is None:
                continue
            if not isinstance(part, Mapping) or not all(isinstance(name, str) for name in part):
                raise InputError(f"{kind} must be a dict with a name for each, not {part!r}.")
            if both := joined.keys() & part.keys():
                raise self._given_twice(min(both))
            joined |= part
        return joined

    def _given_twice(self, name: str) -> InputError:
        assert self._file
        return InputError(f"{name} is given, and {self._file.path} defines it too. Keep one.")

    def for_training(self) -> None:
        """Drop the variations and the shifts, which a fit has no use for."""
        self.variations, self.shifts = {}, {}

    @property
    def has_functions(self) -> bool:
        return bool(self.functions)

    @property
    def branches(self) -> list[str]:
        """Those that variations and shifts name."""
        shifted = (name for names in self.shifts.values() for name in names)
        factors = filter(None, self.variations.values())
        return [*factors, *(name for name in shifted if name not in self.columns)]

    def describe(self) -> dict[str, Any]:
        """Digests, which change with a function, its helpers or the values that it reaches."""
        digests = {key: digest(function) for key, function in self.functions.items()}
        described: dict[str, Any] = {name: digests.pop(name, None) for name in _SELECTIONS}
        described["variations"] = {
            name: branch or digests.pop(self.variation_key(name))
            for name, branch in self.variations.items()
        }
        return described | digests | {"file": digest(self._file.digests) if self._file else ""}

    def column_digests(self) -> dict[str, str]:
        return {name: digest(self.functions[self.column_key(name)]) for name in self.columns}

    def selection_digest(self) -> str | None:
        """Of the selections alone; None if there are none."""
        own = sorted((key, x) for key, x in self.functions.items() if key in _SELECTIONS)
        return digest(own) if own else None

    @contextmanager
    def running(self) -> Iterator[set[str]]:
        """The context in which to call the functions. It yields the files that they then read."""
        read: set[str] = set()
        with (
            self._file.at_home() if self._file else nullcontext(),
            noting_files_read(read) if self.has_functions else nullcontext(),
        ):
            yield read
        if self._file:
            read -= {path for path in read if self._file.carries(path)}
