"""Both routes against a real pool."""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest
from distributed import Client, Security

import jetsieve as js
from pool import QUICK, WORKERS, condor, finish, gate, job_at_gate, needs_a_pool, start, until
from support import BOOSTED, TTBAR, assert_same_histograms, run

pytestmark = needs_a_pool


@pytest.fixture
def folder():
    """pytest's own folders are closed to the pool's user."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        shutil.copy(TTBAR, Path(name, "ttbar.root"))
        yield Path(name)
    assert condor("condor_q", "-constraint", "JobStatus != 3", "-af", "ClusterId") == ""


def test_the_dag_gives_the_same_with_awkward_names_gpus_and_files_sent_along(folder, result):
    name = 'it\'s a "$(touch owned)" `x`,\nqueue'
    (folder / "ttbar.root").rename(folder / f"{name}.root")
    (folder / "set.json").write_text(json.dumps({name: [f"{name}.root"]}))
    # The selection works only with the package that the archive brings.
    (folder / "shipped.py").write_text("LEAST = 0")
    with tarfile.open(folder / "my env.tar.gz", "w:gz") as archive:
        archive.add(folder / "shipped.py", "shipped.py")
    (folder / "cuts.py").write_text(
        "def select_events(events):\n    import shipped\n    return events.event > shipped.LEAST"
    )
    options = (
        "--job-entries",
        750,
        "--gpus",
        1,
        "--transfer-inputs",
        "--archive",
        "my env.tar.gz",
        "--selection",
        "cuts.py",
    )
    out = "my 'out' \"1\""
    assert "2 done" in finish(
        start(
            folder,
            "condor",
            "submit",
            "pileup",
            "set.json",
            *QUICK,
            *options,
            "--save-columns",
            "--wait",
            "-o",
            out,
        )
    )
    found = js.load_result(folder / out)
    assert_same_histograms(found, run(js.PileupProcessor(device="cpu"), {name: [TTBAR]}))
    assert (found.counts[name], found.complete) == (result.counts["ttbar"], True)
    assert found.columns["entry"].to_pylist() == list(range(1500))
    assert (
        "AssignedGPUs" in (log := (folder / out / "condor/logs/job00000.log").read_text())
        or "CUDA" in log
    )
    assert not list(folder.rglob("owned"))


def test_the_second_job_and_simulation_as_batches(folder):
    files = [shutil.copy(paths[0], folder) for paths in BOOSTED.values()]
    study = start(
        folder,
        "condor",
        "submit",
        "decorrelation",
        *files,
        "--no-figures",
        "--device",
        "cpu",
        "--wait",
        "-o",
        "out",
    )
    settings = "--events", 6, "--shard-events", 3, "--pileup", 0, "--seed", 1
    finish(
        start(folder, "condor", "submit", "simulate", "dijet", *settings, "--wait", "-o", "sample")
    )
    finish(study)
    assert_same_histograms(
        js.load_result(folder / "out"), run(js.DecorrelationProcessor(device="cpu"), BOOSTED)
    )
    here = js.simulate(
        "dijet",
        folder / "here",
        events=6,
        shard_events=3,
        pileup=0,
        seed=1,
        workers=1,
        progress=False,
    )
    assert js.read(folder / "sample" / here[1].name).tolist() == js.read(here[1]).tolist()


def test_a_job_that_is_vacated_removed_and_cancelled_is_still_summed_once(folder, result):
    finish(
        start(
            folder,
            "condor",
            "submit",
            "pileup",
            "ttbar.root",
            *QUICK,
            *gate(folder, "time.sleep(99)"),
            "--job-entries",
            750,
            "-o",
            "out",
        )
    )
    condor("condor_vacate_job", "-fast", job_at_gate(folder))
    condor("condor_rm", job_at_gate(folder))
    job_at_gate(folder)
    until(lambda: "1 done, 1 running" in finish(start(folder, "condor", "status", "out")))
    finish(start(folder, "condor", "cancel", "out"))
    assert "job00000 failed: removed" in finish(start(folder, "condor", "status", "out"), 1)
    (folder / "open").touch()
    assert "Resubmitted 1 of" in finish(start(folder, "condor", "resubmit", "out", "--wait"))
    assert_same_histograms(js.load_result(folder / "out"), result)


def test_a_job_held_for_memory_gets_more(folder, result):
    hog = gate(
        folder, "held = b'x' * 1_000_000_000; time.sleep(99 * ('RequestMemory = 900' in ad()))"
    )
    output = finish(
        start(
            folder,
            "condor",
            "submit",
            "pileup",
            "ttbar.root",
            *QUICK,
            *hog,
            "--memory",
            900,
            "--wait",
            "-o",
            "out",
        ),
        1,
    )
    assert "1 held" in output
    assert "memory" in output
    assert not (folder / "out/summary.json").exists()
    finish(start(folder, "condor", "resubmit", "out", "--wait"))
    assert "request_memory = 1800" in (folder / "out/condor/job00000.sub").read_text()
    assert_same_histograms(js.load_result(folder / "out"), result)


def test_a_failed_dag_fails_the_command_with_the_jobs_reason(folder):
    options = *gate(folder, "1 / 0"), "--job-retries", 0
    output = finish(
        start(
            folder,
            "condor",
            "submit",
            "pileup",
            "ttbar.root",
            *QUICK,
            *options,
            "--wait",
            "-o",
            "out",
        ),
        1,
    )
    assert "1 failed" in output
    assert "ZeroDivisionError" in output
    finish(start(folder, "condor", "cancel", "out"))


def test_dask_workers_are_replaced_and_admit_no_stranger(folder, result):
    driver = start(
        folder,
        "run",
        "pileup",
        "ttbar.root",
        *QUICK,
        *WORKERS[:-1],
        1,
        *gate(folder, "time.sleep(99)"),
        "-o",
        "out",
    )
    job = job_at_gate(folder)
    address = next(
        word
        for word in condor("condor_q", job, "-af", "Args").split()
        if word.startswith("tls://127.0.0.1:")
    )
    (key,) = folder.glob("out/condor-workers-*/tls.key")
    assert key.stat().st_mode & 0o077 == 0
    # This stranger trusts the scheduler, so it is the scheduler that turns it away.
    other = Security.temporary()
    stranger = Security(
        tls_ca_file=str(key.with_suffix(".crt")),
        tls_client_cert=other.tls_client_cert,
        tls_client_key=other.tls_client_key,
    )
    for where, security in ((address, stranger), (address.replace("tls", "tcp"), None)):
        with pytest.raises(OSError, match=r"Timed out|closed|TLS"):
            Client(where, security=security, timeout=1, set_as_default=False)
    (folder / "open").touch()
    condor("condor_rm", job)
    finish(driver)
    assert_same_histograms(js.load_result(folder / "out"), result)
    assert not list(folder.glob("out/condor-workers-*"))


@pytest.mark.parametrize("fault", ["python", "memory"])
def test_workers_that_crash_or_are_held_end_in_a_message(folder, fault):
    # The gate keeps the run from finishing before the pool has looked at its memory.
    starved = "--memory", 20, *gate(folder, "time.sleep(99)")
    options = ("--python", "/no/such/python") if fault == "python" else starved
    output = finish(
        start(folder, "run", "pileup", "ttbar.root", *QUICK, *WORKERS, *options, "-o", "out"), 1
    )
    assert ("/no/such/python: not found" if fault == "python" else "held") in output
    assert str(next(folder.glob("out/condor-workers-*"))) in output
    assert not list(folder.rglob("tls.key"))


def test_a_batch_job_gets_friends_shifts_and_the_files_beside_the_selection(folder):
    scored = run(js.PileupProcessor("paper", save_columns=True), str(folder / "ttbar.root"))
    for path in js.export_friends(scored, folder / "friends"):
        path.chmod(0o644)
    (folder / "factor.txt").write_text("1.05")
    (folder / "own.py").write_text(
        "import pathlib\n"
        "def select_jets(events): return events.Jet_dipz_sigma < 5\n"
        "def scaled(events):\n"
        "    factor = pathlib.Path(__file__).with_name('factor.txt').read_text()\n"
        "    return float(factor) * events.Jet_pt\n"
        "shifts = {'jesUp': {'Jet_pt': scaled}}\n"
    )
    options = "--selection", "own.py", "--friends", "friends", "--transfer-inputs", "--wait"
    finish(start(folder, "condor", "submit", "pileup", "ttbar.root", *QUICK, *options, "-o", "out"))
    here = js.PileupProcessor(selection=str(folder / "own.py"), friends=[str(folder / "friends")])
    assert_same_histograms(js.load_result(folder / "out"), run(here, str(folder / "ttbar.root")))
