"""Networks that read a jet's constituents, from Python and from files."""

import json

import awkward as ak
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import uproot
import vector
import yaml
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from sklearn.metrics import roc_auc_score

import jetsieve as js
from jetsieve.models.taggers.constituents import as_constituents, as_lists, features
from support import BOOSTED, assert_same_histograms, cli, run

T = js.taggers
QUICK = {"inputs": ["constituents"], "epochs": 3, "layers": (16,), "device": "cpu"}


@pytest.fixture(scope="module")
def toy():
    """Only the constituents tell the classes apart: signal has two narrow prongs."""
    rng, size = np.random.default_rng(0), 4000
    label, counts = np.arange(size) % 2, 5 + rng.poisson(15, size)
    width, total = np.repeat(np.where(label, 0.03, 0.1), counts), counts.sum()
    phi = rng.normal(np.repeat(rng.uniform(-4, 4, size), counts), width)
    parts = {
        "pt": 1 + rng.exponential(20, total),
        "eta": rng.normal(0.4 * rng.integers(2, size=total), width),
        "phi": (phi + np.pi) % (2 * np.pi) - np.pi,
    }
    jets = {"pt": rng.uniform(250, 900, size), "mass": rng.uniform(55, 250, size), "label": label}
    jets["constituents"] = ak.unflatten(ak.zip(parts), counts)
    return ak.values_astype(ak.Array(jets), np.float32)


@pytest.fixture(scope="module")
def tagger(toy):
    return T.Flat(T.NN(**QUICK)).fit(toy[:3000])


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("w") / "w.root"
    return str(js.simulate("w", path, events=150, seed=5, progress=False)[0])


def changed(jets, **fields):
    parts = jets.constituents
    return ak.with_field(jets, ak.zip({k: parts[k] for k in parts.fields} | fields), "constituents")


def test_the_inputs_follow_their_definition(toy):
    x, offsets = features(as_lists(as_constituents(toy.constituents[:20])), toy.pt[:20].to_numpy())
    for jet, found in zip(toy[:20], np.split(x, offsets[1:-1], axis=1), strict=True):
        parts = vector.array({k: jet.constituents[k].to_numpy() for k in ("pt", "eta", "phi")})
        first = parts.deltaR(parts[parts.pt.argmax()])
        prong = (parts.pt * first).argmax()
        first, second = first / first[prong], parts.deltaR(parts[prong]) / first[prong]
        pt = parts.pt * jet.pt / parts.pt.sum()
        expected = [np.log(pt), np.sqrt(pt) / 10, np.log(first + 0.02), np.log(second + 0.02)]
        np.testing.assert_allclose(found[:4], expected, atol=1e-3)


@pytest.mark.parametrize("kind", [T.NN, T.ANN, T.MoDe])
def test_a_network_learns_from_constituents_alone(toy, kind):
    test = toy[3000:]
    assert roc_auc_score(test.label, kind(**QUICK).fit(toy[:3000]).predict(test)) > 0.95


def test_order_padding_units_and_turning_change_nothing(toy, tagger):
    parts, expected = toy.constituents, tagger.predict(toy)
    padded = ak.concatenate([ak.zeros_like(parts[:, :2]), parts[:, ::-1]], axis=1)
    for jets in (
        ak.with_field(toy, padded, "constituents"),
        changed(toy, pt=1e3 * parts.pt),
        changed(toy, phi=(parts.phi + 2) % (2 * np.pi), eta=1 - parts.eta),
    ):
        np.testing.assert_allclose(tagger.predict(jets), expected, atol=1e-3)


def test_a_saved_tagger_scores_alike_in_any_batch_and_container(toy, tagger, tmp_path):
    tagger.save(tmp_path / "t")
    some, expected = toy[2500:2507], tagger.predict(toy)[2500:2507].tolist()
    for container in (some, ak.to_arrow_table(some), pd.DataFrame(some.tolist())):
        assert T.load(tmp_path / "t").predict(container).tolist() == expected
    assert len(tagger.predict(toy[:0])) == 0


