"""Any score, made independent of mass and pT at every working point (arXiv:2211.02486)."""

from collections.abc import Container
from typing import Any

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.compile import Array
from jetsieve.kernels.device import DeviceName
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES
from jetsieve.models.taggers.analytical import Variable
from jetsieve.models.taggers.base import Sample, Side, Tagger, TaggerSettings
from jetsieve.models.taggers.conditional_cdf import CdfTable, fit_cdf
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.neural import Neural, Planing
from jetsieve.models.taggers.table import Columns, names_in

FURTHER_INPUTS = (MULTIPLICITY, CONSTITUENTS)
"""What the strongest classifier reads besides the ten, where there is any."""
_LOGARITHMS = ("c2", "d2", "angularity", "aplanarity", "kt_dr", "sqrt_d12", MULTIPLICITY)


class Flat(Tagger[TaggerSettings]):
    """The share of background at the jet's mass and pT that is less signal-like than the jet.

    A cut at 0.95 therefore keeps 5% of the background everywhere. `base` is a tagger, which is
    fitted here unless it has been, or the name of a column with its signal `side`. Then background
    alone is needed. By default it is our strongest classifier, which sees the ten inputs, mass and
    pT, and `n_constituents` and `constituents` if the table has them.
    """

    method = "flat"
    settings_class = TaggerSettings
    fewest = (0, 200)
    reads_constituents = True

    def __init__(
        self, base: Tagger[Any] | str | None = None, side: Side | None = None, **settings: Any
    ) -> None:
        super().__init__(**settings)
        if side and not isinstance(base, str):
            raise InputError("`side` is for a column. A tagger knows its own.")
        shared = self.settings.model_dump()
        if isinstance(base, str):
            base = Variable(variable=base, side=side, **shared)
        self.base = base or strongest_classifier(VARIABLES, **shared)
        self._fits_base, self._chooses_inputs = not self.base.is_fitted, base is None

    @property
    def title(self) -> str:
        if not isinstance(self.base, Planing):
            return f"{self.base.title}, flat"
        if CONSTITUENTS in self.inputs:
            return "Flat"
        return "Flat (shapes, count)" if MULTIPLICITY in self.inputs else "Flat (shapes)"

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.base.inputs, self.settings.mass, self.settings.pt)))

    @property
    def table(self) -> CdfTable:
        return CdfTable(*(self.arrays[name] for name in CdfTable._fields))

    def fit(self, table: Any, origin: Any = None) -> "Flat":
        if self._chooses_inputs:
            inputs = strongest_inputs(names_in(table))
            self.base = strongest_classifier(inputs, **self.settings.model_dump())
        if self._fits_base:
            self.base.fit(table, origin)
        return super().fit(table, origin)

    def base_score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        """Rising towards signal. A network's is its logit, which does not saturate."""
        if isinstance(self.base, Neural):
            return self.base.logit(columns, device)
        return self.base.orient(self.base.score(columns, device))

    def _fit(self, sample: Sample) -> None:
        settings = self.settings
        mass, pt, weight = sample.background(settings.mass, settings.pt)
        ranges = np.array([settings.mass_range, settings.pt_range])
        inside = (
            (mass > ranges[0, 0])
            & (mass < ranges[0, 1])
            & (pt > ranges[1, 0])
            & (pt < ranges[1, 1])
        )
        if inside.sum() < self.fewest[1]:
            raise InputError(
                f"The flat map needs {self.fewest[1]} background jets within its mass_range and "
                f"pt_range, and there are {inside.sum()}. Set those, in GeV."
            )
        self.arrays |= fit_cdf(
            self.base_score(sample.columns)[~sample.signal], mass, pt, weight, ranges
        )._asdict()
        self.arrays |= {f"base/{name}": array for name, array in self.base.arrays.items()}

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        kinematics = columns[self.settings.mass], columns[self.settings.pt]
        return self.table(self.base_score(columns, device), *kinematics).astype(np.float32)

    def about(self) -> dict[str, Any]:
        return super().about() | {"base": self.base.about()}


def strongest_inputs(columns: Container[str]) -> tuple[str, ...]:
    return (*VARIABLES, *(name for name in FURTHER_INPUTS if name in columns))


def strongest_classifier(inputs: tuple[str, ...], **settings: Any) -> Planing:
    """Planed, it learns what separates the classes at a fixed mass and pT: only that survives."""
    shared = TaggerSettings(
        **{k: x for k, x in settings.items() if k in TaggerSettings.model_fields}
    )
    kinematics = shared.mass, shared.pt
    logarithms = [*(name for name in inputs if name in _LOGARITHMS), *kinematics]
    # At a fixed pT, generator weights are mostly noise. The map itself does use them.
    settings = {"use_weights": False} | settings
    return Planing(
        inputs=tuple(dict.fromkeys((*inputs, *kinematics))), logarithms=logarithms, **settings
    )
