"""The sites' presets, on a second schedd that needs a proxy and runs no local jobs."""

import datetime
import shutil
import tempfile
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import jetsieve as js
from pool import (
    ENTER,
    QUICK,
    WORKERS,
    condor,
    finish,
    gate,
    job_at_gate,
    needs_a_pool,
    start,
    until,
)
from support import TTBAR, assert_same_histograms

pytestmark = needs_a_pool
TOP, SCHEDD = Path(ENTER or "").parent, "site@127.0.0.1"
TO_THE_SCHEDD = [
    f"_CONDOR_SCHEDD_ADDRESS_FILE={TOP}/state/site/address",
    f"_CONDOR_SCHEDD_DAEMON_AD_FILE={TOP}/state/site/ad",
]
OWN_PYTHON = "--python", TOP / "venv/bin/python"


def write_proxy(path, hours=12):
    key, now = rsa.generate_private_key(65537, 2048), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    times = now - datetime.timedelta(days=2), now + datetime.timedelta(hours=hours)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *times)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    path.write_bytes(
        certificate.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, form, serialization.NoEncryption())
    )


class Login:
    """A user's shell at a site, in a folder with an input."""

    def __init__(self, folder, site):
        self.folder, self.site = folder, ("--site", site)
        shutil.copy(TTBAR, folder / "ttbar.root")
        write_proxy(folder / "x509up")
        self.environment = [f"X509_USER_PROXY={folder}/x509up"]
        if site == "lxplus":
            self.environment += TO_THE_SCHEDD
            return
        # The LPC's commands are scripts without a #! line, which choose a schedd as they submit.
        (folder / "bin").mkdir()
        for tool in ("submit", "submit_dag", "q", "rm", "transfer_data"):
            choice = f"echo Attempting to submit jobs to {SCHEDD}; export {' '.join(TO_THE_SCHEDD)}"
            first = choice if "submit" in tool else ""
            script = folder / f"bin/condor_{tool}"
            script.write_text(f'{first}\nPATH=${{PATH#*:}} {TOP}/root/usr/bin/condor_{tool} "$@"\n')
            script.chmod(0o755)
        self.environment.append(f"PATH={folder}/bin:{condor('printenv', 'PATH')}")

    def __call__(self, *arguments, code=0):
        return finish(start(self.folder, *arguments, environment=self.environment), code)


@pytest.fixture
def login(request):
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Login(Path(name), request.param)
    assert condor("condor_q", "-name", SCHEDD, "-const", "JobStatus != 3", "-af", "Cmd") == ""


def at(*sites):
    return pytest.mark.parametrize("login", sites, indirect=True)


@at("lxplus", "lpc")
def test_dask_workers_are_spooled_with_a_proxy(login, result):
    (login.folder / "where.py").write_text(
        "import os\ndef select_events(events):\n"
        "    ad = open(os.environ['_CONDOR_JOB_AD']).read()\n"
        f"    assert {SCHEDD!r} in ad and 'StageInFinish' in ad\n"
        "    assert os.path.exists(os.environ['X509_USER_PROXY'])\n"
        "    return events.event > 0\n"
    )
    options = *login.site, *OWN_PYTHON, "--selection", "where.py"
    login("run", "pileup", "ttbar.root", *QUICK, *WORKERS, *options, "-o", "out")
    assert_same_histograms(js.load_result(login.folder / "out"), result)
    assert not list(login.folder.rglob("proxy.pem"))


@at("lxplus", "lpc")
def test_a_batch_is_followed_cancelled_and_resubmitted(login, result):
    options = *login.site, *OWN_PYTHON, *gate(login.folder, "time.sleep(99)"), "--job-entries", 750
    login("condor", "submit", "pileup", "ttbar.root", *QUICK, *options, "-o", "out")
    job_at_gate(login.folder)
    until(lambda: "1 done, 1 running" in login("condor", "status", "out"))
    login("condor", "cancel", "out")
    assert "job00000 failed: removed" in login("condor", "status", "out", code=1)
    (login.folder / "open").touch()
    if "lpc" in login.site:
        assert "input0.root" in (login.folder / "out/condor/job00000.sub").read_text()
    assert "Resubmitted 1 of" in login("condor", "resubmit", "out", "--wait")
    assert_same_histograms(js.load_result(login.folder / "out"), result)
    assert not list(login.folder.rglob("proxy.pem"))


@at("lxplus")
def test_status_gives_dagmans_own_error_and_an_expired_proxy_is_refused(login):
    submit = "condor", "submit", "pileup", "ttbar.root", *QUICK
    said = login(*submit, "--job-retries", 0, "--wait", "-o", "out", code=1)
    assert "This site needs a proxy" in said
    write_proxy(login.folder / "x509up", hours=-1)
    assert "has expired" in login(*submit, *login.site, "-o", "other", code=1)


@at("lpc")
def test_check_finds_that_jetsieve_is_lacking_and_one_option_brings_it(login):
    """The preset's python3 is the system's here, which lacks jetsieve as the sites' image does."""
    check = "condor", "check", "ttbar.root", *login.site, "--host", "127.0.0.1"
    assert "add --ship-environment" in login(*check, code=1)
    found = login(*check, "--ship-environment")
    for words in ("at /usr/bin/python3", "jetsieve 0.", "Valid for 1", "1,500 entries", "GPU"):
        assert words in found
    assert "reaches 127.0.0.1:100" in found
