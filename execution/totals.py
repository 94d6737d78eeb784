"""The sums of all datasets while they grow, of which memory holds only the latest."""

import functools
import logging
import tempfile
import uuid
from pathlib import Path

from jetsieve.atomic import uninterrupted
from jetsieve.execution.archive import Archive, write_archive
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.processors.axes import NOMINAL, Binnings
from jetsieve.processors.sums import Contents, Sums, SumsStore, read_dataset

logger = logging.getLogger(__name__)
MOST_BYTES = 256 * 2**20
"""Beyond this, the datasets that were added to longest ago go to disk."""


class InMemory:
    """The sums of a small result."""

    def __init__(self, datasets: dict[str, Contents]) -> None:
        self._datasets = datasets

    def read(self, dataset: str, name: str, block: str = NOMINAL) -> FilledBins | None:
        return self._datasets.get(dataset, {}).get((name, block))


class Totals:
    """A dataset's sums are those in its file, if it has one, plus those that are held.

    Args:
        binnings: the histograms.
        folder: for the files. By default a temporary one, which is made when it is first needed.
    """

    def __init__(self, binnings: Binnings, folder: Path | None = None) -> None:
        self._binnings, self._folder = binnings, folder
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._held: dict[str, Sums] = {}
        self._held_bytes: dict[str, int] = {}
        self._open = functools.lru_cache(2)(Archive)
        self.files: dict[str, Path] = {}
        """By dataset. One that is superseded stays in a given `folder`, for its owner to remove."""

    def add(self, dataset: str, contents: Contents) -> None:
        sums = self._held.pop(dataset, None) or Sums(self._binnings)
        self._held[dataset] = sums
        sums.add(contents)
        self._held_bytes[dataset] = sums.nbytes

    def read(self, dataset: str, name: str, block: str = NOMINAL) -> FilledBins | None:
        stores = []
        if dataset in self.files:
            stores.append(self._open(self.files[dataset]).read(dataset, name, block))
        if dataset in self._held:
            stores.append(self._held[dataset].read(name, block))
        total = Sums(self._binnings)
        for filled in stores:
            if filled is not None:
                total.add({(name, block): filled})
        return total.read(name, block)

    def whole(self, dataset: str) -> Contents | Archive:
        """Return all of a dataset's sums, or the file that holds just those."""
        if dataset in self.files and dataset not in self._held:
            archive = self._open(self.files[dataset])
            # A finished result, from which a run may carry on, holds the other datasets too.
            if not archive.record():
                return archive
        return read_dataset(self, dataset, self._binnings)

    def limit_memory(self) -> None:
        while len(self._held) > 1 and sum(self._held_bytes.values()) > MOST_BYTES:
            self._store(next(iter(self._held)))

    def store_all(self) -> None:
        for dataset in list(self._held):
            self._store(dataset)

    def _store(self, dataset: str) -> None:
        path, superseded = self._new_path(), self.files.get(dataset)
        write_archive(path, {}, [(dataset, self.whole(dataset))])
        with uninterrupted():
            self.files[dataset] = path
            del self._held[dataset], self._held_bytes[dataset]
        if superseded and self._temporary:
            superseded.unlink()
        logger.debug("Stored the sums of %s in %s", dataset, path)

    def _new_path(self) -> Path:
        if self._folder is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="jetsieve-")
            self._folder = Path(self._temporary.name)
        return self._folder / f"{uuid.uuid4().hex}.zip"

    def finished(self) -> SumsStore:
        """Return the sums for good, in a form that needs no folder."""
        if not self.files:
            return InMemory({name: sums.contents() for name, sums in self._held.items()})
        path, names = self._new_path(), list({**self.files, **self._held})
        write_archive(path, {}, ((name, self.whole(name)) for name in names))
        archive = Archive(path)
        self.close()
        return archive

    def close(self) -> None:
        """Remove any temporary folder. The system keeps a file for as long as it is open."""
        if self._temporary:
            self._temporary.cleanup()
