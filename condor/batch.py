"""Jobs and a final step under a DAG, so that the user can log out."""

import functools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from jetsieve.atomic import write_text
from jetsieve.condor import logs
from jetsieve.condor.collecting import COLLECT, FINISHED, collecting_script
from jetsieve.condor.job_files import SCRIPT, description, link, submit_commands, write_script
from jetsieve.condor.pool import HELD, RUN_ATTRIBUTE, RUNNING, Ad, Queue, has_ended, is_held
from jetsieve.condor.proxy import PROXY, copy_proxy
from jetsieve.condor.settings import BatchSettings
from jetsieve.errors import InputError, JetsieveError
from jetsieve.execution.pickling import from_bytes, naming_missing_modules, to_bytes

FOLDER = "condor"
FINAL = "final"
_STATE, _DAG, _DONE = "batch.json", "run.dag", "done"
_LAST_NODE = "last"
"""FINAL is a word of DAGMan's own."""
_SCHEDULER_UNIVERSE = 7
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


class Final(NamedTuple):
    """A job that gets the others' folders. Without one, their own files are the batch's output."""

    work: Callable[[list[Path], Path], object]
    """Takes those folders, and writes the batch's output into the other."""
    inputs: Sequence[str] = ()
    """Further files of the batch's folder that it needs."""
    replaces: Sequence[str] = ()
    """Files of the output folder that go when the new ones are ready."""


