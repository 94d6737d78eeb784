"""Any score, made independent of mass and pT at every working point (arXiv:2211.02486)."""

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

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
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.flat_map.fitting import fit_map
from jetsieve.models.taggers.flat_map.sums import Jets, Spool, sum_jets
from jetsieve.models.taggers.flat_map.table import MapTable, fold_of
from jetsieve.models.taggers.neural import Neural, Planing
from jetsieve.models.taggers.origin import Origin, origin_in
from jetsieve.models.taggers.sample import Sample
from jetsieve.models.taggers.settings import Side, TaggerSettings
from jetsieve.models.taggers.table import Columns, flat_table, names_in, spelling
from jetsieve.settings import takes_settings

FURTHER_INPUTS = (MULTIPLICITY, CONSTITUENTS)
"""What the strongest classifier reads besides the ten, where there is any."""
_LOGARITHMS = ("c2", "d2", "angularity", "aplanarity", "kt_dr", "sqrt_d12", MULTIPLICITY)


class FlatSettings(TaggerSettings):
    coordinates: Literal["mass", "rho"] = "mass"
    """Whether the map is one of mass and pT, or of ρ = 2 ln(m / pT) and pT."""
    folds: int = Field(1, ge=1, le=10)
    """For cross-validation: each jet is scored by a map that was fitted on the other folds."""
    fold_by: str = "eta"
    """The column whose thin slices deal jets to the folds. No shift should change it."""


