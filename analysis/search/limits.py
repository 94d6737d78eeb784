"""What a tagger is worth: expected limits and spurious signals, beside those with no cut."""

import base64
import functools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from jetsieve.analysis import tables as text
from jetsieve.analysis.closure import is_in_sample
from jetsieve.analysis.publish import Labelled, template
from jetsieve.analysis.search.model import ModelSettings, SearchModel, build_model
from jetsieve.analysis.search.no_cut import smooth_workspace, without_cut
from jetsieve.analysis.search.processes import choose_point, choose_tagger, read_processes
from jetsieve.analysis.search.workspace import channel_name, rough_error, to_workspace
from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.analysis.summary import conditions, input_notes
from jetsieve.analysis.tables import Table
from jetsieve.atomic import write_text
from jetsieve.errors import InputError, require_extra
from jetsieve.execution.result import Result
from jetsieve.processors.decorrelation_settings import Efficiencies
from jetsieve.processors.histograms import choose
from jetsieve.processors.templates import REGIONS
from jetsieve.progress import progress_bar
from jetsieve.settings import takes_settings

NO_CUT = "No cut"
_SUMMARY, _PAGE = "limits.json", "limits.html"
Entry = dict[str, Any]


class LimitSettings(ModelSettings, Labelled):
    tagger: tuple[str, ...] = ()
    """By default, all that have templates."""
    signal: tuple[str, ...] = ()
    """The signals' processes. By default, all."""
    background_efficiency: Efficiencies = ()
    """The working points. By default, all of the run's."""
    masses: dict[str, PositiveFloat] = Field(default_factory=dict)
    """SIGNAL=GEV: where to draw a signal. By default, at the median mass of its jets."""


@takes_settings(LimitSettings)
def limits(
    result: Result, output: str | Path | None = None, *, progress: bool = True, **settings: Any
) -> dict[str, Any]:
    """Work out 95% CLs limits on each signal's strength, with pyhf. It needs the `limits` extra.

    Args:
        result: Of a decorrelation run with templates and a signal.
        output: A folder for `limits.json`, `limits.html` and the figures. It may be the run's.
        progress: Show a progress bar.

    Returns:
        Under `signals`, each has its `mass`, its `xsec` in pb, `no_cut`, and `taggers`. A tagger
        has its `working_points`, and the label of the `best`. Each of those, like `no_cut`, has
        `expected`, its `bands` at -2 to 2 σ, and `observed` if unblinded, all as multiples of the
        signal. `spurious_signal` and its error are in units of the strength's `error`.

    Example:
        >>> found = js.limits(result, tagger="flat")
        >>> js.plot.limits(found)
    """
    require_extra("limits", "pyhf")
    chosen = LimitSettings(**settings)
    result = chosen.applied_to(result)
    taggers = [
        choose_tagger(result, x) for x in chosen.tagger or result.templates.taggers or [None]
    ]
    points = [choose_point(result, x) for x in chosen.background_efficiency]
    cases = [
        (tagger, point)
        for tagger in choose("tagger", taggers, taggers)
        for point in points or result.templates.cuts(tagger)
    ]
    if not cases:
        raise InputError("No tagger has a cut. Run with background, which places them.")
    first = read_processes(result, *cases[0])
    names = choose("signal", chosen.signal or None, first.signals)
    if not names:
        raise InputError("The result has no signal. Run with one, and name it with --signal.")
    choose("signal", list(chosen.masses), names)
    signals: dict[str, Entry] = {name: {"taggers": {}, "no_cut": None} for name in names}
    notes = input_notes(result)
    with progress_bar("Limits", len(cases) * len(names), progress) as advance:
        for tagger, point in cases:
            found = read_processes(result, tagger, point)
            for name, own in signals.items():
                model = build_model(found, name, chosen)
                if not own["taggers"]:
                    own |= _about(result, model, found.members[name], chosen.masses.get(name))
                    own["no_cut"] = _with_no_cut(model, f"{name} with no cut", notes)
                entry = _with_cut(model, f"{name} with {tagger} at {point}", notes)
                of_tagger = own["taggers"].setdefault(tagger, {"working_points": {}})
                of_tagger["working_points"][point] = entry
                notes += model.notes[1:]
                advance(1)
    for own in signals.values():
        for of_tagger in own["taggers"].values():
            fitted = {k: x["expected"] for k, x in of_tagger["working_points"].items() if x}
            of_tagger["best"] = min(fitted, key=fitted.__getitem__, default=None)
    notes += [
        f"The map of {x} was fitted on this background, so its spurious signal is too low."
        for x in taggers
        if is_in_sample(result, x)
    ]
    summary = {
        **conditions(result),
        "titles": {name: result.settings["taggers"][name]["title"] for name in taggers},
        "transfer_order": list(chosen.transfer_order),
        "signals": dict(sorted(signals.items(), key=lambda item: item[1]["mass"])),
        "notes": list(dict.fromkeys(notes)),
    }
    if output is not None:
        _write(summary, Path(output), chosen.labelling)
    return summary


