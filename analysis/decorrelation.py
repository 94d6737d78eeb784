"""The numbers of the decorrelation study."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jetsieve.analysis.bump_hunt import bump_hunt
from jetsieve.analysis.spectrum import (
    Datasets,
    NothingToShow,
    Roc,
    Spectrum,
    at_or_above,
    edges_of,
    effective_size,
    interpolate,
    roc_of,
    select,
)
from jetsieve.analysis.tables import Table, number, percent, with_error
from jetsieve.errors import InputError
from jetsieve.execution.result import Result
from jetsieve.kernels.compile import Array
from jetsieve.kernels.divergence import jsd, jsd_error, jsd_limit
from jetsieve.models.taggers.base import WORKING_POINT
from jetsieve.models.taggers.weights import PT_BINS, factors_towards
from jetsieve.processors.decorrelation_book import PT_RANGES, window_bins

BACKGROUND_EFFICIENCIES = (0.01, 0.05, 0.1, 0.2, 0.5)


@dataclass(frozen=True)
class Comparison:
    """One tagger's signal and background, over all jets or a range of pT or vertices."""

    signal: Spectrum
    """Reweighted to the background's pT spectrum."""
    masses: Array
    """The background's (scores, masses, 2) sums."""
    edges: Array
    """Of the background's score, which may be coarser than the signal's."""

    @property
    def background(self) -> Spectrum:
        return Spectrum(self.edges, self.masses.sum(axis=1))

    def roc(self, efficiency: Array = WORKING_POINT) -> Roc:
        return roc_of(self.signal, self.background, efficiency)

    def passing(self, place: float) -> Array:
        """The (masses, 2) sums of the background that passes a cut."""
        return interpolate(at_or_above(self.masses), np.array(place))

    def sculpting(self, place: float) -> dict[str, float]:
        """The JSD between passing and failing background, its error, and its statistical limit."""
        whole = self.masses.sum(axis=0)
        passing = self.passing(place)
        limit, spread = jsd_limit(whole, self.background.efficiency(np.array(place))[0])
        return {
            "jsd": float(jsd(passing[:, 0], (whole - passing)[:, 0])),
            "jsd_error": jsd_error(passing, whole - passing),
            "jsd_limit": limit,
            "jsd_limit_spread": spread,
        }


def taggers(result: Result) -> dict[str, dict[str, Any]]:
    if result.job != "decorrelation":
        raise InputError(f"This needs a decorrelation result, and was given one of {result.job}.")
    return dict(result.settings["taggers"])


def jets(result: Result, kind: str, datasets: Datasets = None, variation: str = "nominal") -> Array:
    """A class's (pT, mass, 2) sums. The signal's are reweighted to the background's pT spectrum."""
    cells = select(result, "jets", datasets, **{"class": kind, "variation": variation})
    return _reweighted(cells, result, datasets, variation) if kind == "signal" else cells


def _reweighted(
    cells: Array, result: Result, datasets: Datasets, variation: str = "nominal"
) -> Array:
    """Scale signal sums along their first axis, pT. Without background they stay as they are."""
    signal, background = (
        select(result, "jets", datasets, **{"class": kind, "variation": variation}).sum(axis=1)
        for kind in ("signal", "background")
    )
    if background[:, 0].sum() <= 0:
        return cells
    factors = factors_towards(signal, background[:, 0])
    return cells * np.stack([factors, factors**2], axis=-1).reshape(-1, *[1] * (cells.ndim - 2), 2)


def compare(
    result: Result,
    name: str,
    datasets: Datasets = None,
    variation: str = "nominal",
    kind: str = "background",
) -> Comparison:
    if name not in taggers(result):
        raise InputError(f"The result has no tagger {name}. It has: {', '.join(taggers(result))}.")
    edges = edges_of(result, f"{name}:mass")
    signal = _reweighted(
        select(result, f"{name}:signal", datasets, variation=variation), result, datasets, variation
    )
    masses = select(result, f"{name}:mass", datasets, **{"class": kind, "variation": variation})
    return Comparison(Spectrum(edges, signal.sum(axis=(0, 1))), masses[1:-1].swapaxes(0, 1), edges)


