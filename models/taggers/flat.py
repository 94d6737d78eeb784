"""Any score, made independent of mass and pT at every working point (arXiv:2211.02486)."""

import copy
from collections.abc import Collection, Mapping
from typing import Any, Self

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES
from jetsieve.models.protocols import JetTagger, as_tagger, training_record
from jetsieve.models.taggers.analytical import Variable
from jetsieve.models.taggers.base import (
    BASE_SCORE,
    Tagger,
    base_score_of,
    computes_anywhere,
    orient,
    require_finite,
)
from jetsieve.models.taggers.conditional_cdf import CdfTable, fit_cdf
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.neural import Neural, Planing
from jetsieve.models.taggers.origin import Origin, origin_in
from jetsieve.models.taggers.sample import Sample
from jetsieve.models.taggers.settings import Side, TaggerSettings
from jetsieve.models.taggers.table import Columns, names_in, spelling
from jetsieve.settings import takes_settings

FURTHER_INPUTS = (MULTIPLICITY, CONSTITUENTS)
"""What the strongest classifier reads besides the ten, where there is any."""
_LOGARITHMS = ("c2", "d2", "angularity", "aplanarity", "kt_dr", "sqrt_d12", MULTIPLICITY)


class Flat(Tagger[TaggerSettings]):
    """The fraction of background at the jet's mass and pT that is less signal-like than the jet.

    A cut at 0.95 therefore keeps 5% of the background everywhere (arXiv:2211.02486). The map needs
    only background jets, and no PyTorch.

    Example:
        >>> flat = js.taggers.Flat("particleNet_WvsQCD", side="high", label=None).fit(qcd)
        >>> passes = flat.predict(jets) > 0.95
    """

    method = "flat"
    settings_class = TaggerSettings
    fewest = (0, 200)
    reads_constituents = True
    maps_kinematics = True

    @takes_settings(TaggerSettings)
    def __init__(
        self, base: JetTagger | str | None = None, side: Side | None = None, **settings: Any
    ) -> None:
        """Choose the score to flatten.

        Args:
            base: A column's name, or a tagger. One of ours is fitted here unless it has been, and
                the settings that only one of the two has hold for both. By default it is our
                strongest classifier, which sees the ten inputs, mass and pT, and `n_constituents`
                and `constituents` if the table has them.
            side: Which side of that column is signal. If not given, it is measured on the sample.
        """
        if side is not None and not isinstance(base, str):
            raise InputError("`side` is for a column. A tagger knows its own.")
        self._chooses_inputs = base is None
        if base is None:
            base = strongest_classifier(VARIABLES, **TaggerSettings(**settings).given())
        elif isinstance(base, str):
            base = Variable(variable=base, side=side, **settings)
        self._fits_base = isinstance(base, Tagger) and not base.is_fitted
        super().__init__(**_shared_settings(base) | settings)
        if isinstance(base, Tagger) and self._fits_base:
            base.settings = base.settings_class(**self.settings.given() | base.settings.given())
            self.base: JetTagger = base
        else:
            self.base = as_tagger("base", base)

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
        """The fitted map."""
        return CdfTable(*(self.arrays[name] for name in CdfTable._fields))

    def fit(self, table: Any, origin: Mapping[str, Any] | None = None) -> Self:
        """Fit the base, unless it has been, and then the map. See `Tagger.fit`."""
        self.restore({}, {})
        if origin is None:
            origin = origin_in(table)
        if origin is None and not self._fits_base:
            origin = training_record(self.base).get("origin")
        if self._chooses_inputs:
            present, known = names_in(table), Origin.of(origin)
            offered = [
                name
                for name in FURTHER_INPUTS
                if spelling(name, present) or known.spelled_as(name, present)
            ]
            self.base = strongest_classifier(strongest_inputs(offered), **self.settings.given())
        if isinstance(self.base, Tagger):
            if self._fits_base:
                self.base.fit(table, origin)
            # The map is for this fit of the base, whatever its owner fits it to later.
            self.base = copy.copy(self.base)
        return super().fit(table, origin)

    def base_score(self, columns: Columns) -> Floats:
        """Return the base's score, rising towards signal.

        A network's is its logit, which does not saturate.
        """
        if isinstance(self.base, Neural) and computes_anywhere(self.base):
            return self.base.logit(columns)
        return orient(base_score_of(self.base, columns), self.base.signal_side)

    def _fit(self, sample: Sample) -> None:
        settings = self.settings
        mass, pt, weight = sample.background(settings.mass, settings.pt)
        score = self.base_score(sample.columns)[~sample.signal]
        require_finite(self.base, score)
        table = fit_cdf(score, mass, pt, weight, (settings.mass_range, settings.pt_range))
        self.arrays |= table._asdict()
        if isinstance(self.base, Tagger):
            self.arrays |= {f"base/{name}": array for name, array in self.base.arrays.items()}

    def compute(self, columns: Columns) -> Floats:
        mass, pt = columns[self.settings.mass], columns[self.settings.pt]
        score = columns[BASE_SCORE] if BASE_SCORE in columns else self.base_score(columns)
        return self.table(score, mass, pt)


def _shared_settings(base: object) -> dict[str, Any]:
    """Return the columns and ranges that a base of ours brings along."""
    if not isinstance(base, Tagger):
        return {}
    settings = base.settings
    # A stored tagger names every setting, so there only a change shows what its maker chose.
    is_chosen = settings.is_changed if base.is_fitted else settings.is_given
    shared = {x: getattr(settings, x) for x in TaggerSettings.model_fields if is_chosen(x)}
    if base.training.get("mass_is_not_msoftdrop"):
        shared["mass"] = settings.mass
    if base.is_fitted and settings.label is None:
        # That the base's jets were all background says nothing about the next table's.
        del shared["label"]
    return shared


def strongest_inputs(columns: Collection[str]) -> tuple[str, ...]:
    """Return the ten inputs, and those of `FURTHER_INPUTS` that are among the columns."""
    return (*VARIABLES, *(name for name in FURTHER_INPUTS if name in columns))


def strongest_classifier(inputs: tuple[str, ...], **settings: Any) -> Planing:
    """Return the network that `Flat` fits by default, which also sees mass and pT.

    Planing removes the mass dependence, which the flat map would discard anyway.
    """
    shared = TaggerSettings(**{name: settings[name] for name in ("mass", "pt") if name in settings})
    kinematics = shared.mass, shared.pt
    defaults = {
        "logarithms": [*(name for name in inputs if name in _LOGARITHMS), *kinematics],
        # At a fixed pT, generator weights are mostly noise. The map itself does use them.
        "use_weights": False,
    }
    return Planing(inputs=tuple(dict.fromkeys((*inputs, *kinematics))), **defaults | settings)
