"""Rates, cuts and turn-ons, against the same worked out by hand from the events."""

import json
import os
import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
import uproot

import jetsieve as js
from jetsieve.analysis import comparison
from support import BOOSTED, TTBAR, branches, cli, run, write_tree

CUT = "llr_4_all>=1.5"


def study(fileset, model="default", luminosity=None, **settings):
    processor = js.PileupProcessor(model, save_columns=True, device="cpu", **settings)
    return run(processor, fileset, luminosity=luminosity)


@pytest.fixture(scope="module")
def fileset(tmp_path_factory):
    """A signal, and two slices of a softer background with uneven weights."""
    folder, found = tmp_path_factory.mktemp("slices"), {}
    for k, (name, xsec, scale) in enumerate(
        [("hh", 0.012, 1), ("low", 3e4, 0.5), ("high", 2e3, 0.8)]
    ):
        arrays = branches(500 * k, 500 * k + 500)
        arrays["GenJet_pt"], arrays["GenJet_eta"] = 1.1 * arrays["Jet_pt"], arrays["Jet_eta"]
        arrays["Jet_pt"] = arrays["Jet_pt"] * np.float32(scale)
        if k:
            arrays["genWeight"] = np.random.default_rng(k).uniform(0.5, 2, 500).astype("f4")
        found[name] = {"files": [write_tree(folder / f"{name}.root", arrays)]}
        found[name]["metadata"] = {"xsec": xsec}
    return found


def rows_of(result, dataset):
    rows = ak.from_arrow(result.columns)
    return rows[rows.dataset == dataset]


def passing(result, dataset):
    rows = rows_of(result, dataset)
    return ak.sum(rows.generator_weight[rows.llr_4_all >= 1.5]) / ak.sum(rows.generator_weight)


@pytest.mark.parametrize("luminosity", [None, 140])
def test_a_rate_is_luminosity_times_cross_section_over_the_slices(fileset, luminosity):
    settings = {"signal": ["hh"], "cut": [CUT], "instantaneous_luminosity": 2e34}
    result = study(fileset, luminosity=luminosity, **settings)
    found = js.summarise(result)["cuts"][CUT]
    low, high = 0.02 * 3e4 * passing(result, "low"), 0.02 * 2e3 * passing(result, "high")
    assert found["rate_hz"]["value"] == pytest.approx(low + high)
    assert found["rate_hz_by_dataset"]["hh"]["value"] == pytest.approx(
        0.02 * 0.012 * passing(result, "hh")
    )
    assert found["efficiency"]["value"] == pytest.approx(passing(result, "hh"))
    rng, tries = np.random.default_rng(0), 0
    for name, xsec in (("low", 3e4), ("high", 2e3)):
        rows, drawn = rows_of(result, name), rng.integers(500, size=(2000, 500))
        weights, passes = rows.generator_weight.to_numpy(), rows.llr_4_all.to_numpy() >= 1.5
        tries += 0.02 * xsec * (weights * passes)[drawn].sum(axis=1) / weights[drawn].sum(axis=1)
    assert found["rate_hz"]["error"] == pytest.approx(np.std(tries), rel=0.1)


def test_an_input_rate_is_shared_by_cross_section_and_never_guessed(fileset):
    settings = {"signal": ["hh"], "cut": [CUT], "input_rate": 8000}
    result = study(fileset, **settings)
    expected = 8000 * (3e4 * passing(result, "low") + 2e3 * passing(result, "high")) / 3.2e4
    found = js.summarise(result)["cuts"][CUT]
    assert found["rate_hz"]["value"] == pytest.approx(expected)
    assert list(found["rate_hz_by_dataset"]) == ["low", "high"]
    bare = {name: own["files"] for name, own in fileset.items()}
    summary = js.summarise(study(bare, **settings))
    assert "rate_hz" not in summary["cuts"][CUT]
    assert any("There is no rate" in note for note in summary["notes"])
    with pytest.raises(js.InputError, match="cross-section of low"):
        study(bare, signal=["hh"], instantaneous_luminosity=2e34)

    result = study(bare["low"], cut=[CUT], live_time=10)
    rows = rows_of(result, "low")
    weights = rows.weight[rows.llr_4_all >= 1.5].to_numpy()
    assert js.summarise(result)["cuts"][CUT]["rate_hz"] == pytest.approx(
        {"value": weights.sum() / 10, "error": np.linalg.norm(weights) / 10}
    )


