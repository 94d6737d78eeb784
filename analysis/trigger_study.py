"""What a trigger is judged by: each cut's efficiency and rate, and each method's best cuts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jetsieve.analysis import tables as text
from jetsieve.analysis.rates import Rates, signal_datasets, why_no_rate
from jetsieve.analysis.roc import uncertain_cuts
from jetsieve.analysis.spectrum import Spectrum, edges_of, fraction, select
from jetsieve.analysis.tables import Table
from jetsieve.analysis.working_points import find_cut, printed_cut
from jetsieve.execution.result import Result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.axes import NOMINAL, Categories
from jetsieve.processors.cuts import Discriminant, spell_cut
from jetsieve.processors.pileup_histograms import JET_CLASSES

EFFICIENCIES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_DENOMINATORS = {"all": JET_CLASSES, "jets": JET_CLASSES[1:], "true_jets": JET_CLASSES[2:]}


def labels(result: Result, histogram: str) -> tuple[str, ...]:
    """Return those of a histogram's first axis, or none if the result lacks it."""
    axis = result.binnings[histogram].axes[0] if histogram in result.binnings else None
    return axis.labels if isinstance(axis, Categories) else ()


def denominator_in_words(result: Result, which: str | None = None) -> str:
    n, threshold = result.settings["signal_jets"], result.settings["min_pt"]
    return {
        "all": "all selected events",
        "jets": f"events with {n} jets above {threshold:g} GeV",
        "true_jets": f"events with {n} jets above {threshold:g} GeV from one vertex",
    }[which or result.settings.get("denominator", "all")]


def _have_truth(result: Result, datasets: list[str]) -> bool:
    return all("jet true_z" in result.inputs[name] for name in datasets)


def _pair(value: Any, error: Any) -> dict[str, Any]:
    return {"value": value, "error": error}


def decisions(result: Result, cut: str, datasets: list[str], variation: str = NOMINAL) -> Floats:
    """Return the sums of (`JET_CLASSES`, fail and pass, 2)."""
    if "cuts" in result.binnings:
        return select(result, "cuts", datasets, variation, cut=cut)
    # Results of 0.1.0 have only their trigger's decisions, by class.
    signal, background, unlabelled, few = select(result, "trigger", datasets, variation)
    return np.stack([few, background + unlabelled, signal])


def cut_figures(result: Result, cut: str) -> dict[str, Any]:
    """Return a cut's efficiency, its rate, and the fraction of each dataset that passes."""

    def passing(datasets: list[str], denominator: str = "all") -> dict[str, Any]:
        sums = decisions(result, cut, datasets)[-len(_DENOMINATORS[denominator]) :].sum(axis=0)
        return _pair(*fraction(sums[1], sums.sum(axis=0)))

    signal, rates = signal_datasets(result), Rates.of(result)
    known = [x for x in _DENOMINATORS if x != "true_jets" or _have_truth(result, signal)]
    efficiencies = {name: passing(signal, name) for name in known if signal}
    figures: dict[str, Any] = {
        "denominator": denominator_in_words(result),
        "efficiency": efficiencies.get(
            result.settings.get("denominator", "all"), _pair(None, None)
        ),
        "efficiency_by_denominator": efficiencies,
        "pass_fraction": {name: passing(members) for name, members in result.groups.items()},
    }
    if rates.in_hertz:

        def rate(datasets: list[str]) -> dict[str, Any]:
            sums = {x: decisions(result, cut, [x])[:, 1].sum(axis=0) for x in datasets}
            unseen = sum(rates.one_event(x) ** 2 for x, own in sums.items() if not own[1])
            return _pair(*rates(np.sum(list(sums.values()), axis=0), unseen, datasets))

        has_own = bool(result.settings.get("instantaneous_luminosity"))
        figures["rate_hz"] = rate(rates.datasets)
        figures["rate_hz_by_dataset"] = {
            name: rate(members)
            for name, members in result.groups.items()
            if set(members) <= set(rates.datasets)
            or (has_own and all(result.metadata[x].xsec for x in members))
        }
    return figures


def methods(result: Result) -> list[Discriminant]:
    """Those that every dataset of the signal and the background could be given."""
    datasets = [*signal_datasets(result), *Rates.of(result).datasets]
    names = [x.removesuffix("_scan") for x in result.binnings if x.endswith("_scan")]
    lacking = set() if _have_truth(result, datasets) else {"truth"}
    if not any(result.counts[x]["jets_associated"] for x in datasets):
        lacking |= {"association", "rpt"}
    return [x for x in map(Discriminant.named, names) if x.kind not in lacking]


def can_compare(result: Result) -> bool:
    """Whether there is a signal, and a background apart from it."""
    signal, background = signal_datasets(result), Rates.of(result).datasets
    return bool(signal and background and not set(signal) & set(background) and methods(result))


