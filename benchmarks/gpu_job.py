"""The pile-up job on every core and one GPU, against those cores only reading the columns."""

import functools
import tempfile
from pathlib import Path

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import cores, seconds, versus
from benchmarks.pileup_job import branches_of, read_only, run
from jetsieve.execution.local_cluster import local_cluster

EVENTS = 250_000


def rows():
    with tempfile.TemporaryDirectory() as folder, local_cluster(cores(), None, "cuda") as client:
        files = [Path(folder, f"part_{k}.root") for k in range(2 * cores())]
        files = client.gather(client.map(inputs.event_file, files, events=EVENTS))
        total = EVENTS * len(files)
        branches = branches_of(js.PileupProcessor(), files[0])
        reading = seconds(
            lambda: client.gather(client.map(read_only, files, branches=branches, pure=False)), 0
        )
        for device, chunk_size in (("cuda", 25_000), ("cuda", 125_000), ("cpu", 25_000)):
            job = functools.partial(
                run, js.PileupProcessor(device=device), files, client=client, chunk_size=chunk_size
            )
            work = f"The default job, {cores()} workers, {device}, chunks of {chunk_size:,}"
            yield versus(
                work, "events", total / seconds(job, 0), "uproot only reading", total / reading
            )
