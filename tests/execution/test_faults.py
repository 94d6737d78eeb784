"""After each fault the result is exact, or the failure is clear and finished work is kept."""

import errno
import http.server
import json
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import uproot

import jetsieve as js
from jetsieve.execution.folder import locked
from jetsieve.execution.store import UNFINISHED
from support import TTBAR, assert_same_histograms, branches, cli, quick_pileup, run, write_tree

QUIET = {"figures": False}


@pytest.fixture
def files(tmp_path):
    return [
        write_tree(tmp_path / f"ttbar_{k}.root", branches(500 * k, 500 * k + 500)) for k in range(3)
    ]


@pytest.fixture(scope="module")
def expected():
    return run(quick_pileup(), {"ttbar": [TTBAR]})


@pytest.fixture
def chunks_read(monkeypatch):
    seen, load = [], js.PileupProcessor.load

    def noting(self, chunk, *arguments):
        seen.append(Path(chunk.source.path).name)
        return load(self, chunk, *arguments)

    monkeypatch.setattr(js.PileupProcessor, "load", noting)
    return seen


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=["killed", "ctrl-c", "terminated"]
)
def test_a_stopped_driver_resumes(tmp_path, expected, chunks_read, how):
    out, gate = tmp_path / "out", tmp_path / "cuts.py"
    gate.write_text(
        "import pathlib, time\ndef select_events(events):\n"
        "    if events.metadata['entrystart'] >= 900 and not "
        f"(mark := pathlib.Path({str(tmp_path / 'reached')!r})).exists():\n        mark.touch(); "
        "time.sleep(60)\n    return events.event > 0\n"
    )
    options = (
        "--model",
        "paper",
        "--mlpl",
        "4,all",
        "--selection",
        gate,
        "--save-columns",
        "--no-figures",
        "--device",
        "cpu",
    )
    command = [str(x) for x in ("run", "pileup", TTBAR, *options, "--chunk-size", 100, "-o", out)]
    # A shell leaves SIGINT ignored in its background jobs, and that would be inherited.
    with subprocess.Popen(
        [sys.executable, "-m", "jetsieve", *command],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        while not (tmp_path / "reached").exists():
            assert driver.poll() is None, driver.stderr.read()
            time.sleep(0.05)
        driver.send_signal(how)
        assert b"Traceback" not in driver.stderr.read()
    assert driver.returncode == (-9 if how == signal.SIGKILL else 130)
    assert not (out / "summary.json").exists()
    with pytest.raises(js.InputError, match="unfinished"):
        js.load_result(out)

    assert cli(*command).exit_code == 0
    # One finished chunk is read again, to see that the selection still does the same.
    redone = len(chunks_read) - 1
    assert redone < 15 if how == signal.SIGKILL else redone == 6
    result = js.load_result(out)
    assert_same_histograms(result, expected, only=expected.histograms)
    assert result.columns["entry"].to_pylist() == list(range(1500))


def test_a_truncated_file_fails_the_run_and_only_it_is_redone(
    tmp_path, files, expected, chunks_read
):
    whole, out = Path(files[1]).read_bytes(), tmp_path / "out"
    Path(files[1]).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(js.ReadError, match=r"ttbar_1\.root.*truncated.*rest is kept"):
        run(quick_pileup(), files, output=out, **QUIET)
    assert not (out / "summary.json").exists()
    Path(files[1]).write_bytes(whole)
    chunks_read.clear()
    assert_same_histograms(run(quick_pileup(), files, output=out, **QUIET), expected)
    assert chunks_read == ["ttbar_1.root"]
    assert not (out / UNFINISHED).exists()


def test_skipping_lists_what_was_skipped_and_keeps_the_normalisation(tmp_path, files):
    with uproot.recreate(files[0]) as file:
        arrays = [branches(k, k + 250) for k in (0, 250)]
        tree = file.mktree(
            "Events",
            {k: x.type.content for k, x in arrays[0].items()},
            counter_name=lambda k: "n" + k.split("_")[0],
        )
        for basket in arrays:
            tree.extend(basket)
    place = uproot.open(files[0])["Events/Track_z0"].member("fBasketSeek")[1]
    with Path(files[0]).open("r+b") as file:
        file.seek(place + 200)
        file.write(bytes(500))
    Path(files[2]).unlink()
    given = {"tt": {"files": files, "metadata": {"xsec": 7}}}
    result = run(
        quick_pileup(), given, output=tmp_path / "out", chunk_size=250, skip_bad_files=True, **QUIET
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["complete"], summary["events_read"]) == (False, 750)
    assert [(x["file"], x["entries"]) for x in summary["skipped"]] == [
        (files[0], [250, 500]),
        (files[2], None),
    ]
    assert result.histograms["events"].sum().value == pytest.approx(7)
    assert "INCOMPLETE" in js.plot.pulls(result).get_title("right")


def test_skipping_is_for_read_errors_alone(files):
    def missing_model(events):
        raise FileNotFoundError("weights.json")

    with pytest.raises(js.InputError, match=r"weights\.json"):
        run(quick_pileup(select_events=missing_model), files, skip_bad_files=True)


@pytest.mark.parametrize("stalls", [False, True], ids=["errors", "stalls"])
def test_a_flaky_server_is_retried(expected, stalls):
    content, requests = Path(TTBAR).read_bytes(), []

    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self, body=False):
            requests.append(self.path)
            if len(requests) in (1, 2, 20, 60):
                return time.sleep(3) if stalls else self.send_error(503)
            span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            part = content[int(span[1]) : int(span[2]) + 1] if span else content
            self.send_response(206 if span else 200)
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            return self.wfile.write(part if body else b"")

        def do_GET(self):
            self.do_HEAD(body=True)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/ttbar.root"
        try:
            with pytest.raises(js.ReadError):
                run(quick_pileup(), url, retries=0, timeout=1)
            assert_same_histograms(run(quick_pileup(), url, chunk_size=100, timeout=1), expected)
        finally:
            server.shutdown()
    assert len(requests) > 60


