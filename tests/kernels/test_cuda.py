"""The GPU's path against the CPU's: in numba's simulator, compiled, and on a GPU."""

import itertools
import os
import pickle
import subprocess
import sys
import types
from collections import Counter
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

import cuda_cases
import fake_gpu
import jetsieve as js
from support import TTBAR, run

each_case = pytest.mark.parametrize("name", cuda_cases.CASES)
GPUS = {"V100": "sm_70", "T4": "sm_75", "A100": "sm_80", "H100": "sm_90"}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulator")
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": paths}
    subprocess.run([sys.executable, cuda_cases.__file__, folder], env=environment, check=True)
    return lambda name: pickle.loads((folder / name).read_bytes())


@each_case
def test_in_the_simulator(simulated, name):
    found = simulated(name)
    assert "launch" in found["log"]
    assert "fallback" not in found["log"]
    cuda_cases.assert_agree(found["result"], cuda_cases.evaluate(name))


@pytest.mark.parametrize("job", ["pileup", "decorrelation"])
def test_a_chunk_takes_few_launches_and_waits_only_at_its_end(simulated, job):
    """The number of launches does not depend on the chunk's size."""
    log = [word for word in simulated(job)["log"] if word != "constant"]
    runs = [list(words) for _, words in itertools.groupby(log, lambda word: word == "download")]
    chunks = [Counter(words) for words in runs if "upload" in words]
    # A wait within a chunk would have made more of them.
    assert len(chunks) == 2
    for before_the_wait in chunks:
        # The second upload is the few numbers that lay out the histograms.
        assert before_the_wait["upload"] == 2
    everything = Counter(log)
    after_the_wait = everything["launch"] - sum(words["launch"] for words in chunks)
    assert after_the_wait <= 2 * 2, "one launch gathers the filled bins, and one the saved columns"
    assert everything["launch"] + everything["memset"] - 1 <= 2 * 40


def test_a_fault_that_the_gpu_finds_gets_the_cpus_message(simulated):
    said = simulated("refusals")
    assert "does not add up" in said["Jet_nTracks", "cuda"]
    assert "cannot be negative" in said["Track_z0Err", "cuda"]
    assert all(said[name, "cuda"] == said[name, "cpu"] for name, _ in said)


def test_a_full_gpu_splits_the_chunk(simulated):
    found = simulated("split")
    assert found["log"].count("upload") > 4
    assert "fallback" not in found["log"]
    cuda_cases.assert_agree(found["result"], cuda_cases.evaluate("link_by_index"))


def test_the_next_chunk_is_read_before_the_gpu_is_waited_for_and_needs_no_new_kernel(monkeypatch):
    cupy, kernels = fake_gpu.FakeCupy(), []
    fake_gpu.install(
        cupy, lambda kernel, *_: kernels.append(kernel), monkeypatch.setattr, monkeypatch.setitem
    )

    def select_events(events):
        cupy.log.append("read")
        return events.event >= 0

    def stop(_):
        # Nothing was computed, so each chunk is sent on to the CPU.
        cupy.log.append("download")
        return np.ones(1 << 15)

    cupy.download = stop
    result = run(js.PileupProcessor(select_events=select_events), TTBAR, chunk_size=100)
    steps = [
        word
        for word, _ in itertools.groupby(x for x in cupy.log if x in ("read", "launch", "download"))
    ]
    assert steps[:6] == ["read", "launch", "read", "download", "launch", "read"]
    each = len(kernels) // result.ledger.chunks
    assert kernels == kernels[:each] * result.ledger.chunks
    assert result.ledger.devices == ["a stand-in"]


@pytest.fixture(scope="module")
def compiled():
    return set()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*cuda_cases.KERNELS, "pileup", "decorrelation", "link_by_cone", "link_by_table"]
)
def test_compiles_for_each_gpu(monkeypatch, simulated, compiled, tmp_path, name):
    """NVVM makes code for the oldest GPU, and NVIDIA's assembler takes that to each of them."""
    from numba import cuda
    from numba.cuda.typing.typeof import typeof

    assembler = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    launched = []

    def compile_instead(kernel, blocks, threads, *arguments):
        key = kernel, tuple(map(typeof, arguments))
        if key not in compiled:
            (tmp_path / "ptx").write_text(cuda.compile_ptx(kernel.py_func, key[1], cc=(7, 0))[0])
            # It refuses too much shared memory, and too many arguments.
            command = [assembler, "-o", os.devnull, tmp_path / "ptx", "-arch"]
            for target in GPUS.values():
                subprocess.run([*command, target], check=True)
            compiled.add(key)
        launched.append(key)

    # numba asks PyTorch's NVRTC, of CUDA 13, what can be compiled. The NVVM is CUDA 12's.
    monkeypatch.setattr("numba.cuda.cudadrv.nvrtc.get_supported_ccs", lambda: [(7, 0)])
    # A kernel that calls another function asks for the current device.
    gpu = types.SimpleNamespace(compute_capability=(7, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: gpu)
    cupy, downloads = fake_gpu.FakeCupy(), iter(simulated(name)["downloads"])
    cupy.download = lambda _: next(downloads)
    fake_gpu.install(cupy, compile_instead, monkeypatch.setattr, monkeypatch.setitem)
    cuda_cases.evaluate(name, "cuda")
    assert len(launched) == simulated(name)["log"].count("launch")


@pytest.mark.gpu
@pytest.mark.parametrize("name", [*cuda_cases.JOBS, *cuda_cases.KERNELS, "direct_calls"])
def test_on_a_gpu(name):
    scale = 500 if name in cuda_cases.KERNELS else 100
    found, expected = (cuda_cases.evaluate(name, device, scale) for device in ("cuda", "cpu"))
    cuda_cases.assert_agree(found, expected, 2e-3 if name == "direct_calls" else 2e-5)
