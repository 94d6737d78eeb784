"""A real analysis's size: 300 datasets with 100 variations each, in both jobs.

As a script it makes one such run, so that the peak memory is that run's alone.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import peak_megabytes, rounded

DATASETS, VARIATIONS = 300, 100
EVENTS, JETS = 3000, 20_000
"""In each dataset."""


def write_files(job, folder):
    if job == "pileup":
        for number in range(DATASETS):
            inputs.event_file(folder / f"{number:03d}.root", EVENTS)
        return
    table = inputs.jet_table(1_000_000)
    for number in range(DATASETS):
        jets = table.sample(JETS, random_state=number)
        pq.write_table(pa.Table.from_pandas(jets), folder / f"{number:03d}.parquet")


def variation(number):
    return lambda events: np.random.default_rng(number).uniform(0.8, 1.2, len(events))


def one_run(job, folder, count):
    """Run in this one process, which is therefore the driver and the worker together."""
    make = js.PileupProcessor if job == "pileup" else js.DecorrelationProcessor
    processor = make(variations={f"v{k}": variation(k) for k in range(VARIATIONS)}, device="cpu")
    fileset = {
        path.stem: {"files": [str(path)], "metadata": {"xsec": 1 + k, "sumw": 1e4}}
        for k, path in enumerate(sorted(Path(folder).iterdir())[:count])
    }
    js.summarise(js.run(processor, dict([fileset.copy().popitem()]), progress=False))
    with tempfile.TemporaryDirectory() as output:
        began = time.perf_counter()
        js.run(processor, fileset, output=output, figures=False, progress=False)
        ran = time.perf_counter()
        js.summarise(js.load_result(output))
        return {
            "run": ran - began,
            "summary": time.perf_counter() - ran,
            "memory": peak_megabytes(),
            "size": Path(output, "result.zip").stat().st_size / 2**20,
        }


def rows():
    for job, size in (("pileup", f"{EVENTS:,} events"), ("decorrelation", f"{JETS:,} jets")):
        with tempfile.TemporaryDirectory() as folder:
            write_files(job, Path(folder))
            command = [sys.executable, "-m", "benchmarks.datasets", job, folder]
            before, many, after = (
                json.loads(subprocess.check_output([*command, str(count)]))
                for count in (DATASETS // 10, DATASETS, DATASETS // 10)
            )
        # The machine's speed drifts, so the short run is timed on both sides of the long one.
        growth = 2 * many["run"] / (before["run"] + after["run"])
        yield [
            f"`{job}`, {DATASETS} datasets of {size}, {VARIATIONS} variations",
            f"{rounded(many['run'])} s",
        ]
        yield ["Its time for 10 times the datasets", f"{growth:.1f} times"]
        yield ["Opening and summarising it", f"{rounded(many['summary'])} s"]
        yield ["Peak memory; the stored result", f"{many['memory']:,.0f}; {many['size']:,.0f} MB"]


if __name__ == "__main__":
    print(json.dumps(one_run(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
