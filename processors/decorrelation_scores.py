"""Each selected jet's scores. A shift runs no tagger again whose inputs it leaves alone."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.device import first_true
from jetsieve.kernels.jagged import compact
from jetsieve.models.protocols import JetTagger
from jetsieve.models.taggers.base import BASE_SCORE, computes_anywhere, scores_of
from jetsieve.models.taggers.table import Columns
from jetsieve.processors.jet_selection import SelectedJets
from jetsieve.processors.loaded import Loaded

Selected = tuple[Loaded, SelectedJets]
Scorer = Callable[[Columns], Floats]


def score_jets(
    taggers: Mapping[str, JetTagger], selected: Sequence[Selected]
) -> list[dict[str, Floats]]:
    """Return each tagger's scores, for the nominal chunk and then under each shift."""
    scores: list[dict[str, Floats]] = [{} for _ in selected]
    for name, tagger in taggers.items():
        found = _scores(name, tagger, selected)
        for own, score, (loaded, jets) in zip(scores, found, selected, strict=True):
            if (jet := first_true(~np.isfinite(score))) is not None:
                cure = "One of its inputs is far out of range."
                raise loaded.chunk.error(f"{name} gave no finite score", int(jets.event[jet]), cure)
            own[name] = score
    return scores


def _scores(name: str, tagger: JetTagger, selected: Sequence[Selected]) -> list[Floats]:
    def refusal(problem: str) -> InputError:
        return selected[0][0].chunk.error(f"{name} {problem}", cure="Give one number for each jet.")

    own_tagger: Any = tagger
    base = getattr(tagger, "base", None)
    if base is None or not computes_anywhere(tagger):
        score = functools.partial(scores_of, tagger, refusal=refusal)
        return _once_for_each_jet(score, tagger.inputs, selected)
    # A map reads the mass, and the network below it may not.
    bases = _once_for_each_jet(own_tagger.base_score, base.inputs, selected)
    return [
        own_tagger.compute(jets.columns | {BASE_SCORE: own})
        for own, (_, jets) in zip(bases, selected, strict=True)
    ]


def _once_for_each_jet(
    score: Scorer, inputs: Sequence[str], selected: Sequence[Selected]
) -> list[Floats]:
    """Score together all jets that have the nominal inputs, whichever shift selects them."""
    alike = [pair[1] for pair in selected if _is_as_nominal(inputs, pair, selected[0])]
    if len(alike) == 1:
        return [score(jets.columns) for _, jets in selected]
    before, rows = compact(functools.reduce(np.bitwise_or, (jets.kept for jets in alike)))
    shared = score({name: alike[0].table[name].take(rows) for name in inputs})
    return [
        shared.take(before.take(jets.rows))
        if any(jets is other for other in alike)
        else score(jets.columns)
        for _, jets in selected
    ]


def _is_as_nominal(inputs: Sequence[str], own: Selected, nominal: Selected) -> bool:
    (loaded, jets), columns = own, own[0].record.columns
    read = [branch for name in inputs for branch in columns[name].branches]
    # The first column is the pT, which marks the padding that was dropped.
    if jets.dropped_padding or nominal[1].dropped_padding:
        read += next(iter(columns.values())).branches
    return not loaded.changes(read)
