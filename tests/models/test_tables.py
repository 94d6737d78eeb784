"""How a tagger finds its columns, in `fit`, in `predict` and in its exports."""

import inspect
import json

import awkward as ak
import correctionlib
import correctionlib.schemav2
import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory

import jetsieve as js
from support import write_tree

T = js.taggers
SIZE = 4000
MISSING = [-1, -999]
ORIGIN = {
    "columns": {
        "mass": {"branch": ["FatJet_msoftdrop"], "over": None, "scale": 1.0, "missing": MISSING},
        "tau21": {"branch": ["FatJet_tau2"], "over": "FatJet_tau1", "missing": MISSING},
        "pt": {"branch": ["FatJet_pt"], "over": None, "scale": 1.0, "missing": MISSING},
    },
    "prefix": "FatJet_",
    "selection": {"max_eta": 2.4, "code": None},
}


@pytest.fixture(scope="module")
def branches():
    rng = np.random.default_rng(0)
    label = np.arange(SIZE) % 2
    groomed, tau1 = rng.uniform(50, 300, SIZE), rng.uniform(0.2, 0.4, SIZE)
    ratio = rng.normal(0.9 - 0.1 * np.log(groomed) - 0.1 * label, 0.05)
    jets = {"pt": rng.uniform(200, 2000, SIZE), "msoftdrop": groomed, "mass": groomed + 40}
    jets |= {"tau1": tau1, "tau2": tau1 * ratio, "label": label, "eta": 0 * tau1, "phi": 0 * tau1}
    return {name: column.astype("f4") for name, column in jets.items()}


@pytest.fixture(scope="module")
def plain(branches):
    own = {"tau21": branches["tau2"] / branches["tau1"], "mass": branches["msoftdrop"]}
    return own | {"pt": branches["pt"], "label": branches["label"]}


@pytest.fixture(scope="module")
def from_files(plain):
    """As a result's columns are."""
    return pa.table(plain).replace_schema_metadata({"jetsieve.origin": json.dumps(ORIGIN)})