@pytest.mark.parametrize("denominator", ["all", "true_jets"])
def test_every_printed_cut_does_again_what_its_row_says(fileset, denominator):
    settings = {"signal": ["hh"], "instantaneous_luminosity": 2e34, "denominator": denominator}
    first = js.summarise(study(fileset, thresholds=[25, 30], target_rate=[60], **settings))
    assert {"pt_4_all", "rpt_4_all", "truth_4_all", "association_4_all"} < first["methods"].keys()
    best = [x["by_rate"]["60"] for x in first["methods"].values()]
    rows = [x["by_efficiency"]["0.5"] for x in first["methods"].values()]
    assert any("@" in row["cut"] for row in rows)
    cuts = list(dict.fromkeys(row["cut"] for row in (*rows, *best)))
    again = js.summarise(study(fileset, cut=cuts, **settings))["cuts"]
    for row in (*rows, *best):
        own = again[row["cut"]]
        assert own["efficiency"]["value"] == pytest.approx(row["efficiency"]["value"], abs=0.007)
        assert own["rate_hz"]["value"] == pytest.approx(row["rate_hz"]["value"], abs=2.5)
    assert all(again[row["cut"]]["rate_hz"]["value"] <= 60 for row in best)


def test_a_slice_of_which_nothing_passes_still_counts_in_the_error(fileset):
    soft = fileset | {"low": fileset["low"] | {"metadata": {"xsec": 1e8}}}
    settings = {"signal": ["hh"], "instantaneous_luminosity": 2e34, "target_rate": [5]}
    result = study(soft, cut=["4c75"], **settings)
    summary, weights = js.summarise(result), rows_of(result, "low").weight.to_numpy()
    found = summary["cuts"]["4c75"]
    assert found["rate_hz_by_dataset"]["low"]["value"] == 0 < found["rate_hz"]["value"]
    one_event = 0.02 * (weights**2).sum() / weights.sum()
    assert found["rate_hz"]["error"] == pytest.approx(one_event, rel=1e-3)
    assert any("too small to give the rate" in note for note in summary["notes"])
    assert [x["by_rate"]["5"]["cut"] for x in summary["methods"].values()] == [None] * 11


def test_skims_parts_and_datasets_without_jets_give_no_wrong_rate(fileset):
    skim = {"a": fileset["hh"] | {"metadata": {"xsec": 1e3, "sumw": 5000}}}
    found = js.summarise(study(skim, cut=["4c20"], instantaneous_luminosity=2e34))["cuts"]["4c20"]
    passes = found["rate_hz"]["value"] / 20
    assert found["rate_hz"]["error"] == pytest.approx(20 * np.sqrt(passes * (1 - passes) / 5000))
    processor = js.PileupProcessor(cut=["4c20"], live_time=10)
    part = js.summarise(run(processor, TTBAR, max_chunks=1, chunk_size=50))
    assert "rate_hz" not in part["cuts"]["4c20"]
    unscaled = fileset | {"low": {"files": fileset["low"]["files"]}}
    with pytest.raises(js.InputError, match="low has no cross-section"):
        study(unscaled, signal=["hh"], min_pt=80, input_rate=10)


