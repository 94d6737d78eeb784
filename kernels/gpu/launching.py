"""What all of our CUDA kernels share: how they are compiled, and how they divide their entries."""

from collections.abc import Callable
from typing import Any

from numba import cuda, int64

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.compile import versioned, with_safe_cache

THREADS = 256
"""In a block."""
MOST_BLOCKS = 1024
"""Together about as many threads as the largest GPUs hold at once."""


def gpu_kernel(function: Callable[..., None]) -> Any:
    """Compile on first use, and keep the code on disk if there is room for it."""
    function = versioned(function)
    try:
        return with_safe_cache(cuda.jit(function, cache=True))
    except RuntimeError:
        return cuda.jit(function)


def device_function(function: Callable[..., Any]) -> Any:
    """Mark a function that only CUDA kernels call."""
    return cuda.jit(device=True)(function)


def launch(kernel: Any, blocks: int, threads: int, *arguments: Any) -> None:
    """Launch on the default stream, which CuPy uses too, so no synchronisation is needed."""
    # A small chunk cannot fill the GPU, and that is nothing to warn a user about.
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0
    kernel[blocks, threads](*arguments)


def as_numba_array(buffer: Any) -> Any:
    """Given the CuPy array itself, numba would wait for its stream."""
    return cuda.as_cuda_array(buffer, sync=False)


@device_function
def block_range(size: int) -> tuple[int, int]:
    """Return this block's share of the entries. They are consecutive, which a scan needs."""
    rounds = (size + cuda.gridsize(1) - 1) // cuda.gridsize(1)
    first = int64(cuda.blockIdx.x) * cuda.blockDim.x * rounds
    return first, min(first + cuda.blockDim.x * rounds, size)


@device_function
def read_cell(cell: tuple[Floats, int]) -> int:
    value: int = int64(cell[0][cell[1]])
    return value
