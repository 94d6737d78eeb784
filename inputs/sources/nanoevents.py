"""NanoEvents, as a coffea processor gets them: `Jet_pt` is `events.Jet.pt`."""

from collections.abc import Sequence

import awkward as ak

from jetsieve.inputs.sources.base import Source


class NanoEventsSource(Source):
    container = "NanoEvents"

    def __init__(self, events: ak.Array, path: str) -> None:
        self.path, self.entries, self.identity = path, len(events), ""
        self._events = events
        self._fields: dict[str, tuple[str, ...]] = {}
        for name in events.fields:
            members = events.layout[name].fields
            self._fields[name] = (name,)
            for member in members:
                # The last two undo the renaming by PHYSLITESchema.
                for prefix in (f"{name}_", f"{name}.", f"{name}AuxDyn.", f"Analysis{name}AuxDyn."):
                    self._fields[prefix + member] = name, member
        self.names = self._fields

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        # numba cannot take virtual arrays, and only the branches asked for may be read.
        return {
            name: ak.materialize(self._events[self._fields[name]])[start:stop] for name in names
        }
