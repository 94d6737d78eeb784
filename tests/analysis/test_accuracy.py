"""The study's numbers against unbinned ones, and its errors against independent samples."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.special import expit, logit
from scipy.stats import norm

import jetsieve as js
from jetsieve.analysis.tagger_spectra import Spectra
from support import cli, own_score, run, toy_jets, write_table


def figures(jets, folder, **settings):
    result = run(own_score(**settings), write_table(folder / "jets.parquet", jets))
    return js.summarise(result)["taggers"]["score"]


def unbinned(jets, window=(0, np.inf)):
    """The rejection and the JSD at half of the signal, jet by jet."""
    jets = jets.assign(weight=jets.get("weight", 1.0), inside=jets.mass.between(*window))
    signal = jets[jets.label == 1].sort_values("score", ascending=False)
    kept = (signal.weight * signal.inside).cumsum() / signal.weight.sum()
    background = jets[jets.label == 0]
    passes = background.inside & (background.score >= signal.score[kept >= 0.5].iloc[0])
    masses = (
        np.histogram(x.mass, 50, (50, 300), weights=x.weight)[0].clip(0)
        for x in (background[passes], background[~passes])
    )
    rejection = background.weight.sum() / background.weight[passes].sum()
    return rejection, jensenshannon(*masses, base=2) ** 2


def assert_as_unbinned(found, jets):
    for key, expected in zip(("rejection", "jsd"), unbinned(jets), strict=True):
        assert found[key] == pytest.approx(expected, rel=0.01, abs=found[f"{key}_error"] / 3), key


@pytest.mark.parametrize("order", [1, -1], ids=["signal last", "signal first"])
def test_a_strong_score_is_resolved_wherever_the_signal_lies(tmp_path, order):
    parts = [toy_jets(20_000, seed, signal=seed == 9) for seed in range(10)]
    files = [write_table(tmp_path / f"{k}.parquet", x) for k, x in enumerate(parts[::order])]
    whole, *halves = (run(own_score(), {"all": x}) for x in (files, files[:5], files[5:]))
    for result in (whole, js.merge(halves)):
        found = js.summarise(result)["taggers"]["score"]
        assert_as_unbinned(found, pd.concat(parts, ignore_index=True))


def test_a_flat_map_of_background_alone_resolves_the_signal(tmp_path):
    base = js.taggers.Variable(variable="score", side="high")
    flat = js.taggers.Flat(base).fit(toy_jets(100_000, 1, signal=0))
    jets = toy_jets(200_000, signal=0.1)
    path = write_table(tmp_path / "jets.parquet", jets)
    found = js.summarise(run(js.DecorrelationProcessor({"flat": flat}), path))["taggers"]["flat"]
    scored = jets.assign(score=flat.predict(jets))
    assert (scored.score[jets.label == 1] > found["cut"]).mean() == pytest.approx(0.5, abs=0.005)
    assert_as_unbinned(found, scored)


def test_a_table_may_be_sorted_by_its_score(tmp_path):
    jets = toy_jets(300_000, separation=2).sort_values("score")
    assert_as_unbinned(figures(jets, tmp_path), jets)


def far_tail(efficiency, seed, size=60_000):
    """Weighted jets whose background is drawn flat in its logit, as slices of QCD are in pT."""
    jets, rng = toy_jets(size, seed), np.random.default_rng(seed + 1000)
    is_signal, middle = jets.label == 1, norm.isf(efficiency)
    x = np.where(is_signal, rng.normal(middle, 1, size), rng.uniform(-4, 6, size))
    weight = np.where(is_signal, 1, norm.pdf(x)) * rng.normal(1, 0.6, size)
    # The tail is lighter in mass, so the cut sculpts.
    mass = 50 + (jets.mass - 50) * (1 - 0.4 * expit(x - 1))
    return jets.assign(score=x, weight=weight, mass=mass)


SCALES = {
    "as it is": lambda x: x,
    "crowded at 1": lambda x: expit(5 * x),
    "crowded at 0": lambda x: expit(5 * x - 60),
    "crowded at -1": lambda x: np.tanh(x - 9),
    "single precision": lambda x: expit(2 * x).astype("f4"),
    "huge": lambda x: np.exp(6 * x),
    "offset": lambda x: x + 20,
}


@pytest.mark.parametrize("efficiency", [1e-1, 1e-3, 1e-5])
@pytest.mark.parametrize("scale", SCALES)
def test_any_scale_of_a_weighted_score_gives_the_unbinned_figures(tmp_path, scale, efficiency):
    jets = far_tail(efficiency, seed=0, size=200_000)
    found = figures(jets.assign(score=SCALES[scale](jets.score)), tmp_path)
    assert found["rejection"] == pytest.approx(1 / efficiency, rel=0.15)
    assert_as_unbinned(found, jets)


def test_scores_that_the_bins_cannot_tell_apart_get_no_number(tmp_path):
    jets = toy_jets(50_000)
    path = write_table(tmp_path / "x.parquet", jets.assign(score=1000 + jets.score / 1000))
    summary = js.summarise(run(own_score(), path))
    assert summary["taggers"]["score"]["rejection"] is None
    assert any("Subtract" in note for note in summary["notes"])


def at_working_point(jets, folder):
    """Without the summary's further studies, which would take most of the time."""
    found = Spectra(run(own_score(), write_table(folder / "jets.parquet", jets))).compare("score")
    roc = found.roc()
    return roc.rows()[0] | found.sculpting_at_working_point(roc.position[0])


