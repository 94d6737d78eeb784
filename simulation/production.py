"""A sample as independent, seeded shards, made on all cores and resumed where it stopped."""

import json
import multiprocessing
import secrets
import shutil
import zlib
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from jetsieve.atomic import write_text
from jetsieve.errors import InputError, require_extra
from jetsieve.kernels.threads import available_cores
from jetsieve.progress import progress_bar
from jetsieve.settings import Settings
from jetsieve.simulation.detector import Detector
from jetsieve.simulation.nanoaod import read_events, write_events

Process = Literal["ttbar", "hh4b", "dijet", "minbias", "w", "qcd"]
_BOOSTED = ("w", "qcd")
MANIFEST = "sample.json"


class Sample(Settings):
    """What to simulate. These settings alone decide the events."""

    process: Process
    """The hard collision. minbias has none: it is pile-up alone."""
    events: PositiveInt
    """Number of events."""
    pileup: float | None = Field(None, ge=0, le=200)
    """Mean number of extra collisions in an event: by default 64, and 0 for w and qcd."""
    reuse: PositiveInt = 1
    """Use each pile-up collision this often or more. For training: faster, but errors mislead."""
    seed: NonNegativeInt | None = None
    """Samples with different seeds share no collision. Without one, a new one is drawn."""
    shard_events: PositiveInt = 5_000
    """Events in each file. A shard is the unit of parallel work, and what an interruption loses."""
    detector: Detector = Detector()

    @model_validator(mode="after")
    def _has_collisions(self) -> Self:
        if self.process == "minbias" and self.pileup == 0:
            raise ValueError("minbias is pile-up alone, so give it a pileup above 0")
        return self

    def shard_sizes(self) -> list[int]:
        starts = range(0, self.events, self.shard_events)
        return [min(self.shard_events, self.events - start) for start in starts]

    def shard_names(self) -> list[str]:
        return [f"{self.process}_{shard:05d}.root" for shard in range(len(self.shard_sizes()))]


def simulate(
    process: Process,
    output: str | Path,
    *,
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> list[Path]:
    """Simulate a `Sample` and return its files.

    `output` is a folder of shards or, if it ends in `.root`, one file that they are joined into.
    Shards that an interrupted call finished are kept.
    """
    require_extra("simulate", "pythia8mc", "fastjet")
    output = Path(output)
    single = output.suffix == ".root"
    if single and output.exists():
        raise InputError(f"{output} exists already. Remove it, or choose another name.")
    folder = output.with_suffix(".shards") if single else output
    sample = claim(folder, Sample(process=process, **settings))
    sizes = sample.shard_sizes()
    paths = [folder / name for name in sample.shard_names()]
    missing = [shard for shard, path in enumerate(paths) if not path.exists()]

    workers = min(workers or available_cores(), len(missing))
    with progress_bar(f"Simulating {process}", sample.events, progress) as advance:
        advance(sample.events - sum(sizes[shard] for shard in missing))
        if workers <= 1:
            for shard in missing:
                advance(write_shard(sample, shard, folder))
        else:
            pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
            try:
                for job in as_completed(
                    [pool.submit(write_shard, sample, i, folder) for i in missing]
                ):
                    advance(job.result())
            finally:
                pool.shutdown(cancel_futures=True)
    if not single:
        return paths
    write_events(output, map(read_events, paths), sample.model_dump_json())
    shutil.rmtree(folder)
    return [output]


def write_shard(sample: Sample, shard: int, folder: Path) -> int:
    """Simulate one shard into `folder` and return its number of events."""
    from jetsieve.simulation.boosted_events import boosted_events
    from jetsieve.simulation.pileup_events import pileup_events

    assert sample.seed is not None
    count = sample.shard_sizes()[shard]
    rng = np.random.default_rng([zlib.crc32(sample.process.encode()), shard, sample.seed])
    make, usual = (boosted_events, 0.0) if sample.process in _BOOSTED else (pileup_events, 64.0)
    pileup = usual if sample.pileup is None else sample.pileup
    events = make(sample.process, count, pileup, sample.reuse, sample.detector, rng)
    events["run"] = np.ones(count, np.uint32)
    events["luminosityBlock"] = np.full(count, shard + 1, np.uint32)
    events["event"] = np.arange(count, dtype=np.uint64) + shard * sample.shard_events + 1
    write_events(folder / sample.shard_names()[shard], [events], sample.model_dump_json())
    return count


def claim(folder: Path, sample: Sample) -> Sample:
    """Record the sample in `folder`, or check that it is the one already begun there."""
    manifest = folder / MANIFEST
    if not manifest.exists():
        if folder.is_file() or any(folder.glob("*.root")):
            raise InputError(f"{folder} holds other data. Choose a new or empty folder.")
        if sample.seed is None:
            sample = sample.model_copy(update={"seed": secrets.randbits(48)})
        write_text(manifest, sample.model_dump_json(indent=2))
        return sample
    begun = Sample(**json.loads(manifest.read_text(encoding="utf-8")))
    if sample.seed is None:
        sample = sample.model_copy(update={"seed": begun.seed})
    changed = [name for name, value in sample if value != getattr(begun, name)]
    if changed:
        raise InputError(
            f"{folder} holds a sample with a different {' and '.join(changed)} (see {MANIFEST}). "
            "Repeat those settings to finish it, or choose another folder."
        )
    return sample
