"""The CUDA half of `launch`, kept apart so that a CPU worker never imports numba-cuda."""

import math
from collections.abc import Callable
from typing import Any

from numba import cuda

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats, Integers

_BLOCK = 128
_MAX_LANES = 1 << 18
"""About as many threads as the largest GPUs hold at once."""
_MAX_SCRATCH_BYTES = 1 << 30


def grid_loop(function: Callable[..., None]) -> Callable[..., None]:
    def kernel(size: int, reals: Floats, integers: Integers, arguments: Any) -> None:
        lane = cuda.grid(1)
        for item in range(lane, size, cuda.gridsize(1)):
            function(item, reals[:, :, lane], integers[:, :, lane], *arguments)

    return kernel


def launch_for_each(
    kernel: Any,
    size: int,
    arguments: tuple[Any, ...],
    reals: tuple[int, int],
    integers: tuple[int, int],
) -> None:
    xp = device.module_of(arguments[0])
    # Long events get fewer threads, never less scratch: nothing is truncated.
    lane_bytes = 1 + 8 * reals[0] * reals[1] + 4 * integers[0] * integers[1]
    lanes = min(size, _MAX_LANES, _MAX_SCRATCH_BYTES // lane_bytes + 1)
    blocks = math.ceil(lanes / _BLOCK)
    # The lane is the fastest index, so that a warp's accesses fall together.
    scratch = xp.empty((*reals, blocks * _BLOCK)), xp.empty((*integers, blocks * _BLOCK), "i4")
    launch(kernel, blocks, _BLOCK, size, *scratch, arguments)


def launch(kernel: Any, blocks: int, threads: int, *arguments: Any) -> None:
    """Launch on the default stream, which CuPy uses too, so no synchronisation is needed."""
    # A small chunk cannot fill the GPU, and that is nothing to warn a user about.
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0
    kernel[blocks, threads](*_view(arguments))


def _view(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_view, value))
    if hasattr(value, "__cuda_array_interface__"):
        return cuda.as_cuda_array(value, sync=False)
    return value
