"""How a run is carried out. None of this changes what a chunk adds."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from jetsieve.settings import Settings

USUAL_CHUNK_SIZE = 10_000


class PlanSettings(Settings):
    chunk_size: PositiveInt | None = None
    """Most entries read at once.

    By default a chunk has 10,000, and a worker reads as many together as suit its device.
    """
    luminosity: PositiveFloat | None = None
    """In 1/fb. Datasets with a cross-section are scaled to it; without it they are in pb."""
    max_files: PositiveInt | None = None
    """For a trial: open only this many files of each dataset."""
    max_chunks: PositiveInt | None = None
    """For a trial: read only this many chunks of each dataset."""
    retries: NonNegativeInt = 3
    """Further tries of a failed read, each after twice the wait of the last."""
    timeout: PositiveFloat = 30.0
    """Seconds for which a server may send nothing, before a read counts as failed."""
    skip_bad_files: bool = False
    """Finish without what cannot be read, and mark the result as incomplete."""
    overwrite: bool = False
    """Replace what the output folder holds."""

    @property
    def entries_in_a_chunk(self) -> int:
        return self.chunk_size or USUAL_CHUNK_SIZE


class RunSettings(PlanSettings):
    executor: Literal["local", "dask", "condor"] = "local"
    """local is this machine, with Dask for more than one worker; condor runs workers as jobs."""
    workers: PositiveInt | None = None
    """Worker processes or jobs.

    By default 10 jobs, or all cores for a large input on the command line.
    """
    scheduler: str | None = None
    """The address of a running Dask scheduler."""
    host: str | None = None
    """Where a scheduler that jetsieve starts listens."""
