"""Copies to a GPU. This and `Gpu` are all that call CuPy, and only for memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jetsieve.kernels.arrays import Array
from jetsieve.kernels.threads import in_parallel

_ALIGNMENT = 256
_BYTES_FOR_A_THREAD = 1 << 23


def upload(cupy: Any, arrays: Sequence[Array]) -> tuple[list[Any], Array]:
    """Copy arrays up in one transfer, which the host does not wait for.

    Returns:
        The arrays in CuPy, and the pinned memory that they come from. It must be kept until the
        GPU has been waited for.
    """
    starts = [0]
    for array in arrays:
        starts.append(starts[-1] + math.ceil(array.nbytes / _ALIGNMENT) * _ALIGNMENT)
    size = max(starts[-1], _ALIGNMENT)
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def views(memory: Any) -> list[Any]:
        return [
            memory[start : start + x.nbytes].view(x.dtype.newbyteorder("=")).reshape(x.shape)
            for start, x in zip(starts, arrays, strict=False)
        ]

    for target, source in zip(views(pinned), arrays, strict=True):
        grain = _BYTES_FOR_A_THREAD // source.itemsize
        in_parallel(_copy, source.size, grain, target.reshape(-1), source.reshape(-1))
    return views(cupy.asarray(pinned)), pinned


def _copy(start: int, stop: int, target: Array, source: Array) -> None:
    target[start:stop] = source[start:stop]
