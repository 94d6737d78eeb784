"""One pass through each library that we need. `.ci/lowest` runs it with their oldest versions."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import NanoAODSchema

import jetsieve as js
from support import BOOSTED, TTBAR, assert_same_histograms, cli, quick_pileup, run, stock_run


def succeeds(*arguments):
    done = cli(*arguments)
    assert done.exit_code == 0, done.output


def test_the_pileup_job_is_stored_reloaded_and_exported(tmp_path, result):
    options = "--save-columns", "--formats", "png", "--label", "CMS"
    succeeds("run", "pileup", TTBAR, *options, "-o", tmp_path)
    assert_same_histograms(js.load_result(tmp_path), result)
    succeeds("export", tmp_path, "-o", tmp_path / "h.root")
    assert uproot.open(tmp_path / "h.root")["ttbar/mlpl_4_all/nominal/signal"].values().sum() > 100
    succeeds("export", tmp_path, "--format", "friend", "-o", tmp_path / "friends")
    assert uproot.open(tmp_path / "friends/ttbar/ttbar.root")["Friends"].num_entries == 1500


def test_the_decorrelation_job_on_dask_is_exported_for_a_fit(tmp_path):
    files = [paths[0] for paths in BOOSTED.values()]
    options = (
        "--workers",
        2,
        "--executor",
        "dask",
        "--formats",
        "png",
        "--mass-bins",
        "50,70,90,150",
    )
    succeeds("run", "decorrelation", *files, *options, "-o", tmp_path)
    assert js.summarise(js.load_result(tmp_path))["taggers"]["flat"]["rejection"] > 8
    for kind, name in (("pyhf", "ws.json"), ("combine", "card.txt")):
        choice = "--tagger", "flat", "--format", kind
        succeeds("export", tmp_path, *choice, "-o", tmp_path / name)
    assert len(json.loads((tmp_path / "ws.json").read_text())["channels"]) == 2


def test_nanoevents_in_a_selection_and_under_a_stock_runner():
    processor = quick_pileup(select_events=lambda events: ak.any(events.Jet.pt > 99, axis=1))
    ours = run(processor, {"tt": [TTBAR]})
    assert 0 < ours.counts["tt"]["events_selected"] < 1500
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NanoAODSchema, "warn_missing_crossrefs", False)
        theirs = stock_run(processor, {"tt": [TTBAR]}, NanoAODSchema)
    assert_same_histograms(theirs["histograms"], ours)


def test_models_go_to_onnx_and_back(tmp_path, events):
    js.export_model("paper", "onnx", tmp_path / "m.onnx")
    found, expected = (
        ak.flatten(model.predict(events.jets[:9]).z)
        for model in (js.OnnxZModel(tmp_path / "m.onnx"), js.load_model("paper"))
    )
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("job", ["pileup", "decorrelation"])
def test_a_result_of_format_1_opens(job):
    stored = Path(__file__).parent / "stored/version_1"
    events = json.loads((stored / "expected.json").read_text())["results"][job][0]
    assert js.summarise(js.load_result(stored / f"{job}.zip"))["events_read"] == events


def test_public_files_of_each_container(data):
    for name in (
        "cms/pfnano_rntuple.root",
        "atlas/PHYSLITE_example.root",
        "atlas/simulated_dumper.h5",
    ):
        assert ak.count(js.read(data / name).jets.tracks.z) > 100
    assert "Layout: nanoaod" in js.inspect(data / "cms/nano_dy.parquet")


def test_a_few_events_are_simulated(tmp_path):
    settings = {"events": 4, "mass": 100, "min_pt": 500, "seed": 0, "workers": 1}
    (path,) = js.simulate("zprime", tmp_path / "z.root", progress=False, **settings)
    assert ak.mean(js.read(path).jets.pt) > 400
