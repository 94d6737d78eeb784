"""Users' own events, columns, weights and shifts, against runs on files that hold the same."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import BaseSchema, NanoAODSchema, NanoEventsFactory
from coffea.nanoevents.methods.base import NanoEventsArray
from scipy import stats

import jetsieve as js
from jetsieve.execution.pickling import to_bytes
from jetsieve.inputs.sources.root import RootSource
from support import (
    BOOSTED,
    TTBAR,
    assert_same_histograms,
    branches,
    cli,
    quick_pileup,
    run,
    stock_run,
    write_tree,
)

pytestmark = pytest.mark.filterwarnings("ignore:Missing (cross-reference|event_ids)")
XBB = Path(__file__).parents[2] / "docs/examples/xbb.py"


def decorrelation(*arguments, **settings):
    return js.DecorrelationProcessor(*arguments, device="cpu", **settings)


def jet_branches(name, stop=1500):
    return branches(0, stop, BOOSTED[name][0])


def smeared(branch, eta):
    return lambda events: events[branch] * (1 + 0.1 * js.normal(events.event, events[eta]))


def assert_shift_is(shifted, name, changed):
    """The variation `name` of the one result has the nominal histograms of the other."""
    varied = [key for key, binning in shifted.binnings.items() if binning.variations]
    assert len(varied) > 2
    for key in varied:
        found = shifted.histogram(key, variations=name).view(flow=True)
        expected = changed.histogram(key, variations="nominal").view(flow=True)
        for part in ("value", "variance"):
            np.testing.assert_allclose(found[part], expected[part], 1e-12, 1e-12, err_msg=key)


def with_shift(arrays, shift):
    events = ak.Array(arrays)
    return arrays | {
        name: ak.values_astype(change(events), ak.ravel(arrays[name]).to_numpy().dtype)
        for name, change in shift.items()
    }


PILEUP_SHIFTS = {
    "jesUp": {"Jet_pt": lambda events: 1.1 * events.Jet_pt},
    "jesDown": {"Jet_pt": lambda events: 0.9 * events.Jet_pt},
    "jer": {"Jet_pt": smeared("Jet_pt", "Jet_eta")},
    "tracks": {"Track_z0Err": lambda e: 2 * e.Track_z0Err, "Jet_eta": lambda e: 1.2 * e.Jet_eta},
    "onlySelection": {"Pileup_nPU": lambda events: events.Pileup_nPU - 8},
    "onlyWeight": {"Track_chi2": lambda events: 2 * events.Track_chi2},
}


def test_a_pileup_shift_equals_a_run_on_the_changed_file(tmp_path):
    analysis = {
        "select_events": lambda events: events.Pileup_nPU > 55,
        "select_jets": lambda events: events.Jet.pt < 150,
        "weight": lambda events: 1 + ak.sum(events.Track.chi2, axis=1) / 1000,
        "trigger": "Z120MAXMULT5XX3c20",
        "model": "default",
        "device": "cpu",
    }
    path = write_tree(tmp_path / "a.root", arrays := branches(0, 400))
    variations = {"double": lambda events: 2 + 0 * events.event}
    both = js.PileupProcessor(shifts=PILEUP_SHIFTS, variations=variations, **analysis)
    shifted, plain = run(both, path, chunk_size=170), run(js.PileupProcessor(**analysis), path)
    assert shifted.counts == plain.counts
    assert_shift_is(shifted, "nominal", plain)
    for name, shift in PILEUP_SHIFTS.items():
        changed = write_tree(tmp_path / f"{name}.root", with_shift(arrays, shift))
        assert_shift_is(shifted, name, run(js.PileupProcessor(**analysis), changed))
    assert_same_histograms(shifted, run(both, path))


JET_SHIFTS = {
    "jesUp": {
        "FatJet_pt": lambda e: 1.1 * e.FatJet_pt,
        "FatJet_mass": lambda e: 1.1 * e.FatJet_mass,
    },
    "jmsDown": {"FatJet_mass": lambda events: 0.9 * events.FatJet_mass},
    "jmr": {"FatJet_mass": smeared("FatJet_mass", "FatJet_eta")},
    "shape": {"FatJet_tau21": lambda events: 0.95 * events.FatJet_tau21},
}


def test_a_decorrelation_shift_equals_a_run_on_the_changed_file(tmp_path):
    analysis = {
        "columns": {"ratio": lambda events: events.FatJet.tau21 * np.log(events.FatJet.mass + 1)},
        "scores": {"ratio": "low"},
        "select_jets": lambda events: (events.FatJet_pt > 250) & (events.ratio < 3.5),
    }
    samples = {name: jet_branches(name) for name in BOOSTED}

    def files(label, shift):
        return {
            name: [write_tree(tmp_path / f"{name}_{label}.root", with_shift(arrays, shift))]
            for name, arrays in samples.items()
        }

    shifted = run(decorrelation(shifts=JET_SHIFTS, **analysis), files("", {}), chunk_size=600)
    for name, shift in {"nominal": {}, **JET_SHIFTS}.items():
        assert_shift_is(shifted, name, run(decorrelation(**analysis), files(name, shift)))


def test_a_mass_shift_runs_no_network_again_and_reads_no_branch_again(table, monkeypatch):
    calls, read = [], []

    def network(x):
        calls.append(len(x))
        return x[:, 0] + x[:, 1]

    model = js.taggers.Model(network, inputs=["tau21", "d2"], side="low")
    taggers = {"own": model, "flat": js.taggers.Flat(model).fit(table)}
    original = RootSource._read
    monkeypatch.setattr(
        RootSource,
        "_read",
        lambda self, names, start, stop: (
            read.extend(names if stop == self.entries else ()) or original(self, names, start, stop)
        ),
    )
    calls.clear()
    shifts = {name: JET_SHIFTS[name] for name in ("jmsDown", "jmr")}
    result = run(decorrelation(taggers, shifts=shifts), BOOSTED["w"], chunk_size=10**6)
    assert len(calls) == 2
    assert result.counts["w"]["jets_signal"] <= calls[0] <= result.counts["w"]["jets_read"]
    assert "FatJet_mass" in read
    assert len(read) == len(set(read))


def test_columns_are_a_taggers_variable_the_mass_and_the_label(tmp_path):
    arrays = jet_branches("w")
    columns = {
        "mass": lambda events: 1.2 * events.FatJet.mass,
        "shape": lambda events: events.FatJet_tau21 / events.FatJet_d2,
        "matched": lambda events: events.FatJet_pt > 500,
    }
    settings = {"scores": {"shape": "low"}, "label_column": "matched"}
    events = ak.Array(arrays)
    changed = arrays | {
        "FatJet_mass": 1.2 * events.FatJet_mass,
        "FatJet_shape": columns["shape"](events),
        "FatJet_matched": columns["matched"](events),
    }
    own = run(
        decorrelation(columns=columns, **settings), {"w": [write_tree(tmp_path / "a.root", arrays)]}
    )
    assert own.counts["w"]["jets_signal"] > 100 < own.counts["w"]["jets_background"]
    assert_same_histograms(
        own, run(decorrelation(**settings), {"w": [write_tree(tmp_path / "b.root", changed)]})
    )


@pytest.mark.parametrize(
    "names", [("pt", "track_z", "z_error"), ("Jet_pt", "Track_z0", "Track_z0Err")]
)
def test_columns_replace_the_jets_and_the_tracks_fields(tmp_path, names):
    shift = {
        "Jet_pt": lambda events: 1.1 * events.Jet_pt,
        "Track_z0": lambda events: events.Track_z0 + np.sign(events.Track_eta) / 2,
        "Track_z0Err": lambda events: 2 * events.Track.z0Err,
    }
    columns, arrays = dict(zip(names, shift.values(), strict=True)), branches()
    shift["Track_z0Err"] = lambda events: 2 * events.Track_z0Err
    own = run(quick_pileup(columns=columns), {"t": [write_tree(tmp_path / "a.root", arrays)]})
    changed = write_tree(tmp_path / "b.root", with_shift(arrays, shift))
    assert_same_histograms(own, run(quick_pileup(), {"t": [changed]}))


def test_a_weight_changes_the_yield_and_not_the_normalisation():
    fileset = {"t": {"files": [TTBAR], "metadata": {"xsec": 10, "year": 3}}}
    result = run(quick_pileup(weight=lambda x: np.full(len(x), x.metadata["year"])), fileset)
    assert result.histograms["events"].sum().value == pytest.approx(30)


def test_collision_data_gets_no_weight_label_variation_or_shift(data):
    def only_for_simulation(events):
        return events.GenPart.pt

    processor = decorrelation(
        {},
        scores={"tau21": "low"},
        mass_range=(1, 300),
        weight=only_for_simulation,
        columns={"label": only_for_simulation},
        variations={"up": only_for_simulation},
        shifts={"jes": {"FatJet_pt": only_for_simulation}},
    )
    result = run(processor, data / "cms/nano_dimuon.root")
    jets = result.histograms["jets"].project("variation").values()
    assert jets.tolist() == [result.counts["nano_dimuon"]["jets_unlabelled"]] * 3
    assert jets[0] > 0


@pytest.mark.parametrize("name", ["pfnano.root", "pfnano_rntuple.root", "nano_tt_v15.root"])
def test_functions_get_coffeas_own_events(data, name):
    def quantities(events):
        jets = events.FatJet
        return {
            "nearest": jets.delta_r(jets.nearest(events.Jet)),
            "subjets": ak.sum(jets.subjets.pt, axis=-1),
            "matched": ak.sum(ak.fill_none(events.Jet.matched_gen.pt, 0), axis=1) + 0 * jets.pt,
            "mothers": ak.sum(events.GenPart.distinctParent.pdgId == 21, axis=1) + 0 * jets.pt,
        }

    def select_events(events):
        assert isinstance(events, NanoEventsArray)
        assert {"FatJet", "genWeight"} <= set(events.fields)
        assert events.metadata["dataset"] == events[:2].metadata["dataset"] == "d"
        assert hasattr(events, "genWeight")
        assert not hasattr(events, "Nothing_here")
        assert events[1:].FatJet_pt.tolist() == events.FatJet_pt[1:].tolist()
        assert ak.array_equal(events["nFatJet"], ak.num(events.FatJet), dtype_exact=False)
        return events.event >= 0

    reference = data / "cms" / name.replace("_rntuple", "")
    events = NanoEventsFactory.from_root({reference: "Events"}, schemaclass=NanoAODSchema).events()
    expected = quantities(events)
    columns = {key: lambda events, key=key: quantities(events)[key] for key in expected}
    processor = decorrelation(
        {},
        select_events=select_events,
        columns=columns,
        keep=list(columns),
        save_columns=True,
        mass_range=(1, 300),
    )
    found = run(
        processor, {"d": [data / "cms" / name]}, chunk_size=7 if "pfnano" in name else 120
    ).columns
    assert len(found) > 3
    for key, values in expected.items():
        picked = values[found["entry"].to_numpy(), found["jet"].to_numpy()]
        np.testing.assert_allclose(found[key], ak.to_numpy(picked), rtol=1e-6)


# The example divides 0 by 0 for jets that GloParT did not score.
@pytest.mark.filterwarnings("ignore:invalid value encountered in divide")
def test_glopart_with_a_regressed_mass_and_matching_is_alike_everywhere(data, tmp_path):
    assert len(XBB.read_text().splitlines()) < 30
    path = data / "cms/nano_tt_v15.root"
    settings = {"selection": str(XBB), "scores": {"txbb": "high"}, "save_columns": True}
    processor, fileset = decorrelation({}, **settings), {"tt": [str(path)]}
    result = run(processor, fileset)
    with uproot.open(path) as file:
        jets = file["Events"].arrays(filter_name="FatJet_*")
    columns = result.columns
    own = {
        name.removeprefix("FatJet_"): jets[name][
            columns["entry"].to_numpy(), columns["jet"].to_numpy()
        ]
        for name in jets.fields
    }
    xbb, qcd = own["globalParT3_Xbb"], own["globalParT3_QCD"]
    np.testing.assert_allclose(columns["txbb"], xbb / (xbb + qcd), rtol=1e-6)
    mass = own["globalParT3_massCorrX2p"] * own["mass"] * (1 - own["rawFactor"])
    np.testing.assert_allclose(columns["mass"], mass, rtol=1e-6)
    assert result.counts["tt"]["jets_signal"] > 5 < result.counts["tt"]["jets_background"]

    assert_same_histograms(result, run(processor, fileset, workers=2, chunk_size=70))
    for schema in (NanoAODSchema, BaseSchema):
        assert_same_histograms(result, stock_run(processor, fileset, schema, 110)["histograms"])


def test_correctionlib_works_and_its_file_travels_with_the_selection(tmp_path, monkeypatch):
    home = tmp_path / "analysis"
    (home / "data").mkdir(parents=True)
    js.export_model("ddt", "correctionlib", home / "data/map_2018.json")
    (home / "factor.txt").write_text("3")
    (home / "helper.py").write_text("def factor():\n    return float(open('factor.txt').read())\n")
    (home / "cuts.py").write_text(
        "from pathlib import Path\nimport correctionlib, numpy as np, helper\n"
        "HERE = Path(__file__).parent\n"
        "def mapped(events):\n"
        "    path = HERE / 'data' / f'map_{events.metadata[\"year\"]}.json'\n"
        "    jets, maps = events.FatJet, correctionlib.CorrectionSet.from_file(str(path))\n"
        "    return maps['ddt'].evaluate(jets.tau21, jets.mass, jets.pt)\n"
        "columns = {'mapped': mapped}\n"
        "def weight(events):\n    return np.full(len(events), helper.factor())\n"
    )
    monkeypatch.chdir(home)
    taggers = {"ddt": js.taggers.load("ddt")}
    processor = decorrelation(
        taggers, selection="cuts.py", scores={"mapped": "low"}, save_columns=True
    )
    fileset = {"w": {"files": BOOSTED["w"], "metadata": {"year": 2018}}}
    here = run(processor, fileset)
    np.testing.assert_allclose(here.columns["mapped"], here.columns["ddt"], atol=1e-5)

    (tmp_path / "job").write_bytes(to_bytes((processor, fileset)))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(home)
    code = "import pickle, jetsieve as js; job = pickle.load(open('job', 'rb')); "
    code += "js.run(*job, output='out', figures=False)"
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ, capture_output=True)
    assert_same_histograms(js.load_result("out"), here)


def test_normal_numbers_are_normal_independent_and_the_same_in_any_chunk():
    event = np.arange(20_000)
    eta = ak.unflatten(np.tile(np.float32([0.5, -1.25]), len(event)), 2)
    drawn = js.normal(event, eta)
    assert drawn[777:800].tolist() == js.normal(event[777:800], eta[777:800]).tolist()
    first, second = ak.to_numpy(drawn).T
    assert stats.kstest(first, "norm").pvalue > 0.01
    others = [second, np.roll(first, 1), ak.to_numpy(js.normal(event, eta, seed=1))[:, 0]]
    assert np.abs(np.corrcoef(first, others)[0, 1:]).max() < 0.03


BAD = {
    "raised ZeroDivisionError": "columns = {'pt': lambda events: 1 / 0}",
    "has no branch Jet_ptt": "columns = {'pt': lambda events: events.Jet_ptt}",
    "has no branch Jets": "def weight(events): return events.Jets.pt",
    "unequal lengths": "columns = {'eta': lambda events: events.Jet_eta[:, 1:]}",
    "unequal lengths.": "def select_jets(events): return events.Jet_eta[:, 1:] > 0",
    "one number an event": "def weight(events): return events.Jet_pt",
    "returned None": "def weight(events): pass",
    "gave 3 values": "def weight(events): return [1, 2, 3]",
    "not the shape of Jet_pt": "shifts = {'up': {'Jet_pt': lambda events: events.genWeight}}",
    "not finite": "shifts = {'up': {'Jet_pt': lambda e: e.Jet_pt.mask[e.Jet_pt > 30]}}",
    "cannot hold": "shifts = {'up': {'Jet_nTracks': lambda e: 1.01 * e.Jet_nTracks}}",
    "js.normal": "shifts = {'up': {'Jet_pt': lambda e: "
    "e.Jet_pt * np.random.default_rng(1).normal(1, 0.1, len(e))}}",
    "its own result": "columns = {'pt': lambda e: e.a, 'a': lambda e: e.b, 'b': lambda e: e.a}",
}


@pytest.mark.parametrize("problem", BAD)
def test_a_faulty_function_is_named_with_its_file_and_line(tmp_path, problem):
    (path := tmp_path / "cuts.py").write_text(f"import numpy as np\n\n{BAD[problem]}\n")
    done = cli("run", "pileup", TTBAR, "--selection", path, "-o", tmp_path / "out")
    assert done.exit_code == 1
    assert problem in done.output
    assert f"{path}, line 3" in done.output


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shifts": {"up": {"Jet_ptt": abs}}}, "no branch Jet_ptt"),
        ({"shifts": {"up": abs}}, "must be a dict from branches"),
        ({"shifts": {"up": {"Jet_pt": abs}}, "variations": {"up": abs}}, "cannot be called 'up'"),
        ({"columns": {"Pt": abs}}, "would not replace pt"),
        ({"columns": {"z": abs}}, "track_z"),
        ({"columns": ["pt"]}, "must be a dict"),
        ({"weight": 1.1}, "must be a function"),
    ],
)
def test_what_could_not_be_applied_is_refused(settings, message):
    with pytest.raises(js.InputError, match=message):
        run(quick_pileup(**settings), TTBAR)


def test_taggers_are_trained_with_columns_and_weights(tmp_path):
    def factor(events):
        return 1 + events.event % 5

    def ratio(events):
        return events.FatJet_tau21 / events.FatJet_d2

    samples, options = {name: jet_branches(name, None) for name in BOOSTED}, {"progress": False}
    options |= {"methods": ["ddt"], "variable": "ratio"}
    own = js.train_taggers(BOOSTED, columns={"ratio": ratio}, weight=factor, **options)
    changed = {}
    for name, arrays in samples.items():
        events = ak.Array(arrays)
        more = {"FatJet_ratio": ratio(events), "genWeight": events.genWeight * factor(events)}
        changed[name] = [write_tree(tmp_path / f"{name}.root", arrays | more)]
    assert own["ddt"].slope == pytest.approx(js.train_taggers(changed, **options)["ddt"].slope)


def test_dipz_is_trained_with_columns_and_weights(tmp_path):
    def train(path=TTBAR, **analysis):
        model = js.train_dipz(path, epochs=1, progress=False, device="cpu", **analysis)
        return model.training["jets"], model.training["losses"]["validation"][0]

    shift = {"Track_z0Err": lambda events: 2 * events.Track_z0Err}
    changed = write_tree(tmp_path / "a.root", with_shift(branches(0, None), shift))
    plain = train()
    assert train(columns=shift) == train(changed) != plain
    even = train(select_events=lambda events: events.event % 2 == 0)
    assert train(weight=lambda events: 7.0 * (events.event % 2 == 0)) == even
    uneven = train(weight=lambda events: 1 + 9.0 * (events.event % 2))
    assert uneven[0] == plain[0]
    assert uneven[1] != plain[1]
