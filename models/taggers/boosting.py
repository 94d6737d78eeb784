"""AdaBoost and uBoost (arXiv:1305.7248), as one booster on binned inputs."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import sparse
from scipy.spatial import KDTree

from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.compile import Array
from jetsieve.kernels.device import DeviceName
from jetsieve.kernels.divergence import jsd
from jetsieve.kernels.jagged import offsets_from
from jetsieve.kernels.substructure import VARIABLES
from jetsieve.kernels.trees import BINS, forest_votes, grow
from jetsieve.models.taggers.base import Sample, Tagger, TaggerSettings
from jetsieve.models.taggers.table import Columns
from jetsieve.models.taggers.weights import training_weights, weighted_quantile

_STAGES = 20
_LEAST_ERROR = 1e-6


class UBoostSettings(TaggerSettings):
    inputs: tuple[str, ...] = Field(VARIABLES, min_length=1)
    weighting: Literal["flat_pt", "flat_log_pt", "as_given"] = "flat_pt"
    """Each class is flattened in pT, if the table has one."""
    n_trees: PositiveInt = 500
    max_depth: int = Field(20, gt=0, le=64)
    min_leaf: float = Field(0.01, gt=0, le=0.5)
    """The least share of the jets in a leaf."""
    learning_rate: PositiveFloat = 0.5
    alpha: NonNegativeFloat = 0.3
    """The uniforming rate. At 0 this is AdaBoost."""
    flatten: Literal["background", "signal"] = "background"
    protected: tuple[str, ...] = ()
    """The columns in which that class's efficiency is to be flat: by default, the mass."""
    efficiency: float = Field(0.08, gt=0, lt=1)
    """The share of that class that *passes*, at the cut where it is to be flat."""
    neighbours: PositiveInt = 50


class UBoost(Tagger[UBoostSettings]):
    """Boosted trees that also raise the weight of jets whose neighbours are selected unevenly."""

    method = "uboost"
    settings_class = UBoostSettings
    fewest = (50, 50)

    @property
    def title(self) -> str:
        return f"uBoost (α = {self.settings.alpha:g})"

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.settings.inputs

    @property
    def protected(self) -> tuple[str, ...]:
        return self.settings.protected or (self.settings.mass,) * bool(self.settings.alpha)

    @property
    def fit_inputs(self) -> tuple[str, ...]:
        return *self.inputs, *self.protected

    def _binned(self, columns: Columns) -> Array:
        cuts = zip(self.arrays["thresholds"], self.inputs, strict=True)
        return np.stack(
            [
                bin_index(edges, columns[name].astype("f4", copy=False)).astype(np.uint8)
                for edges, name in cuts
            ]
        )

    def _fit(self, sample: Sample) -> None:
        settings = self.settings
        given = training_weights(
            settings.weighting, sample.signal, sample.weight, sample.columns.get(settings.pt), None
        )
        # In this order each class is a slice, and neighbours in one variable are adjacent.
        order = np.lexsort((*(sample.columns[name] for name in self.protected[:1]), sample.signal))
        order = order[given[order] > 0]
        sample = Sample(
            {k: x[order] for k, x in sample.columns.items()},
            sample.signal[order],
            sample.weight[order],
            sample.evaluation[order],
        )
        given, signal = given[order], sample.signal
        classes = slice(0, int((~signal).sum())), slice(int((~signal).sum()), len(signal))
        self.arrays["thresholds"] = np.stack(
            [_thresholds(sample.columns[name]) for name in self.inputs]
        )
        binned, label = (
            np.ascontiguousarray(self._binned(sample.columns).T),
            signal.astype(np.uint8),
        )
        uniformity = _uniformity(self, sample, given, classes) if settings.alpha else None

        weight, vote, score = (
            given / given.sum(),
            np.empty_like(label),
            np.zeros(len(label), np.float32),
        )
        trees: list[Array] = []
        strengths, stages = [], []
        while len(trees) < settings.n_trees:
            trees.append(
                grow(
                    binned,
                    label,
                    weight,
                    settings.max_depth,
                    math.ceil(settings.min_leaf * len(label)),
                    vote,
                )
            )
            wrong = vote != label
            error = float(weight @ wrong)
            strength = (
                0.5 * settings.learning_rate * math.log((1 - error) / max(error, _LEAST_ERROR))
            )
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
                stages.append([len(trees), *self._quality(sample, score)])
            if ended:
                break
        self.arrays |= {
            "splits": np.concatenate(trees),
            "offsets": offsets_from(np.array([len(tree) for tree in trees])),
            "strengths": np.array(strengths, np.float32),
        }
        self.training["stages"] = dict(
            zip(("trees", "rejection", "jsd"), map(list, zip(*stages, strict=True)), strict=True)
        )

    def _quality(self, sample: Sample, score: Array) -> tuple[float | None, float | None]:
        """Rejection and JSD at 50% of the training signal, since boosting has no loss."""
        passing = score >= sample.cut(score)
        share, divergence = sample.background_share(passing), np.nan
        if self.protected:
            x, weight = sample.background(self.protected[0])
            sides = passing[~sample.signal], ~passing[~sample.signal]
            divergence = jsd(*(np.histogram(x, 50, weights=weight * side)[0] for side in sides))
        # Where no background passes, the rejection is at least the number of background jets.
        return 1 / max(share, 1 / int((~sample.signal).sum())), float(divergence) if np.isfinite(
            divergence
        ) else None

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        return forest_votes(
            self._binned(columns), *(self.arrays[k] for k in ("splits", "offsets", "strengths"))
        )