class Points(NamedTuple):
    """Cuts of one method. Each array has an entry for each, which is NaN where there is none."""

    threshold: Floats
    cut: Floats
    efficiency: Floats
    efficiency_error: Floats
    rate: Floats
    """In Hz or, where there are no rates, as the fraction of the background that passes."""
    rate_error: Floats


class _Scan(NamedTuple):
    """One method at one threshold."""

    threshold: float
    signal: Spectrum
    background: Spectrum
    unseen: Floats
    """For a cut in each bin, as `Rates` takes it."""
    rates: Rates

    def rate(self, position: Floats) -> tuple[Floats, Floats]:
        unseen = self.unseen[np.nan_to_num(position).astype(int)]
        with np.errstate(invalid="ignore"):
            return self.rates(self.background.passing(position), unseen)

    def points(self, position: Floats) -> Floats:
        """Return the fields of `Points` as rows."""
        signal, threshold = self.signal, np.full(len(position), self.threshold)
        rows = [threshold, signal.value_at(position), *signal.efficiency(position)]
        return np.where(np.isfinite(position), np.stack([*rows, *self.rate(position)]), np.nan)


def _scans(result: Result, name: str) -> list[_Scan]:
    """The denominator is the same for all. Without signal or background there are none."""
    histogram, rates = f"{name}_scan", Rates.of(result)
    edges, thresholds = edges_of(result, histogram), labels(result, histogram)
    counted = _DENOMINATORS[result.settings["denominator"]]
    sums = [
        [select(result, x, datasets, jets=kinds) for x in (histogram, "selected")]
        for datasets, kinds in ((signal_datasets(result), counted), (rates.datasets, JET_CLASSES))
    ]
    bins = np.arange(len(edges) + 2)
    unseen = np.zeros((len(thresholds), len(bins)))
    for dataset in rates.datasets:
        is_filled = select(result, histogram, dataset, jets=JET_CLASSES)[..., 1] > 0
        highest = np.where(is_filled, bins[:-1], -1).max(axis=1, keepdims=True)
        unseen += rates.one_event(dataset) ** 2 * (bins > highest)
    scans = []
    for k, threshold in enumerate(thresholds):
        signal, background = (Spectrum(edges, x[k], total) for x, total in sums)
        if signal and background:
            scans.append(_Scan(float(threshold), signal, background, unseen[k], rates))
    return scans


def _no_points(count: int) -> Points:
    return Points(*np.full((len(Points._fields), count), np.nan))


def _best(tried: list[Floats], cost: Floats) -> Points:
    """Of each threshold's points, take those of the lowest cost."""
    best = np.nan_to_num(cost, nan=np.inf).argmin(axis=0)
    return Points(*np.array(tried)[best, :, np.arange(len(best))].T)


def for_efficiency(result: Result, name: str, efficiency: ArrayLike = EFFICIENCIES) -> Points:
    """Return the cuts of the lowest rate. Its error includes that of placing the cut."""
    tried = []
    for scan in _scans(result, name):
        signal = scan.signal
        position = find_cut(signal, efficiency, scan.background)
        # Every edge is an exact cut. The looser one keeps more than was asked, and its row says so.
        position = np.where(np.isnan(position), np.floor(signal.position_for(efficiency)), position)
        position[position < 1] = np.nan
        tried.append(scan.points(position))
        looser, tighter = (scan.rate(x)[0] for x in uncertain_cuts(signal, position))
        tried[-1][-1] = np.hypot(tried[-1][-1], np.nan_to_num(0.5 * (looser - tighter)))
    if not tried:
        return _no_points(np.size(efficiency))
    return _best(tried, np.array([Points(*x).rate for x in tried]))


def for_rate(result: Result, name: str, targets: ArrayLike) -> Points:
    """Return the cuts of the highest efficiency whose rates do not exceed the targets."""
    tried, wanted = [], np.asarray(targets, float)
    for scan in _scans(result, name):
        rate = scan.rates(scan.background.above[1:-1])[0]
        # With negative weights, a tighter cut may have the higher rate.
        most = np.maximum.accumulate(rate[::-1])[::-1]
        edge = np.searchsorted(-most, -wanted)
        position = np.where(edge < len(rate), edge + 1.0, np.nan)
        # The sample must be large enough to show that the rate is so low.
        value, error = scan.rate(position)
        position[~((value > 0) & (error < wanted))] = np.nan
        tried.append(scan.points(position))
    if not tried:
        return _no_points(len(wanted))
    return _best(tried, np.array([-Points(*x).efficiency for x in tried]))


