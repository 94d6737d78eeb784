import numpy as np
import pandas as pd
import pytest
import uproot
from hep_ml.uboost import uBoostBDT
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import jetsieve as js
from jetsieve.kernels.trees import forest_votes, grow


@settings(max_examples=30)
@given(st.integers(0, 1000), st.integers(1, 8), st.integers(30, 300))
def test_a_tree_is_scikit_learns(seed, depth, min_leaf):
    rng = np.random.default_rng(seed)
    binned = rng.integers(0, 256, (3000, 3), np.uint8)
    label = (np.sin(binned / 30.0).sum(axis=1) + rng.normal(size=3000) > 0).astype(np.uint8)
    weight, vote = rng.exponential(size=3000), np.empty(3000, np.uint8)
    tree = grow(binned, label, weight, depth, min_leaf, vote)
    reference = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=min_leaf).fit(
        binned, label, weight
    )
    assert vote.tolist() == reference.predict(binned).tolist()
    votes = forest_votes(binned.T.copy(), tree, np.array([0, len(tree)]), np.ones(1))
    assert votes.tolist() == (2.0 * vote - 1).tolist()


@pytest.mark.parametrize(("flatten", "protected"), [("background", ["x"]), ("signal", ["x", "y"])])
def test_uboost_is_hep_mls_step_for_step(flatten, protected):
    """With few enough distinct inputs binning loses nothing, and the scores must be the same."""
    rng = np.random.default_rng(0)
    label, (x, y) = rng.integers(2, size=3000), rng.normal(size=(2, 3000))
    inputs = {
        name: np.rint(10 * (label + k * x + rng.normal(size=3000))) for k, name in enumerate("abc")
    }
    jets = pd.DataFrame(inputs | {"x": x, "y": y})
    for members in (label == 0, label == 1):
        jets.loc[members, ["x", "y"]] /= jets.loc[members, ["x", "y"]].std(ddof=0)
    tree = DecisionTreeClassifier(max_depth=4, min_samples_leaf=60)
    rejected = 0.5 if flatten == "signal" else 0.8
    reference = uBoostBDT(
        protected,
        int(flatten == "signal"),
        rejected,
        50,
        base_estimator=tree,
        n_estimators=8,
        learning_rate=0.5,
        uniforming_rate=2,
        train_features=list("abc"),
    )
    ours = js.taggers.UBoost(
        inputs=list("abc"), protected=protected, flatten=flatten,
        efficiency=0.5 if flatten == "signal" else 0.2,
        n_trees=8, max_depth=4, min_leaf=0.02, alpha=2,
    )  # fmt: skip
    expected = reference.fit(jets, label).decision_function(jets)
    np.testing.assert_allclose(
        ours.fit(jets.assign(label=label)).predict(jets), expected, atol=1e-4
    )


def test_the_signal_is_made_flat_across_the_dalitz_plot(data):
    jets = pd.DataFrame(
        uproot.open(data / "tables/dalitzdata.root")["tree"].arrays(library="np")
    ).sample(30_000, random_state=0)
    fit, test, spreads = jets[::2], jets[1::2], []
    for alpha in (0, 1):
        options = {
            "flatten": "signal",
            "protected": ["M2AB", "M2AC"],
            "efficiency": 0.5,
            "label": "labels",
        }
        score = (
            js.taggers.UBoost(
                inputs=["Y1", "Y2", "Y3"], n_trees=60, max_depth=4, alpha=alpha, **options
            )
            .fit(fit)
            .predict(test)
        )
        own = score[test.labels == 1]
        signal = test[test.labels == 1].assign(passes=own > np.median(own))
        cells = signal.groupby([pd.qcut(signal.M2AB, 5), pd.qcut(signal.M2AC, 5)]).passes.agg(
            ["mean", "size"]
        )
        spreads.append(np.sqrt(np.average((cells["mean"] - 0.5) ** 2, weights=cells["size"])))
        assert roc_auc_score(test.labels, score) > 0.85
    assert spreads[1] < 0.5 * spreads[0]


@pytest.mark.parametrize("easy", [True, False])
def test_boosting_stops_cleanly_when_nothing_is_left_to_learn(easy):
    label = np.arange(400) % 2
    jets = {"x": label * float(easy), "mass": np.linspace(50, 300, 400), "label": label}
    tagger = js.taggers.UBoost(inputs=["x"]).fit(jets)
    score = tagger.predict(jets)
    assert len(tagger.arrays["strengths"]) <= 2
    assert np.isfinite(score).all()
    assert roc_auc_score(label, score) == (1 if easy else 0.5)


def test_rejection_and_jsd_are_reported_as_trees_are_added(table):
    stages = (
        js.taggers.UBoost(n_trees=40, max_depth=2)
        .fit(table[:8000].drop(columns="weight"))
        .training["stages"]
    )
    assert stages["trees"] == list(range(2, 41, 2))
    assert stages["rejection"][-1] > stages["rejection"][0]
    assert all(0 < value < 1 for value in stages["jsd"])
