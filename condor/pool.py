"""HTCondor's command-line tools, on whichever schedds hold a run's jobs."""

import json
import re
import secrets
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError, JetsieveError

RUN_ATTRIBUTE, NAME_ATTRIBUTE = "JetsieveRun", "JetsieveJob"
RUNNING, REMOVED, COMPLETED, HELD = 2, 3, 4, 5
_SPOOLING_INPUT = 16
"""The code of the hold in which a job waits for its own submission to end."""
_ATTRIBUTES = (
    f"GlobalJobId,JobStatus,JobUniverse,HoldReason,HoldReasonCode,DAGNodeName,{NAME_ATTRIBUTE}"
)
Ad = dict[str, Any]


def call(*command: str, cwd: Path | None = None, check: bool = True) -> str:
    """Run a tool, and return what it prints."""
    if shutil.which(command[0]) is None:
        raise InputError(
            f"{command[0]} was not found. Run this on a machine that can submit to HTCondor."
        )
    # At the LPC the tools are scripts without a #! line, which only a shell can start.
    done = subprocess.run(
        ["/bin/sh", "-c", '"$@"', "sh", *command],
        cwd=cwd,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if check and done.returncode:
        raise JetsieveError(
            f"{command[0]} failed: {' '.join((done.stderr or done.stdout).split())}"
        )
    return done.stdout


def is_held(job: Ad) -> bool:
    return bool(job["JobStatus"] == HELD and job.get("HoldReasonCode") != _SPOOLING_INPUT)


def has_ended(job: Ad) -> bool:
    return job["JobStatus"] in (REMOVED, COMPLETED)


@dataclass
class Queue:
    """The jobs of one run. A site may send each submission to another schedd."""

    run: int = field(default_factory=lambda: secrets.randbits(62))
    """A number, so that no wrapper script has quotes to lose."""
    schedds: list[str] = field(default_factory=list)

    @property
    def _constraint(self) -> tuple[str, str]:
        return "-constraint", f"{RUN_ATTRIBUTE}=={self.run}"

    def _places(self) -> list[tuple[str, ...]]:
        return [("-name", schedd) for schedd in self.schedds] or [()]

    def _ads(self, *position: str, check: bool = True) -> list[Ad]:
        text = call(
            "condor_q",
            *position,
            *self._constraint,
            "-json",
            "-attributes",
            _ATTRIBUTES,
            check=check,
        )
        # Wrappers add lines of their own, and print a list for each schedd.
        return [json.loads(ad) for ad in re.findall(r"^\{$.*?^\}", text, re.MULTILINE | re.DOTALL)]

    def submit(self, *command: str, cwd: Path) -> None:
        """Run a command that submits jobs of this run, and note where they went."""
        found = re.findall(r"submit jobs to (\S+)", call(*command, cwd=cwd))
        for position in ((), ("-global",)):
            # Any one schedd of a large pool may be down.
            found = found or [
                x["GlobalJobId"].partition("#")[0] for x in self._ads(*position, check=False)
            ]
        self.schedds = list(dict.fromkeys([*self.schedds, *found]))

    def jobs(self) -> list[Ad]:
        """Return the jobs in the queue. A spooled one stays there when it has ended."""
        return [job for position in self._places() for job in self._ads(*position)]

    def fetch_output(self, folder: Path) -> None:
        """Bring the logs of spooled jobs that have ended back to where they were submitted."""
        for position in self._places():
            call("condor_transfer_data", *position, *self._constraint, cwd=folder, check=False)

    def remove(self) -> None:
        """Remove the jobs, and wait a little for HTCondor to let go of them."""
        for _ in range(60):
            for position in self._places():
                # It fails when nothing matches, which is what we are waiting for.
                call("condor_rm", *position, *self._constraint, check=False)
            if not self.jobs():
                return
            time.sleep(0.5)
