"""What all taggers share: `fit`, `predict`, `save`, and which side is signal."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, PositiveFloat
from threadpoolctl import threadpool_limits

from jetsieve.errors import InputError
from jetsieve.kernels.compile import Array
from jetsieve.kernels.device import DeviceName
from jetsieve.models import storage
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.table import Columns, columns_of, names_in, usable_rows
from jetsieve.models.taggers.weights import effective_size, evaluation_weights, weighted_quantile
from jetsieve.settings import Settings

Side = Literal["high", "low"]
SCORE_BINS = 256
WORKING_POINT = 0.5
"""The signal efficiency at which taggers are compared."""


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if not bounds[0] < bounds[1]:
        raise ValueError("give the lower end first, and then a higher one")
    return bounds


Range = Annotated[tuple[float, float], AfterValidator(_rising)]
PositiveRange = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_rising)]


class Kinematics(Settings):
    mass: str = "mass"
    """The column that scores are to be independent of."""
    pt: str = "pt"
    """The column of the jet's pT."""
    mass_range: PositiveRange = (50.0, 300.0)
    """LOW,HIGH of the mass, in GeV."""
    pt_range: PositiveRange = (200.0, 2000.0)
    """LOW,HIGH of the pT, in GeV."""


class TaggerSettings(Kinematics):
    label: str | None = "label"
    """The column with 1 for signal and 0 for background. None says that all are background."""
    weight: str | None = None
    """The column of weights: by default `weight`, if there is one."""


@dataclass(frozen=True)
class Sample:
    """The usable jets of a table."""

    columns: Columns
    signal: Array
    weight: Array
    """As given."""
    evaluation: Array
    """With the signal reweighted to the background's pT spectrum."""

    def background(self, *names: str) -> list[Array]:
        """The background's values of some columns, and then its weights."""
        return [x[~self.signal] for x in (*(self.columns[name] for name in names), self.weight)]

    def cut(self, oriented: Array) -> float:
        """The score, rising towards signal, that keeps `WORKING_POINT` of the signal."""
        return float(
            weighted_quantile(
                oriented[self.signal], self.evaluation[self.signal], 1 - WORKING_POINT
            )
        )

    def background_share(self, chosen: Array) -> float:
        return float(self.weight[chosen & ~self.signal].sum() / self.weight[~self.signal].sum())


S = TypeVar("S", bound=TaggerSettings)


