"""What all taggers share: `fit`, `predict`, `save`, and which side is signal."""

import abc
import json
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import awkward as ak
import numpy as np
from threadpoolctl import threadpool_limits

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array, Floats, Mask
from jetsieve.kernels.device import DeviceName, device_of, get_device, to_host
from jetsieve.kernels.jagged import Lists
from jetsieve.models import storage
from jetsieve.models.fingerprint import digest
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.origin import (
    Origin,
    Recipe,
    find_recipes,
    origin_in,
    other_mass,
    read_recipes,
)
from jetsieve.models.taggers.sample import (
    WORKING_POINT,
    Sample,
    make_sample,
    names_to_fit,
    scorable_rows,
)
from jetsieve.models.taggers.settings import Kinematics, Range, Side, TaggerSettings
from jetsieve.models.taggers.table import Columns, flat_table, from_device, to_device
from jetsieve.models.taggers.weights import effective_size

__all__ = ["WORKING_POINT", "Kinematics", "Range", "Sample", "Side", "Tagger", "TaggerSettings"]

logger = logging.getLogger(__name__)
BASE_SCORE = "base's score"
"""Under this name, a tagger that is built on another may be given what `base_score` returns."""
USERS_CLASSES: dict[str, "type[Tagger[Any]]"] = {}
"""Users' subclasses by name. A file holds only the name, so opening it runs nothing."""
_CHECKED_JETS = 1_000
"""The units are checked on about this many jets."""

S = TypeVar("S", bound=TaggerSettings)
T = TypeVar("T")


