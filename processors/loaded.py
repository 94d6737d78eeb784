"""The first stage: a chunk's branches, and what the user's functions make of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import awkward as ak
import numpy as np

from jetsieve.inputs.chunk import Chunk, branch_of, is_users_column
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.events import read_event_columns
from jetsieve.inputs.lumi_mask import LumiMask
from jetsieve.kernels.arrays import Array, Floats, Mask
from jetsieve.kernels.device import Device
from jetsieve.kernels.jagged import unpack
from jetsieve.processors.study import DatasetRecord
from jetsieve.processors.sums import Weights
from jetsieve.processors.user_calls import UserCalls
from jetsieve.processors.user_code import UserCode


@dataclass(frozen=True)
class Loaded:
    """A chunk with all of its branches read. Nothing after this touches the file."""

    chunk: Chunk
    """With the user's columns and, under a shift, its branches."""
    record: DatasetRecord
    calls: UserCalls
    events: dict[str, Array]
    """The columns with one value an event. `weight` is always there, with the user's factor."""
    selected: Mask
    """The events that pass the user's selection and the luminosity mask."""
    jet_mask: ak.Array | Mask | None
    """The selection over the file's jets or, if that is all there is, over its events."""
    counts: Mapping[str, float]
    factors: Floats | None = None
    """(events, variations) on the nominal weight, if there are any variations."""
    shift: int | None = None
    """Under a shift, its position among the variations and shifts."""
    shifted: Sequence["Loaded"] = ()
    """The same chunk under each shift."""
    given_record: DatasetRecord | None = None
    """The record that it was loaded with, if `record` has other columns."""
    files_read: set[str] = field(default_factory=set)
    """By the user's functions."""

    def changes(self, branches: Iterable[str]) -> bool:
        """Whether any of the branches differs from the nominal one."""
        return not self.calls.changed.isdisjoint(map(branch_of, branches))

    def selects_otherwise(self, nominal: "Loaded") -> bool:
        """Whether the user's selections give another answer than for the nominal."""
        return any(
            self.calls.differs(key, nominal.calls) for key in ("select_events", "select_jets")
        )

    def weights(self, device: Device) -> Weights:
        """Return each event's weight."""
        nominal: Floats = device.put(self.events["weight"])
        if self.factors is None:
            return Weights(nominal, shift=self.shift)
        return Weights(nominal, device.put(self.factors), device.arange(len(self.chunk)))

    def upload(self, gpu: Device, branches: Sequence[str]) -> None:
        """Have all that the job reads go up together, and not as each step first asks for it."""
        arrays = [*self.events.values(), self.selected]
        if self.factors is not None:
            arrays.append(self.factors)
        for name in branches:
            levels, flat = self.chunk.unpacked(name)
            arrays += [*levels, flat]
        for array in arrays:
            gpu.put(array)
        for loaded in self.shifted:
            loaded.upload(gpu, branches)


def load_chunk(
    chunk: Chunk, record: DatasetRecord, branches: list[str], user: UserCode, mask: LumiMask | None
) -> Loaded:
    """Read the `branches`, once for the nominal and all shifts."""
    chunk.load(name for name in branches if not is_users_column(name))
    with user.running() as files_read:
        calls = UserCalls(user, chunk, record.users_metadata)
        nominal = _load(calls, record, branches, user, mask)
        if record.is_simulation:
            factors = [calls.factor(user.variation_key(k), x) for k, x in user.variations.items()]
            shifted = [
                replace(_load(calls.shifted(name), record, branches, user, mask), shift=position)
                for position, name in enumerate(user.shifts, len(factors))
            ]
        else:
            # Collision data is the same under every variation.
            factors, shifted = [np.ones(len(chunk))] * (len(user.variations) + len(user.shifts)), []
        if chunk.first_entry == 0:
            calls.refuse_dependence_on_chunks()
    return replace(
        nominal,
        factors=np.stack(factors, axis=1) if factors else None,
        shifted=shifted,
        files_read=files_read - {chunk.source.path},
    )


def _load(
    calls: UserCalls,
    record: DatasetRecord,
    branches: list[str],
    user: UserCode,
    mask: LumiMask | None,
) -> Loaded:
    chunk = calls.with_columns(branches)
    events = read_event_columns(chunk, record.layout)
    # Scale factors change the yield, so the normalisation is from before them.
    counts = {"events_read": len(chunk), "sum_weights": float(events["weight"].sum())}
    if "weight" in user.functions and record.is_simulation:
        events["weight"] = events["weight"] * calls.factor("weight")

    selected = np.ones(len(chunk), bool)
    if "select_events" in user.functions:
        selected = calls.for_each_event("select_events", calls.mask("select_events")).astype(bool)
    if mask and not record.is_simulation:
        counts["events_in_listed_runs"] = int(mask.has_run(events["run"]).sum())
        selected = selected & mask.passes(events["run"], events["luminosity_block"])
    counts["events_selected"] = int(selected.sum())

    jet_mask = None if selected.all() else selected
    if "select_jets" in user.functions:
        jet_mask, label = calls.mask("select_jets"), calls.label("select_jets")
        jets = Collection(chunk, next(iter(record.columns.values())).branch[0])
        jets.require_fitting(label, unpack(jet_mask, label)[0])
        jet_mask = jet_mask & selected
    return Loaded(chunk, record, calls, events, selected, jet_mask, counts)
