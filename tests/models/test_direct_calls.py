"""Direct calls check their inputs as a run does, and take users' models as they take ours."""

import dataclasses
import json
import types

import awkward as ak
import numpy as np
import onnxruntime
import pytest
from torch import nn

import jetsieve as js
from jetsieve.models.torch_layers import to_layers

both = pytest.mark.parametrize("name", ["paper", "default"])


def with_tracks(jets, **fields):
    for name, column in fields.items():
        jets = ak.with_field(jets, column, ("tracks", name))
    return jets


def in_cm(jets):
    return with_tracks(jets, **{x: jets.tracks[x] / 10 for x in ("z", "z_error", "d0")})


def in_mev(jets):
    return with_tracks(ak.with_field(jets, 1e3 * jets.pt, "pt"), pt=1e3 * jets.tracks.pt)


@both
def test_predict_refuses_other_units(events, name):
    model, crowded = js.load_model(name), events.jets[ak.num(events.jets) >= 6]
    for jets in (events.jets, events.jets[:60], ak.flatten(events.jets)[None]):
        with pytest.raises(js.InputError, match="cm or mm"):
            model.predict(in_cm(jets))
    for jets in (events.jets, crowded[:1]):
        with pytest.raises(js.InputError, match="MeV or GeV"):
            model.predict(in_mev(jets))
    with pytest.raises(js.InputError, match="pass the model's track selection"):
        model.predict(with_tracks(events.jets, pt=events.jets.tracks.pt / 1e3))


@pytest.mark.parametrize("size", [1, 2, 3, 5, 10, 40])
def test_ordinary_small_batches_pass(events, size):
    model = js.load_model()
    for start in range(0, min(len(events), 60 * size), size):
        model.predict(events.jets[start : start + size])
    model.predict(ak.with_field(events.jets[:size], events.jets.tracks[:size, :, :0], "tracks"))


@both
def test_dphi_is_wrapped(events, name):
    jets, model = events.jets[:100], js.load_model(name)
    turned = with_tracks(jets, dphi=jets.tracks.dphi % (2 * np.pi))
    found, expected = (ak.flatten(model.predict(x).z) for x in (turned, jets))
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_track_with_a_sentinel_is_left_out(events):
    jets, model = events.jets[:20], js.load_model("paper")
    spoilt = with_tracks(jets, d0=ak.where(ak.local_index(jets.tracks) == 0, -999, jets.tracks.d0))
    with pytest.warns(UserWarning, match="left out"):
        found = model.predict(spoilt)
    expected = model.predict(ak.with_field(jets, jets.tracks[:, :, 1:], "tracks"))
    assert found.z.tolist() == expected.z.tolist()
    with pytest.raises(js.InputError, match="not measured"):
        model.predict(ak.with_field(jets, 0 * jets.eta - 999, "eta"))


@both
@pytest.mark.filterwarnings("ignore:.* tracks are not finite")
def test_onnx_keeps_the_tracks_that_we_keep(tmp_path, name):
    js.export_model(name, "onnx", tmp_path / "m.onnx")
    session, model = onnxruntime.InferenceSession(tmp_path / "m.onnx"), js.load_model(name)
    config = json.loads(session.get_modelmeta().custom_metadata_map["gnn_config"])
    assert len(config["input_sequences"][0]["variables"]) == len(model.inputs.track_fields)
    rng, size = np.random.default_rng(0), 90
    for _ in range(10):
        # Three vertices, and so few values of pT and d0 that the fortieth place is always a tie.
        tracks = {
            "z": rng.choice(rng.normal(0, 30, 3), size) + rng.normal(0, 0.1, size),
            "z_error": rng.choice([0.08, 0.1, 0.12, 1e-12], size, p=[0.3, 0.3, 0.3, 0.1]),
            "pt": rng.choice([1.0, 2.0, 2.0, 2.0, 4.0], size),
            "d0": rng.choice([-0.02, 0.02], size),
            "deta": rng.normal(0, 0.1, size),
            "dphi": rng.normal(0, 0.1, size) % (2 * np.pi),
            "chi2": np.full(size, 12.0),
            "ndof": np.full(size, 12.0),
            "q_over_p": np.full(size, 0.3),
        }
        expected = model.predict(ak.Array([[{"pt": 80.0, "eta": 0.5, "tracks": ak.zip(tracks)}]]))
        units = {"pt": 1e3, "q_over_p": 1e-3}
        columns = [tracks[x] * units.get(x, 1) for x in model.inputs.track_fields]
        given = {"jet_features": np.float32([[8e4, 0.5]]), "track_features": np.float32(columns).T}
        z, sigma = session.run(["z", "sigma"], given)
        assert z[0] == pytest.approx(expected.z[0, 0], abs=2e-3)
        assert sigma[0] == pytest.approx(expected.sigma[0, 0], rel=2e-3)
    for jet in ([-999, 0.5], [8e4, -999], [np.nan, 0.5]):
        outputs = session.run(None, given | {"jet_features": np.float32([jet])})
        assert all(np.isnan(output).all() for output in outputs)


