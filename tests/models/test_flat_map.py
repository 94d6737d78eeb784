"""The flat map, against toys whose cuts have a known true efficiency."""

import json
import tracemalloc

import correctionlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import jetsieve as js
from benchmarks.flat_map import EFFICIENCIES, cuts_of, jets_of, non_closure, usual_cuts
from benchmarks.map_toys import TOYS, kinematics
from support import cli, run, write_table

PLACES = kinematics(np.random.default_rng(0), 1000)
STEEP = TOYS["steep"]


def fit(jets, **settings):
    return js.taggers.Flat("score", side="high", **settings).fit(jets)


def error_of(flat, toy=STEEP, targets=EFFICIENCIES):
    return non_closure(toy, cuts_of(flat, *PLACES, targets), *PLACES, targets)


@pytest.fixture(scope="module")
def jets():
    return jets_of(STEEP, 300_000, 21)


@pytest.fixture(scope="module")
def flat(jets):
    return fit(jets)


@pytest.mark.parametrize("coordinates", ["mass", "rho"])
def test_it_closes_three_times_better_than_the_usual_map(jets, coordinates):
    usual = [non_closure(STEEP, x, *PLACES, EFFICIENCIES) for x in usual_cuts(jets, *PLACES)]
    assert (error_of(fit(jets, coordinates=coordinates)) < np.min(usual, axis=0) / 3).all()


def test_more_jets_make_it_better_and_reach_a_ten_thousandth(flat):
    more = fit(iter(jets_of(STEEP, 500_000, seed) for seed in range(30, 38)))
    assert more.training["jets"]["background"] == 4_000_000
    assert (error_of(more) < 0.7 * error_of(flat)).all()
    assert error_of(more, targets=np.array([1e-4]))[0] < 0.25


@pytest.mark.parametrize("rescale", [logit, np.cbrt, lambda x: 1000 + x / 10, lambda x: -(x**5)])
def test_any_rescaling_of_the_score_gives_the_same_map(jets, flat, rescale):
    side = "high" if rescale(0.6) > rescale(0.4) else "low"
    other = js.taggers.Flat("score", side=side).fit(jets | {"score": rescale(jets["score"])})
    new = jets_of(STEEP, 20_000, 22)
    found = other.predict(new | {"score": rescale(new["score"])})
    np.testing.assert_allclose(found, flat.predict(new), atol=1e-3)


def test_weights_that_go_with_the_score_are_used():
    """Half of the jets with a low score are missing, and the others count double."""
    rng, jets = np.random.default_rng(1), pd.DataFrame(jets_of(STEEP, 60_000, 23))
    is_low = jets.score < 0.05
    kept = jets.assign(weight=np.where(is_low, 2.0, 1.0))[~is_low | (rng.random(len(jets)) < 0.5)]
    assert error_of(fit(kept))[0] < 0.04


def test_a_stream_gives_the_map_of_the_whole_table_in_any_order(jets, flat):
    table = pd.DataFrame(jets)[::-1]
    streamed = fit(table[start : start + 70_001] for start in range(0, len(table), 70_001))
    np.testing.assert_allclose(streamed.predict(jets), flat.predict(jets), atol=1e-5)


def test_a_streams_memory_does_not_grow():
    def peak(parts):
        tracemalloc.start()
        fit(jets_of(STEEP, 200_000, seed) for seed in range(parts))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(20) < 1.1 * peak(3)


def test_no_jet_is_scored_by_a_map_that_has_seen_it():
    rng = np.random.default_rng(2)
    jets = jets_of(STEEP, 30_000, 24) | {"eta": rng.uniform(-2, 2, 30_000).astype("f4")}
    scores = fit(jets, folds=3).predict(jets)
    assert np.mean(scores > 0.74) == pytest.approx(0.26, abs=0.005)
    # One fold's scores are shuffled, which leaves the ranks among all jets as they were.
    in_fold = (abs(jets["eta"].astype(float)) * 1009.37).astype(int) % 3 == 1
    changed = jets["score"].copy()
    changed[in_fold] = rng.permutation(changed[in_fold])
    moved = abs(fit(jets | {"score": changed}, folds=3).predict(jets) - scores)
    assert moved[in_fold].max() < 1e-4
    assert moved[~in_fold].mean() > 0.01


