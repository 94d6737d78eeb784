"""A tagger is flat wherever it says that it was fitted."""

import numpy as np
import pytest

import jetsieve as js

T = js.taggers


def background(size=200_000, masses=(40, 300), pts=(200, 2000), seed=0):
    """The score's mean and width change with mass and pT, as D2's do."""
    rng = np.random.default_rng(seed)
    mass, pt = (np.exp(rng.uniform(*np.log(ends), size)) for ends in (masses, pts))
    d2 = rng.gamma(9, 0.1 * (80 / mass) ** 0.35 * (pt / 300) ** 0.2)
    return {"d2": d2, "mass": mass, "pt": pt, "label": np.zeros(size)}


def between(column, low, high):
    return (column > low) & (column < high)


@pytest.mark.parametrize(
    ("masses", "pts", "column", "edges"),
    [
        ((40, 300), (200, 2000), "mass", [40, 45, 50, 60, 300]),
        ((5, 600), (200, 2000), "mass", [5, 10, 25, 50, 70, 150, 300, 600]),
        ((50, 300), (80, 5000), "pt", [80, 130, 200, 2000, 3000, 5000]),
    ],
)
def test_flat_covers_the_jets_that_it_was_given(masses, pts, column, edges):
    tagger = T.Flat("d2").fit(background(200_000, masses, pts))
    assert (tagger.training["jets"]["background"], tagger.training["left_out"]) == (200_000, {})
    assert (tagger.settings.mass_range, tagger.settings.pt_range) == ((50, 300), (200, 2000))
    jets = background(600_000, masses, pts, seed=1)
    passes = tagger.predict(jets) > 0.95
    passing, total = (np.histogram(x, edges)[0] for x in (jets[column][passes], jets[column]))
    np.testing.assert_allclose(passing / total, 0.05, atol=0.005)


def test_stray_jets_cost_the_map_nothing_within_its_range(tmp_path):
    jets, others = background(masses=(50, 300)), background(50_000, (50, 300), seed=1)
    plain = T.Flat("d2").fit(jets)
    jets["mass"][:2], jets["pt"][2] = (1e-3, 2500), 9000
    T.Flat("d2").fit(jets).save(tmp_path / "wide")
    assert np.std(T.load(tmp_path / "wide").predict(others) - plain.predict(others)) < 0.002


@pytest.mark.parametrize(
    "make",
    [
        lambda **ranges: T.Flat("d2", **ranges),
        lambda **ranges: T.DDT(variable="d2", **ranges),
        lambda **ranges: T.CSS(shape=4, **ranges),
    ],
)
def test_jets_outside_a_given_range_are_left_out_and_counted(make):
    jets, ranges = background(30_000), {"mass_range": (50, 300), "pt_range": (300, 1500)}
    in_mass, in_pt = jets["mass"] >= 50, between(jets["pt"], 300, 1500)
    tagger = make(**ranges).fit(jets)
    assert tagger.training["jets"]["background"] == (in_mass & in_pt).sum()
    assert tagger.training["left_out"] == {
        "outside_mass_range": (~in_mass).sum(),
        "outside_pt_range": (in_mass & ~in_pt).sum(),
    }
    assert (
        tagger.digest == make(**ranges).fit({k: x[in_mass & in_pt] for k, x in jets.items()}).digest
    )


def test_css_covers_the_jets_and_is_unchanged_within_its_range():
    jets = background(masses=(20, 400), pts=(300, 310))
    score = T.CSS(shape=4).fit(jets).predict(jets)
    reference = np.quantile(score[between(jets["mass"], 50, 60)], [0.16, 0.5, 0.84])
    for low, high in ((20, 30), (40, 50), (350, 400)):
        found = np.quantile(score[between(jets["mass"], low, high)], [0.16, 0.5, 0.84])
        np.testing.assert_allclose(found, reference, atol=0.05)
    inside = between(jets["mass"], 50, 300)
    narrow = T.CSS(shape=4, mass_range=(50, 300)).fit(jets).predict(jets)
    np.testing.assert_allclose(score[inside], narrow[inside], atol=1e-6)


