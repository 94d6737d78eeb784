"""Results of one job side by side: models, samples, or data against simulation."""

import base64
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jetsieve.analysis import tables as text
from jetsieve.analysis.publish import template
from jetsieve.analysis.rates import BIASED, is_biased
from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.analysis.summary import summarise
from jetsieve.analysis.tables import Table
from jetsieve.atomic import replacing, write_text
from jetsieve.errors import InputError
from jetsieve.execution.result import Result
from jetsieve.execution.store import load_result

Number = tuple[str, float | None, float | None]
"""What it is, its value and its error."""
_SELECTION = ("selection", "lumi_mask", "min_pt", "max_eta", "pt_range", "mass_range")
_SUMMARY = "comparison.json"


def compare(
    results: Iterable[str | Path] | Mapping[str, Result | str | Path],
    output: str | Path | None = None,
) -> dict[str, Any]:
    """Compare the headline numbers of two or more results with those of the first.

    Args:
        results: Their folders or, by the names to show, the results or their folders.
        output: A folder for `report.html`, `comparison.json` and the figures.

    Returns:
        `numbers` has each one's `value`, `error` and `ratio`, by its name and then the result's.
        `notes` has those of all results.

    Example:
        >>> js.compare(["with_paper", "with_default"], "comparison")
    """
    named = _named(results)
    if len(named) < 2 or len({result.job for result in named.values()}) > 1:
        raise InputError("A comparison needs two or more results of the same job.")
    folder = Path(output) if output else None
    if folder and (folder / "report.html").exists() and not (folder / _SUMMARY).exists():
        raise InputError(f"{folder} holds another report. Choose another folder.")
    numbers: dict[str, dict[str, dict[str, Any]]] = {}
    notes, first = [], next(iter(named))
    for name, result in named.items():
        summary = summarise(result)
        notes += [f"{name}: {note}" for note in summary["notes"]]
        listed = _pileup_numbers if result.job == "pileup" else _tagger_numbers
        found = list(listed(summary))
        for signal, figures in summary.get("signals", {}).items():
            found += [(f"{signal} alone: {x}", y, z) for x, y, z in listed(summary | figures)]
        if other := [
            x for x in _SELECTION if result.settings.get(x) != named[first].settings.get(x)
        ]:
            notes.append(f"{name} differs from {first} in its {', '.join(other)}.")
        for words, value, error in found:
            if value is not None:
                own = numbers.setdefault(words, {})
                own[name] = {"value": value, "error": error}
                base = own[first]["value"] if first in own else None
                own[name]["ratio"] = value / base if base else None
    comparison = {
        "job": named[first].job,
        "results": {
            name: {"model": x.settings.get("model"), "is_biased": is_biased(x)}
            for name, x in named.items()
        },
        "numbers": numbers,
        "notes": notes,
    }
    if folder:
        _write(comparison, named, folder)
    return comparison


def _named(results: Iterable[Any] | Mapping[str, Any]) -> dict[str, Result]:
    if not isinstance(results, Mapping):
        given = [results] if isinstance(results, str | Path | Result) else list(results)
        if any(isinstance(x, Result) for x in given):
            raise InputError("Give results with their names, as in {'paper': result, ...}.")
        names = [Path(x).resolve().name for x in given]
        if len(set(names)) < len(names):
            names = list(map(str, given))
        if len({Path(x).resolve() for x in given}) < len(given):
            raise InputError("A result is given twice. Keep one.")
        results = dict(zip(names, given, strict=True))
    return {k: x if isinstance(x, Result) else load_result(x) for k, x in results.items()}


