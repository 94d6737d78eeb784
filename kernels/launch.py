"""Run one formula for every event or jet, on the CPU's cores or on a card."""

import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.compile import Array
from jetsieve.kernels.threads import in_parallel

_BLOCK = 128
_MAX_LANES = 1 << 18
"""About as many threads as the largest cards hold at once."""
_MAX_SCRATCH_BYTES = 1 << 30


class ForEach:
    """The launch of a formula `function(item, reals, integers, *arguments)`.

    `reals` (float64) and `integers` (int32) are two-dimensional scratch arrays, private to the
    thread. The first argument must be an array, and decides the device.
    """

    def __init__(self, function: Callable[..., None], grain: int = 20_000) -> None:
        self._function = function
        self._grain = grain

    def __call__(
        self,
        size: int,
        *arguments: Any,
        reals: tuple[int, int] = (0, 0),
        integers: tuple[int, int] = (0, 0),
    ) -> None:
        if size == 0:
            return
        if device.on_cuda(arguments[0]):
            self._launch_cuda(size, arguments, reals, integers)
            return

        def span(start: int, stop: int) -> None:
            self.cpu_loop(start, stop, np.empty(reals), np.empty(integers, np.int32), arguments)

        in_parallel(span, size, self._grain)

    @functools.cached_property
    def cpu_loop(self) -> Any:
        function = self._function

        def loop(start: int, stop: int, reals: Array, integers: Array, arguments: Any) -> None:
            for item in range(start, stop):
                function(item, reals, integers, *arguments)

        options = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": False}
        return numba.njit(**options)(self._named(loop))

    @functools.cached_property
    def cuda_loop(self) -> Any:
        from numba import cuda

        function = self._function

        def kernel(size: int, reals: Array, integers: Array, arguments: Any) -> None:
            lane = cuda.grid(1)
            for item in range(lane, size, cuda.gridsize(1)):
                function(item, reals[:, :, lane], integers[:, :, lane], *arguments)

        return cuda.jit(self._named(kernel))

    def _launch_cuda(
        self, size: int, arguments: tuple[Any, ...], reals: tuple[int, int], integers: tuple[int, int]
    ) -> None:
        xp = device.module_of(arguments[0])
        # Long events get fewer threads, never less scratch: nothing is truncated.
        lane_bytes = 1 + 8 * reals[0] * reals[1] + 4 * integers[0] * integers[1]
        blocks = 1 + (min(size, _MAX_LANES, _MAX_SCRATCH_BYTES // lane_bytes + 1) - 1) // _BLOCK
        # The lane is the fastest index, so that a warp's accesses fall together.
        scratch = xp.empty((*reals, blocks * _BLOCK)), xp.empty((*integers, blocks * _BLOCK), "i4")
        launch_cuda(self.cuda_loop, blocks, _BLOCK, size, *scratch, arguments)

    def _named(self, loop: Callable[..., None]) -> Callable[..., None]:
        # numba's cache watches only this file, so the name carries the formula's own source.
        source = zlib.crc32(Path(inspect.getfile(self._function)).read_bytes())
        loop.__qualname__ = f"{self._function.__name__}_{loop.__name__}_{source:08x}"
        return loop


def launch_cuda(kernel: Any, blocks: int, threads: int, *arguments: Any) -> None:
    """Launch on the default stream, which CuPy uses too, so no synchronisation is needed."""
    from numba import cuda

    def view(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(view, value))
        if hasattr(value, "__cuda_array_interface__"):
            return cuda.as_cuda_array(value, sync=False)
        return value

    # A small chunk cannot fill the card, and that is nothing to warn a user about.
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0
    kernel[blocks, threads](*view(arguments))
