"""Whether a fixed cut keeps the same fraction of background at every mass, ρ and pT."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from jetsieve.analysis.tagger_spectra import Rows
from jetsieve.execution.result import Result
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.processors.decorrelation_histograms import BACKGROUND, rho_of
from jetsieve.processors.map_record import errors_in

AXES = ("pt", "mass", "rho")
VIEWS = ("mass", "rho", "pt", "map")
"""The last is over ρ and pT together."""
_FEWEST_PASSING = 15
"""Bins are joined until each expects this many effective jets to pass, or the χ² would not hold."""


@dataclass(frozen=True)
class View:
    """The efficiency in some bins, and the test that it is the target in all of them."""

    low: Floats
    high: Floats
    """(bins,) edges or, for the map, (bins, 2): in ρ and in pT."""
    efficiency: Floats
    error: Floats
    """From the jets that are tested, and from those that the map was fitted on."""
    chi2: float
    ndf: int

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.ndf, self.chi2)) if self.ndf > 0 else np.nan

    def figures(self) -> dict[str, Any]:
        return {
            "chi2": self.chi2 if self.ndf > 0 else None,
            "ndf": self.ndf,
            "p_value": self.p_value,
        }


def tested_datasets(result: Result) -> list[str]:
    """Return the background whose process is named QCD…, or else all. W or top jets would peak."""
    members = result.members("background")
    qcd = [x for x in members if is_named_qcd(result.metadata[x].process or x)]
    return qcd or members


def is_named_qcd(process: str) -> bool:
    return process.lower().lstrip("/").startswith("qcd")


def is_in_sample(result: Result, tagger: str) -> bool:
    """Whether a map was fitted on the tested files, with or without cross-validation.

    It then follows their fluctuations, so every test of it is lenient.
    """
    fitted, tested = tuple(result.maps.get(tagger, {}).get("files", ())), tested_datasets(result)
    return any(x.identity.startswith(fitted) for x in result.ledger.files if x.dataset in tested)


class Closure:
    """One tagger's background at one working point.

    Attributes:
        target: The working point for a fixed cut, and else the fraction of all jets that passes.
    """

    def __init__(self, result: Result, tagger: str, point: str) -> None:
        name, templates = f"{tagger}:closure", result.templates
        binning = result.binning(name)
        self._axes = [binning.bins(axis) for axis in AXES]
        shape = tuple(axis.size for axis in self._axes)
        datasets = tested_datasets(result)
        rows = Rows.of(result, name, result.total(name, datasets))
        cell = np.ravel_multi_index([rows.bins[axis] for axis in AXES], shape)
        cut = np.searchsorted(binning.bins("score").edges, templates.cuts(tagger)[point])
        passing = rows.sums[:, 0] * (rows.bins["score"] > cut)
        columns = (passing, *rows.sums.T)
        self._sums = np.stack([np.bincount(cell, x, np.prod(shape)) for x in columns], axis=-1)
        """(cells, 3): the passing weight, all weight, and the squares of all."""
        self._index = dict(zip(AXES, np.indices(shape).reshape(len(AXES), -1), strict=True))

        passes, total, squares = self._sums.sum(axis=0)
        self.is_fixed = templates.is_fixed(tagger, point)
        self.efficiency = float(passes / total) if total > 0 else np.nan
        self.target = float(point) if self.is_fixed else self.efficiency
        spread = self.target * (1 - self.target) * squares
        self.efficiency_error = float(np.sqrt(spread) / total) if total > 0 else np.nan

        errors = errors_in(result.maps.get(tagger, {}))
        self._points: Integers = np.zeros(0, int)
        """The cells of some points, at which the map's errors are known."""
        self._point_weights: Floats = np.zeros(0)
        self._modes: Floats = np.zeros((0, 0))
        if errors is not None and not is_in_sample(result, tagger):
            weights = result.dense_total("jets", datasets)[BACKGROUND, 1:-1, 1:-1, 0]
            along_pt, along_mass = (result.binning("jets").bins(x).edges for x in ("pt", "mass"))
            k, j = np.nonzero(weights > 0)
            pt, mass = (
                np.sqrt(along_pt[k] * along_pt[k + 1]),
                (along_mass[j] + along_mass[j + 1]) / 2,
            )
            positions = zip(self._axes, (pt, mass, rho_of(mass, pt)), strict=True)
            self._points = np.ravel_multi_index([axis.index(x) for axis, x in positions], shape)
            self._point_weights, self._modes = weights[k, j], errors.at(self.target, mass, pt)

    def view(self, against: str) -> View:
        """Return the test against one of `VIEWS`."""
        everywhere = np.ones(len(self._sums), bool)
        group = np.full(len(self._sums), -1)
        low: list[Any] = []
        high: list[Any] = []
        if against == "map":
            for in_range, pt_low, pt_high in self._joined("pt", everywhere):
                for members, rho_low, rho_high in self._joined("rho", in_range):
                    group[members] = len(low)
                    low.append([rho_low, pt_low])
                    high.append([rho_high, pt_high])
        else:
            for members, own_low, own_high in self._joined(against, everywhere):
                group[members] = len(low)
                low.append(own_low)
                high.append(own_high)
        return self._test(group, np.array(low), np.array(high))

    def _is_enough(self, sums: Floats) -> bool:
        rarer = min(self.target, 1 - self.target)
        return bool(sums[1] > 0 and rarer * sums[1] ** 2 >= _FEWEST_PASSING * sums[2])

    def _joined(self, axis: str, cells: Any) -> list[tuple[Any, Any, Any]]:
        """Join an axis's bins until each has enough of these cells' jets.

        Returns each one's cells, and its lower and upper edge. No score decides them.
        """
        index, edges = self._index[axis], self._axes[AXES.index(axis)].edges
        sums = np.stack(
            [np.bincount(index[cells], x, len(edges) + 1) for x in self._sums[cells].T], 1
        )
        filled = np.flatnonzero(sums[:, 2])
        if not len(filled) or not self._is_enough(sums.sum(axis=0)):
            return []
        starts = [filled[0]]
        for stop in filled[1:]:
            before, after = sums[starts[-1] : stop].sum(axis=0), sums[stop:].sum(axis=0)
            if self._is_enough(before) and self._is_enough(after):
                starts.append(stop)
        padded = np.concatenate([edges[:1], edges, edges[-1:]])
        return [
            (cells & (index >= start) & (index < stop), padded[start], padded[stop])
            for start, stop in itertools.pairwise([*starts, filled[-1] + 1])
        ]

    def _test(self, group: Integers, low: Floats, high: Floats) -> View:
        members = np.arange(len(low))[:, None] == group
        passes, total, squares = (members @ self._sums).T
        # The variance is that which the target implies. The passing jets' own would make a bin
        # that has fluctuated down seem the more precise.
        covariance = np.diag(self.target * (1 - self.target) * squares / total**2)
        weights = members[:, self._points] * self._point_weights
        modes = weights @ self._modes / weights.sum(axis=1, keepdims=True).clip(1e-300)
        covariance += modes @ modes.T
        efficiency, inverse = passes / total, np.linalg.inv(covariance)
        expected = self.target
        if not self.is_fixed and len(low):
            expected = (inverse @ efficiency).sum() / inverse.sum()
        chi2 = float((efficiency - expected) @ inverse @ (efficiency - expected))
        ndf = len(low) if self.is_fixed else max(len(low) - 1, 0)
        return View(low, high, efficiency, np.sqrt(np.diag(covariance)), chi2, ndf)