def _about(result: Result, model: SearchModel, datasets: list[str], mass: float | None) -> Entry:
    spectrum = np.append(0, np.cumsum(model.signal.nominal.sum(axis=(0, 1))))
    cross_sections = [result.metadata[name].xsec for name in datasets]
    return {
        "mass": mass or float(np.interp(spectrum[-1] / 2, spectrum, model.mass_edges)),
        "mass_is_median": mass is None,
        "xsec": sum(filter(None, cross_sections)) or None,
    }


def _with_cut(model: SearchModel, words: str, notes: list[str]) -> Entry | None:
    return _fit(model, to_workspace(model), REGIONS, words, notes)


def _with_no_cut(model: SearchModel, words: str, notes: list[str]) -> Entry | None:
    whole = without_cut(model)
    if whole is None:
        notes.append("A limit with no cut needs simulated QCD, and more bins of mass.")
        return None
    return _fit(whole, smooth_workspace(whole), ("all",), words, notes)


def _fit(
    model: SearchModel, workspace: Entry, regions: tuple[str, ...], words: str, notes: list[str]
) -> Entry | None:
    from jetsieve.analysis.search.inference import Fits, NoLimitError, fitting

    qcd = model.simulated_qcd
    simulated = model.expected if qcd is None else qcd.nominal + model.others
    try:
        with fitting():
            fits = Fits(workspace, rough_error(model.signal.nominal, simulated))
            bands, error = fits.expected()
            entry = {"expected": float(bands[2]), "bands": bands.tolist(), "error": error}
            if qcd is not None:
                by_channel = {
                    channel_name(regions[region], pt_bin): simulated[region, pt_bin]
                    for region, pt_bin in np.ndindex(simulated.shape[:2])
                }
                entry["spurious_signal"] = fits.fitted_strength(by_channel) / error
                # The fit weighs a bin by signal² / background, and simulation scatters by its own
                # variance where data would by its content.
                weight = model.signal.nominal**2 / (simulated + 1) ** 2
                scatter = np.sum(weight * qcd.variance) / np.sum(weight * simulated)
                entry["spurious_signal_error"] = float(np.sqrt(scatter))
            if model.is_unblinded and regions == REGIONS:
                entry["observed"] = fits.observed_limit(entry["expected"])
    except NoLimitError as error:
        notes.append(f"There is no limit on {words}: {error}.")
        return None
    return entry


def _entries(signal: Entry) -> Iterator[tuple[str, str, Entry | None]]:
    yield NO_CUT, "", signal["no_cut"]
    for name, tagger in signal["taggers"].items():
        for point, entry in tagger["working_points"].items():
            is_best = point == tagger["best"] and len(tagger["working_points"]) > 1
            yield name, f"{100 * float(point):g}{' (best)' if is_best else ''}", entry


def table(summary: Mapping[str, Any]) -> Table:
    rows = []
    for name, signal in summary["signals"].items():
        for tagger, point, entry in _entries(signal):
            own = entry or {}
            gain = (
                signal["no_cut"]["expected"] / own["expected"] if own and signal["no_cut"] else None
            )
            spurious = own.get("spurious_signal"), own.get("spurious_signal_error")
            expected, in_pb = text.number(own.get("expected")), None
            if own:
                expected += "\n{:.3g} to {:.3g}".format(*own["bands"][1:4:2])
                in_pb = signal["xsec"] and own["expected"] * signal["xsec"]
            numbers = map(text.number, (in_pb, own.get("observed"), gain))
            rows.append([name, tagger, point, expected, *numbers, text.with_error(*spurious)])
    header = ["Signal", "Tagger", "Background [%]", "Expected", "In pb", "Observed", "Gain"]
    header.append("Spurious [σ]")
    title = "95% CLs limits on the signal's strength, and the gain over no cut"
    if summary["luminosity"]:
        title += f", with {summary['luminosity']:g}/fb"
    return Table(title, header, rows, text_columns=3)


def _write(summary: dict[str, Any], folder: Path, label: Any) -> None:
    from jetsieve.analysis.figures import search
    from jetsieve.analysis.figures.style import save_figure

    pictures = []
    for name, draw, words in (
        ("limits", search.limits, "The expected limits at each tagger's best working point"),
        ("limits_spurious", search.spurious_signal, "The signal that a fit finds in background"),
    ):
        paths = [folder / f"{name}.{suffix}" for suffix in ("png", "pdf")]
        try:
            save_figure(functools.partial(draw, summary), paths, label)
        except NothingToShow:
            for path in paths:
                path.unlink(missing_ok=True)
            continue
        pictures.append((words, base64.b64encode(paths[0].read_bytes()).decode()))
    write_text(folder / _SUMMARY, json.dumps(summary, indent=2, allow_nan=False) + "\n")
    page = template("limits.html").render(
        summary=summary,
        tables=[table(summary)],
        lead_picture=pictures[0] if pictures else None,
        pictures=pictures[1:],
    )
    write_text(folder / _PAGE, page)
