"""Jobs and a final step under a DAG, so that the user can log out."""

import json
import shlex
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from jetsieve.atomic import write_text
from jetsieve.condor import pool
from jetsieve.condor.job_files import (
    HELD,
    RUN_ATTRIBUTE,
    SCRIPT,
    description,
    link,
    submit_commands,
    write_script,
)
from jetsieve.condor.settings import BatchSettings
from jetsieve.errors import InputError, JetsieveError
from jetsieve.execution.pickling import from_bytes, naming_missing_modules, to_bytes

FOLDER = "condor"
FINAL = "final"
_STATE, _DAG, _DONE = "batch.json", "run.dag", "done"
_RUNNING, _SCHEDULER_UNIVERSE = 2, 7
_SECONDS_HELD = 600
"""A held job would stall the DAG for ever, so after this it is removed, and tried again."""


class Job(NamedTuple):
    work: Callable[[Path], object]
    """Writes its output into the folder given."""
    inputs: Mapping[str, str] = {}
    """Files to send with it, by the names that they get there."""


class Status(NamedTuple):
    name: str
    state: str
    """done, running, waiting, held or failed."""
    reason: str = ""


@dataclass
class Batch:
    folder: Path
    run: str
    settings: BatchSettings
    jobs: dict[str, dict[str, Any]]
    """Each job's memory and input files."""

    @classmethod
    def create(
        cls,
        output: Path,
        jobs: Sequence[Job],
        final: Callable[[Path, list[Path]], object],
        settings: BatchSettings,
    ) -> "Batch":
        """Write all that the jobs need into `output`/condor, in place of any earlier batch.

        `final` takes `output` and the jobs' folders, on this machine.
        """
        folder = output.absolute() / FOLDER
        if any(mark in str(folder) for mark in ("$(", "\n", "\r")):
            raise InputError(
                "HTCondor cannot work in a folder whose path has '$(' or a line break. Choose "
                "another for the output."
            )
        earlier = _batch_in(output)
        output.mkdir(parents=True, exist_ok=True)
        # Written aside first, so that a job that cannot be written leaves nothing behind.
        with tempfile.TemporaryDirectory(prefix=f".{FOLDER}-", dir=output) as scratch:
            batch = cls(Path(scratch), uuid.uuid4().hex, settings, {})
            batch._write_jobs(jobs, final)
            batch.write_dag()
            if earlier:
                earlier._remove_files()
            (folder / "logs").mkdir(parents=True, exist_ok=True)
            # The state goes first, since it marks the folder as ours.
            (batch.folder / _STATE).replace(folder / _STATE)
            for path in list(batch.folder.iterdir()):
                path.replace(folder / path.name)
        batch.folder = folder
        return batch

    def _write_jobs(self, jobs: Sequence[Job], final: Callable[[Path, list[Path]], object]) -> None:
        folder = self.folder
        write_script(folder, self.settings, ["-m", "jetsieve", "condor", "work"], 'mkdir -p "$1"')
        write_text(
            folder / f"{FINAL}.sh",
            f"exec {shlex.quote(sys.executable)} -m jetsieve condor work {FINAL}\n",
        )
        for number, job in enumerate(jobs):
            name = f"job{number:05d}"
            _pack(folder / f"{name}.work", job.work)
            self.jobs[name] = {
                "memory": self.settings.memory,
                "inputs": [link(folder, *x) for x in job.inputs.items()],
            }
        parts = list(self.jobs)
        _pack(
            folder / f"{FINAL}.work",
            lambda own: final(own.absolute().parents[1], [own.with_name(x) for x in parts]),
        )

    def _remove_files(self) -> None:
        """Remove what the jobs and DAGMan read and wrote. Anything else may be the user's."""
        files = list(self.folder.glob(f"{_DAG}*"))
        for name in (*self.jobs, FINAL):
            if (self.folder / name).is_dir():
                shutil.rmtree(self.folder / name)
            files += [self.folder / f"{name}.{kind}" for kind in ("work", "sub")]
            files += [self.folder / "logs" / f"{name}.{kind}" for kind in ("out", "err", "log")]
        files += [self.folder / name for job in self.jobs.values() for name in job["inputs"]]
        for path in files:
            path.unlink(missing_ok=True)

    @classmethod
    def load(cls, output: Path) -> "Batch":
        """The batch that `create` wrote for `output`."""
        folder = output.absolute() / FOLDER
        try:
            state = json.loads((folder / _STATE).read_text(encoding="utf-8"))
            run, settings, jobs = state["run"], state["settings"], state["jobs"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{output} holds no batch. Give the folder of 'jetsieve condor submit'."
            ) from None
        return cls(folder, run, BatchSettings(**settings), jobs)

    def _is_done(self, name: str) -> bool:
        return (self.folder / name / _DONE).exists()

    def write_dag(self) -> None:
        """Write the submit files and the DAG for what is not done."""
        state = {"run": self.run, "settings": self.settings.model_dump(), "jobs": self.jobs}
        write_text(self.folder / _STATE, json.dumps(state))
        logs = [self.folder / "logs" / f"{name}.log" for name in (*self.jobs, FINAL)]
        for old in (*self.folder.glob(f"{_DAG}*"), *logs):
            old.unlink(missing_ok=True)
        left = [name for name in self.jobs if not self._is_done(name)]
        lines = []
        for name in left:
            inputs = [f"{name}.work", *self.jobs[name]["inputs"]]
            commands = submit_commands(self.settings, self.run, inputs, f"logs/{name}")
            held_long = f"JobStatus == {HELD} && time() - EnteredCurrentStatus > {_SECONDS_HELD}"
            commands |= {
                "arguments": f"{SCRIPT} {name}",
                "transfer_output_files": name,
                "request_memory": self.jobs[name]["memory"],
            }
            commands["periodic_remove"] = f"{commands['periodic_remove']} || ({held_long})"
            write_text(self.folder / f"{name}.sub", description(commands))
            lines += [
                f"JOB {name} {name}.sub",
                f"RETRY {name} {self.settings.job_retries}",
                f"PARENT {name} CHILD last",
            ]
        final = {
            "universe": "local",
            "executable": "/bin/sh",
            "arguments": f"{FINAL}.sh",
            "getenv": "HOME, PATH, PYTHONPATH, LD_LIBRARY_PATH",
        }
        final |= {kind: f"logs/{FINAL}.{kind[:3]}" for kind in ("output", "error", "log")}
        write_text(
            self.folder / f"{FINAL}.sub",
            description(final | {f"MY.{RUN_ATTRIBUTE}": f'"{self.run}"'}),
        )
        write_text(self.folder / _DAG, "\n".join([f"JOB last {FINAL}.sub", *lines, ""]))

    def submit(self) -> None:
        tag = f'MY.{RUN_ATTRIBUTE} = "{self.run}"'
        pool.call(
            "condor_submit_dag", "-batch-name", "jetsieve", "-append", tag, _DAG, cwd=self.folder
        )

    def status(self) -> list[Status]:
        """Each job's state, and last the final step's."""
        queue = pool.queued(self.run)
        managed = any(job["JobUniverse"] == _SCHEDULER_UNIVERSE for job in queue)
        nodes = {
            FINAL if job.get("DAGNodeName") == "last" else job.get("DAGNodeName"): job
            for job in queue
        }
        found = []
        for name in (*self.jobs, FINAL):
            logs, job = self.folder / "logs" / name, nodes.get(name)
            if job and job["JobStatus"] == HELD:
                found.append(Status(name, "held", f"{job.get('HoldReason')} ({logs}.log)"))
            elif job:
                found.append(Status(name, "running" if job["JobStatus"] == _RUNNING else "waiting"))
            elif self._is_done(name):
                found.append(Status(name, "done"))
            elif managed and pool.endings(logs) <= (
                0 if name == FINAL else self.settings.job_retries
            ):
                found.append(Status(name, "waiting"))
            else:
                found.append(Status(name, "failed", f"{pool.why_it_ended(logs)} ({logs}.err)"))
        return found

    def wait(self) -> list[Status]:
        """Return once nothing can change any more.

        `condor_wait` would call a failed DAG a success.
        """
        began = time.monotonic()
        while is_moving(states := self.status()):
            time.sleep(min(1 + (time.monotonic() - began) / 30, 30))
        # DAGMan outlives the last step by a moment, and is stuck for good if its folder then goes.
        deadline = time.monotonic() + 60
        while states[-1].state == "done" and pool.queued(self.run) and time.monotonic() < deadline:
            time.sleep(0.5)
        return states

    def resubmit(self) -> list[str]:
        """Submit again what is not done, with twice the memory where that was lacking."""
        states = self.status()
        if is_moving(states):
            raise InputError(
                "Jobs are still waiting or running. Let them end, or cancel them first."
            )
        for name, state, reason in states[:-1]:
            if state != "done" and pool.lacked_memory(reason.rpartition(" (")[0]):
                self.jobs[name]["memory"] *= 2
        again = [name for name, state, _ in states if state != "done"]
        if again:
            self.cancel()
            self.write_dag()
            self.submit()
        return again

    def cancel(self) -> None:
        pool.remove(self.run)