def roc_in_window(result: Result, name: str, efficiency: Array, datasets: Datasets = None) -> Roc:
    """The ROC curve of the tagger's cut and the mass window together."""
    whole = compare(result, name, datasets)
    first, last = window_bins(edges_of(result, "jets"), result.settings["window"])
    inside = select(result, f"{name}:signal", datasets, variation="nominal", window="inside")
    signal = Spectrum(
        whole.edges, _reweighted(inside, result, datasets).sum(axis=0), whole.signal.whole
    )
    background = Spectrum(
        whole.edges, whole.masses[:, first - 1 : last - 1].sum(axis=1), whole.background.whole
    )
    return roc_of(signal, background, efficiency)


def in_ranges(
    result: Result, name: str, against: str, datasets: Datasets = None, joined: int = 1
) -> tuple[Array, list[Comparison]]:
    """The edges of the ranges of `pt` or `npv`, and the comparison in each; `joined` at a time."""
    histogram = f"{name}:mass_vs_{against}"
    edges, ranges = edges_of(result, histogram), edges_of(result, histogram, against)
    if against == "pt":
        fine = _reweighted(
            select(result, f"{name}:signal", datasets, variation="nominal"), result, datasets
        )
        fine = fine[1:-1].reshape(PT_RANGES, PT_BINS // PT_RANGES, *fine.shape[1:]).sum(axis=(1, 2))
        starts = np.searchsorted(edges_of(result, f"{name}:signal"), edges) + 1
        signal = np.add.reduceat(fine, np.append(0, starts), axis=1)
    else:
        signal = _reweighted(
            select(result, f"{name}:signal_vs_npv", datasets).swapaxes(0, 1), result, datasets
        ).sum(axis=0)[1:-1]
    masses = select(result, histogram, datasets)[1:-1, 1:-1]
    groups = [slice(k, k + joined) for k in range(0, len(masses), joined)]
    return ranges[::joined], [
        Comparison(
            Spectrum(edges, signal[g].sum(axis=0)), masses[g].sum(axis=0).swapaxes(0, 1), edges
        )
        for g in groups
    ]


def working_place(result: Result, name: str, datasets: Datasets = None) -> float:
    """The cut that keeps half of this result's signal or, without any, of the tagger's own."""
    signal, about = compare(result, name, datasets).signal, taggers(result)[name]
    if signal:
        return float(signal.place_for(WORKING_POINT))
    if about["cut"] is None:
        return np.nan
    return float(signal.place_of(about["cut"] if about["signal_side"] == "high" else -about["cut"]))


def flatness(result: Result, name: str) -> dict[str, dict[str, float]]:
    """JSD over its limit at `BACKGROUND_EFFICIENCIES`, for all jets and in three ranges of pT."""
    edges, parts = in_ranges(result, name, "pt", joined=PT_RANGES // 3)
    regions = {"all": compare(result, name)} | {
        f"pt {edges[k]:.0f} to {edges[k + 1]:.0f}": x for k, x in enumerate(parts)
    }
    found: dict[str, dict[str, float]] = {}
    for region, comparison in regions.items():
        if comparison.background:
            places = comparison.background.place_for(BACKGROUND_EFFICIENCIES)
            ratios = (
                x["jsd"] / x["jsd_limit"] if x["jsd_limit"] else np.nan
                for x in map(comparison.sculpting, places)
            )
            found[region] = dict(
                zip((f"{e:g}" for e in BACKGROUND_EFFICIENCIES), ratios, strict=True)
            )
    return found


def _figures(result: Result, name: str) -> dict[str, Any]:
    about, whole, place = taggers(result)[name], compare(result, name), working_place(result, name)
    sign = 1 if about["signal_side"] == "high" else -1
    figures: dict[str, Any] = {key: about[key] for key in ("title", "method", "signal_side")}
    figures |= {
        "cut": sign * whole.signal.value_at(place),
        "rejection": None,
        "jsd": None,
        "jsd_limit": None,
    }
    if not np.isfinite(place):
        return figures
    unlabelled = {
        dataset: compare(result, name, dataset, kind="unlabelled").background
        for dataset in result.tallies
    }
    figures["pass_fraction"] = {
        k: x.efficiency(np.array(place))[0] for k, x in unlabelled.items() if x
    }
    if whole.background:
        figures |= whole.sculpting(place) | {"jsd_over_limit": flatness(result, name)}
    try:
        (point,), (windowed,) = (
            whole.roc().rows(),
            roc_in_window(result, name, WORKING_POINT).rows(),
        )
    except NothingToShow:
        return figures
    signal = jets(result, "signal").sum(axis=0)[1:-1, 0]
    hunt = bump_hunt(
        edges_of(result, "jets"),
        whole.masses.sum(axis=0),
        whole.passing(place),
        signal,
        WORKING_POINT,
    )
    rejection = {key: value for key, value in point.items() if key.startswith("rejection")}
    return figures | rejection | {"rejection_in_window": windowed["rejection"], "bump_hunt": hunt}


def summarise(result: Result) -> dict[str, Any]:
    sizes = {
        kind: effective_size(jets(result, kind).sum(axis=(0, 1)))
        for kind in ("signal", "background", "unlabelled")
    }
    return {
        "effective_jets": sizes,
        "taggers": {name: _figures(result, name) for name in taggers(result)},
    }


def notes(result: Result, summary: dict[str, Any]) -> list[str]:
    sizes, found = summary["effective_jets"], []
    if not any(sizes.values()):
        return ["No jet passed the selection. The cut flow says why."]
    if missing := [kind for kind in ("signal", "background") if not sizes[kind]]:
        found.append(
            f"There are no {' and no '.join(missing)} jets, so there is no rejection. Give a label "
            "column, or name datasets with --signal and --background. Without signal, each tagger "
            "is cut where it kept half of the signal that it was fitted on."
        )
    if result.settings["shipped"] and any(
        not file.layout.startswith("simulation") for file in result.ledger.files
    ):
        found.append(
            "The shipped taggers were fitted to jetsieve's own simulation. Fit your own before "
            "relying on their flatness."
        )
    return found


def _hunt_cells(hunt: dict[str, float | None]) -> list[str]:
    false, error = (x and 100 * x for x in map(hunt.get, ("false_signal", "false_signal_error")))
    return [with_error(false, error), number(hunt.get("significance_gain"))]


def tables(summary: dict[str, Any]) -> list[Table]:
    entries, sizes = summary["taggers"].values(), summary["effective_jets"]

    def inverse(value: float | None) -> float | None:
        return 1 / value if value else None

    rows = [
        [
            x["title"],
            f"{'>' if x['signal_side'] == 'high' else '<'} {number(x['cut'])}",
            with_error(
                x["rejection"], x.get("rejection_error"), x.get("rejection_is_lower_bound", False)
            ),
            with_error(inverse(x["jsd"]), x["jsd"] and (x["jsd_error"] or 0) / x["jsd"] ** 2),
            number(inverse(x["jsd_limit"])),
            *_hunt_cells(x.get("bump_hunt") or {}),
        ]
        for x in entries
        if x["rejection"] or x["jsd"]
    ]
    title = "At 50% signal efficiency ({} effective signal jets, {} background)".format(
        number(sizes["signal"]), number(sizes["background"])
    )
    header = ["Tagger", "Cut", "Rejection", "1/JSD", "Its limit", "False signal [%]", "Gain"]
    passing = [
        [x["title"], dataset, percent(share)]
        for x in entries
        for dataset, share in x.get("pass_fraction", {}).items()
    ]
    return [
        Table(title, header, rows),
        Table("Unlabelled jets that pass", ["Tagger", "Dataset", "Share"], passing),
    ]
