"""What both jobs do alike: layouts, weights, users' selections and the coffea interface."""

import abc
import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import awkward as ak
import numpy as np
import pyarrow as pa
from coffea.processor import ProcessorABC

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk, require_branches
from jetsieve.inputs.events import read_event_columns
from jetsieve.inputs.fileset import Dataset
from jetsieve.inputs.layout import Layout, layout_for, load_layout
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.nanoevents import NanoEventsSource
from jetsieve.kernels.compile import Array
from jetsieve.kernels.device import DeviceName
from jetsieve.processors.tally import Book, Entries, Tally, from_histograms, to_histograms
from jetsieve.processors.user_code import Function, UserCode
from jetsieve.settings import Settings


class ProcessorSettings(Settings):
    layout: str | None = None
    """A built-in layout or a YAML file. By default each file's own is recognised."""
    signal: tuple[str, ...] = ()
    """Datasets that are signal, whatever their truth says."""
    background: tuple[str, ...] = ()
    """Datasets that are background. With --signal alone, all other simulation is."""
    selection: str | None = None
    """A Python file that defines select_events, select_jets or variations."""
    lumi_mask: str | None = None
    """A golden JSON file, applied to files without generator weights."""
    variations: dict[str, str] = {}  # noqa: RUF012
    """NAME=BRANCH: a weight variation, as a branch of factors on the nominal weight."""
    save_columns: bool = False
    """Also write every event's or jet's scores, as Parquet."""
    device: DeviceName = "auto"
    """Where to compute. With auto, each worker uses a card if it has one."""


@dataclass(frozen=True)
class Events:
    """What is known of a chunk's events before any jet is read."""

    columns: dict[str, Array]
    selected: Array
    jet_mask: Any
    factors: list[Array]
    """One for each variation, `nominal` aside."""


