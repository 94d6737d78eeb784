"""A Dask cluster on this machine, closed to every other."""

import ipaddress
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from distributed import Client, Nanny, Scheduler, Security, SpecCluster

from jetsieve.kernels.device import DeviceName, get_device
from jetsieve.kernels.threads import available_cores

NO_PAGES: dict[str, list[str]] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
"""Dask serves pages in plain HTTP even under TLS. Without routes there is nothing to serve."""
LOOPBACK_PAGES = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@contextmanager
def local_cluster(workers: int, host: str | None, device: DeviceName) -> Iterator[Client]:
    """Start single-threaded worker processes that share out the cores and the GPUs."""
    host = host or "127.0.0.1"
    security = None if is_loopback(host) else Security.temporary()
    common = {"security": security, "protocol": "tls" if security else "tcp"}
    threads = str(max(available_cores() // workers, 1))
    environment = dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads
    )
    gpus = _gpus(device)
    specification = {
        number: {
            "cls": Nanny,
            "options": {
                **common,
                **LOOPBACK_PAGES,
                "host": "127.0.0.1",
                "nthreads": 1,
                "memory_limit": 0,
                "silence_logs": logging.CRITICAL,
                "env": environment
                | ({"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {}),
            },
        }
        for number in range(workers)
    }
    scheduler = {"cls": Scheduler, "options": {**common, **LOOPBACK_PAGES, "host": host, "port": 0}}
    # A nanny puts its thread counts into our own environment as well as its worker's.
    saved = dict(os.environ)
    try:
        with (
            dask.config.set(NO_PAGES),
            SpecCluster(
                specification, scheduler, security=security, silence_logs=logging.CRITICAL
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client
    finally:
        for name in os.environ.keys() - saved.keys():
            del os.environ[name]
        os.environ.update(saved)


def _gpus(name: DeviceName) -> list[str]:
    """The GPUs to share out, as CUDA_VISIBLE_DEVICES names them."""
    device = get_device(name)
    if device.name == "cpu":
        return []
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return visible.split(",")
    return [str(number) for number in range(device.cupy.cuda.runtime.getDeviceCount())]
