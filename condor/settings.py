"""What a job asks of the pool, and where its Python comes from."""

import re
from pathlib import Path
from typing import Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from jetsieve.errors import InputError
from jetsieve.settings import Settings, read_mapping

_SITES = Path(__file__).parent / "sites"


def _plain_image(image: str | None) -> str | None:
    if image and not re.fullmatch(r"[\w.:/@+=-]+", image):
        raise ValueError(
            "HTCondor takes no spaces, quotes or $ in an image's name; link it to a plain one"
        )
    return image


class Site(Settings):
    """A pool's rules, as data."""

    image: str | None = None
    image_command: str = "container_image"
    """The submit command that names the image."""
    spool: bool = False
    """Dask workers are submitted with -spool."""
    proxy: bool = False
    """Jobs get the user's X.509 proxy."""
    ports: tuple[int, int] | None = None
    """The range of ports that the firewall leaves open."""
    scheduler_ports: tuple[int, int] | None = None
    """Those on the submit machine, if they are others."""
    shared_files: bool = True
    """Jobs see the submit machine's files."""
    commands: dict[str, str] = {}  # noqa: RUF012
    """Further submit commands, as HTCondor spells them."""
    worker_commands: dict[str, str] = {}  # noqa: RUF012
    """Those for Dask workers alone."""

    _image = field_validator("image")(_plain_image)


class JobSettings(Settings):
    site: str = "generic"
    """generic, lxplus, lpc, or a YAML file with a pool's rules."""
    python: str | None = None
    """The interpreter that jobs run: by default this one, or python3 in an image."""
    image: str | None = None
    """A container image for the jobs."""
    archive: str | None = None
    """A tar file of a Python environment, or of packages for --python, to send with each job."""
    ship_environment: bool = False
    """Pack this Python's packages, jetsieve among them, and send them with each job."""
    memory: PositiveInt = 2000
    """MB for each job."""
    disk: PositiveInt = 2000
    """MB for each job."""
    gpus: NonNegativeInt = 0
    """Cards for each job."""
    lifetime: PositiveFloat = 24.0
    """Hours after which HTCondor removes a job, whatever became of its run."""

    _image = field_validator("image")(_plain_image)

    @model_validator(mode="after")
    def _has_one_archive(self) -> Self:
        if self.archive and self.ship_environment:
            raise ValueError("--ship-environment packs an archive of its own. Leave out --archive.")
        return self

    def rules(self) -> Site:
        known = sorted(path.stem for path in _SITES.iterdir())
        path = _SITES / f"{self.site}.yaml" if self.site in known else Path(self.site)
        if not path.is_file():
            raise InputError(
                f"There is no site {self.site}. Give a YAML file, or one of {', '.join(known)}."
            )
        return Site(**read_mapping(path))


class BatchSettings(JobSettings):
    job_entries: PositiveInt = 5_000_000
    """Most entries in one job."""
    job_retries: NonNegativeInt = 2
    """Further tries of a job that fails."""
    transfer_inputs: bool = False
    """Send local input files with the jobs, for a pool without a shared file system."""
    dry_run: bool = False
    """Only write the files. 'jetsieve condor resubmit' submits them."""
