"""Templates against data, and what a search would find."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import gammaincinv

from jetsieve.analysis.figures.captions import Labelling, caption, experiment_of, literal
from jetsieve.analysis.figures.legends import legend
from jetsieve.analysis.figures.style import COLOURS, axes_or_new, ratio_panel, styled
from jetsieve.analysis.search.processes import Process, read_processes
from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.errors import InputError
from jetsieve.execution.result import Result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.histograms import choose
from jetsieve.processors.templates import REGIONS

_MOST_STACKED, _MOST_SIGNALS = 7, 4
_SIGNAL_LINES = ("-", "--", "-.", ":")


@styled
def templates(
    result: Result,
    tagger: str | None = None,
    background_efficiency: float | None = None,
    region: str = "pass",
    pt_bin: int | None = None,
    *,
    ax: Axes | None = None,
    label: Labelling = None,
) -> Axes:
    """Draw the stacked simulation, the signals and the data, over the ratio of data to simulation.

    The band has the simulation's statistical error, and all variations in quadrature.

    Args:
        result: Of a decorrelation run. Its data's pass region is drawn only if it is `unblinded()`.
        tagger: Needed if several have templates.
        background_efficiency: The working point. By default, the run's first.
        region: `pass` or `fail`.
        pt_bin: Counted from 0. By default, all together.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    found = read_processes(result, tagger, background_efficiency)
    position, edges = REGIONS.index(choose("region", region, REGIONS)[0]), found.mass_edges
    pts = range(len(found.pt_edges) - 1)
    if pt_bin is not None and pt_bin not in pts:
        raise InputError(f"There is no pT bin {pt_bin}. Choose from 0 to {pts[-1]}.")
    pts = pts if pt_bin is None else pts[pt_bin : pt_bin + 1]

    def spectrum(values: Floats) -> Floats:
        summed: Floats = values[position, pts].sum(axis=0)
        return summed

    backgrounds = sorted(found.backgrounds.values(), key=lambda x: spectrum(x.nominal).sum())
    data = None if found.data is None else spectrum(found.data)
    is_blind = data is not None and bool(np.isnan(data).any())
    if not backgrounds and not found.signals and (data is None or is_blind):
        raise NothingToShow("The result has nothing in that region but blind data.")
    ax = axes_or_new(ax)
    # Bins of several widths are drawn as a density.
    width = np.diff(edges).min()
    per_width = width / np.diff(edges)
    is_scaled = result.luminosity or all(x.xsec is None for x in result.metadata.values())
    ylabel = f"{'Jets' if is_scaled else 'pb'} / {width:.4g} GeV"
    ax.set(xlabel="Jet mass [GeV]", ylabel=ylabel, xlim=edges[[0, -1]])

    total = np.zeros(len(per_width))
    layers = [(literal(x.name), spectrum(x.nominal)) for x in backgrounds]
    if len(layers) > _MOST_STACKED:
        minor = layers[: 1 - _MOST_STACKED]
        layers[: len(minor)] = [(f"{len(minor)} others", np.sum([x for _, x in minor], axis=0))]
    for colour, (name, values) in zip(COLOURS[: len(layers)][::-1], layers, strict=True):
        top = (total + values) * per_width
        ax.stairs(top, edges, baseline=total * per_width, fill=True, color=colour, label=name)
        total = total + values
    for line, signal in zip(_SIGNAL_LINES, found.signals.values(), strict=False):
        look: dict[str, Any] = {"color": "black", "linestyle": line, "label": literal(signal.name)}
        ax.stairs(spectrum(signal.nominal) * per_width, edges, baseline=None, linewidth=1.4, **look)

    centres, shown = 0.5 * (edges[1:] + edges[:-1]), total * per_width
    marks: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 4}
    if data is not None and not is_blind:
        ax.errorbar(centres, data * per_width, _poisson(data) * per_width, label="Data", **marks)
        shown = np.maximum(shown, data * per_width)
    if backgrounds:
        down, up = _uncertainty(backgrounds, spectrum)
        reference = np.where(total > 0, total, np.nan)
        _band(ax, edges, (total - down) * per_width, (total + up) * per_width, "Uncertainty")
        panel = ratio_panel(ax, "Data over\nsimulation")
        _band(panel, edges, 1 - down / reference, 1 + up / reference)
        panel.set_ylim(0.4, 1.6)
        if data is None or is_blind:
            words = "The data is blind" if is_blind else "No data"
            box = {"facecolor": "white", "linewidth": 0}
            panel.text(
                0.5, 0.5, words, ha="center", va="center", transform=panel.transAxes, bbox=box
            )
        else:
            panel.errorbar(centres, data / reference, _poisson(data) / reference, **marks)
            ratio = data.sum() / max(total.sum(), 1e-300)
            panel.set_ylim(min(0.4, 0.7 * ratio), max(1.6, 1.3 * ratio))
    # A signal far above the background would flatten all else.
    ax.set_ylim(0, 1.05 * shown.max() if shown.max() > 0 else None)
    legend(ax, 3)
    low, high = found.pt_edges[[pts[0], pts[-1] + 1]]
    note = f"{literal(found.tagger)} at {100 * float(found.working_point):g}%, {region}"
    note += f", {low:g} < $p_T$ < {high:g} GeV"
    if len(found.signals) > _MOST_SIGNALS:
        note += f"; {_MOST_SIGNALS} of {len(found.signals)} signals"
    caption(ax, note, label, result)
    return ax


def _poisson(counts: Floats) -> Floats:
    """Return the (2, bins) distances to the ends of Garwood's 68% interval."""
    counts = counts.clip(0)
    low = np.where(counts > 0, gammaincinv(counts.clip(1e-9), 0.1587), 0)
    return np.stack([counts - low, gammaincinv(counts + 1, 0.8413) - counts])


