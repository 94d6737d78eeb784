"""Ours and users' models come in by the same door, and anything else gets one message."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import jetsieve as js
from jetsieve.kernels.jagged import Lists

T = js.taggers


@pytest.fixture
def protocols():
    from jetsieve.models import protocols

    return protocols


@pytest.fixture
def mean_of_tracks(protocols):
    class MeanOfTracks:
        track_fields = ("z", "pt")
        digest = "1"
        training = False

        def estimate(self, jets, tracks):
            counts = np.diff(tracks.offsets)
            owner = np.repeat(np.arange(len(tracks)), counts)
            z = np.bincount(owner, tracks["z"], len(tracks)) / np.maximum(counts, 1)
            return protocols.Estimate.gaussian(z, np.ones(len(z)))

    return MeanOfTracks()


class Ratio:
    inputs = ("a", "b")
    signal_side = "low"
    title = "a / b"
    digest = "1"

    def score(self, columns, device):
        return columns["a"] / columns["b"]


@pytest.fixture(scope="module")
def jets():
    rng = np.random.default_rng(0)
    mass, pt = rng.uniform(50, 300, 3000), rng.uniform(200, 2000, 3000)
    return {"a": rng.gamma(3, mass), "b": pt / 3, "mass": mass, "pt": pt, "label": 0 * pt}


@pytest.mark.parametrize(
    "call",
    [
        lambda x, events: js.export_model(x, "onnx", "never_written.onnx"),
        lambda x, events: T.Flat(x),
        lambda x, events: js.llr(x),
        lambda x, events: js.plot.event(events, model=x),
        lambda x, events: js.plot.diagnostic(x),
        lambda x, events: js.plot.loss_curves(x),
        lambda x, events: js.load_model(x),
        lambda x, events: T.load(x),
    ],
)
@pytest.mark.parametrize("foreign", [{"weights": [1.0]}, T.DDT, len])
def test_a_foreign_object_gets_one_message(call, foreign, events):
    with pytest.raises(js.InputError):
        call(foreign, events)


def test_the_message_says_what_is_lacking(protocols, mean_of_tracks):
    with pytest.raises(js.InputError, match=r"a Ratio, is no z model: it lacks track_fields, est"):
        protocols.as_z_model(Ratio())
    with pytest.raises(js.InputError, match=r"'mine', a Dipz, .* lacks signal_side, title, score"):
        protocols.as_tagger("mine", js.load_model())
    with pytest.raises(js.InputError, match="has not been fitted"):
        protocols.as_tagger("mine", T.DDT())
    with pytest.raises(js.InputError, match="which side of own"):
        protocols.as_tagger("mine", T.Variable(variable="own"))
    mean_of_tracks.track_selection = protocols.TrackSelection(rank_by="d0")
    with pytest.raises(js.InputError, match="selects tracks by d0"):
        protocols.as_z_model(mean_of_tracks)


def test_ours_and_theirs_follow_the_protocols(protocols, mean_of_tracks):
    for model in ("paper", js.load_model(), mean_of_tracks):
        assert isinstance(protocols.as_z_model(model), protocols.ZModel)
    for tagger in (T.load("flat"), T.Variable(variable="own", side="high"), Ratio()):
        assert isinstance(protocols.as_tagger("name", tagger), protocols.JetTagger)
    assert protocols.training_record(mean_of_tracks) == {}
    tracks = Lists(np.array([0, 3]), {"z": np.array([1, np.nan, 3]), "pt": np.array([0.5, 2, 2])})
    for model, z in ((mean_of_tracks, [1, 3]), (js.load_model(), [3])):
        selected, not_finite = protocols.select_tracks(model, tracks)
        assert (selected["z"].tolist(), not_finite) == (z, 1)


def test_a_users_z_model_is_drawn_and_its_shapes_are_checked(protocols, mean_of_tracks, events):
    js.plot.event(events, 2, mean_of_tracks, ax=Figure().subplots())
    mean_of_tracks.estimate = lambda *_: protocols.Estimate.gaussian(np.ones(99), np.ones(99))
    with pytest.raises(js.InputError, match=r"its shape is \(99,\)"):
        js.plot.event(events, 2, mean_of_tracks)


def test_a_users_tagger_is_flattened(jets, tmp_path):
    tagger = T.Flat(Ratio()).fit(jets)
    column = jets | {"ratio": jets["a"] / jets["b"]}
    expected = T.Flat("ratio", side="low").fit(column).predict(column)
    np.testing.assert_array_equal(tagger.predict(jets), expected)
    js.export_model(tagger, "correctionlib", tmp_path / "t.json")
    with pytest.raises(js.InputError, match="your own code"):
        tagger.save(tmp_path / "t")


def test_a_digest_follows_the_measured_side(jets):
    label = (jets["a"] > np.median(jets["a"])).astype(int)
    high, low = (T.Variable(variable="a").fit(jets | {"label": x}) for x in (label, 1 - label))
    assert high.digest != low.digest


@pytest.mark.parametrize("make", [T.Flat, T.CSS, T.KNN])
def test_maps_beyond_their_ranges_are_drawn(make):
    rng = np.random.default_rng(0)
    jets = {"mass": rng.uniform(20, 400, 20_000), "pt": rng.uniform(150, 600, 20_000)}
    options = {T.Flat: {"base": "d2"}, T.CSS: {"shape": 4}, T.KNN: {"efficiency": 0.1}}[make]
    tagger = make(label=None, **options).fit(jets | {"d2": rng.gamma(4, 0.3, 20_000)})
    js.plot.diagnostic(tagger, ax=Figure().subplots())
