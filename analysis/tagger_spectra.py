"""A tagger's signal and background, from its sparse histograms."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jetsieve.analysis.roc import Roc, roc_of, uncertain_cuts
from jetsieve.analysis.spectrum import Spectrum, edges_of
from jetsieve.analysis.working_points import FullBins
from jetsieve.errors import InputError
from jetsieve.execution.result import Names, Result, require_result
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.divergence import RandomCuts, jsd, jsd_error
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.models.taggers.base import WORKING_POINT
from jetsieve.models.taggers.weights import PT_BINS
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.decorrelation_histograms import (
    CLASSES,
    MASS_BINS,
    PT_RANGES,
    SIGNAL,
    signal_factors,
)

_OF_ANY_SCALE = ("variable", "ddt", "knn", "css", "custom", "model")
"""Methods whose scores may be crowded anywhere, where the bins are not the finest."""


class Rows(NamedTuple):
    """A histogram's filled bins, as a table."""

    bins: dict[str, Integers]
    """Along each axis, by its name."""
    sums: Floats
    """(rows, 2)."""

    @classmethod
    def of(cls, result: Result, name: str, filled: FilledBins) -> "Rows":
        index, rest = {}, filled.bins
        for axis in reversed(result.binning(name).axes):
            rest, index[axis.name] = np.divmod(rest, axis.size)
        return cls(index, filled.sums[:, 0])

    def where(self, keep: Mask) -> "Rows":
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        return Rows({k: x.take(rows) for k, x in self.bins.items()}, self.sums.take(rows, axis=0))

    def along(self, axis: str, size: int) -> Floats:
        """Return (size, 2) sums over the other axes."""
        return _sum_by(self.bins[axis], self.sums, size)


def _sum_by(index: Integers, sums: Floats, size: int) -> Floats:
    return np.stack([np.bincount(index, sums[:, k], size) for k in (0, 1)], axis=1).astype(float)


def _without_gaps(edges: Floats, parts: Sequence[Rows]) -> tuple[Floats, list[Rows]]:
    """Join each run of score bins that are empty in all `parts`. Most of the axis is."""
    filled = np.zeros(len(edges) + 1, bool)
    for rows in parts:
        filled[rows.bins["score"]] = True
    kept = filled[:-1] | filled[1:]
    kept[[0, -1]] = True
    kept_edges = np.flatnonzero(kept)
    new_bin = np.empty(len(filled), np.int32)
    new_bin[0], new_bin[kept_edges + 1] = 0, np.arange(1, len(kept_edges) + 1)
    renumbered = [Rows(x.bins | {"score": new_bin.take(x.bins["score"])}, x.sums) for x in parts]
    return edges[kept_edges], renumbered


@dataclass(frozen=True)
class Comparison:
    """One tagger's signal and background, over all jets or a range of pT or vertices."""

    signal: Spectrum
    """Reweighted to the background's pT spectrum."""
    masses: Rows
    """The background's score and mass."""
    random_cuts: RandomCuts
    full_bins: FullBins

    @functools.cached_property
    def background(self) -> Spectrum:
        return Spectrum(self.signal.edges, self.masses.along("score", len(self.signal.sums)))

    @functools.cached_property
    def uncut(self) -> Floats:
        """The (masses, 2) sums of all background."""
        return self.masses.along("mass", MASS_BINS + 2)[1:-1]

    def roc(self, efficiency: ArrayLike = WORKING_POINT) -> Roc:
        return roc_of(self.signal, self.background, efficiency, self.full_bins)

    def passing(self, position: float) -> Floats:
        """The (masses, 2) sums of the background that passes a cut."""
        rows = self.masses.where(self.masses.bins["score"] > position - 1)
        kept = np.minimum(rows.bins["score"] + 1 - position, 1)
        return _sum_by(rows.bins["mass"], rows.sums * kept[:, None], MASS_BINS + 2)[1:-1]

    def sculpting(self, position: float) -> dict[str, float]:
        """The JSD between passing and failing background, its error, and its statistical limit."""
        passing = self.passing(position)
        limit, spread = self.random_cuts.jsd(float(self.background.efficiency(position)[0]))
        return {
            "jsd": self._jsd(passing),
            "jsd_error": jsd_error(passing, self.uncut - passing, spread),
            "jsd_limit": limit,
            "jsd_limit_spread": spread,
        }

    def sculpting_at_working_point(self, position: float) -> dict[str, float]:
        """The same for a cut that the signal has set, whose uncertainty then adds to the error."""
        found = self.sculpting(position)
        if self.signal:
            cuts = uncertain_cuts(self.signal, np.array([position]))
            looser, tighter = (self._jsd(self.passing(float(cut[0]))) for cut in cuts)
            from_the_cut = np.nan_to_num(0.5 * (looser - tighter))
            found["jsd_error"] = float(np.hypot(found["jsd_error"], from_the_cut))
        return found

    def _jsd(self, passing: Floats) -> float:
        return float(jsd(passing[:, 0], (self.uncut - passing)[:, 0]))