class Flat(Tagger[FlatSettings]):
    """The fraction of background at the jet's mass and pT that is less signal-like than the jet.

    A cut at 0.95 therefore keeps 5% of the background everywhere (arXiv:2211.02486). The map needs
    only background jets, and no PyTorch. It is the same for any rescaling of the score that keeps
    its order.

    Example:
        >>> flat = js.taggers.Flat("particleNet_WvsQCD", side="high", label=None).fit(qcd)
        >>> passes = flat.predict(jets) > 0.95
    """

    method = "flat"
    settings_class = FlatSettings
    fewest = (0, 200)
    reads_constituents = True
    maps_kinematics = True

    @takes_settings(FlatSettings)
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
        shared = _for_a_base(FlatSettings(**settings))
        if base is None:
            base = strongest_classifier(VARIABLES, **shared)
        elif isinstance(base, str):
            base = Variable(variable=base, side=side, **shared)
        self._fits_base = isinstance(base, Tagger) and not base.is_fitted
        super().__init__(**_shared_settings(base) | settings)
        if isinstance(base, Tagger) and self._fits_base:
            base.settings = base.settings_class(
                **_for_a_base(self.settings) | base.settings.given()
            )
            self.base: JetTagger = base
        else:
            self.base = as_tagger("base", base)
        if self.settings.is_changed("fold_by") and self.settings.folds == 1:
            raise InputError("fold_by is for cross-validation. Give the number of folds too.")

    @property
    def title(self) -> str:
        if not isinstance(self.base, Planing):
            return f"{self.base.title}, flat"
        if CONSTITUENTS in self.inputs:
            return "Flat"
        return "Flat (shapes, count)" if MULTIPLICITY in self.inputs else "Flat (shapes)"

    @property
    def inputs(self) -> tuple[str, ...]:
        settings = self.settings
        dealer = [settings.fold_by] if settings.folds > 1 else []
        return tuple(dict.fromkeys((*self.base.inputs, settings.mass, settings.pt, *dealer)))

    @property
    def table(self) -> MapTable:
        """The fitted map."""
        return MapTable(*(self.arrays[name] for name in MapTable._fields))

    def fit(self, table: Any, origin: Mapping[str, Any] | None = None) -> Self:
        """Fit the base, unless it has been, and then the map. See `Tagger.fit`.

        The `table` may also be an iterator of tables, such as `uproot.iterate` gives. Memory then
        holds one at a time, and a temporary file 21 to 33 bytes of each jet. The base must be
        fitted, or a column with its `side`.
        """
        self.restore({}, {})
        is_stream = isinstance(table, Iterator)
        is_learning = self._fits_base and getattr(self.base, "needs_fit", False)
        if is_learning and (is_stream or self.settings.folds > 1):
            what = "A stream" if is_stream else "Cross-validation"
            raise InputError(
                f"{what} is for the map alone, and its {self.base.title} is not fitted. Fit that "
                "first, on other jets, or flatten a column."
            )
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
            inputs = strongest_inputs(offered)
            self.base = strongest_classifier(inputs, **_for_a_base(self.settings))
        if isinstance(self.base, Tagger):
            if self._fits_base and not is_stream:
                self.base.fit(table, origin)
            # The map is for this fit of the base, whatever its owner fits it to later.
            self.base = copy.copy(self.base)
        return self.fit_map_to(table, origin) if is_stream else super().fit(table, origin)

    def fit_map_to(self, tables: Iterable[Any], origin: Mapping[str, Any] | None = None) -> Self:
        """Fit the map to a stream of tables, and leave the base as it is."""
        self.restore({}, {})
        left_out, counts, sums = Counter[str](), Counter[str](), np.zeros(2)
        record: dict[str, Any] = {}
        with closing(Spool()) as spool:
            for table in tables:
                own_origin = origin_in(table) if origin is None else origin
                sample, own = self._read_sample(flat_table(table)[0], own_origin)
                jets = self._background(sample)
                spool.add(jets)
                record |= own
                left_out.update(own["left_out"])
                counts.update(background=len(jets.weight), positive=int((jets.weight > 0).sum()))
                sums += jets.weight.sum(), jets.weight @ jets.weight
            self.training = record | {"left_out": dict(left_out)}
            self._require_jets("background", counts["positive"], sums[0])
            with threadpool_limits(1, "blas"):
                self._fit_map(spool)
        self.training["jets"] = {"signal": 0, "background": counts["background"]}
        self.training["effective_jets"] = {"signal": 0.0, "background": sums[0] ** 2 / sums[1]}
        return self

    def base_score(self, columns: Columns) -> Floats:
        """Return the base's score, rising towards signal.

        A network's is its logit, which does not saturate.
        """
        if isinstance(self.base, Neural) and computes_anywhere(self.base):
            return self.base.logit(columns)
        return orient(base_score_of(self.base, columns), self.base.signal_side)

    def _fit(self, sample: Sample) -> None:
        self._fit_map(list(self._background(sample).pieces()))

    def _background(self, sample: Sample) -> Jets:
        settings = self.settings
        mass, pt, weight = sample.background(settings.mass, settings.pt)
        score = self.base_score(sample.columns)[~sample.signal] if len(mass) else mass
        require_finite(self.base, score)
        fold = np.zeros(len(mass), np.int8)
        if settings.folds > 1:
            fold[:] = fold_of(sample.background(settings.fold_by)[0], settings.folds)
        return Jets(score, mass, pt, weight, fold)

    def _fit_map(self, batches: Iterable[Jets]) -> None:
        settings = self.settings
        tilt = 1.0 if settings.coordinates == "rho" else 0.0
        summed = sum_jets(batches, settings.mass_range, settings.pt_range, tilt, settings.folds)
        in_folds = np.count_nonzero(summed.cells.squares, axis=1)
        if in_folds.min() < in_folds.max() / 2:
            raise InputError(
                f"The column {settings.fold_by} has too few values to deal the jets evenly to "
                f"{settings.folds} folds. Name another with fold_by."
            )
        self.arrays |= fit_map(summed)
        if isinstance(self.base, Tagger):
            self.arrays |= {f"base/{name}": array for name, array in self.base.arrays.items()}

    def compute(self, columns: Columns) -> Floats:
        settings = self.settings
        score = columns[BASE_SCORE] if BASE_SCORE in columns else self.base_score(columns)
        fold = fold_of(columns[settings.fold_by], settings.folds) if settings.folds > 1 else None
        return self.table(score, columns[settings.mass], columns[settings.pt], fold)


def _for_a_base(settings: FlatSettings) -> dict[str, Any]:
    """Return the given settings that are not the map's alone."""
    return {k: x for k, x in settings.given().items() if k in TaggerSettings.model_fields}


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