def test_weight_and_other_columns_are_found_in_any_letter_case(plain):
    weight = np.where(plain["mass"] > 150, 5.0, 1.0) * plain["tau21"]
    expected = T.DDT().fit(plain | {"weight": weight})
    assert expected.slope != T.DDT().fit(plain).slope
    assert T.DDT().fit(plain | {"Weight": weight}).slope == expected.slope
    shouted = pd.DataFrame(plain | {"weight": weight}).rename(columns=str.upper)
    assert T.DDT().fit(shouted).predict(shouted).tolist() == expected.predict(plain).tolist()
    with pytest.raises(js.InputError, match="could be Weight or WEIGHT"):
        T.DDT().fit(plain | {"Weight": weight, "WEIGHT": weight})


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
def test_a_tagger_fitted_on_nanoaod_reads_the_soft_drop_mass(branches, plain, from_files, tmp_path):
    T.Flat("tau21").fit(from_files).save(tmp_path / "t")
    tagger = T.load(tmp_path / "t")
    expected = tagger.predict(plain)
    with_both = branches | {"tau21": plain["tau21"]}
    np.testing.assert_array_equal(tagger.predict(with_both), expected)
    assert tagger.training["origin"] == ORIGIN

    spoilt = {f"FatJet_{name}": column.copy() for name, column in branches.items()}
    spoilt["FatJet_msoftdrop"][0] = spoilt["FatJet_tau1"][1] = spoilt["FatJet_tau2"][1] = -1
    expected[:2] = np.nan
    np.testing.assert_array_equal(tagger.predict(spoilt), expected)
    arrays = {name: ak.unflatten(column, np.full(SIZE // 2, 2)) for name, column in spoilt.items()}
    arrays |= {name: np.arange(SIZE // 2) for name in ("run", "luminosityBlock", "event")}
    path = write_tree(tmp_path / "nano.root", arrays)
    events = NanoEventsFactory.from_root({path: "Events"}, schemaclass=NanoAODSchema).events()
    np.testing.assert_array_equal(tagger.predict(ak.flatten(events.FatJet)), expected)


def test_the_ungroomed_mass_never_stands_in(branches, from_files):
    without = {name: column for name, column in branches.items() if name != "msoftdrop"}
    with pytest.raises(js.InputError, match="'mass' was FatJet_msoftdrop"):
        T.DDT().fit(from_files).predict(without)


def test_flat_reads_a_table_as_its_fitted_base_does(branches, plain, from_files):
    base = T.DDT().fit(from_files)
    assert T.Flat(base).fit(branches).digest == T.Flat(base).fit(plain).digest


def test_branches_are_scaled_and_the_taggers_own_columns_are_not(plain):
    recipes = {name: {"branch": [f"jet_{name}"], "scale": 1e-3} for name in ("mass", "pt")}
    tagger = T.DDT().fit(plain, {"columns": recipes, "prefix": "jet_"})
    expected = T.DDT().fit(plain).predict(plain)
    in_mev = {"tau21": plain["tau21"]} | {f"jet_{name}": 1e3 * plain[name] for name in recipes}
    np.testing.assert_array_equal(tagger.predict(plain), expected)
    np.testing.assert_allclose(tagger.predict(in_mev), expected, atol=1e-6)


def test_without_an_origin_the_user_chooses_between_two_masses(branches, plain):
    both, shipped = branches | {"tau21": plain["tau21"]}, T.load("ddt")
    with pytest.raises(js.InputError, match="both mass and msoftdrop"):
        shipped.predict(both)
    chosen = shipped.predict(both, columns={"mass": "msoftdrop"})
    np.testing.assert_array_equal(chosen, shipped.predict(plain))
    with pytest.raises(js.InputError, match="no input 'm'"):
        shipped.predict(both, columns={"m": "msoftdrop"})
    with pytest.raises(js.InputError, match="mass='msoftdrop' or mass='mass'"):
        T.Flat("tau21").fit(both)
    ungroomed = plain | {"mass": branches["mass"]}
    found = T.Flat(T.DDT(), mass="mass").fit(both).predict(both)
    np.testing.assert_array_equal(found, T.Flat(T.DDT()).fit(ungroomed).predict(ungroomed))


def correction_of(tagger, folder):
    js.export_model(tagger, "correctionlib", folder / "t.json")
    return correctionlib.CorrectionSet.from_file(str(folder / "t.json"))[tagger.method]


def session_of(tagger, folder):
    js.export_model(tagger, "onnx", folder / "t.onnx")
    return onnxruntime.InferenceSession(folder / "t.onnx")


def test_exports_name_the_branch_of_the_mass(from_files, tmp_path):
    inputs = correction_of(T.Flat("tau21").fit(from_files), tmp_path).inputs
    assert [(x.name, x.description) for x in inputs] == [
        ("tau21", "FatJet_tau2 / FatJet_tau1"),
        ("msoftdrop", "FatJet_msoftdrop"),
        ("pt", "FatJet_pt"),
    ]
    network = T.Flat(T.NN(inputs=["tau21"], epochs=1, layers=(4,), device="cpu")).fit(from_files)
    metadata = session_of(network, tmp_path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["inputs"]) == ["tau21", "msoftdrop", "pt"]


def odd_jets(names):
    """An ordinary jet, and then copies with one input that may or may not count as measured."""
    ordinary = [{"mass": 90.0, "pt": 500.0}.get(name, 0.4) for name in names]
    odd = [-1, -10, -999, -9999, 0, np.nan, np.inf, -np.inf]
    jets = np.tile(ordinary, (1 + len(odd) * len(names), 1))
    for k in range(len(names)):
        jets[1 + k * len(odd) :][: len(odd), k] = odd
    return dict(zip(names, jets.T, strict=True))


@pytest.mark.parametrize("name", ["ddt", "knn", "css", "tau21", "own", "particleNet_WvsQCD"])
def test_a_sentinel_fails_every_cut_in_correctionlib(plain, tmp_path, name):
    if name in ("ddt", "knn", "css"):
        tagger = T.load(name)
    else:
        side = "low" if name == "tau21" else "high"
        tagger = T.Flat(name, side=side).fit(plain | {name: plain["tau21"]})
    jets = odd_jets(tagger.inputs)
    found = correction_of(tagger, tmp_path).evaluate(*jets.values())
    assert np.isnan(found).tolist() == np.isnan(tagger.predict(jets)).tolist()
    assert np.isfinite(found[0])
    assert np.isnan(found[3])
    if name == "ddt":
        correctionlib.schemav2.CorrectionSet.model_validate_json((tmp_path / "t.json").read_text())


@pytest.mark.parametrize("name", ["nn", "flat_count"])
def test_a_sentinel_fails_every_cut_in_onnx(tmp_path, name):
    tagger = T.load(name)
    jets = odd_jets(tagger.inputs)
    features = np.stack(list(jets.values()), axis=1, dtype="f4")
    score, logit = session_of(tagger, tmp_path).run(None, {"features": features})
    np.testing.assert_allclose(score, tagger.predict(jets), atol=5e-5)
    assert np.isnan(logit).tolist() == np.isnan(score).tolist()


def test_unsound_constituents_fail_every_cut_in_onnx(tmp_path):
    tagger = T.load("flat")
    session = session_of(tagger, tmp_path)
    jet = {k: x[:1] for k, x in odd_jets([x for x in tagger.inputs if x != "constituents"]).items()}
    sound = [[90, 0.1, 0.2], [60, 0.4, 0.0]]
    cases = [sound, [], [[0, 0, 0]], [*sound, [np.nan, 0, 0]], [*sound, [5, -999, 0]]]
    for parts in (np.float32(case).reshape(-1, 3) for case in cases):
        given = {"features": np.float32(list(jet.values())).T, "constituents": parts}
        lists = ak.zip(dict(zip(("pt", "eta", "phi"), parts.T, strict=True)))
        expected = tagger.predict(jet | {"constituents": ak.unflatten(lists, [len(parts)])})
        assert np.isfinite(expected[0]) == (len(parts) == 2)
        np.testing.assert_allclose(session.run(["score"], given)[0], expected, atol=5e-5)


def test_scores_that_crowd_at_one_keep_their_precision(tmp_path):
    rng = np.random.default_rng(0)
    mass, pt = rng.uniform(30, 400, 40_000), rng.uniform(150, 2500, 40_000)
    jets = {"own": 1 - 1e-9 * rng.uniform(size=40_000), "mass": mass, "pt": pt}
    assert T.Variable(variable="own", side="high").predict(jets).tolist() == jets["own"].tolist()
    tagger = T.Flat("own", side="high", label=None).fit(jets)
    score = tagger.predict(jets)
    assert (score > 0.95).mean() == pytest.approx(0.05, abs=0.003)
    found = correction_of(tagger, tmp_path).evaluate(*jets.values())
    np.testing.assert_allclose(found, score, atol=5e-5)


def test_knn_settles_ties_as_a_tree_does():
    from scipy.spatial import KDTree

    tagger, rng = T.load("knn"), np.random.default_rng(0)
    # On the cells' own lattice many distances tie, and the other places lie far outside it.
    places = np.vstack([rng.integers(-8, 48, (2000, 2)) / 40, rng.uniform(-2, 3, (2000, 2))])
    cells = tagger.arrays["cells"]
    distance, nearest = KDTree(cells[:, :2]).query(places, 5)
    expected = np.average(cells[nearest, 2], axis=1, weights=1 / np.maximum(distance, 1e-12))
    np.testing.assert_allclose(tagger.cut_at(places), expected, rtol=1e-12)


@pytest.mark.parametrize("name", [x for x in T.__all__ if x[0].isupper() and "Tagger" not in x])
def test_help_shows_every_option(name):
    kind = getattr(T, name)
    unused = {"alpha", "flatten", "efficiency", "neighbours"} if kind is T.AdaBoost else set()
    for option, field in kind.settings_class.model_fields.items():
        assert field.description
        if option not in unused:
            assert option in inspect.signature(kind).parameters
            assert f"{option}: {field.description.split()[0]}" in kind.__init__.__doc__
