"""Compiler options, in one place."""

import math
import secrets
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from jetsieve.kernels.arrays import Array

F = TypeVar("F", bound=Callable[..., Any])


_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py")))))


def versioned(function: F) -> F:
    """Name a kernel after all kernels' source.

    numba's cache watches only a kernel's own file, and would keep old formulas from the others.
    """
    function.__qualname__ += f"_{_SOURCES:08x}"
    return function


def cpu_kernel(function: F, **options: Any) -> F:
    """Compile for the CPU. Kernels release the GIL, so plain threads run them in parallel."""
    # Nothing calls a kernel by its address, and the wrapper for that takes long to compile.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    kernel = numba.njit(**options)(versioned(function))
    # In a container, neither the install nor the home folder may have room for a cache.
    with suppress(RuntimeError):
        kernel.enable_caching()
        with_safe_cache(kernel)
    return cast(F, kernel)


def with_safe_cache(kernel: Any) -> Any:
    """Give each of a kernel's cached files a name of its own.

    numba numbers them without a lock. Two nodes with unlike processors that share a folder could
    take one number, and then load each other's code.
    """
    # The simulator's kernels have no cache.
    if files := getattr(getattr(kernel, "_cache", None), "_cache_file", None):
        files._data_name = lambda _: files._data_name_pattern.format(number=secrets.randbits(63))
    return kernel


def formula(function: F) -> F:
    """Mark a function that CPU and CUDA kernels both compile. It must not allocate.

    Without the runtime, passing an array costs no atomic reference count.
    """
    options = {"_nrt": False, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}
    return cast(F, register_jitable(**options)(function))


@formula
def span(start: int, stop: int) -> range:
    """`range` of unsigned integers, which spares each index the check for a negative value."""
    return range(numba.uint64(start), numba.uint64(stop))


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """Zeros that start on a cache line. A vector that straddles two costs twice as much."""
    size = math.prod(shape)
    memory = np.zeros(size + 64, dtype)
    skip = (64 - memory.ctypes.data % 64) // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, row: Any) -> Any:
    """In a CPU kernel, start bringing `array[row]` into the cache. It never faults."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        fields = context.make_array(signature.args[0])(context, builder, values[0])
        offset = builder.mul(values[1], builder.extract_value(fields.strides, 0))
        position = cgutils.pointer_add(builder, fields.data, offset, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into all levels of the data cache.
        builder.call(function, [position, *map(cgutils.int32_t, (0, 3, 1))])

    return numba.types.void(array, numba.types.int64), generate
