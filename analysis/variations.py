"""What the variations and shifts do to a result's headline numbers."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from jetsieve.analysis import tables as text
from jetsieve.analysis.rates import Rates, signal_datasets
from jetsieve.analysis.spectrum import edges_of
from jetsieve.analysis.tables import Table
from jetsieve.analysis.trigger_study import decisions
from jetsieve.execution.result import Result
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.divergence import jsd
from jetsieve.processors import decorrelation_histograms as jet_axes
from jetsieve.processors import pileup_histograms as event_axes
from jetsieve.processors.axes import NOMINAL, VARIED, ScoreBins

Bins = Mapping[str, Integers]
"""The filled bins of a histogram, along each of its axes."""
_DIRECTION = re.compile(r"(.+?)(?:_?(Up|Down)|_(up|down|UP|DOWN))")
_MOST_SHOWN = 5
"""A table has a column for this many sources. The summary has all."""


def sources(labels: Iterable[str]) -> dict[str, dict[str, str]]:
    """Pair `jesUp` with `jesDown`. Any other variation is a source with only an `up`."""
    labels = [label for label in labels if label != NOMINAL]
    found: dict[str, dict[str, str]] = {}
    for label in labels:
        match = _DIRECTION.fullmatch(label)
        name, side = (match[1], (match[2] or match[3]).lower()) if match else (label, "up")
        if side in found.get(name, ()) or (match and name in labels):
            name, side = label, "up"
        found.setdefault(name, {})[side] = label
    return found


def labels_of(result: Result) -> tuple[str, ...]:
    return result.binning("events" if result.job == "pileup" else "jets").variations


def _sums(
    result: Result,
    name: str,
    size: int,
    group: Callable[[Bins], Integers],
    factor: Callable[[Bins], Floats] | None = None,
) -> Floats:
    """Return a histogram's scaled weights as (`size`, variations), the nominal first.

    `group` says where each filled bin is added, and `factor` with what further weight. The nominal
    is first brought to the variations' score bins. Each dataset's variations are read once.
    """
    binning, count = result.binning(name), len(labels_of(result))
    total = np.zeros((size, count))
    for dataset, scale in result.scales.items():
        for block, first in ((NOMINAL, 0), (VARIED, 1)):
            filled = result.sums.read(dataset, name, block)
            if filled is None:
                continue
            indices = np.unravel_index(filled.bins, binning.shape(block))
            bins = {
                axis.name: axis.to_wide[index] if isinstance(axis, ScoreBins) else index
                for axis, index in zip(binning.axes_of(block), indices, strict=True)
            }
            weights = filled.sums[:, :, 0] * (
                scale if factor is None else scale * factor(bins)[:, None]
            )
            position = group(bins)[:, None] * count + first + np.arange(weights.shape[1])
            total += np.bincount(position.ravel(), weights.ravel(), total.size).reshape(total.shape)
    return total


def _ratio(part: Floats, whole: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(whole > 0, part / whole, np.nan)


def _is_above(edge: int, bins: Bins) -> Integers:
    """Return 1 for the score bins above the edge of that number, and 0 for the others."""
    return (bins["score"] > edge).astype(int)


def _pileup_numbers(result: Result, summary: Mapping[str, Any]) -> dict[str, Floats]:
    kinds = len(event_axes.CLASSES)
    signal, background = event_axes.SIGNAL, event_axes.BACKGROUND
    events = _sums(result, "events", kinds, lambda bins: bins["class"])
    numbers = {
        "Selected events": events.sum(axis=0),
        "Signal events": events[signal],
        "Background events": events[background],
    }

    def add(words: str, name: str, passes: Callable[[Bins], Any]) -> None:
        passing = _sums(result, name, 2 * kinds, lambda x: x["class"] + kinds * passes(x))[kinds:]
        numbers[f"{words}: signal efficiency"] = _ratio(passing[signal], events[signal])
        numbers[f"{words}: rejection"] = _ratio(events[background], passing[background])
        numbers[f"{words}: pass fraction"] = _ratio(passing.sum(axis=0), events.sum(axis=0))

    for name, entry in summary["discriminants"].items():
        cuts = [point["cut"] for point in entry["working_points"]]
        cuts += [x.get("0.1") for x in entry["cut_for_pass_fraction"].values()]
        cut = next((cut for cut in cuts if cut is not None and np.isfinite(cut)), None)
        if cut is not None and not name.startswith("median"):
            edges = edges_of(result, name)
            edge = int(np.abs(edges - cut).argmin())
            add(
                f"{entry['label']} ≥ {edges[edge]:.4g}",
                name,
                functools.partial(_is_above, edge),
            )
    for cut in summary.get("cuts", ()):
        numbers |= _cut_numbers(result, cut)
    return numbers


def _cut_numbers(result: Result, cut: str) -> dict[str, Floats]:
    rates, labels = Rates.of(result), labels_of(result)
    first = ("all", "jets", "true_jets").index(result.settings.get("denominator", "all"))
    numbers = {}
    if signal := signal_datasets(result):
        own = np.array(
            [decisions(result, cut, signal, x)[first:, :, 0].sum(axis=0) for x in labels]
        )
        numbers[f"{cut}: signal efficiency"] = _ratio(own[:, 1], own.sum(axis=1))
    if rates.datasets:
        sums = np.array([decisions(result, cut, rates.datasets, x).sum(axis=0) for x in labels])
        passing = _ratio(sums[:, 1, 0], sums[:, :, 0].sum(axis=1))
        numbers[f"{cut}: pass fraction"] = passing
        if rates.in_hertz:
            given = result.settings["input_rate"]
            numbers[f"{cut}: rate [Hz]"] = given * passing if given else rates(sums[:, 1])[0]
    return numbers


def _decorrelation_numbers(result: Result, summary: Mapping[str, Any]) -> dict[str, Floats]:
    jets = _sums(result, "jets", len(jet_axes.CLASSES), lambda bins: bins["class"])
    numbers = {f"{x.capitalize()} jets": own for x, own in zip(jet_axes.CLASSES, jets, strict=True)}
    # Under every variation, the signal keeps the nominal reweighting in pT.
    factors, masses = jet_axes.signal_factors(result.dense_total("jets")), jet_axes.MASS_BINS + 2
    for name, figures in summary["taggers"].items():
        if figures["cut"] is None or not np.isfinite(figures["cut"]):
            continue
        sign = 1 if figures["signal_side"] == "high" else -1
        # Variations have wider score bins, so the cut moves to the nearest of their edges.
        edges = np.asarray(getattr(result.binning(f"{name}:mass").wide_axes[-1], "edges", ()))
        edge = int(np.abs(edges - sign * figures["cut"]).argmin())
        words = f"{name} {'>' if sign > 0 else '<'} {sign * edges[edge] + 0:.6g}"
        passes = functools.partial(_is_above, edge)

        def by_mass(bins: Bins, edge: int = edge) -> Integers:
            return (2 * bins["class"] + _is_above(edge, bins)) * masses + bins["mass"]

        signal = _sums(result, f"{name}:signal", 2, passes, lambda bins: factors[bins["pt"]])
        others = _sums(result, f"{name}:mass", 4 * masses, by_mass).reshape(2, 2, masses, -1)
        failing, passing = others[jet_axes.BACKGROUND]
        numbers[f"{words}: signal efficiency"] = _ratio(signal[1], signal.sum(axis=0))
        numbers[f"{words}: rejection"] = _ratio(jets[jet_axes.BACKGROUND], passing.sum(axis=0))
        spectra = zip(passing[1:-1].T, failing[1:-1].T, strict=True)
        numbers[f"{words}: JSD"] = np.array([float(jsd(*pair)) for pair in spectra])
    return numbers


def summarise(result: Result, summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return each headline number at its nominal cut: its value, and that under each source.

    `total` has the relative changes upwards and downwards, each added in quadrature.
    """
    labels = labels_of(result)
    numbers = (_pileup_numbers if result.job == "pileup" else _decorrelation_numbers)(
        result, summary
    )
    found = {}
    for words, values in numbers.items():
        if not values[0] > 0:
            continue
        value = dict(zip(labels, values, strict=True))
        own = {
            name: {side: value[label] for side, label in sides.items()}
            for name, sides in sources(labels).items()
        }
        changes = [np.array([values[0], *sides.values()]) / values[0] - 1 for sides in own.values()]
        total = {
            "up": np.linalg.norm([change.max() for change in changes]),
            "down": -np.linalg.norm([change.min() for change in changes]),
        }
        found[words] = {"nominal": values[0], "sources": own, "total": total}
    return found


