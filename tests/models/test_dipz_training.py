import functools

import awkward as ak
import numpy as np
import pytest
from scipy import stats

import jetsieve as js
from jetsieve.models.dipz import training
from jetsieve.models.dipz.checkpoint import State
from support import TTBAR, branches, cli, write_tree

train = functools.partial(js.train_dipz, batch_size=256, device="cpu", progress=False)


def test_the_stored_model_has_the_loss_that_training_reports(tmp_path):
    """This checks the loss against SciPy, and the folding of units into the weights."""
    held_out = write_tree(tmp_path / "b.root", branches(1200, 1500))
    fit_on = write_tree(tmp_path / "a.root", branches(0, 1200))
    model = train(fit_on, validation=[held_out], preset="paper", epochs=3, shuffle_jets=2000)
    jets = ak.flatten(js.read(held_out).jets)
    bare = ak.with_field(jets, jets.tracks[:, :0], "tracks")[::200]
    jets = ak.concatenate([jets, bare])[None]
    prediction = model.predict(jets)
    loss = -stats.norm.logpdf(
        *(x[0].to_numpy() for x in (jets.true_z, prediction.z, prediction.sigma))
    ).mean()
    losses = model.training["losses"]["validation"]
    assert loss == pytest.approx(min(losses), abs=1e-3)
    assert loss < stats.norm(0, 38).entropy() - 0.2
    assert model.n_weights == 19_650


def test_the_command_takes_layers_and_inputs_and_draws_its_losses(tmp_path, events):
    path = tmp_path / "small.safetensors"
    options = (
        "--track-layers",
        "8,8",
        "--head-layers",
        8,
        "--track-inputs",
        "seed0_pull,log_pt",
        "--epochs",
        2,
    )
    assert cli("train", "dipz", TTBAR, *options, "-o", path).exit_code == 0
    model = js.load_model(path)
    assert [layer.weight.shape for layer in model.network.track] == [(8, 2), (8, 8)]
    assert model.training["jets"] == ak.sum(ak.num(events.jets[:1350]))
    assert {p.name for p in tmp_path.iterdir()} == {"small.safetensors", "small.loss.png"}
    assert "exists already" in cli("train", "dipz", TTBAR, "-o", path).stderr


def test_an_interrupted_training_carries_on_to_the_same_weights(tmp_path, monkeypatch):
    save, path = State.save, tmp_path / "model"

    def save_and_stop(state, *arguments):
        save(state, *arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(State, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            train(TTBAR, path, epochs=3)
    assert not path.exists()
    with pytest.raises(js.InputError, match="other settings"):
        train(TTBAR, path, epochs=4)
    assert train(TTBAR, path, epochs=3).digest == train(TTBAR, epochs=3).digest


def test_training_stops_early_and_keeps_its_best_epoch(tmp_path):
    few = write_tree(tmp_path / "few.root", branches(0, 40))
    losses = train(few, epochs=300, patience=3, learning_rate=0.02).training["losses"]["validation"]
    assert len(losses) == np.argmin(losses) + 4 < 300


def test_fine_tuning_starts_from_the_model(events):
    tuned = train(TTBAR, start="paper", epochs=1, learning_rate=1e-9)
    before, after = (
        ak.flatten(m.predict(events.jets).z).to_numpy() for m in (js.load_model("paper"), tuned)
    )
    np.testing.assert_allclose(after, before, atol=0.02)
    assert tuned.training["fine_tuned_from"] == js.load_model("paper").digest


def test_memory_holds_only_some_blocks_and_every_jet_comes_once(tmp_path, events, monkeypatch):
    from jetsieve.kernels.jagged import Lists
    from jetsieve.models.dipz import spill

    monkeypatch.setattr(spill, "_BLOCK_JETS", 500)
    inputs, jets = js.load_model().inputs, Lists.of(events.jets, ("pt", "eta", "true_z"), "jets")
    tracks = Lists.of(ak.flatten(events.jets.tracks), inputs.track_fields, "tracks")
    sample, loads = training.Spill([(jets.columns, tracks)], inputs, tmp_path / "spill"), []
    monkeypatch.setattr(
        spill, "_load", lambda path, load=spill._load: loads.append(path) or load(path)
    )
    batches = sample.batches(100, 1500, np.random.default_rng(0))
    seen = [next(batches)]
    assert len(loads) <= 3
    seen += batches
    eta = np.concatenate([batch.jet_x[np.unique(batch.owner), 0] for batch in seen])
    with_tracks = np.diff(inputs.select(tracks)[0].offsets) > 0
    assert sorted(eta) == sorted(jets["eta"][with_tracks])


def test_files_without_truth_or_used_twice_are_refused(tmp_path):
    arrays = branches()
    del arrays["Jet_trueZ"]
    with pytest.raises(js.InputError, match="no true z"):
        train(write_tree(tmp_path / "data.root", arrays))
    with pytest.raises(js.InputError, match="listed twice"):
        train(TTBAR, validation=[TTBAR])