@pytest.mark.parametrize("efficiency", [0.05, 1e-3])
def test_errors_are_the_scatter_of_independent_weighted_samples(tmp_path, efficiency):
    samples = (far_tail(efficiency, seed, 20_000) for seed in range(150))
    found = pd.DataFrame(at_working_point(jets, tmp_path) for jets in samples)
    for key in ("rejection", "jsd"):
        assert found[f"{key}_error"].mean() == pytest.approx(found[key].std(), rel=0.2), key
    covered = [low < 1 / efficiency < high for low, high in found.rejection_interval]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("efficiency", [0.01, 0.05])
def test_a_random_cut_on_weighted_qcd_lies_at_the_limit(table, tmp_path, efficiency):
    jets, found = table[["pt", "mass", "label", "weight"]], []
    for seed in range(100):
        score = np.random.default_rng(seed).random(len(jets))
        score[jets.label == 1] = 1 - 2 * efficiency * score[jets.label == 1]
        found.append(at_working_point(jets.assign(score=score), tmp_path))
    found = pd.DataFrame(found)
    assert (found.jsd / found.jsd_limit).mean() == pytest.approx(1, abs=0.1)
    for stated in (found.jsd_error, found.jsd_limit_spread):
        assert stated.mean() == pytest.approx(found.jsd.std(), rel=0.2)


def test_the_printed_cut_gives_its_row(tmp_path):
    jets = toy_jets(100_000, separation=2)
    jets["score"] = expit(logit(jets.score) + 6.7)
    path = write_table(tmp_path / "jets.parquet", jets)
    options = "--scores", "score=high", "--no-figures", "-o", tmp_path / "out"
    cut = float(
        re.search(r"\nscore +> (0\.\d+)", cli("run", "decorrelation", path, *options).stdout)[1]
    )
    found = js.summarise(js.load_result(tmp_path / "out"))["taggers"]["score"]
    passing = (jets.score > cut).groupby(jets.label).mean()
    assert (1 / passing[0], passing[1]) == pytest.approx((found["rejection"], 0.5), rel=0.005)


def test_the_window_is_the_one_asked_for(tmp_path):
    jets, rng = toy_jets(200_000, separation=1), np.random.default_rng(1)
    jets["mass"] = np.where(jets.label, rng.normal(134, 8, len(jets)).clip(51, 299), jets.mass)
    found = figures(jets, tmp_path, mass_range=(40, 300), window=(110, 140))
    assert found["rejection_in_window"] == pytest.approx(unbinned(jets, (110, 140))[0], rel=0.01)


def test_less_passing_background_never_reads_as_a_worse_tagger(tmp_path):
    jets, found = toy_jets(600, separation=30), []
    for passing in (0, 1, 2, 10):
        leaking = jets.index[jets.label == 0][:passing]
        jets.loc[leaking, "score"] = 1.0
        found.append(figures(jets, tmp_path))
    lows, highs = zip(*(x["rejection_interval"] for x in found), strict=True)
    assert lows[0] > lows[1] > lows[2] > lows[3] > 0
    assert highs[0] is None
    assert highs[1] > highs[2] > highs[3]
    # Poisson's 90% interval for one entry runs from 0.051 to 4.74.
    size = (jets.label == 0).sum()
    assert (lows[1], highs[1]) == pytest.approx((size / 4.74, size / 0.0513), rel=0.1)
    assert found[1]["rejection_error"] is None


def test_negative_weights_give_no_negative_fraction(tmp_path):
    jets = toy_jets(2000, separation=30)
    other = toy_jets(100, 1, signal=0).drop(columns="label").assign(weight=1.0)
    other.loc[:2, ["score", "weight"]] = 1.0, -1.0
    files = {
        "w": [write_table(tmp_path / "w.parquet", jets[jets.label == 1])],
        "qcd": [write_table(tmp_path / "qcd.parquet", jets[jets.label == 0])],
        "other": [write_table(tmp_path / "other.parquet", other)],
    }
    found = js.summarise(run(own_score(signal=["w"], background=["qcd"]), files))["taggers"]
    assert found["score"]["pass_fraction"]["other"] == 0
    assert found["score"]["pass_fraction_error"]["other"] > 0
    assert found["score"]["signal_efficiency_error"] > 0
