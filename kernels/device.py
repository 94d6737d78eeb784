"""Where arrays live: NumPy on the CPU, or CuPy on a CUDA GPU."""

import functools
import importlib
import logging
import threading
import weakref
from typing import Any, Literal

import numpy as np

from jetsieve.errors import InputError, MissingExtraError, require_extra
from jetsieve.kernels.arrays import Array

logger = logging.getLogger(__name__)
DeviceName = Literal["auto", "cpu", "cuda"]


class _UnfitGpuError(InputError):
    """There is a GPU, which the user will have expected to be used."""


def on_cuda(array: object) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def module_of(array: object) -> Any:
    """Return `numpy` or `cupy`, whichever holds the array."""
    return importlib.import_module("cupy") if on_cuda(array) else np


def to_host(array: Any) -> Array:
    on_host: Array = array.get() if on_cuda(array) else array
    return on_host


class Device:
    """The CPU or a GPU, as one thread uses it. Arrays reach it through here and no other way."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp
        """`numpy` or `cupy`."""
        self._constants: dict[int, Array] = {}

    @property
    def name(self) -> DeviceName:
        return "cpu" if self.xp is np else "cuda"

    def put(self, array: Array) -> Array:
        """Return the array on this device. One that is there already is not copied."""
        moved: Array = to_host(array) if self.xp is np else self.xp.asarray(array)
        return moved

    def constant(self, array: Array) -> Array:
        """As `put`, for a host array that never changes, such as bin edges. It is copied once."""
        if self.xp is np:
            return array
        if id(array) not in self._constants:
            self._constants[id(array)] = self.put(array)
            # Another array may get the same id once this one is freed.
            weakref.finalize(array, self._constants.pop, id(array))
        return self._constants[id(array)]


class _ThreadsDevices(threading.local):
    def __init__(self) -> None:
        self.by_module: dict[Any, Device] = {}

    def using(self, xp: Any) -> Device:
        if xp not in self.by_module:
            self.by_module[xp] = Device(xp)
        return self.by_module[xp]


_devices = _ThreadsDevices()


def get_device(name: DeviceName) -> Device:
    """Return this thread's device of that name. `auto` takes a GPU if this process can use one."""
    return _devices.using(_module_for(name))


def device_of(array: object) -> Device:
    """Return this thread's device that holds the array."""
    return _devices.using(module_of(array))


@functools.cache
def _module_for(name: DeviceName) -> Any:
    if name == "cpu":
        return np
    if name == "auto":
        try:
            return _module_for("cuda")
        except (MissingExtraError, InputError) as reason:
            level = logging.WARNING if isinstance(reason, _UnfitGpuError) else logging.INFO
            logger.log(level, "Computing on the CPU. For a GPU: %s", reason)
            return np
    if name != "cuda":
        raise InputError(f"Unknown device {name!r}: choose auto, cpu or cuda.")
    require_extra("cuda", "cupy", "numba_cuda")
    import cupy

    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(f"No CUDA GPU can be used ({error}). Use --device cpu.") from None
    try:
        from jetsieve.kernels.cuda_probe import try_gpu

        logger.info("Computing on %s.", try_gpu(cupy))
    except Exception as error:
        raise _UnfitGpuError(
            f"The GPU cannot run jetsieve's kernels ({error}). Install the extra cuda12 or cuda13 "
            "to suit its driver; a V100 needs cuda12. Or use --device cpu."
        ) from error
    return cupy
