"""Which large-radius jets enter the decorrelation study, and as which class."""

from collections.abc import Iterable
from dataclasses import dataclass

import awkward as ak
import numpy as np

from jetsieve.inputs.columns import Collection, unpack
from jetsieve.inputs.jet_table import read_table
from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.jagged import parents
from jetsieve.models.taggers.table import usable_rows
from jetsieve.processors.decorrelation_histograms import BACKGROUND, CLASSES, SIGNAL
from jetsieve.processors.decorrelation_settings import JetTableSettings
from jetsieve.processors.reader import Loaded


@dataclass(frozen=True)
class SelectedJets:
    """Each array has an entry for each selected jet."""

    columns: dict[str, Array]
    event: Integers
    """Its event in the chunk."""
    position: Integers
    """Its place among that event's jets in the file."""
    jet_class: Integers
    """An index into `CLASSES`."""
    weight: Floats
    """The jet's own, which multiplies its event's."""
    counts: dict[str, float]
    """Of the jets that were read, left out and kept."""


def select_jets(loaded: Loaded, settings: JetTableSettings, needed: Iterable[str]) -> SelectedJets:
    """Apply the cuts, and leave out jets that lack one of the `needed` columns."""
    record = loaded.record
    jets, table = read_table(loaded.chunk, record.layout, record.columns)
    pt, mass = table[settings.pt], table[settings.mass]
    far = (pt > 10 * settings.pt_range[1]) | ((pt > 0) & (pt < 0.02 * settings.pt_range[0]))
    counts: dict[str, float] = {"jets_read": len(jets), "jets_in_other_units": int(far.sum())}
    weight = table["weight"] if "weight" in table else np.ones(len(jets))
    if not np.isfinite(weight).all():
        event = jets.event_of(int(np.isfinite(weight).argmin()))
        problem = "a jet's weight is missing or not finite"
        raise loaded.chunk.error(problem, event, "Repair or remove it.")
    if "weight" not in record.layout.events and not jets.levels:
        # Each row of a flat table is an event.
        counts["sum_weights"] = float(weight.sum())

    keep = np.ones(len(jets), bool)
    left_out = usable_rows(table, [settings.pt, settings.mass], keep)

    def cut(reason: str, passing: Mask | None) -> None:
        before = np.count_nonzero(keep)
        if passing is not None:
            keep[:] &= passing
        left_out[reason] = int(before - np.count_nonzero(keep))

    cut("user_selection", _users_mask(loaded, jets))
    cut("pt", (pt > settings.pt_range[0]) & (pt < settings.pt_range[1]))
    cut("eta", np.abs(table["eta"]) < settings.max_eta if "eta" in table else None)
    cut("mass", (mass > settings.mass_range[0]) & (mass < settings.mass_range[1]))
    # Every tagger is judged on the same jets.
    left_out |= usable_rows(table, needed, keep)
    label = table.get(settings.label_column) if record.role in (None, "signal") else None
    if label is not None and uses_label(settings, record.role):
        _check_labels(label, keep, jets)
        if record.role == "signal":
            cut("label", label == 1)

    rows = np.flatnonzero(keep)
    if record.role is None and label is not None:
        jet_class = np.where(label.take(rows) == 1, SIGNAL, BACKGROUND)
    else:
        jet_class = np.full(len(rows), CLASSES.index(record.role or "unlabelled"))
    counts |= {f"jets_left_out_{reason}": count for reason, count in left_out.items()}
    for number, name in enumerate(CLASSES):
        counts[f"jets_{name}"] = int(np.count_nonzero(jet_class == number))
    events = parents(jets.offsets).take(rows) if jets.levels else rows
    return SelectedJets(
        columns={name: column[rows] for name, column in table.items()},
        event=events,
        position=rows - jets.offsets.take(events),
        jet_class=jet_class,
        weight=weight.take(rows),
        counts=counts,
    )


def uses_label(settings: JetTableSettings, role: str | None) -> bool:
    """Labels decide where datasets do not. In signal datasets, only a label that was asked for."""
    return role is None or (role == "signal" and settings.label_selects_signal)


def _users_mask(loaded: Loaded, jets: Collection) -> Mask | None:
    mask = loaded.jet_mask
    if mask is None:
        return None
    passing: Mask = jets.fit("the selection", *unpack(ak.Array(mask), "the selection"))
    return passing.astype(bool, copy=False)


def _check_labels(label: Array, selected: Mask, jets: Collection) -> None:
    odd = selected & (label != 0) & (label != 1)
    if odd.any():
        row = int(odd.argmax())
        cure = "Use 1 for signal and 0 for background."
        raise jets.chunk.error(f"a jet has the label {label[row]:g}", jets.event_of(row), cure)
