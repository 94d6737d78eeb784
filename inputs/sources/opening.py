"""Open a path or URL as the source that its ending names."""

from pathlib import PurePosixPath

from jetsieve.errors import InputError
from jetsieve.inputs.sources.base import Source, reading

SUFFIXES = {".root": "root", ".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".tsv": "csv"}
SUFFIXES |= dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5")


def container_of(path: str) -> str | None:
    """ATLAS's files end in `.root.1`, and a URL may end in a query."""
    name = path.partition("?")[0] if "://" in path else path
    suffixes = [s for s in PurePosixPath(name.lower()).suffixes if not s[1:].isdigit()]
    return SUFFIXES.get(suffixes[-1]) if suffixes else None


def open_source(path: str, tree: str | None = None) -> Source:
    with reading(path):
        match container_of(path):
            case "root":
                from jetsieve.inputs.sources.root import RootSource

                return RootSource(path, tree)
            case "parquet":
                from jetsieve.inputs.sources.parquet import ParquetSource

                return ParquetSource(path)
            case "hdf5":
                from jetsieve.inputs.sources.hdf5 import Hdf5Source

                return Hdf5Source(path, tree)
            case "csv":
                from jetsieve.inputs.sources.csv import CsvSource

                return CsvSource(path)
    raise InputError(
        f"Cannot tell the format of {path}: its name must end in {', '.join(SUFFIXES)}."
    )
