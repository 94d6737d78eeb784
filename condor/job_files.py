"""A job's shell script and its submit description."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from jetsieve.atomic import write_text
from jetsieve.condor.settings import JobSettings
from jetsieve.errors import InputError

SCRIPT = "job.sh"
RUN_ATTRIBUTE = "JetsieveRun"
_ARCHIVE = "environment.tar"
HELD = 5


def link(folder: Path, name: str, target: str | Path) -> str:
    """Give a user's file a name of ours, which a submit file can hold."""
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to(Path(target).absolute())
    return name


def write_script(
    folder: Path, settings: JobSettings, arguments: Sequence[str], first: str = ""
) -> None:
    """Write the script that runs Python with `arguments`, and then with the job's own."""
    in_image = settings.image or settings.rules().image
    python = shlex.quote(settings.python or ("python3" if in_image else sys.executable))
    lines = [
        "#!/bin/sh",
        "set -e",
        first,
        "# A job starts without HOME or PATH, and numba and matplotlib need a place for "
        "their caches.",
        'export HOME="$PWD" PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"',
        f"python={python}",
    ]
    if settings.archive:
        if not Path(settings.archive).is_file():
            raise InputError(f"There is no archive {settings.archive}. Check the path.")
        lines += [
            f"mkdir environment && tar -xf {link(folder, _ARCHIVE, settings.archive)} -C "
            "environment",
            "if [ -x environment/bin/python ]; then python=environment/bin/python",
            'else export PYTHONPATH="$PWD/environment${PYTHONPATH:+:$PYTHONPATH}"; fi',
        ]
    write_text(
        folder / SCRIPT, "\n".join([*lines, f'exec "$python" {shlex.join(arguments)} "$@"', ""])
    )


def submit_commands(
    settings: JobSettings, run: str, inputs: Sequence[str], log: str
) -> dict[str, object]:
    """What all of our jobs ask for. `inputs` and `log` are relative names of our own."""
    site = settings.rules()
    commands: dict[str, object] = {
        "executable": "/bin/sh",
        "transfer_executable": False,
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT",
        "transfer_input_files": ", ".join([SCRIPT, *inputs, *[_ARCHIVE] * bool(settings.archive)]),
        "request_cpus": 1,
        "request_memory": settings.memory,
        "request_disk": 1024 * settings.disk,
        "output": f"{log}.out",
        "error": f"{log}.err",
        "log": f"{log}.log",
        "periodic_remove": f"time() - QDate > {round(3600 * settings.lifetime)}",
        f"MY.{RUN_ATTRIBUTE}": f'"{run}"',
    }
    if settings.gpus:
        commands["request_gpus"] = settings.gpus
    if site.proxy:
        commands["use_x509userproxy"] = True
    if image := settings.image or site.image:
        commands[site.image_command] = (
            f'"{image}"' if site.image_command.startswith("MY.") else image
        )
    return commands | site.commands


def description(commands: Mapping[str, object]) -> str:
    return "".join(f"{name} = {value}\n" for name, value in commands.items()) + "queue\n"
