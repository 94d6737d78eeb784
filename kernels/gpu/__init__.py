"""The GPU's side of the kernels. Only `graph` and `array` can be imported without numba-cuda.

Array code does not run on a GPU statement by statement. A `GpuArray` only notes what was asked of
it. When a result is needed, all that is outstanding becomes one generated kernel.
"""
