"""A chunk as coffea's NanoEvents, whatever container it comes from."""

import warnings
import weakref
from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory, PFNanoAODSchema
from coffea.nanoevents.mapping.base import BaseSourceMapping
from coffea.nanoevents.methods.base import NanoEventsArray
from coffea.nanoevents.util import quote, tuple_to_key

from jetsieve.inputs.chunk import Chunk, missing_branch
from jetsieve.inputs.events_view import Branches
from jetsieve.inputs.sources.base import BranchType, Source, without_garbage_collection
from jetsieve.kernels.jagged import join, unpack

_schemas: weakref.WeakKeyDictionary[Source, Any] = weakref.WeakKeyDictionary()


class Events(NanoEventsArray):  # type: ignore[misc]
    """NanoEvents that also take flat names, as in `events.Jet_pt`.

    Building them takes a tenth of a second for a full NanoAOD, so that waits until a function
    asks for more than a flat name.
    """

    @classmethod
    def lazily(cls, branches: Branches, build: Callable[[], ak.Array]) -> "Events":
        events = object.__new__(cls)
        events.__dict__.update(_branches=branches, _build=build)
        return events

    @property
    def metadata(self) -> dict[str, Any]:
        own = vars(self).get("_branches")
        return dict(self.attrs["@metadata"] if own is None else own.metadata)

    def __len__(self) -> int:
        own = vars(self).get("_branches")
        return int(super().__len__() if own is None else len(own))

    def __contains__(self, name: object) -> bool:
        return name in vars(self).get("_branches", ()) or name in self.fields

    def __getitem__(self, key: Any) -> Any:
        found = self._flat(key) if isinstance(key, str) else None
        return super().__getitem__(key) if found is None else found

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            found = self._flat(name)
            return super().__getattr__(name) if found is None else found
        if name.startswith("__") or "_build" not in vars(self):
            raise AttributeError(name)
        self.__dict__.update(vars(self.__dict__.pop("_build")()))
        return getattr(self, name)

    def _flat(self, name: str) -> ak.Array | None:
        """Return the branch of that name, or None if it is a field of the NanoEvents."""
        own = vars(self).get("_branches")
        if own is not None and name in own:
            return own[name]
        if name in self.fields:
            return None
        # These events are a selection, and no longer the chunk's.
        collection, _, field = name.partition("_")
        if collection in self.fields and field in self.layout[collection].fields:
            return self[collection][field]
        if name.startswith("n") and name[1:] in self.fields:
            return ak.num(self[name[1:]])
        if own is not None:
            raise missing_branch(own.source, name)
        return None


@without_garbage_collection()
def nano_events(chunk: Chunk, metadata: dict[str, Any], read: set[str]) -> ak.Array:
    """Return NanoEvents that read from the chunk when asked, and note in `read` what they did."""
    if chunk.source not in _schemas:
        _schemas[chunk.source] = _schema_of(chunk.source)
    schema, types, counted = _schemas[chunk.source]
    mapping = _ChunkMapping(chunk, types, counted, read)
    partition = tuple_to_key(("chunk", "Events", f"0-{len(chunk)}"))
    events = NanoEventsFactory(schema, mapping, partition, mode="virtual").events()
    events.attrs["@metadata"] = metadata
    return events


def _schema_of(source: Source) -> tuple[Any, dict[str, BranchType], dict[str, str]]:
    """Return the schema, its branches' types, and for each counter a branch that it counts."""
    # coffea gives these two characters a meaning of its own.
    types = {k: x for k, x in source.branch_types().items() if not {",", "!"} & set(k)}
    counted = {}
    for name, kind in list(types.items()):
        counter = f"n{name.partition('_')[0]}"
        # Only a TTree needs counters, but coffea finds the collections by them.
        if kind.is_list and counter not in types:
            types[counter], counted[counter] = BranchType(np.dtype(np.int64), False), name

    class Schema(PFNanoAODSchema if "PFCands_pt" in types else NanoAODSchema):  # type: ignore[misc]
        warn_missing_crossrefs = error_missing_event_ids = False

        @classmethod
        def behavior(cls) -> dict[Any, Any]:
            return {**super().behavior(), ("*", "NanoEvents"): Events}

    form: dict[str, Any] = {
        "class": "RecordArray",
        "fields": list(types),
        "contents": [_form(name, kind) for name, kind in types.items()],
        "parameters": {"metadata": {}},
        "form_key": None,
    }
    with warnings.catch_warnings():
        # It warns of each branch that a slimmed file lacks.
        warnings.simplefilter("ignore", RuntimeWarning)
        return Schema(form), types, counted


def _form(name: str, kind: BranchType) -> dict[str, Any]:
    """A branch in the terms of coffea's schemas."""
    key, about = f"{name},!load", {"__doc__": name}
    numbers = {"class": "NumpyArray", "primitive": kind.dtype.name, "parameters": about}
    if not kind.is_list:
        return numbers | {"form_key": quote(key)}
    content = numbers | {"form_key": quote(f"{key},!content")}
    lists = {"class": "ListOffsetArray", "offsets": "i64", "parameters": dict(about)}
    return lists | {"content": content, "form_key": quote(key)}


class _ChunkMapping(BaseSourceMapping):  # type: ignore[misc]
    """Serves coffea the chunk's branches, so that each is read once and shifts reach it."""

    def __init__(
        self, chunk: Chunk, types: dict[str, BranchType], counted: dict[str, str], read: set[str]
    ) -> None:
        super().__init__(None, 0, len(chunk), virtual=True)
        self._chunk, self._types, self._counted, self._read = chunk, types, counted, read
        self.preload_column_source("chunk", "Events", None)

    def key_root(self) -> str:
        return "jetsieve:"

    @classmethod
    def _extract_base_form(cls, source: Any) -> None:
        """The schema has its form already."""

    def get_column_handle(self, _source: None, name: str, _allow_missing: bool) -> str:
        return name

    def extract_column(self, name: str, *_: Any, **__: Any) -> ak.Array:
        branch = self._counted.get(name, name)
        self._read.add(branch)
        if name in self._counted:
            return ak.num(self._chunk[branch])
        levels, flat = unpack(self._chunk[name], name)
        numbers = ak.Array(flat.astype(self._types[name].dtype, copy=False))
        return join(levels[0], numbers) if levels else numbers

    def __len__(self) -> int:
        return len(self._chunk)

    def __iter__(self) -> Any:
        return iter(self._types)
