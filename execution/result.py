"""A run's sums, with all that is needed to trust them."""

import functools
import html
import math
from collections import Counter
from collections.abc import Iterable, MutableMapping
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import hist
import numpy as np
import pyarrow as pa

from jetsieve.errors import InputError
from jetsieve.execution.columns import ColumnFile, Reweighting, read_columns
from jetsieve.execution.ledger import Ledger
from jetsieve.execution.normalisation import require_one_scale, scale_of
from jetsieve.inputs.fileset import Metadata
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.sparse_histogram import FilledBins, SparseHistogram
from jetsieve.processors.axes import NOMINAL, VARIED, Binning, Binnings
from jetsieve.processors.decorrelation_histograms import signal_factors
from jetsieve.processors.histograms import LazyHistograms, choose, to_hist
from jetsieve.processors.reader import check_lumi_mask
from jetsieve.processors.study import Inputs, matches
from jetsieve.processors.sums import SumsStore
from jetsieve.processors.templates import TEMPLATES, Templates

Names = str | Iterable[str] | None
"""One, several, or by default all."""
_REMEMBERED = 16
"""Sums over several datasets, which a figure or a table asks for again and again."""


@functools.cache
def versions() -> dict[str, str]:
    return {
        name: version(name)
        for name in ("jetsieve", "coffea", "awkward", "uproot", "numba", "numpy")
    }


