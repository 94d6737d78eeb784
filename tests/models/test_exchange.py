import copy
import json

import awkward as ak
import correctionlib
import correctionlib.schemav2
import numpy as np
import onnxruntime
import pytest
import uproot
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jetsieve as js
from jetsieve.models.exchange.lwtnn import to_lwtnn
from support import TTBAR, cli, run

ATHENA = {
    "z0RelativeToBeamspot": lambda t: t.z,
    "z0RelativeToBeamspotUncertainty": lambda t: t.z_error,
    "pt": lambda t: 1e3 * t.pt,
    "chiSquared": lambda t: t.chi2,
    "numberDoF": lambda t: t.ndof,
    "qOverP": lambda t: t.q_over_p / 1e3,
}


@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
def test_atlas_network_reproduces_the_cpp_library(data, tmp_path, chunk_size):
    path = tmp_path / "atlas.safetensors"
    assert (
        cli(
            "model", "import", data / "atlas/dipz20230223.json", "--z-unit", 50, "-o", path
        ).exit_code
        == 0
    )
    processor = js.PileupProcessor(path, min_pt=0, max_eta=9, save_columns=True, device="cpu")
    columns = ak.from_arrow(
        run(processor, data / "atlas/simulated_dumper.h5", chunk_size=chunk_size).columns
    )
    z, sigma = (
        ak.flatten(x[ak.argsort(columns.jet_index)]).to_numpy()
        for x in (columns.jet_z, columns.jet_sigma)
    )
    expected = np.loadtxt(data / "atlas/simulated_dumper.lwtnn.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(z, 50 * expected[:, 0], atol=0.005, rtol=0)
    np.testing.assert_allclose(sigma, 50 * np.exp(-expected[:, 1] / 2), rtol=1e-3)


def test_the_unit_must_be_given(tmp_path):
    assert "--z-unit" in cli("model", "import", "x.json", "-o", tmp_path / "m").stderr


def test_lwtnn_survives_a_round_trip(tmp_path, events):
    assert (
        cli("model", "export", "paper", "--format", "lwtnn", "-o", tmp_path / "p.json").exit_code
        == 0
    )
    before, after = js.load_model("paper"), js.import_lwtnn(tmp_path / "p.json", 1)
    assert after.inputs == before.inputs
    assert after.digest == before.digest
    assert (
        "exists already"
        in cli("model", "export", "paper", "--format", "lwtnn", "-o", tmp_path / "p.json").stderr
    )


def test_the_order_of_the_join_and_of_the_outputs_is_respected(tmp_path, events):
    graph = json.loads(to_lwtnn(js.load_model("paper")))
    joint = next(k for k, node in enumerate(graph["nodes"]) if node["type"] == "concatenate")
    graph["nodes"][joint]["sources"].reverse()
    first, last = graph["layers"][graph["nodes"][joint + 1]["layer_index"]], graph["layers"][-1]
    first["weights"] = np.roll(np.reshape(first["weights"], (32, 48)), 16, axis=1).ravel().tolist()
    last["weights"], last["bias"] = last["weights"][32:] + last["weights"][:32], last["bias"][::-1]
    graph["outputs"]["dipz"]["labels"].reverse()
    (tmp_path / "p.json").write_text(json.dumps(graph))
    assert js.import_lwtnn(tmp_path / "p.json", 1).digest == js.load_model("paper").digest


@pytest.fixture(scope="module")
def small_graph():
    layers = {f"{name}_layers": [2] for name in ("track", "jet", "head")}
    return json.loads(
        to_lwtnn(js.train_dipz(TTBAR, preset="paper", epochs=1, progress=False, **layers))
    )


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_damage_to_lwtnn_gives_a_model_or_our_error(tmp_path, small_graph, events, data):
    node = graph = copy.deepcopy(small_graph)
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if (
            not node[key]
            or not isinstance(node[key], dict | list)
            or data.draw(st.integers(0, 4)) == 0
        ):
            break
        node = node[key]
    values = (
        st.integers(-1, 9)
        | st.floats()
        | st.sampled_from([None, [], {}, [0], "sum", "linear", "input", "pt", "delete"])
    )
    node[key] = data.draw(values)
    if node[key] == "delete":
        del node[key]
    (tmp_path / "g.json").write_text(json.dumps(graph))
    try:
        model = js.import_lwtnn(tmp_path / "g.json", 1)
    except js.InputError as error:
        assert "g.json" in str(error)  # noqa: PT017
    else:
        assert ak.num(model.predict(events.jets[:2]).z).tolist() == ak.num(events.jets[:2]).tolist()


@pytest.mark.parametrize("name", ["paper", "default"])
def test_onnx_runtime_gives_our_dipz(tmp_path, events, name):
    js.export_model(name, "onnx", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    config = json.loads(session.get_modelmeta().custom_metadata_map["gnn_config"])
    jets = ak.flatten(events.jets[:60])
    # Also jets with no track, with one, with too many, and with some that fail the selection.
    soft = ak.with_field(jets.tracks[2:3], jets.tracks.pt[2:3] / 3, "pt")
    odd = ak.concatenate(
        [jets.tracks[:1, :0], jets.tracks[:1, :1], ak.flatten(jets.tracks[:9])[None], soft]
    )
    jets = ak.concatenate([jets, ak.with_field(jets[:4], odd, "tracks")])
    expected = js.load_model(name).predict(jets[None], "cpu")
    names = [x["name"] for x in config["input_sequences"][0]["variables"]]
    columns = [(ATHENA[k](jets.tracks) if k in ATHENA else jets.tracks[k]).tolist() for k in names]
    found = [
        session.run(
            ["z", "sigma"],
            {"jet_features": np.float32([[1e3 * pt, eta]]), "track_features": np.float32(tracks).T},
        )
        for pt, eta, *tracks in zip(jets.pt.tolist(), jets.eta.tolist(), *columns, strict=True)
    ]
    np.testing.assert_allclose(np.array(found)[:, 0, 0], expected.z[0], atol=2e-3)
    np.testing.assert_allclose(np.array(found)[:, 1, 0], expected.sigma[0], rtol=2e-3)


@pytest.mark.parametrize("name", ["nn", "flat_count", "uboost", "adaboost"])
def test_onnx_runtime_gives_our_taggers(tmp_path, table, name):
    js.export_model(name, "onnx", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    (score,) = session.run(["score"], {"features": table[inputs].to_numpy("f4")})
    np.testing.assert_allclose(score, js.taggers.load(name).predict(table, "cpu"), atol=5e-5)


@pytest.mark.parametrize("name", ["ddt", "knn", "css", "flat_count", "flat d2"])
def test_correctionlib_gives_our_maps(tmp_path, table, name):
    tagger = js.taggers.Flat("d2").fit(table) if " " in name else js.taggers.load(name)
    js.export_model(tagger, "correctionlib", tmp_path / "m.json.gz")
    correction = correctionlib.CorrectionSet.from_file(str(tmp_path / "m.json.gz"))[tagger.method]
    jets = table.copy()
    if name != "knn":
        jets.loc[:3, ["mass", "pt", "d2"]] = np.float32(
            [[300, 2000, 5], [20, 100, 0], [900, 4000, 80], [50, 200, 6]]
        )
    if name == "flat_count":
        jets["base_score"] = tagger.base_score({k: x.to_numpy() for k, x in jets.items()})
    found = correction.evaluate(*(jets[x.name].to_numpy(float) for x in correction.inputs))
    error = np.abs(found - tagger.predict(jets, "cpu"))
    if name == "knn":
        assert np.median(error) < 0.002
        assert np.quantile(error, 0.99) < 0.05
    else:
        assert error.max() < 2e-5


def test_the_json_follows_correctionlibs_schema(tmp_path):
    js.export_model("css", "correctionlib", tmp_path / "m.json")
    assert (
        correctionlib.schemav2.CorrectionSet.model_validate_json((tmp_path / "m.json").read_text())
        .corrections[0]
        .name
        == "css"
    )


@pytest.mark.parametrize(
    ("name", "format_", "reason"),
    [
        ("default", "lwtnn", "only dense layers and sums"),
        ("paper", "correctionlib", "sums over a jet's tracks"),
        ("ddt", "onnx", "neither a network nor trees"),
        ("nn", "correctionlib", "maps of a few variables"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_with_the_reason(tmp_path, name, format_, reason):
    assert reason in cli("model", "export", name, "--format", format_, "-o", tmp_path / "m").stderr
    assert not list(tmp_path.iterdir())


def test_histograms_export_to_root(tmp_path, result):
    js.export_root(result, tmp_path / "h.root")
    with uproot.open(tmp_path / "h.root") as file:
        for key, expected in (
            (
                "ttbar/mlpl_4_all/nominal/signal",
                result.histograms["mlpl_4_all"]["ttbar", "nominal", "signal", :],
            ),
            ("ttbar/error_vs_pt/dipz", result.histograms["error_vs_pt"]["ttbar", "dipz", :, :]),
        ):
            assert file[key].values(flow=True).tolist() == expected.values(flow=True).tolist()
            assert file[key].variances(flow=True).tolist() == expected.variances(flow=True).tolist()
            assert file[key].axes[-1].edges().tolist() == expected.axes[-1].edges.tolist()
