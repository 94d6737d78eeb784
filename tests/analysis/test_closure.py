"""Working points by background efficiency, and the test of their closure."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jetsieve as js
from benchmarks.flat_map import jets_of
from benchmarks.map_toys import TOYS, kinematics
from jetsieve.analysis.closure import VIEWS, Closure
from support import cli, own_score, run, write_table


def perfect(seed, size, weighted=False):
    rng = np.random.default_rng(seed)
    mass, pt = kinematics(rng, size)
    weight = rng.lognormal(0, 0.8, size) * np.where(rng.random(size) < 0.05, -1, 1)
    columns = {"mass": mass, "pt": pt, "score": rng.normal(size=size), "label": 0}
    return pd.DataFrame(columns | {"weight": weight if weighted else 1.0})


def p_values(result, tagger, point):
    closure = Closure(result, tagger, point)
    return [closure.view(against).p_value for against in VIEWS]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_perfect_taggers_p_values_are_uniform(tmp_path, weighted):
    found = []
    for seed in range(100):
        path = write_table(tmp_path / f"{seed}.parquet", perfect(seed, 30_000, weighted))
        result = run(own_score(), path)
        found.append(p_values(result, "score", "0.05") + p_values(result, "score", "0.26"))
    for own in np.transpose(found):
        assert stats.kstest(own, "uniform").pvalue > 0.002


def test_the_maps_own_error_is_part_of_the_test(tmp_path):
    """Ten times as many jets are tested as were fitted, so the map's error is most of all."""
    path = write_table(tmp_path / "qcd.parquet", pd.DataFrame(jets_of(TOYS["steep"], 400_000, 0)))
    maps = {
        f"map{seed}": js.taggers.Flat("score", side="high").fit(
            jets_of(TOYS["steep"], 40_000, seed)
        )
        for seed in range(1, 9)
    }
    result = run(js.DecorrelationProcessor(maps, background="qcd"), path)

    def mean_chi2():
        views = [Closure(result, name, x).view("mass") for name in maps for x in ("0.05", "0.26")]
        return sum(view.chi2 for view in views) / sum(view.ndf for view in views)

    assert mean_chi2() == pytest.approx(1, abs=0.3)
    result.maps.clear()
    assert mean_chi2() > 2


def test_a_slope_in_pt_is_seen_and_the_bins_hold_the_unbinned_fractions(tmp_path):
    jets = perfect(0, 200_000, weighted=True)
    jets["score"] += 0.3 * np.log(jets.pt / 500)
    result = run(own_score(), write_table(tmp_path / "qcd.parquet", jets))
    own = js.summarise(result)["taggers"]["score"]["working_points"]["0.05"]
    assert own["closure"]["pt"]["p_value"] < 1e-4 < own["closure"]["mass"]["p_value"]
    passes = jets.score > float(own["printed_cut"])
    assert own["efficiency"] == pytest.approx(np.average(passes, weights=jets.weight), rel=1e-3)
    assert own["efficiency"] == pytest.approx(0.05, rel=0.01)
    view, rho = Closure(result, "score", "0.05").view("map"), 2 * np.log(jets.mass / jets.pt)
    for low, high, found in zip(view.low, view.high, view.efficiency, strict=True):
        inside = rho.between(low[0], high[0]) & jets.pt.between(low[1], high[1])
        expected = np.average(jets.score[inside] >= own["cut"], weights=jets.weight[inside])
        assert found == pytest.approx(expected)


def test_a_peaking_background_is_not_part_of_the_test(tmp_path):
    peak = perfect(1, 3000).assign(mass=81.0, score=3.0)
    files = {"QCD": perfect(0, 50_000), "W": peak}
    result = run(
        own_score(), {k: [write_table(tmp_path / f"{k}.parquet", x)] for k, x in files.items()}
    )
    assert min(p_values(result, "score", "0.26")) > 0.01


def test_qcd_alone_gives_a_full_report(tmp_path):
    path = write_table(tmp_path / "qcd.parquet", perfect(0, 50_000))
    options = ["--scores", "score=high", "--background-efficiency", "0.05,1e-6", "--all-figures"]
    outcome = cli("run", "decorrelation", path, *options, "--formats", "png", "-o", tmp_path / "o")
    assert "no cut that keeps about 0.000001" in outcome.output
    drawn = {path.stem for path in (tmp_path / "o/figures").iterdir()}
    assert drawn >= {
        "mass",
        "efficiency_vs_mass",
        "templates_pass",
        *(f"closure_{x}" for x in VIEWS),
    }


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"background_efficiency": 5}, "0.05 for 5%"),
        ({"background_efficiency": [0.05, 0.05]}, "twice"),
        ({"pt_bins": [500, 450]}, "higher than the one before"),
        ({"mass_bins": [20]}, "two or more"),
        ({"mass_bins": [40, 100], "mass_range": (50, 200)}, "widen --mass-range"),
    ],
)
def test_bad_working_points_and_bins_are_refused(settings, words):
    with pytest.raises(js.InputError, match=words):
        own_score(**settings)
