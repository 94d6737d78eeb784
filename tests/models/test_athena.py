"""What Athena asks of a network and of a chain's name, as its source has it."""

import json
import re

import awkward as ak
import h5py
import numpy as np
import onnxruntime
import pytest

import jetsieve as js
from jetsieve.inputs.selection import JetSelection
from jetsieve.processors.trigger import parse_trigger, spell_trigger
from support import run


@pytest.mark.parametrize("name", ["paper", "default"])
def test_the_export_meets_the_conditions_in_athenas_loader(tmp_path, name):
    js.export_model(name, "onnx", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    # SaltModel.cxx: without a version, a configuration with `outputs` is lwtnn's.
    config = json.loads(session.get_modelmeta().custom_metadata_map["gnn_config"])
    assert {"inputs", "input_sequences", "outputs"} <= config.keys()
    assert "onnx_model_version" not in config
    (jet,), (tracks,) = config["inputs"], config["input_sequences"]
    for variable in (*jet["variables"], *tracks["variables"]):
        assert (variable["offset"], variable["scale"]) == (0, 1)
    # The loader of constituents finds their kind, selection and order in this name.
    for pattern in (".*tracks.*", ".*_loose202102NoIpCuts_.*", ".*absD0DescendingSort.*"):
        assert re.fullmatch(pattern, tracks["name"])
    # GNN.cxx feeds two inputs of these names, and takes one float from each output.
    assert [x.name for x in session.get_inputs()] == ["jet_features", "track_features"]
    (labels,) = (output["labels"] for output in config["outputs"].values())
    assert set(labels) <= {x.name for x in session.get_outputs()}
    assert {(x.type, tuple(x.shape)) for x in session.get_outputs()} == {("tensor(float)", (1,))}
    for count in (0, 1, 70):
        inputs = {
            "jet_features": np.float32([[50e3, 0.5]]),
            "track_features": np.full((count, len(tracks["variables"])), 2e3, "f4") ** 0.5,
        }
        for output in session.run(None, inputs):
            assert output.shape == (1,)
            assert np.isfinite(output[0])


def test_a_chain_has_central_legs_alone():
    for name in ("Z120XX4j20", "Z120XX2c30XX2a20"):
        with pytest.raises(js.InputError, match="only central legs"):
            parse_trigger(name)
    assert spell_trigger(-12, 4, None, JetSelection(max_eta=3.2)) is None
    # scenario_dipz.py
    pattern = r"Z\d+(MAXMULT\d+[jacf]?)?XX\d+c\d*"
    for m in (None, 6):
        assert re.fullmatch(pattern, spell_trigger(-12, 4, m, JetSelection()))


def dumper(path, jets, tracks):
    with h5py.File(path, "w") as file:
        for name, fields in (("jets", jets), ("tracks", tracks)):
            file[name] = np.rec.fromarrays(list(fields.values()), names=list(fields))
    return path


@pytest.fixture
def dumped(data):
    """The columns of the jets and of the tracks."""
    with h5py.File(data / "atlas/simulated_dumper.h5") as file:
        tables = [file[name][:] for name in ("jets", "super_tracks")]
    return [{name: table[name].copy() for name in table.dtype.names} for table in tables]


def test_an_imported_network_sees_athenas_tracks(data, dumped, tmp_path):
    """TracksLoader.cxx cuts on η and on hits, and keeps however many pass."""
    model = js.import_lwtnn(data / "atlas/dipz20230223.json", 50)
    jets, tracks = dumped
    tracks = {name: np.tile(x, 8) for name, x in tracks.items()}
    rng, shape = np.random.default_rng(0), tracks["pt"].shape
    tracks["deta"] = tracks["deta"] + rng.normal(0, 0.5, shape).astype("f4")
    most = {"PixelHits": 6, "SCTHits": 14, "PixelDeadSensors": 2, "SCTDeadSensors": 2}
    most |= {"PixelHoles": 3, "SCTHoles": 3, "PixelSharedHits": 2, "SCTSharedHits": 4}
    n = {name: rng.integers(0, limit, shape) for name, limit in most.items()}
    passes = (
        (abs(tracks["deta"] + jets["eta"][:, None]) <= 2.5)
        & (n["PixelHits"] + n["SCTHits"] + n["PixelDeadSensors"] + n["SCTDeadSensors"] >= 7)
        & (n["PixelSharedHits"] + n["SCTSharedHits"] // 2 <= 1)
        & (n["PixelHoles"] + n["SCTHoles"] <= 2)
        & (n["PixelHoles"] <= 1)
    )
    whole = dumper(tmp_path / "a.h5", jets, tracks | {f"numberOf{k}": x for k, x in n.items()})
    chosen = dumper(tmp_path / "b.h5", jets, tracks | {"valid": tracks["valid"] & passes})
    assert (tracks["valid"] & passes).sum(axis=1).max() > 40
    assert model.track_selection.max_tracks is None
    processor = js.PileupProcessor(model, save_columns=True, device="cpu")
    found, expected = (ak.from_arrow(run(processor, x).columns).jet_z for x in (whole, chosen))
    assert found.tolist() == expected.tolist()
    np.testing.assert_allclose(
        ak.flatten(model.predict(js.read(whole).jets).z), ak.flatten(expected), atol=1e-3
    )


def test_the_dumpers_two_origins_of_z(dumped, tmp_path):
    jets, tracks = dumped
    jets = {name: np.tile(x, 3) for name, x in jets.items()}
    jets["eventNumber"] += np.repeat([0, 1000, 2000], len(tracks["pt"]))
    tracks = {name: np.tile(x, (3, 1)) for name, x in tracks.items()}
    shifted = jets | {"TruthJetPVz": jets["TruthJetPVz"] + 1}
    with pytest.raises(js.InputError, match="TruthJetPVzRelToBeamspot"):
        run(js.PileupProcessor(), dumper(tmp_path / "a.h5", shifted, tracks))
    both = dumper(
        tmp_path / "b.h5", shifted | {"TruthJetPVzRelToBeamspot": jets["TruthJetPVz"]}, tracks
    )
    expected = js.read(dumper(tmp_path / "c.h5", jets, tracks)).jets.true_z
    assert js.read(both).jets.true_z.tolist() == expected.tolist()
