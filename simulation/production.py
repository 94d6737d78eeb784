"""A sample as independent, seeded shards, made on all cores and resumed where it stopped."""

import json
import multiprocessing
import secrets
import shutil
import zlib
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import awkward as ak
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from jetsieve.atomic import write_text
from jetsieve.errors import InputError, require_extra
from jetsieve.kernels.threads import available_cores
from jetsieve.progress import progress_bar
from jetsieve.settings import Settings, takes_settings
from jetsieve.simulation.detector import Detector
from jetsieve.simulation.nanoaod import read_events, write_events

Process = Literal["ttbar", "hh4b", "dijet", "minbias", "w", "zprime", "qcd"]
_BOOSTED = ("w", "zprime", "qcd")
MANIFEST = "sample.json"


class Sample(Settings):
    """What to simulate. These settings alone decide the events."""

    process: Process
    """The hard collision. minbias has none: it is pile-up alone."""
    events: PositiveInt
    """Number of events."""
    pileup: float | None = Field(None, ge=0, le=200)
    """Mean number of extra collisions in an event: by default 64, and 0 for boosted jets."""
    mass: tuple[Annotated[float, Field(ge=15, le=600)], ...] = Field((), max_length=2)
    """Of zprime, in GeV. LOW,HIGH gives masses spread evenly between the two, to train on."""
    min_pt: float | None = Field(None, ge=100, le=2000)
    """For qcd and zprime: follow the true spectrum above this parton pT in GeV, unweighted.

    By default the events are even in ln pT, and weighted.
    """
    reuse: PositiveInt = 1
    """Use each pile-up collision this often or more. For training: faster, but errors mislead."""
    seed: NonNegativeInt | None = None
    """Samples with different seeds share no collision. Without one, a new one is drawn."""
    shard_events: PositiveInt = 5_000
    """Events in each file. A shard is the unit of parallel work, and what an interruption loses."""
    detector: Detector = Detector()
    """`hl-lhc`, or the settings that docs/simulation.md lists."""

    @model_validator(mode="after")
    def _has_collisions(self) -> Self:
        if self.process == "minbias" and self.pileup == 0:
            raise ValueError("minbias is pile-up alone, so give it a pileup above 0")
        return self

    @model_validator(mode="after")
    def _suits_the_process(self) -> Self:
        if bool(self.mass) != (self.process == "zprime"):
            raise ValueError("zprime needs a mass in GeV, and no other process takes one")
        if len(self.mass) == 2 and self.mass[0] >= self.mass[1]:
            raise ValueError("give a range of masses as LOW,HIGH")
        if self.min_pt is not None and self.process not in ("qcd", "zprime"):
            raise ValueError(f"min_pt is for qcd and zprime, so leave it out for {self.process}")
        return self

    def shard_sizes(self) -> list[int]:
        starts = range(0, self.events, self.shard_events)
        return [min(self.shard_events, self.events - start) for start in starts]

    def shard_names(self) -> list[str]:
        return [f"{self.process}_{shard:05d}.root" for shard in range(len(self.shard_sizes()))]


@takes_settings(Sample)
def simulate(
    process: Process,
    output: str | Path,
    *,
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> list[Path]:
    """Make a sample with Pythia 8 and a parametric detector. It needs the `simulate` extra.

    Args:
        process: `ttbar`, `hh4b`, `dijet`, `minbias`, `w`, `zprime` or `qcd`.
        output: A folder of shards or, if it ends in `.root`, one file that they are joined into.
            Shards that an interrupted call finished are kept.
        workers: The number of processes. By default, one for each core.
        progress: Show a progress bar.

    Returns:
        The files.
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
    with progress_bar(f"Simulating {process}", sample.events, progress, "events") as advance:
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
    assert sample.seed is not None
    count = sample.shard_sizes()[shard]
    # Two masses with one seed would otherwise share their random numbers.
    kind = " ".join([sample.process, *map(str, sample.mass)])
    rng = np.random.default_rng([zlib.crc32(kind.encode()), shard, sample.seed])
    events = _events(sample, count, rng)
    events["run"] = np.ones(count, np.uint32)
    events["luminosityBlock"] = np.full(count, shard + 1, np.uint32)
    events["event"] = np.arange(count, dtype=np.uint64) + shard * sample.shard_events + 1
    write_events(folder / sample.shard_names()[shard], [events], sample.model_dump_json())
    return count


def _events(sample: Sample, count: int, rng: np.random.Generator) -> ak.Array:
    from jetsieve.simulation import boosted_processes
    from jetsieve.simulation.boosted_events import boosted_events
    from jetsieve.simulation.pileup_events import pileup_events

    if sample.process not in _BOOSTED:
        pileup = 64.0 if sample.pileup is None else sample.pileup
        return pileup_events(sample.process, count, pileup, sample.reuse, sample.detector, rng)
    if sample.process == "qcd":
        collisions = boosted_processes.qcd(count, sample.min_pt, rng)
    elif sample.process == "zprime":
        collisions = boosted_processes.z_prime(count, sample.mass, sample.min_pt, rng)
    else:
        collisions = boosted_processes.w(count, rng)
    return boosted_events(collisions, sample.pileup or 0.0, sample.reuse, sample.detector, rng)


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
