"""What both jobs do alike: take a chunk through three stages.

load (host) → evaluate (device) → fill (device)
"""

import abc
import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from jetsieve.kernels.counts import Count, RefusedOnGpuError, all_now
from jetsieve.kernels.device import CPU, Cpu, Device, get_device
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.processors.axes import Binnings
from jetsieve.processors.loaded import Loaded
from jetsieve.processors.reader import Reader
from jetsieve.processors.study import DatasetRecord
from jetsieve.processors.sums import Fills, GpuFills, Sums

logger = logging.getLogger(__name__)


class Evaluation(Protocol):
    """A chunk's selected objects with their scores."""

    @property
    def counts(self) -> Mapping[str, Count]: ...


class HistogramReader(Protocol):
    def __call__(self, name: str, /) -> FilledBins | None:
        """Return one dataset's nominal sums of a histogram."""


E = TypeVar("E", bound=Evaluation)


class Job(Reader, Generic[E]):
    """What a processor is to `js.run`."""

    job: ClassVar[str]

    @property
    def device(self) -> Device:
        """Where this thread computes."""
        return get_device(self.settings.device)

    def add(self, loaded: Loaded, sums: Sums) -> list[pa.Table]:
        """Evaluate a chunk and fill `sums` with it. Return its columns, if those are saved."""
        return self.start(loaded, sums)()

    def start(self, loaded: Loaded, sums: Sums) -> Callable[[], list[pa.Table]]:
        """Begin `add`, and return the function that ends it. In between, a GPU works by itself."""
        device = self.device
        if isinstance(device, Cpu):
            tables = self._add_on_cpu(loaded, sums)
            return lambda: tables
        try:
            with device.without_waiting() as wait:
                loaded.upload(device, self.branches(loaded.record))
                evaluation, *shifted = self.evaluate(loaded, device)
                fills = GpuFills(sums.binnings, device)
                for each in (evaluation, *shifted):
                    self.fill(each, fills)
                collect = fills.start()
        except (MemoryError, RefusedOnGpuError) as error:
            return functools.partial(self._add_otherwise, type(error), loaded, sums)

        def finish() -> list[pa.Table]:
            try:
                wait()
                counts, tables = all_now(evaluation.counts), self._tables(evaluation, loaded)
                contents = collect()
            except (MemoryError, RefusedOnGpuError) as error:
                failure = type(error)
            else:
                for part in contents:
                    sums.add(*part)
                _add_counts(sums, loaded, counts)
                return tables
            return self._add_otherwise(failure, loaded, sums)

        return finish

    def _add_on_cpu(self, loaded: Loaded, sums: Sums) -> list[pa.Table]:
        try:
            evaluation, *shifted = self.evaluate(loaded, CPU)
        except MemoryError:
            if len(loaded.chunk) < 2:
                raise
        else:
            for each in (evaluation, *shifted):
                self.fill(each, sums)
            _add_counts(sums, loaded, all_now(evaluation.counts))
            return self._tables(evaluation, loaded)
        return self._add_otherwise(MemoryError, loaded, sums)

    def _add_otherwise(self, failure: type, loaded: Loaded, sums: Sums) -> list[pa.Table]:
        """Split a chunk that did not fit. One that a GPU refused goes to the CPU, to say why."""
        # CuPy's error for a full GPU is a MemoryError too.
        if not issubclass(failure, MemoryError) or len(loaded.chunk) < 2:
            return self._add_on_cpu(loaded, sums)
        logger.info("%d entries do not fit in memory, and are split.", len(loaded.chunk))
        halves = (
            self.load(half, loaded.given_record or loaded.record) for half in loaded.chunk.halves()
        )
        return [table for half in halves for table in self.add(half, sums)]

    def _tables(self, evaluation: E, loaded: Loaded) -> list[pa.Table]:
        return [_table(self.rows(evaluation), loaded)] if self.settings.save_columns else []

    def describe(self, shared: frozenset[str]) -> dict[str, Any]:
        """Everything that decides the histograms. Work done under another is never reused."""
        files = {"layout", "selection", "lumi_mask", "variations", "device", "friends"}
        layout = self.layout and self.layout.model_dump(mode="json", exclude_defaults=True)
        return self.settings.model_dump(mode="json", exclude=files) | {
            "layout": layout,
            "selection": self.user.describe(),
            "lumi_mask": self.lumi_mask and self.lumi_mask.digest,
        }

    def origin(self, records: Sequence[DatasetRecord]) -> dict[str, Any] | None:
        """What a tagger that is fitted on the saved columns is to remember of them."""
        return None

    def maps(self, shared: frozenset[str]) -> dict[str, Any]:
        """What a result keeps of each flat map, by the tagger's name."""
        return {}

    @abc.abstractmethod
    def binnings(self, shared: frozenset[str]) -> Binnings:
        """The histograms of a study whose datasets all have the `shared` columns."""

    @abc.abstractmethod
    def evaluate(self, loaded: Loaded, device: Device) -> list[E]:
        """The second stage: select, link and apply the models. It changes no sums.

        Returns the nominal evaluation, and then that of each shift.
        """

    @abc.abstractmethod
    def fill(self, evaluation: E, sums: Fills) -> None:
        """The third stage: add to the histograms."""

    @abc.abstractmethod
    def rows(self, evaluation: E) -> dict[str, Any]:
        """The columns that `save_columns` keeps, with the `entry` of each row."""

    @abc.abstractmethod
    def check(self, where: str, counts: Counter[str], read: HistogramReader) -> None:
        """Refuse sums that show a file or a dataset to be unfit, such as by its units."""

    @abc.abstractmethod
    def fitted_on(self, shared: frozenset[str]) -> Iterable[str]:
        """The identities of the files that the models were fitted on."""


def _add_counts(sums: Sums, loaded: Loaded, counts: Mapping[str, float]) -> None:
    # A GPU counts the jets that lack each column, also where none does.
    met = {name: n for name, n in counts.items() if n or not name.startswith("jets_left_out_no_")}
    # A table's own sum of weights stands in for that of its events.
    sums.counts.update({**loaded.counts, **met})


def _table(rows: Mapping[str, Any], loaded: Loaded) -> pa.Table:
    first = np.zeros(len(rows["entry"]), np.int32)
    origin = {"dataset": loaded.record.name, "file": loaded.chunk.source.path}
    names = {name: pa.DictionaryArray.from_arrays(first, [text]) for name, text in origin.items()}
    return pa.table(names | dict(rows))
