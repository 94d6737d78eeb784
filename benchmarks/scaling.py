"""Many chunks, more workers and more jets: overhead, speed-up and memory."""

import functools
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import rounded, seconds, versus
from benchmarks.pileup_job import run
from jetsieve.execution.local_cluster import local_cluster
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.processors.axes import NOMINAL


class Idle(js.PileupProcessor):
    """All of a run, with every bin of its histograms filled, but no reading or computing."""

    def load(self, chunk, record):
        return SimpleNamespace(chunk=chunk, files_read=set())

    def start(self, loaded, sums):
        if not sums.counts:
            for name, binning in sums.binnings.items():
                size = math.prod(binning.shape(NOMINAL))
                full = FilledBins(np.arange(size, dtype="i4"), np.ones((size, 1, 2)))
                sums.add({(name, NOMINAL): full})
        sums.counts.update(events_read=len(loaded.chunk), jets_with_truth=len(loaded.chunk))
        return list

    def check(self, where, counts, read):
        """Made-up sums would not pass."""


def megabytes(client):
    pids = os.getpid(), *client.run(os.getpid).values()
    return [psutil.Process(pid).memory_info().rss / 2**20 for pid in pids]


def peak_megabytes(*arguments):
    code = (
        "from jetsieve.cli import main; from benchmarks.harness import peak_megabytes; "
        "main(standalone_mode=False); print(peak_megabytes())"
    )
    output = subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)])
    return float(output.split()[-1])


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder, processor = Path(name), js.PileupProcessor(device="cpu")
        path = inputs.event_file(folder / "events.root", 1_000_000)
        stored = functools.partial(
            run, fileset=path, output=folder / "out", overwrite=True, figures=False
        )
        run(processor, inputs.TTBAR)
        one = seconds(lambda: run(processor, path), 0, False)
        with local_cluster(2, None, "cpu") as client:
            run(processor, inputs.TTBAR, client=client, chunk_size=100)
            two = seconds(lambda: run(processor, path, client=client), 0, False)
            yield versus(
                "The default pile-up job on two workers",
                "events",
                1e6 / two,
                "in one process",
                1e6 / one,
            )
            idle = seconds(
                lambda: stored(Idle(device="cpu"), client=client, chunk_size=100), 0, False
            )
            yield [
                "10,000 chunks on two workers: planning, Dask, ledger and storing",
                f"{rounded(2 * idle / 10)} ms a chunk",
            ]
            small = inputs.event_file(folder / "small.root", 5000)
            chunked = functools.partial(stored, processor, fileset=small, client=client)
            chunked(chunk_size=5)
            before = megabytes(client)
            taken = seconds(
                lambda: chunked(
                    chunk_size=5,
                    fileset=[
                        inputs.event_file(folder / f"small_{k}.root", 5000) for k in range(10)
                    ],
                ),
                0,
                False,
            )
            yield [
                "10,000 real chunks of 5 events: all of the time",
                f"{rounded(2 * taken / 10)} ms a chunk",
            ]
            for words, used in (("1,000", before), ("10,000 more", megabytes(client))):
                yield [
                    f"Memory of driver and workers after {words} such chunks",
                    ", ".join(f"{x:.0f}" for x in used) + " MB",
                ]

        table = pa.Table.from_pandas(inputs.jet_table(1_000_000))
        for millions in (1, 10):
            pq.write_table(pa.concat_tables([table] * millions), folder / "jets.parquet")
            peak = peak_megabytes(
                "run",
                "decorrelation",
                folder / "jets.parquet",
                "--workers",
                1,
                "--no-figures",
                "--overwrite",
                "-o",
                folder / "out",
            )
            yield [
                f"Peak memory of the decorrelation job, {millions} million jets",
                f"{peak:.0f} MB",
            ]