def test_knn_covers_the_jets_or_counts_those_off_its_grid():
    jets = background(400_000, masses=(10, 300), pts=(200, 4000))
    passes = T.KNN(efficiency=0.1).fit(jets).predict(jets) < 0
    for region in (jets["mass"] < 15, jets["pt"] > 3000, between(jets["mass"], 60, 100)):
        assert passes[region].mean() == pytest.approx(0.1, abs=0.01)
    jets = background(30_000, masses=(50, 300))
    off_grid = ~between(2 * np.log(jets["mass"] / jets["pt"]), -7, -1)
    record = T.KNN(efficiency=0.1).fit(jets).training
    assert record["left_out"] == {"outside_rho_range": off_grid.sum()}
    assert record["jets"]["background"] == (~off_grid).sum()


def test_a_penalty_sees_masses_below_the_default_range():
    rng = np.random.default_rng(0)
    label = np.arange(8000) % 2
    mass = np.where(label, rng.normal(25, 3, 8000), rng.uniform(10, 45, 8000))
    jets = {"copy": mass, "x": rng.normal(label, 1), "mass": mass, "label": label}
    tagger = T.MoDe(inputs=["copy", "x"], epochs=5, layers=(16,), device="cpu").fit(jets)
    score, mass = tagger.predict(jets)[label == 0], mass[label == 0]
    passes = score > np.median(score)
    assert passes[mass > 35].mean() > 0.6 * passes[between(mass, 20, 30)].mean()


def test_flat_takes_the_columns_of_its_base_and_gives_it_its_own():
    jets = background(60_000, masses=(50, 300))
    named = {
        "d2": jets["d2"],
        "groomed": jets["mass"],
        "jet_pt": jets["pt"],
        "label": jets["label"],
    }
    named |= {"mass": jets["mass"][::-1], "pt": jets["pt"][::-1]}
    columns = {"mass": "groomed", "pt": "jet_pt"}
    expected = T.Flat(T.DDT(variable="d2")).fit(jets).predict(jets)
    for tagger in (
        T.Flat(T.DDT(variable="d2", **columns).fit(named)),
        T.Flat(T.DDT(variable="d2", **columns)),
        T.Flat(T.DDT(variable="d2"), **columns),
    ):
        np.testing.assert_array_equal(tagger.fit(named).predict(named), expected)


def test_fitting_the_base_again_does_not_spoil_the_map():
    jets, base = background(20_000), T.DDT(variable="d2")
    tagger = T.Flat(base).fit(jets)
    expected = tagger.predict(jets)
    base.fit(jets | {"d2": 3 * jets["d2"]})
    np.testing.assert_array_equal(tagger.predict(jets), expected)


@pytest.mark.parametrize("name", ["ddt", "knn", "css"])
def test_a_map_refuses_jets_in_mev(name):
    jets = background(50) | {"tau21": np.full(50, 0.4)}
    in_mev = jets | {"mass": 1e3 * jets["mass"], "pt": 1e3 * jets["pt"]}
    with pytest.raises(js.InputError, match="MeV"):
        T.load(name).predict(in_mev)
    with pytest.raises(js.InputError, match="MeV"):
        T.Flat("d2").fit(in_mev)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.AdaBoost(inputs=["d2"], efficiency=0.5), "no use for efficiency"),
        (lambda: T.NN(inputs=["d2"], logarithms=["D_2"]), "'D_2' is among the logarithms"),
        (lambda: T.NN(inputs=["d2"], constituent_layers=[8]), "constituent_layers needs"),
        (lambda: T.AdaBoost(inputs=["d2"], pt="jet_pt"), "no column 'jet_pt'"),
        (lambda: T.AdaBoost(inputs=["d2"], weighting="flat_log_pt"), "needs the column 'pt'"),
        (lambda: T.CSS(variable="mass", side="low"), "its variable_range"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(make, message):
    jets = background(400) | {"label": np.arange(400) % 2}
    del jets["pt"]
    with pytest.raises(js.InputError, match=message):
        make().fit(jets)
