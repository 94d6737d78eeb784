"""AdaBoost and uBoost (arXiv:1305.7248), as one booster on binned inputs."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import scipy
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.divergence import jsd
from jetsieve.kernels.jagged import offsets_from
from jetsieve.kernels.substructure import VARIABLES
from jetsieve.kernels.trees import BINS, forest_votes, grow
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.sample import Sample
from jetsieve.models.taggers.settings import TaggerSettings
from jetsieve.models.taggers.table import Columns
from jetsieve.models.taggers.weights import training_weights, weighted_quantile
from jetsieve.settings import takes_settings

_STAGES = 20
_LEAST_ERROR = 1e-6
_FOR_UNIFORMITY = ("flatten", "efficiency", "neighbours")
"""The settings that only uBoost has a use for."""


class UBoostSettings(TaggerSettings):
    inputs: tuple[str, ...] = Field(VARIABLES, min_length=1)
    """The columns that the trees split on."""
    weighting: Literal["flat_pt", "flat_log_pt", "as_given"] = "flat_pt"
    """Train with each class flat in pT (if the table has one) or in its logarithm, or as given."""
    n_trees: PositiveInt = 500
    """The number of trees. Boosting ends early after a perfect or a useless one."""
    max_depth: int = Field(20, gt=0, le=64)
    """The most splits from a tree's root to a leaf."""
    min_leaf: float = Field(0.01, gt=0, le=0.5)
    """The least fraction of the jets in a leaf."""
    learning_rate: PositiveFloat = 0.5
    """The factor on each tree's vote, and on its change of the weights."""
    alpha: NonNegativeFloat = 0.3
    """The uniforming rate. At 0 this is AdaBoost."""
    flatten: Literal["background", "signal"] = "background"
    """The class whose efficiency is to be flat."""
    protected: tuple[str, ...] = ()
    """The columns in which that class's efficiency is to be flat: by default, the mass."""
    efficiency: float = Field(0.08, gt=0, lt=1)
    """The fraction of that class that *passes*, at the cut where it is to be flat."""
    neighbours: PositiveInt = 50
    """The number of jets, nearest in the protected columns, that measure a local efficiency."""


class UBoost(Tagger[UBoostSettings]):
    """Boosted trees that also raise the weight of jets whose neighbours are selected unevenly.

    See arXiv:1305.7248. The score is the sum of the trees' votes, and signal is high.

    Example:
        >>> js.taggers.UBoost(inputs=["tau21", "d2"], n_trees=20).fit(table).predict(table)
    """

    method = "uboost"
    settings_class = UBoostSettings
    fewest = (50, 50)

    @takes_settings(UBoostSettings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)

    @property
    def title(self) -> str:
        return f"uBoost (α = {self.settings.alpha:g})"

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.settings.inputs

    @property
    def protected(self) -> tuple[str, ...]:
        """The columns in which the efficiency is to be flat."""
        if self.settings.protected:
            return self.settings.protected
        return (self.settings.mass,) if self.settings.alpha else ()

    @property
    def fit_inputs(self) -> tuple[str, ...]:
        return *self.inputs, *self.protected

    def _binned(self, columns: Columns) -> list[Integers]:
        """Return each input's bin, in uint8."""
        return [
            bin_index(edges, columns[name].astype("f4", copy=False)).astype(np.uint8)
            for name, edges in zip(self.inputs, self.arrays["thresholds"], strict=True)
        ]

    def _fit(self, sample: Sample) -> None:
        settings = self.settings
        sample.require_pt_for_weighting(settings)
        pt = sample.columns.get(settings.pt)
        given = training_weights(settings.weighting, sample.signal, sample.weight, pt, None)
        # In this order each class is a slice, and neighbours in one variable are adjacent.
        order = np.lexsort((*(sample.columns[name] for name in self.protected[:1]), sample.signal))
        order = order[given[order] > 0]
        sample = sample.take(order)
        thresholds = [_thresholds(sample.columns[name]) for name in self.inputs]
        self.arrays["thresholds"] = np.stack(thresholds)
        self._boost(sample, given[order])

    def _boost(self, sample: Sample, given: Floats) -> None:
        """Grow the trees, on jets with the background first and the training weights `given`."""
        settings, size = self.settings, len(given)
        n_background = int(np.count_nonzero(~sample.signal))
        classes = slice(0, n_background), slice(n_background, size)
        binned = np.stack(self._binned(sample.columns), axis=1)
        label = sample.signal.astype(np.uint8)
        min_leaf = math.ceil(settings.min_leaf * size)
        uniformity = _uniformity(self, sample, given, classes) if settings.alpha else None

        weight = given / given.sum()
        vote = np.empty_like(label)
        score = np.zeros(size, np.float32)
        trees: list[Integers] = []
        strengths = []
        stages: dict[str, list[float | None]] = {"trees": [], "rejection": [], "jsd": []}
        while len(trees) < settings.n_trees:
            trees.append(grow(binned, label, weight, settings.max_depth, min_leaf, vote))
            wrong = vote != label
            error = float(weight @ wrong)
            odds = (1 - error) / max(error, _LEAST_ERROR)
            strength = 0.5 * settings.learning_rate * math.log(odds)
            strengths.append(strength)
            score += np.float32(2 * strength) * vote - np.float32(strength)
            weight *= 1 + math.expm1(2 * strength) * wrong
            _balance(weight, classes)
            if uniformity:
                uniformity(score, weight)
                _balance(weight, classes)
            # After a perfect tree, or a useless one, every further tree would be the same.
            ended = error < _LEAST_ERROR or (strength < 1e-9 and len(trees) > 1)
            if ended or len(trees) % max(settings.n_trees // _STAGES, 1) == 0:
                rejection, divergence = self._quality(sample, score)
                stages["trees"].append(len(trees))
                stages["rejection"].append(rejection)
                stages["jsd"].append(divergence)
            if ended:
                break
        self.arrays |= {
            "splits": np.concatenate(trees),
            "offsets": offsets_from(np.array([len(tree) for tree in trees])),
            "strengths": np.array(strengths, np.float32),
        }
        self.training["stages"] = stages

    def _quality(self, sample: Sample, score: Floats) -> tuple[float, float | None]:
        """Rejection and JSD at 50% of the training signal, since boosting has no loss."""
        passing = score >= sample.cut(score)
        # Where no background passes, the rejection is at least the number of background jets.
        one_jet = 1 / int(np.count_nonzero(~sample.signal))
        rejection = 1 / max(sample.background_fraction(passing), one_jet)
        if not self.protected:
            return rejection, None
        x, weight = sample.background(self.protected[0])
        passes = passing[~sample.signal]
        spectra = [np.histogram(x, 50, weights=weight * side)[0] for side in (passes, ~passes)]
        divergence = float(jsd(*spectra))
        return rejection, divergence if math.isfinite(divergence) else None

    def compute(self, columns: Columns) -> Floats:
        forest = (self.arrays[name] for name in ("splits", "offsets", "strengths"))
        votes: Floats = forest_votes(self._binned(columns), *forest)
        return votes


class AdaBoostSettings(UBoostSettings):
    alpha: Literal[0] = 0
    """AdaBoost has no uniforming rate."""
    protected: tuple[str, ...] = ()
    """A column whose JSD the diagnostic figure is to show. It does not change the trees."""


class AdaBoost(UBoost):
    """The same trees as uBoost's, without the uniforming weights.

    Example:
        >>> js.taggers.AdaBoost(n_trees=100).fit(table).predict(table)
    """

    method = "adaboost"
    settings_class = AdaBoostSettings

    @takes_settings(AdaBoostSettings, without=("alpha", *_FOR_UNIFORMITY))
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)

    @property
    def title(self) -> str:
        return "AdaBoost"

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in _FOR_UNIFORMITY:
            if self.settings.is_changed(name):
                raise InputError(f"AdaBoost has no use for {name}. Leave it out, or use UBoost.")