def _batch_in(output: Path) -> Batch | None:
    """The earlier batch, if there is one. Anything else in its place is refused."""
    folder = output / FOLDER
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return None
    try:
        return Batch.load(output)
    except InputError:
        raise InputError(
            f"{folder} is not from 'jetsieve condor submit', which needs that name. Rename it, or "
            "use another folder for the output."
        ) from None


def refuse_unfinished(output: Path, overwrite: bool) -> None:
    """A folder has one batch. One that is replaced has its jobs removed first."""
    earlier = _batch_in(output)
    if earlier is None:
        return
    if not overwrite:
        raise InputError(
            f"{output} holds a batch already. Use 'jetsieve condor status' or 'resubmit', or "
            "--overwrite."
        )
    earlier.cancel()


def is_moving(states: Sequence[Status]) -> bool:
    *jobs, final = (status.state for status in states)
    active = ("waiting", "running")
    return any(state in active for state in jobs) or (
        final in active and all(state == "done" for state in jobs)
    )


def _pack(path: Path, work: Callable[[Path], object]) -> None:
    """A job's work is a pickle, for our own jobs alone.

    Its first line is the version that wrote it.
    """
    path.write_bytes(f"{version('jetsieve')}\n".encode() + to_bytes(work))


def work(name: str) -> None:
    """Do one job's work, in the folder that HTCondor started it in."""
    written_by, _, payload = Path(f"{name}.work").read_bytes().partition(b"\n")
    if written_by.decode() != version("jetsieve"):
        raise JetsieveError(
            f"This job was submitted by jetsieve {written_by.decode()}, and runs "
            f"{version('jetsieve')}. Install the same version on both."
        )
    Path(name).mkdir(exist_ok=True)
    with naming_missing_modules("This job"):
        from_bytes(payload, "This job")(Path(name))
    (Path(name) / _DONE).touch()
