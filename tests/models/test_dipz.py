import json

import awkward as ak
import numpy as np
import pytest
import safetensors.numpy
import torch

import jetsieve as js
from jetsieve.kernels.jagged import parents
from jetsieve.models.dipz.module import DipzModule
from jetsieve.models.prediction import flatten_jets

both = pytest.mark.parametrize("name", ["paper", "default"])


def flat(array):
    return ak.flatten(array).to_numpy()


def test_the_shipped_models_are_what_they_claim():
    paper, default = js.load_model("paper"), js.load_model()
    assert paper.n_weights == 19_650
    assert set(default.inputs.track_fields) == {"z", "z_error", "pt", "deta", "dphi"}
    for model in (paper, default):
        assert model.training["jets"] >= 1_000_000
        assert model.training["command"].startswith("jetsieve train dipz")


def test_paper_agrees_with_pytorch_on_features_made_by_hand(events):
    model, jets = js.load_model("paper"), ak.flatten(events.jets)
    # A neighbour's tracks are added, so that some jets have more than the 40 that are kept.
    jets = ak.with_field(
        jets[1:], ak.concatenate([jets.tracks[1:], jets.tracks[:-1]], axis=1), "tracks"
    )
    tracks = jets.tracks[(jets.tracks.pt > 1) & (abs(jets.tracks.z) < 250)]
    tracks = tracks[ak.argsort(-abs(tracks.d0))][:, :40]
    assert ak.max(ak.num(jets.tracks)) > 40
    t = ak.flatten(tracks)
    track_x = np.stack(
        [t.z, np.log(t.pt), t.d0, t.deta, t.dphi, t.chi2, t.ndof, t.q_over_p], axis=1
    )
    owner = np.repeat(np.arange(len(jets)), ak.num(tracks).to_numpy())
    arrays = np.stack([jets.eta, np.log(jets.pt)], axis=1), track_x
    tensors = [torch.tensor(np.asarray(x), dtype=torch.float64) for x in arrays]
    z, q = DipzModule(model.network).double()(*tensors, torch.tensor(owner)).detach().numpy().T
    prediction = model.predict(jets[None], "cpu")
    np.testing.assert_allclose(flat(prediction.z), z, atol=1e-3)
    np.testing.assert_allclose(flat(prediction.sigma), np.exp(-q / 2), rtol=1e-3)


def test_default_agrees_with_pytorch(events):
    model = js.load_model()
    jets, tracks = flatten_jets(events.jets, model.inputs.track_fields)
    x = model.inputs.features(jets.columns, model.inputs.select(tracks)[0])
    expected = DipzModule(model.network)(
        *map(torch.tensor, (x.jet_x.T, x.track_x.T, parents(x.offsets)))
    )
    np.testing.assert_allclose(
        model.network(*x[:3]), expected.detach().numpy().T, atol=2e-4, rtol=1e-4
    )


@both
def test_the_order_of_tracks_does_not_matter(events, name):
    jets, model = events.jets, js.load_model(name)
    shuffled = ak.with_field(
        jets, jets.tracks[ak.argsort(np.sin(1e3 * jets.tracks.dphi))], "tracks"
    )
    first, second = model.predict(jets), model.predict(shuffled)
    np.testing.assert_allclose(flat(first.z), flat(second.z), atol=2e-3)
    np.testing.assert_allclose(flat(first.sigma), flat(second.sigma), rtol=2e-3)


@both
def test_a_jet_does_not_depend_on_its_batch(events, name):
    model = js.load_model(name)
    assert (
        model.predict(events.jets[37:99]).z.tolist() == model.predict(events.jets).z[37:99].tolist()
    )
    assert len(model.predict(events.jets[:0]).z) == 0


@both
def test_a_jet_without_tracks_is_as_vague_as_the_beam_spot(events, name):
    bare = ak.with_field(events.jets, events.jets.tracks[:, :, :0], "tracks")
    prediction = js.load_model(name).predict(bare)
    assert (
        25
        < np.quantile(flat(prediction.sigma), 0.01)
        < np.quantile(flat(prediction.sigma), 0.99)
        < 60
    )
    assert np.quantile(abs(flat(prediction.z)), 0.99) < 20


def test_tracks_that_are_not_finite_are_left_out_aloud(events):
    jets, model = events.jets[:20], js.load_model()
    first = ak.local_index(jets.tracks) == 0
    spoilt = ak.with_field(jets, ak.where(first, np.nan, jets.tracks.z), ("tracks", "z"))
    with pytest.warns(UserWarning, match=f"{ak.sum(first)} tracks"):
        found = model.predict(spoilt)
    assert (
        found.z.tolist()
        == model.predict(ak.with_field(jets, jets.tracks[:, :, 1:], "tracks")).z.tolist()
    )


def test_missing_inputs_are_named(events):
    with pytest.raises(js.InputError, match="no d0, chi2, ndof, q_over_p"):
        js.load_model("paper").predict(
            ak.with_field(events.jets, events.jets.tracks[["z", "pt", "deta", "dphi"]], "tracks")
        )


def test_a_saved_model_is_the_same_model(tmp_path):
    model = js.load_model()
    model.save(tmp_path / "copy")
    copy = js.load_model(tmp_path / "copy")
    assert (copy.digest, copy.training, copy.inputs) == (model.digest, model.training, model.inputs)
    assert copy.digest != js.load_model("paper").digest


def test_files_that_are_not_models_are_refused(tmp_path):
    js.load_model().save(tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-9])
    about = json.dumps({"format_version": 99, "written_by": "9.0"})
    safetensors.numpy.save_file({"x": np.zeros(1)}, tmp_path / "newer", {"jetsieve": about})
    for name, message in (("cut", "not a whole"), ("newer", "Upgrade"), ("absent", "no model")):
        with pytest.raises(js.InputError, match=message):
            js.load_model(tmp_path / name)
