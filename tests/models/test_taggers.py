"""The interface that all taggers share, and what users have run into."""

import awkward as ak
import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsRegressor

import jetsieve as js
from jetsieve.models.taggers.weights import evaluation_weights, training_weights

T = js.taggers
QUICK = {"epochs": 3, "layers": (16, 16), "device": "cpu"}
MAKERS = {
    "tau21": T.Variable,
    "ddt": T.DDT,
    "knn": T.KNN,
    "css": T.CSS,
    "nn": lambda: T.NN(**QUICK),
    "ann": lambda: T.ANN(**QUICK | {"epochs": 6}),
    "adaboost": lambda: T.AdaBoost(n_trees=30),
    "uboost": lambda: T.UBoost(n_trees=60, alpha=3, efficiency=0.1),
    "planing": lambda: T.Planing(**QUICK),
    "disco": lambda: T.DisCo(**QUICK),
    "mode": lambda: T.MoDe(**QUICK),
    "flat": lambda: T.Flat(T.NN(**QUICK)),
}
each = pytest.mark.parametrize("name", MAKERS)


@pytest.fixture(scope="module")
def even(table):
    """Without weights the sample has the statistical power that these tests need."""
    return table.drop(columns="weight")


@pytest.fixture(scope="module")
def fitted(even):
    class Cache(dict):
        def __missing__(self, name):
            return self.setdefault(name, MAKERS[name]().fit(even[::2]))

    return Cache()


def sculpting(tagger, jets, share=0.15):
    jets = jets[jets.label == 0]
    score = tagger.orient(tagger.predict(jets))
    passing = score > np.quantile(score, 1 - share)
    return (
        jensenshannon(
            *(np.histogram(jets.mass[side], 25, (50, 300))[0] for side in (passing, ~passing)),
            base=2,
        )
        ** 2
    )


@each
def test_it_separates_on_the_side_that_it_states(fitted, even, name):
    assert (
        roc_auc_score(even.label[1::2], fitted[name].orient(fitted[name].predict(even[1::2])))
        > 0.62
    )


@pytest.mark.parametrize(
    ("name", "plain", "gain"),
    [
        ("knn", "d2", 3),
        ("ann", "nn", 3),
        ("uboost", "adaboost", 2),
        ("disco", "nn", 3),
        ("mode", "nn", 3),
        ("planing", "nn", 3),
        ("flat", "nn", 30),
    ],
)
def test_it_sculpts_less_than_its_plain_counterpart(fitted, even, name, plain, gain):
    counterpart = T.Variable(variable="d2") if plain == "d2" else fitted[plain]
    assert gain * sculpting(fitted[name], even[1::2]) < sculpting(counterpart, even[1::2])


@each
def test_a_saved_tagger_scores_alike_in_any_batch_and_container(fitted, even, name, tmp_path):
    tagger, expected = fitted[name], fitted[name].predict(even, "cpu")
    tagger.save(tmp_path / "t")
    loaded, some = T.load(tmp_path / "t"), even[5000:5007]
    assert (loaded.digest, repr(loaded), loaded.training) == (
        tagger.digest,
        repr(tagger),
        tagger.training,
    )
    arrays = {column: some[column].to_numpy() for column in some}
    for container in (some, arrays, ak.Array(arrays), pa.table(arrays), some.to_records()):
        assert loaded.predict(container, "cpu").tolist() == expected[5000:5007].tolist()
    assert len(loaded.predict(even[:0])) == 0


@each
def test_jets_at_and_past_the_edges_get_finite_scores(fitted, even, name):
    edges = even[:6].assign(
        mass=[300, 50, 1, 900, 300, 80],
        pt=[200, 2000, 9000, 100, 250, 300],
        d2=[1, 5, 80, 0, 7, 1e4],
    )
    assert np.isfinite(fitted[name].predict(edges)).all()


@pytest.mark.parametrize("name", ["ddt", "adaboost"])
def test_failed_variables_are_left_out_and_counted(even, name):
    spoilt = even[:6000].copy()
    spoilt.loc[:29, "tau21"] = [-999, -1, np.nan] * 10
    tagger = MAKERS[name]().fit(spoilt)
    assert tagger.training["left_out"] == {"no_tau21": 30}
    assert tagger.digest == MAKERS[name]().fit(even[30:6000]).digest
    assert np.isnan(tagger.predict(spoilt)).tolist() == [True] * 30 + [False] * 5970


@pytest.mark.parametrize("name", ["nn", "uboost"])
def test_one_class_only_is_refused(even, name):
    with pytest.raises(js.InputError, match=r"needs at least \d+ signal jets"):
        MAKERS[name]().fit(even[even.label == 0])


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "tau21"])
def test_too_few_jets_and_unfitted_taggers_are_refused(even, name):
    tagger = MAKERS[name]()
    with pytest.raises(js.InputError, match="needs at least"):
        tagger.fit(even[:40])
    with pytest.raises(js.InputError, match="not been fitted"):
        tagger.predict(even)


def test_missing_columns_odd_labels_and_unknown_settings_are_named(even):
    with pytest.raises(js.InputError, match="no column 'tau21'"):
        T.DDT().fit(even.drop(columns="tau21"))
    with pytest.raises(js.InputError, match="has the label -1"):
        T.DDT().fit(even.assign(label=2 * even.label - 1))
    with pytest.raises(js.InputError, match="unknown setting 'target_efficiency'"):
        T.UBoost(target_efficiency=0.92)


