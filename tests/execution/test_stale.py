"""Earlier work is reused exactly when it would be done alike, and never left beside new work."""

import functools
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import jetsieve as js
from support import TTBAR, branches, cli, quick_pileup, run, write_tree


@pytest.fixture
def path(tmp_path):
    return write_tree(tmp_path / "x.root", branches(0, 300))


def selected(result):
    return sum(counts["events_selected"] for counts in result.counts.values())


def assert_never_reused(make, change, path, out):
    """The selection keeps 100 events before the `change`, and 200 after it."""
    options = {"output": out, "figures": False, "chunk_size": 150}
    for _ in range(2):
        assert selected(run(make(), path, **options)) == 100
    change()
    with pytest.raises(js.InputError, match="--overwrite"):
        run(make(), path, **options)
    assert selected(run(make(), path, overwrite=True, **options)) == 200


@pytest.mark.parametrize(
    "code",
    [
        "from mycuts import LAST\ndef select_events(events): return events.event <= LAST",
        "def select_events(events):\n    import mycuts\n    return events.event <= mycuts.LAST",
    ],
    ids=["imported first", "imported within"],
)
def test_an_edited_helper(tmp_path, path, code):
    (tmp_path / "cuts.py").write_text(code)
    (tmp_path / "mycuts.py").write_text("LAST = 100")
    make = functools.partial(quick_pileup, selection=str(tmp_path / "cuts.py"))
    change = functools.partial((tmp_path / "mycuts.py").write_text, "LAST = 200")
    assert_never_reused(make, change, path, tmp_path / "out")


