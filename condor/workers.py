"""Dask workers as HTCondor jobs, under mutual TLS and without a shared file system."""

import asyncio
import logging
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from dask_jobqueue.htcondor import HTCondorCluster, HTCondorJob
from distributed import Client, Security
from distributed.deploy.spec import ProcessInterface

from jetsieve.condor import pool
from jetsieve.condor.job_files import HELD, SCRIPT, description, submit_commands, write_script
from jetsieve.condor.settings import JobSettings
from jetsieve.errors import InputError, JetsieveError
from jetsieve.execution.dask_workers import DaskWorkers, dask_workers
from jetsieve.execution.local_cluster import LOOPBACK_PAGES, NO_PAGES
from jetsieve.processors.reader import Reader

_CERTIFICATE, _KEY = "tls.crt", "tls.key"
_SECONDS_BETWEEN_LOOKS = 3


class _Job(HTCondorJob):  # type: ignore[misc]
    """dask-jobqueue's job, with our own submit description."""

    def __init__(self, *args: Any, folder: Path, run: str, job: JobSettings, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.folder, self.run, self.job = folder, run, job
        self.logs = f"worker-{self.name.rpartition('-')[2]}"

    def job_script(self) -> str:
        commands = submit_commands(self.job, self.run, [_CERTIFICATE, _KEY], self.logs)
        arguments = f"{SCRIPT} {self.scheduler} --name {self.name}"
        return description(commands | {"arguments": arguments, "transfer_output_files": '""'})

    async def _submit_job(self, script_filename: str) -> str:
        spool = ["-spool"] if self.job.rules().spool else []
        return await asyncio.to_thread(
            pool.call, "condor_submit", *spool, script_filename, cwd=self.folder
        )

    async def close(self) -> None:
        # dask-jobqueue leaves a job marked as running, and Dask then fails to close the cluster.
        await super().close()
        await ProcessInterface.close(self)


class _Cluster(HTCondorCluster):  # type: ignore[misc]
    job_cls = _Job

    def _get_worker_security(self, security: Any) -> None:
        """The key goes by file transfer. dask-jobqueue would leave it on a shared disk."""


class _Watch:
    """Replaces lost workers, and ends the run if the pool cannot give any that work."""

    def __init__(self, cluster: _Cluster, run: str, workers: int) -> None:
        self._cluster, self._run, self._workers = cluster, run, workers
        self._next, self._losses, self._progress = 0.0, 0, 0

    def __call__(self) -> None:
        if time.monotonic() < self._next:
            return
        # Taken before the queue is read, so that a job submitted meanwhile is not thought lost.
        submitted = {name: job for name, job in list(self._cluster.workers.items()) if job.job_id}
        queue = {f"{job['ClusterId']}.0": job for job in pool.queued(self._run)}
        if (progress := self._cluster.scheduler.n_tasks) != self._progress:
            self._losses, self._progress = 0, progress
        ended = [
            name
            for name, job in submitted.items()
            if queue.get(job.job_id, {}).get("JobStatus", HELD) == HELD
        ]
        self._losses += len(ended)
        all_held = len(queue) == self._workers and all(
            job["JobStatus"] == HELD for job in queue.values()
        )
        if ended and (all_held or self._losses > 2 * self._workers):
            job = submitted[ended[0]]
            reason = queue.get(job.job_id, {}).get("HoldReason")
            reason = f"held: {reason}" if reason else pool.why_it_ended(job.folder / job.logs)
            cure = "Raise --memory" if pool.lacked_memory(reason) else "Put that right"
            raise JetsieveError(
                f"The HTCondor workers do not stay up. The last was {reason}. See "
                f"{job.folder / job.logs}.log and .err. {cure} and repeat the command: finished "
                "work is kept."
            )
        if ended:
            self._cluster.sync(self._cluster.scale_down, ended)
        self._cluster.scale(self._workers)
        self._next = time.monotonic() + _SECONDS_BETWEEN_LOOKS


def _free_port(host: str, ports: tuple[int, int] | None) -> int:
    for port in range(ports[0], ports[1] + 1) if ports else [0]:
        with suppress(OSError), socket.create_server((host, port)):
            return port
    raise InputError(
        f"No port is free on {host}. Check --host: it must be this machine, as the workers "
        "reach it."
    )


def _worker_arguments(ports: tuple[int, int] | None) -> list[str]:
    """Of the Python that a job runs."""
    arguments = ["-m", "distributed.cli.dask_worker"]
    arguments += ["--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--death-timeout", "60"]
    arguments += ["--tls-ca-file", _CERTIFICATE, "--tls-cert", _CERTIFICATE, "--tls-key", _KEY]
    arguments += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    if ports:
        arguments += ["--worker-port", f"{ports[0]}:{ports[1]}"]
    return arguments


@contextmanager
def condor_workers(
    processor: Reader, settings: JobSettings, workers: int, host: str | None, parent: Path | None
) -> Iterator[DaskWorkers]:
    """Run `workers` jobs for the length of the block.

    Their logs stay, in `parent`, only if it fails.
    """
    run, host, ports = uuid.uuid4().hex, host or socket.getfqdn(), settings.rules().ports
    pool.queued(run)
    scheduler = {**LOOPBACK_PAGES, "host": host, "port": _free_port(host, ports)}
    # Only its owner can enter this folder, which holds the key.
    folder = Path(tempfile.mkdtemp(prefix="condor-workers-", dir=parent or Path())).absolute()
    security = Security.temporary()
    try:
        for name, text in (
            (_CERTIFICATE, security.tls_worker_cert),
            (_KEY, security.tls_worker_key),
        ):
            (folder / name).touch(0o600)
            (folder / name).write_text(text)
        no_pages = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"
        write_script(folder, settings, _worker_arguments(ports), no_pages)
        # dask-jobqueue insists on resources, which our own description then replaces.
        job = {
            "cores": 1,
            "memory": "1 GB",
            "disk": "1 GB",
            "folder": folder,
            "run": run,
            "job": settings,
        }
        with (
            dask.config.set(NO_PAGES),
            _Cluster(
                name="jetsieve",
                security=security,
                scheduler_options=scheduler,
                silence_logs=logging.CRITICAL,
                **job,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            cluster.scale(workers)
            cluster.sync(cluster._correct_state)
            with dask_workers(client, processor, _Watch(cluster, run, workers), workers) as running:
                yield running
    finally:
        (folder / _KEY).unlink(missing_ok=True)
        pool.remove(run)
    shutil.rmtree(folder, ignore_errors=True)
