"""Events into the histograms from which a trigger's efficiency and rate come."""

import numpy as np

from jetsieve.processors import pileup_histograms as axes
from jetsieve.processors.pileup_evaluation import PileupEvaluation
from jetsieve.processors.sums import Fills, Indices


def fill_trigger_study(found: PileupEvaluation, sums: Fills) -> None:
    weights, selected = found.weights, found.selected
    by_jets: Indices = {"jets": found.jet_class}
    sums.fill("selected", weights, by_jets, selected)
    for number, passes in enumerate(found.decisions):
        sums.fill("cuts", weights, {**by_jets, "cut": number, "decision": passes}, selected)
    if weights.shift is not None:
        return
    for (method, threshold), score in found.scan.items():
        indices = {**by_jets, "threshold": threshold, "score": axes.SCORE.index(score)}
        sums.fill(f"{method}_scan", weights, indices, score > -np.inf)
    for number, (passes, pt) in enumerate(zip(found.decisions, found.reference_pt, strict=False)):
        indices = {"cut": number, "pt": axes.REFERENCE_PT.index(pt), "decision": passes}
        sums.fill("turn_on", weights, indices, selected & (pt > 0))
