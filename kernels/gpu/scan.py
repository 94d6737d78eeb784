"""Running sums, from which come offsets and the positions of the entries that pass a cut."""

from typing import Any

from numba import cuda, int64

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.gpu.launching import (
    THREADS,
    block_range,
    device_function,
    gpu_kernel,
    read_cell,
)

_Cell = tuple[Floats, int]


@device_function
def _sum_over_threads(shared: Integers, value: int) -> tuple[int, int]:
    """Return the sum of the earlier threads' values, and that of the whole block's."""
    thread, step = cuda.threadIdx.x, 1
    shared[thread] = value
    cuda.syncthreads()
    while step < cuda.blockDim.x:
        earlier = shared[thread - step] if thread >= step else 0
        cuda.syncthreads()
        shared[thread] += earlier
        cuda.syncthreads()
        step *= 2
    before, total = shared[thread] - value, shared[cuda.blockDim.x - 1]
    cuda.syncthreads()
    return before, total


def _scan(
    counts: Integers,
    cells: tuple[_Cell, _Cell, _Cell],
    bound: int,
    offsets: Integers,
    index: Integers,
) -> None:
    """Write the `offsets` of the `counts` and, if `index` has room, where those are not zero.

    The `cells` are the spare counts; each block's sum of them, which the previous kernel tallied;
    and the one that is to say how far the total falls short of `bound`.
    """
    spare, block_sums, shortfall = cells
    shared = cuda.shared.array(THREADS, int64)
    thread, size = cuda.threadIdx.x, len(counts) - read_cell(spare)
    own = 0
    for block in range(thread, cuda.blockIdx.x, cuda.blockDim.x):
        own += read_cell((block_sums[0], block_sums[1] + block))
    _, carried = _sum_over_threads(shared, own)

    first, stop = block_range(size)
    for tile in range(first, stop, cuda.blockDim.x):
        entry = tile + thread
        count = int64(counts[entry]) if entry < stop else 0
        before, total = _sum_over_threads(shared, count)
        if entry < stop:
            offsets[entry] = carried + before
            if count and 0 <= carried + before < len(index):
                index[carried + before] = entry
        carried += total
    if cuda.blockIdx.x == cuda.gridDim.x - 1 and thread == 0:
        offsets[size] = carried
        shortfall[0][shortfall[1]] = bound - min(max(carried, 0), bound)


scan: Any = gpu_kernel(_scan)
