"""Golden JSON files: the luminosity blocks of each run that are good for physics."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array, Integers, Mask

logger = logging.getLogger(__name__)
_Number = Annotated[int, Field(ge=0, lt=2**32)]
_RUNS = TypeAdapter(list[tuple[_Number, list[tuple[_Number, _Number]]]])
_FORM = 'It must look like {"273158": [[1, 1279], [1283, 1290]]}.'


class LumiMask:
    """The union of a golden JSON file's ranges, each of which includes both of its ends.

    Args:
        path: A file such as `{"273158": [[1, 1279]]}`. Runs and ranges may be in any order,
            overlap and repeat.
    """

    def __init__(self, path: str | Path) -> None:
        ranges = _union(_read_ranges(path))
        self.digest = hashlib.sha256(json.dumps(ranges).encode()).hexdigest()
        """The same for any two files that certify the same blocks."""
        self._runs, first, last = np.array(ranges, np.int64).T
        self._first, self._last = _key(self._runs, first), _key(self._runs, last)
        logger.info("%s certifies %d luminosity blocks.", path, (last - first + 1).sum())

    def passes(self, run: Array, luminosity_block: Array) -> Mask:
        """Return whether each event is certified, given (N,) run and block numbers."""
        key = _key(run, luminosity_block)
        before = np.searchsorted(self._first, key, side="right") - 1
        passes: Mask = (before >= 0) & (key <= self._last[before])
        return passes

    def has_run(self, run: Array) -> Mask:
        """Return whether any block of each of the (N,) runs is certified."""
        return np.isin(run, self._runs)


def _key(run: Array, block: Array) -> Integers:
    """One number that sorts by run, and then by block."""
    runs, blocks = (np.asarray(numbers).astype(np.uint64) for numbers in (run, block))
    key: Integers = (runs << np.uint64(32)) | blocks
    return key


def _read_ranges(path: str | Path) -> list[tuple[int, int, int]]:
    """Return (run, first block, last block) of each range."""
    try:
        # As pairs, since a dict would keep only the last entry of a run that is listed twice.
        runs = _RUNS.validate_python(json.loads(Path(path).read_bytes(), object_pairs_hook=list))
    except OSError as error:
        raise InputError(
            f"Cannot read the golden JSON file {path}: {error.strerror}. Check the path."
        ) from None
    except ValidationError as error:
        found = str(error.errors()[0]["input"])[:60]
        raise InputError(f"{path} is not a golden JSON file: it has {found}. {_FORM}") from None
    except ValueError as error:
        raise InputError(f"{path} is not a golden JSON file: {error}. {_FORM}") from None
    ranges = [(run, first, last) for run, blocks in runs for first, last in blocks]
    if not ranges:
        raise InputError(f"The golden JSON file {path} certifies no luminosity block. {_FORM}")
    for run, first, last in ranges:
        if last < first:
            raise InputError(
                f"In the golden JSON file {path}, the range [{first}, {last}] of run {run} ends "
                "before it starts. Correct it."
            )
    return ranges


def _union(ranges: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    union: list[tuple[int, int, int]] = []
    for run, first, last in sorted(ranges):
        if union and union[-1][0] == run and first <= union[-1][2] + 1:
            _, first, earlier_last = union.pop()
            last = max(last, earlier_last)
        union.append((run, first, last))
    return union
