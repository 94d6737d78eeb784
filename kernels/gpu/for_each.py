"""Run a formula for every list, with a thread for each."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda, int32

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.gpu.launching import MOST_BLOCKS, THREADS, read_cell

_SIZES = 64
"""Lists of this length and longer count as alike."""
_MAX_SCRATCH_BYTES = 1 << 28


def grid_loop(function: Callable[..., None]) -> Callable[..., None]:
    def kernel(cells: Any, reals: Floats, integers: Integers, arguments: Any) -> None:
        spare, refused = cells
        # A refused chunk's offsets may point anywhere.
        if read_cell(refused):
            return
        offsets, thread, lane = arguments[0], cuda.threadIdx.x, cuda.grid(1)
        size = len(offsets) - 1 - read_cell(spare)
        counts = cuda.shared.array(_SIZES, int32)
        order = cuda.shared.array(THREADS, int32)
        for first in range(lane - thread, size, cuda.gridsize(1)):
            # A warp takes as long as its longest list, so a block sorts its lists by length.
            for k in range(thread, _SIZES, cuda.blockDim.x):
                counts[k] = 0
            cuda.syncthreads()
            length = 0
            position = 0
            if first + thread < size:
                length = min(offsets[first + thread + 1] - offsets[first + thread], _SIZES - 1)
                position = cuda.atomic.add(counts, length, 1)
            cuda.syncthreads()
            if first + thread < size:
                for shorter in range(length):
                    position += counts[shorter]
                order[position] = thread
            cuda.syncthreads()
            if first + thread < size:
                function(first + order[thread], reals[:, :, lane], integers[:, :, lane], *arguments)

    return kernel


def launch_for_each(
    kernel: Any, arguments: tuple[Any, ...], reals: tuple[int, int], integers: tuple[int, int]
) -> None:
    offsets = arguments[0]
    gpu = offsets.gpu
    # Long events get fewer threads, never less scratch: nothing is truncated.
    lane_bytes = 1 + 8 * math.prod(reals) + 4 * math.prod(integers)
    lanes = min(len(offsets) - 1, _MAX_SCRATCH_BYTES // lane_bytes + 1)
    threads = min(THREADS, lanes)
    blocks = min(math.ceil(lanes / threads), MOST_BLOCKS)
    # The lane is the fastest index, so that a warp's accesses fall together.
    scratch = (
        gpu.empty((*reals, blocks * threads), np.float64),
        gpu.empty((*integers, blocks * threads), np.int32),
    )
    gpu.launch(kernel, blocks, threads, gpu.guards(offsets), *scratch, arguments)