def relative_changes(number: Mapping[str, Any], source: str) -> list[float | None]:
    """Return a source's effect on one of the summary's numbers, `up` first."""
    sides = number["sources"][source]
    values = (sides[side] for side in ("up", "down") if side in sides)
    return [None if value is None else value / number["nominal"] - 1 for value in values]


def by_size(numbers: Mapping[str, Any]) -> dict[str, float]:
    """Return each source's largest relative effect on any number, the largest first."""
    names = next(iter(numbers.values()))["sources"] if numbers else ()
    sizes = {
        source: max(abs(x or 0) for own in numbers.values() for x in relative_changes(own, source))
        for source in names
    }
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


def notes(numbers: Mapping[str, Any]) -> list[str]:
    idle = [source for source, size in by_size(numbers).items() if size < 1e-12]
    if not idle:
        return []
    return [f"{', '.join(idle)} changed no number. Does the job read what each varies?"]


def table(numbers: Mapping[str, Any]) -> Table:
    def percent(changes: Iterable[float | None]) -> str:
        return " / ".join(text.MISSING if x is None else f"{100 * x:+.1f}" for x in changes)

    ranked = list(by_size(numbers))
    shown = ranked[:_MOST_SHOWN]
    rows = [
        [
            words,
            text.number(number["nominal"]),
            *(percent(relative_changes(number, source)) for source in shown),
            percent(number["total"].values()),
        ]
        for words, number in numbers.items()
    ]
    some = f", the largest {len(shown)} of {len(ranked)}" if ranked != shown else ""
    return Table(f"Variations in %, as Up / Down{some}", ["", "Nominal", *shown, "All"], rows)
