"""Pass and fail mass spectra, from the stored histograms that still have a score axis.

A flat tagger's cuts are known beforehand, so its score axis has just those edges. Any other's cut
is the edge that comes nearest to the efficiency, once all background has been summed.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import hist
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.axes import NOMINAL, VARIED, Binnings, Categories
from jetsieve.processors.histograms import require_room
from jetsieve.processors.sums import SumsStore

TEMPLATES = "templates"
REGIONS = ("pass", "fail")
PASS, FAIL = range(len(REGIONS))


def working_point(efficiency: float) -> str:
    """Return the label of a background efficiency, such as `0.05`."""
    return np.format_float_positional(efficiency)


class Templates:
    """Reads a decorrelation result's working points and templates.

    Args:
        settings: The result's.
        binnings: Its histograms' axes.
        sums: Their unscaled contents.
        scales: The factor on each dataset.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        binnings: Binnings,
        sums: SumsStore,
        scales: Mapping[str, float],
    ) -> None:
        self._about, self._binnings = settings.get("taggers", {}), binnings
        self._sums, self._scales = sums, scales
        self.working_points = list(map(working_point, settings.get("background_efficiency", ())))
        self.taggers = [name for name in self._about if f"{name}:{TEMPLATES}" in binnings]
        """Those that have templates."""
        self._cuts: dict[str, dict[str, float]] = {}

    def is_fixed(self, tagger: str, point: str) -> bool:
        """Whether the tagger itself says where to cut, and not this run's background."""
        return point in self._about[tagger]["fixed_cuts"]

    def cuts(self, tagger: str) -> dict[str, float]:
        """Return the score, rising towards signal, from which jets pass each working point.

        A working point is left out if the background cannot place its cut.
        """
        if tagger not in self._cuts:
            fixed = self._about[tagger].get("fixed_cuts", {})
            measured = self._measure(tagger, [x for x in self.working_points if x not in fixed])
            found = measured | fixed
            self._cuts[tagger] = {x: found[x] for x in self.working_points if x in found}
        return self._cuts[tagger]

    def _measure(self, tagger: str, points: Sequence[str]) -> dict[str, float]:
        if not points:
            return {}
        axis = self._binnings[f"{tagger}:closure"].bins("score")
        weights = np.zeros(axis.size)
        for dataset, scale in self._scales.items():
            if filled := self._sums.read(dataset, f"{tagger}:closure"):
                weights += scale * np.bincount(
                    filled.bins % axis.size, filled.sums[:, 0, 0], axis.size
                )
        # Each of these bins could be the lowest that passes.
        candidates = np.flatnonzero(weights)[1:]
        if not weights.sum() > 0 or not len(candidates):
            return {}
        kept = np.cumsum(weights[::-1])[::-1][candidates] / weights.sum()
        cuts = {}
        for point in points:
            nearest = np.argmin(abs(kept - float(point)))
            if 0.5 < kept[nearest] / float(point) < 2 and kept[nearest] < 1:
                cuts[point] = float(axis.edges[candidates[nearest] - 1])
        return cuts

    def read(self, tagger: str, dataset: str, point: str) -> Floats:
        """Return (variation, class, region, pt, mass, 2) scaled sums, with the flow bins."""
        name = f"{tagger}:{TEMPLATES}"
        binning, scale = self._binnings[name], self._scales[dataset]
        classes, pts, masses, scores = binning.shape(NOMINAL)
        first_passing = np.searchsorted(binning.bins("score").edges, self.cuts(tagger)[point]) + 1
        shape = classes, len(REGIONS), pts, masses
        dense = np.zeros((math.prod(shape), len(binning.variations), 2))
        for block, columns in ((NOMINAL, dense[:, :1]), (VARIED, dense[:, 1:])):
            if filled := self._sums.read(dataset, name, block):
                kind, pt, mass, score = np.unravel_index(
                    filled.bins, (classes, pts, masses, scores)
                )
                region = np.where(score >= first_passing, PASS, FAIL)
                np.add.at(
                    columns, np.ravel_multi_index((kind, region, pt, mass), shape), filled.sums
                )
        return np.moveaxis(dense, 1, 0).reshape(-1, *shape, 2) * [scale, scale**2]

    def to_hist(self, datasets: Sequence[str], variations: Sequence[str]) -> hist.Hist:
        """Return the histogram `templates`. A working point without a cut has NaN."""
        if not self.taggers:
            raise InputError(
                "The result has no templates. Run again with --background-efficiency, --pt-bins or "
                "--mass-bins."
            )
        binning = self._binnings[f"{self.taggers[0]}:{TEMPLATES}"]
        axes = (
            Categories("variation", tuple(variations)),
            Categories("tagger", tuple(self.taggers)),
            Categories("working_point", tuple(self.working_points)),
            Categories("region", REGIONS),
            binning.bins("pt"),
            binning.bins("mass"),
        )
        require_room(TEMPLATES, [len(datasets), *(axis.size for axis in axes)])
        histogram = hist.Hist(
            hist.axis.StrCategory(list(datasets), name="dataset", growth=True),
            *(axis.to_hist() for axis in axes),
            storage=hist.storage.Weight(),
        )
        view, chosen = histogram.view(flow=True), list(map(binning.variations.index, variations))
        for row, k, j in np.ndindex(len(datasets), len(self.taggers), len(self.working_points)):
            tagger, point = self.taggers[k], self.working_points[j]
            sums = np.full(2, np.nan)
            if point in self.cuts(tagger):
                sums = self.read(tagger, datasets[row], point)[chosen].sum(axis=1)
            view.value[row, :, k, j], view.variance[row, :, k, j] = sums[..., 0], sums[..., 1]
        return histogram