def test_a_side_is_measured_or_stated_and_never_guessed(even):
    jets = even.assign(mine=-even.tau21)
    assert T.DDT(variable="mine").fit(jets).signal_side == "high"
    with pytest.raises(js.InputError, match="which side of mine"):
        T.DDT(variable="mine").fit(jets[jets.label == 0])
    assert T.DDT(variable="mine", side="high", label=None).fit(jets[jets.label == 0]).slope > 0


def toy(size, seed=0):
    rng = np.random.default_rng(seed)
    pt, mass = np.exp(rng.uniform(np.log([200, 50]), np.log([2000, 300]), (size, 2))).T
    return rng, {"pt": pt, "mass": mass, "label": np.zeros(size)}


def test_ddt_finds_a_known_slope_and_keeps_negative_weights():
    rng, jets = toy(100_000)
    jets["tau21"] = (
        0.9 - 0.108 * np.log(jets["mass"] ** 2 / jets["pt"]) + rng.normal(0, 0.05, 100_000)
    )
    # These copies cancel each other exactly, unless a sign is lost.
    decoys = [
        jets | {"tau21": 1 - jets["tau21"], "weight": np.full(100_000, sign)}
        for sign in (1.0, -1.0)
    ]
    jets["weight"] = np.ones(100_000)
    assert T.DDT().fit(
        {k: np.concatenate([x[k] for x in (jets, *decoys)]) for k in jets}
    ).slope == pytest.approx(-0.108, abs=0.002)


def test_knn_is_scikit_learns_regression_of_the_cells_percentiles():
    rng, jets = toy(60_000)
    rho = 2 * np.log(jets["mass"] / jets["pt"])
    jets["d2"] = rng.gamma(4, 0.3 - 0.1 * rho)
    places = np.stack([(rho + 7) / 6, (jets["pt"] - 200) / 1800], axis=1)
    cells, which, counts = np.unique(
        np.floor(places * 20), axis=0, return_inverse=True, return_counts=True
    )
    used = np.flatnonzero((counts > 20) & (cells >= 0).all(axis=1) & (cells < 20).all(axis=1))
    cuts = [np.quantile(jets["d2"][which == k], 0.16, method="inverted_cdf") for k in used]
    regression = KNeighborsRegressor(5, weights="distance").fit((cells[used] + 0.5) / 20, cuts)
    np.testing.assert_allclose(
        T.KNN(efficiency=0.16).fit(jets).predict(jets),
        jets["d2"] - regression.predict(places),
        atol=1e-5,
    )


def test_css_undoes_a_known_convolution():
    rng, jets = toy(400_000)
    centre = 55 + 10 * ((jets["mass"] - 50) // 10)
    lost = 0.7 * np.log(centre / 55)
    # Gammas of one scale add their shapes, so a kernel of the right mean restores the reference.
    jets["d2"] = rng.gamma((2 - lost) / 0.15, 0.15)
    tagger = T.CSS().fit(jets)
    np.testing.assert_allclose(
        tagger.training["means"], 0.7 * np.log(np.arange(55, 300, 10) / 55), atol=0.04
    )
    score = tagger.predict(jets)
    light, heavy = (np.quantile(score[x], [0.16, 0.5, 0.84]) for x in (centre == 55, centre == 155))
    np.testing.assert_allclose(heavy, light, atol=0.08)


def test_flat_is_the_true_conditional_cdf_and_monotone():
    from scipy import stats

    rng, jets = toy(200_000)
    truth = stats.norm(
        np.sin(3 * np.log(jets["mass"])) + np.log(jets["pt"]), 0.5 + jets["mass"] / 300
    )
    jets |= {"score": truth.rvs(random_state=rng), "weight": rng.normal(1, 0.7, 200_000)}
    tagger = T.Flat("score", side="high").fit(jets)
    assert np.std(tagger.predict(jets) - truth.cdf(jets["score"])) < 0.01
    scan = {
        "score": np.linspace(-5, 20, 2000),
        "mass": np.full(2000, 290.0),
        "pt": np.full(2000, 210.0),
    }
    assert (np.diff(tagger.predict(scan)) >= 0).all()


def test_training_leaves_out_negative_weights(even):
    jets = even[:4000].assign(weight=np.where(np.arange(4000) < 500, -1.0, 1.0))
    kept = [T.AdaBoost(n_trees=5, weighting="as_given").fit(x) for x in (jets, jets[500:])]
    assert kept[0].predict(even).tolist() == kept[1].predict(even).tolist()


def test_reweighting_flattens_and_makes_no_huge_weights():
    rng = np.random.default_rng(0)
    signal, ones = np.arange(40_000) < 20_000, np.ones(40_000)
    pt = np.where(
        signal, rng.uniform(600, 2000, 40_000), 200 + rng.exponential(400, 40_000).clip(0, 1800)
    )
    pt[0] = 201
    flat = training_weights("flat_pt", signal, ones, pt, None)
    spectrum = np.histogram(pt[~signal], 4, (200, 1400), weights=flat[~signal])[0]
    np.testing.assert_allclose(spectrum, spectrum.mean(), rtol=0.05)
    assert (flat[signal].mean(), flat[~signal].mean()) == pytest.approx((1, 1))
    for weight in (flat, evaluation_weights(signal, ones, pt)):
        assert weight[0] / weight[signal].sum() < 0.01