def test_the_order_of_the_gaussians_does_not_matter(events):
    prediction = js.load_model().predict(events.jets[:300])
    for order in ([4, 3, 2, 1, 0], [2, 0, 4, 1, 3]):
        shuffled = dataclasses.replace(prediction, mixture=prediction.mixture[:, :, order])
        np.testing.assert_allclose(js.llr(shuffled), js.llr(prediction), atol=1e-6)


def test_a_users_mixture_counts_by_its_weights():
    z, sigma = ak.Array([[1.0, 1.1, 0.9, 30.0]]), ak.Array([[0.2] * 4])

    def llr(weights):
        counts = [len(own) for own in weights]
        means = np.repeat(z[0].to_numpy(), counts)
        flat = ak.zip({"weight": np.concatenate(weights), "mean": means, "width": 0.2})
        mixture = ak.unflatten(flat, counts)[None]
        return js.llr(types.SimpleNamespace(z=z, sigma=sigma, mixture=mixture), n=3)

    assert llr([[0.25] * 4] * 4) == pytest.approx(js.llr(z, sigma, 3), abs=1e-3)
    with pytest.raises(js.InputError, match="same number of Gaussians"):
        llr([[1.0], [0.5, 0.25, 0.25], [0.5, 0.5], [0.5, 0.5]])
    with pytest.raises(js.InputError, match="add up to 1"):
        llr([[1.0, 1.0]] * 4)


@pytest.mark.parametrize("part", [nn.Tanh(), nn.LeakyReLU(), nn.BatchNorm1d(3)])
def test_a_layer_that_the_kernels_lack_is_refused(part):
    with pytest.raises(js.InputError, match=type(part).__name__):
        to_layers(nn.Sequential(nn.Linear(2, 3), part, nn.Linear(3, 1)))


def test_training_leaves_out_a_true_z_that_is_a_sentinel(events, tmp_path):
    from jetsieve.kernels.jagged import Lists
    from jetsieve.models.dipz.spill import Spill

    jets, inputs = ak.flatten(events.jets)[:100], js.load_model().inputs
    columns = {name: jets[name].to_numpy() for name in ("pt", "eta")}
    columns["true_z"] = np.where(np.arange(100) < 30, -999.0, 5.0)
    tracks = Lists.of(jets.tracks, inputs.track_fields, "tracks")
    assert Spill([(columns, tracks)], inputs, tmp_path / "spill").jets == 70


@pytest.fixture(scope="module")
def parts():
    rng = np.random.default_rng(0)
    fields = {"pt": rng.uniform(2, 40, 60), "mass": rng.uniform(0.1, 2, 60)}
    fields |= {"eta": rng.normal(1, 0.2, 60), "phi": rng.normal(3.1, 0.2, 60)}
    return {name: ak.unflatten(column, [20, 25, 15]) for name, column in fields.items()}


def table_of(fields):
    found = js.substructure(fields if isinstance(fields, ak.Array) else ak.zip(fields))
    return np.array([found[name] for name in found.fields])


def test_substructure_reads_mass_and_energy_under_any_of_their_names(parts):
    pt, mass, eta, phi = parts.values()
    polar = {"pt": pt, "eta": eta, "phi": phi}
    cartesian = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta)}
    energy, expected = np.hypot(pt * np.cosh(eta), mass), table_of(parts)
    assert not np.allclose(table_of(polar), expected)
    fourths = dict.fromkeys(("m", "M", "Mass"), mass) | dict.fromkeys(("E", "e", "Energy"), energy)
    for name, fourth in fourths.items():
        for three in (polar, cartesian, {k.title(): x for k, x in polar.items()}):
            np.testing.assert_allclose(table_of(three | {name: fourth}), expected, rtol=1e-6)
    with pytest.raises(js.InputError, match="mass could be mass or m"):
        table_of(parts | {"m": mass})


def test_substructure_drops_padding_and_takes_any_angle(parts):
    jets, expected = ak.zip(parts), table_of(parts)
    for padding in (0.0, -1.0, -999.0):
        padded = ak.concatenate([jets, ak.full_like(jets[:, :3], padding)], axis=1)
        np.testing.assert_allclose(table_of(padded), expected, rtol=1e-12)
    np.testing.assert_allclose(table_of(ak.pad_none(jets, 30)), expected, rtol=1e-12)
    cartesian = ak.zip({"px": jets.pt, "py": jets.eta, "pz": jets.phi, "E": jets.pt + 5})
    padded = ak.concatenate([cartesian, ak.full_like(cartesian[:, :3], -999)], axis=1)
    np.testing.assert_allclose(table_of(padded), table_of(cartesian), rtol=1e-12)
    turned = parts | {"phi": parts["phi"] - 4 * np.pi}
    np.testing.assert_allclose(table_of(turned), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("field", "value"), [("pt", -5), ("eta", -999), ("phi", -999), ("mass", -999), ("E", 1.0)]
)
def test_substructure_names_an_unphysical_field(parts, field, value):
    fields = parts | {"E": 2 * parts["pt"] * np.cosh(parts["eta"])} if field == "E" else parts
    spoilt = ak.where(ak.local_index(fields[field]) == 22, value, fields[field])
    with pytest.raises(js.InputError, match=f"jet 1 .* '{field}'"):
        table_of(fields | {field: spoilt})
