"""The selection step by step: what survives, and its weighted yield."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jetsieve.analysis import tables as text
from jetsieve.analysis import trigger_study
from jetsieve.analysis.spectrum import select
from jetsieve.analysis.tables import Table
from jetsieve.execution.result import Result
from jetsieve.processors.decorrelation_histograms import CLASSES, STEPS
from jetsieve.processors.pileup_histograms import FEW_JETS

_LEFT_OUT = "jets_left_out_"


class Step(NamedTuple):
    words: str
    survivors: int | None
    weighted: float | None
    """Scaled as the histograms are. None if it was not summed."""


def cut_flow(result: Result) -> dict[str, list[dict[str, Any]]]:
    """Return each process's steps, in the order in which they are applied."""
    steps_of = _of_events if result.job == "pileup" else _of_jets
    flows = {}
    for process, datasets in result.processes.items():
        counts = Counter[str]()
        for name in datasets:
            counts.update(result.counts[name])
        read = sum(result.counts[x]["sum_weights"] * result.scales[x] for x in datasets)
        steps = [
            Step("Events read", counts["events_read"], read),
            *steps_of(result, datasets, counts),
        ]
        flows[process] = [
            {"step": words, "survivors": survivors, "yield": weighted}
            for words, survivors, weighted in steps
        ]
    return flows


def _of_events(result: Result, datasets: list[str], counts: Counter[str]) -> Iterator[Step]:
    settings, by_class = result.settings, select(result, "events", datasets)[:, 0]
    yield Step("Selected", counts["events_selected"], by_class.sum())
    jets = f"{settings['signal_jets']} jets above {settings['min_pt']:g} GeV"
    with_jets = counts["events_selected"] - counts["events_few_jets"]
    yield Step(f"With {jets}", with_jets, np.delete(by_class, FEW_JETS).sum())
    for number, cut in enumerate(trigger_study.labels(result, "cuts")):
        passing = trigger_study.decisions(result, cut, datasets)[:, 1, 0].sum()
        yield Step(f"Selected, and pass {cut}", counts.get(f"events_passing_cut_{number}"), passing)


def _of_jets(result: Result, datasets: list[str], counts: Counter[str]) -> Iterator[Step]:
    settings = result.settings
    words = {
        "kinematics": "With a pT and a mass",
        "user_selection": "Your selection",
        "pt": "{:g} < pT < {:g} GeV".format(*settings["pt_range"]),
        "eta": f"|η| < {settings['max_eta'] or np.inf:g}",
        "mass": "{:g} < mass < {:g} GeV".format(*settings["mass_range"]),
        "inputs": "With every tagger's inputs",
        "other_label": "Of a named class",
        "label": "Labelled as signal",
    }
    lost = Counter[str]()
    for name, jets in counts.items():
        reason = name.removeprefix(_LEFT_OUT)
        if reason in (f"no_{settings['pt']}", f"no_{settings['mass']}"):
            reason = "kinematics"
        if name.startswith(_LEFT_OUT):
            lost[reason if reason in STEPS else "inputs"] += jets
    # Results of format 1 have no weights of the jets that were left out.
    lost_weights = np.full(len(STEPS), np.nan)
    if "left_out" in result.binnings:
        lost_weights = select(result, "left_out", datasets)[:, 0]
    kept = result.dense_total("jets", datasets)[..., 0].sum()
    jets = counts["jets_read"]
    yield Step("Jets read", jets, kept + lost_weights.sum())
    for number, step in enumerate(STEPS):
        jets -= lost[step]
        if lost[step] or step in ("pt", "mass"):
            yield Step(words[step], jets, kept + lost_weights[number + 1 :].sum())
    classes = [name for name in CLASSES if counts[f"jets_{name}"]]
    by_class = result.dense_total("jets", datasets)[..., 0].sum(axis=(1, 2))
    for name in classes:
        yield Step(f"Of those, {name}", counts[f"jets_{name}"], by_class[CLASSES.index(name)])


def _yield(value: float | None) -> str:
    if value is None:
        return text.MISSING
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.4g}"


def table(summary: Mapping[str, Any]) -> Table:
    rows = [
        [
            process if step is steps[0] else "",
            step["step"],
            text.MISSING if step["survivors"] is None else f"{step['survivors']:,}",
            _yield(step["yield"]),
        ]
        for process, steps in summary["cut_flow"].items()
        for step in steps
    ]
    heading = "Weighted yield"
    if summary["luminosity"]:
        heading += f" in {summary['luminosity']:g}/fb"
    elif any(dataset["scale"] != 1 for dataset in summary["datasets"].values()):
        heading += " (pb, with a cross-section)"
    return Table("Cut flow", ["Process", "Step", "Survivors", heading], rows, text_columns=2)
