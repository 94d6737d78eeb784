"""Both jobs from real servers on loopback."""

import functools
import http.server
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import psutil
import pytest

import jetsieve as js
from jetsieve.inputs.sources.remote import list_files
from jetsieve.inputs.sources.root import RootSource
from support import BOOSTED, assert_same_histograms, branches, quick_pileup, run, write_tree


class Xrootd:
    def __init__(self, top):
        with socket.create_server(("127.0.0.1", 0)) as trial:
            self.port = trial.getsockname()[1]
        self.top, self.url = top, f"root://127.0.0.1:{self.port}//store"
        lines = [f"oss.localroot {top}", "all.export /store r/o", f"all.adminpath {top}/state"]
        lines += [f"all.pidpath {top}/state", "xrd.network nodnr"]
        (top / "config").write_text("\n".join([*lines, ""]))
        (top / "state").mkdir()
        (top / "state").chmod(0o777)

    def start(self):
        # xrootd has no setting for the address that it binds, but takes a socket that is bound.
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            user = "-R nobody" if os.getuid() == 0 else ""
            command = (
                f"export LISTEN_PID=$$ LISTEN_FDS=1; exec xrootd -I v4 -p {self.port} {user} "
                "-c config 3<&0 </dev/null"
            )
            self.process = subprocess.Popen(
                ["sh", "-c", command], cwd=self.top, stdin=listener, stderr=subprocess.DEVNULL
            )

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def store():
    """pytest's own folders are closed to the server's user."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        folder = Path(name, "store")
        for dataset, source in {
            "tt": js.sample("ttbar"),
            **{k: x[0] for k, x in BOOSTED.items()},
        }.items():
            (folder / dataset).mkdir(parents=True)
            for k in range(2):
                write_tree(
                    folder / dataset / f"part{k}.root",
                    branches(200 * k, 200 * k + 200, str(source)),
                )
        (folder / "tt/README.txt").write_text("No events.")
        yield folder


@pytest.fixture(scope="module")
def xrootd(store):
    pytest.importorskip("fsspec_xrootd")
    if not shutil.which("xrootd"):
        pytest.skip("needs the xrootd server")
    server = Xrootd(store.parent)
    server.start()
    yield server
    server.stop()


def job(name, top, **settings):
    if name == "pileup":
        return quick_pileup(**settings), {"tt": [f"{top}/tt/*.root"]}
    taggers = {"ddt": js.taggers.load("ddt")}
    fileset = {name: [f"{top}/{name}/part[01].root"] for name in BOOSTED}
    return js.DecorrelationProcessor(taggers, device="cpu", **settings), fileset


@pytest.mark.parametrize("name", ["pileup", "decorrelation"])
def test_a_job_reads_a_glob_from_xrootd_and_outlives_its_restart(store, xrootd, name, monkeypatch):
    monkeypatch.setattr("jetsieve.execution.opening.FIRST_WAIT", 0.1)
    restart = threading.Timer(0.5, xrootd.start)
    read = RootSource._read

    def read_until_the_server_dies(self, names, start, stop):
        if start == 100 and "://" in self.path and restart.ident is None:
            xrootd.stop()
            restart.start()
        return read(self, names, start, stop)

    monkeypatch.setattr(RootSource, "_read", read_until_the_server_dies)
    found = run(*job(name, xrootd.url), chunk_size=100, timeout=5)
    restart.join()
    assert found.complete
    assert_same_histograms(found, run(*job(name, store)))


def test_an_xrootd_folder_is_a_dataset_and_what_is_not_there_is_named(store, xrootd):
    assert run(quick_pileup(), f"{xrootd.url}/tt").counts["tt"]["events_read"] == 400
    for pattern in ("*/part1.root", "**/part1.root"):
        found = list_files(f"{xrootd.url}/{pattern}", 5)
        assert found == [f"{xrootd.url}/{name}/part1.root" for name in ("qcd", "tt", "w")]
    sockets = psutil.Process(xrootd.process.pid).net_connections()
    assert {x.laddr.ip for x in sockets} == {"127.0.0.1"}
    with pytest.raises(js.InputError, match="holds no event files"):
        run(quick_pileup(), f"{xrootd.url}/tt/*.parquet")
    with pytest.raises(js.JetsieveError, match="It is missing"):
        run(quick_pileup(), f"{xrootd.url}/tt/part7.root")


def test_an_xrootd_server_that_is_silent_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"root://127.0.0.1:{silent.getsockname()[1]}//store"
        for path in (f"{url}/*.root", f"{url}/a.root"):
            with pytest.raises(js.JetsieveError, match=r"timed out|cannot be reached"):
                run(quick_pileup(), path, timeout=1, retries=0)


class Folders(http.server.SimpleHTTPRequestHandler):
    """Python's own server, with ranges added. It fails to list one folder, and guards a file."""

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        if self.path == "/w/":
            return self.send_error(503)
        if "private" in self.path:
            return self.send_error(403)
        if "Range" not in self.headers or not path.is_file():
            return super().do_GET()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = path.read_bytes()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass


def test_a_glob_and_a_folder_over_http(store):
    handler = functools.partial(Folders, directory=store)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(512)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        top = f"http://127.0.0.1:{server.server_port}"
        try:
            expected = run(*job("pileup", store))
            assert_same_histograms(run(*job("pileup", top)), expected)
            assert_same_histograms(run(quick_pileup(), f"{top}/tt/"), expected)
            with pytest.raises(js.ReadError, match="server fails"):
                run(quick_pileup(), f"{top}/*/part0.root")
            for name, cause in (("absent", "It is missing"), ("private", "You may not read it")):
                with pytest.raises(js.JetsieveError, match=cause):
                    run(quick_pileup(), f"{top}/tt/{name}.root", retries=0)
        finally:
            server.shutdown()
    with pytest.raises(js.JetsieveError, match="cannot be reached"):
        run(quick_pileup(), f"{top}/tt/part0.root", retries=0)
