"""Which large-radius jets enter the decorrelation study, and as which class."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.inputs.class_labels import OTHER
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.jet_table import read_table
from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import Device, count, first_true, length, total
from jetsieve.kernels.jagged import compact, parents, unpack
from jetsieve.models.taggers.table import usable_rows
from jetsieve.processors.decorrelation_histograms import BACKGROUND, CLASSES, SIGNAL, STEPS
from jetsieve.processors.decorrelation_settings import JetTableSettings
from jetsieve.processors.loaded import Loaded
from jetsieve.processors.study import DatasetRecord


@dataclass(frozen=True)
class SelectedJets:
    """Each array has an entry for each selected jet."""

    columns: dict[str, Any]
    event: Integers
    """Its event in the chunk."""
    position: Integers
    """Its position among that event's jets in the file."""
    jet_class: Integers
    """An index into `CLASSES`."""
    weight: Floats
    """The jet's own, which multiplies its event's."""
    counts: dict[str, Count]
    """Of the jets that were read, left out and kept."""
    rows: Integers
    """Its position in `table`."""
    table: dict[str, Any]
    """The columns of all jets, selected or not."""
    kept: Mask
    """Which of those were selected."""
    dropped_padding: bool
    failed_step: Integers
    """For all jets: of one that was left out, this is the index into `STEPS` of the reason."""
    all_events: Integers
    all_weights: Floats


def select_jets(
    loaded: Loaded, settings: JetTableSettings, needed: Iterable[str], device: Device
) -> SelectedJets:
    """Apply the cuts, and leave out jets that lack one of the `needed` columns."""
    record = loaded.record
    jets, table = read_table(loaded.chunk, record.layout, record.columns, device)
    pt, mass = table[settings.pt], table[settings.mass]
    far = (pt > 10 * settings.pt_range[1]) | ((pt > 0) & (pt < 0.02 * settings.pt_range[0]))
    counts = {"jets_read": length(pt), "jets_in_other_units": count(far)}
    weight = table["weight"] if "weight" in table else np.ones_like(pt, float)
    if (row := first_true(~np.isfinite(weight))) is not None:
        problem = "a jet's weight is missing or not finite"
        raise loaded.chunk.error(problem, jets.event_of(row), "Repair or remove it.")
    if "weight" not in record.layout.events and not jets.levels:
        # Each row of a flat table is an event.
        counts["sum_weights"] = total(weight)

    keep = np.ones_like(pt, bool)
    left_out = usable_rows(table, [settings.pt, settings.mass], keep)

    failed_step = np.zeros_like(pt, np.int64)

    def begin(step: str) -> None:
        """A jet keeps the number of the last step that it reached."""
        nonlocal failed_step
        failed_step = np.where(keep, STEPS.index(step), failed_step)

    def cut(step: str, passing: Mask | None) -> None:
        nonlocal keep
        left_out[step] = 0
        if passing is not None:
            begin(step)
            left_out[step] = count(keep & ~passing)
            keep &= passing

    cut("user_selection", _users_mask(loaded, jets))
    cut("pt", (pt > settings.pt_range[0]) & (pt < settings.pt_range[1]))
    cut("eta", np.abs(table["eta"]) < settings.max_eta if "eta" in table else None)
    cut("mass", (mass > settings.mass_range[0]) & (mass < settings.mass_range[1]))
    # Every tagger is judged on the same jets.
    begin("inputs")
    left_out |= usable_rows(table, needed, keep)
    label = table.get(settings.label_column) if uses_label(settings, record) else None
    if label is not None:
        cut("other_label", label != OTHER if settings.maps_labels else None)
        _check_labels(label, keep, jets)
        if record.role == "signal":
            cut("label", label == 1)

    _, rows = compact(keep)
    if record.role is None and label is not None:
        jet_class = np.where(label.take(rows) == 1, SIGNAL, BACKGROUND)
    else:
        jet_class = np.full_like(rows, CLASSES.index(record.role or "unlabelled"))
    counts |= {f"jets_left_out_{reason}": lost for reason, lost in left_out.items()}
    for number, name in enumerate(CLASSES):
        counts[f"jets_{name}"] = count(jet_class == number)
    all_events = parents(jets.offsets, pt) if jets.levels else device.arange(len(pt))
    events = all_events.take(rows)
    return SelectedJets(
        columns={name: column.take(rows) for name, column in table.items()},
        event=events,
        position=rows - jets.offsets.take(events) if jets.levels else np.zeros_like(rows),
        jet_class=jet_class,
        weight=weight.take(rows),
        counts=counts,
        rows=rows,
        table=table,
        kept=keep,
        dropped_padding=jets.stored_rows is not None,
        failed_step=failed_step,
        all_events=all_events,
        all_weights=weight,
    )


def uses_label(settings: JetTableSettings, record: DatasetRecord) -> bool:
    """Labels class simulation where datasets do not. In signal, only a label that was asked for."""
    if record.role is None:
        return record.is_simulation
    return record.role == "signal" and settings.label_selects_signal


def _users_mask(loaded: Loaded, jets: Collection) -> Mask | None:
    mask = loaded.jet_mask
    if mask is None:
        return None
    passing: Mask = jets.fit("the selection", *unpack(ak.Array(mask), "the selection"))
    return passing.astype(bool, copy=False)


def _check_labels(label: Array, selected: Mask, jets: Collection) -> None:
    if (row := first_true(selected & (label != 0) & (label != 1))) is not None:
        cure = "Use 1 for signal and 0 for background, or name the classes with --signal-labels."
        raise jets.chunk.error(f"a jet has the label {label[row]:g}", jets.event_of(row), cure)
