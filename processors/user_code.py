"""The selections and weights that users bring as Python functions."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError, JetsieveError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection
from jetsieve.kernels.arrays import Floats, Mask
from jetsieve.kernels.jagged import unpack
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.fingerprint import digest, noting_files_read
from jetsieve.processors.selection_file import SelectionFile

Function = Callable[[Chunk], Any]
_SELECTIONS = ("select_events", "select_jets")


@dataclass(frozen=True)
class UserOutput:
    """What the user's functions gave for one chunk."""

    events: Mask
    jets: ak.Array | None
    """Over the file's jets."""
    factors: Floats | None
    """(events, variations) on the nominal weight, if there are any variations."""
    files_read: set[str]

    def digest(self) -> str:
        jets = None if self.jets is None else unpack(self.jets, "select_jets")[1]
        # Single precision, since two machines may round the last bit of a function differently.
        factors = None if self.factors is None else self.factors.astype(np.float32)
        parts = (x.tobytes() for x in (self.events, jets, factors) if x is not None)
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


class UserCode:
    """Each function takes the chunk's branches, as in `lambda events: events.Jet_jetId >= 2`.

    Args:
        path: a Python file that defines some of the following.
        select_events: gives a mask over events.
        select_jets: gives a mask over the file's jets.
        variations: factors on the nominal weight, each a branch's name or a function.
    """

    def __init__(
        self,
        path: str | None,
        select_events: Function | None,
        select_jets: Function | None,
        variations: Mapping[str, str | Function] | None,
    ) -> None:
        self._file = SelectionFile.run(path, (*_SELECTIONS, "variations")) if path else None
        defined = self._file.defined if self._file else {}
        given = {"select_events": select_events, "select_jets": select_jets}
        self._selections: dict[str, Function] = _joined(path, defined, given)
        self._selections.pop("variations", None)
        for name, function in self._selections.items():
            if not callable(function):
                raise InputError(f"{name} must be a function of the events, not {function!r}.")
        self.variations: dict[str, str | Function] = _joined(
            path, _checked(defined.get("variations", {})), _checked(variations or {})
        )

    @property
    def has_functions(self) -> bool:
        return bool(self._selections) or any(map(callable, self.variations.values()))

    @property
    def branches(self) -> list[str]:
        """Those that variations name."""
        return [factor for factor in self.variations.values() if isinstance(factor, str)]

    def describe(self) -> dict[str, Any]:
        """Digests, which change with a function, its helpers or the values that it reaches."""
        functions = self._selections
        return {
            **{
                name: digest(functions[name]) if name in functions else None for name in _SELECTIONS
            },
            "variations": {
                name: factor if isinstance(factor, str) else digest(factor)
                for name, factor in self.variations.items()
            },
            "file": digest(self._file.digests) if self._file else "",
        }

    def selection_digest(self) -> str | None:
        """Of the selections alone; None if there are none."""
        return digest(sorted(self._selections.items())) if self._selections else None

    def apply(self, chunk: Chunk, is_simulation: bool) -> UserOutput:
        """Call the functions. Collision data has no weights to vary, so its factors are 1."""
        events, jets, factors, read = np.ones(len(chunk), bool), None, None, set[str]()
        with (
            self._file.importable() if self._file else nullcontext(),
            noting_files_read(read) if self.has_functions else nullcontext(),
        ):
            if "select_events" in self._selections:
                mask = self._mask("select_events", chunk)
                events = Collection(chunk).fit("select_events", *unpack(mask, "select_events"))
            if "select_jets" in self._selections:
                jets = self._mask("select_jets", chunk)
            if self.variations and is_simulation:
                factors = self._factors(chunk)
            elif self.variations:
                factors = np.ones((len(chunk), len(self.variations)))
        return UserOutput(events.astype(bool), jets, factors, read - {chunk.source.path})

    def _mask(self, name: str, chunk: Chunk) -> ak.Array:
        mask = ak.fill_none(_call(self._selections[name], chunk, name), False)
        flat = unpack(mask, name)[1]
        if flat.dtype != bool and len(flat):
            raise chunk.error(f"{name} gave {flat.dtype} values", cure="Return True or False.")
        return mask

    def _factors(self, chunk: Chunk) -> Floats:
        factors, events = np.empty((len(self.variations), len(chunk))), Collection(chunk)
        for row, (name, factor) in zip(factors, self.variations.items(), strict=True):
            label = f"the variation {name}"
            array = chunk[factor] if isinstance(factor, str) else _call(factor, chunk, label)
            row[:] = events.fit(label, *unpack(array, label))
            if not np.isfinite(row).all():
                event = int(np.isfinite(row).argmin())
                raise chunk.error(f"{label} is not finite", event, "Give a factor for every event.")
        return np.ascontiguousarray(factors.T)


def _joined(
    path: str | None, defined: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    joined = {name: value for name, value in defined.items() if value is not None}
    for name, value in given.items():
        if value is not None:
            if name in joined:
                raise InputError(f"{name} is given, and {path} defines it too. Keep one.")
            joined[name] = value
    return joined


def _checked(variations: Any) -> Mapping[str, str | Function]:
    if not isinstance(variations, Mapping):
        raise InputError("variations must be a dict, from each name to a branch or a function.")
    for name, factor in variations.items():
        if not isinstance(name, str) or name == NOMINAL:
            raise InputError(f"A variation cannot be called {name!r}. Choose another name.")
        if not isinstance(factor, str) and not callable(factor):
            raise InputError(f"The variation {name} must be a branch's name or a function.")
    return variations


def _call(function: Function, chunk: Chunk, name: str) -> ak.Array:
    try:
        result = ak.Array(function(chunk))
    except (JetsieveError, MemoryError):
        raise
    except Exception as error:
        problem = f"{name} raised {type(error).__name__}: {error}"
        raise chunk.error(problem, cure="Correct it.") from error
    if len(result) != len(chunk):
        problem = f"{name} gave {len(result)} values for {len(chunk)} events"
        raise chunk.error(problem, cure="Correct it.")
    return result
