"""The pile-up job on every core and one card, against those cores only reading the columns."""

import functools
import tempfile
import uuid
from pathlib import Path

import uproot

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import cores, seconds, versus
from benchmarks.pileup_job import branches_of, read_only, run
from jetsieve.execution.local_cluster import local_cluster

EVENTS = 250_000


def copies(path, count):
    """Copies of a ROOT file, each with an identifier of its own, since repeats are refused."""
    content, identifier = Path(path).read_bytes(), uproot.open(path).file.uuid.bytes
    for number in range(count):
        copy = Path(path).with_name(f"copy_{number}.root")
        copy.write_bytes(content.replace(identifier, uuid.uuid4().bytes))
        yield str(copy)


def rows():
    with tempfile.TemporaryDirectory() as folder, local_cluster(cores(), None, "cuda") as client:
        files = list(copies(inputs.event_file(Path(folder, "first.root"), EVENTS), 2 * cores()))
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
