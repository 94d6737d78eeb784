"""Run one formula for every event or jet, on the CPU's cores or on a GPU."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import cpu_kernel, versioned
from jetsieve.kernels.threads import in_parallel


class ForEach:
    """The launch of a formula `function(item, reals, integers, *arguments)`.

    `reals` (float64) and `integers` (int32) are two-dimensional scratch arrays, private to the
    thread. The first argument must be an array, and decides the device. Others may be tuples.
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
            from jetsieve.kernels.launch_cuda import launch_for_each

            launch_for_each(self.cuda_loop, size, arguments, reals, integers)
            return

        def run(start: int, stop: int) -> None:
            self.cpu_loop(start, stop, np.empty(reals), np.empty(integers, np.int32), arguments)

        in_parallel(run, size, self._grain)

    @functools.cached_property
    def cpu_loop(self) -> Any:
        function = self._function

        def loop(start: int, stop: int, reals: Floats, integers: Integers, arguments: Any) -> None:
            for item in range(start, stop):
                function(item, reals, integers, *arguments)

        return cpu_kernel(self._named(loop), _nrt=False)

    @functools.cached_property
    def cuda_loop(self) -> Any:
        from numba import cuda

        from jetsieve.kernels.launch_cuda import grid_loop

        return cuda.jit(versioned(self._named(grid_loop(self._function))), cache=True)

    def _named(self, loop: Callable[..., None]) -> Callable[..., None]:
        # Each formula's loop needs a cache file of its own.
        loop.__qualname__ = f"{self._function.__name__}_{loop.__name__}"
        return loop
