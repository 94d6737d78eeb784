import itertools
from unittest import mock

import awkward as ak
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import jetsieve as js
from jetsieve.kernels import mlpl
from jetsieve.kernels import mlpl_search as kernel


def group_value(z, sigma):
    z, sigma = np.asarray(z, float), np.asarray(sigma, float)
    vertex = np.average(z, weights=sigma**-2, axis=-1)
    pulls = (z - np.expand_dims(vertex, -1)) / sigma
    return (-0.5 * np.log(2 * np.pi) - np.log(sigma) - 0.5 * pulls**2).sum(axis=-1), vertex


def brute_force(z, sigma, n, m):
    groups = np.array(list(itertools.combinations(range(len(z))[:m], n)))
    return (
        group_value(np.array(z)[groups], np.array(sigma)[groups])[0].max()
        if len(groups)
        else -np.inf
    )


# Few distinct values give ties; small offsets give jets that nearly agree.
positions = st.one_of(
    st.floats(-300, 300), st.sampled_from([-300.0, 0.0, 0.5, 150.0]), st.floats(149.9, 150.1)
)
widths = st.one_of(st.floats(0.005, 100), st.sampled_from([0.005, 0.02, 1.0, 1 + 2e-16, 100.0]))
jets = st.lists(st.tuples(positions, widths), max_size=11)


@pytest.mark.parametrize("most", [mlpl._most_jets, lambda n: 0], ids=["all groups", "search"])
@settings(max_examples=400)
@given(jets, st.integers(1, 6), st.none() | st.integers(0, 6))
@example([(150.0, 0.02), (150.01, 0.02), (150.02, 0.02), (149.99, 0.02)], 4, None)
def test_agrees_with_brute_force(most, event, n, spare):
    m = None if spare is None else n + spare
    z, sigma = [x for x, _ in event], [s for _, s in event]
    with mock.patch.object(mlpl, "_most_jets", most):
        best, expected = js.mlpl([z], [sigma], n, m), brute_force(z, sigma, n, m)
    assert best.value[0] == pytest.approx(expected, rel=1e-9, abs=1e-9)
    chosen = best.jets[0].tolist()
    if expected == -np.inf:
        assert chosen == []
        assert np.isnan(best.z[0])
    else:
        assert chosen == sorted(set(chosen))
        assert len(chosen) == n
        assert chosen[-1] < (m or len(z))
        value, vertex = group_value(np.array(z)[chosen], np.array(sigma)[chosen])
        assert (best.value[0], best.z[0]) == pytest.approx((value, vertex), rel=1e-9, abs=1e-9)


@settings(max_examples=400)
@given(jets.filter(lambda event: len(event) >= 5), st.integers(2, 5))
def test_the_sweep_alone_is_exact(event, n):
    """Small events rarely reach the sweep, so it is called here without any search before it."""
    z, sigma = np.array(event).T
    m = len(z)
    shapes = kernel.scratch_shapes(m)
    reals, integers = np.zeros(shapes["reals"]), np.zeros(shapes["integers"], int)
    kernel._sort_by_sigma(reals, integers, (z, sigma, np.log(sigma)), 0, m)
    with np.errstate(over="ignore"):
        value, _ = kernel._sweep(reals, integers, n, m, -np.inf, np.nan)
    expected = brute_force(z, sigma, n, None)
    assert value - 0.5 * n * np.log(2 * np.pi) == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("spread", [0, 1e-3, 0.3])
def test_long_events_match_a_scan_over_z(spread):
    """There are 1e20 groups here, and bounds cut few of them."""
    rng = np.random.default_rng(1)
    z = rng.permutation(256) + rng.normal(0, 0.05, 256)
    sigma = np.exp(rng.normal(0, spread, 256))
    scan = np.linspace(0, 256, 20_000)[:, None]
    highest = np.argsort(np.log(sigma) + 0.5 * ((scan - z) / sigma) ** 2, axis=1)[:, :12]
    expected = group_value(z[highest], sigma[highest])[0].max()
    assert js.mlpl([z], [sigma], 12).value[0] == pytest.approx(expected, rel=1e-12)


def test_the_last_jets_of_a_long_event_count():
    z = np.concatenate([np.linspace(-300, 250, 996), np.full(4, 290.0)])
    assert js.mlpl([z], [np.full(1000, 0.01)], 4).jets.tolist() == [[996, 997, 998, 999]]


def test_many_events_in_float32_on_all_cores():
    rng = np.random.default_rng(2)
    z = (150 + rng.normal(0, 0.03, (50_000, 6))).astype("f4")
    sigma = rng.uniform(0.01, 0.05, z.shape).astype("f4")
    groups = np.array(list(itertools.combinations(range(6), 4)))
    expected = group_value(z[:, groups], sigma[:, groups])[0].max(axis=1)
    np.testing.assert_allclose(js.mlpl(z, sigma, 4).value, expected, atol=1e-8)


def test_an_event_does_not_depend_on_its_neighbours():
    rng = np.random.default_rng(3)
    counts = rng.poisson(9, 40_000)
    z, sigma = rng.normal(0, 3, counts.sum()), np.exp(rng.normal(0, 1, counts.sum()))
    z[::997], sigma[::997] = 1e14, 1e15
    z, sigma = ak.unflatten(z, counts), ak.unflatten(sigma, counts)
    order = rng.permutation(len(counts))
    whole, shuffled = js.mlpl(z, sigma), js.mlpl(z[order], sigma[order])
    np.testing.assert_array_equal(whole.value[order], shuffled.value)
    assert ak.array_equal(whole.jets[order], shuffled.jets)


def test_a_huge_first_jet_costs_the_others_no_precision():
    z, sigma = [1e14, 0.1234, 0.1236], [1e15, 1e-3, 1e-3]
    assert js.mlpl([z], [sigma], 3).value[0] == pytest.approx(group_value(z, sigma)[0], abs=1e-9)


def test_sliced_and_empty_arrays():
    z = ak.Array([[9.0, 1.0, 1.1], [], [5.0, 2.0, 2.0, 7.0]])
    best = js.mlpl(z[::-1, 1:], ak.ones_like(z)[::-1, 1:], 2)
    assert best.jets.tolist() == [[0, 1], [], [0, 1]]
    assert len(js.mlpl(z[:0], z[:0], 2).value) == 0


@pytest.mark.parametrize(
    ("z", "sigma"),
    [(0, 0), (0, -1), (0, np.inf), (0, np.nan), (np.nan, 1), (-np.inf, 1), (None, 1)],
)
@pytest.mark.parametrize("function", [js.mlpl, js.llr])
def test_a_bad_jet_is_refused_by_its_event(function, z, sigma):
    with pytest.raises(js.InputError, match="Jet 2 of event 1"):
        function([[0.0, 0.0], [0.0, 0.0, z]], [[1.0, 1.0], [1.0, 1.0, sigma]], n=2, m=2)


@pytest.mark.parametrize(("n", "m"), [(5, 4), (0, None), (2.5, None), (2, 0)])
def test_impossible_groups_are_refused(n, m):
    with pytest.raises(js.InputError, match=r"n = |whole numbers"):
        js.mlpl([[0.0]], [[1.0]], n, m)


def test_shapes_must_agree():
    with pytest.raises(js.InputError, match="same number"):
        js.mlpl([[0.0], [1.0, 2.0]], [[1.0, 1.0], [1.0]], 1)
    with pytest.raises(js.InputError, match="a list for each"):
        js.mlpl(np.zeros(4), np.ones(4), 1)
