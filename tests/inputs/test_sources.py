"""Files are told apart, branches are not mistaken for each other, and stalls time out."""

import http.server
import re
import shutil
import threading
from contextlib import closing, contextmanager

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import jetsieve as js
from jetsieve.inputs.sources.opening import open_source
from support import run

ENDINGS = ["root", "parquet", "h5", "csv"]


def jets(count, seed=0):
    rng = np.random.default_rng(seed)
    ranges = {"mass": (60, 200), "pt": (300, 900), "tau21": (0.1, 0.9)}
    return {name: rng.uniform(*limits, count) for name, limits in ranges.items()}


def write(path, columns):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(columns)
    elif path.suffix == ".root":
        with uproot.recreate(path) as file:
            file.mktree("tree", columns)
    elif path.suffix == ".csv":
        np.savetxt(path, np.transpose([*columns.values()]), "%.4f", ",", header=",".join(columns))
    else:
        plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
        pq.write_table(pa.table(columns), path, **plain)
    return str(path)


def identity(path):
    with closing(open_source(str(path))) as source:
        return source.identity


def datasets_of(fileset):
    return list(run(js.DecorrelationProcessor(device="cpu"), fileset).counts)


@pytest.mark.parametrize("ending", ["h5", "parquet", "csv"])
def test_a_table_and_its_changed_copy_are_different_files(tmp_path, ending):
    columns = jets(20_000)
    first = write(tmp_path / f"nominal.{ending}", columns)
    columns["pt"][9_000:11_000] *= 1.03
    second = write(tmp_path / f"shifted.{ending}", columns)
    assert datasets_of([first, second]) == ["nominal", "shifted"]
    with pytest.raises(js.InputError, match="listed twice"):
        datasets_of([first, shutil.copy(first, tmp_path / f"copy.{ending}")])


def test_one_narrow_column_tells_large_hdf5_tables_apart(tmp_path):
    columns = {f"x{k}": np.zeros(5_000, "u1" if k == 150 else "f8") for k in range(300)}
    first = write(tmp_path / "a.h5", columns)
    second = write(tmp_path / "b.h5", columns | {"x150": columns["x150"] + 1})
    assert identity(first) != identity(second)
    with serving(tmp_path / "a.h5") as server:
        assert identity(server.url) == identity(first)


def test_an_identity_begins_with_the_one_that_stored_models_list(tmp_path):
    (tmp_path / "jets.csv").write_text("pt,mass\n300,80\n")
    assert identity(tmp_path / "jets.csv").startswith("5113fb96cdcd80e38574d92ab191e700")


def test_trees_of_one_name_in_two_directories_are_two_datasets(tmp_path):
    path = str(tmp_path / "both.root")
    with uproot.recreate(path) as file:
        file.mktree("sig/tree", jets(50, 1))
        file.mktree("qcd/tree", jets(50, 2))
    assert datasets_of({"a": {path: "sig/tree"}, "b": {path: "qcd/tree"}}) == ["a", "b"]
    with pytest.raises(js.InputError, match="listed twice"):
        datasets_of({"a": {path: "sig/tree"}, "b": {path: "/sig/tree;1"}})


def test_two_branches_of_one_name_are_refused(tmp_path):
    path, columns = tmp_path / "twice.root", jets(50)
    with uproot.recreate(path, compression=None) as file:
        file.mktree("tree", columns | {"tau2X": 1 - columns["tau21"]})
    path.write_bytes(path.read_bytes().replace(b"tau2X", b"tau21"))
    table = pa.table([*columns.values(), 1 - columns["tau21"]], [*columns, "tau21"])
    pq.write_table(table, tmp_path / "twice.parquet")
    for name in ("twice.root", "twice.parquet"):
        with pytest.raises(js.InputError, match="2 branches called tau21"):
            datasets_of(tmp_path / name)


def test_a_branch_can_be_named_by_its_path(tmp_path, monkeypatch):
    """uproot cannot write sub-branches, so two are hung below others after the file is read."""
    columns = jets(5) | {"ptX": np.full(5, 7.0), "raw": np.zeros(5), "calibrated": np.zeros(5)}
    path, opened = write(tmp_path / "split.root", columns), uproot.open

    def open_with_sub_branches(*arguments, **options):
        file = opened(*arguments, **options)
        top = {branch.name: branch for branch in file["tree"].branches}
        for branch in top.values():
            assert branch.cache_key  # It is worked out once, from the branch's original place.
        top["ptX"]._bases[0]._members["fName"] = "pt"
        for parent, child in (("calibrated", "pt"), ("raw", "ptX")):
            top[parent]._members["fBranches"] = [top.pop(child)]
        file["tree"]._members["fBranches"] = list(top.values())
        return file

    monkeypatch.setattr(uproot, "open", open_with_sub_branches)
    with closing(open_source(path)) as source:
        with pytest.raises(js.InputError, match="by its path: raw/pt or calibrated/pt"):
            source.read(["pt"], 0, 5)
        found = source.read(["raw/pt", "calibrated/pt"], 0, 5)
    assert found["raw/pt"].tolist() == [7] * 5
    assert found["calibrated/pt"].tolist() == columns["pt"].tolist()


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves ranges of one file. The server's `stall` says where it falls silent."""

    def do_HEAD(self):
        server = self.server
        if server.stall == "before the headers":
            server.done.wait()
            return b""
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        part = server.content[int(span[1]) : int(span[2]) + 1] if span else server.content
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return part

    def do_GET(self):
        server, part = self.server, self.do_HEAD()
        if server.stall == "in the body":
            self.wfile.write(part[:10])
            server.done.wait()
            return
        pieces, server.pieces = server.pieces, 1
        for piece in np.array_split(np.frombuffer(part, "u1"), pieces):
            self.wfile.write(piece.tobytes())
            if pieces > 1:
                server.done.wait(0.1)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512
    stall, pieces = None, 1


@contextmanager
def serving(path):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.content, server.done = path.read_bytes(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/{path.name}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.done.set()
            server.shutdown()


@pytest.mark.parametrize("stall", ["before the headers", "in the body"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_server_that_stalls_at_opening_times_out(tmp_path, ending, stall):
    write(tmp_path / f"jets.{ending}", jets(100))
    with serving(tmp_path / f"jets.{ending}") as server:
        server.stall = stall
        with pytest.raises(js.ReadError, match=r"time-out of 0\.2 s"):
            open_source(server.url, timeout=0.2)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_server_that_stalls_at_a_later_read_times_out(tmp_path, ending):
    # Larger than what is read ahead, so that the column must be fetched.
    columns = jets(100 if ending in ("root", "csv") else 800_000)
    write(tmp_path / f"jets.{ending}", columns)
    with (
        serving(tmp_path / f"jets.{ending}") as server,
        closing(open_source(server.url, timeout=1.5)) as source,
    ):
        server.stall = "in the body"
        with pytest.raises(js.ReadError, match=r"time-out of 1\.5 s"):
            source.read(["mass", "pt"], 0, source.entries)


def test_a_slow_transfer_is_not_cut(tmp_path):
    columns = jets(100)
    write(tmp_path / "jets.parquet", columns)
    with serving(tmp_path / "jets.parquet") as server:
        server.pieces = 20
        with closing(open_source(server.url, timeout=1.5)) as source:
            assert source.read(["pt"], 0, 100)["pt"].tolist() == columns["pt"].tolist()
