"""The working points by background efficiency, which need no signal: their numbers and table."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jetsieve.analysis import tables as text
from jetsieve.analysis.closure import VIEWS, Closure, is_in_sample
from jetsieve.analysis.names import listed
from jetsieve.analysis.tables import Table
from jetsieve.analysis.tagger_spectra import Spectra
from jetsieve.analysis.working_points import printed_cut

_NOTABLY_OFF = 0.1
"""Of the efficiency that was asked for."""


def figures(study: Spectra, name: str) -> dict[str, dict[str, Any]]:
    """Return each working point's cut, its efficiencies, and the tests of its closure."""
    result, whole, found = study.result, study.compare(name), {}
    sign = 1 if study.taggers[name]["signal_side"] == "high" else -1
    for point, cut in result.templates.cuts(name).items():
        is_fixed = result.templates.is_fixed(name, point)
        edges = result.binning(f"{name}:mass").bins("score").edges
        own: dict[str, Any] = {
            "cut": sign * cut + 0.0,
            "printed_cut": printed_cut(edges, cut, sign, strict=not is_fixed),
            "is_fixed": is_fixed,
        }
        position = float(whole.signal.position_of(cut))
        if whole.signal:
            own["signal_efficiency"], own["signal_efficiency_error"] = whole.signal.efficiency(
                position
            )
        if whole.background:
            closure = Closure(result, name, point)
            own |= {
                "efficiency": closure.efficiency,
                "efficiency_error": closure.efficiency_error,
                "is_in_sample": is_in_sample(result, name),
                "closure": {against: closure.view(against).figures() for against in VIEWS},
            }
        found[point] = own
    return found


def notes(summary: Mapping[str, Any], points: list[str]) -> Iterator[str]:
    if not summary["effective_jets"]["background"]:
        return
    for name, tagger in summary["taggers"].items():
        found = tagger["working_points"]
        if missing := [point for point in points if point not in found]:
            yield (
                f"{name} has no cut that keeps about {' or '.join(missing)} of the background. "
                "That takes more jets, or fewer with equal scores."
            )
        if any(own["is_in_sample"] for own in found.values()):
            yield (
                f"The map of {name} was fitted on this background and follows its fluctuations, so "
                "its p-values are too high, and any spurious signal too low. Test on other files."
            )
        for point, own in found.items():
            off = abs(own["efficiency"] - float(point))
            if off > max(_NOTABLY_OFF * float(point), 4 * (own["efficiency_error"] or np.inf)):
                yield f"At {point}, {name} keeps {own['efficiency']:.3g} of the background."


def table(summary: Mapping[str, Any]) -> Table:
    header = ["Tagger", "Aim [%]", "Cut", "Background [%]", "Signal [%]"]
    taggers = summary["taggers"].values()
    rows = [
        [
            tagger["title"],
            f"{100 * float(point):g}",
            f"{'>' if tagger['signal_side'] == 'high' else '<'} {own['printed_cut']}",
            text.percent(own.get("efficiency"), own.get("efficiency_error")),
            text.percent(own.get("signal_efficiency"), own.get("signal_efficiency_error")),
            *(_test(own.get("closure", {}).get(against)) for against in VIEWS),
        ]
        for point in dict.fromkeys(x for own in taggers for x in own["working_points"])
        for tagger in taggers
        if (own := tagger["working_points"].get(point))
    ]
    title = "By background efficiency, with the p-values of its closure"
    if tested := summary["closure_datasets"]:
        title += f" in {listed(tested, 3)}"
    return Table(title, [*header, "Mass", "ρ", "pT", "ρ, pT"], rows, text_columns=2)


def _test(found: Mapping[str, Any] | None) -> str:
    if not found or found["p_value"] is None:
        return text.MISSING
    p_value = "<0.001" if found["p_value"] < 0.001 else f"{found['p_value']:.2g}"
    return f"{p_value}\n{text.number(found['chi2'])} / {found['ndf']}"