def _thresholds(column: Floats) -> Floats:
    """Up to BINS - 1 edges at even quantiles, between distinct values. The rest are infinite."""
    ordered = np.sort(column.astype(np.float32))
    values = np.unique(ordered)
    above = values
    if len(values) > BINS:
        above = np.unique(ordered[np.arange(BINS) * len(ordered) // BINS])
    edges: Floats = 0.5 * (above[1:].astype(float) + values[np.searchsorted(values, above[1:]) - 1])
    return np.pad(edges, (0, BINS - 1 - len(edges)), constant_values=np.inf)


def _balance(weight: Floats, classes: tuple[slice, slice]) -> None:
    for members in classes:
        weight[members] *= 0.5 / weight[members].sum()


def _neighbour_sums(points: Floats, count: int) -> Callable[[Floats], Floats]:
    """Return the sum of a column over each point's `count` nearest, itself included."""
    count = min(count, len(points))
    if points.shape[1] == 1:
        # The points are in order, so neighbours are a window, which slides on at these midpoints.
        x = points[:, 0]
        first = np.searchsorted(0.5 * (x[count:] + x[:-count]), x)
        first = first.clip(np.arange(len(x)) - count + 1, np.arange(len(x)))

        def in_window(column: Floats) -> Floats:
            total: Floats = np.concatenate([[0], np.cumsum(column)])
            return (total[count:] - total[:-count]).take(first)

        return in_window
    spread = points.std(axis=0)
    points = points / np.where(spread > 0, spread, 1)
    nearest = scipy.spatial.KDTree(points).query(points, count)[1].astype(np.int32).ravel()
    matrix = scipy.sparse.csr_array(
        (np.ones(len(nearest), np.float32), nearest, np.arange(len(points) + 1) * count)
    )
    return lambda column: matrix @ column.astype(np.float32)


def _uniformity(
    tagger: UBoost, sample: Sample, given: Floats, classes: tuple[slice, slice]
) -> Callable[[Floats, Floats], None]:
    """Return the step that multiplies the boosting weights by uBoost's uniforming ones."""
    settings = tagger.settings
    points = np.stack([sample.columns[name].astype(float) for name in tagger.protected], axis=1)
    sums = [_neighbour_sums(points[members], settings.neighbours) for members in classes]
    totals = [nearby(given[members]) for nearby, members in zip(sums, classes, strict=True)]
    # The flattened class is "right" where signal passes, or where background fails.
    is_signal = settings.flatten == "signal"
    flat = classes[is_signal]
    target = settings.efficiency if is_signal else 1 - settings.efficiency

    def step(score: Floats, weight: Floats) -> None:
        towards = score if is_signal else -score
        right = given * (towards > weighted_quantile(towards[flat], given[flat], 1 - target))
        gaps = [
            target - nearby(right[members]) / total
            for nearby, members, total in zip(sums, classes, totals, strict=True)
        ]
        # As in hep_ml, the mean gap that sets the rate is taken over both classes.
        mean_gap = sum(
            np.abs(gap) @ weight[members] for gap, members in zip(gaps, classes, strict=True)
        )
        rate = -settings.alpha * math.log(max(mean_gap, _LEAST_ERROR))
        weight[flat] *= np.exp(gaps[is_signal] * rate)

    return step
