"""Parquet, streamed so that memory does not depend on the size of its row groups."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jetsieve.inputs.sources.base import Source, descend
from jetsieve.inputs.sources.identity import hash_of_contents, hash_of_ends
from jetsieve.inputs.sources.remote import open_binary
from jetsieve.inputs.text_numbers import numbers_from

_PLAIN_TYPES = (pa.float32(), pa.float64(), pa.int8(), pa.int32(), pa.int64())
_BATCH_ROWS = 16_384
_TRAILER_BYTES = 8


class Cursor:
    """Ranges of rows from a stream of record batches, taken in rising order."""

    def __init__(self, batches: Iterator[pa.RecordBatch], position: int) -> None:
        self.position = position
        self._batches, self._held = batches, None

    def take(self, start: int, stop: int) -> pa.Table:
        parts = []
        while self.position < stop:
            batch = next(self._batches) if self._held is None else self._held
            used = min(len(batch), stop - self.position)
            if self.position + used > start:
                parts.append(batch.slice(0, used).slice(max(start - self.position, 0)))
            self._held = batch.slice(used) if used < len(batch) else None
            self.position += used
        return pa.Table.from_batches(parts)


class ParquetSource(Source):
    container = "Parquet"

    def __init__(self, path: str, timeout: float) -> None:
        self.path, self.timeout = path, timeout
        self._handle = open_binary(path, timeout)
        ends = hash_of_ends(self._handle)
        self._file = pq.ParquetFile(self._handle, buffer_size=1 << 20, pre_buffer=False)
        metadata = self._file.metadata
        # The footer has each column's size and range of values.
        size = self._handle.seek(0, 2)
        footer = (size - metadata.serialized_size - _TRAILER_BYTES, size)
        self.identity = f"{ends}+{hash_of_contents(self._handle, [footer])}"
        self.entries = metadata.num_rows
        leaves = [metadata.schema.column(k).path for k in range(metadata.num_columns)]
        names = [re.sub(r"\.list\.(item|element)\b", "", leaf) for leaf in leaves]
        self.names = self._leaves = dict(zip(names, leaves, strict=True))
        self.repeated = {name: [name] * n for name, n in Counter(names).items() if n > 1}
        sizes = [metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)]
        self._group_starts = np.cumsum([0, *sizes])
        self._cursors: dict[tuple[str, ...], Cursor] = {}

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        leaves = tuple(self._leaves[name] for name in names)
        if start == stop:
            table = self._file.read_row_groups([], columns=list(leaves))
        else:
            group = int(np.searchsorted(self._group_starts, start, side="right")) - 1
            first = int(self._group_starts[group])
            cursor = self._cursors.pop(leaves, None)
            if cursor is None or not first <= cursor.position <= start:
                groups = range(group, len(self._group_starts) - 1)
                batches = self._file.iter_batches(
                    _BATCH_ROWS, groups, list(leaves), use_threads=False
                )
                cursor = Cursor(batches, first)
            table = cursor.take(start, stop)
            self._cursors[leaves] = cursor
        columns = {name: self._convert(table[name], name, start) for name in table.column_names}
        if columns.keys() >= set(names):
            return {name: columns[name] for name in names}
        array = ak.Array(columns)
        return {name: descend(array, name) for name in names}

    def _convert(self, column: pa.ChunkedArray, name: str, start: int) -> ak.Array:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if column.type in (pa.string(), pa.large_string()):
            return numbers_from(column, name, self.path, start)
        # Awkward's own conversion costs more than the reading of a plain column.
        if column.type in _PLAIN_TYPES and not column.null_count:
            return ak.Array(ak.contents.NumpyArray(column.to_numpy()))
        return ak.from_arrow(column.combine_chunks())

    def close(self) -> None:
        self._handle.close()
