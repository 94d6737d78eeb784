import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
from coffea.nanoevents import BaseSchema, NanoAODSchema, PFNanoAODSchema

import jetsieve as js
from jetsieve.analysis import pileup
from support import TTBAR, assert_same_histograms, branches, run, stock_run, write_tree

stock = pytest.mark.filterwarnings("ignore:Missing cross-reference", "ignore:Found duplicate")


def test_histograms_are_those_of_the_public_functions_with_weights(tmp_path):
    arrays = branches(0, 1500)
    arrays["genWeight"] = weight = np.random.default_rng(0).normal(1, 1, 1500).astype("f4")
    path = write_tree(tmp_path / "weighted.root", arrays)
    result, jets = run(js.PileupProcessor(device="cpu"), path), js.read(path).jets
    prediction = js.load_model().predict(jets, "cpu")
    most = ak.fill_none(ak.max(ak.run_lengths(ak.sort(jets.true_z)), axis=1), 0).to_numpy()
    enough = ak.num(jets).to_numpy() >= 4
    kinds = {"signal": most >= 4, "background": enough & (most < 4), "few_jets": ~enough}
    scores = {
        "mlpl_4_6": js.mlpl(prediction.z, prediction.sigma, 4, 6).value,
        "mlpl_2_all": js.mlpl(prediction.z, prediction.sigma, 2).value,
        "llr_4_all": js.llr(prediction),
    }
    for kind, mask in kinds.items():
        assert result.histograms["events"]["weighted", "nominal", kind].value == pytest.approx(
            weight[mask].sum(dtype=float)
        )
        for name, score in scores.items():
            found = result.histograms[name]["weighted", "nominal", kind, :]
            scored = mask & (score > -np.inf)
            expected = found.copy().reset().fill(score[scored], weight=weight[scored])
            np.testing.assert_allclose(
                found.values(flow=True), expected.values(flow=True), atol=1e-9
            )
            np.testing.assert_allclose(
                found.variances(flow=True), expected.variances(flow=True), atol=1e-9
            )
    pull = ak.flatten((prediction.z - jets.true_z) / prediction.sigma).to_numpy()
    found = result.histograms["pull"]["weighted", :]
    expected = found.copy().reset().fill(pull, weight=np.repeat(weight, ak.num(jets).to_numpy()))
    np.testing.assert_allclose(found.values(flow=True), expected.values(flow=True), atol=1e-9)

    signal = kinds["signal"]
    for axis, x in (("pileup", arrays["Pileup_nPU"][signal]), ("pt", jets.pt[signal, 3])):
        found = result.histograms[f"mlpl_4_6_vs_{axis}"]["weighted", "signal", :, :]
        expected = found.copy().reset().fill(x, scores["mlpl_4_6"][signal], weight=weight[signal])
        np.testing.assert_allclose(found.values(flow=True), expected.values(flow=True), atol=1e-9)


@pytest.mark.parametrize("chunk_size", [53, 499, 1499])
def test_any_chunk_size_gives_the_same(result, chunk_size):
    found = run(
        js.PileupProcessor(save_columns=True, device="cpu"),
        {"ttbar": [TTBAR]},
        chunk_size=chunk_size,
    )
    assert_same_histograms(found, result)
    assert found.counts == result.counts
    assert found.columns.to_pydict() == result.columns.to_pydict()


@stock
@pytest.mark.parametrize("schema", [NanoAODSchema, BaseSchema])
def test_a_stock_coffea_runner_gives_the_same(result, schema):
    found = stock_run(
        js.PileupProcessor(save_columns=True, device="cpu"), {"ttbar": [TTBAR]}, schema, 400
    )
    assert_same_histograms(found["histograms"], result)
    assert found["counts"]["ttbar"] == result.counts["ttbar"]
    assert sorted(x for table in found["columns"] for x in table["entry"].to_pylist()) == list(
        range(1500)
    )


@stock
def test_a_stock_coffea_runner_on_parquet(tmp_path):
    arrays = branches()
    counters = {
        f"n{name}": ak.values_astype(ak.num(arrays[f"{name}_pt"]), "i4")
        for name in ("Jet", "Track")
    }
    ak.to_parquet(ak.Array(arrays | counters), tmp_path / "a.parquet", extensionarray=False)
    found = stock_run(
        js.PileupProcessor(),
        {"a": [str(tmp_path / "a.parquet")]},
        NanoAODSchema,
        100,
        format="parquet",
    )
    assert_same_histograms(
        found["histograms"], run(js.PileupProcessor(), write_tree(tmp_path / "a.root", arrays))
    )


