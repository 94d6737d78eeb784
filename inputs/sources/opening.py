"""Open a path or URL as the source that its ending names."""

import logging
from pathlib import PurePosixPath

from jetsieve.errors import InputError
from jetsieve.inputs.sources.base import Source, reading
from jetsieve.inputs.sources.remote import DEFAULT_TIMEOUT

logger = logging.getLogger(__name__)
SUFFIXES = {".root": "root", ".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".tsv": "csv"}
SUFFIXES |= dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5")


def container_of(path: str) -> str | None:
    """ATLAS's files end in `.root.1`, and a URL may end in a query."""
    name = path.partition("?")[0] if "://" in path else path
    suffixes = [s for s in PurePosixPath(name.lower()).suffixes if not s[1:].isdigit()]
    return SUFFIXES.get(suffixes[-1]) if suffixes else None


def open_source(path: str, tree: str | None = None, timeout: float = DEFAULT_TIMEOUT) -> Source:
    """Open a file of events or jets. The caller closes it.

    Args:
        path: A path or URL, whose ending gives the format.
        tree: The ROOT tree or HDF5 table, if the file has several.
        timeout: Seconds that a server may go without sending anything, now or at any later read.

    Raises:
        ReadError: If the file is missing or damaged, or its server stalls.
    """
    with reading(path, timeout):
        source = _open(path, tree, timeout)
    logger.debug("Opened %s: %s, %d entries", path, source.container, source.entries)
    return source


def _open(path: str, tree: str | None, timeout: float) -> Source:
    match container_of(path):
        case "root":
            from jetsieve.inputs.sources.root import RootSource

            return RootSource(path, tree, timeout)
        case "parquet":
            from jetsieve.inputs.sources.parquet import ParquetSource

            return ParquetSource(path, timeout)
        case "hdf5":
            from jetsieve.inputs.sources.hdf5 import Hdf5Source

            return Hdf5Source(path, tree, timeout)
        case "csv":
            from jetsieve.inputs.sources.csv import CsvSource

            return CsvSource(path, timeout)
    raise InputError(
        f"Cannot tell the format of {path}: its name must end in {', '.join(SUFFIXES)}."
    )