@dataclass(repr=False, eq=False)
class Result:
    """What `js.run`, `js.merge` and `js.load_result` return.

    Its histograms are read a dataset at a time, when they are asked for.

    Example:
        >>> result = js.run(js.PileupProcessor(), js.sample("ttbar"))
        >>> result.histograms["mlpl_4_all"]["ttbar", "nominal", "signal", :]
        >>> result.counts["ttbar"]["events_signal"]
    """

    job: str
    settings: dict[str, Any]
    """Everything that decided the histograms, resolved."""
    binnings: Binnings
    sums: SumsStore
    """Unscaled."""
    counts: dict[str, Counter[str]]
    """By dataset: the events read, their sum of weights, and what was selected or left out."""
    metadata: dict[str, Metadata]
    inputs: dict[str, Inputs]
    """By dataset: the branches that were read for each quantity."""
    ledger: Ledger
    luminosity: float | None = None
    """fb⁻¹."""
    fitted_on: list[str] = field(default_factory=list)
    """Input files that a model was also fitted on."""
    origin: dict[str, Any] | None = None
    """What a tagger that is fitted on the saved columns is to remember of them."""
    maps: dict[str, Any] = field(default_factory=dict)
    """By tagger: a flat map's statistical errors, and the files that it was fitted on."""
    is_blind: bool = True
    """Figures, tables and exports show nothing of the collision data that passes a tagger."""
    command: str | None = None
    versions: dict[str, str] = field(default_factory=versions)
    first_format: int = 2
    """The format in which the histograms were filled."""
    folder: Path | None = None
    column_parts: list[ColumnFile | pa.Table] = field(default_factory=list)
    _totals: dict[Any, FilledBins] = field(default_factory=dict, init=False)

    @property
    def datasets(self) -> list[str]:
        return list(self.counts)

    @property
    def processes(self) -> dict[str, list[str]]:
        """The datasets of each process. A dataset without a `process` is one by itself."""
        found: dict[str, list[str]] = {}
        for name in self.counts:
            found.setdefault(self.metadata[name].process or name, []).append(name)
        return found

    @property
    def groups(self) -> dict[str, list[str]]:
        """What a summary has figures for: each dataset, and each process."""
        return {name: [name] for name in self.counts} | self.processes

    def choose_datasets(self, names: Names) -> list[str]:
        """Return the datasets that some names of datasets or processes, or globs, stand for."""
        if names is None:
            return self.datasets
        chosen = []
        for name in [names] if isinstance(names, str) else names:
            found = [name] if name in self.counts else self.processes.get(name)
            found = found or [
                x for x in self.counts if matches([name], x, self.metadata[x].process)
            ]
            chosen += found or [name]
        return choose("dataset", chosen, self.counts)

    def _only(self, chosen: list[str]) -> "Result":
        files = [file for file in self.ledger.files if file.dataset in chosen]
        counts = {name: self.counts[name] for name in chosen}
        return replace(
            self, counts=counts, ledger=replace(self.ledger, files=files), column_parts=[]
        )

    @functools.cached_property
    def signals(self) -> dict[str, "Result"]:
        """If several processes were named as signal: for each, the result without the others."""
        signal = set(self.members("signal")) if self.settings["signal"] else set()
        rest = [name for name in self.counts if name not in signal]
        found = {k: [x for x in own if x in signal] for k, own in self.processes.items()}
        found = {name: own for name, own in found.items() if own}
        if len(found) < 2:
            return {}
        return {name: self._only([*own, *rest]) for name, own in found.items()}

    @property
    def events_read(self) -> int:
        return sum(counts["events_read"] for counts in self.counts.values())

    @property
    def complete(self) -> bool:
        """Whether every entry of every file that was given has been summed."""
        return self.ledger.complete

    @functools.cached_property
    def scales(self) -> dict[str, float]:
        """Each dataset's factor: cross-section × luminosity over its sum of weights, or else 1."""
        return self._find_scales()

    def _find_scales(self) -> dict[str, float]:
        files = self.ledger.by_dataset()
        return {
            name: scale_of(
                name, self.metadata[name], files[name], counts["sum_weights"], self.luminosity
            )
            for name, counts in self.counts.items()
        }

    def check_datasets(self) -> None:
        """Refuse a finished dataset that cannot be normalised, or that its mask has emptied."""
        self._find_scales()
        for name, counts in self.counts.items():
            check_lumi_mask(name, counts)
        for label in (
            *self.settings.get("signal_labels", ()),
            *self.settings.get("background_labels", ()),
        ):
            if self.complete and not any(
                x[f"jets_with_label_{label}"] for x in self.counts.values()
            ):
                raise InputError(
                    f"No jet has the label {label}. 'jetsieve inspect' lists a file's."
                )
        for kind in ("signal", "background"):
            names = [*self.members(kind), *self.with_role(kind)]
            require_one_scale(kind, {name: self.metadata[name] for name in names})
        for process, names in self.processes.items():
            require_one_scale(f"process {process}", {name: self.metadata[name] for name in names})

    def with_role(self, role: str) -> list[str]:
        """The datasets that `signal` or `background` names. The first implies the second."""
        patterns, signal = self.settings[role], self.settings["signal"]
        if patterns or not signal:
            return [x for x in self.counts if matches(patterns, x, self.metadata[x].process)]
        simulated = {file.dataset for file in self.ledger.files if file.is_simulation}
        others = simulated - set(self.with_role("signal"))
        return [x for x in self.counts if x in others]

    def members(self, kind: str) -> list[str]:
        """The datasets with any events or jets of this class."""
        return [k for k, x in self.counts.items() if x[f"events_{kind}"] or x[f"jets_{kind}"]]

    @functools.cached_property
    def collision_data(self) -> list[str]:
        """The datasets that are not simulation, and were named as neither signal nor background."""
        real = {x.dataset for x in self.ledger.files if not x.is_simulation and not x.error}
        named = {*self.with_role("signal"), *self.with_role("background")}
        return [name for name in self.counts if name in real - named]

    @property
    def blinded(self) -> list[str]:
        """The datasets whose pass region is not to be shown."""
        return self.collision_data if self.is_blind and self.job == "decorrelation" else []

    def unblinded(self) -> "Result":
        """Return the result with the data's pass region in its figures, tables and exports."""
        return replace(require_result(self, "decorrelation"), is_blind=False)

    @functools.cached_property
    def templates(self) -> Templates:
        """The working points' cuts, and what `histograms["templates"]` is made from."""
        return Templates(self.settings, self.binnings, self.sums, self.scales)

    @functools.cached_property
    def histograms(self) -> MutableMapping[str, hist.Hist]:
        """By name, each with a `dataset` axis, and scaled where a cross-section was given."""
        return _Histograms(self)

    def histogram(
        self,
        name: str,
        datasets: Names = None,
        variations: Names = None,
        score_range: tuple[float, float] | None = None,
    ) -> hist.Hist:
        """Return a part of `histograms[name]`, with the same axes.

        Args:
            name: The histogram.
            datasets: Those to include, or their processes. By default, all.
            variations: The same for the `variation` axis.
            score_range: Give a tagger's score its finest bins, between these two values. Only the
                nominal histograms have them.
        """
        if name == TEMPLATES and self.job == "decorrelation" and score_range is None:
            labels = choose("variation", variations, self.binning("jets").variations)
            return self.templates.to_hist(self.choose_datasets(datasets), labels)
        binning = self.binning(name)
        if variations is not None and not binning.variations:
            raise InputError(f"The histogram {name} has no variations. Leave them out.")
        scales = {x: self.scales[x] for x in self.choose_datasets(datasets)}
        labels = choose("variation", variations, binning.variations)
        return to_hist(self.sums, name, binning, scales, labels, score_range)

    def binning(self, name: str) -> Binning:
        if name not in self.binnings:
            raise InputError(
                f"The result has no histogram {name}. It has: {', '.join(self.binnings)}."
            )
        return self.binnings[name]

    def total(self, name: str, datasets: Names = None, variation: str = NOMINAL) -> FilledBins:
        """Return one variation of a histogram, scaled and summed over datasets."""
        binning, chosen = self.binning(name), tuple(self.choose_datasets(datasets))
        key = name, chosen, variation
        if key in self._totals:
            return self._totals[key]
        block, column = NOMINAL, 0
        if variation != NOMINAL:
            choose("variation", variation, binning.variations or [NOMINAL])
            block, column = VARIED, binning.variations.index(variation) - 1
        total: SparseHistogram | None = None
        for dataset in chosen:
            filled = self.sums.read(dataset, name, block)
            if filled is None:
                continue
            own = np.ascontiguousarray(filled.sums[:, column : column + 1])
            scaled = FilledBins(filled.bins, own).scaled(self.scales[dataset])
            if total is None:
                total = SparseHistogram.holding(scaled, binning.shape(block))
            else:
                total.add(scaled)
        found = (total or SparseHistogram(binning.shape(block))).contents()
        if len(chosen) > 1:
            if len(self._totals) >= _REMEMBERED:
                del self._totals[next(iter(self._totals))]
            self._totals[key] = found
        return found

    def dense_total(self, name: str, datasets: Names = None, variation: str = NOMINAL) -> Floats:
        """Return `total` as (…, 2) sums of weights and their squares, flow bins included."""
        shape = self.binning(name).shape(NOMINAL if variation == NOMINAL else VARIED)
        filled, dense = self.total(name, datasets, variation), np.zeros((math.prod(shape), 2))
        dense[filled.bins] = filled.sums[:, 0]
        return dense.reshape(*shape, 2)

    def reweighting(self) -> Reweighting:
        """Return what takes the saved rows' generator weights to those that the study uses."""
        if self.job != "decorrelation":
            return Reweighting(self.scales)
        pt_edges = self.binning("jets").bins("pt").edges
        return Reweighting(self.scales, (pt_edges, signal_factors(self.dense_total("jets"))))

    @property
    def columns(self) -> pa.Table:
        """The rows that `save_columns` kept, as one Arrow table in memory."""
        if not self.column_parts:
            raise InputError("This result has no columns. Run with save_columns=True.")
        return read_columns(self.column_parts, self.reweighting(), self.origin)

    def __repr__(self) -> str:
        state = "complete" if self.complete else "INCOMPLETE"
        files = len(self.ledger.files)
        lines = [f"{self.job} result, {state}: {self.events_read:,} events in {files} files"]
        lines += [f"  {name}: {x['events_read']:,} events" for name, x in self.counts.items()]
        return "\n".join([*lines, f"  histograms: {', '.join(self.binnings)}"])

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(repr(self))}</pre>'


def require_result(given: object, job: str | None = None) -> Result:
    """Refuse anything but a result, or one of the other job."""
    if not isinstance(given, Result):
        raise InputError(
            f"This needs a result, and was given a {type(given).__name__}. js.run returns one, and "
            "js.load_result opens a stored one."
        )
    if job and given.job != job:
        raise InputError(f"This needs a {job} result, and was given one of {given.job}.")
    return given


class _Histograms(LazyHistograms):
    def __init__(self, result: Result) -> None:
        has_templates = any(name.endswith(f":{TEMPLATES}") for name in result.binnings)
        super().__init__([*result.binnings, TEMPLATES] if has_templates else result.binnings)
        self._result = result

    def _build(self, name: str) -> hist.Hist:
        return self._result.histogram(name)
