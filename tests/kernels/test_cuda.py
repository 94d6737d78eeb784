"""The CUDA kernels against the CPU's: in numba's simulator, compiled, and on a GPU."""

import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import cuda_cases

each_case = pytest.mark.parametrize("name", cuda_cases.CASES)


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-5, atol=2e-5)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulator")
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": paths}
    subprocess.run([sys.executable, cuda_cases.__file__, folder], env=environment, check=True)
    return folder


@each_case
def test_in_the_simulator(simulated, name):
    with np.load(simulated / f"{name}.npz") as file:
        assert_close(file.values(), cuda_cases.evaluate(name))


@each_case
@pytest.mark.parametrize("cc", [(7, 5), (8, 0), (9, 0)], ids=["T4", "A100", "H100"])
def test_compiles(monkeypatch, name, cc):
    from numba import cuda
    from numba.cuda.typing.typeof import typeof

    compiled = {}

    def compile_instead(kernel, blocks, threads, *arguments):
        signature = tuple(map(typeof, arguments))
        if (kernel, signature) not in compiled:
            compiled[kernel, signature] = cuda.compile_ptx(kernel.py_func, signature, cc=cc)[0]

    # A kernel that calls another function asks for the current device.
    gpu = types.SimpleNamespace(compute_capability=cc)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: gpu)
    for module in ("launch_cuda", "deep_sets_cuda"):
        monkeypatch.setattr(f"jetsieve.kernels.{module}.launch", compile_instead)
    cuda_cases.pretend_arrays_are_on_a_card(monkeypatch.setattr)
    cuda_cases.evaluate(name)
    assert compiled
    assert all(".target sm_{}{}".format(*cc) in ptx for ptx in compiled.values())


@pytest.mark.gpu
@each_case
def test_on_a_gpu(name):
    import cupy

    found = cuda_cases.evaluate(name, cupy.asarray, scale=500)
    assert all(isinstance(array, cupy.ndarray) for array in found)
    assert_close([array.get() for array in found], cuda_cases.evaluate(name, scale=500))