def test_each_of_several_signals_gets_its_own_efficiency(fileset):
    result = study(fileset, signal=["hh", "high"], cut=[CUT])
    numbers = js.compare({"a": result, "b": result})["numbers"]
    for name in ("hh", "high"):
        own = numbers[f"{name} alone: {CUT}: efficiency for all selected events"]["a"]
        assert own["value"] == pytest.approx(passing(result, name))


def test_a_scanned_threshold_is_a_run_with_that_selection():
    scanned, direct = study(TTBAR, thresholds=[35]), study(TTBAR, min_pt=35)
    for name in ("mlpl_4_6", "llr_4_all", "median_mlpl_4_all", "pt_4_all", "truth_4_all"):
        own, other = (
            x.histograms[f"{name}_scan"]["ttbar", "35", sum, :].values() for x in (scanned, direct)
        )
        assert own.tolist() == other.tolist()
        assert own.sum() > 100


def test_a_trigger_has_all_events_as_its_denominator_and_needs_each_leg():
    result = study(TTBAR, "paper", trigger="preselZ120XX2c90XX2c20")
    rows = rows_of(result, "ttbar")
    expected = (rows.mlpl_4_all >= -12) & (ak.sum(rows.jet_pt > 90, axis=1) >= 2)
    assert rows.trigger.tolist() == expected.tolist()
    assert 0.1 < ak.mean(expected) < 0.6 * ak.mean(rows.mlpl_4_all >= -12)
    assert js.summarise(result)["trigger"]["efficiency"]["value"] == pytest.approx(
        ak.mean(expected)
    )
    legs = study(TTBAR, "paper", cut=["mlpl_4_all >= -12 & 2c20 & 2c90"])
    (own,) = js.summarise(legs)["cuts"].values()
    assert own["efficiency"]["value"] == pytest.approx(ak.mean(expected))
    assert "Z120" in js.plot.efficiency(result, "pt").get_legend().texts[0].get_text()


def test_a_printed_trigger_name_keeps_what_it_was_printed_for():
    point = js.summarise(study(TTBAR, "paper"))["discriminants"]["mlpl_3_all"]["working_points"][2]
    found = js.summarise(study(TTBAR, "paper", trigger=point["trigger"]))["trigger"]
    assert found["efficiency"]["value"] == pytest.approx(point["trigger_efficiency"])
    assert found["efficiency_by_denominator"]["true_jets"]["value"] == pytest.approx(
        0.95, abs=0.005
    )


def test_hitz_names_cut_on_stored_z(tmp_path):
    (layout := tmp_path / "l.yaml").write_text(
        "length_unit: mm\nenergy_unit: GeV\njets: {pt: pt, eta: eta, z: z, sigma: sigma}"
    )
    jets = js.read(TTBAR).jets
    found = js.load_model("paper").predict(jets)
    ak.to_parquet(
        ak.Array({"pt": jets.pt, "eta": jets.eta, "z": found.z, "sigma": found.sigma}),
        path := tmp_path / "a.parquet",
    )
    result = study(str(path), None, layout=layout, trigger="preselHZ128MAXMULT30cXX4c20")
    expected = js.mlpl(found.z, found.sigma, 4).value >= -12.8
    assert result.columns["trigger"].to_pylist() == expected.tolist()


def test_the_turn_on_has_no_threshold_in_its_denominator(fileset):
    result = study(fileset, signal=["hh"], cut=["pt_4_all>40"])
    true = uproot.open(fileset["hh"]["files"][0])["Events"].arrays(["GenJet_pt", "GenJet_eta"])
    central = ak.sort(true.GenJet_pt[abs(true.GenJet_eta) < 2.4], ascending=False)
    fourth = central[ak.num(central) >= 4][:, 3].to_numpy()
    found = result.histograms["turn_on"]["hh", 0, :, :] / result.scales["hh"]
    edges = found.axes[0].edges
    assert found[:, sum].values() == pytest.approx(np.histogram(fourth, edges)[0])
    assert found[:, "pass"].values() == pytest.approx(np.histogram(fourth[fourth > 44], edges)[0])
    assert fourth.min() < 20
    assert js.plot.turn_on(result).containers
    assert len(js.plot.rates(result).lines) == 9


