"""A zip of sparse histograms, from which one block of one histogram can be read at a time.

Each is an Arrow file with a row for each filled bin: its `bin`, and `sums` with the sum of weights
and of their squares for each variation in turn.
"""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.sums import Contents

_RECORD = "jetsieve.json"


def _member(dataset: str, name: str, block: str) -> str:
    return f"dataset={quote(dataset, safe='')}/histogram={quote(name, safe='')}/{block}.arrow"


def write_archive(
    path: Path, record: Mapping[str, Any], datasets: Iterable[tuple[str, "Contents | Archive"]]
) -> None:
    """Write whole or not at all. The datasets are taken one at a time.

    A dataset that is given as an archive of its own is copied as it is, which is faster.
    """
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_RECORD, json.dumps(record), zipfile.ZIP_DEFLATED, 1)
        for dataset, sums in datasets:
            members = sums.members() if isinstance(sums, Archive) else _encoded(dataset, sums)
            for name, content in members:
                archive.writestr(name, content)


def _encoded(dataset: str, contents: Contents) -> Iterator[tuple[str, memoryview]]:
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    for (name, block), (bins, sums) in contents.items():
        rows = pa.FixedSizeListArray.from_arrays(_as_arrow(sums), 2 * sums.shape[1])
        batch = pa.RecordBatch.from_arrays([_as_arrow(bins), rows], ["bin", "sums"])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        yield _member(dataset, name, block), memoryview(sink.getvalue())


def _as_arrow(array: Array) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than a small run."""
    kind, buffer = pa.from_numpy_dtype(array.dtype), pa.py_buffer(array.ravel())
    return pa.Array.from_buffers(kind, array.size, [None, buffer])


class Archive:
    """The file stays open, so it can still be read after another has taken its place."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.reading():
            self.zip = zipfile.ZipFile(path)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report damage as ours. Every member of a zip has a checksum."""
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"{self.path} is not a whole jetsieve result ({error}). Copy it again."
            ) from None

    def record(self) -> dict[str, Any]:
        with self.reading():
            return dict(json.loads(self.zip.read(_RECORD)))

    def members(self) -> Iterator[tuple[str, memoryview]]:
        """Yield the histograms' files by name, still compressed."""
        for name in self.zip.namelist():
            if name != _RECORD:
                with self.reading():
                    content = self.zip.read(name)
                yield name, memoryview(content)

    def read(self, dataset: str, name: str, block: str = NOMINAL) -> FilledBins | None:
        try:
            member = self.zip.getinfo(_member(dataset, name, block))
        except KeyError:
            return None
        with self.reading():
            options = pa.ipc.IpcReadOptions(use_threads=False)
            batch = pa.ipc.open_file(self.zip.read(member), options=options).get_batch(0)
        rows = batch["sums"]
        bins: Array = np.from_dlpack(batch["bin"])
        sums: Array = np.from_dlpack(rows.values)
        return FilledBins(bins, sums.reshape(len(rows), rows.type.list_size // 2, 2))

    def __getstate__(self) -> tuple[Path, bytes]:
        """A pickled result carries its histograms along."""
        assert self.zip.fp
        self.zip.fp.seek(0)
        return self.path, self.zip.fp.read()

    def __setstate__(self, state: tuple[Path, bytes]) -> None:
        self.path, self.zip = state[0], zipfile.ZipFile(io.BytesIO(state[1]))