class AdaBoostSettings(UBoostSettings):
    alpha: Literal[0] = 0


class AdaBoost(UBoost):
    """The same trees without the uniforming weights."""

    method = "adaboost"
    settings_class = AdaBoostSettings

    @property
    def title(self) -> str:
        return "AdaBoost"


def _thresholds(column: Array) -> Array:
    """Up to BINS - 1 edges at even quantiles, between distinct values. The rest are infinite."""
    ordered = np.sort(column.astype(np.float32))
    values = np.unique(ordered)
    above = (
        values
        if len(values) <= BINS
        else np.unique(ordered[np.arange(BINS) * len(ordered) // BINS])
    )
    edges = 0.5 * (above[1:].astype(float) + values[np.searchsorted(values, above[1:]) - 1])
    return np.pad(edges, (0, BINS - 1 - len(edges)), constant_values=np.inf)


def _balance(weight: Array, classes: tuple[slice, slice]) -> None:
    for members in classes:
        weight[members] *= 0.5 / weight[members].sum()


def _neighbour_sums(points: Array, count: int) -> Callable[[Array], Array]:
    """Return the sum of a column over each point's `count` nearest, itself included."""
    count = min(count, len(points))
    if points.shape[1] == 1:
        # The points are in order, so neighbours are a window, which slides on at these midpoints.
        x = points[:, 0]
        first = np.searchsorted(0.5 * (x[count:] + x[:-count]), x)
        first = first.clip(np.arange(len(x)) - count + 1, np.arange(len(x)))

        def in_window(column: Array) -> Array:
            total = np.concatenate([[0], np.cumsum(column)])
            return (total[count:] - total[:-count]).take(first)

        return in_window
    spread = points.std(axis=0)
    points = points / np.where(spread > 0, spread, 1)
    nearest = KDTree(points).query(points, count)[1].astype(np.int32).ravel()
    matrix = sparse.csr_array(
        (np.ones(len(nearest), np.float32), nearest, np.arange(len(points) + 1) * count)
    )
    return lambda column: matrix @ column.astype(np.float32)


def _uniformity(
    tagger: UBoost, sample: Sample, given: Array, classes: tuple[slice, slice]
) -> Callable[[Array, Array], None]:
    """Return the step that multiplies the boosting weights by uBoost's uniforming ones."""
    settings = tagger.settings
    points = np.stack([sample.columns[name].astype(float) for name in tagger.protected], axis=1)
    sums = [_neighbour_sums(points[members], settings.neighbours) for members in classes]
    totals = [nearby(given[members]) for nearby, members in zip(sums, classes, strict=True)]
    # The flattened class is "right" where signal passes, or where background fails.
    is_signal = settings.flatten == "signal"
    flat, target = classes[is_signal], settings.efficiency if is_signal else 1 - settings.efficiency

    def step(score: Array, weight: Array) -> None:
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
        weight[flat] *= np.exp(
            gaps[is_signal] * (-settings.alpha * math.log(max(mean_gap, _LEAST_ERROR)))
        )

    return step