class Tagger(abc.ABC, Generic[S]):
    """A jet tagger: fit it to a table of jets, and then predict for others.

    A subclass has a `method` name, a `settings_class`, `inputs`, `_fit`, and either `score` or
    `compute`. It keeps all that it fits in `arrays`, and saving follows.

    Attributes:
        settings: The keyword arguments that it was made with.
        arrays: All that was fitted.
        training: The sample's sizes, what was left out, the origin, and how the fit went.
    """

    method: ClassVar[str] = "custom"
    settings_class: ClassVar[type[TaggerSettings]] = TaggerSettings
    fewest: ClassVar[tuple[int, int]] = (0, 1)
    """The signal and background jets that a fit needs."""
    reads_constituents: ClassVar[bool] = False
    needs_fit: ClassVar[bool] = True
    maps_kinematics: ClassVar[bool] = False
    """Whether the score is a map over mass or pT, which other units would silently fall off."""
    settings: S

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("jetsieve."):
            USERS_CLASSES[cls.__name__] = cls

    @classmethod
    def from_stored(cls, settings: dict[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Return a tagger with a file's settings, ready for `restore`."""
        return cls(**settings)

    def __init__(self, **settings: Any) -> None:
        self.settings = self.settings_class(**settings)  # type: ignore[assignment]
        self.restore({}, {})

    @property
    @abc.abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The columns that `predict` reads."""

    @property
    def fit_inputs(self) -> tuple[str, ...]:
        """The columns that `fit` must have, besides the label."""
        return self.inputs

    @property
    def signal_side(self) -> Side:
        """Whether `high` or `low` scores are signal-like."""
        return "high"

    @property
    def title(self) -> str:
        """Its name in figures and tables."""
        return type(self).__name__

    @property
    def is_fitted(self) -> bool:
        """Whether it has been fitted, or loaded from a fitted one's file."""
        return "jets" in self.training

    @property
    def digest(self) -> str:
        """A short hash of all that the scores and their side depend on."""
        about = [self.method, self.settings.model_dump(mode="json"), self.training.get("side")]
        if not type(self).__module__.startswith("jetsieve."):
            about.append(digest(type(self)))
        if (base := getattr(self, "base", None)) is not None:
            return storage.digest([storage.digest(about, self.arrays), base.digest], {})
        return storage.digest(about, self.arrays)

    @property
    def origin(self) -> Origin:
        """The branches that its columns were made from, as far as they are known."""
        return Origin.of(self.training.get("origin"))

    @abc.abstractmethod
    def _fit(self, sample: Sample) -> None: ...

    def compute(self, columns: Columns) -> Floats:
        """`score` as array code for either device: see `kernels/device.py`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method score or compute.")

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Floats:
        """`predict` for columns that are known to be measured, and without its checks."""
        own = {name: columns[name] for name in self.inputs}
        return to_host(self.compute(to_device(own, get_device(device))))

    def fit(self, table: Any, origin: Mapping[str, Any] | None = None) -> Self:
        """Fit to every jet of the table whose columns are measured.

        Args:
            table: A DataFrame, an Arrow table, an Awkward array or a dict of arrays, with a row
                for each jet. It has the inputs, with masses and momenta in GeV, and optionally a
                `weight`. Without a `label`, all jets are background. A name may be in any letter
                case.
            origin: The branches that the columns were made from, and the selection, as plain
                JSON. A result's `columns` bring their own. It is kept in `training["origin"]`.

        Returns:
            The tagger itself. Its `training["left_out"]` counts the jets that were not used.

        Example:
            >>> tagger = js.taggers.DDT(variable="tau21").fit(table)
            >>> passes = tagger.predict(table) < 0.5
        """
        self._check_settings()
        started = time.perf_counter()
        self.restore({}, {})
        try:
            sample = self._sample(
                flat_table(table)[0], origin_in(table) if origin is None else origin
            )
            # The matrices are small, and BLAS threads that wait on a busy machine cost 100 times.
            with threadpool_limits(1, "blas"):
                self._fit(sample)
            # This also refuses a tagger that cannot tell which side is signal.
            oriented = self.orient(self.score(sample.columns))
        except BaseException:
            self.restore({}, {})
            raise
        if sample.has_signal:
            self.training["cut"] = float(self.orient(np.array(sample.cut(oriented))))
        logger.info(
            "Fitted %s to %s jets in %.1f s. Left out: %s.",
            self.title,
            self.training["jets"],
            time.perf_counter() - started,
            self.training["left_out"] or "none",
        )
        return self

    def predict(
        self, table: Any, device: DeviceName = "auto", *, columns: Mapping[str, str] | None = None
    ) -> Any:
        """Score each jet of a table.

        A tagger that was fitted on files knows their branches. If the table has those, it reads
        them: for NanoAOD, `msoftdrop` as the mass. Otherwise it reads its `inputs` by name.

        Args:
            table: As for `fit`, but it needs no label. Or events × jets, such as `events.FatJet`.
            device: Where to compute. `auto` takes a GPU if there is one.
            columns: The table's column for any of the `inputs`, as in {"mass": "msoftdrop"}.

        Returns:
            A score for each jet, with signal on the `signal_side`: in NumPy for a table, and
            events × jets for those. A jet with an input that is not measured gets NaN, which
            fails every cut.

        Example:
            >>> js.taggers.load("ddt").predict({"tau21": [0.3], "mass": [80.0], "pt": [400.0]})
        """
        self.require_fitted()
        table, counts = flat_table(table)
        scores = self._predict(table, device, columns or {})
        return scores if counts is None else ak.unflatten(scores, counts)

    def _predict(self, table: Any, device: DeviceName, chosen: Mapping[str, str]) -> Floats:
        inputs = self._read_inputs(table, chosen)
        keep, left_out = scorable_rows(inputs, self.settings)
        if left_out:
            inputs = {name: column[keep] for name, column in inputs.items()}
        self._check_units(inputs)
        measured = self.score(inputs, device)
        if not left_out:
            return measured
        scores = np.full(len(keep), np.nan, measured.dtype)
        scores[keep] = measured
        return scores

    def orient(self, score: Floats) -> Floats:
        """Turn scores so that they rise towards signal, or back."""
        return orient(score, self.signal_side)

    def require_fitted(self) -> None:
        """Refuse a tagger that cannot score yet."""
        if self.needs_fit and not self.is_fitted:
            raise InputError(f"This {self.title} tagger has not been fitted. Call fit first.")

    def save(self, path: str | Path) -> None:
        """Write the tagger as a safetensors file, which `js.taggers.load` opens."""
        self.require_fitted()
        storage.save(path, "tagger", self.about(), self.arrays)

    def about(self) -> dict[str, Any]:
        """All that its file holds besides the arrays, as plain JSON."""
        about = {
            "method": self.method,
            "settings": self.settings.model_dump(mode="json"),
            "training": self.training,
        }
        if not type(self).__module__.startswith("jetsieve."):
            about["class"] = type(self).__name__
        if (base := getattr(self, "base", None)) is not None:
            if not isinstance(base, Tagger):
                raise InputError(
                    f"A file cannot hold {base.title}, which is your own code. Make it a subclass "
                    "of js.taggers.Tagger, or export this map to correctionlib."
                )
            about["base"] = base.about()
        return about

    def restore(self, arrays: dict[str, Array], training: dict[str, Any]) -> None:
        """Take on the state of a fit, and forget any other."""
        self.arrays = arrays
        self.training = training
        self._prepared: dict[str, Any] = {}

    def __repr__(self) -> str:
        text = f"{self.title} tagger on {', '.join(self.inputs)}"
        if not self.is_fitted:
            return f"{text}, not fitted"
        jets = self.training["jets"]
        return (
            f"{text}; signal is {self.signal_side}. Fitted on {jets['signal']:,} signal and "
            f"{jets['background']:,} background jets."
        )

    def _once(self, make: Callable[[], T]) -> T:
        """Return what a method makes of the fitted arrays, calling it only once for each fit."""
        if make.__name__ not in self._prepared:
            self._prepared[make.__name__] = make()
        prepared: T = self._prepared[make.__name__]
        return prepared

    def _check_settings(self) -> None:
        """Refuse settings that the fit would ignore. A stored tagger with such still opens."""
        if CONSTITUENTS in self.inputs and not self.reads_constituents:
            raise InputError(
                f"{self.title} cannot read {CONSTITUENTS}: only networks can. Give it other inputs."
            )

    def _read_inputs(self, table: Any, chosen: Mapping[str, str]) -> dict[str, Floats]:
        if unknown := [name for name in chosen if name not in self.inputs]:
            raise InputError(
                f"{self.title} has no input '{unknown[0]}'. In columns, name any of "
                f"{', '.join(self.inputs)}."
            )
        mass = self.settings.mass
        others = [name for name in self.inputs if name not in chosen]
        recipes = find_recipes(table, others, self.origin, (mass, self.settings.pt))
        # Only the name "mass" stands for one branch in a run and for another in a table.
        knows_its_mass = mass != "mass" or self.training.get("mass_is_not_msoftdrop", False)
        if mass in recipes and not knows_its_mass and (other := other_mass(table, recipes[mass])):
            own = recipes[mass].branch[0]
            raise InputError(
                f"The table has both {own} and {other}, and this {self.title} tagger does not know "
                f"which of them it is meant for. Say so, as in columns={{'{mass}': '{other}'}}. "
                f"A run on NanoAOD takes {other}."
            )
        recipes |= {name: Recipe(branch=(column,)) for name, column in chosen.items()}
        return read_recipes(table, recipes)

    def _check_units(self, columns: Columns) -> None:
        if not self.maps_kinematics:
            return
        settings = self.settings
        for name, setting in ((settings.pt, "pt_range"), (settings.mass, "mass_range")):
            if name not in columns or len(columns[name]) == 0:
                continue
            low, high = getattr(settings, setting)
            some = columns[name][:: 1 + len(columns[name]) // _CHECKED_JETS]
            # A few very light or soft jets are ordinary, but no jet is ten times too heavy.
            far = some > 10 * high
            if len(some) >= 20:
                far |= some < 0.02 * low
            if far.mean() > 0.9:
                raise InputError(
                    f"Nearly all jets have a {name} far outside {low:g} to {high:g} GeV. Is it in "
                    f"MeV or TeV? Give it in GeV, or fit a tagger with another {setting}."
                )

    def _read_sample(
        self, table: Any, origin: Mapping[str, Any] | None
    ) -> tuple[Sample, dict[str, Any]]:
        """Return a table's usable jets, and the start of a training record."""
        settings = self.settings
        record: dict[str, Any] = {} if origin is None else {"origin": _as_json(origin)}
        names = names_to_fit(table, self.fit_inputs, settings)
        recipes = find_recipes(table, names, Origin.of(origin), (settings.mass, settings.pt))
        if settings.mass in recipes and (other := other_mass(table, recipes[settings.mass])):
            if not settings.is_given("mass"):
                raise InputError(
                    f"The table has both {settings.mass} and {other}. Say which of them the "
                    f"tagger is to use, with mass='{other}' or mass='{settings.mass}'."
                )
            record["mass_is_not_msoftdrop"] = True
        columns = read_recipes(table, recipes)
        self._check_units(columns)
        sample, record["left_out"] = make_sample(table, columns, settings)
        return sample, record

    def _sample(self, table: Any, origin: Mapping[str, Any] | None) -> Sample:
        """Return the jets to fit, and start the training record."""
        sample, self.training = self._read_sample(table, origin)
        for kind, members in (("signal", sample.signal), ("background", ~sample.signal)):
            weight = sample.weight[members]
            self._require_jets(kind, int((weight > 0).sum()), weight.sum())
        self._count(sample, np.ones(len(sample.signal), bool))
        return sample

    def _require_jets(self, kind: str, count: int, weight: float) -> None:
        """Refuse a class with too few jets of positive weight, or with no weight in all."""
        fewest, left_out = self.fewest[kind == "background"], self.training["left_out"]
        if count < fewest or (fewest and weight <= 0):
            after = f" after leaving out {left_out}" if left_out else ""
            raise InputError(
                f"{self.title} needs at least {fewest} {kind} jets, of positive total weight, "
                f"and there are {count}{after}. Give it more, and check the labels."
            )

    def _count(self, sample: Sample, used: Mask) -> None:
        """Record how many jets of each class the fit uses."""
        classes = {"signal": sample.signal & used, "background": ~sample.signal & used}
        self.training["jets"] = {kind: int(members.sum()) for kind, members in classes.items()}
        self.training["effective_jets"] = {
            kind: effective_size(sample.evaluation[members]) for kind, members in classes.items()
        }


def computes_anywhere(tagger: object) -> bool:
    """Whether its scores are those of `compute`, and so can be had on either device."""
    return getattr(type(tagger), "score", None) is Tagger.score


def scores_of(tagger: Any, columns: Columns, refusal: Callable[[str], InputError]) -> Floats:
    """Return any tagger's scores as floats, on the device that holds the columns.

    Args:
        tagger: One of ours computes there. A user's own gets host arrays, which a GPU waits for.
        columns: At least its inputs.
        refusal: Makes the error for a problem with a user's scores.
    """
    own = {name: columns[name] for name in tagger.inputs}
    if computes_anywhere(tagger):
        computed: Floats = tagger.compute(own)
        return computed
    first: Any = next(iter(own.values()))
    beside = first.offsets[1:] if isinstance(first, Lists) else first
    here, on_host = device_of(beside), from_device(own)
    jets = len(next(iter(on_host.values())))
    score = np.asarray(to_host(tagger.score(on_host, here.name)))
    if score.shape != (jets,) or score.dtype.kind not in "fiub":
        raise refusal(f"gave {score.dtype} scores of shape {score.shape} for {jets} jets")
    # An unsigned integer could not be negated.
    placed: Floats = here.put_beside(score.astype(np.result_type(score, "f4"), copy=False), beside)
    return placed


def base_score_of(base: Any, columns: Columns) -> Floats:
    """Return the scores of a tagger that another is built on."""

    def refusal(problem: str) -> InputError:
        return InputError(f"{base.title} {problem}. Its score must return one number for each jet.")

    return scores_of(base, columns, refusal)


def require_finite(base: Any, score: Floats) -> None:
    if not np.isfinite(score).all():
        raise InputError(
            f"{base.title} gave no finite score for {(~np.isfinite(score)).sum()} jets. Leave "
            "those out of the table."
        )


def orient(score: Floats, side: Side) -> Floats:
    """Turn scores whose signal is on that side so that they rise towards it, or back."""
    return score if side == "high" else -score


def _as_json(origin: Mapping[str, Any]) -> Any:
    """Return a copy that is the same after the tagger is saved and loaded."""
    try:
        return json.loads(json.dumps(dict(origin)))
    except (TypeError, ValueError) as error:
        raise InputError(f"The origin must be plain JSON: {error}.") from None
