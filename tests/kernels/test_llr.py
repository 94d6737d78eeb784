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

CENTRE, BEAM, OUTLIERS, ODDS = 5.0, 40.0, 0.02, 0.7
ACCURACY = 0.02


def beam_spot(z):
    """b(z) in the ratios, which is level beyond three widths."""
    return np.maximum(norm.pdf(z, CENTRE, BEAM), norm.pdf(3) / BEAM)


def densities(weights, means, widths):
    """A grid that resolves every Gaussian, and each jet's density on it."""
    around_each = means[..., None] + widths[..., None] * np.linspace(-7, 7, 141)
    z = np.unique([*np.linspace(-400, 400, 4001), *around_each.ravel()])
    return z, (weights[..., None] * norm.pdf(z, means[..., None], widths[..., None])).sum(axis=0)


def by_enumeration(weights, means, widths, n):
    """The plain formula: every Gaussian, in every group of every size."""
    z, density = densities(weights, means, widths)
    ratio = ODDS * (OUTLIERS + (1 - OUTLIERS) * density / beam_spot(z))
    vertices = norm.pdf(z, CENTRE, BEAM)
    sums = [0.0, 0.0]
    for group in itertools.product([False, True], repeat=len(ratio)):
        sums[sum(group) >= n] += np.trapezoid(vertices * ratio[list(group)].prod(axis=0), z)
    return np.log(sums[1] / sums[0])


def by_kernel(weights, means, widths, n):
    offsets = np.array([0, means.shape[1]])
    return log_odds(offsets, weights, means, widths, n, None, CENTRE, BEAM, OUTLIERS, ODDS)[0]


def weight_for_a_peak_of_epsilon(means, widths):
    """By the LLR's definition, a Gaussian with less is faint, and is left out."""
    return OUTLIERS * beam_spot(means) * widths / norm.pdf(0)


def check_with_faint_gaussians(weights, means, widths, n):
    faint = weights < weight_for_a_peak_of_epsilon(means, widths)
    found = by_kernel(weights, means, widths, n)
    assert found == pytest.approx(by_enumeration(weights * ~faint, means, widths, n), abs=ACCURACY)
    # Each r is at least ε, so its faint part multiplies it by 1 to 1 + δ. Both sums then grow by
    # a factor between 1 and the product over the jets, which bounds the change in their ratio.
    z, left_out = densities(weights * faint, means, widths)
    delta = ((1 - OUTLIERS) * left_out / beam_spot(z)).max(axis=1) / OUTLIERS
    bound = np.log1p(delta).sum() + ACCURACY
    assert found == pytest.approx(by_enumeration(weights, means, widths, n), abs=bound)


def random_jets(seed, m, gaussians):
    rng = np.random.default_rng(seed)
    widths = np.exp(rng.uniform(np.log(0.02), np.log(25), (gaussians, m)))
    if seed % 3 == 0:
        widths[:, : m // 2] = widths[0, 0]
    vertices = np.where(rng.random(widths.shape) < 0.6, -20, rng.uniform(-40, 40, widths.shape))
    means = rng.normal(vertices, widths / 2)
    return rng.dirichlet(np.ones(gaussians), m).T.copy(), means, widths


@settings(max_examples=120)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 3), st.integers(1, 5))
def test_agrees_with_enumeration(seed, m, gaussians, n):
    weights, means, widths = random_jets(seed, m, gaussians)
    # None is faint.
    weights = np.maximum(weights, 1.1 * weight_for_a_peak_of_epsilon(means, widths))
    expected = by_enumeration(weights, means, widths, n) if m >= n else -np.inf
    assert by_kernel(weights, means, widths, n) == pytest.approx(expected, abs=ACCURACY)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 5))
def test_faint_gaussians_are_left_out_which_matters_no_more_than_the_formula_allows(seed, m, n):
    weights, means, widths = random_jets(seed, m, 3)
    either_side = np.random.default_rng(seed).choice([0.01, 0.5, 0.95, 1.05], m)
    weights[-1] = either_side * weight_for_a_peak_of_epsilon(means[-1], widths[-1])
    check_with_faint_gaussians(weights, means, widths, min(n, m))


def test_the_same_holds_for_the_default_models_mixtures(events):
    for jets in js.load_model().predict(events.jets[:25]).mixture[:, :6]:
        if len(jets) >= 4:
            fields = "evidence", "mean", "width"
            check_with_faint_gaussians(*(np.array(jets[k].tolist()).T.copy() for k in fields), 4)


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
