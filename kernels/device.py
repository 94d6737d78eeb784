"""Where arrays live: NumPy on the host, or CuPy on a CUDA card."""

import functools
import importlib
from typing import Any, Literal

import numpy as np

from jetsieve.errors import InputError, MissingExtraError, require_extra
from jetsieve.kernels.compile import Array

Device = Literal["auto", "cpu", "cuda"]


def on_cuda(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def module_of(array: Array) -> Any:
    """Return `numpy` or `cupy`, whichever holds the array."""
    return importlib.import_module("cupy") if on_cuda(array) else np


def to_host(array: Array) -> Array:
    return array.get() if on_cuda(array) else array


@functools.cache
def module_for(device: Device) -> Any:
    """Return `numpy` or `cupy`. `auto` takes a card if this process can use one."""
    if device == "cpu":
        return np
    if device == "auto":
        try:
            return module_for("cuda")
        except (MissingExtraError, InputError):
            return np
    if device != "cuda":
        raise InputError(f"Unknown device {device!r}: choose auto, cpu or cuda.")
    require_extra("cuda", "cupy", "numba_cuda")
    import cupy

    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(f"No CUDA card can be used ({error}). Use --device cpu.") from None
    return cupy