def taggers(result: Result) -> dict[str, dict[str, Any]]:
    return dict(require_result(result, "decorrelation").settings["taggers"])


def distinct_titles(about: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Return each tagger's title, after its name if another has the same title."""
    uses = Counter(tagger["title"] for tagger in about.values())
    return {
        name: x["title"] if uses[x["title"]] == 1 else f"{name}: {x['title']}"
        for name, x in about.items()
    }


class Spectra:
    """The taggers' spectra for some of a result's datasets; by default, of all but the blind."""

    def __init__(self, result: Result, datasets: Names = None) -> None:
        self.result, self.taggers = result, taggers(result)
        self._datasets = [x for x in result.choose_datasets(datasets) if x not in result.blinded]
        self._jets = result.dense_total("jets", self._datasets)
        self._factors = signal_factors(self._jets)
        self._random_cuts: dict[tuple[str, int, int], RandomCuts] = {}
        self._weights: dict[str, Rows] = {}
        self._latest: dict[tuple[str, str], Comparison] = {}

    def jets(self, kind: str) -> Floats:
        """A class's (masses, 2) sums. The signal is reweighted to the background's pT spectrum."""
        sums = self._jets[CLASSES.index(kind)]
        if CLASSES.index(kind) == SIGNAL:
            sums = sums * np.stack([self._factors, self._factors**2], axis=1)[:, None]
        by_mass: Floats = sums.sum(axis=0)[1:-1]
        return by_mass

    def compare(self, name: str, kind: str = "background") -> Comparison:
        """With `kind` as `unlabelled`, those jets take the place of the background."""
        if (name, kind) not in self._latest:
            masses = self._rows(name, "mass", kind)
            masses = masses.where(masses.bins["class"] == CLASSES.index(kind))
            edges = edges_of(self.result, f"{name}:mass")
            signal, random_cuts = self._signal(name, "signal"), self.random_cuts()
            self._latest = {
                (name, kind): self._comparison(name, edges, signal, masses, random_cuts)
            }
        return self._latest[name, kind]

    def unlabelled(self, name: str, datasets: Names) -> Spectrum:
        """The scores of some datasets' unlabelled jets."""
        histogram = f"{name}:mass"
        rows = Rows.of(self.result, histogram, self.result.total(histogram, datasets))
        rows = rows.where(rows.bins["class"] == CLASSES.index("unlabelled"))
        edges, (rows,) = _without_gaps(edges_of(self.result, histogram), [rows])
        return Spectrum(edges, rows.along("score", len(edges) + 1))

    def roc_in_window(self, name: str, efficiency: ArrayLike) -> Roc:
        """The ROC curve of the tagger's cut and the mass window together."""
        signal, background = self._signal(name, "signal"), self._rows(name, "window", "background")
        inside = [signal.where(signal.bins["window"] == 1), background]
        edges, inside = _without_gaps(edges_of(self.result, f"{name}:window"), inside)
        signal_in, background_in = (
            Spectrum(edges, rows.along("score", len(edges) + 1), self.jets(kind).sum(axis=0))
            for rows, kind in zip(inside, ("signal", "background"), strict=True)
        )
        return roc_of(signal_in, background_in, efficiency, self._full_bins(name))

    def in_ranges(
        self, name: str, against: str, joined: int = 1
    ) -> tuple[Floats, list[Comparison]]:
        """The edges of the ranges of `pt` or `npv`, `joined` at a time, and their comparisons."""
        histogram = f"{name}:mass_vs_{against}"
        masses = self._rows(name, f"mass_vs_{against}", "background")
        edges, ranges = edges_of(self.result, histogram), edges_of(self.result, histogram, against)
        if against == "npv":
            signal = self._signal(name, "signal_vs_npv")
        else:
            fine, sums = self._signal(name, "signal")
            lower_edge = np.append(-np.inf, edges_of(self.result, f"{name}:signal"))[fine["score"]]
            score = np.searchsorted(edges, lower_edge, "right")
            pt_range = (fine["pt"] - 1) // (PT_BINS // PT_RANGES) + 1
            signal = Rows({"pt": pt_range, "score": score}, sums)
        found = []
        for first in range(1, len(ranges), joined):
            own = (
                rows.where((rows.bins[against] >= first) & (rows.bins[against] < first + joined))
                for rows in (signal, masses)
            )
            random_cuts = self.random_cuts(against, first, first + joined)
            found.append(self._comparison(name, edges, next(own), next(own), random_cuts))
        return ranges[::joined], found

    def random_cuts(
        self, against: str = "pt", first: int = 0, stop: int = PT_RANGES + 2
    ) -> RandomCuts:
        """For the background in some bins of `pt` or `npv`; by default, for all of it."""
        if (against, first, stop) not in self._random_cuts:
            rows = self._weight_groups(against)
            rows = rows.where((rows.bins[against] >= first) & (rows.bins[against] < stop))
            groups, group = np.unique(rows.bins["weight"], return_inverse=True)
            shape = MASS_BINS + 2, len(groups), 2
            sums = _sum_by(rows.bins["mass"] * len(groups) + group, rows.sums, shape[0] * shape[1])
            self._random_cuts[against, first, stop] = RandomCuts(sums.reshape(shape)[1:-1])
        return self._random_cuts[against, first, stop]

    def _weight_groups(self, against: str) -> Rows:
        """The background by range and mass, in groups whose scaled weights span a factor 4."""
        if against in self._weights:
            return self._weights[against]
        result, name = self.result, f"weights_vs_{against}"
        if name not in result.binnings:
            # Format 1 kept no weights, so each mass bin is one group.
            rows = self._rows(next(iter(self.taggers)), f"mass_vs_{against}", "background")
            found = Rows(rows.bins | {"weight": np.zeros_like(rows.bins["mass"])}, rows.sums)
        else:
            # Each dataset has its own scale, so the weights are grouped after that is applied.
            parts = [result.total(name, []), *(result.total(name, x) for x in self._datasets)]
            rows = Rows.of(result, name, FilledBins(*map(np.concatenate, zip(*parts, strict=True))))
            rows = rows.where(rows.sums[:, 0] != 0)
            typical = rows.sums[:, 1] / rows.sums[:, 0]
            group = 2 * (np.frexp(typical)[1] // 2) + (typical < 0)
            found = Rows(rows.bins | {"weight": group}, rows.sums)
        return self._weights.setdefault(against, found)

    def _rows(self, name: str, histogram: str, kind: str) -> Rows:
        if name not in self.taggers:
            raise InputError(f"The result has no tagger {name}. It has: {', '.join(self.taggers)}.")
        datasets = [x for x in self._datasets if self.result.counts[x][f"jets_{kind}"]]
        full_name = f"{name}:{histogram}"
        return Rows.of(self.result, full_name, self.result.total(full_name, datasets, NOMINAL))

    def _signal(self, name: str, histogram: str) -> Rows:
        index, sums = self._rows(name, histogram, "signal")
        factors = np.stack([self._factors, self._factors**2], axis=1)
        return Rows(index, sums * factors.take(index["pt"], axis=0))

    def _comparison(
        self, name: str, edges: Floats, signal: Rows, masses: Rows, random_cuts: RandomCuts
    ) -> Comparison:
        edges, (signal, masses) = _without_gaps(edges, [signal, masses])
        spectrum = Spectrum(edges, signal.along("score", len(edges) + 1))
        return Comparison(spectrum, masses, random_cuts, self._full_bins(name))

    def _full_bins(self, name: str) -> FullBins:
        if self.result.first_format == 1:
            return FullBins.COARSE
        has_its_own_scale = self.taggers[name]["method"] in _OF_ANY_SCALE
        return FullBins.UNKNOWN if has_its_own_scale else FullBins.TIES
