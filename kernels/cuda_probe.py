"""A trial of all that computing on a GPU needs."""

from typing import Any

from numba import cuda


def try_gpu(cupy: Any) -> str:
    """Return the GPU's name, or raise whatever keeps it from being used.

    A driver alone is not enough: CUDA 13 cannot compile for a V100, and cuBLAS may be missing.
    """
    x = cupy.ones((2, 2), "f4")
    product = x @ (x + 1)
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0
    cuda.jit(_halve_first)[1, 1](product)
    if (found := float(product[0, 0])) != 2:
        raise RuntimeError(f"a trial kernel gave {found} for 2")
    name: str = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    return name


def _halve_first(x: Any) -> None:
    x[0, 0] /= 2
