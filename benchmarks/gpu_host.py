"""The host's work for a chunk that a GPU computes. It needs no GPU, since no kernel is launched."""

import functools
import tempfile
import types
from pathlib import Path
from unittest import mock

import numpy as np

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import rounded, seconds
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.events import read_jets
from jetsieve.inputs.fileset import Metadata
from jetsieve.inputs.physical import refuse_false_vertex
from jetsieve.inputs.sources.opening import open_source
from jetsieve.kernels import device
from jetsieve.kernels.gpu import launching
from jetsieve.kernels.gpu.runtime import Gpu
from jetsieve.processors.sums import Sums


def _untouched(shape, dtype):
    return np.broadcast_to(np.zeros((), dtype), shape)


# Like CuPy's, its pinned memory comes from a pool.
_NO_CUPY = types.SimpleNamespace(
    empty=_untouched,
    zeros=_untouched,
    asarray=np.asarray,
    cuda=types.SimpleNamespace(alloc_pinned_memory=functools.cache(bytearray)),
)


def _row(work, make_job, path):
    job, on_cpu, source = make_job(device="cuda"), make_job(device="cpu"), open_source(path)
    record = job.resolve_file(source, "sample", Metadata())
    shared = frozenset(record.columns)
    record, binnings = job.narrow(record, shared), job.binnings(shared)
    branches = job.all_branches(record)

    def read():
        chunk = Chunk(open_source(path))
        chunk.load(branches)
        return chunk

    reading, chunks, launches = seconds(read), [read() for _ in range(4)], []
    gpu = Gpu(_NO_CUPY, "none")

    def launch(kernel, *_):
        launches.append(kernel)

    with (
        mock.patch("jetsieve.processors.job.get_device", return_value=gpu),
        mock.patch.object(launching, "launch", launch),
        mock.patch.object(launching, "as_numba_array", lambda buffer: buffer),
    ):
        host = seconds(lambda: job.start(job.load(chunks.pop(), record), Sums(binnings)), 0)

    # What the host does with the download is timed on the CPU's result.
    sums, total = Sums(binnings), Sums(binnings)
    on_cpu.add(on_cpu.load(chunks[0], record), sums)
    host += seconds(functools.partial(total.add, sums.contents()), 0)
    if job.job == "pileup":
        jets = read_jets(chunks[0], record.layout, job.settings, None, None, device.CPU).jets
        host += seconds(lambda: refuse_false_vertex(jets.offsets, jets["true_z"], None, 1.0), 0)
    return [
        f"{work}: {len(launches) // 3} launches before the wait",
        f"{rounded(1e3 * host)} ms",
        "reading the branches",
        f"{rounded(1e3 * reading)} ms",
        f"{host / reading:.0%} of it",
    ]


def rows():
    with tempfile.TemporaryDirectory() as folder:
        events = inputs.event_file(Path(folder, "events.root"), 150_000)
        yield _row("Pile-up, 150,000 events", js.PileupProcessor, events)
        jets = inputs.jet_file(Path(folder, "jets.root"), 300_000)
        yield _row("Decorrelation, 300,000 events", js.DecorrelationProcessor, jets)
