"""CSV jet tables, as people and spreadsheets save them."""

import csv
import functools
import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jetsieve.errors import InputError
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.identity import hash_of_ends
from jetsieve.inputs.sources.parquet import Cursor
from jetsieve.inputs.sources.remote import open_binary
from jetsieve.inputs.text_numbers import numbers_from

_SEPARATORS = ",;\t|"
_LINES_SEARCHED = 200
_NUMBER = re.compile(r"\s*[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?\s*")
_DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d*,\d+([eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")


def _is_numeric(row: list[str]) -> bool:
    """Up to half of a row may be text, such as labels, or marks for a missing value."""
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in row)
    return numbers >= 2 and 2 * numbers >= sum(map(bool, row))


class CsvSource(Source):
    container = "CSV"

    def __init__(self, path: str, timeout: float) -> None:
        self.path, self.timeout = path, timeout
        # A worker that reads a copy sets `path` to the original's, for messages.
        self._open = functools.partial(open_binary, path, timeout)
        with self._open() as file:
            ends = hash_of_ends(file)
            try:
                with io.TextIOWrapper(file, "utf-8-sig") as text:
                    lines = list(islice(text, _LINES_SEARCHED))
            except UnicodeDecodeError:
                raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        self._find_header(lines)
        # Counting the rows reads the whole file, so all of it can go into the identity.
        self.entries, contents = 0, hashlib.sha256()
        for block in self._blocks():
            contents.update(block)
            self.entries += len(self._parse(block))
        self.identity = f"{ends}+{contents.hexdigest()[:16]}"
        self._cursor: Cursor | None = None
        self._span = 0, 0

    def _find_header(self, lines: list[str]) -> None:
        """The header is the last row of words before the first row of numbers."""
        candidates = []
        for separator in _SEPARATORS:
            split = (
                next(csv.reader([x], delimiter=separator, skipinitialspace=True), []) for x in lines
            )
            rows = [
                (k, row) for k, row in enumerate(split) if sum(bool(x.strip()) for x in row) > 1
            ]
            first = next((k for k, (_, row) in enumerate(rows) if _is_numeric(row)), len(rows))
            if first:
                line, header = rows[first - 1]
                fits = first < len(rows) and len(rows[first][1]) == len(header)
                cells = [cell for _, row in rows[first:] for cell in row]
                above = rows[first - 2][1] if first > 1 else []
                candidates.append((fits, -line, len(header), separator, header, cells, above))
        if not candidates:
            raise InputError(
                f"{self.path} has no header of column names above its numbers, separated by "
                "commas, semicolons or tabs. Add one, such as: pt,mass,label,tau21"
            )
        _, line, _, self._separator, header, cells, above = max(candidates)
        if sum(map(bool, above)) >= sum(map(bool, header)):
            raise InputError(
                f"{self.path} has two rows that could be its header, the second on line "
                f"{1 - line}. Keep only the names; if the other gives units, they must be GeV."
            )
        self._skipped = 1 - line
        self.names = [
            name.strip().lstrip("# ") or f"column {k + 1}" for k, name in enumerate(header)
        ]
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise InputError(f"{self.path} has two columns called '{repeated[0]}'. Rename one.")
        # 1,234 alone could be either, and is refused when it is read.
        self._decimal_comma = any(
            _DECIMAL_COMMA.fullmatch(x) and not _THOUSANDS.fullmatch(x) for x in cells
        )

    def _blocks(self) -> Iterator[bytes]:
        """The text below the header, in whole lines. Arrow's stream reads ahead without bound."""
        with self._open() as file:
            text = io.TextIOWrapper(file, "utf-8-sig")
            list(islice(text, self._skipped))
            while lines := text.readlines(1 << 22):
                yield "".join(lines).encode()

    def _parse(self, block: bytes) -> pa.Table:
        """The rows as trimmed text, without the blank ones."""
        ragged: list[Any] = []

        def skip(row: Any) -> str:
            if row.text.strip(f' \t"{self._separator}'):
                ragged.append(row)
            return "skip"

        names = list(self.names)
        table = pyarrow.csv.read_csv(
            io.BytesIO(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=self._separator, invalid_row_handler=skip),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if ragged:
            raise InputError(
                f"In {self.path}, the row '{ragged[0].text[:80]}' has "
                f"{ragged[0].actual_columns} values, and the header {len(names)}. Complete "
                "or remove it; the file may be truncated."
            )
        table = pa.table([pc.utf8_trim(column, ' \t\u00a0"') for column in table.columns], names)
        filled = functools.reduce(pc.or_, (pc.not_equal(column, "") for column in table.columns))
        return table.filter(filled)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for block in self._blocks():
            yield from self._parse(block).to_batches()

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        if start == stop:
            return {name: ak.Array(np.empty(0)) for name in names}
        if self._cursor is None or self._span != (start, stop):
            if self._cursor is None or self._cursor.position > start:
                self._cursor = Cursor(self._batches(), 0)
            self._rows, self._span = self._cursor.take(start, stop), (start, stop)
        return {
            name: numbers_from(self._rows[name], name, self.path, start, self._decimal_comma)
            for name in names
        }
