"""The jets that a tagger is fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.counts import Count
from jetsieve.models.taggers.settings import Bounds, TaggerSettings
from jetsieve.models.taggers.table import (
    Columns,
    column_of,
    leave_out,
    names_in,
    require_one_length,
    spelling,
    usable_rows,
)
from jetsieve.models.taggers.weights import evaluation_weights, weighted_quantile

WORKING_POINT = 0.5
"""The signal efficiency at which taggers are compared."""


@dataclass(frozen=True)
class Sample:
    """The usable jets of a table."""

    columns: Columns
    signal: Mask
    weight: Floats
    """As given."""
    evaluation: Floats
    """With the signal reweighted to the background's pT spectrum."""

    @property
    def has_signal(self) -> bool:
        return bool(self.evaluation[self.signal].sum() > 0)

    def take(self, rows: Integers) -> "Sample":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Sample(columns, self.signal[rows], self.weight[rows], self.evaluation[rows])

    def background(self, *names: str) -> list[Floats]:
        """The background's values of some columns, and then its weights."""
        arrays = [self.columns[name] for name in names] + [self.weight]
        return [array[~self.signal] for array in arrays]

    def cut(self, oriented: Floats) -> float:
        """The score, rising towards signal, that keeps `WORKING_POINT` of the signal."""
        scores, weight = oriented[self.signal], self.evaluation[self.signal]
        return float(weighted_quantile(scores, weight, 1 - WORKING_POINT))

    def require_pt_for_weighting(self, settings: TaggerSettings) -> None:
        """Refuse a `weighting` in pT that was chosen for a table without one."""
        weighting = getattr(settings, "weighting", None)
        in_pt = weighting in ("flat_pt", "flat_log_pt")
        if in_pt and settings.is_changed("weighting") and settings.pt not in self.columns:
            raise InputError(
                f"The weighting {weighting} needs the column '{settings.pt}'. Add it, or use "
                "weighting='as_given'."
            )

    def background_fraction(self, chosen: Mask) -> float:
        return float(self.weight[chosen & ~self.signal].sum() / self.weight[~self.signal].sum())


def covering(bounds: Bounds, values: Floats) -> Bounds:
    """Return the bounds, widened as far as is needed to hold all the values."""
    return min(bounds[0], float(values.min())), max(bounds[1], float(values.max()))


def scorable_rows(columns: Columns, settings: TaggerSettings) -> tuple[Mask, dict[str, Count]]:
    """Return the rows in which all is measured and mass and pT are positive, and what was lost."""
    keep = np.ones(len(next(iter(columns.values()))), bool)
    left_out = usable_rows(columns, columns, keep)
    for name in (settings.mass, settings.pt):
        if name in columns:
            left_out |= leave_out(f"{name}_not_positive", keep, columns[name] > 0)
    return keep, left_out


def names_to_fit(table: Any, inputs: Sequence[str], settings: TaggerSettings) -> list[str]:
    """Return the inputs, and mass and pT where the fit or a setting has a use for them."""
    present, names = names_in(table), list(inputs)
    # The signal is reweighted in pT wherever there is one.
    if spelling(settings.pt, present) or settings.is_changed("pt"):
        names.append(settings.pt)
    for name, setting in ((settings.mass, "mass_range"), (settings.pt, "pt_range")):
        if settings.is_changed(setting) or (settings.is_given(setting) and spelling(name, present)):
            names.append(name)
    return list(dict.fromkeys(names))


def make_sample(
    table: Any, columns: Columns, settings: TaggerSettings
) -> tuple[Sample, dict[str, Count]]:
    """Join the table's labels and weights to its `columns`. Also returns what was left out."""
    keep, left_out = scorable_rows(columns, settings)
    for name, setting in ((settings.mass, "mass_range"), (settings.pt, "pt_range")):
        if settings.is_given(setting) and name in columns:
            low, high = getattr(settings, setting)
            inside = (columns[name] >= low) & (columns[name] <= high)
            left_out |= leave_out(f"outside_{setting}", keep, inside)

    label_name = (
        settings.label if settings.is_changed("label") else spelling("label", names_in(table))
    )
    label = column_of(table, label_name) if label_name else np.zeros(len(keep))
    weight_name = settings.weight or spelling("weight", names_in(table))
    weight = column_of(table, weight_name).astype(float) if weight_name else np.ones(len(keep))
    require_one_length({**columns, "label": label, "weight": weight})
    odd = (label != 0) & (label != 1)
    if odd.any():
        raise InputError(
            f"Row {odd.argmax()} has the label {label[odd.argmax()]:g}. Use 1 for signal and 0 "
            "for background."
        )
    odd = ~np.isfinite(weight)
    if odd.any():
        raise InputError(
            f"The weight in row {odd.argmax()} is not finite. Repair or remove that row."
        )

    kept = {name: column[keep] for name, column in columns.items()}
    signal, weight = label[keep] == 1, weight[keep]
    evaluation = evaluation_weights(signal, weight, kept.get(settings.pt))
    return Sample(kept, signal, weight, evaluation), left_out
