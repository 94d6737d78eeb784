"""NanoEvents, as a coffea processor gets them: `Jet_pt` is `events.Jet.pt`."""

import re
from collections.abc import Sequence

import awkward as ak

from jetsieve.inputs.sources.base import BranchType, Source


class NanoEventsSource(Source):
    container = "NanoEvents"

    def __init__(self, events: ak.Array, path: str) -> None:
        self.path, self.entries, self.identity = path, len(events), ""
        self._events = events
        self._fields: dict[str, tuple[str, ...]] = {}
        self._counters: dict[str, str] = {}
        for name in events.fields:
            members = events.layout[name].fields
            if not members:
                self._fields[name] = (name,)
            for member in members:
                # The last two undo the renaming by PHYSLITESchema.
                for prefix in (f"{name}_", f"{name}.", f"{name}AuxDyn.", f"Analysis{name}AuxDyn."):
                    self._fields[prefix + member] = name, member
            if members and events.layout[name].is_list:
                self._counters.setdefault(f"n{name}", name)
        self.names = self._fields.keys() | self._counters.keys()

    def branch_types(self) -> dict[str, BranchType]:
        types, form = {}, self._events.layout.form
        for name in form.fields:
            own = form.content(name)
            if not own.fields:
                types[name] = BranchType.of(own)
                continue
            records = own.content if own.is_list else own
            for member in records.fields:
                kind = BranchType.of(records.content(member))
                # coffea derives the global indices, and will again.
                if kind and not kind.is_list and not re.search(r"Idx\d?G$", member):
                    types[f"{name}_{member}"] = kind._replace(is_list=own.is_list)
        return {name: kind for name, kind in types.items() if kind}

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        return {name: self._branch(name)[start:stop] for name in names}

    def _branch(self, name: str) -> ak.Array:
        if name not in self._fields:
            return ak.materialize(ak.num(self._events[self._counters[name]]))
        # numba cannot take virtual arrays, and only the branches asked for may be read.
        return ak.materialize(self._events[self._fields[name]])
