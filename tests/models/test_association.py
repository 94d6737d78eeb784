"""The association, against enumeration and against its own ONNX graph, which shares no loop."""

import itertools

import awkward as ak
import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import jetsieve as js
from jetsieve.kernels.association import event_scores
from jetsieve.kernels.reductions import nth_highest, nth_of_one_kind
from jetsieve.models.association.model import TRACK_FIELDS
from jetsieve.models.dipz.output import evidence
from support import TTBAR, cli, run


@pytest.fixture(scope="module")
def jets():
    return js.read(TTBAR).jets


def have_four_true(jets):
    lengths = ak.run_lengths(ak.sort(jets.true_z))
    return ak.max(lengths, axis=1, mask_identity=False).to_numpy() >= 4


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 7), st.integers(1, 5), st.sampled_from([None, 5]), st.integers(0, 99))
def test_the_score_is_the_log_odds_of_n_or_more_jets(size, n, m, seed):
    rng = np.random.default_rng(seed)
    odds, pt = np.exp(rng.normal(0, 5, (16, size))).astype("f4"), np.arange(size, 0, -1, "f4")
    threshold = seed % 3
    used = odds[:, pt > threshold][:, :m].astype(float)
    sums = np.zeros((2, 16))
    for chosen in itertools.product([False, True], repeat=used.shape[1]):
        sums[int(sum(chosen) >= n)] += used[:, list(chosen)].prod(axis=1)
    with np.errstate(divide="ignore"):
        expected = np.log(sums[1] / sums[0]).max()
    found = event_scores(np.array([0, size]), odds, pt, n, m, threshold)
    assert found[0] == pytest.approx(expected, abs=1e-9)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([1.0, 2.0, 3.0, np.nan]), max_size=8), st.integers(1, 4))
def test_the_baselines_reductions(values, n):
    offsets, x = np.array([0, len(values)]), np.array(values, "f4")
    ordered = sorted(x[~np.isnan(x)], reverse=True)
    assert nth_highest(offsets, x, n)[0] == (ordered[n - 1] if len(ordered) >= n else -np.inf)
    pt = np.arange(len(x), 0, -1, "f4")
    expected = max((own[n - 1] for k in x if len(own := pt[x == k]) >= n), default=-np.inf)
    assert nth_of_one_kind(offsets, x, pt, n)[0] == expected


def test_onnx_agrees_also_without_tracks_or_jets_and_beyond_sixteen_jets(jets, tmp_path):
    assert (
        cli("model", "export", "association", "--format", "onnx", "-o", tmp_path / "a").exit_code
        == 0
    )
    session = onnxruntime.InferenceSession(tmp_path / "a")
    crowded = ak.flatten(jets[:5])[None]
    odd = [
        crowded[ak.argsort(crowded.pt, ascending=False)],
        ak.with_field(jets[:1], jets[:1].tracks[:, :, :0], "tracks"),
        jets[:1, :0],
    ]
    events = ak.concatenate([jets[:60], *odd])
    events["tracks"] = events.tracks[abs(events.tracks.z) < 250][:, :, :40]
    assert ak.max(ak.num(events)) > 16
    found = [js.associate(events, n) for n in range(1, 9)]
    for k, event in enumerate(events):
        owner = np.repeat(range(len(event)), ak.num(event.tracks))
        tracks = np.stack([owner, *(ak.flatten(event.tracks[x]) for x in TRACK_FIELDS)], axis=1)
        own = np.stack([event.pt.to_numpy(), event.eta.to_numpy()], axis=1)
        value, z, probability = session.run(None, {"jets": own, "tracks": np.array(tracks, "f4")})
        np.testing.assert_allclose(value, [x.value[k] for x in found], atol=0.01)
        np.testing.assert_allclose(z[0], found[0].z[k], atol=0.01)
        np.testing.assert_allclose(probability, found[0].probability[k].to_numpy(), atol=0.002)


def test_it_finds_the_vertex_beats_llr_and_rpt_and_its_probabilities_are_calibrated(jets):
    found, true = js.associate(jets), have_four_true(jets)
    has_four = ak.num(jets).to_numpy() >= 4
    llr = js.llr(js.load_model().predict(jets))
    own, other = (roc_auc_score(true[has_four], x[has_four]) for x in (found.value, llr))
    assert own > other > 0.9
    true_z = ak.firsts(jets.true_z[jets.true_vertex == 0]).to_numpy()
    assert (abs(found.z - true_z) < 0.3).mean() > 0.95
    is_hard, probability, rpt = (
        ak.flatten(x).to_numpy() for x in (jets.true_vertex == 0, found.probability, found.rpt)
    )
    assert roc_auc_score(is_hard, probability) > roc_auc_score(is_hard, rpt) > 0.85
    for low, high in itertools.pairwise([0, 0.3, 0.9, 1.01]):
        some = (probability >= low) & (probability < high)
        assert is_hard[some].mean() == pytest.approx(probability[some].mean(), abs=0.1)


def test_a_run_saves_what_the_call_gives_whatever_the_order_of_tracks(jets):
    columns = run(js.PileupProcessor(save_columns=True), TTBAR).columns
    found = js.associate(ak.with_field(jets, jets.tracks[:, :, ::-1], "tracks"))
    np.testing.assert_allclose(columns["association_4_all"], found.value, atol=2e-3)
    np.testing.assert_allclose(columns["vertex_z"], found.z, atol=1e-3)
    saved = np.concatenate(columns["jet_association"].to_pylist())
    np.testing.assert_allclose(saved, ak.flatten(found.probability), atol=1e-3)


def test_bad_calls_are_refused(jets):
    with pytest.raises(js.InputError, match="falling pT"):
        js.associate(jets[:, ::-1])
    with pytest.raises(js.InputError, match="length_unit"):
        js.associate(ak.with_field(jets, jets.tracks.z / 10, ("tracks", "z")))
    with pytest.raises(js.InputError, match="no association"):
        js.associate(jets, model="nothing")


def test_training_learns_and_a_run_says_that_it_saw_the_file(jets, tmp_path):
    path = tmp_path / "own.safetensors"
    assert cli("train", "association", TTBAR, "--epochs", 25, "-o", path).exit_code == 0
    has_four = ak.num(jets).to_numpy() >= 4
    value = js.associate(jets, model=path).value
    assert roc_auc_score(have_four_true(jets)[has_four], value[has_four]) > 0.9
    result = run(js.PileupProcessor(association_model=str(path), save_columns=True), TTBAR)
    np.testing.assert_allclose(result.columns["association_4_all"], value, atol=1e-6)
    assert result.fitted_on


def test_llr_doubts_a_seed_as_the_manual_says():
    weights = [np.array([x]) for x in (0.5, 0.48, 0.01, 0.0, 0.01)]
    expected = [0.25, 0.24, 0.01 / 50.5, 0, 0.01 / 50.5]
    np.testing.assert_allclose(np.ravel(evidence(weights)), expected)
