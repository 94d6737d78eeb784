"""What a tagger's network is fed, in training and in scoring alike."""

from dataclasses import dataclass

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.models.formulas import Library, Operand, Operands
from jetsieve.models.taggers import constituents
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.neural_settings import NNSettings
from jetsieve.models.taggers.table import Columns

BLOCK_JETS = 2_000
"""Constituents are taken for this many jets at a time, so that they stay in the cache."""
_LOG_FLOOR = 1e-6
"""An input is raised to this before its logarithm is taken."""


@dataclass(frozen=True)
class NetworkInputs:
    settings: NNSettings

    @property
    def has_constituents(self) -> bool:
        return CONSTITUENTS in self.settings.inputs

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that are read."""
        if self.has_constituents:
            return tuple(dict.fromkeys((*self.settings.inputs, self.settings.pt)))
        return self.settings.inputs

    @property
    def jet_names(self) -> list[str]:
        """Those of them that have one number for each jet."""
        return [name for name in self.names if name != CONSTITUENTS]

    def formulas(self, columns: Operands, xp: Library) -> list[Operand]:
        """Return the jet's own inputs, for either device or the ONNX tracer."""
        logged = self.settings.logarithms
        return [
            xp.log(xp.maximum(columns[name], _LOG_FLOOR)) if name in logged else columns[name]
            for name in self.jet_names
        ]

    def of_jets(self, columns: Columns) -> list[Floats]:
        """Return a float32 column for each input."""
        single = {name: columns[name].astype(np.float32, copy=False) for name in self.jet_names}
        return self.formulas(single, np)

    def of_constituents(
        self, columns: Columns, jets: slice | None = None
    ) -> tuple[Floats, Integers]:
        """Return (inputs, constituents) in float32 for all or some jets, and each jet's offsets."""
        lists, pt = constituents.as_lists(columns[CONSTITUENTS]), columns[self.settings.pt]
        if jets is not None:
            lists, pt = lists.slice(jets.start or 0, jets.stop), pt[jets]
        return constituents.features(lists, pt)