@dataclass
class Batch:
    folder: Path
    queue: Queue
    settings: BatchSettings
    jobs: dict[str, dict[str, Any]]
    """Each job's memory and input files."""
    final: dict[str, Any] | None = None
    """The same for the final job, if there is one."""

    @classmethod
    def create(
        cls, output: Path, jobs: Sequence[Job], final: Final | None, settings: BatchSettings
    ) -> "Batch":
        """Write all that the jobs need into `output`/condor, in place of any earlier batch."""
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
            batch = cls(Path(scratch), Queue(), settings, {})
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

    def _write_jobs(self, jobs: Sequence[Job], final: Final | None) -> None:
        folder, arguments = self.folder, ["-m", "jetsieve", "condor", "work"]
        for number, job in enumerate(jobs):
            name = f"job{number:05d}"
            _pack(folder / f"{name}.work", job.work)
            self.jobs[name] = {
                "memory": self.settings.memory,
                "inputs": [link(folder, *x) for x in job.inputs.items()],
            }
        if final:
            _pack(
                folder / f"{FINAL}.work", functools.partial(final.work, list(map(Path, self.jobs)))
            )
            self.final = {"memory": self.settings.memory, "inputs": [*self.jobs, *final.inputs]}
        self.settings = write_script(folder, self.settings, arguments, 'mkdir -p "$1"')
        script = collecting_script(
            FINAL if final else "job[0-9]*/", final.replaces if final else ()
        )
        write_text(folder / COLLECT, script)

    @property
    def _nodes(self) -> dict[str, dict[str, Any]]:
        """All that run as jobs."""
        return self.jobs | {FINAL: self.final} if self.final else self.jobs

    def _remove_files(self) -> None:
        """Remove what the jobs and DAGMan read and wrote. Anything else may be the user's."""
        files = [
            *self.folder.glob(f"{_DAG}*"),
            *self.folder.glob(f"{FINISHED}*"),
            self.folder / PROXY,
        ]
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
            settings, jobs = state["settings"], state["jobs"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{output} holds no batch. Give the folder of 'jetsieve condor submit'."
            ) from None
        if "queue" not in state:
            raise InputError(
                f"{folder} is a batch of jetsieve 0.1.0. Finish it with that release, or remove "
                "that folder."
            )
        return cls(folder, Queue(**state["queue"]), BatchSettings(**settings), jobs, state["final"])

    def _save(self) -> None:
        state = {"queue": asdict(self.queue), "settings": self.settings.model_dump()}
        write_text(
            self.folder / _STATE, json.dumps(state | {"jobs": self.jobs, "final": self.final})
        )

    def _is_done(self, name: str) -> bool:
        return (self.folder / FINISHED if name == FINAL else self.folder / name / _DONE).exists()

    def write_dag(self) -> None:
        """Write the submit files and the DAG for what is not done."""
        self._save()
        old_logs = [self.folder / "logs" / f"{name}.log" for name in (*self.jobs, FINAL)]
        for old in (*self.folder.glob(f"{_DAG}*"), *old_logs):
            old.unlink(missing_ok=True)
        left = [name for name in self.jobs if not self._is_done(name)]
        # The schedd is another host at CERN and at the LPC, and may have no Python of ours. So the
        # parts are added in a job like the others, and only a shell script runs there.
        lines = [
            f"JOB {_LAST_NODE} {FINAL}.sub{'' if self.final else ' NOOP'}",
            f"SCRIPT POST {_LAST_NODE} /bin/sh {COLLECT} $RETURN",
            f"RETRY {_LAST_NODE} {self.settings.job_retries}",
        ]
        for name in left:
            lines += [
                f"JOB {name} {name}.sub",
                f"RETRY {name} {self.settings.job_retries}",
                f"PARENT {name} CHILD {_LAST_NODE}",
            ]
        for name in (*left, FINAL):
            write_text(self.folder / f"{name}.sub", self._description(name))
        write_text(self.folder / _DAG, "\n".join([*lines, ""]))

    def _description(self, name: str) -> str:
        job = self._nodes.get(name, {"inputs": [], "memory": self.settings.memory})
        settings = self.settings.model_copy(update={"gpus": 0}) if name == FINAL else self.settings
        inputs = [f"{name}.work", *job["inputs"]]
        commands = submit_commands(settings, self.queue.run, inputs, f"logs/{name}")
        held_long = f"JobStatus == {HELD} && time() - EnteredCurrentStatus > {_SECONDS_HELD}"
        commands |= {
            "arguments": f"{SCRIPT} {name}",
            "transfer_output_files": name,
            "request_memory": job["memory"],
            "periodic_remove": f"{commands['periodic_remove']} || ({held_long})",
        }
        if name == FINAL:
            # HTCondor has measured the parts by then, in kB. Their sum is about as large again.
            commands["request_disk"] = f"{commands['request_disk']} + 3 * DiskUsage"
        return description(commands)

    def submit(self) -> None:
        if self.settings.rules().proxy:
            copy_proxy(self.folder)
        options = ["-batch-name", "jetsieve", "-append", f"MY.{RUN_ATTRIBUTE}={self.queue.run}"]
        if os.environ.get("LD_LIBRARY_PATH"):
            # DAGMan would drop it, and HTCondor's own programs may need it.
            options += ["-include_env", "LD_LIBRARY_PATH"]
        self.queue.submit("condor_submit_dag", *options, _DAG, cwd=self.folder)
        self._save()

    def _in_the_queue(self) -> list[Ad]:
        return [job for job in self.queue.jobs() if not has_ended(job)]

    def status(self) -> list[Status]:
        """Each job's state, and last the final step's."""
        queue = self._in_the_queue()
        nodes = {job.get("DAGNodeName"): job for job in queue}
        dagman = next((job for job in queue if job["JobUniverse"] == _SCHEDULER_UNIVERSE), None)
        return [
            self._status(name, nodes.get(_LAST_NODE if name == FINAL else name), dagman)
            for name in (*self.jobs, FINAL)
        ]

    def _status(self, name: str, job: Ad | None, dagman: Ad | None) -> Status:
        stem = self.folder / "logs" / name
        if job and is_held(job):
            return Status(name, "held", f"{job.get('HoldReason')} ({stem}.log)")
        if job:
            return Status(name, "running" if job["JobStatus"] == RUNNING else "waiting")
        if self._is_done(name):
            return Status(name, "done")
        if dagman and is_held(dagman):
            return Status(name, "held", f"DAGMan itself is held: {dagman.get('HoldReason')}")
        # The last node's script runs after its job has ended.
        if dagman and (name == FINAL or logs.endings(stem) <= self.settings.job_retries):
            return Status(name, "waiting")
        reason, dag = logs.why_it_ended(stem), self.folder / _DAG
        if reason == logs.NOT_RUN and (error := logs.dagman_error(dag)):
            return Status(name, "failed", f"{reason}. DAGMan says: {error} ({dag}.dagman.out)")
        return Status(name, "failed", f"{reason} ({stem}.err)")

    def wait(self) -> list[Status]:
        """Return once nothing can change any more.

        `condor_wait` would call a failed DAG a success.
        """
        began = time.monotonic()
        while is_moving(states := self.status()):
            time.sleep(min(1 + (time.monotonic() - began) / 30, 30))
        # DAGMan outlives the last step by a moment, and is stuck for good if its folder then goes.
        deadline = time.monotonic() + 60
        while states[-1].state == "done" and self._in_the_queue() and time.monotonic() < deadline:
            time.sleep(0.5)
        return states

    def resubmit(self) -> list[str]:
        """Submit again what is not done, with twice the memory where that was lacking."""
        states = self.status()
        if is_moving(states):
            raise InputError(
                "Jobs are still waiting or running. Let them end, or cancel them first."
            )
        for name, state, reason in states:
            is_own = name in self._nodes and "DAGMan" not in reason
            if state != "done" and is_own and logs.lacked_memory(reason.rpartition(" (")[0]):
                self._nodes[name]["memory"] *= 2
        again = [name for name, state, _ in states if state != "done"]
        if again:
            self.cancel()
            self.write_dag()
            self.submit()
        return again

    def cancel(self) -> None:
        self.queue.remove()
        (self.folder / PROXY).unlink(missing_ok=True)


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
