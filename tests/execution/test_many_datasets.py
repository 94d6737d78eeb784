"""Memory follows what is filled, and not the number of datasets and variations."""

import tracemalloc

import pytest

import jetsieve as js
from support import (
    assert_same_histograms,
    branches,
    own_score,
    quick_pileup,
    run,
    toy_jets,
    write_table,
    write_tree,
)


def peak_megabytes(processor, files):
    js.summarise(run(processor, dict([next(iter(files.items()))])))
    tracemalloc.start()
    try:
        js.summarise(run(processor, files))
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def tables(jets, folder, count):
    return {
        f"d{k}": [write_table(folder / f"{k}.parquet", jets[20 * k : 20 * k + 20].assign(up=1.1))]
        for k in range(count)
    }


def test_many_small_datasets_of_jets(table, tmp_path):
    assert peak_megabytes(js.DecorrelationProcessor(), tables(table, tmp_path, 30)) < 150


def test_many_small_datasets_of_events(tmp_path):
    files = {
        f"d{k}": [write_tree(tmp_path / f"{k}.root", branches(10 * k, 10 * k + 10))]
        for k in range(30)
    }
    assert peak_megabytes(js.PileupProcessor(), files) < 100


def test_many_variations(table, tmp_path):
    processor = js.DecorrelationProcessor(variations={f"v{k}": "up" for k in range(100)})
    assert peak_megabytes(processor, tables(table, tmp_path, 2)) < 150


@pytest.mark.parametrize("stored", [True, False])
def test_sums_that_outgrow_the_memory_go_to_disk_and_come_back(tmp_path, monkeypatch, stored):
    files, processor = tables(toy_jets(), tmp_path, 4), own_score(variations={"up": "up"})
    expected = run(processor, files)
    monkeypatch.setattr("jetsieve.execution.totals.MOST_BYTES", 0)
    options = {"output": tmp_path / "out", "figures": False} if stored else {}
    assert_same_histograms(run(processor, files, chunk_size=7, **options), expected)


def test_a_histogram_too_large_to_hold_is_refused_and_can_be_had_in_parts(tmp_path, monkeypatch):
    files = {
        name: [write_tree(tmp_path / f"{name}.root", branches(k, k + 50))]
        for name, k in (("a", 0), ("b", 50))
    }
    result = run(quick_pileup(), files)
    whole = result.histogram("mlpl_4_all")
    monkeypatch.setattr("jetsieve.processors.histograms.MOST_BYTES", whole.view(True).nbytes * 0.7)
    with pytest.raises(js.InputError, match=r"result\.histogram"):
        result.histograms["mlpl_4_all"]
    assert result.histogram("mlpl_4_all", "b")["b", ...] == whole["b", ...]