@pytest.fixture
def users_module(tmp_path, monkeypatch):
    """Imported as a script would, so that pickle knows its functions by name alone."""
    (tmp_path / "own_cuts.py").write_text(
        "LAST = 100\n"
        "def up_to(events, factor=1): return events.event <= factor * LAST\n"
        "def up_to_twice(events, factor=1): return events.event <= 2 * factor * LAST\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("own_cuts")
    del sys.modules["own_cuts"]


def test_a_changed_global(tmp_path, path, users_module):
    make = functools.partial(quick_pileup, select_events=users_module.up_to)
    assert_never_reused(make, lambda: setattr(users_module, "LAST", 200), path, tmp_path / "out")


def test_a_partial_of_a_changed_function(tmp_path, path, users_module):
    def change():
        users_module.up_to.__code__ = users_module.up_to_twice.__code__

    select = functools.partial(users_module.up_to, factor=1)
    assert_never_reused(lambda: quick_pileup(select_events=select), change, path, tmp_path / "out")


def test_a_changed_file_that_the_function_reads(tmp_path, path):
    last = tmp_path / "last.txt"
    last.write_text("100")
    make = functools.partial(
        quick_pileup, select_events=lambda events: events.event <= int(last.read_text())
    )
    assert_never_reused(make, lambda: last.write_text("200"), path, tmp_path / "out")


def test_a_changed_file_that_a_library_reads_for_the_function(tmp_path, path):
    wanted = tmp_path / "wanted.parquet"

    def want(last):
        pq.write_table(pa.table({"event": [*range(1, 51), *range(101, last + 51)]}), wanted)

    def select(events):
        return np.isin(events.event, pq.read_table(wanted)["event"].to_numpy())

    want(100)
    make = functools.partial(quick_pileup, select_events=select)
    assert_never_reused(make, lambda: want(200), path, tmp_path / "out")


def test_a_changed_environment_variable(tmp_path, path, monkeypatch):
    monkeypatch.setenv("LAST_EVENT", "100")
    make = functools.partial(
        quick_pileup, select_events=lambda events: events.event <= int(os.environ["LAST_EVENT"])
    )
    assert_never_reused(make, lambda: monkeypatch.setenv("LAST_EVENT", "200"), path, tmp_path / "o")


def test_a_partial_with_another_argument(tmp_path, path):
    def up_to(events, last):
        return events.event <= last

    values = [100]
    assert_never_reused(
        lambda: quick_pileup(select_events=functools.partial(up_to, last=values[-1])),
        lambda: values.append(200),
        path,
        tmp_path / "out",
    )


def test_a_selection_resumes_in_another_process_however_its_file_is_spelled(tmp_path, path):
    (tmp_path / "cuts.py").write_text(
        "NAMES = {'event', 'run', 'genWeight', 'Pileup_nPU'}\n"
        "def select_events(events):\n"
        "    return sum(events[x] for x in NAMES if x in {'event', 'a', 'b', 'c'}) <= 100\n"
    )
    command = [sys.executable, "-m", "jetsieve", "run", "pileup", path, "--no-figures", "-o", "out"]
    for seed, more in (("1", ["cuts.py", "--max-chunks", "1"]), ("2", ["./cuts.py"])):
        subprocess.run(
            [*command, "--workers", "1", "--chunk-size", "50", "--selection", *more],
            cwd=tmp_path,
            env=os.environ | {"PYTHONHASHSEED": seed},
            check=True,
        )
    result = js.load_result(tmp_path / "out")
    assert (result.complete, selected(result)) == (True, 100)


def test_workers_get_the_modules_beside_a_selection(tmp_path, path):
    (tmp_path / "mycuts.py").write_text("def keep(events): return events.event <= 100")
    (tmp_path / "cuts.py").write_text(
        "import mycuts\ndef select_events(events): return mycuts.keep(events)"
    )
    processor = quick_pileup(selection=str(tmp_path / "cuts.py"))
    assert selected(run(processor, path, workers=2, chunk_size=50)) == 100


class Interruption:
    """A selection that acts as Ctrl-C at one entry, once, and notes the chunks that it sees."""

    def __init__(self, folder):
        self.armed, self.log = folder / "armed", folder / "log"

    def __call__(self, events):
        if events.metadata["entrystart"] >= 200 and self.armed.exists():
            self.armed.unlink()
            raise KeyboardInterrupt
        with self.log.open("a") as log:
            log.write(f"{len(events)}\n")
        return events.event > 0

    def entries_seen(self):
        seen = sum(map(int, self.log.read_text().split()))
        self.log.unlink()
        return seen


def contents(folder):
    visible = (x for x in folder.rglob("*") if "/." not in f"/{x.relative_to(folder)}")
    return {x: x.read_bytes() for x in visible if x.is_file()}


def test_an_interrupted_run_leaves_the_trial_before_it_whole(tmp_path, path):
    out, select = tmp_path / "out", Interruption(tmp_path)
    processor = quick_pileup(select_events=select, save_columns=True)
    options = {"output": out, "chunk_size": 50, "figures": False}
    run(processor, path, max_chunks=1, **options)
    before = contents(out)
    select.armed.touch()
    with pytest.raises(KeyboardInterrupt):
        run(processor, path, **options)
    assert contents(out) == before
    assert run(processor, path, **options).columns["entry"].to_pylist() == list(range(300))


def test_an_interrupted_overwrite_resumes_by_the_same_command(tmp_path):
    select, options = Interruption(tmp_path), {"output": tmp_path / "out", "figures": False}
    run(quick_pileup(min_pt=30), TTBAR, **options)
    path = write_tree(tmp_path / "x.root", branches(0, 300))
    again = functools.partial(
        run, quick_pileup(select_events=select), path, overwrite=True, chunk_size=50, **options
    )
    select.armed.touch()
    with pytest.raises(KeyboardInterrupt):
        again()
    select.entries_seen()
    assert again().events_read == 300
    # The 100 that were left, and a chunk on which the function is tried again.
    assert select.entries_seen() <= 150


def test_no_figure_outlives_a_new_plot(tmp_path, path):
    run(quick_pileup(), path, output=tmp_path / "out", formats=["pdf"], label="Old")
    mine = tmp_path / "out/figures/mine.pdf"
    mine.write_text("mine")
    assert cli("plot", tmp_path / "out", "--formats", "png", "--label", "New").exit_code == 0
    assert list(mine.parent.glob("*.pdf")) == [mine]
    assert list(mine.parent.glob("*.png"))


def test_a_truncated_file_of_columns_is_never_complete(tmp_path, path):
    options = {"output": tmp_path / "out", "figures": False}
    run(quick_pileup(save_columns=True), path, **options)
    (part,) = Path(tmp_path, "out/columns").iterdir()
    part.write_bytes(part.read_bytes()[:-100])
    with pytest.raises(js.InputError, match=part.name):
        run(quick_pileup(save_columns=True), path, **options)
    with pytest.raises(js.InputError, match=part.name):
        len(js.load_result(tmp_path / "out").columns)
    assert len(run(quick_pileup(save_columns=True), path, overwrite=True, **options).columns) == 300