@stock
def test_real_cms_events(data):
    path = data / "cms/pfnano.root"
    result = run(js.PileupProcessor(save_columns=True), path)
    assert_same_histograms(
        stock_run(js.PileupProcessor(), {"pfnano": [str(path)]}, PFNanoAODSchema, 10)["histograms"],
        result,
    )
    columns = ak.from_arrow(result.columns)
    assert np.nanmedian(ak.flatten(abs(columns.jet_z - columns.jet_true_z)).to_numpy(False)) < 0.15


def test_data_without_truth_gets_scores_and_pass_fractions(tmp_path, result):
    arrays = {k: x for k, x in branches(0, 1500).items() if k not in ("Jet_trueZ", "genWeight")}
    found = run(js.PileupProcessor(device="cpu"), write_tree(tmp_path / "data.root", arrays))
    score, summary = result.columns["mlpl_4_all"].to_numpy(), js.summarise(found)
    assert pileup.pass_fraction(found, "mlpl_4_all", -2.0)[0] == pytest.approx((score >= -2).mean())
    cut = summary["discriminants"]["mlpl_4_all"]["cut_for_pass_fraction"]["data"]["0.5"]
    assert cut == pytest.approx(np.median(score), abs=0.02)
    assert summary["discriminants"]["mlpl_4_all"]["working_points"] == []
    assert summary["jets"] == {"data": None}


def test_datasets_can_stand_in_for_truth(tmp_path):
    files = {
        name: [write_tree(tmp_path / f"{name}.root", branches(k, k + 200))]
        for name, k in (("hh", 0), ("qcd", 200))
    }
    counts = run(js.PileupProcessor(signal=["hh"]), files).counts
    assert counts["hh"]["events_signal"] == ak.sum(ak.num(js.read(files["hh"][0]).jets) >= 4)
    assert counts["hh"]["events_background"] == counts["qcd"]["events_signal"] == 0
    with pytest.raises(js.InputError, match="no dataset HH"):
        run(js.PileupProcessor(signal=["HH"]), files)


def test_empty_files_chunks_and_jets_are_ordinary(tmp_path):
    arrays = branches(0, 40)
    bare = arrays | {k: x[:, :0] for k, x in arrays.items() if x.ndim == 2}
    trackless = {k: x[:1] for k, x in arrays.items()} | {
        k: x[:1] for k, x in bare.items() if k.startswith("Track")
    }
    trackless["Jet_nTracks"] = trackless["Jet_nTracks"] * 0
    files = [
        write_tree(tmp_path / f"{k}.root", x)
        for k, x in enumerate((branches(0, 0), bare, trackless))
    ]
    result = run(js.PileupProcessor(save_columns=True), {"odd": files}, output=tmp_path / "out")
    assert result.complete
    assert result.counts["odd"]["sum_weights"] == result.events_read == 41
    assert np.isfinite(result.columns["mlpl_2_all"].to_numpy()).tolist() == [False] * 40 + [True]


def test_what_is_not_finite_is_left_out_and_counted(tmp_path):
    arrays = branches()
    first_track, last_jet = (
        ak.local_index(arrays["Track_z0"]) == 0,
        ak.local_index(arrays["Jet_pt"]) == 5,
    )
    arrays["Track_z0"] = ak.where(first_track, np.float32(np.inf), arrays["Track_z0"])
    arrays["Jet_pt"] = ak.where(last_jet, np.float32(np.nan), arrays["Jet_pt"])
    result = run(
        js.PileupProcessor(min_pt=0, max_eta=5), {"x": [write_tree(tmp_path / "x.root", arrays)]}
    )
    assert result.counts["x"]["tracks_not_finite"] == ak.sum(first_track) == 300
    assert result.counts["x"]["jets_not_finite"] == ak.sum(last_jet)
    assert sum("not finite" in note for note in js.summarise(result)["notes"]) == 2


def test_a_cpu_worker_loads_nothing_heavy(tmp_path):
    code = (
        "import sys, jetsieve as js;"
        f"js.run(js.PileupProcessor(device='cpu'), {TTBAR!r}, output={str(tmp_path)!r}, "
        "figures=False, progress=False);"
        "print({'torch', 'matplotlib.pyplot', 'cupy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
