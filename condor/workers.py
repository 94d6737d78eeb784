"""Dask workers as HTCondor jobs, under mutual TLS and without a shared file system."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from jetsieve.condor import logs
from jetsieve.condor.job_files import write_script
from jetsieve.condor.live_jobs import KEY, LiveJobs, listen, live_jobs
from jetsieve.condor.pool import is_held
from jetsieve.condor.settings import JobSettings
from jetsieve.errors import JetsieveError
from jetsieve.execution.dask_workers import DaskWorkers, dask_workers
from jetsieve.execution.local_cluster import LOOPBACK_PAGES, NO_PAGES
from jetsieve.processors.reader import Reader

_CERTIFICATE = "tls.crt"
_SECONDS_BETWEEN_LOOKS = 3


class _Watch:
    """Replaces lost workers, and ends the run if the pool cannot give any that work."""

    def __init__(self, jobs: LiveJobs, cluster: SpecCluster, workers: int) -> None:
        self._jobs, self._cluster, self._workers = jobs, cluster, workers
        self._next, self._losses, self._progress = 0.0, 0, 0
        self._replaced: set[int] = set()

    def submit(self, count: int) -> None:
        arguments = f"{self._cluster.scheduler_address} --name jetsieve-$(number)"
        self._jobs.submit(count, arguments, [_CERTIFICATE, KEY])

    def __call__(self) -> None:
        if time.monotonic() < self._next:
            return
        began = time.monotonic()
        if (progress := self._cluster.scheduler.n_tasks) != self._progress:
            self._losses, self._progress = 0, progress
        lost = {k: ad for k, ad in self._jobs.ended().items() if k not in self._replaced}
        self._losses += len(lost)
        all_held = sum(bool(ad and is_held(ad)) for ad in lost.values()) == self._workers
        if all_held or self._losses > 2 * self._workers:
            number, ad = lost.popitem()
            reason = self._jobs.why_it_ended(number, ad)
            cure = "Raise --memory" if logs.lacked_memory(reason) else "Put that right"
            raise JetsieveError(
                f"The HTCondor workers do not stay up. The last was {reason}. See "
                f"{self._jobs.stem(number)}.log and .err. {cure} and repeat the command: finished "
                "work is kept."
            )
        if lost:
            self._replaced |= lost.keys()
            self.submit(len(lost))
        # A busy schedd can take many seconds to answer, and the run waits meanwhile.
        now = time.monotonic()
        self._next = now + max(_SECONDS_BETWEEN_LOOKS, 10 * (now - began))


def _worker_arguments(ports: tuple[int, int] | None) -> list[str]:
    """Of the Python that a job runs."""
    arguments = ["-m", "distributed.cli.dask_worker"]
    arguments += ["--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--death-timeout", "60"]
    arguments += ["--tls-ca-file", _CERTIFICATE, "--tls-cert", _CERTIFICATE, "--tls-key", KEY]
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
    host, site = host or socket.getfqdn(), settings.rules()
    security = Security.temporary()
    with live_jobs(settings, parent) as jobs:
        secrets = {_CERTIFICATE: security.tls_worker_cert, KEY: security.tls_worker_key}
        for name, text in secrets.items():
            (jobs.folder / name).touch(0o600)
            (jobs.folder / name).write_text(text)
        no_pages = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"
        jobs.settings = write_script(jobs.folder, settings, _worker_arguments(site.ports), no_pages)
        with listen(host, site.scheduler_ports or site.ports) as trial:
            port = trial.getsockname()[1]
        options = {
            **LOOPBACK_PAGES,
            "host": host,
            "port": port,
            "security": security,
            "protocol": "tls",
        }
        scheduler = {"cls": Scheduler, "options": options}
        with (
            dask.config.set(NO_PAGES),
            SpecCluster({}, scheduler, security=security, silence_logs=logging.CRITICAL) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            watch = _Watch(jobs, cluster, workers)
            watch.submit(workers)
            with dask_workers(client, processor, watch, workers) as running:
                yield running