def _uncertainty(backgrounds: list[Process], spectrum: Any) -> tuple[Floats, Floats]:
    """Return the total's errors downwards and upwards. A source moves all processes together."""
    down = up = sum(spectrum(x.variance) for x in backgrounds)
    for source in {name for x in backgrounds for name in x.variations}:
        varied = [x for x in backgrounds if source in x.variations]
        sides = [sum(spectrum(x.variations[source][k] - x.nominal) for x in varied) for k in (0, 1)]
        down = down + np.min(sides, axis=0).clip(None, 0) ** 2
        up = up + np.max(sides, axis=0).clip(0) ** 2
    return np.sqrt(down), np.sqrt(up)


def _band(ax: Axes, edges: Floats, low: Floats, high: Floats, label: str | None = None) -> None:
    low, high = (np.append(x, x[-1]) for x in (low, high))
    look = {"facecolor": "none", "edgecolor": "0.3", "hatch": "////", "linewidth": 0}
    ax.fill_between(edges, low, high, step="post", label=label, **look)  # type: ignore[arg-type]


def _curves(found: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """Yield each tagger's look, and its entry for each signal at the best working point."""
    if not isinstance(found, Mapping) or "signals" not in found:
        raise InputError("This figure takes what js.limits returns.")
    signals = found["signals"].values()
    for colour, name in zip(itertools.cycle(COLOURS[2::-1] + COLOURS[4:]), found["titles"]):
        own = [x["taggers"].get(name, {}) for x in signals]
        entries = [x.get("working_points", {}).get(x.get("best")) for x in own]
        yield {"label": literal(name), "color": colour}, entries
    yield {"label": "No cut", "color": "0.4", "linestyle": "--"}, [x["no_cut"] for x in signals]


def _values(entries: list[Any], key: str, missing: Any = np.nan) -> Floats:
    return np.array([(entry or {}).get(key, missing) for entry in entries], float)


def _mass_axis(ax: Axes, found: Mapping[str, Any]) -> Floats:
    signals = found["signals"].values()
    is_median = any(x["mass_is_median"] for x in signals)
    ax.set_xlabel("Median jet mass of the signal [GeV]" if is_median else "Signal mass [GeV]")
    return np.array([x["mass"] for x in signals])


def _finish(ax: Axes, found: Mapping[str, Any], label: Labelling) -> Axes:
    legend(ax, 3)
    note = "At the best working points"
    if found["luminosity"] and not experiment_of(label):
        note += f", with {found['luminosity']:g} fb$^{{-1}}$"
    caption(ax, note, label, found)
    return ax


@styled
def limits(found: Mapping[str, Any], *, ax: Axes | None = None, label: Labelling = None) -> Axes:
    """Draw the expected limits against the signal's mass, with the bands of the strongest tagger.

    Args:
        found: What `js.limits` returns. If every signal has a cross-section, the limits are in pb.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    curves = [(look, entries) for look, entries in _curves(found) if any(entries)]
    if not curves:
        raise NothingToShow("No fit gave a limit.")
    ax = axes_or_new(ax)
    masses, factors = _mass_axis(ax, found), [x["xsec"] for x in found["signals"].values()]
    scale = np.array(factors) if all(factors) else np.ones(len(masses))
    what = "cross-section [pb]" if all(factors) else "signal's strength"
    ax.set(ylabel=f"95% CL limit on the {what}", yscale="log")
    look, entries = min(curves, key=lambda x: np.nanmean(np.log(_values(x[1], "expected"))))
    bands = _values(entries, "bands", [np.nan] * 5).T * scale
    # One mass alone would have a band of no width.
    x = masses if len(masses) > 1 else masses[0] * np.array([0.98, 1.02])
    for k, colour, words in ((0, "#85d1fb", "±2σ"), (1, "#ffdf7f", "±1σ")):
        low, high = (np.broadcast_to(bands[row], x.shape) for row in (k, 4 - k))
        ax.fill_between(x, low, high, color=colour, label=f"{words}, {look['label']}")
    observed = _values(entries, "observed")
    if np.isfinite(observed).any():
        ax.plot(masses, observed * scale, "s-", color="black", label=f"Observed, {look['label']}")
    for look, entries in curves:
        ax.plot(masses, _values(entries, "expected") * scale, marker="o", **look)
    return _finish(ax, found, label)


@styled
def spurious_signal(
    found: Mapping[str, Any], *, ax: Axes | None = None, label: Labelling = None
) -> Axes:
    """Draw the signal that a fit finds in simulated background, with the simulation's error.

    Args:
        found: What `js.limits` returns.
        ax: The axes to draw on. By default, new ones.
        label: The experiment's, as for `Label`.
    """
    curves = [x for x in _curves(found) if np.isfinite(_values(x[1], "spurious_signal")).any()]
    if not curves:
        raise NothingToShow("A spurious signal needs simulated QCD.")
    ax = axes_or_new(ax)
    masses = _mass_axis(ax, found)
    ax.axhspan(-0.5, 0.5, color="0.9", label="Half of the error")
    for k, (look, entries) in enumerate(curves):
        x = masses + 0.012 * (np.ptp(masses) or 1) * (k - len(curves) / 2)
        value, error = (
            _values(entries, key) for key in ("spurious_signal", "spurious_signal_error")
        )
        ax.errorbar(x, value, error, fmt="o", color=look["color"], label=look["label"])
    ax.set_ylabel("Spurious signal over its error")
    return _finish(ax, found, label)
