"""The rows that `save_columns` keeps."""

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import jetsieve as js
from support import branches, own_score, quick_pileup, run, toy_jets, write_table, write_tree


@pytest.fixture
def files(tmp_path):
    return {
        name: [write_tree(tmp_path / f"{name}.root", branches(k, k + 50))]
        for name, k in (("a", 0), ("b", 50))
    }


def test_their_weights_hold_the_cross_sections(tmp_path):
    fileset = {
        name: {
            "files": [write_table(tmp_path / f"{name}.parquet", toy_jets(seed=k, signal=0))],
            "metadata": {"xsec": xsec, "sumw": 2000},
        }
        for k, (name, xsec) in enumerate({"ht500": 300, "ht1000": 2}.items())
    }
    processor = own_score(save_columns=True)
    in_memory = run(processor, fileset).columns.to_pandas()
    run(processor, fileset, output=tmp_path / "out", figures=False)
    for columns in (in_memory, pd.read_parquet(tmp_path / "out/columns")):
        totals = columns.groupby("dataset", observed=True).weight.sum()
        assert totals.to_dict() == pytest.approx({"ht500": 300, "ht1000": 2})
        assert (columns.generator_weight == 1).all()


def test_they_give_the_studys_own_figures(study):
    columns = study.columns.to_pandas()
    for name, figures in js.summarise(study)["taggers"].items():
        sign = 1 if figures["signal_side"] == "high" else -1
        passes = sign * columns[name] > sign * float(figures["printed_cut"])
        background, signal = (
            np.average(passes[own], weights=columns.study_weight[own])
            for own in (columns.label == 0, columns.label == 1)
        )
        assert signal == pytest.approx(0.5, abs=0.005), name
        assert 1 / background == pytest.approx(figures["rejection"], rel=0.01), name


def test_they_open_in_awkward_pandas_and_pyarrow(files, tmp_path):
    result = run(quick_pileup(save_columns=True), files, output=tmp_path / "out", figures=False)
    folder, expected = tmp_path / "out/columns", ["a"] * 50 + ["b"] * 50
    assert len(list(folder.iterdir())) > 1
    assert sorted(ak.from_parquet(folder).dataset.tolist()) == expected
    assert sorted(pd.read_parquet(folder).dataset) == expected
    assert sorted(pq.read_table(folder)["dataset"].to_pylist()) == expected
    assert sorted(ak.from_arrow(result.columns).dataset.tolist()) == expected


def test_a_merge_keeps_them(files, tmp_path):
    processor = quick_pileup(save_columns=True)
    run(processor, {"a": files["a"]}, output=tmp_path / "stored", figures=False)
    for stored in (js.load_result(tmp_path / "stored"), tmp_path / "stored"):
        merged = js.merge([stored, run(processor, {"b": files["b"]})])
        assert sorted(merged.columns["event"].to_pylist()) == list(range(1, 101))


@pytest.mark.parametrize("name", ["mine.parquet", "notes.txt"])
def test_a_users_file_among_them_is_left_alone(files, tmp_path, name):
    options = {"output": tmp_path / "out", "figures": False}
    run(quick_pileup(save_columns=True), files, **options)
    mine = tmp_path / "out/columns" / name
    write_table(mine, toy_jets())
    assert len(js.load_result(tmp_path / "out").columns) == 100
    for save_columns in (True, False):
        run(quick_pileup(save_columns=save_columns), files, overwrite=True, **options)
        assert mine.exists()
    assert list(mine.parent.iterdir()) == [mine]