def test_equal_scores_are_given_their_middle_rank():
    rng = np.random.default_rng(3)
    mass, pt = kinematics(rng, 100_000)
    jets = {"mass": mass, "pt": pt, "score": rng.integers(20, size=100_000) * 1.0}
    np.testing.assert_allclose(fit(jets).predict(jets), (jets["score"] + 0.5) / 20, atol=0.02)


def test_a_map_in_rho_is_exported_and_stored(jets, tmp_path):
    tagger, some = fit(jets, coordinates="rho"), jets_of(STEEP, 500, 25)
    js.export_model(tagger, "correctionlib", tmp_path / "map.json")
    exported = correctionlib.CorrectionSet.from_file(str(tmp_path / "map.json"))["flat"]
    np.testing.assert_allclose(exported.evaluate(*some.values()), tagger.predict(some), atol=2e-5)
    tagger.save(tmp_path / "map.safetensors")
    assert (
        js.taggers.load(tmp_path / "map.safetensors").predict(some) == tagger.predict(some)
    ).all()


def test_what_it_cannot_do_is_refused(jets, tmp_path):
    with pytest.raises(js.InputError, match="Cross-validation is for the map alone"):
        js.taggers.Flat(folds=2).fit(jets)
    with pytest.raises(js.InputError, match="which side"):
        js.taggers.Flat("score").fit(iter([jets]))
    with pytest.raises(js.InputError, match="at least 200 background"):
        fit(iter([]))
    with pytest.raises(js.InputError, match="too few values"):
        fit(jets | {"eta": 0 * jets["pt"]}, folds=2)
    with pytest.raises(js.InputError, match="without folds"):
        js.export_model(fit(jets, folds=2, fold_by="pt"), "correctionlib", tmp_path / "map.json")


def test_qcd_in_bins_streams_through_dask_with_its_cross_sections(tmp_path, monkeypatch):
    monkeypatch.setattr("jetsieve.analysis.tagger_training._JETS_FOR_THE_SIDE", 5000)
    parts = [pd.DataFrame(jets_of(STEEP, 20_000, seed)).assign(label=0) for seed in (26, 27)]
    parts[1]["score"] **= 2
    files = {
        f"QCD_HT{k}": {
            "files": [write_table(tmp_path / f"{k}.parquet", x)],
            "metadata": {"xsec": xsec},
        }
        for k, (x, xsec) in enumerate(zip(parts, (3.0, 1.0), strict=True))
    }
    options = {"methods": "flat", "variable": "score", "side": "high", "progress": False}
    found = js.train_taggers(files, tmp_path / "maps", workers=2, chunk_size=3000, **options)[
        "flat"
    ]
    whole = pd.concat([parts[0].assign(weight=3.0), parts[1].assign(weight=1.0)])
    assert found.training["jets"]["background"] == 40_000
    np.testing.assert_allclose(found.predict(whole), fit(whole).predict(whole), atol=1e-3)
    assert not (tmp_path / "maps/.jets").exists()
    again = js.train_taggers(files, tmp_path / "maps", **options)["flat"]
    assert again.digest == found.digest


def test_the_command_line_gives_knn_its_efficiencies_and_flat_its_folds(tmp_path):
    table = pd.DataFrame(jets_of(STEEP, 60_000, 28)).assign(label=0)
    path = write_table(tmp_path / "qcd.parquet", table)
    options = "--variable score --side high --methods knn,flat --background-efficiency 0.05,0.26"
    folds = ["--folds", 2, "--fold-by", "pt"]
    assert (
        cli("train", "taggers", path, *options.split(), *folds, "-o", tmp_path / "t").exit_code == 0
    )
    summary = js.summarise(run(js.DecorrelationProcessor(tmp_path / "t"), path))
    for name, point in (("knn", "0.05"), ("knn_efficiency0.26", "0.26")):
        own = summary["taggers"][name]["working_points"][point]
        assert (own["cut"], own["is_fixed"]) == (0, True)
        assert own["efficiency"] == pytest.approx(float(point), rel=0.15)
    assert "its p-values are too high" in json.dumps(summary["notes"])
