"""The labelled jets that a run has saved for a training, a part at a time."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

import awkward as ak
import numpy as np
import pyarrow as pa

from jetsieve.errors import InputError
from jetsieve.execution.columns import read_columns
from jetsieve.execution.result import Result
from jetsieve.kernels.arrays import Array, Integers
from jetsieve.models.taggers.constituents import CONSTITUENTS, as_constituents

Table = dict[str, Array]


class TrainingJets:
    """Tables with the given columns, `label` and the scaled `weight`.

    Args:
        result: Of a decorrelation job that saved these columns.
        names: The columns.
    """

    def __init__(self, result: Result, names: Iterable[str]) -> None:
        self.result, settings = result, result.settings
        self._counts = sum(result.counts.values(), Counter[str]())
        if not self._counts["jets_signal"] and not self._counts["jets_background"]:
            if self._counts["jets_unlabelled"]:
                raise InputError(
                    "No selected jet has a label. Give a label column, or name datasets with "
                    "--signal and --background."
                )
            raise InputError(
                f"No jet passed the selection: {dict(self._counts)}. Check --pt-range and "
                "--mass-range."
            )
        self._saved_as = {name: name for name in (*names, "label", "weight")}
        self._saved_as |= {settings["pt"]: "pt", settings["mass"]: "mass"}

    def _parts(self) -> Iterator[pa.Table]:
        reweighting = self.result.reweighting()
        for part in self.result.column_parts:
            table = read_columns([part], reweighting, None)
            labelled = table["label"].to_numpy() >= 0
            yield table if labelled.all() else table.filter(labelled)

    def _as_table(self, saved: pa.Table) -> Table:
        return {
            name: as_constituents(saved[own]) if name == CONSTITUENTS else saved[own].to_numpy()
            for name, own in self._saved_as.items()
        }

    def __iter__(self) -> Iterator[Table]:
        return map(self._as_table, self._parts())

    def at_most(self, jets: float) -> tuple[Table, bool]:
        """Return one table, evenly thinned to about that many of each class, and if it has all."""
        steps = [
            max(math.ceil(self._counts[f"jets_{kind}"] / jets), 1)
            for kind in ("background", "signal")
        ]
        parts = []
        for part in self._parts():
            if max(steps) > 1:
                step = np.take(steps, part["label"].to_numpy())
                part = part.filter(np.arange(len(part)) % step == 0)
            parts.append(part.select(list(set(self._saved_as.values()))))
        return self._as_table(pa.concat_tables(parts, promote_options="permissive")), max(
            steps
        ) == 1

    def checksums(self) -> dict[str, int]:
        """Return a number for each column that changes with any value, but not with their order."""
        sums = Counter[str]()
        for table in self:
            # Each value is tied to its jet's pT, so that exchanged values show too.
            factors = _bits(table[self.result.settings["pt"]]) | 1
            for name, column in table.items():
                values = ak.ravel(column).to_numpy() if name == CONSTITUENTS else column
                terms = _bits(values) + 1 if name == CONSTITUENTS else (_bits(values) + 1) * factors
                sums[name] = (sums[name] + int(terms.sum())) % 2**64
        return dict(sums)


def _bits(values: Array) -> Integers:
    """In single precision, since the order of a dataset's sums changes its weights' last digits."""
    bits: Integers = values.astype(np.float32).view(np.uint32).astype(np.uint64)
    return bits
