"""Where arrays live: NumPy's on the CPU, and `GpuArray`s on a CUDA GPU.

The same array code runs on both. It must not branch on values, since that would make the host wait
for the GPU. It counts and checks with the functions here instead.
"""

import functools
import importlib
import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from jetsieve.errors import InputError, MissingExtraError, require_extra
from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.counts import Count
from jetsieve.kernels.gpu.array import GpuArray

if TYPE_CHECKING:
    from jetsieve.kernels.gpu.runtime import Gpu

logger = logging.getLogger(__name__)
DeviceName = Literal["auto", "cpu", "cuda"]


class _UnfitGpuError(InputError):
    """There is a GPU, which the user will have expected to be used."""


class Cpu:
    """The host. Arrays reach it, or a `Gpu`, through these methods and no other way."""

    name: Literal["cpu"] = "cpu"
    title = "the CPU"

    def put(self, array: Array) -> Array:
        """Return the array on this device. One that is there already is not copied."""
        return to_host(array)

    def put_beside(self, array: Array, other: Array) -> Array:
        """As `put`, for a host array that has a value for each entry of `other`."""
        return array

    def constant(self, array: Array) -> Array:
        """As `put`, for a host array that never changes, such as bin edges. It is copied once."""
        return array

    def arange(self, size: int) -> Integers:
        return np.arange(size)


CPU = Cpu()
Device: TypeAlias = "Cpu | Gpu"


def gpu_of(array: object) -> "Gpu | None":
    """Return the GPU that holds a `GpuArray`, and None for any other array."""
    return array.gpu if isinstance(array, GpuArray) else None


def device_of(array: object) -> Device:
    """Return this thread's device that holds the array, which may be a user's own in CuPy."""
    return get_device("cuda") if _is_cupy(array) else gpu_of(array) or CPU


def module_of(array: object) -> Any:
    """Return `numpy` or `cupy`, whichever holds a user's array."""
    return importlib.import_module("cupy") if _is_cupy(array) else np


def to_host(array: Any) -> Array:
    """Return the array in NumPy. This waits for a GPU."""
    if gpu := gpu_of(array):
        return gpu.to_host(array)
    on_host: Array = array.get() if _is_cupy(array) else array
    return on_host


def store_soon(*arrays: Any) -> None:
    """Have a GPU compute these in one launch, before they are read one by one."""
    if gpu := gpu_of(arrays[0]):
        gpu.store_soon(*arrays)


def for_user(given: Any, *results: Any) -> list[Array]:
    """Return results in NumPy or CuPy, whichever holds the array that the user has `given`."""
    store_soon(*results)
    home = device_of(given)
    if isinstance(home, Cpu):
        return list(map(to_host, results))
    return [home.to_cupy(home.put(result)) for result in results]


def count(mask: Mask) -> Count:
    """Return the number of entries that are true."""
    gpu = gpu_of(mask)
    return gpu.total(mask, int) if gpu else int(np.count_nonzero(mask))


def length(array: Array) -> Count:
    """Return the number of entries. On a GPU, `len` is only a bound."""
    return count(np.ones_like(array, bool)) if gpu_of(array) else len(array)


def total(values: Floats) -> Count:
    """Return the sum."""
    gpu = gpu_of(values)
    return gpu.total(values, float) if gpu else float(values.sum())


def maybe(mask: Mask) -> bool:
    """Return False only if no entry is true. It serves to skip work: a GPU may well say True."""
    gpu = gpu_of(mask)
    return gpu.maybe(mask) if gpu else bool(mask.any())


def first_true(bad: Mask) -> int | None:
    """Return the first entry that fails a check, or None.

    During a chunk a GPU says None, and only notes the failure. The chunk is then done again on the
    CPU, where the caller's error is raised.
    """
    if gpu := gpu_of(bad):
        return gpu.first_true(bad)
    return int(bad.argmax()) if bad.any() else None


def check_on_host(check: Callable[..., None], *arrays: Array) -> None:
    """Call `check` with the arrays in NumPy. During a GPU's chunk, that is at its end."""
    if gpu := gpu_of(arrays[0]):
        gpu.check_on_host(check, *arrays)
    else:
        check(*arrays)


def _is_cupy(array: object) -> bool:
    return hasattr(array, "__cuda_array_interface__")


_threads_own = threading.local()


def get_device(name: DeviceName) -> Device:
    """Return this thread's device of that name. `auto` takes a GPU if this process can use one."""
    title = _gpu_title(name)
    if title is None:
        return CPU
    if not hasattr(_threads_own, "gpu"):
        from jetsieve.kernels.gpu.runtime import Gpu

        _threads_own.gpu = Gpu(importlib.import_module("cupy"), title)
    gpu: Gpu = _threads_own.gpu
    return gpu


@functools.cache
def _gpu_title(name: DeviceName) -> str | None:
    """Return the name of the GPU that is to be used, or None for the CPU."""
    if name == "cpu":
        return None
    if name == "auto":
        try:
            return _gpu_title("cuda")
        except (MissingExtraError, InputError) as reason:
            level = logging.WARNING if isinstance(reason, _UnfitGpuError) else logging.INFO
            logger.log(level, "Computing on the CPU. For a GPU: %s", reason)
            return None
    if name != "cuda":
        raise InputError(f"Unknown device {name!r}: choose auto, cpu or cuda.")
    require_extra("cuda", "cupy", "numba_cuda")
    import cupy

    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(f"No CUDA GPU can be used ({error}). Use --device cpu.") from None
    try:
        from jetsieve.kernels.gpu.probe import try_gpu

        title = try_gpu(cupy)
    except Exception as error:
        raise _UnfitGpuError(
            f"The GPU cannot run jetsieve's kernels ({error}). Install the extra cuda12 or cuda13 "
            "to suit its driver; a V100 needs cuda12. Or use --device cpu."
        ) from error
    logger.info("Computing on %s.", title)
    return title
