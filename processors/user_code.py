"""The selections and weights that users bring as Python functions."""

import hashlib
import inspect
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from dask.tokenize import tokenize

from jetsieve.errors import InputError, JetsieveError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection, unpack
from jetsieve.kernels.compile import Array

Function = Callable[[Chunk], Any]


@dataclass(frozen=True)
class UserCode:
    """Each function takes the chunk's branches, as in `lambda events: events.Jet_jetId >= 2`."""

    select_events: Function | None = None
    select_jets: Function | None = None
    variations: Mapping[str, str | Function] = field(default_factory=dict)
    """Factors on the nominal weight: a branch's name, or a function."""
    source: str = ""

    @classmethod
    def gather(cls, path: str | None, **given: Any) -> "UserCode":
        """Combine what the Python file at `path` defines with what was `given` directly."""
        defined: dict[str, Any] = {}
        if path:
            try:
                names = runpy.run_path(path)
                defined = {name: names[name] for name in given if name in names}
            except Exception as error:
                raise InputError(f"Cannot run {path}: {type(error).__name__}: {error}") from error
            if not defined:
                raise InputError(f"{path} must define at least one of {', '.join(given)}.")
        variations = {**defined.pop("variations", {}), **given.pop("variations")}
        if "nominal" in variations:
            raise InputError("A variation cannot be called 'nominal'. Choose another name.")
        functions = defined | {name: function for name, function in given.items() if function}
        source = hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else ""
        return cls(**functions, variations=variations, source=source)

    def fingerprint(self) -> dict[str, Any]:
        """Changes when a function does, or the values that it captures, or the file it is in."""

        def of(function: Any) -> Any:
            if not callable(function):
                return function
            module = getattr(inspect.getmodule(function), "__file__", None)
            # A function that can be imported is pickled by its name alone.
            imported = module and function.__module__ != "__main__"
            return tokenize(function, Path(module).read_bytes() if module and imported else None)

        return {
            "select_events": of(self.select_events),
            "select_jets": of(self.select_jets),
            "variations": {name: of(factor) for name, factor in self.variations.items()},
            "file": self.source,
        }

    def event_mask(self, chunk: Chunk) -> Array:
        if self.select_events is None:
            return np.ones(len(chunk), bool)
        mask = _call(self.select_events, chunk, "select_events", boolean=True)
        return Collection(chunk).fit("select_events", *unpack(mask, "select_events"))

    def jet_mask(self, chunk: Chunk, events: Array) -> Any:
        """The mask over the file's jets or, if that is all there is, over its events, or None."""
        if self.select_jets is None:
            return None if events.all() else events
        return _call(self.select_jets, chunk, "select_jets", boolean=True) & events

    def factors(self, chunk: Chunk) -> list[Array]:
        factors = []
        for name, factor in self.variations.items():
            label = f"the variation {name}"
            array = _call(factor, chunk, label) if callable(factor) else chunk[factor]
            factors.append(Collection(chunk).fit(label, *unpack(array, label)))
            if (broken := ~np.isfinite(factors[-1])).any():
                raise chunk.error(
                    f"{label} is not finite", int(broken.argmax()), "Give a factor for every event."
                )
        return factors


def _call(function: Function, chunk: Chunk, name: str, boolean: bool = False) -> ak.Array:
    try:
        result = ak.Array(function(chunk))
    except JetsieveError:
        raise
    except Exception as error:
        raise chunk.error(
            f"{name} raised {type(error).__name__}: {error}", cure="Correct it."
        ) from error
    if len(result) != len(chunk):
        raise chunk.error(
            f"{name} gave {len(result)} values for {len(chunk)} events", cure="Correct it."
        )
    if boolean:
        result = ak.fill_none(result, False)
        if (flat := unpack(result, name)[1]).dtype != bool and len(flat):
            raise chunk.error(f"{name} gave {flat.dtype} values", cure="Return True or False.")
    return result
