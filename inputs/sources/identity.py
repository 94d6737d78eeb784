"""Identities for files whose format has no identifier of its own."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

_EDGE = 1 << 16
_HASHED_WHOLE = 1 << 22
_SAMPLES = 32
SAMPLE_BYTES = 1 << 12


def hash_of_ends(file: Any) -> str:
    """Hash the size and both ends of an open file.

    Stored models list their training files by this, so every identity must begin with it.
    """
    size = file.seek(0, 2)
    state = hashlib.sha256(str(size).encode())
    for position in (max(size - _EDGE, 0), 0):
        file.seek(position)
        state.update(file.read(_EDGE))
    file.seek(0)
    return state.hexdigest()[:32]


def hash_of_contents(file: Any, telling: Iterable[tuple[int, int]]) -> str:
    """Hash all of a small fsspec file, and evenly spread samples of a large one.

    Args:
        file: The open file.
        telling: Further (start, stop) ranges of bytes, of which one changes when any column does.
    """
    size = file.seek(0, 2)
    file.seek(0)
    if size <= _HASHED_WHOLE:
        blocks = [file.read(size)]
        file.seek(0)
    else:
        spread = np.linspace(0, size - SAMPLE_BYTES, _SAMPLES, dtype=np.int64).tolist()
        ranges = [*((start, start + SAMPLE_BYTES) for start in spread), *telling]
        starts = [start for start, _ in ranges]
        stops = [min(stop, size) for _, stop in ranges]
        # Reading through the file would fetch megabytes ahead of each sample from a server.
        blocks = file.fs.cat_ranges([file.path] * len(ranges), starts, stops)
    state = hashlib.sha256()
    for block in blocks:
        if isinstance(block, Exception):
            raise block
        state.update(block)
    return state.hexdigest()[:16]
