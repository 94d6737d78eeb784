"""A stand-in for CuPy's memory functions, so that the whole GPU path runs without a GPU.

It has nothing else of CuPy, fresh memory holds rubbish, and every operation is logged.
"""

import sys
import types

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.gpu import launching
from jetsieve.kernels.gpu.runtime import _CELLS
from jetsieve.processors.job import Job


class DeviceArray:
    __cuda_array_interface__ = None

    def __init__(self, cupy, data):
        self.cupy, self.data, self.shape, self.dtype = cupy, data, data.shape, data.dtype

    def __len__(self):
        return len(self.data)

    def __getitem__(self, key):
        return DeviceArray(self.cupy, self.data[key])

    def view(self, dtype):
        return DeviceArray(self.cupy, self.data.view(dtype))

    def reshape(self, shape):
        return DeviceArray(self.cupy, self.data.reshape(shape))

    def max(self):
        return self.get().max()

    def get(self):
        return self.cupy.download(self.data)


class FakeCupy:
    """`log` has a word for each launch, memset, upload, constant and download, and for each
    fallback to the CPU."""

    def __init__(self):
        self.log, self.downloads = [], []
        self.largest, self.most_bytes = 0, np.inf
        self.cuda = types.SimpleNamespace(alloc_pinned_memory=self._pinned)
        self._pinned_memory = None

    def _pinned(self, size):
        self._pinned_memory = bytearray(size)
        return self._pinned_memory

    def _allocate(self, shape, dtype, byte):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        # The cells for counts have one size, whatever the chunk's.
        if shape != _CELLS:
            self.largest = max(self.largest, size)
            if size > self.most_bytes:
                raise MemoryError
        return DeviceArray(self, np.full(size, byte, np.uint8).view(dtype).reshape(shape))

    def empty(self, shape, dtype):
        return self._allocate(shape, dtype, 1 if dtype == np.bool_ else 0x7B)

    def zeros(self, shape, dtype):
        self.log.append("memset")
        return self._allocate(shape, dtype, 0)

    def asarray(self, array):
        is_pinned = isinstance(array.base, memoryview) and array.base.obj is self._pinned_memory
        self.log.append("upload" if is_pinned else "constant")
        if not is_pinned:
            return DeviceArray(self, array.copy())
        copy = self._allocate(array.shape, array.dtype, 0)
        copy.data[...] = array
        return copy

    def ascontiguousarray(self, array):
        return DeviceArray(self, np.ascontiguousarray(array.data))

    def download(self, data):
        self.log.append("download")
        self.downloads.append(data.copy())
        return data.copy()


def install(cupy, launch, set_attribute=setattr, set_item=dict.__setitem__):
    """Make the device `cuda` this CuPy, with `launch` in place of a kernel's launch."""

    def logged(*arguments):
        cupy.log.append("launch")
        launch(*arguments)

    def on_cpu(job, *arguments, add=Job._add_on_cpu):
        if job.device.name == "cuda":
            cupy.log.append("fallback")
        return add(job, *arguments)

    set_attribute(Job, "_add_on_cpu", on_cpu)
    set_item(sys.modules, "cupy", cupy)
    set_attribute(device, "_gpu_title", lambda name: None if name == "cpu" else "a stand-in")
    set_attribute(device, "_threads_own", types.SimpleNamespace())
    set_attribute(launching, "launch", logged)
    set_attribute(launching, "as_numba_array", lambda buffer: buffer.data)


def start_afresh():
    vars(device._threads_own).clear()


def _shared_array(shared, shape, dtype, alignment=None):
    """The simulator's own has a race, in which two threads of a block each get their own array."""
    caller = sys._getframe(1)
    return shared._allocations.setdefault(
        (caller.f_code, caller.f_lineno), np.empty(shape, str(dtype))
    )


def install_with_simulator():
    """Run kernels in numba's simulator. NUMBA_ENABLE_CUDASIM must have been set from the start."""
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    from jetsieve.kernels.gpu import deep_sets, dense, for_each, fusion, scan

    # Each simulated thread is one of Python's, so small grids are far quicker.
    for module in (launching, for_each, scan, dense):
        module.THREADS, module.MOST_BLOCKS = 4, 3
    deep_sets._THREADS = 4
    # At each barrier the simulator spins until Python switches threads.
    sys.setswitchinterval(1e-5)
    FakeCUDAShared.array = _shared_array
    # Python's functions raise where CUDA's give NaN.
    names = ("exp", "log", "sqrt", "sin", "cos", "tan", "copysign", "inf", "nan")
    own = {name: getattr(np, name) for name in (*names, "atan2", "asinh")}
    fusion.math = types.SimpleNamespace(**own)

    def launch(kernel, blocks, threads, *arguments):
        kernel[blocks, threads](*arguments)

    cupy = FakeCupy()
    install(cupy, launch)
    return cupy
