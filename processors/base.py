"""A job as an ordinary coffea processor, for a stock `Runner`.

There, nothing sees all files before the first chunk. So each chunk is resolved by itself and says
in its output how, and `postprocess` refuses what `js.run` would have refused at the start.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import awkward as ak
import hist
from coffea.processor import ProcessorABC

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.fileset import Metadata, read_metadata
from jetsieve.inputs.metadata import has_cross_section
from jetsieve.inputs.sources.nanoevents import NanoEventsSource
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.processors.axes import NOMINAL, Binnings
from jetsieve.processors.histograms import LazyHistograms, to_hist
from jetsieve.processors.job import E, Job
from jetsieve.processors.reader import check_lumi_mask
from jetsieve.processors.study import DatasetRecord, require_same_inputs
from jetsieve.processors.sums import Contents, Sums

_COFFEAS_METADATA = ("treename", "fileuuid", "version")
"""A function could not count on these under `js.run`."""


class RunnerHistograms(LazyHistograms):
    """Unscaled histograms by name. coffea adds them while they are sparse and small."""

    def __init__(self, binnings: Binnings, datasets: Mapping[str, Contents]) -> None:
        super().__init__(binnings)
        self.binnings, self.datasets = dict(binnings), datasets

    def read(self, dataset: str, name: str, block: str = NOMINAL) -> FilledBins | None:
        return self.datasets[dataset].get((name, block))

    def _build(self, name: str) -> hist.Hist:
        binning, scales = self.binnings[name], dict.fromkeys(self.datasets, 1.0)
        return to_hist(self, name, binning, scales, binning.variations)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self.binnings.pop(name, None)

    def __add__(self, other: "RunnerHistograms") -> "RunnerHistograms":
        for name in sorted(self.binnings.keys() & other.binnings.keys()):
            if not self.binnings[name].is_like(other.binnings[name]):
                raise InputError(
                    f"Two outputs differ in the bins or the variations of {name}, so they cannot "
                    "be added. Use one processor for both; it applies no variation to data."
                )
        binnings, datasets = self.binnings | other.binnings, dict(self.datasets)
        for dataset, contents in other.datasets.items():
            sums = Sums(binnings)
            for part in (datasets.get(dataset, {}), contents):
                sums.add({key: filled for key, filled in part.items() if key[0] in binnings})
            datasets[dataset] = sums.contents()
        total = RunnerHistograms(binnings, datasets)
        # What the user has taken may have been changed, so it is added as it now is.
        taken = (name for x in (self, other) for name, h in x._built.items() if h is not None)
        for name in dict.fromkeys(taken):
            total[name] = functools.reduce(
                hist.Hist.__add__, (part[name] for part in (self, other) if name in part)
            )
        return total


class _EntryRange(NamedTuple):
    identity: str
    path: str
    start: int
    stop: int


@dataclass(frozen=True)
class ChunksRead:
    """What the chunks of an output were, and how each dataset's were resolved."""

    records: tuple[tuple[str, DatasetRecord], ...]
    """Each record that differs from the others, with the name of a file that gave it."""
    entries: tuple[_EntryRange, ...]

    def __add__(self, other: "ChunksRead") -> "ChunksRead":
        known = [record for _, record in self.records]
        new = tuple(pair for pair in other.records if pair[1] not in known)
        return ChunksRead(self.records + new, self.entries + other.entries)


class Processor(Job[E], ProcessorABC):  # type: ignore[misc]
    """A job that coffea can run too."""

    def process(self, events: ak.Array) -> dict[str, Any]:
        """Return one chunk's unscaled `histograms`, its `counts`, any `columns`, and `chunks`.

        Pass the sum of all chunks to `postprocess`, as a `Runner` does, before using it.
        """
        metadata = getattr(events, "metadata", None) or {}
        dataset, path = metadata.get("dataset", "events"), metadata.get("filename", "the events")
        source = NanoEventsSource(events, path)
        if self.settings.friends:
            raise InputError("A stock Runner does not open friends. Use js.run for those.")
        given = {key: value for key, value in metadata.items() if key not in _COFFEAS_METADATA}
        offered = self.resolve_file(source, dataset, _said_of(dataset, metadata), given)
        shared = frozenset(offered.columns)
        chunk = Chunk(source, first_entry=metadata.get("entrystart", 0))
        sums = Sums(self.binnings(shared))
        tables = self.add(self.load(chunk, self.narrow(offered, shared)), sums)
        entries: tuple[_EntryRange, ...] = ()
        if "entrystop" in metadata:
            identity = f"{metadata.get('fileuuid') or path} {metadata.get('treename')}"
            entries = (_EntryRange(identity, path, metadata["entrystart"], metadata["entrystop"]),)
        return {
            "histograms": RunnerHistograms(sums.binnings, {dataset: sums.contents()}),
            "counts": {dataset: dict(sums.counts)},
            "columns": tables,
            "chunks": ChunksRead(((path, offered),), entries),
        }

    def postprocess(self, accumulator: Any) -> Any:
        """Refuse a mixture of unlike files, entries counted twice, and files in the wrong units."""
        chunks: ChunksRead = accumulator["chunks"]
        first: dict[str, tuple[str, DatasetRecord]] = {}
        for path, record in chunks.records:
            other_path, other = first.setdefault(record.name, (path, record))
            require_same_inputs(record.name, (other_path, other.inputs), (path, record.inputs))
        self.check_datasets(
            {name: record.process for name, (_, record) in first.items()},
            "Give a Runner all of a study's datasets in one call.",
        )
        shared = self.shared_columns([record for _, record in first.values()])
        for path, record in first.values():
            if extra := self.binnings(frozenset(record.columns)).keys() - self.binnings(shared):
                raise InputError(
                    f"{path} fills {min(extra)}, which other datasets lack the columns for. Give "
                    "the processor the taggers that all can feed, or use js.run."
                )
        _refuse_overlaps(chunks.entries)
        for dataset, counts in accumulator["counts"].items():
            read = functools.partial(accumulator["histograms"].read, dataset)
            self.check(dataset, Counter(counts), read)
            check_lumi_mask(dataset, counts)
        return accumulator


def _said_of(dataset: str, metadata: Mapping[str, Any]) -> Metadata:
    """Only its process, and what tells whether it is simulation.

    The scaling is the user's, with their own keys.
    """
    keys = ("ismc", "isdata", "process")
    said = {k: x for k, x in metadata.items() if str(k).lower().replace("_", "") in keys}
    if has_cross_section(metadata):
        said["xsec"] = 1.0
    return read_metadata(dataset, said)


def _refuse_overlaps(entries: tuple[_EntryRange, ...]) -> None:
    ordered = sorted(entries, key=lambda x: (x.identity, x.start))
    for before, after in itertools.pairwise(ordered):
        if before.identity == after.identity and after.start < before.stop:
            raise InputError(
                f"The same file is listed twice, and was counted twice: as {before.path}, and as "
                f"{after.path}. Remove one."
            )