def test_jets_without_sound_constituents_get_nan_and_others_are_refused(toy, tagger):
    jets = toy[:4].tolist()
    jets[0]["constituents"], jets[1]["constituents"][2]["eta"] = [], np.nan
    jets[2]["constituents"] = jets[2]["constituents"][:1]
    assert np.isnan(tagger.predict(ak.Array(jets))).tolist() == [True, True, False, False]
    with pytest.raises(js.InputError, match="records with pt, eta"):
        tagger.predict(ak.with_field(toy, toy.constituents.pt, "constituents"))
    with pytest.raises(js.InputError, match="only networks can"):
        T.UBoost(inputs=["constituents"]).fit(toy)


def test_onnx_runtime_gives_the_same(toy, tagger, tmp_path):
    js.export_model(tagger, "onnx", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    for jet, expected in zip(toy[:50].tolist(), tagger.predict(toy[:50]), strict=True):
        parts = [[0, 0, 0], *(list(part.values()) for part in jet["constituents"])]
        given = {
            "features": np.float32([[jet[k] for k in names]]),
            "constituents": np.float32(parts),
        }
        assert session.run(["score"], given)[0] == pytest.approx(expected, abs=5e-5)


def test_tables_in_parquet_and_rntuple_train_resume_and_run(toy, tmp_path):
    ak.to_parquet(toy, path := tmp_path / "jets.parquet")
    train = "train", "taggers", path, "--methods", "flat", "--features", "constituents"
    for _ in range(2):
        assert cli(*train, "--epochs", 1, "-o", tmp_path / "t").exit_code == 0
    result = run(js.DecorrelationProcessor(tmp_path / "t", save_columns=True), path, chunk_size=700)
    expected = T.load(tmp_path / "t/flat.safetensors").predict(toy)
    assert result.columns["flat"].to_pylist() == expected.tolist()
    with uproot.recreate(tmp_path / "jets.root") as file:
        file.mkrntuple("jets", toy)
    assert_same_histograms(
        run(js.DecorrelationProcessor(tmp_path / "t"), tmp_path / "jets.root"), result
    )
    with pytest.raises(js.InputError, match="has no constituents"):
        run(js.DecorrelationProcessor(tmp_path / "t"), BOOSTED)


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
def test_simulated_constituents_make_their_jets_and_feed_the_shipped_tagger(simulated):
    kept = ["constituents", "d2", "n_constituents"]
    own = js.DecorrelationProcessor(keep=kept, save_columns=True, device="cpu")
    result = run(own, {"w": [simulated]})
    jets = ak.from_arrow(result.columns.select(["mass", "flat", *kept]))
    made = js.substructure(jets.constituents)
    for name in ("mass", "d2", "n_constituents"):
        np.testing.assert_allclose(made[name], jets[name], rtol=1e-3)
    assert result.settings["taggers"]["flat"]["title"] == "Flat"
    assert np.median(jets.flat.tolist()) > 0.9

    executor = processor.IterativeExecutor(status=False)
    runner = processor.Runner(executor, schema=NanoAODSchema, chunksize=60, metadata_cache={})
    found = runner({"w": [simulated]}, js.DecorrelationProcessor(device="cpu"), treename="Events")
    assert_same_histograms(found["histograms"], result)


def test_real_nanoaod_links_its_constituents_by_a_table(data, tmp_path):
    layout = {
        "base": "nanoaod",
        "constituents": {name: f"PFCand_{name}" for name in ("pt", "eta", "phi")},
        "constituent_link": {
            "by": "table",
            "jet": "FatJetPFCand_jetIdx",
            "track": "FatJetPFCand_pfCandIdx",
        },
    }
    (tmp_path / "l.yaml").write_text(yaml.safe_dump(layout))
    path, options = data / "cms/nano_tt_v15.root", {"keep": ["constituents"], "save_columns": True}
    rows = run(js.DecorrelationProcessor({}, layout=tmp_path / "l.yaml", **options), path).columns
    events = uproot.open(path)["Events"].arrays(filter_name=["PFCand_pt", "FatJetPFCand_*"])
    assert len(rows) > 10
    for row in rows.to_pylist():
        event = events[row["entry"]]
        index = event.FatJetPFCand_pfCandIdx[event.FatJetPFCand_jetIdx == row["jet"]]
        assert [part["pt"] for part in row["constituents"]] == event.PFCand_pt[index].tolist()
