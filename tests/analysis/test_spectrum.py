import numpy as np
import pytest
from sklearn.metrics import roc_curve

import jetsieve as js
from jetsieve.analysis import pileup
from jetsieve.analysis.roc import roc_of
from jetsieve.analysis.spectrum import Spectrum
from jetsieve.processors.pileup_histograms import SCORE
from support import TTBAR, run


@pytest.fixture(scope="module")
def result():
    """The paper's network lets enough of a small sample's background through to count."""
    return run(js.PileupProcessor("paper", save_columns=True), TTBAR)


def spectrum(values, weights=None, edges=SCORE.edges):
    weights = np.ones(len(values)) if weights is None else weights
    scored = values > -np.inf
    index = np.searchsorted(edges, values[scored], side="right")
    sums = [np.bincount(index, w[scored], len(edges) + 1) for w in (weights, weights**2)]
    return Spectrum(edges, np.stack(sums, axis=1), np.array([weights.sum(), (weights**2).sum()]))


def test_the_binned_roc_of_real_scores_is_within_a_percent_of_the_unbinned(result):
    """The shipped sample's scores are resampled and jittered, to have enough for one percent."""
    rng, columns = np.random.default_rng(0), result.columns.to_pandas()
    efficiency = np.array(pileup.EFFICIENCIES)
    for name in ("mlpl_2_all", "mlpl_4_5", "mlpl_4_all", "llr_4_all"):
        scores = [
            rng.choice(columns[name][columns["class"] == kind], 200_000)
            for kind in ("signal", "background")
        ]
        scores = [x * rng.normal(1, 0.1, len(x)) + rng.normal(0, 0.3, len(x)) for x in scores]
        weights = rng.exponential(size=(2, 200_000))
        false, true, _ = roc_curve(
            np.repeat([1, 0], 200_000), np.concatenate(scores), sample_weight=weights.ravel()
        )
        curve = roc_of(*map(spectrum, scores, weights), efficiency)
        np.testing.assert_allclose(
            curve.rejection, 1 / np.interp(efficiency, true, false), rtol=0.01
        )


def test_a_runs_cuts_keep_what_they_say(result):
    columns = result.columns.to_pandas()
    signal, background = (
        columns.mlpl_4_all[columns["class"] == kind] for kind in ("signal", "background")
    )
    for point in pileup.working_points(result, "mlpl_4_all"):
        assert (signal >= point["cut"]).mean() == pytest.approx(point["efficiency"], abs=0.002)
        assert (background >= point["cut"]).sum() == pytest.approx(
            len(background) / point["rejection"], abs=1
        )


def test_the_error_is_the_spread_of_repeated_samples():
    rng = np.random.default_rng(1)
    curves = [
        roc_of(
            *(spectrum(rng.normal(mean, 1, 3000), rng.exponential(size=3000)) for mean in (2, 0)),
            0.8,
        )
        for _ in range(300)
    ]
    assert np.mean([c.error for c in curves]) == pytest.approx(
        np.std([c.rejection for c in curves]), rel=0.12
    )


def test_events_without_a_score_fail_every_cut():
    signal = spectrum(np.array([-np.inf, 1, 2, 3.0]))
    curve = roc_of(signal, spectrum(np.array([-np.inf, -np.inf, -1e9, 5.0])), [0.75, 0.8])
    assert curve.rejection[0] == 4
    assert np.isnan(curve.rejection[1])


def test_negative_weights_and_ties_give_no_nan():
    rng = np.random.default_rng(2)
    signal, background = (
        spectrum(rng.integers(k, k + 4, 500).astype(float), rng.normal(1, 1.5, 500)) for k in (1, 0)
    )
    curve = roc_of(signal, background, np.linspace(0.01, 1, 100))
    assert np.isfinite(curve.rejection).all()
    assert np.isfinite(curve.cut).all()


def test_no_passing_background_gives_a_lower_bound():
    curve = roc_of(spectrum(np.arange(5.0, 15)), spectrum(np.zeros(300)), 0.8)
    assert (curve.is_bound[0], curve.rejection[0]) == (True, 100)
