"""The rows that `save_columns` keeps: their Parquet files, and their final weights."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.execution.ledger import FileRecord
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.binning import bin_index
from jetsieve.models.fingerprint import file_digest

COLUMNS = "columns"
OUR_NAMES = re.compile(r"(\d{6})_([0-9a-f]{12})_(\d{12})\.parquet")
"""The input file's number and key, and the first entry. Any other file there is the user's."""
_TEXTS = ("dataset", "file", "class")


def key_of(file: FileRecord) -> str:
    return hashlib.sha256(file.identity.encode()).hexdigest()[:12]


def file_name(number: int, file: FileRecord, start: int) -> str:
    return f"{number:06d}_{key_of(file)}_{start:012d}.parquet"


@dataclass(frozen=True)
class ColumnFile:
    path: Path
    digest: str | None
    """None if it was written without one."""

    @classmethod
    def write(cls, path: Path, table: pa.Table) -> "ColumnFile":
        import pyarrow.parquet as pq

        with replacing(path) as scratch:
            # Without Arrow's schema the texts come back as plain strings. Awkward cannot join
            # the categoricals of several files.
            pq.write_table(table, scratch, compression="zstd", store_schema=False)
        return cls(path, file_digest(path))

    def verify(self) -> None:
        found = file_digest(self.path)
        if found is None or self.digest not in (None, found):
            raise self._refusal("is missing" if found is None else "has changed or is damaged")

    def read(self) -> pa.Table:
        import pyarrow.parquet as pq

        self.verify()
        try:
            texts = [name for name in pq.read_schema(self.path).names if name in _TEXTS]
            with pq.ParquetFile(self.path, read_dictionary=texts) as file:
                return file.read(use_threads=False)
        except (OSError, pa.ArrowException):
            raise self._refusal("is damaged") from None

    def _refusal(self, problem: str) -> InputError:
        return InputError(
            f"{self.path}, which holds columns of this result, {problem}. Copy it again, or "
            "repeat the run with --overwrite."
        )


@dataclass(frozen=True)
class Reweighting:
    """The factors that are known only once all chunks are summed."""

    scales: Mapping[str, float]
    """By dataset."""
    signal: tuple[Floats, Floats] | None = None
    """The edges in pT, and the factor on a signal jet in each bin."""

    def apply(self, table: pa.Table) -> pa.Table:
        """Return the table with `generator_weight`, the scaled `weight`, and any `study_weight`."""
        if "generator_weight" not in table.column_names:
            table = table.append_column("generator_weight", table["weight"])
        names = table["dataset"].combine_chunks().dictionary_encode()
        scales = np.array([self.scales[name] for name in names.dictionary.to_pylist()], float)
        weight = table["generator_weight"].to_numpy() * scales[names.indices.to_numpy()]
        table = _with_column(table, "weight", weight)
        if self.signal is None:
            return table
        edges, factors = self.signal
        factor = factors[bin_index(edges, table["pt"].to_numpy())]
        is_signal = table["label"].to_numpy() == 1
        return _with_column(table, "study_weight", np.where(is_signal, weight * factor, weight))


def _with_column(table: pa.Table, name: str, values: Floats) -> pa.Table:
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, pa.array(values))
    return table.append_column(name, pa.array(values))


def read_columns(
    parts: Sequence[ColumnFile | pa.Table], reweighting: Reweighting, origin: Any
) -> pa.Table:
    tables = [part.read() if isinstance(part, ColumnFile) else part for part in parts]
    table = pa.concat_tables(tables, promote_options="permissive").unify_dictionaries()
    table = reweighting.apply(table)
    return table.replace_schema_metadata(
        {"jetsieve.origin": json.dumps(origin)} if origin else None
    )


def common_schema(files: Sequence[ColumnFile]) -> pa.Schema:
    """Datasets may differ in a column's precision, and readers of a folder expect one schema."""
    import pyarrow.parquet as pq

    schemas = []
    for file in files:
        file.verify()
        schemas.append(pq.read_schema(file.path).remove_metadata())
    return pa.unify_schemas(schemas, promote_options="permissive")
