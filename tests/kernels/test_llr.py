import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import jetsieve as js
from jetsieve.analysis import pileup
from jetsieve.kernels.llr import SATURATION, log_odds
from support import TTBAR, run


def by_enumeration(weights, means, widths, n, centre=5.0, beam=40.0, outliers=0.02, odds=0.7):
    """Every group of every size, integrated on a grid that resolves every Gaussian."""
    z = np.unique(
        [
            *np.linspace(-400, 400, 4001),
            *(means[..., None] + widths[..., None] * np.linspace(-7, 7, 141)).ravel(),
        ]
    )
    spot = norm(centre, beam)
    weights = weights * (weights * norm.pdf(0) / widths > outliers * spot.pdf(means))
    density = (weights[..., None] * norm.pdf(z, means[..., None], widths[..., None])).sum(axis=0)
    ratio = odds * (
        outliers + (1 - outliers) * density / np.maximum(spot.pdf(z), spot.pdf(centre + 3 * beam))
    )
    sums = [0.0, 0.0]
    for group in itertools.product([False, True], repeat=len(ratio)):
        sums[sum(group) >= n] += np.trapezoid(spot.pdf(z) * ratio[list(group)].prod(axis=0), z)
    return np.log(sums[1] / sums[0])


@settings(max_examples=120)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 3), st.integers(1, 5))
def test_agrees_with_enumeration(seed, m, gaussians, n):
    rng = np.random.default_rng(seed)
    widths = np.exp(rng.uniform(np.log(0.02), np.log(25), (gaussians, m)))
    widths[:, : m // 2] = widths[0, 0] if seed % 3 == 0 else widths[:, : m // 2]
    means = rng.normal(
        np.where(rng.random(widths.shape) < 0.6, -20, rng.uniform(-40, 40, widths.shape)),
        widths / 2,
    )
    weights = rng.dirichlet(np.ones(gaussians), m).T.copy()
    (found,) = log_odds(np.array([0, m]), weights, means, widths, n, None, 5, 40, 0.02, 0.7)
    assert found == (
        pytest.approx(by_enumeration(weights, means, widths, n), abs=0.02) if m >= n else -np.inf
    )


def test_only_the_first_m_jets_count():
    z, sigma = [[0.0, 30, -30, 0.1, 0.05]], [[0.1] * 5]
    assert js.llr(z, sigma, 2, 3) == js.llr([z[0][:3]], [sigma[0][:3]], 2) < 0 < js.llr(z, sigma, 2)


def test_long_events_neither_overflow_nor_lose_their_sign():
    together, apart = np.zeros((1, 300)), np.linspace(-100, 100, 300)[None]
    assert js.llr(together, together + 0.01, 4) == SATURATION
    # All 300 jets outweigh the groups of 289 by eleven more ratios of beam spot to jet.
    expected = 11 * np.log(0.99 * 38 / 0.01) - math.log(math.comb(300, 11))
    assert js.llr(together, together + 0.01, 290) == pytest.approx(expected, abs=0.5)
    assert js.llr(apart, together + 0.01, 100) < -100


def test_it_beats_mlpl_on_the_papers_network():
    result = run(js.PileupProcessor("paper"), TTBAR)
    assert (
        pileup.roc(result, "llr_4_all", 0.8).rejection
        > 2 * pileup.roc(result, "mlpl_4_all", 0.8).rejection
    )
