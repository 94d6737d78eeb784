"""HTCondor's command-line tools, and what its logs say."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from jetsieve.condor.job_files import RUN_ATTRIBUTE
from jetsieve.errors import InputError, JetsieveError

_ATTRIBUTES = "ClusterId,JobStatus,JobUniverse,HoldReason,DAGNodeName"
_REMOVED, _COMPLETED = 3, 4


def call(*command: str, cwd: Path | None = None, check: bool = True) -> str:
    """Run a tool without a shell."""
    if shutil.which(command[0]) is None:
        raise InputError(
            f"{command[0]} was not found. Run this on a machine that can submit to HTCondor."
        )
    done = subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, errors="replace", check=False
    )
    if check and done.returncode:
        raise JetsieveError(
            f"{command[0]} failed: {' '.join((done.stderr or done.stdout).split())}"
        )
    return done.stdout


def _constraint(run: str) -> tuple[str, str]:
    return "-constraint", f'{RUN_ATTRIBUTE} == "{run}"'


def queued(run: str) -> list[dict[str, Any]]:
    """The run's jobs that have not ended."""
    jobs = json.loads(
        call("condor_q", *_constraint(run), "-json", "-attributes", _ATTRIBUTES).strip() or "[]"
    )
    return [job for job in jobs if job["JobStatus"] not in (_REMOVED, _COMPLETED)]


def remove(run: str) -> None:
    """Remove the run's jobs, and wait a little for HTCondor to let go of them."""
    for _ in range(60):
        # It fails when nothing matches, which is what we are waiting for.
        call("condor_rm", *_constraint(run), check=False)
        if not call("condor_q", *_constraint(run), "-af", "ClusterId").strip():
            return
        time.sleep(0.5)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def endings(stem: Path) -> int:
    """How often the job with these logs has ended or been removed."""
    return len(re.findall(r"^00[59] \(", _read(stem.with_suffix(".log")), re.MULTILINE))


def why_it_ended(stem: Path) -> str:
    """Why HTCondor held or removed the job's last try, or else that try's last words."""
    log = re.split(r"^000 \(", _read(stem.with_suffix(".log")), flags=re.MULTILINE)[-1]
    events = dict(re.findall(r"^(005|009|012) \(.*\n\s*(.*)", log, re.MULTILINE))
    if reason := events.get("012") or events.get("009"):
        return f"{'held' if '012' in events else 'removed'}: {reason}"
    last = _read(stem.with_suffix(".err")).strip().rpartition("\n")[2]
    return (
        f"{events['005'].partition(') ')[2]}: {last}".rstrip(": ")
        if "005" in events
        else "it did not run"
    )


def lacked_memory(reason: str) -> bool:
    """Sites hold such jobs under many codes, but they all name it. The kernel's killer sends 9."""
    return bool(re.search(r"memory|signal 9\b", reason, re.IGNORECASE))
