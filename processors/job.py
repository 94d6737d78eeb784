"""What both jobs do alike: take a chunk through three stages.

load (host) → evaluate (device) → fill (device)
"""

import abc
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from jetsieve.kernels.device import Device, get_device
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.processors.axes import Binnings
from jetsieve.processors.reader import Loaded, Reader
from jetsieve.processors.study import DatasetRecord
from jetsieve.processors.sums import Sums

logger = logging.getLogger(__name__)


class Evaluation(Protocol):
    """A chunk's selected objects with their scores."""

    @property
    def counts(self) -> Mapping[str, float]: ...


class HistogramReader(Protocol):
    def __call__(self, name: str, /) -> FilledBins | None:
        """Return one dataset's nominal sums of a histogram."""


E = TypeVar("E", bound=Evaluation)


class Job(Reader, Generic[E]):
    """What a processor is to `js.run`."""

    job: ClassVar[str]

    def add(self, loaded: Loaded, sums: Sums) -> list[pa.Table]:
        """Evaluate a chunk and fill `sums` with it. Return its columns, if those are saved."""
        try:
            evaluation = self.evaluate(loaded, get_device(self.settings.device))
        except MemoryError:
            # CuPy's error for a full GPU is one of these.
            if len(loaded.chunk) < 2:
                raise
        else:
            self.fill(evaluation, sums)
            # A table's own sum of weights stands in for that of its events.
            sums.counts.update({**loaded.counts, **evaluation.counts})
            return [_table(self.rows(evaluation), loaded)] if self.settings.save_columns else []
        logger.info("%d entries do not fit in memory, and are split.", len(loaded.chunk))
        halves = (self.load(half, loaded.record) for half in loaded.chunk.halves())
        return [table for half in halves for table in self.add(half, sums)]

    def describe(self, shared: frozenset[str]) -> dict[str, Any]:
        """Everything that decides the histograms. Work done under another is never reused."""
        files = {"layout", "selection", "lumi_mask", "variations", "device"}
        layout = self.layout and self.layout.model_dump(mode="json", exclude_defaults=True)
        return self.settings.model_dump(mode="json", exclude=files) | {
            "layout": layout,
            "selection": self.user.describe(),
            "lumi_mask": self.lumi_mask and self.lumi_mask.digest,
        }

    def origin(self, records: Sequence[DatasetRecord]) -> dict[str, Any] | None:
        """What a tagger that is fitted on the saved columns is to remember of them."""
        return None

    @abc.abstractmethod
    def binnings(self, shared: frozenset[str]) -> Binnings:
        """The histograms of a study whose datasets all have the `shared` columns."""

    @abc.abstractmethod
    def evaluate(self, loaded: Loaded, device: Device) -> E:
        """The second stage: select, link and apply the models. It changes no sums."""

    @abc.abstractmethod
    def fill(self, evaluation: E, sums: Sums) -> None:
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


def _table(rows: Mapping[str, Any], loaded: Loaded) -> pa.Table:
    first = np.zeros(len(rows["entry"]), np.int32)
    origin = {"dataset": loaded.record.name, "file": loaded.chunk.source.path}
    names = {name: pa.DictionaryArray.from_arrays(first, [text]) for name, text in origin.items()}
    return pa.table(names | dict(rows))