def _rows(result: Result, name: str, points: Points, in_hertz: bool) -> list[dict[str, Any]]:
    rows, edges = [], edges_of(result, f"{name}_scan")
    for threshold, cut, efficiency, efficiency_error, rate, error in zip(*points, strict=True):
        own = None if threshold == result.settings["min_pt"] else threshold
        value = printed_cut(edges, cut) if np.isfinite(cut) else None
        if name.startswith(("pt", "truth")) and cut <= threshold:
            value = f"{threshold:g}"
        rows.append(
            {
                "cut": value and spell_cut(name, own, value),
                "threshold": threshold,
                "efficiency": _pair(efficiency, efficiency_error),
                "rate_hz" if in_hertz else "pass_fraction": _pair(rate, error),
            }
        )
    return rows


def summarise(result: Result) -> dict[str, Any]:
    """Return the summary's `cuts` and `methods`, as far as there are any."""
    summary: dict[str, Any] = {}
    trigger, in_hertz = result.settings["trigger"], Rates.of(result).in_hertz
    if cuts := labels(result, "cuts") or ([trigger] if trigger else []):
        summary["cuts"] = {cut: cut_figures(result, cut) for cut in cuts}
    if not can_compare(result):
        return summary
    summary["denominator"], summary["methods"] = denominator_in_words(result), {}
    targets = result.settings["target_rate"] if in_hertz else ()
    for method in methods(result):
        name = method.name
        rows = _rows(result, name, for_efficiency(result, name), in_hertz)
        entry = {
            "label": method.words,
            "by_efficiency": dict(zip(map("{:g}".format, EFFICIENCIES), rows, strict=True)),
        }
        if targets:
            rows = _rows(result, name, for_rate(result, name, targets), in_hertz)
            entry["by_rate"] = dict(zip(map("{:g}".format, targets), rows, strict=True))
        summary["methods"][name] = entry
    return summary


def notes(result: Result, summary: dict[str, Any]) -> list[str]:
    found = list(filter(None, [why_no_rate(result)]))
    settings = result.settings
    for_methods = settings.get("target_rate") or settings.get("thresholds")
    for_either = Rates.of(result).in_hertz or settings.get("denominator", "all") != "all"
    if "methods" not in summary and (for_methods or (for_either and "cuts" not in summary)):
        is_alone = len(result.processes) == 1 or settings["signal"]
        cure = "Add a background dataset" if is_alone else "Name the first with --signal"
        found.append(
            "Methods, thresholds and target rates are compared between a signal and another "
            f"dataset. {cure}, or give a --cut for its rate."
        )
    for cut, own in summary.get("cuts", {}).items():
        value, error = own.get("rate_hz", _pair(0, 0)).values()
        if value is not None and error is not None and value < error:
            found.append(
                f"The background is too small to give the rate of {cut}: too few events pass, or "
                "their weights cancel, or one event of a slice would outweigh them. Add events."
            )
    return found


def tables(summary: dict[str, Any]) -> list[Table]:
    return [*_method_tables(summary), *(_cut_table(summary, x) for x in summary.get("cuts", ()))]


def _method_tables(summary: dict[str, Any]) -> list[Table]:
    if "methods" not in summary:
        return []
    entries, of = list(summary["methods"].values()), f"for {summary['denominator']} of the signal"
    in_hertz = "rate_hz" in next(iter(entries[0]["by_efficiency"].values()))

    def rate(row: dict[str, Any]) -> str:
        if in_hertz:
            return text.with_error(**row["rate_hz"])
        return text.percent(**row["pass_fraction"])

    def table(title: str, key: str, header: list[str], show: Any) -> Table:
        rows = [
            [x["label"], *(f"{show(y)}\n{y['cut']}" if y["cut"] else text.MISSING for y in own)]
            for x in entries
            if (own := x[key].values())
        ]
        return Table(title, ["Method", *header], rows)

    what = "Rate [Hz]" if in_hertz else "Background that passes [%]"
    header = [f"{x:.0%}" for x in EFFICIENCIES]
    found = [table(f"{what}, by efficiency {of}", "by_efficiency", header, rate)]
    if "by_rate" in entries[0]:
        header = [f"{float(x):,.10g} Hz" for x in entries[0]["by_rate"]]
        title = f"Best efficiency [%] {of}, by rate"
        found.append(table(title, "by_rate", header, lambda row: text.percent(**row["efficiency"])))
    return found


def _cut_table(summary: dict[str, Any], cut: str) -> Table:
    figures, rows = summary["cuts"][cut], []
    if figures["efficiency"]["value"] is not None:
        words = f"Efficiency for {figures['denominator']}"
        rows.append([words, text.with_error(**figures["efficiency"])])
    if "rate_hz" in figures:
        rows.append(["Rate [Hz]", text.with_error(**figures["rate_hz"])])
    for name, passing in text.by_process(summary, figures["pass_fraction"]):
        rows.append([f"Pass fraction of {name}", text.with_error(**passing)])
    for name, rate in text.by_process(summary, figures.get("rate_hz_by_dataset", {})):
        rows.append([f"Rate of {name} [Hz]", text.with_error(**rate)])
    return Table(f"Cut {cut}", ["", "Value"], rows)