class Tagger(abc.ABC, Generic[S]):
    """Keyword arguments are the fields of the class's `Settings`."""

    method: ClassVar[str]
    settings_class: ClassVar[type[TaggerSettings]]
    fewest: ClassVar[tuple[int, int]] = (0, 1)
    """The signal and background jets that a fit needs."""
    reads_constituents: ClassVar[bool] = False
    needs_fit: ClassVar[bool] = True
    settings: S

    def __init__(self, **settings: Any) -> None:
        self.settings = self.settings_class(**settings)  # type: ignore[assignment]
        self.arrays: dict[str, Array] = {}
        """All that was fitted."""
        self.training: dict[str, Any] = {}
        """The sample's sizes, what was left out, and how the fit went."""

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
        return type(self).__name__

    @abc.abstractmethod
    def _fit(self, sample: Sample) -> None: ...

    @abc.abstractmethod
    def score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        """`predict` for columns that are known to be measured, and without its checks."""

    def fit(self, table: Any, origin: Any = None) -> Self:
        """Fit to every jet of the table whose columns are measured, and return the tagger."""
        if CONSTITUENTS in self.inputs and not self.reads_constituents:
            raise InputError(
                f"{self.title} cannot read {CONSTITUENTS}: only networks can. Give it other inputs."
            )
        self.arrays, self.training = {}, {}
        try:
            sample = self._sample(table)
            # The matrices are small, and BLAS threads that wait on a busy machine cost 100 times.
            with threadpool_limits(1, "blas"):
                self._fit(sample)
        except BaseException:
            self.arrays, self.training = {}, {}
            raise
        if origin is not None:
            self.training["origin"] = origin
        oriented = self.orient(self.score(sample.columns))
        self.arrays["edges"] = score_edges(oriented, sample.signal, sample.evaluation)
        if sample.evaluation[sample.signal].sum() > 0:
            self.training["cut"] = float(self.orient(sample.cut(oriented)))
        return self

    def predict(self, table: Any, device: DeviceName = "auto") -> Array:
        """Each jet's score, or NaN where one of its inputs is not measured."""
        self.require_fitted()
        columns = columns_of(table, self.inputs)
        keep = self._usable(columns, self.inputs)[0]
        if keep.all():
            return self.score(columns, device)
        measured = self.score({name: x[keep] for name, x in columns.items()}, device)
        scores = np.full(len(keep), np.nan, measured.dtype)
        scores[keep] = measured
        return scores

    def orient(self, score: Array) -> Array:
        """Turn scores so that they rise towards signal, or back."""
        return score if self.signal_side == "high" else -score

    @property
    def is_fitted(self) -> bool:
        return "jets" in self.training

    def require_fitted(self) -> None:
        if self.needs_fit and not self.is_fitted:
            raise InputError(f"This {self.title} tagger has not been fitted. Call fit first.")

    def save(self, path: str | Path) -> None:
        self.require_fitted()
        storage.save(path, "tagger", self.about(), self.arrays)

    def about(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "settings": self.settings.model_dump(mode="json"),
            "training": self.training,
        }

    @property
    def digest(self) -> str:
        return storage.digest([self.method, self.settings.model_dump(mode="json")], self.arrays)

    def __repr__(self) -> str:
        text = f"{self.title} tagger on {', '.join(self.inputs)}"
        if not self.is_fitted:
            return f"{text}, not fitted"
        jets = self.training["jets"]
        return (
            f"{text}; signal is {self.signal_side}. Fitted on {jets['signal']:,} signal and "
            f"{jets['background']:,} background jets."
        )

    def _usable(self, columns: Columns, names: Sequence[str]) -> tuple[Array, dict[str, int]]:
        keep = np.ones(len(columns[names[0]]), bool)
        left_out = usable_rows(columns, names, keep)
        for name in {self.settings.mass, self.settings.pt} & set(names):
            if count := int(np.count_nonzero(keep & (columns[name] <= 0))):
                left_out[f"{name}_not_positive"] = count
                keep &= columns[name] > 0
        return keep, left_out

    def _sample(self, table: Any) -> Sample:
        settings, present = self.settings, names_in(table)
        weight_name = settings.weight or ("weight" if "weight" in present else None)
        names = [*self.fit_inputs, *[settings.pt] * (settings.pt in present)]
        columns = columns_of(table, [*names, *filter(None, (settings.label, weight_name))])
        keep, left_out = self._usable(columns, names)
        label = columns[settings.label] if settings.label else np.zeros(len(keep))
        weight = columns[weight_name].astype(float) if weight_name else np.ones(len(keep))
        if (odd := (label != 0) & (label != 1)).any():
            raise InputError(
                f"Row {odd.argmax()} has the label {label[odd.argmax()]:g}. Use 1 for signal and 0 "
                "for background."
            )
        if (odd := ~np.isfinite(weight)).any():
            raise InputError(
                f"The weight in row {odd.argmax()} is not finite. Repair or remove that row."
            )
        columns, signal, weight = (
            {name: columns[name][keep] for name in names},
            label[keep] == 1,
            weight[keep],
        )
        classes = {"signal": signal, "background": ~signal}
        for (kind, members), fewest in zip(classes.items(), self.fewest, strict=True):
            count = np.count_nonzero(weight[members] > 0)
            if count < fewest or (fewest and weight[members].sum() <= 0):
                raise InputError(
                    f"{self.title} needs at least {fewest} {kind} jets, of positive total weight, "
                    f"and there are {count}{f' after leaving out {left_out}' if left_out else ''}. "
                    "Give it more, and check the labels."
                )
        evaluation = evaluation_weights(signal, weight, columns.get(settings.pt))
        self.training = {
            "jets": {kind: int(members.sum()) for kind, members in classes.items()},
            "effective_jets": {
                kind: effective_size(evaluation[members]) for kind, members in classes.items()
            },
            "left_out": left_out,
        }
        return Sample(columns, signal, weight, evaluation)


def score_edges(score: Array, signal: Array, weight: Array) -> Array:
    """Edges that give signal and background, weighted or not, about equally many useful bins."""
    mixture = np.zeros(len(score))
    for members in (signal, ~signal):
        for part in (members * np.abs(weight), members):
            mixture += part / max(part.sum(), 1e-300)
    edges = np.unique(weighted_quantile(score, mixture, np.linspace(0, 1, SCORE_BINS + 1))).astype(
        float
    )
    # Between distinct values, so that rounding never decides on which side a tied score falls.
    values = np.unique(score).astype(float)
    below = values[np.maximum(np.searchsorted(values, edges) - 1, 0)]
    margin = max(values[-1] - values[0], abs(values[-1]), 1e-30) * 1e-6
    return np.unique([edges[0] - margin, *(0.5 * (edges + below))[1:], values[-1] + margin])