class Processor(ProcessorABC):  # type: ignore[misc]
    """An ordinary coffea processor, which `js.run` can also feed straight from a file."""

    job: ClassVar[str]
    usual_layout: ClassVar[str | None] = None
    """For a file that no layout recognises."""
    book: Book

    def __init__(
        self,
        settings: ProcessorSettings,
        layout: str | Path | Layout | None,
        select_events: Function | None,
        select_jets: Function | None,
        variations: Mapping[str, str | Function] | None,
    ) -> None:
        if both := set(settings.signal) & set(settings.background):
            raise InputError(f"{min(both)} is both signal and background. Choose one.")
        self.settings = settings
        self.layout = load_layout(layout) if layout else None
        functions = {"select_events": select_events, "select_jets": select_jets}
        self.user = UserCode.gather(settings.selection, **functions, variations=variations or {})
        self.variations = ("nominal", *self.user.variations)
        self._lumi_mask, self._lumi_digest = None, None
        if settings.lumi_mask:
            from coffea.lumi_tools import LumiMask

            try:
                self._lumi_mask = LumiMask(settings.lumi_mask)
                self._lumi_digest = hashlib.sha256(
                    Path(settings.lumi_mask).read_bytes()
                ).hexdigest()
            except (OSError, ValueError, AttributeError, TypeError) as error:
                raise InputError(
                    f"{settings.lumi_mask} is not a readable golden JSON file: {error}"
                ) from None

    def process(self, events: ak.Array) -> dict[str, Any]:
        """Return one chunk's unscaled `histograms`, its `counts` and any `columns`."""
        metadata = getattr(events, "metadata", None) or {}
        dataset = metadata.get("dataset", "events")
        source = NanoEventsSource(events, metadata.get("filename", "the events"))
        chunk, tally = Chunk(source, first_entry=metadata.get("entrystart", 0)), Tally()
        tables = self.add_chunk(chunk, self.accept(source, dataset), dataset, tally)
        histograms = to_histograms(self.book, {dataset: tally.on_host()})
        return {
            "histograms": histograms,
            "counts": {dataset: dict(tally.counts)},
            "columns": tables,
        }

    def postprocess(self, accumulator: Any) -> Any:
        """A coffea Runner calls this on the sums, so a file in the wrong units stops there too."""
        for dataset, tally in from_histograms(accumulator["histograms"])[1].items():
            tally.counts.update(accumulator["counts"][dataset])
            self.check(dataset, tally)
        return accumulator

    def accept(self, source: Source, dataset: str) -> Layout:
        """Return the source's layout, or refuse a file that cannot feed this job."""
        layout = layout_for(source, self.layout, self.usual_layout)
        require_branches(source, self.branches(source, layout, dataset))
        require_branches(source, [b for column in layout.events.values() for b in column.branches])
        return layout

    def add_chunk(self, chunk: Chunk, layout: Layout, dataset: str, tally: Tally) -> list[pa.Table]:
        """Add the chunk to `tally` whole or not at all, and return any columns."""
        parts = self._work_out(chunk, layout, dataset)
        for entries in parts:
            tally.enter(entries)
        return [_table(e.columns, chunk.source.path, dataset) for e in parts if e.columns]

    def _work_out(self, chunk: Chunk, layout: Layout, dataset: str) -> list[Entries]:
        try:
            return [self._entries(chunk, layout, dataset)]
        except MemoryError:
            # CuPy's error for a full card is one of these.
            if len(chunk) < 2:
                raise
        return [part for half in chunk.halves() for part in self._work_out(half, layout, dataset)]

    def _entries(self, chunk: Chunk, layout: Layout, dataset: str) -> Entries:
        chunk.load(self.branches(chunk.source, layout, dataset))
        columns = read_event_columns(chunk, layout)
        selected, simulated = self.user.event_mask(chunk), "weight" in layout.events
        if self._lumi_mask and not simulated:
            if not {"run", "luminosity_block"} <= columns.keys():
                raise chunk.error("a luminosity mask needs the run and the luminosity block")
            numbers = (columns[name].astype(np.uint32) for name in ("run", "luminosity_block"))
            selected = selected & self._lumi_mask(*numbers)
        # Collision data has no weights to vary, nor the branches that would do it.
        branchless = not simulated and any(
            isinstance(f, str) and f not in chunk for f in self.user.variations.values()
        )
        factors = (
            [np.ones(len(chunk))] * len(self.user.variations)
            if branchless
            else self.user.factors(chunk)
        )
        entries = Entries(self.book)
        entries.counts = {
            "events_read": len(chunk),
            "sum_weights": float(columns["weight"].sum()),
            "events_selected": int(selected.sum()),
        }
        events = Events(columns, selected, self.user.jet_mask(chunk, selected), factors)
        self.analyse(chunk, layout, dataset, events, entries)
        return entries

    def role(self, dataset: str, layout: Layout) -> str | None:
        """`signal`, `background` or `unlabelled` where datasets decide; None where truth does."""
        settings = self.settings
        if dataset in settings.signal:
            return "signal"
        if dataset in settings.background:
            return "background"
        if not settings.signal and not settings.background:
            return None
        return (
            "background" if not settings.background and self.is_simulation(layout) else "unlabelled"
        )

    def is_simulation(self, layout: Layout) -> bool:
        return "weight" in layout.events or "true_z" in layout.jets

    def check_datasets(self, names: Collection[str]) -> None:
        for name in (*self.settings.signal, *self.settings.background):
            if name not in names:
                raise InputError(
                    f"There is no dataset {name}. The datasets are: {', '.join(names)}."
                )

    def describe(self) -> dict[str, Any]:
        """Everything that decides the histograms. Work done under another is never reused."""
        files = {"layout", "selection", "lumi_mask", "variations", "device"}
        return self.settings.model_dump(mode="json", exclude=files) | {
            "layout": self.layout and self.layout.model_dump(mode="json", exclude_defaults=True),
            "selection": self.user.fingerprint(),
            "lumi_mask": self._lumi_digest,
        }

    def prepare(self, datasets: Mapping[str, Dataset]) -> None:
        """Settle what must be the same for all chunks, such as the binning, before any is read."""

    def check(self, dataset: str, tally: Tally) -> None:
        """Refuse sums that show a dataset to be unfit, such as by its units."""

    def fitted_on(self) -> dict[str, str]:
        """The names of the files that the models were fitted on, by their identities."""
        return {}

    @abc.abstractmethod
    def branches(self, source: Source, layout: Layout, dataset: str) -> list[str]:
        """The branches that `analyse` reads."""

    @abc.abstractmethod
    def analyse(
        self, chunk: Chunk, layout: Layout, dataset: str, events: Events, entries: Entries
    ) -> None:
        """Add the chunk's fills, counts and columns to `entries`."""


def _table(columns: Mapping[str, Any], path: str, dataset: str) -> pa.Table:
    rows = np.zeros(len(columns["entry"]), np.int32)
    origin = {"dataset": dataset, "file": path}
    table = {name: pa.DictionaryArray.from_arrays(rows, [text]) for name, text in origin.items()}
    return pa.table(table | dict(columns))
