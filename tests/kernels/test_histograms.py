from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetsieve.kernels.score_bins import score_bin, score_edges
from jetsieve.kernels.sparse_histogram import SparseHistogram


@pytest.mark.parametrize("bits", [0, 5, 9])
def test_a_scores_bin_is_the_one_that_a_search_finds(bits):
    edges, rng = score_edges(bits), np.random.default_rng(0)
    assert (np.diff(edges) > 0).all()
    spread = np.exp(rng.uniform(-100, 50, 10_000))
    beside = [np.nextafter(edges, side) for side in (-np.inf, np.inf)]
    scores = np.concatenate([edges, *beside, spread, 1 - spread, spread - 1, [-0.0, 1e300]])
    np.testing.assert_array_equal(score_bin(scores, bits), np.searchsorted(edges, scores, "right"))


@pytest.fixture(autouse=True, scope="module")
def _small_histograms_start_sparse():
    with mock.patch("jetsieve.kernels.sparse_histogram._SMALL", 0):
        yield


@given(st.lists(st.integers(0, 400), min_size=1, max_size=5), st.integers(0, 99))
def test_any_fills_and_sums_equal_a_dense_histogram(sizes, seed):
    rng, shape = np.random.default_rng(seed), (7, 2, 30)
    dense, filled, added = np.zeros((*shape, 3, 2)), *(SparseHistogram(shape, 3) for _ in range(2))
    for size in sizes:
        indices = [rng.integers(7, size=size), 1, rng.integers(30, size=size)]
        weights, where = rng.normal(size=(size, 3)), rng.random(size) < 0.7
        sums = np.stack([weights, weights**2], axis=-1)
        np.add.at(dense, (indices[0][where], 1, indices[2][where]), sums[where])
        part = SparseHistogram(shape, 3)
        for histogram in (filled, part):
            histogram.fill(indices, weights, where)
        added.add(part.contents())
    for histogram in (filled, added):
        bins, sums = histogram.contents()
        found = np.zeros_like(dense)
        found[np.unravel_index(bins, shape)] = sums
        np.testing.assert_allclose(found, dense, atol=1e-12)


@pytest.mark.parametrize("entries", [1, 100], ids=["sparse", "dense"])
@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_beyond_its_axis_never_lands_in_another_bin(index, entries):
    histogram = SparseHistogram((5, 3))
    with pytest.raises(IndexError, match="outside"):
        histogram.fill([np.full(entries, 2), np.full(entries, index)], np.ones((entries, 1)))
    assert len(histogram.contents().bins) == 0
