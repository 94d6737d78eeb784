"""Spread a kernel over the cores.

These are plain threads around kernels that release the GIL. numba's own pool is either unsafe
under Dask's threads or unsafe across a fork, depending on the layer that happens to load.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from dask.system import cpu_count


def available_cores() -> int:
    """The cores that this process may use. Dask and HTCondor say so in OMP_NUM_THREADS."""
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(allowed)) if allowed.isdigit() else int(cpu_count())


def in_parallel(kernel: Callable[..., None], size: int, grain: int, *arguments: object) -> None:
    """Call `kernel(start, stop, *arguments)` on ranges that cover `size` items.

    `grain` is the least number of items that repays a thread.
    """
    threads = min(available_cores(), size // grain) if size >= 2 * grain else 1
    if threads == 1:
        kernel(0, size, *arguments)
        return
    edges = np.linspace(0, size, threads + 1).astype(int).tolist()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda span: kernel(*span, *arguments), pairwise(edges)))
