"""A job's shell script and its submit description."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from jetsieve.atomic import write_text
from jetsieve.condor.environment import pack_environment
from jetsieve.condor.pool import RUN_ATTRIBUTE
from jetsieve.condor.proxy import PROXY
from jetsieve.condor.settings import JobSettings
from jetsieve.errors import InputError

SCRIPT, ARCHIVE = "job.sh", "environment.tar"
S = TypeVar("S", bound=JobSettings)


def link(folder: Path, name: str, target: str | Path) -> str:
    """Give a user's file a name of ours, which a submit file can hold."""
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to(Path(target).absolute())
    return name


def write_script(folder: Path, settings: S, arguments: Sequence[str], first: str = "") -> S:
    """Write the script that runs Python with `arguments`, and then with the job's own.

    Returns:
        The settings, with room on the disk for any environment that was packed.
    """
    site = settings.rules()
    is_elsewhere = bool(settings.image or site.image or not site.shared_files)
    python = settings.python or ("python3" if is_elsewhere else sys.executable)
    lines = [
        "#!/bin/sh",
        "set -e",
        first,
        "# A job starts without HOME or PATH, and numba and matplotlib need a place for their "
        "caches.",
        'export HOME="$PWD" PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"',
        f"python={shlex.quote(python)}",
    ]
    if python == sys.executable:
        # An LCG view's interpreter finds its libraries and packages through these.
        names = (name for name in ("LD_LIBRARY_PATH", "PYTHONPATH") if os.environ.get(name))
        lines += [f"export {name}={shlex.quote(os.environ[name])}" for name in names]
    if settings.ship_environment:
        size = pack_environment(folder / ARCHIVE, with_gpu_libraries=settings.gpus > 0)
        if "disk" not in settings.model_fields_set:
            settings = settings.model_copy(update={"disk": settings.disk + 3 * size // 2})
    elif settings.archive:
        if not Path(settings.archive).is_file():
            raise InputError(f"There is no archive {settings.archive}. Check the path.")
        link(folder, ARCHIVE, settings.archive)
    if settings.archive or settings.ship_environment:
        lines += [
            f"mkdir environment && tar -xf {ARCHIVE} -C environment",
            "if [ -x environment/bin/python ]; then python=environment/bin/python",
            'else export PYTHONPATH="$PWD/environment${PYTHONPATH:+:$PYTHONPATH}"; fi',
        ]
    if settings.ship_environment:
        own = "{}.{}".format(*sys.version_info)
        lines += [
            """found=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')""",
            f'if [ "$found" != {own} ]; then',
            f'  echo "The job has Python $found, and the packages that were shipped are for {own}. '
            'Submit from the same image, or from a conda environment." >&2',
            "  exit 1",
            "fi",
        ]
    lines.append(f'exec "$python" {shlex.join(arguments)} "$@"')
    write_text(folder / SCRIPT, "\n".join([*lines, ""]))
    return settings


def submit_commands(
    settings: JobSettings, run: int, inputs: Sequence[str], log: str
) -> dict[str, object]:
    """What all of our jobs ask for. `inputs` and `log` are relative names of our own."""
    site = settings.rules()
    sent = [SCRIPT, *inputs]
    if settings.archive or settings.ship_environment:
        sent.append(ARCHIVE)
    commands: dict[str, object] = {
        "executable": "/bin/sh",
        "transfer_executable": False,
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT",
        "transfer_input_files": ", ".join(sent),
        "request_cpus": 1,
        "request_memory": settings.memory,
        "request_disk": 1024 * settings.disk,
        "output": f"{log}.out",
        "error": f"{log}.err",
        "log": f"{log}.log",
        "periodic_remove": f"time() - QDate > {round(3600 * settings.lifetime)}",
        f"MY.{RUN_ATTRIBUTE}": run,
    }
    if settings.gpus:
        commands["request_gpus"] = settings.gpus
    if site.proxy:
        commands["x509userproxy"] = PROXY
    if image := settings.image or site.image:
        is_attribute = site.image_command.startswith("MY.")
        commands[site.image_command] = f'"{image}"' if is_attribute else image
    return commands | site.commands


def description(commands: Mapping[str, object], queue: str = "") -> str:
    lines = [f"{name} = {value}" for name, value in commands.items()]
    return "\n".join([*lines, f"queue {queue}".strip(), ""])
