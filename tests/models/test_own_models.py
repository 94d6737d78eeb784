"""Users' own z models and taggers, against their own runtimes."""

import json
import subprocess
import sys

import awkward as ak
import numpy as np
import onnx
import pytest
import torch
import xgboost
import yaml
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from onnx import TensorProto, helper
from sklearn.linear_model import LogisticRegression

import jetsieve as js
from jetsieve.inputs.layout import load_layout
from jetsieve.models import onnx_session
from support import BOOSTED, TTBAR, assert_same_histograms, branches, run, write_tree

T, NAMES = js.taggers, ["tau21", "d2", "c2"]
pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")


def write_onnx(path, nodes, inputs, outputs, constants=(), metadata=None):
    def described(shapes):
        return [helper.make_tensor_value_info(k, TensorProto.FLOAT, x) for k, x in shapes.items()]

    tensors = [onnx.numpy_helper.from_array(np.asarray(x), k) for k, x in dict(constants).items()]
    steps = [helper.make_node(op, given, [out], **options) for op, given, out, options in nodes]
    graph = helper.make_graph(steps, "own", described(inputs), described(outputs), tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return str(path)


@pytest.mark.parametrize("name", ["paper", "default"])
def test_our_export_comes_back_with_the_same_histograms(tmp_path, name):
    js.export_model(name, "onnx", path := tmp_path / "net.onnx")
    ours, back = (
        run(js.PileupProcessor(x, device="cpu", save_columns=True), TTBAR) for x in (name, path)
    )
    assert back.counts == ours.counts
    assert back.fitted_on == ours.fitted_on
    for column in ("mlpl_4_all", "llr_4_all"):
        np.testing.assert_allclose(back.columns[column], ours.columns[column], 2e-3, 0.02)
    for key, histogram in ours.histograms.items():
        moved = np.abs(back.histograms[key].values(flow=True) - histogram.values(flow=True)).sum()
        assert moved <= 0.02 * histogram.sum(flow=True).value, key


def salt_like(path, variables, outputs=("m_z", "m_z_stddev"), has_config=True):
    """z is the sum of the tracks' two variables' products, and σ the jet's first variable / 10⁵."""
    config = {
        "inputs": [{"name": "jet_var", "variables": [{"name": "pt"}]}],
        "input_sequences": [{"name": "tracks_all", "variables": [{"name": x} for x in variables]}],
    }
    nodes = [
        ("ReduceProd", ["track_features"], "product", {"axes": [1]}),
        ("ReduceSum", ["product"], outputs[0], {"keepdims": 0}),
        ("ReduceSum", ["jet_features"], "pt", {"keepdims": 0}),
        ("Mul", ["pt", "scale"], outputs[1], {}),
    ]
    inputs = {"jet_features": [1, 1], "track_features": ["n", 2]}
    metadata = {"gnn_config": json.dumps(config)} if has_config else {}
    return write_onnx(
        path, nodes, inputs, dict.fromkeys(outputs, ()), {"scale": np.float32(1e-5)}, metadata
    )


def test_a_salt_model_gets_athenas_units_and_any_field_of_the_layout(tmp_path):
    arrays = branches()
    arrays["Track_hits"] = (ak.local_index(arrays["Track_pt"]) % 3) / np.float32(10)
    layout = {"base": "simulation", "tracks": {"numberOfPixelHits": "Track_hits"}}
    (tmp_path / "l.yaml").write_text(yaml.safe_dump(layout))
    model = salt_like(tmp_path / "salt.onnx", ["z0RelativeToBeamspot", "numberOfPixelHits"])
    path = write_tree(tmp_path / "a.root", arrays)
    columns = run(
        js.PileupProcessor(model, layout=tmp_path / "l.yaml", save_columns=True), path
    ).columns
    jets = js.read(path, tmp_path / "l.yaml").jets
    expected = ak.sum(jets.tracks.z * jets.tracks.numberOfPixelHits, axis=2)
    np.testing.assert_allclose(
        np.hstack(columns["jet_z"].to_pylist()), ak.flatten(expected), 1e-4, 1e-3
    )
    np.testing.assert_allclose(
        np.hstack(columns["jet_sigma"].to_pylist()), ak.flatten(jets.pt) / 100, 1e-5
    )

    derived = {"numberOfPixelHits": lambda events: events.Track_hits}
    by_column = run(js.PileupProcessor(model, columns=derived, save_columns=True), path)
    assert by_column.columns["jet_z"] == columns["jet_z"]
    with pytest.raises(js.InputError, match="does not give the tracks' numberOfPixelHits"):
        run(js.PileupProcessor(model), path)


def test_what_an_onnx_z_model_does_not_say_is_asked_for(tmp_path, events):
    path = salt_like(tmp_path / "a.onnx", [], ("old_z", "old_negLogSigma2"), has_config=False)
    inputs = {"jet_inputs": ["eta"], "track_inputs": ["z", "pt"]}
    for given, message in (
        ({}, "no gnn_config"),
        (inputs | {"track_inputs": ["z"]}, r"track_features .* would get 1 columns: z"),
        (inputs | {"jet_inputs": ["mass"]}, "jet's mass"),
        (inputs, "z_unit"),
        (inputs | {"z": "zed"}, "has the outputs old_z, old_negLogSigma2"),
    ):
        with pytest.raises(js.InputError, match=message):
            js.OnnxZModel(path, **given)
    found, jets = (
        js.OnnxZModel(path, z_unit=50, **inputs).predict(events.jets[:50]),
        events.jets[:50],
    )
    assert ak.almost_equal(
        found.z, 50 * ak.sum(jets.tracks.z * jets.tracks.pt, axis=2), rtol=1e-3, dtype_exact=False
    )
    assert ak.almost_equal(found.sigma, 50 * np.exp(-0.5e-5 * jets.eta), dtype_exact=False)


def test_a_slip_in_a_track_field_is_no_new_field():
    fields = load_layout("simulation").model_dump()
    with pytest.raises(js.InputError, match="write 'z_error'"):
        type(load_layout("simulation"))(**fields | {"tracks": {"zerror": "Track_z0Err"}})


@pytest.fixture(scope="module")
def x(table):
    return table[NAMES].to_numpy("f4")


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    """The weights of a softmax over four classes, and that as ONNX."""
    weights = np.random.default_rng(0).normal(size=(3, 4)).astype("f4")
    nodes = [("MatMul", ["x", "w"], "logits", {}), ("Softmax", ["logits"], "p", {})]
    path = tmp_path_factory.mktemp("onnx") / "classes.onnx"
    return weights, write_onnx(path, nodes, {"x": ["jets", 3]}, {"p": ["jets", 4]}, {"w": weights})


def test_each_runtime_gives_its_own_scores(table, x):
    logistic = LogisticRegression().fit(table[NAMES], table.label)
    trees = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(x, table.label)
    module = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    models = [
        logistic,
        trees,
        trees.get_booster(),
        module,
        lambda m: m[:, 0] * m[:, 2],
        lambda a, b, c: a * c,
    ]
    found = [T.Model(model, inputs=NAMES).predict(table) for model in models]
    assert module.training
    expected = [
        logistic.predict_proba(table[NAMES])[:, 1],
        *[trees.predict_proba(x)[:, 1]] * 2,
        module.eval()(torch.tensor(x)).detach()[:, 0],
        *[x[:, 0] * x[:, 2]] * 2,
    ]
    np.testing.assert_allclose(found, expected, 1e-5, 1e-6)
    digests = [T.Model(model, inputs=NAMES).digest for model in models]
    assert len(set(digests)) == len(models)
    assert digests == [T.Model(model, inputs=NAMES).digest for model in models]


def test_one_output_or_a_ratio_of_them(table, x, classes):
    weights, path = classes
    p = torch.softmax(torch.tensor(x @ weights), 1).numpy()
    for model in (path, lambda m: torch.softmax(torch.tensor(m @ weights), 1).numpy()):
        np.testing.assert_allclose(T.Model(model, NAMES, output=2).predict(table), p[:, 2], 1e-4)
        ratio = T.Model(model, NAMES, output=[0, 1], over=[0, 1, 3]).predict(table)
        np.testing.assert_allclose(ratio, p[:, :2].sum(1) / (1 - p[:, 2]), 1e-3)
    assert T.Model(path, NAMES, output="p[2]").predict(table) == pytest.approx(p[:, 2], rel=1e-4)


def test_a_model_whose_inputs_or_outputs_do_not_match_says_which(table, classes):
    logistic = LogisticRegression().fit(table[NAMES], table.label)
    for make, message in (
        (lambda: T.Model(classes[1], NAMES[:2]), "takes 3 columns. It would get 2: tau21, d2"),
        (
            lambda: T.Model(logistic, NAMES[::-1]),
            "takes tau21, d2, c2, and would get c2, d2, tau21",
        ),
        (lambda: T.Model(classes[1], NAMES), r"outputs p\[0\], p\[1\], p\[2\], p\[3\]"),
        (lambda: T.Model(classes[1], NAMES, output=4), "no output 4"),
        (lambda: T.Model(classes[1], [*NAMES, "constituents"]), "would get .*constituents"),
        (lambda: T.Model(torch.nn.Linear(2, 1), NAMES), "It was given tau21, d2, c2"),
        (lambda: T.Model(lambda m: m[:, 7], NAMES), r"test_own_models.py, line \d+"),
        (lambda: T.Model(lambda m: m[1:, 0], NAMES), "a row of numbers for each jet"),
        (lambda: T.Model(abs, ["constituents"]), "max_constituents"),
        (lambda: T.Model(3, NAMES), "no model"),
    ):
        with pytest.raises(js.InputError, match=message):
            make().predict(table)


def test_constituents_are_the_hardest_in_order_and_padded(tmp_path):
    pt = ak.Array([[5.0, 0.0, 30.0, 10.0, 20.0], [7.0], []])
    jets = {"constituents": ak.zip({"pt": pt, "eta": pt / 100, "phi": -pt / 100})}
    seen = []
    model = T.Model(lambda x: seen.append(x) or x[:, 0, 0], ["constituents"], max_constituents=3)
    np.testing.assert_array_equal(model.predict(jets), [30, 7, np.nan])
    np.testing.assert_allclose(
        seen[0], np.array([[30, 20, 10], [7, 0, 0]])[..., None] * [1, 0.01, -0.01]
    )

    nodes = [("ReduceSum", ["mask", "axis"], "count", {})]
    inputs = {"parts": ["jets", 3, 3], "mask": ["jets", 3]}
    path = write_onnx(tmp_path / "a.onnx", nodes, inputs, {"count": ["jets", 1]}, {"axis": [1]})
    np.testing.assert_array_equal(T.Model(path, ["constituents"]).predict(jets), [3, 1, np.nan])


def test_our_exported_tagger_comes_back(tmp_path, table):
    js.export_model("nn", "onnx", path := tmp_path / "nn.onnx")
    ours = T.load("nn")
    np.testing.assert_allclose(
        T.Model(path, ours.inputs).predict(table), ours.predict(table), atol=1e-5
    )
    with pytest.raises(js.InputError, match="its own order"):
        T.Model(path, ours.inputs[::-1])


@pytest.mark.parametrize("kind", [T.Flat, T.KNN, T.DDT, T.CSS])
def test_it_is_the_base_of_a_map_as_its_column_would_be_and_is_saved(
    tmp_path, table, classes, kind
):
    model = T.Model(classes[1], NAMES, output=1, side="low")
    settings = {"variable_range": (0, 1)} if kind is T.CSS else {}
    with_column = table.assign(own=model.predict(table))
    expected = kind("own", side="low", **settings).fit(with_column)
    tagger = kind(model, **settings).fit(table)
    np.testing.assert_array_equal(tagger.predict(table), expected.predict(with_column))
    tagger.save(tmp_path / "t.safetensors")
    loaded = T.load(tmp_path / "t.safetensors")
    assert (loaded.digest, loaded.title, loaded.signal_side) == (
        tagger.digest,
        tagger.title,
        expected.signal_side,
    )
    np.testing.assert_array_equal(loaded.predict(table), tagger.predict(table))
    js.export_model(loaded, "correctionlib", tmp_path / "t.json")
    assert (
        json.loads((tmp_path / "t.json").read_text())["corrections"][0]["inputs"][0]["name"]
        == "base_score"
    )
    with pytest.raises(js.InputError, match="Export it to ONNX"):
        kind(T.Model(lambda m: m[:, 0], NAMES), **settings).fit(table).save(tmp_path / "u")


def test_a_study_loads_a_model_once_and_is_alike_on_workers(classes, monkeypatch):
    made, original = [], onnx_session.OnnxGraph._new_session
    monkeypatch.setattr(onnx_session, "_sessions", {})
    monkeypatch.setattr(
        onnx_session.OnnxGraph, "_new_session", lambda *x: made.append(1) or original(*x)
    )
    module = torch.nn.Linear(3, 1)
    taggers = {"onnx": T.Model(classes[1], NAMES, output=0), "torch": T.Model(module, NAMES)}
    processor = js.DecorrelationProcessor(taggers, device="cpu")
    result = run(processor, BOOSTED, chunk_size=4000)
    assert made == [1]
    assert js.summarise(result)["taggers"]["onnx"]["rejection"] > 0
    assert_same_histograms(result, run(processor, BOOSTED, chunk_size=4000, workers=2))


SUBCLASS = """
import numpy as np
import jetsieve as js

class Centred(js.taggers.Tagger):
    inputs = ("tau21",)

    def _fit(self, sample):
        self.arrays["mean"] = np.array([sample.columns["tau21"].mean()])

    def score(self, columns, device="cpu"):
        return self.arrays["mean"] - columns["tau21"]

class Doubled(js.taggers.DDT):
    def score(self, columns, device="cpu"):
        return 2 * super().score(columns, device)

def select_events(events):
    return events.event >= 0
"""


def test_a_subclass_saves_and_loads_but_only_where_it_is_defined(tmp_path, table):
    (selection := tmp_path / "own.py").write_text(SUBCLASS)
    own = {"__name__": "own"}
    exec(SUBCLASS, own)
    for name in ("Centred", "Doubled"):
        tagger = own[name]().fit(table)
        tagger.save(path := tmp_path / f"{name}.safetensors")
        assert type(T.load(path)) is own[name]
        np.testing.assert_array_equal(T.load(path).predict(table), tagger.predict(table))
    command = [
        sys.executable,
        "-m",
        "jetsieve",
        "run",
        "decorrelation",
        *BOOSTED["w"],
        "--no-figures",
    ]
    command += ["--taggers", tmp_path, "-o", tmp_path / "out"]
    assert "class of your own" in subprocess.run(command, capture_output=True, text=True).stderr
    subprocess.run([*command, "--selection", selection], check=True, capture_output=True)


def test_jagged_in_jagged_out_and_no_label_for_background(table):
    qcd = table[table.label == 0]
    tagger = T.Flat(T.Model(lambda m: -m[:, 0], NAMES)).fit(qcd.drop(columns="label"))
    labelled = T.Flat(T.Model(lambda m: -m[:, 0], NAMES)).fit(qcd)
    events = NanoEventsFactory.from_root(
        {BOOSTED["w"][0]: "Events"}, schemaclass=NanoAODSchema
    ).events()
    jets = events.FatJet[events.FatJet.pt > 300]
    flat = {name: ak.flatten(jets[name]).to_numpy() for name in tagger.inputs}
    for given in (jets, {name: jets[name] for name in tagger.inputs}):
        found = tagger.predict(given)
        assert ak.num(found).tolist() == ak.num(jets).tolist()
        np.testing.assert_array_equal(ak.flatten(found), labelled.predict(flat))
    leading = tagger.predict(ak.firsts(jets))
    np.testing.assert_array_equal(leading, ak.fill_none(ak.firsts(found), np.nan))
    with pytest.raises(js.InputError, match="no column 'truth'"):
        T.DDT(label="truth").fit(qcd)


def test_substructure_of_nanoaods_own_constituents(data):
    events = NanoEventsFactory.from_root(
        {data / "cms/nano_tt_v15.root": "Events"}, schemaclass=NanoAODSchema
    ).events()
    links = events.FatJetPFCand
    in_jet = ak.cartesian([ak.local_index(events.FatJet.pt), links], nested=True)
    own = in_jet["1"].pfCandIdx[in_jet["0"] == in_jet["1"].jetIdx]
    flat = events.PFCand[ak.flatten(own, axis=2)]
    constituents = ak.unflatten(ak.flatten(flat), ak.flatten(ak.num(own, axis=2)))
    found = js.substructure(ak.unflatten(constituents, ak.num(own)))
    assert found.n_constituents.tolist() == ak.num(own, axis=2).tolist()
    assert ak.sum(found.n_constituents) > 1000