def test_reference_jets_in_only_one_file_and_an_unused_denominator_are_not_passed_over(fileset):
    files = {"a": [*fileset["low"]["files"], str(TTBAR)]}
    with pytest.raises(js.InputError, match="lacks GenJet_pt"):
        study(files, cut=["4c20"])
    assert "Add a background" in js.summarise(study(TTBAR, denominator="jets"))["notes"][0]


def test_a_shift_moves_the_rate(fileset):
    settings = {"signal": ["hh"], "cut": ["4c30"], "instantaneous_luminosity": 2e34}
    shifts = {"jes": {"Jet_pt": lambda events: 1.5 * events.Jet_pt}}
    number = js.summarise(study(fileset, shifts=shifts, **settings))["variations"][
        "4c30: rate [Hz]"
    ]
    expected = js.summarise(study(fileset, **settings | {"cut": ["4c20"]}))["cuts"]["4c20"]
    assert number["sources"]["jes"]["up"] == pytest.approx(expected["rate_hz"]["value"])


def test_pairs_show_understated_errors_without_truth(tmp_path):
    arrays = branches(0, 1500)
    del arrays["Jet_trueZ"], arrays["Jet_trueVertex"]
    summary = js.summarise(study(write_tree(tmp_path / "good.root", arrays)))
    assert summary["calibration"]["good"]["width"] == pytest.approx(1, abs=0.15)
    assert not summary["notes"]
    errors = arrays["Track_z0Err"]
    noise = ak.unflatten(np.random.default_rng(0).normal(size=ak.count(errors)), ak.num(errors))
    arrays["Track_z0"] = ak.values_astype(arrays["Track_z0"] + 8**0.5 * noise * errors, "f4")
    notes = js.summarise(study(write_tree(tmp_path / "bad.root", arrays)))["notes"]
    assert any("as far apart as their σ say" in note for note in notes)


def test_jets_beyond_the_tracks_are_said_plainly():
    (note,) = js.summarise(study(TTBAR, max_eta=4))["notes"]
    assert note.startswith("The tracks of ttbar end at |η| = 2.5")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cut": ["llr_4_all<3"]}, "is not a cut"),
        ({"cut": ["llr_4_all>=nan"]}, "is not a cut"),
        ({"cut": ["llr_4_all>=3,3"]}, "is not a cut"),
        ({"cut": ["llr_4_all@15>=3"]}, "Lower --min-pt"),
        ({"cut": ["4c15"]}, "Lower --min-pt"),
        ({"cut": [CUT, CUT]}, "given twice"),
        ({"thresholds": [15]}, "Lower --min-pt"),
        ({"input_rate": 9, "target_rate": [5, 5]}, "given twice"),
        ({"target_rate": [5]}, "needs rates"),
        ({"input_rate": 5, "live_time": 1}, "Choose one"),
        ({"instantaneous_luminosity": 2}, "instantaneous_luminosity"),
    ],
)
def test_what_is_unclear_is_refused(settings, words):
    with pytest.raises(js.InputError, match=words):
        js.PileupProcessor(**settings)


def test_files_without_pileup_tracks_are_marked_and_give_no_rate(data, tmp_path):
    whole = uproot.open(data / "cms/pfnano.root")["Events"]
    arrays = whole.arrays(filter_name=["Jet_*", "PFCands_*", "PV_z", "Pileup_nPU"], how=dict)
    linked = whole["JetPFCands_pFCandsIdx"].array()
    arrays |= {name: x[linked] for name, x in arrays.items() if name.startswith("PFCands_")}
    assert not js.summarise(study(str(data / "cms/pfnano.root")))["is_biased"]
    for path in (write_tree(tmp_path / "a.root", arrays), data / "atlas/PHYSLITE_example.root"):
        result = study(str(path))
        assert js.summarise(result)["is_biased"]
        assert "BIASED" in js.plot.predictions(result).get_title("right")
        assert "BIASED" in comparison.table(js.compare({"a": result, "b": result})).title
        with pytest.raises(js.InputError, match="can give no rate"):
            study(str(path), input_rate=1000)


