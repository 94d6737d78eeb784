"""What single jets and pairs of them say: calibration, the tracks' reach, and pile-up tagging."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jetsieve.analysis import tables as text
from jetsieve.analysis.roc import Roc, roc_of
from jetsieve.analysis.spectrum import NothingToShow, Spectrum, edges_of, effective_size, select
from jetsieve.analysis.tables import Table
from jetsieve.execution.result import Names, Result, require_result
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.cuts import KINDS
from jetsieve.processors.pileup_fills import JET_SCORE_PT, PAIR_PT
from jetsieve.processors.pileup_histograms import JET_SCORES

JET_EFFICIENCIES = (0.8, 0.9, 0.95, 0.99)
_FEWEST_PAIRS = 30
_QUARTILES_APART = 1.349
"""In a Gaussian's σ."""
_WIDTH_ERROR = 1.17
"""The relative error of a Gaussian's width from its quartiles, times √entries."""
_USUAL_WIDTHS = 0.5, 1.3


def jet_spectrum(result: Result, name: str, datasets: Names = None, **labels: str) -> Spectrum:
    if name not in require_result(result, "pileup").binnings:
        raise NothingToShow(f"This result is too old to have the histogram {name}. Run it again.")
    return Spectrum(edges_of(result, name), select(result, name, datasets, NOMINAL, **labels))


def calibration(result: Result, datasets: Names = None) -> dict[str, float] | None:
    """Return the width of the pairs' pull, from its quartiles, which pile-up jets hardly move."""
    pull = jet_spectrum(result, "pair_pull", datasets)
    pairs = effective_size(pull.whole)
    if pairs < _FEWEST_PAIRS or not pull:
        return None
    width = float(np.diff(pull.quantile([0.25, 0.75]))[0]) / _QUARTILES_APART
    return {"pairs": pairs, "width": width, "width_error": _WIDTH_ERROR * width / pairs**0.5}


def jet_roc(result: Result, method: str, efficiency: ArrayLike, datasets: Names = None) -> Roc:
    """The rejection of pile-up jets, by the efficiency for those of the hard collision."""
    hard, pileup = (
        jet_spectrum(result, "jet_scores", datasets, method=method, origin=origin)
        for origin in ("hard", "pileup")
    )
    return roc_of(hard, pileup, efficiency)


def summarise(result: Result) -> dict[str, Any]:
    if "pair_pull" not in result.binnings:
        return {}
    summary: dict[str, Any] = {
        "calibration": {name: calibration(result, own) for name, own in result.groups.items()}
    }
    try:
        rows = {method: jet_roc(result, method, JET_EFFICIENCIES).rows() for method in JET_SCORES}
    except NothingToShow:
        return summary
    return summary | {"pileup_jets": rows}


def notes(result: Result, summary: dict[str, Any]) -> list[str]:
    found, (low, high) = [], _USUAL_WIDTHS
    for name in result.processes:
        own = summary.get("calibration", {}).get(name)
        if own and not low - 2 * own["width_error"] < own["width"] < high + 2 * own["width_error"]:
            found.append(
                f"In {name}, the two hardest jets lie {text.number(own['width'], 2)} times as far "
                "apart as their σ say, so a cut from another sample will not keep the same events. "
                "Check the tracks' errors, or adapt the model with 'jetsieve train dipz --from'."
            )
    for name, datasets in result.processes.items() if "reach" in result.binnings else ():
        jets, tracks = (
            jet_spectrum(result, "reach", datasets, of=x) for x in ("jet", "hardest_track")
        )
        if not tracks:
            continue
        last = np.flatnonzero(tracks.sums[:, 1])[-1]
        beyond = jets.above[last + 1, 1] / jets.whole[1]
        if beyond > 0.01 and jets.above[last + 1, 1] >= 5:
            found.append(
                f"The tracks of {name} end at |η| = {tracks.value_at(last + 1):g}, and "
                f"{beyond:.0%} of its selected jets lie beyond that. Those have few tracks or "
                "none, so their vertex cannot be found. Lower --max-eta."
            )
    return found


def tables(summary: dict[str, Any]) -> list[Table]:
    rejections = [
        [KINDS[method], *map(text.rejection, rows)]
        for method, rows in summary.get("pileup_jets", {}).items()
    ]
    widths = [
        [name, text.number(own["pairs"]), text.with_error(own["width"], own["width_error"])]
        for name, own in text.by_process(summary, summary.get("calibration", {}))
        if own
    ]
    return [
        Table(
            f"Rejection of pile-up jets below {JET_SCORE_PT:g} GeV, by efficiency for the others",
            ["Method", *(f"{x:.0%}" for x in JET_EFFICIENCIES)],
            rejections,
        ),
        Table(
            f"Calibration from the two hardest jets, above {PAIR_PT:g} GeV",
            ["Dataset", "Pairs", "Width of their pull"],
            widths,
        ),
    ]
