"""Run one formula for every list or every entry, on the CPU's cores or on a GPU."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.extending import overload

from jetsieve.kernels.arrays import Array, Floats, Integers
from jetsieve.kernels.compile import aligned_zeros, cpu_kernel
from jetsieve.kernels.device import gpu_of
from jetsieve.kernels.threads import in_parallel


class ForEach:
    """The launch of a formula `function(item, reals, integers, offsets, *arguments)` for each list.

    `reals` (float64) and `integers` (int32) are two-dimensional scratch arrays, private to the
    thread. The `offsets` decide the device. Arguments may be tuples.

    Args:
        function: The formula.
        grain: The fewest lists that repay a further thread on the CPU.
    """

    def __init__(self, function: Callable[..., None], grain: int = 20_000) -> None:
        self._function = function
        self._grain = grain

    def __call__(
        self,
        offsets: Integers,
        *others: Any,
        reals: tuple[int, int] = (0, 0),
        integers: tuple[int, int] = (0, 0),
    ) -> None:
        size, arguments = len(offsets) - 1, (offsets, *others)
        if size == 0:
            return
        if gpu_of(offsets):
            from jetsieve.kernels.gpu.for_each import launch_for_each

            launch_for_each(self._gpu_loop, arguments, reals, integers)
            return

        def run(start: int, stop: int) -> None:
            scratch = aligned_zeros(reals, np.float64), np.empty(integers, np.int32)
            self._cpu_loop(start, stop, *scratch, arguments)

        in_parallel(run, size, self._grain)

    @functools.cached_property
    def _cpu_loop(self) -> Any:
        function = self._function

        def loop(start: int, stop: int, reals: Floats, integers: Integers, arguments: Any) -> None:
            for item in range(start, stop):
                function(item, reals, integers, *arguments)

        return cpu_kernel(_named(loop, function), _nrt=False)

    @functools.cached_property
    def _gpu_loop(self) -> Any:
        from jetsieve.kernels.gpu.for_each import grid_loop
        from jetsieve.kernels.gpu.launching import gpu_kernel

        return gpu_kernel(_named(grid_loop(self._function), self._function))


class Elementwise:
    """A formula `function(entry, *tables)` that gives a number for each entry of some columns.

    `entry` is a tuple, with a value of each column. The `tables` are whole arrays or numbers. On a
    GPU it needs no launch of its own, but is fused with the array code around it.

    Args:
        function: The formula. It must stay within its tables, whatever the entry's values.
        dtype: Of its result.
        is_costly: Whether a GPU should store the results rather than compute them again.
        grain: The fewest entries that repay a further thread on the CPU.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        dtype: type,
        is_costly: bool = False,
        grain: int = 500_000,
    ) -> None:
        self._function, self._dtype = function, dtype
        self._is_costly, self._grain = is_costly, grain

    def __call__(self, columns: Sequence[Array], *tables: Any) -> Array:
        if gpu := gpu_of(columns[0]):
            fused: Array = gpu.formula(
                self._function, self._dtype, columns, tables, self._is_costly
            )
            return fused
        out: Array = np.empty(len(columns[0]), self._dtype)
        contiguous = tuple(map(np.ascontiguousarray, columns))
        in_parallel(self._cpu_loop, len(out), self._grain, contiguous, tables, out)
        return out

    @functools.cached_property
    def _cpu_loop(self) -> Any:
        function = self._function

        def loop(start: int, stop: int, columns: Any, tables: Any, out: Array) -> None:
            for row in range(np.uint64(start), np.uint64(stop)):
                out[row] = function(_entry(columns, row), *tables)

        return cpu_kernel(_named(loop, function), _nrt=False)


def _entry(columns: tuple[Array, ...], row: int) -> tuple[Any, ...]:
    return tuple(column[row] for column in columns)


@overload(_entry, jit_options={"_nrt": False, "forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
def _compiled_entry(columns: Any, row: Any) -> Any:
    if len(columns) == 1:
        return lambda columns, row: (columns[0][row],)
    return lambda columns, row: (columns[0][row],) + _entry(columns[1:], row)  # noqa: RUF005


def _named(loop: Callable[..., None], function: Callable[..., Any]) -> Callable[..., None]:
    # Each formula's loop needs a cache file of its own.
    loop.__qualname__ = f"{function.__name__}_{loop.__name__}"
    return loop
