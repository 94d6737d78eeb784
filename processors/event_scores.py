"""Every discriminant of a chunk's events, for any jet threshold, each computed once."""

import numpy as np

from jetsieve.kernels.arrays import Floats, Mask
from jetsieve.kernels.association import Associated, event_scores
from jetsieve.kernels.jagged import Lists, select_in_lists
from jetsieve.kernels.llr import log_odds
from jetsieve.kernels.mlpl import best_groups
from jetsieve.kernels.reductions import nth_highest, nth_of_one_kind
from jetsieve.models.estimate import Estimate
from jetsieve.processors.cuts import Cut, Discriminant
from jetsieve.processors.pileup_settings import PileupSettings

_MEDIAN_SIGMA = 0.2
"""mm. A median has no error of its own, so its MLPL is the χ² of the tightest group."""


class EventScores:
    """Call it with a discriminant and a threshold. An event with too few jets gets -inf.

    Args:
        jets: Each event's selected ones, in falling pT.
        most_jets: No event has more.
        estimate: Of each jet's z.
        median: The pT-weighted median of its tracks' z, if there are tracks.
        associated: What the association says, if it ran.
        settings: The run's.
    """

    def __init__(
        self,
        jets: Lists,
        most_jets: int,
        estimate: Estimate,
        median: Floats | None,
        associated: Associated | None,
        settings: PileupSettings,
    ) -> None:
        self._jets, self._most_jets, self._estimate = jets, most_jets, estimate
        self._median, self._associated, self._settings = median, associated, settings
        self._found: dict[tuple[Discriminant, float | None], Floats] = {}

    def has(self, discriminant: Discriminant) -> bool:
        """Whether this dataset has what it needs."""
        if discriminant.kind in ("association", "rpt"):
            return self._associated is not None
        return discriminant.kind != "truth" or "true_z" in self._jets.columns

    def __call__(self, discriminant: Discriminant, threshold: float | None = None) -> Floats:
        key = discriminant, None if threshold == self._settings.min_pt else threshold
        if key not in self._found:
            self._found[key] = self._compute(*key)
        return self._found[key]

    def passes(self, cut: Cut) -> Mask:
        first, *others = (self(x.discriminant, x.threshold) >= x.least for x in cut.terms)
        for other in others:
            first = first & other
        return first

    def _compute(self, discriminant: Discriminant, threshold: float | None) -> Floats:
        (kind, (n, m)), jets, associated = discriminant, self._jets, self._associated
        offsets, pt = jets.offsets, jets["pt"]
        if kind in ("pt", "truth"):
            if threshold is not None:
                return np.where(self(discriminant) > threshold, self(discriminant), -np.inf)
            if kind == "truth":
                return nth_of_one_kind(offsets, jets["true_z"], pt, n)
            nth = pt.take(offsets[:-1] + (n - 1), mode="clip") if len(pt) else offsets[:-1]
            return np.where(np.diff(offsets) >= n, nth.astype(np.float64), -np.inf)
        if kind == "association":
            assert associated
            return event_scores(offsets, associated.odds, pt, n, m, threshold or 0)
        if kind == "rpt":
            assert associated
            rpt = np.where(pt > threshold, associated.rpt, np.nan) if threshold else associated.rpt
            # In percent, it suits the other scores' bins.
            return 100 * nth_highest(offsets, rpt, n)

        estimate, median = self._estimate, self._median
        if threshold is not None:
            offsets, kept = select_in_lists(offsets, pt > threshold)
            estimate, median = estimate.take(kept), None if median is None else median.take(kept)
        if kind == "llr":
            density, prior = (estimate.evidence, estimate.means, estimate.widths), self._settings
            return log_odds(offsets, *density, n, m, *prior.constants(), self._most_jets)
        z, sigma = estimate.z, estimate.sigma
        if kind == "median_mlpl":
            assert median is not None
            z, sigma = median, np.full_like(median, _MEDIAN_SIGMA)
        return best_groups(offsets, z, sigma, n, m, self._most_jets)[0]
