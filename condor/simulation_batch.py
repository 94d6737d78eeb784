"""A sample as batch jobs, one for each shard."""

import functools
from pathlib import Path

from jetsieve.condor.batch import Batch, Job, refuse_unfinished
from jetsieve.condor.settings import BatchSettings
from jetsieve.errors import InputError
from jetsieve.simulation.production import Sample, claim, write_shard


def prepare_simulation(sample: Sample, output: Path, batch: BatchSettings) -> Batch:
    """Write a job for each shard that the folder `output` lacks. Nothing is submitted yet."""
    if output.suffix == ".root":
        raise InputError(
            "A batch writes a folder of shards. Give a name that does not end in .root."
        )
    refuse_unfinished(output, overwrite=False)
    sample = claim(output, sample)
    missing = [k for k, name in enumerate(sample.shard_names()) if not (output / name).exists()]
    jobs = [Job(functools.partial(write_shard, sample, k)) for k in missing]
    return Batch.create(output, jobs, None, batch)
