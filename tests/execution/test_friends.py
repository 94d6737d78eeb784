"""Friend trees and files, read and written."""

import awkward as ak
import numpy as np
import pytest
import uproot

import jetsieve as js
from support import (
    BOOSTED,
    TTBAR,
    assert_same_histograms,
    branches,
    cli,
    own_score,
    quick_pileup,
    run,
    toy_jets,
    write_table,
    write_tree,
)


@pytest.fixture
def parted(tmp_path):
    """A whole file, and one without its tracks' z and errors, which `friend` holds."""
    arrays = branches()
    whole = write_tree(tmp_path / "whole.root", arrays)
    friend = {name: arrays.pop(name) for name in ("Track_z0", "Track_z0Err")}
    return whole, write_tree(tmp_path / "a.root", arrays), friend | {"event": arrays["event"]}


@pytest.mark.parametrize(
    "pattern", ["Extra", "{folder}/{stem}_extra.root", "{folder}/{stem}.parquet", "FOLDER"]
)
def test_a_friend_completes_its_file(tmp_path, parted, pattern):
    whole, path, friend = parted
    (tmp_path / "friends").mkdir()
    write_tree(tmp_path / "friends/a.root", friend)
    write_tree(tmp_path / "a_extra.root", friend, "Any")
    ak.to_parquet(ak.Array(friend), tmp_path / "a.parquet", extensionarray=False)
    with uproot.update(path) as file:
        file.mktree("Extra", friend)
    selection = {"select_jets": lambda events: ak.sum(events.Track.z0, axis=1) > 0}
    processor = quick_pileup(
        friends=pattern.replace("FOLDER", str(tmp_path / "friends")), **selection
    )
    found = run(processor, {"t": [path]}, chunk_size=110)
    assert_same_histograms(found, run(quick_pileup(**selection), {"t": [whole]}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {name: array[1:] for name, array in x.items()}, "299 entries, and .* has 300"),
        (lambda x: x | {"event": x["event"][::-1]}, "has another event"),
        (lambda x: x | {"Track_pt": x["Track_z0"]}, "Both .* have a branch Track_pt"),
    ],
)
def test_a_friend_that_does_not_match_is_refused(tmp_path, parted, change, message):
    _, path, friend = parted
    with pytest.raises(js.InputError, match=message):
        run(quick_pileup(friends=write_tree(tmp_path / "f.root", change(friend))), path)


def test_work_with_another_friend_is_not_reused(tmp_path, parted):
    _, path, friend = parted
    processor = quick_pileup(friends=write_tree(tmp_path / "f.root", friend))
    run(processor, path, output=tmp_path / "out", figures=False)
    write_tree(tmp_path / "f.root", friend | {"Track_z0Err": 2 * friend["Track_z0Err"]})
    with pytest.raises(js.InputError, match="has changed since"):
        run(processor, path, output=tmp_path / "out", figures=False)


def test_pileup_scores_as_a_friend_entry_for_entry(tmp_path):
    arrays = branches(0, 500)
    # Out of order, so that a jet's place in the file is not its rank in pT.
    arrays["Jet_pt"] = arrays["Jet_pt"][:, ::-1]
    path, out = write_tree(tmp_path / "t.root", arrays), tmp_path / "out"
    cli("run", "pileup", path, "--save-columns", "--no-figures", "--chunk-size", 120, "-o", out)
    assert cli("export", out, "--format", "friend", "-o", tmp_path / "friends").exit_code == 0
    friend = uproot.open(tmp_path / "friends/t/t.root")["Friends"].arrays()
    for name in ("run", "luminosityBlock", "event"):
        assert friend[name].tolist() == arrays[name].tolist()
    jets = js.read(path).jets
    prediction = js.load_model().predict(jets)
    best = js.mlpl(prediction.z, prediction.sigma, 4, 6)
    assert ak.num(friend.Jet_dipz_z).tolist() == ak.num(arrays["Jet_pt"]).tolist()
    assert friend.Jet_dipz_z[jets.index].tolist() == prediction.z.tolist()
    assert ak.sum(np.isfinite(friend.Jet_dipz_sigma)) == ak.count(jets.pt)
    np.testing.assert_array_equal([friend.mlpl_4_6, friend.mlpl_4_6_z], [best.value, best.z])
    assert friend.mlpl_4_6_jets.tolist() == jets.index[best.jets].tolist()

    again = quick_pileup(friends=str(tmp_path / "friends"), select_events=lambda x: x.mlpl_4_6 > 0)
    assert run(again, path).counts["t"]["events_selected"] == (best.value > 0).sum()
    assert (
        "exists already"
        in cli("export", out, "--format", "friend", "-o", tmp_path / "friends").output
    )


def test_tagger_scores_as_friends_give_the_same_study(tmp_path):
    taggers = {"ddt": js.taggers.load("ddt")}
    result = run(js.DecorrelationProcessor(taggers, save_columns=True), BOOSTED, chunk_size=3000)
    assert len(js.export_friends(result, tmp_path)) == 2
    processor = js.DecorrelationProcessor({}, scores={"ddt_score": "low"}, friends=str(tmp_path))
    found = run(processor, BOOSTED)
    own, direct = found.histograms["ddt_score:mass"], result.histograms["ddt:mass"]
    # The chunks differ, and so the order in which the weights are added.
    np.testing.assert_allclose(own.values(flow=True), direct.values(flow=True), rtol=1e-12)


def test_a_table_and_a_file_without_selected_jets(tmp_path):
    jets = toy_jets()
    files = {"a": [write_table(tmp_path / "a.parquet", jets)]}
    files["b"] = [write_table(tmp_path / "b.parquet", jets.assign(mass=10.0))]
    written = js.export_friends(run(own_score(save_columns=True), files), tmp_path / "f")
    first, second = (uproot.open(path)["Friends"]["score_score"].array() for path in written)
    assert first.tolist() == jets.score.tolist()
    assert np.isnan(second).tolist() == [True] * len(jets)


def test_what_cannot_be_a_whole_friend_is_refused(tmp_path):
    with pytest.raises(js.InputError, match="--save-columns"):
        js.export_friends(run(quick_pileup(), TTBAR), tmp_path)
    trial = run(quick_pileup(save_columns=True), TTBAR, max_chunks=1, chunk_size=100)
    with pytest.raises(js.InputError, match="incomplete"):
        js.export_friends(trial, tmp_path)
    path = write_tree(tmp_path / "a.root", branches())
    with pytest.raises(js.InputError, match="Choose another name"):
        js.export_friends(run(quick_pileup(save_columns=True), path), path, overwrite=True)
