import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.cone import nearest_jet
from jetsieve.kernels.reductions import count_equal
from jetsieve.kernels.special import normal_cdf
from jetsieve.kernels.tracks import NO_SEED_ERROR, baselines, find_seeds, keep_highest

tracks = st.lists(
    st.tuples(st.integers(-5, 5), st.integers(1, 4), st.integers(1, 9)), min_size=1, max_size=12
)


@given(tracks)
def test_baselines_agree_with_numpy(rows):
    z, error, pt = np.array(rows, "f4").T.copy()
    estimates, hardest = baselines(np.array([0, 0, len(z)]), z, error, pt)
    median = float(np.quantile(z, 0.5, weights=pt.astype(float), method="inverted_cdf"))
    assert estimates[:, 1] == pytest.approx(
        [z[pt.argmax()], np.average(z, weights=error**-2), median], abs=1e-5
    )
    assert estimates[:, 0].tolist() == [0, 0, 0]
    assert hardest.tolist() == [-1, pt.argmax()]


@given(tracks, st.integers(1, 6))
def test_the_highest_tracks_are_kept(rows, limit):
    z, _, pt = np.array(rows, "f4").T.copy()
    keep = keep_highest(np.array([0, len(z)]), pt, z, limit)
    assert np.flatnonzero(keep).tolist() == sorted(np.lexsort((z, -pt))[:limit])


def test_seeds_are_the_vertices_in_order_of_their_pt():
    z = np.array([-30, 12.0, 12.1, 11.9], "f4")
    seeds = find_seeds(np.array([0, 4]), z, np.full(4, 0.1, "f4"), np.array([5, 3, 3, 3], "f4"))
    assert seeds[0, :, 0] == pytest.approx([12, -30, 0], abs=1e-4)
    assert seeds[1, 0, 0] < seeds[1, 1, 0] < seeds[1, 2, 0] == NO_SEED_ERROR
    assert seeds[2, :, 0] == pytest.approx([9, 5, 0], rel=0.02)


def test_tracks_go_to_the_nearest_jet_across_the_seam_in_phi():
    jets = np.array([0, 2, 3]), np.array([0, 0.5, 0]), np.array([3.1, 3.1, 0])
    tracks = np.array([0, 3, 4]), np.array([0.1, 0.3, 1.0, 0.1]), np.array([-3.1, 3.0, 3.1, 3.1])
    assert nearest_jet(*jets, *tracks, 0.4).tolist() == [0, 1, -1, -1]


@given(
    st.lists(st.integers(-9, 9), min_size=2, max_size=17, unique=True),
    st.lists(st.integers(-10, 10) | st.floats(allow_nan=False), max_size=600),
)
def test_bins_agree_with_numpy(edges, values):
    edges, values = np.sort(np.array(edges, float)), np.array(values, float)
    assert (
        bin_index(edges, values).tolist() == np.searchsorted(edges, values, side="right").tolist()
    )


@given(st.lists(st.floats(width=32, allow_nan=False), max_size=40))
def test_a_value_on_an_edge_or_next_to_one_finds_its_bin_and_nan_the_underflow(edges):
    edges = np.sort(np.array(edges, float))
    for dtype in ("f4", "f8"):
        on = edges.astype(dtype)
        with np.errstate(over="ignore"):
            values = np.concatenate([on, np.nextafter(on, -np.inf), np.nextafter(on, np.inf)])
        assert (bin_index(edges, values) == np.searchsorted(edges, values, side="right")).all()
        assert bin_index(edges, np.array([np.nan, -np.nan], dtype)).tolist() == [0, 0]


def test_the_normal_cdf_is_scipys():
    x = np.append(np.linspace(-9, 9, 2001), [-np.inf, np.inf]).astype("f4")
    np.testing.assert_allclose(normal_cdf(x), ndtr(x.astype(float)), atol=1e-6)


def test_unknown_vertices_are_never_the_same_one():
    z = np.array([1, 2, 1, 1, np.nan, np.nan, np.nan], "f4")
    assert count_equal(np.array([0, 4, 4, 7]), z)[1].tolist() == [3, 0, 0]
