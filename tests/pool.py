"""A real pool. JETSIEVE_TEST_POOL names a program that runs a command as a user of it."""

import os
import subprocess
import time
from pathlib import Path

import pytest

ENTER = os.environ.get("JETSIEVE_TEST_POOL")
needs_a_pool = pytest.mark.skipif(
    not ENTER, reason="no HTCondor pool: see .ci/pool, and set JETSIEVE_TEST_POOL"
)
QUICK = "--chunk-size", 250, "--no-figures", "--device", "cpu"
WORKERS = "--executor", "condor", "--host", "127.0.0.1", "--workers", 2


def condor(*command):
    return subprocess.run(
        [ENTER, *command], capture_output=True, text=True, cwd="/", check=False
    ).stdout.strip()


def start(folder, *arguments, environment=()):
    command = [ENTER, *environment, "python", "-m", "jetsieve", *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process, code=0):
    try:
        output = process.communicate(timeout=180)[0]
    finally:
        process.terminate()
    assert process.returncode == code, output
    assert "Traceback" not in output
    return output


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return found


def gate(folder, action):
    """A selection that does `action` in the chunk at entry 500, until the file `open` exists."""
    (folder / "gate.py").write_text(
        f"import os, pathlib, time\nhere = pathlib.Path({str(folder)!r})\ndef ad(): return "
        "open(os.environ['_CONDOR_JOB_AD']).read()\ndef select_events(events):\n    if "
        "events.metadata['entrystart'] == 500 and not (here / 'open').exists():\n        (here / "
        f"'reached').write_text(os.environ['_CONDOR_JOB_AD'])\n        {action}\n    return "
        "events.event > 0\n"
    )
    return "--selection", "gate.py"


def job_at_gate(folder):
    ad = Path(
        until(lambda: (folder / "reached").exists() and (folder / "reached").read_text())
    ).read_text()
    (folder / "reached").unlink()
    return next(line.split()[-1] for line in ad.splitlines() if line.startswith("ClusterId "))
