"""One small job that tries everything that a run would need of a worker node."""

import json
import os
import platform
import secrets
import socket
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import PositiveFloat

from jetsieve.atomic import write_text
from jetsieve.condor.job_files import link, write_script
from jetsieve.condor.live_jobs import LiveJobs, listen, live_jobs
from jetsieve.condor.pool import is_held
from jetsieve.condor.proxy import hours_left, proxy_path
from jetsieve.condor.run_batch import plain_name
from jetsieve.condor.settings import JobSettings
from jetsieve.errors import JetsieveError
from jetsieve.execution.result import versions
from jetsieve.inputs.fileset import Fileset, resolve
from jetsieve.inputs.sources.opening import open_source
from jetsieve.kernels.device import get_device

_QUESTIONS = "check.json"
_SECONDS_TO_CONNECT = 20


class CheckSettings(JobSettings):
    host: str | None = None
    """Where a scheduler would listen. By default, this machine's name."""
    transfer_inputs: bool = False
    """Send a local input file with the job, as a batch would."""
    minutes: PositiveFloat = 30.0
    """The longest to wait for the job."""


class Finding(NamedTuple):
    what: str
    is_good: bool
    words: str


def check(inputs: Fileset | None, settings: CheckSettings) -> list[Finding]:
    """Submit the job as a Dask worker would be, and wait for what it finds."""
    site, host = settings.rules(), settings.host or socket.getfqdn()
    questions: dict[str, Any] = {
        "python": sys.version_info[:2],
        "versions": versions(),
        "needs_proxy": site.proxy,
        "needs_gpu": settings.gpus > 0,
        "worker_ports": site.ports,
        "token": secrets.token_hex(16),
    }
    first = next(iter(resolve(inputs).values())).files[0] if inputs else None
    with (
        live_jobs(settings, None) as jobs,
        listen(host, site.scheduler_ports or site.ports) as server,
    ):
        questions["scheduler"], sent = [host, server.getsockname()[1]], [_QUESTIONS]
        if first:
            questions["input"] = [first.path, first.tree]
            if "://" not in first.path and (settings.transfer_inputs or not site.shared_files):
                sent.append(link(jobs.folder, plain_name(0, first.path), first.path))
                questions["input"][0] = sent[-1]
        write_text(jobs.folder / _QUESTIONS, json.dumps(questions))
        jobs.settings = write_script(jobs.folder, settings, ["-m", "jetsieve", "condor", "answer"])
        jobs.submit(1, "", sent)
        return _wait(jobs, server, questions["token"], settings.minutes)


def _wait(jobs: LiveJobs, server: socket.socket, token: str, minutes: float) -> list[Finding]:
    deadline = time.monotonic() + 60 * minutes
    server.settimeout(2)
    while not (ended := jobs.ended()):
        if time.monotonic() > deadline:
            words = f"It has not ended in {minutes:g} minutes. Ask for less, or raise --minutes."
            return [Finding("Job", False, words)]
        with suppress(OSError, ValueError):
            _call_back(server, token)
    reason, output = jobs.why_it_ended(0, ended[0]), jobs.stem(0).with_suffix(".out")
    lines = output.read_text(encoding="utf-8").splitlines() if output.exists() else []
    # An image or a library may print lines of its own.
    found = [Finding(*json.loads(x.removeprefix(token))) for x in lines if x.startswith(token)]
    if (ended[0] and is_held(ended[0])) or not found or "return value 0" not in reason:
        found.append(Finding("Job", False, reason))
    return found


def _call_back(server: socket.socket, token: str) -> None:
    """Do as a scheduler does: take a worker's call, and call it on the port that it names."""
    connection, (address, *_) = server.accept()
    with connection:
        connection.settimeout(_SECONDS_TO_CONNECT)
        given, port = connection.recv(100).decode().split()
    if given == token:
        socket.create_connection((address, int(port)), _SECONDS_TO_CONNECT).close()


def answer() -> None:
    """In the job: print a line for each finding, so that those before a crash are kept."""
    asked = json.loads(Path(_QUESTIONS).read_bytes())
    trials: dict[str, Callable[[dict[str, Any]], tuple[bool, str]]] = {
        "Python": _python,
        "Versions": _versions,
        "Proxy": _proxy,
        "Input": _input,
        "GPU": _gpu,
        "Scheduler": _scheduler,
    }
    for what, trial in trials.items():
        try:
            is_good, words = trial(asked)
        except (JetsieveError, OSError) as error:
            is_good, words = False, str(error)
        print(asked["token"] + json.dumps([what, is_good, words]), flush=True)


def _python(asked: dict[str, Any]) -> tuple[bool, str]:
    words = f"{platform.python_version()} at {sys.executable}, on {socket.gethostname()}"
    if list(sys.version_info[:2]) == asked["python"]:
        return True, words
    return False, "{}. Work from Python {}.{} cannot be sent to it.".format(words, *asked["python"])


def _versions(asked: dict[str, Any]) -> tuple[bool, str]:
    own = versions()
    unlike = [
        f"{k} is {own[k]} there and {x} here" for k, x in asked["versions"].items() if own[k] != x
    ]
    if unlike:
        return False, f"{'; '.join(unlike)}. Add --ship-environment."
    return True, ", ".join(f"{name} {number}" for name, number in own.items())


def _proxy(asked: dict[str, Any]) -> tuple[bool, str]:
    if not asked["needs_proxy"] and "X509_USER_PROXY" not in os.environ:
        return True, "None is sent. For the grid, use a --site with 'proxy: true'."
    hours = hours_left(proxy_path())
    return hours > 0, f"Valid for {hours:.1f} hours"


def _input(asked: dict[str, Any]) -> tuple[bool, str]:
    if "input" not in asked:
        return True, "Not tried, as none was given"
    with closing(open_source(*asked["input"])) as source:
        source.read(list(source.branch_types())[:1], 0, min(source.entries, 10))
        return True, f"Read {source.path}: {source.container}, {source.entries:,} entries"


def _gpu(asked: dict[str, Any]) -> tuple[bool, str]:
    with warnings.catch_warnings(action="ignore"):
        device = get_device("cuda" if asked["needs_gpu"] else "auto")
    return True, "None. Ask for one with --gpus 1." if device.name == "cpu" else device.title


def _scheduler(asked: dict[str, Any]) -> tuple[bool, str]:
    host, port = asked["scheduler"]
    cure = "Batch jobs need no connection, but --executor condor does."
    try:
        connection = socket.create_connection((host, port), _SECONDS_TO_CONNECT)
    except OSError as error:
        return False, f"The job cannot reach {host}:{port} ({error}). {cure}"
    with connection, listen(connection.getsockname()[0], asked["worker_ports"]) as server:
        own_port = server.getsockname()[1]
        connection.sendall(f"{asked['token']} {own_port}".encode())
        server.settimeout(3 * _SECONDS_TO_CONNECT)
        try:
            server.accept()[0].close()
        except OSError:
            return False, f"{host} cannot reach the job's port {own_port}. {cure}"
    return True, f"The job reaches {host}:{port}, and is reached on its port {own_port}"
