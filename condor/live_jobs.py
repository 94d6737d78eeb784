"""Jobs that last only as long as the process that submitted them: Dask workers, and the check."""

import shutil
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from jetsieve.atomic import write_text
from jetsieve.condor import logs
from jetsieve.condor.job_files import ARCHIVE, SCRIPT, description, submit_commands
from jetsieve.condor.pool import NAME_ATTRIBUTE, Ad, Queue, has_ended, is_held
from jetsieve.condor.proxy import PROXY, copy_proxy
from jetsieve.condor.settings import JobSettings
from jetsieve.errors import InputError

KEY = "tls.key"


class LiveJobs:
    """Numbered jobs that run the `folder`'s script."""

    def __init__(self, folder: Path, settings: JobSettings) -> None:
        self.folder, self.settings, self.queue = folder, settings, Queue()
        self.submitted = 0

    def stem(self, number: int) -> Path:
        """Of a job's logs."""
        return self.folder / f"worker-{number}"

    def submit(self, count: int, arguments: str, inputs: Sequence[str]) -> None:
        """`arguments` may hold $(number). The `inputs` are files in the folder."""
        site = self.settings.rules()
        commands = submit_commands(self.settings, self.queue.run, inputs, "worker-$(number)")
        commands |= {
            "arguments": f"{SCRIPT} {arguments}",
            "transfer_output_files": '""',
            f"MY.{NAME_ATTRIBUTE}": "$(number)",
        }
        numbers = ", ".join(map(str, range(self.submitted, self.submitted + count)))
        text = description(commands | site.worker_commands, f"number in ({numbers})")
        write_text(self.folder / "workers.sub", text)
        spool = ["-spool"] if site.spool else []
        self.queue.submit("condor_submit", *spool, "workers.sub", cwd=self.folder)
        self.submitted += count

    def ended(self) -> dict[int, Ad | None]:
        """Return the jobs that are held or over, with their ads if they are still in the queue."""
        ads = {job[NAME_ATTRIBUTE]: job for job in self.queue.jobs()}
        found = {number: ads.get(number) for number in range(self.submitted)}
        return {k: ad for k, ad in found.items() if ad is None or is_held(ad) or has_ended(ad)}

    def why_it_ended(self, number: int, ad: Ad | None) -> str:
        if ad and is_held(ad):
            return f"held: {ad.get('HoldReason')}"
        if self.settings.rules().spool:
            self.queue.fetch_output(self.folder)
            if ad is None:
                return "removed from the queue"
        return logs.why_it_ended(self.stem(number))


@contextmanager
def live_jobs(settings: JobSettings, parent: Path | None) -> Iterator[LiveJobs]:
    """Yield a new folder's jobs, and remove them afterwards. The logs stay only on an error."""
    Queue().jobs()
    # Only its owner can enter this folder, which holds keys.
    folder = Path(tempfile.mkdtemp(prefix="condor-workers-", dir=parent or Path())).absolute()
    jobs = LiveJobs(folder, settings)
    try:
        if settings.rules().proxy:
            copy_proxy(folder)
        yield jobs
    finally:
        try:
            jobs.queue.remove()
        finally:
            for name in (KEY, PROXY, ARCHIVE):
                (folder / name).unlink(missing_ok=True)
            if not jobs.submitted:
                shutil.rmtree(folder)
    shutil.rmtree(folder, ignore_errors=True)


def listen(host: str, ports: tuple[int, int] | None) -> socket.socket:
    """Return a server on the first free one of the `ports`, or on any."""
    for port in range(ports[0], ports[1] + 1) if ports else [0]:
        with suppress(OSError):
            return socket.create_server((host, port))
    which = "no port" if ports is None else f"none of the ports {ports[0]} to {ports[1]}"
    raise InputError(
        f"On {host}, {which} is free. Another Dask scheduler may be running: use another login "
        "node. Or check --host: it must be this machine, as the workers reach it."
    )