def test_a_full_disk_is_reported_and_nothing_is_half_written(tmp_path, files, expected):
    """A limit on the size of files makes the system itself refuse the writes."""
    out, limits = tmp_path / "out", resource.getrlimit(resource.RLIMIT_FSIZE)
    run(quick_pileup(save_columns=True), files, output=out, max_files=1, **QUIET)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            run(quick_pileup(save_columns=True), files, output=out, **QUIET)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(out.rglob("*.part"))
    assert js.load_result(out).events_read == 500
    result = run(quick_pileup(save_columns=True), files, output=out, **QUIET)
    assert_same_histograms(result, expected)
    assert len(result.columns) == 1500


def test_old_work_is_never_reused_for_anything_else_nor_replaced_unasked(
    tmp_path, files, chunks_read
):
    options = {"output": tmp_path / "out", **QUIET}
    first = run(quick_pileup(), files, **options)
    chunks_read.clear()
    assert_same_histograms(run(quick_pileup(), files, chunk_size=77, **options), first)
    assert chunks_read == []
    for other, given, message in (
        (quick_pileup(min_pt=30), files, "another min_pt"),
        (js.PileupProcessor(mlpl=["4,all"], llr=[]), files, "another model"),
        (quick_pileup(select_events=lambda events: events.event > 5), files, "another selection"),
        (quick_pileup(), files[:2], "other files"),
    ):
        with pytest.raises(js.InputError, match=message):
            run(other, given, **options)
    write_tree(files[0], branches(0, 499))
    with pytest.raises(js.InputError, match=r"ttbar_0\.root, which has changed"):
        run(quick_pileup(), files, **options)
    with pytest.raises(js.InputError, match="does not exist"):
        run(quick_pileup(), [*files, tmp_path / "typo.root"], overwrite=True, **options)
    assert js.load_result(tmp_path / "out").events_read == 1500
    assert run(quick_pileup(), files, overwrite=True, **options).events_read == 1499


def test_a_users_own_files_in_the_folder_are_not_replaced(tmp_path):
    (tmp_path / "figures").mkdir()
    with pytest.raises(js.InputError, match="not from a run"):
        run(quick_pileup(), TTBAR, output=tmp_path)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with locked(tmp_path):
        assert "Another run is writing" in cli("run", "pileup", TTBAR, "-o", tmp_path).stderr


def test_a_stored_result_is_whole_and_a_damaged_one_is_refused(tmp_path):
    name = 'a <script> "$(x)"\n$b$'
    result = run(quick_pileup(), {name: [TTBAR]}, output=tmp_path, formats=["png"])
    stored = js.load_result(tmp_path)
    assert stored.histograms == result.histograms
    assert (
        js.summarise(stored)
        == js.summarise(result)
        == json.loads((tmp_path / "summary.json").read_text())
    )
    assert "<script>" not in (tmp_path / "report.html").read_text()
    (tmp_path / "result.zip").write_bytes((tmp_path / "result.zip").read_bytes()[:-100])
    with pytest.raises(js.InputError, match="not a whole"):
        js.load_result(tmp_path)
