"""Both jobs on every core and one GPU, against those cores alone and against their only reading."""

import functools
import tempfile
from pathlib import Path

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import cores, seconds, versus
from benchmarks.pileup_job import branches_of, read_only, run
from jetsieve.execution.local_cluster import local_cluster

EVENTS = 250_000
JOBS = {
    "pile-up": (js.PileupProcessor, inputs.event_file),
    "decorrelation": (js.DecorrelationProcessor, inputs.jet_file),
}


def rows():
    with tempfile.TemporaryDirectory() as folder, local_cluster(cores(), None, "cuda") as client:
        for name, (make_job, write) in JOBS.items():
            files = [Path(folder, f"{name}_{k}.root") for k in range(2 * cores())]
            files = client.gather(client.map(write, files, events=EVENTS))
            read = functools.partial(read_only, branches=branches_of(make_job(), files[0]))
            calls = {
                "reading": lambda read=read, files=files: client.gather(
                    client.map(read, files, pure=False)
                ),
                **{
                    device: functools.partial(run, make_job(device=device), files, client=client)
                    for device in ("cuda", "cpu")
                },
            }
            rates = {key: EVENTS * len(files) / seconds(call, 0) for key, call in calls.items()}
            work = f"The default {name} job, {cores()} workers"
            yield versus(work, "events", rates["cuda"], "uproot only reading", rates["reading"])
            yield versus(work, "events", rates["cuda"], "the same cores alone", rates["cpu"])
