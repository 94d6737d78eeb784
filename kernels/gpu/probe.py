"""A trial of all that computing on a GPU needs."""

from typing import Any

import numpy as np

from jetsieve.kernels.gpu.runtime import Gpu


def try_gpu(cupy: Any) -> str:
    """Return the GPU's name, or raise whatever keeps it from being used.

    A driver alone is not enough: CUDA 13 cannot compile for a V100, and a library may be missing.
    """
    gpu = Gpu(cupy, "a trial")
    _, index = gpu.scan(gpu.put(np.array([1.0, 4.0, 2.0, 3.0])) > 2, 4, with_index=True)
    if (found := gpu.to_host(index).tolist()) != [1, 3]:
        raise RuntimeError(f"a trial kernel gave {found} for [1, 3]")
    name: str = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    return name
