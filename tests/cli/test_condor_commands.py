"""A batch's folder and its jobs, without a pool."""

import importlib
import sys
import threading

import pytest

import jetsieve as js
from jetsieve.condor.batch import Batch, Job
from jetsieve.condor.settings import BatchSettings
from support import TTBAR, cli


def create(output, *works):
    return Batch.create(output, [Job(work) for work in works], None, BatchSettings())


@pytest.mark.parametrize("name", ["notes.txt", "batch.json"])
def test_a_users_folder_called_condor_is_left_alone(tmp_path, name):
    (tmp_path / "condor").mkdir()
    (tmp_path / "condor" / name).write_text("{}")
    with pytest.raises(js.InputError, match="Rename it"):
        create(tmp_path, print)
    for more in ((), ("--overwrite",)):
        outcome = cli("condor", "submit", "pileup", TTBAR, "--dry-run", *more, "-o", tmp_path)
        assert "Rename it" in outcome.stderr
    assert [path.name for path in (tmp_path / "condor").iterdir()] == [name]


def test_a_new_batch_replaces_the_old_one_but_not_the_users_files(tmp_path, monkeypatch):
    folder = create(tmp_path, print, print).folder
    monkeypatch.chdir(folder)
    for job in ("job00000", "job00001"):
        assert cli("condor", "work", job).exit_code == 0
    for name in ("notes.txt", "logs/mine.log"):
        (folder / name).write_text("the user's")
    create(tmp_path, print).write_dag()
    assert {path.name for path in folder.glob("job0*")} == {"job00000.sub", "job00000.work"}
    assert "JOB job00000" in (folder / "run.dag").read_text()
    assert (folder / "notes.txt").exists()
    assert (folder / "logs/mine.log").exists()


def test_a_module_that_a_job_lacks_is_named(tmp_path, monkeypatch):
    (tmp_path / "my_work.py").write_text("def work(folder): pass")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        batch = create(tmp_path / "out", importlib.import_module("my_work").work)
        del sys.modules["my_work"]
    monkeypatch.chdir(batch.folder)
    outcome = cli("condor", "work", "job00000")
    assert outcome.exit_code == 1
    (line,) = outcome.stderr.splitlines()
    assert "no module 'my_work'" in line
    assert "Install it there" in line


def test_work_that_cannot_be_pickled_gives_one_message_and_writes_nothing(tmp_path):
    lock = threading.Lock()
    with pytest.raises(js.InputError, match="cannot be sent to another process"):
        create(tmp_path, print, lambda folder: lock)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_cannot_be_waited_for(tmp_path):
    outcome = cli("condor", "submit", "pileup", TTBAR, "--dry-run", "--wait", "-o", tmp_path)
    assert "Leave out one" in outcome.stderr
    assert not list(tmp_path.iterdir())