def test_delphes_feeds_both_jobs(data):
    path = str(data / "delphes/ttbar_pileup.root")
    result = study(path)
    assert js.summarise(result)["jets"]["ttbar_pileup"]["median_error_mm"]["dipz"] < 0.06
    tree, jets = uproot.open(path)["Delphes"], js.read(path).jets
    deta = jets.eta[:, :, None] - tree["GenJet.Eta"].array()[:, None]
    dphi = (jets.phi[:, :, None] - tree["GenJet.Phi"].array()[:, None] + np.pi) % (
        2 * np.pi
    ) - np.pi
    assert np.isfinite(jets.true_z).tolist() == ak.any(np.hypot(deta, dphi) < 0.3, axis=2).tolist()

    path = str(data / "delphes/jetclass2_events.root")
    with pytest.raises(js.InputError, match=r"collections Jet, JetPUPPI, .*--layout delphes:"):
        run(js.DecorrelationProcessor(), path)
    assert "JetPUPPIAK8" in js.inspect(path)
    settings = {"scores": {"tau21": "low"}, "layout": "delphes:JetPUPPIAK8", "save_columns": True}
    rows = run(js.DecorrelationProcessor({}, **settings), path).columns
    tau = uproot.open(path)["Delphes"]["JetPUPPIAK8.Tau[5]"].array()
    tau = tau[rows["entry"].to_numpy(), rows["jet"].to_numpy()]
    assert len(rows) > 5
    np.testing.assert_allclose(rows["tau21"], tau[:, 1] / tau[:, 0], rtol=1e-6)


def test_compare_gives_ratios_and_figures_for_either_job(fileset, tmp_path):
    settings = {"signal": ["hh"], "cut": [CUT], "input_rate": 8000}
    rates = {}
    for model in ("paper", "default"):
        result = run(js.PileupProcessor(model, **settings), fileset, output=tmp_path / model)
        rates[model] = js.summarise(result)["cuts"][CUT]["rate_hz"]["value"]
    folders = tmp_path / "paper", tmp_path / "default"
    assert cli("compare", *folders, "-o", tmp_path / "both").exit_code == 0
    found = json.loads((tmp_path / "both/comparison.json").read_text())
    ratio = found["numbers"][f"{CUT}: rate [Hz]"]["default"]["ratio"]
    assert ratio == pytest.approx(rates["default"] / rates["paper"])
    assert (tmp_path / "both/report.html").read_text().count("<img") == 9
    assert "holds another report" in cli("compare", *folders, "-o", folders[0]).stderr

    taggers = {"ddt": js.taggers.load("ddt")}
    results = {
        str(pt): run(js.DecorrelationProcessor(taggers, pt_range=(pt, 2000)), BOOSTED)
        for pt in (200, 500)
    }
    first, second = (js.summarise(x)["taggers"]["ddt"]["rejection"] for x in results.values())
    found = js.compare(results, tmp_path / "both")["numbers"]
    assert found["ddt: rejection"]["500"]["ratio"] == pytest.approx(second / first)
    assert len(list(tmp_path.glob("both/figures/*.png"))) == 2
    with pytest.raises(js.InputError, match="same job"):
        js.compare({"a": results["200"], "b": result})


def test_tables_print_where_the_locale_is_ascii(tmp_path):
    command = [sys.executable, "-m", "jetsieve", "run", "pileup", str(TTBAR), "--no-figures"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*command, "-o", tmp_path], env=environment, capture_output=True, check=True
    )
    assert b"Association(4, all)" in done.stdout