def _pileup_numbers(summary: dict[str, Any]) -> Iterator[Number]:
    """Names hold the denominator, so that only like is compared with like."""
    for entry in summary.get("methods", {}).values():
        for efficiency, row in entry["by_efficiency"].items():
            key = "rate_hz" if "rate_hz" in row else "pass_fraction"
            what = "rate [Hz]" if "rate_hz" in row else "background that passes"
            words = f"{what} at {float(efficiency):.0%} of {summary['denominator']}"
            if efficiency in ("0.8", "0.95"):
                yield f"{entry['label']}: {words}", *_pair(row[key])
    for cut, own in summary.get("cuts", {}).items():
        yield f"{cut}: efficiency for {own['denominator']}", *_pair(own["efficiency"])
        if "rate_hz" in own:
            yield f"{cut}: rate [Hz]", *_pair(own["rate_hz"])
        for name, passing in _by_process(summary, own["pass_fraction"]):
            yield f"{cut}: pass fraction{name}", *_pair(passing)
    by_truth = not (summary["settings"]["signal"] or summary["settings"]["background"])
    signal = f"{summary['signal_jets']} {'true ' * by_truth}jets"
    signal += f" above {summary['settings']['min_pt']:g} GeV"
    for entry in summary["discriminants"].values():
        for point in entry["working_points"]:
            if point["efficiency"] in (0.8, 0.95) and not point.get("rejection_is_lower_bound", 1):
                words = f"rejection at {point['efficiency']:.0%} of events with {signal}"
                yield f"{entry['label']}: {words}", point["rejection"], point["rejection_error"]
    for name, jets in _by_process(summary, summary["jets"]):
        yield f"Median error{name} [mm]", jets["median_error_mm"]["dipz"], None
        yield f"Pull width{name}", jets["pull"]["width"], None
    for name, own in _by_process(summary, summary.get("calibration", {})):
        yield f"Width of the pairs' pull{name}", own["width"], own["width_error"]


def _pair(number: dict[str, Any]) -> tuple[float | None, float | None]:
    return number["value"], number["error"]


def _by_process(summary: dict[str, Any], figures: dict[str, Any]) -> list[tuple[str, Any]]:
    """A process that is alone goes unnamed, so that data and simulation share a row."""
    is_alone = len(summary["processes"]) == 1
    return [("" if is_alone else f" of {k}", x) for k, x in text.by_process(summary, figures) if x]


def _tagger_numbers(summary: dict[str, Any]) -> Iterator[Number]:
    for name, own in summary["taggers"].items():
        yield f"{name}: cut", own["cut"], None
        if not own.get("rejection_is_lower_bound"):
            yield f"{name}: rejection", own.get("rejection"), own.get("rejection_error")
        yield f"{name}: JSD", own.get("jsd"), own.get("jsd_error")


def table(comparison: Mapping[str, Any]) -> Table:
    def cell(own: Mapping[str, Any] | None, is_first: bool) -> str:
        if own is None:
            return text.MISSING
        ratio = "" if is_first or own["ratio"] is None else f" (×{text.number(own['ratio'])})"
        return text.with_error(own["value"], own["error"]) + ratio

    names = list(comparison["results"])
    header = [f"{k} ({x['model']})" if x["model"] else k for k, x in comparison["results"].items()]
    rows = [
        [words, *(cell(own.get(name), name == names[0]) for name in names)]
        for words, own in comparison["numbers"].items()
    ]
    biased = [name for name, x in comparison["results"].items() if x["is_biased"]]
    title = f"With ratios to {names[0]}" + (f". {BIASED} in {', '.join(biased)}" if biased else "")
    return Table(title, ["", *header], rows)


def _write(comparison: dict[str, Any], results: Mapping[str, Result], folder: Path) -> None:
    from jetsieve.analysis.figures.comparison import gallery
    from jetsieve.analysis.figures.style import save_figure

    pictures: list[tuple[str, str]] = []
    drawn: dict[str, bytes] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for words, draw in gallery(results):
            paths = [Path(scratch, f"comparison_{len(pictures) + 1}.{x}") for x in ("png", "pdf")]
            try:
                save_figure(draw, paths)
            except NothingToShow:
                continue
            drawn |= {path.name: path.read_bytes() for path in paths}
            pictures.append((words, base64.b64encode(drawn[paths[0].name]).decode()))
    if (folder / _SUMMARY).exists():
        for name in json.loads((folder / _SUMMARY).read_bytes())["figures"]:
            (folder / "figures" / Path(name).name).unlink(missing_ok=True)
    write_text(
        folder / _SUMMARY, json.dumps(comparison | {"figures": list(drawn)}, indent=2) + "\n"
    )
    for name, content in drawn.items():
        with replacing(folder / "figures" / name) as path:
            path.write_bytes(content)
    page = template("comparison.html").render(
        summary=comparison, tables=[table(comparison)], pictures=pictures
    )
    write_text(folder / "report.html", page)
