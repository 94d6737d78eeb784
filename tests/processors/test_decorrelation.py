import json

import numpy as np
import pandas as pd
import pytest
from coffea.nanoevents import NanoAODSchema
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import roc_curve

import jetsieve as js
from jetsieve.analysis.tagger_spectra import Spectra
from jetsieve.kernels.divergence import RandomCuts, jsd, jsd_error
from support import BOOSTED, assert_same_histograms, cli, run, stock_run, write_tree


@pytest.fixture(scope="module")
def toy():
    """Many jets with some negative weights, a steep background, and a score tied to the mass."""
    rng, size = np.random.default_rng(0), 600_000
    label = (np.arange(size) < size // 3).astype(int)
    mass = np.where(label, rng.normal(80, 8, size), 50 + rng.exponential(60, size))
    pt = 200 * np.exp(rng.exponential(np.where(label, 0.8, 0.3)))
    score = rng.normal(size=size) - label + 0.6 * np.log(pt) + np.abs(mass - 80) / 80
    columns = {
        "pt": pt,
        "mass": mass,
        "label": label,
        "weight": rng.normal(1, 0.6, size),
        "mine": score,
    }
    return pd.DataFrame(columns | {"npv": rng.integers(1, 60, size)}).astype("f4")


@pytest.fixture(scope="module")
def toy_result(toy, tmp_path_factory):
    path = tmp_path_factory.mktemp("toy") / "toy.parquet"
    toy.to_parquet(path)
    return run(js.DecorrelationProcessor(scores={"mine": "low"}), path, chunk_size=100_000)


def unbinned(jets, window=False):
    """Rejection and JSD at 50% by scikit-learn and SciPy, with the signal reweighted jet by jet."""
    signal, weight = jets.label.to_numpy() == 1, jets.weight.to_numpy(float).copy()
    bins = np.digitize(jets.pt, np.geomspace(200, 2000, 49))
    spectra = [np.bincount(bins[x], weight[x], 50) for x in (~signal, signal)]
    weight[signal] *= spectra[0][bins[signal]] / spectra[1][bins[signal]]
    score = np.where(jets.mass.between(60, 100) | (not window), -jets.mine, -99)
    false, true, cuts = roc_curve(signal, score, sample_weight=weight)
    point = np.argmax(true >= 0.5)
    masses = [
        np.histogram(jets.mass[~signal & x], 50, (50, 300), weights=weight[~signal & x])[0]
        for x in (score >= cuts[point], score < cuts[point])
    ]
    return 1 / false[point], jensenshannon(*(x.clip(0) for x in masses), base=2) ** 2, -cuts[point]


def test_rejection_and_jsd_are_within_a_percent_of_the_unbinned(toy, toy_result):
    jets = toy[toy.pt.between(200, 2000) & toy.mass.between(50, 300)]
    found = js.summarise(toy_result)["taggers"]["mine"]
    assert (found["rejection"], found["jsd"], found["cut"]) == pytest.approx(
        unbinned(jets), rel=0.01
    )
    assert found["rejection_in_window"] == pytest.approx(unbinned(jets, window=True)[0], rel=0.01)

    for against, column in (("pt", jets.pt), ("npv", jets.npv)):
        edges, parts = Spectra(toy_result).in_ranges("mine", against)
        point = parts[1].roc()
        expected = unbinned(jets[column.between(edges[1], edges[2], "left")])
        assert (point.rejection[0], parts[1].sculpting(point.position[0])["jsd"]) == pytest.approx(
            expected[:2], rel=0.04
        )


def test_the_limit_and_the_error_of_the_jsd_are_those_of_repeated_samples():
    rng = np.random.default_rng(0)
    assert RandomCuts(np.full((50, 1, 2), 2000.0)).jsd(0.1)[0] == pytest.approx(
        49 / (8 * np.log(2)) * (1 / 10_000 + 1 / 90_000), rel=0.03
    )

    def sample(size, slope):
        mass, weight = rng.exponential(slope, size), rng.exponential(size=size)
        return np.stack(
            [np.histogram(mass, 50, (0, 5), weights=w)[0] for w in (weight, weight**2)], axis=1
        )

    alike = [(sample(2000, 1), sample(18_000, 1)) for _ in range(200)]
    assert RandomCuts(sum(alike[0])[:, None]).jsd(0.1)[0] == pytest.approx(
        np.mean([jsd(a[:, 0], b[:, 0]) for a, b in alike]), rel=0.1
    )
    unlike = [(sample(5000, 0.6), sample(5000, 1)) for _ in range(200)]
    assert jsd_error(*unlike[0]) == pytest.approx(
        np.std([jsd(a[:, 0], b[:, 0]) for a, b in unlike]), rel=0.2
    )
    assert jsd(*np.float32([[1, 2, 3], [1, 2, 3.000001]])) < 1e-12


def test_any_chunk_size_gives_the_same(study):
    found = run(js.DecorrelationProcessor(device="cpu"), BOOSTED, chunk_size=7001)
    assert_same_histograms(found, study)


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
def test_a_stock_coffea_runner_gives_the_same(study):
    found = stock_run(js.DecorrelationProcessor(device="cpu"), BOOSTED, NanoAODSchema, 15_000)
    assert_same_histograms(found["histograms"], study)


def test_the_columns_hold_each_taggers_own_prediction(study, table):
    columns = study.columns.to_pandas().sort_values(["pt", "mass"])
    assert {"pt", "mass", "label", "weight", "file", "entry"} <= set(columns)
    for name in ("ddt", "uboost", "flat"):
        assert (
            columns[name].tolist()
            == js.taggers.load(name.replace("flat", "flat_count"))
            .predict(table.sort_values(["pt", "mass"]), "cpu")
            .tolist()
        )


def test_flat_root_tables_and_labels_by_dataset_give_the_same(study, table, tmp_path):
    files = {
        name: [
            write_tree(
                tmp_path / f"{name}.root",
                {k.upper(): x.to_numpy() for k, x in part.drop(columns="label").items()},
                "jets",
            )
        ]
        for name, part in (("w", table[table.label == 1]), ("qcd", table[table.label == 0]))
    }
    found = run(js.DecorrelationProcessor(signal=["w"], device="cpu"), files)
    # The tables have no vertices, and only the selected jets.
    shared = [name for name in study.binnings if "npv" not in name and name != "left_out"]
    assert_same_histograms(found, study, rtol=1e-9, only=shared)


def test_flat_is_the_strongest_that_the_jets_can_feed(study, table, tmp_path):
    with_count = js.summarise(study)["taggers"]
    table.drop(columns="n_constituents").to_parquet(tmp_path / "ten.parquet")
    without = js.summarise(run(js.DecorrelationProcessor(), tmp_path / "ten.parquet"))["taggers"]
    assert "flat_shapes" not in without
    assert without["flat"]["title"] == with_count["flat_shapes"]["title"] == "Flat (shapes)"
    assert without["flat"]["rejection"] == pytest.approx(with_count["flat_shapes"]["rejection"])

    quick = {"methods": ["flat"], "epochs": 1, "progress": False}
    for files, more, counted in (
        (BOOSTED, {}, True),
        (BOOSTED, {"features": ["d2"]}, False),
        (iter([tmp_path / "ten.parquet"]), {}, False),
    ):
        fitted = js.train_taggers(files, **quick, **more)["flat"]
        assert ("n_constituents" in fitted.inputs) == counted
    flat = js.taggers.Flat()
    assert "n_constituents" in flat.fit(table[:1000]).inputs
    assert "n_constituents" not in flat.fit(table[:1000].drop(columns="n_constituents")).inputs


def test_jets_left_out_are_counted_by_reason(table, tmp_path):
    jets = table[:100].astype("f4")
    (
        jets.loc[:2, "tau21"],
        jets.loc[3:4, "d2"],
        jets.loc[5, "mass"],
        jets.loc[6:9, "pt"],
        jets.loc[10, "mass"],
    ) = -999, -1, 300, 150, np.nan
    jets.to_parquet(tmp_path / "x.parquet")
    counts = run(js.DecorrelationProcessor(), tmp_path / "x.parquet").counts["x"]
    left_out = {
        k.removeprefix("jets_left_out_"): n
        for k, n in counts.items()
        if k.startswith("jets_left_out") and n
    }
    assert left_out == {"no_tau21": 3, "no_d2": 2, "mass": 1, "pt": 4, "no_mass": 1}
    assert counts["jets_signal"] + counts["jets_background"] == 89


def test_a_perfect_tied_score_gives_a_bound_and_one_class_gives_a_note(table, tmp_path):
    jets = table[["pt", "mass", "label"]].assign(truth=table.label)
    jets.to_parquet(tmp_path / "both.parquet")
    found = js.summarise(
        run(
            js.DecorrelationProcessor(scores={"truth": "high"}),
            tmp_path / "both.parquet",
            output=tmp_path / "out",
        )
    )
    assert found["taggers"]["truth"]["rejection_is_lower_bound"]
    assert found["taggers"]["truth"]["rejection"] == pytest.approx((jets.label == 0).sum() / 3)
    jets[jets.label == 0].to_parquet(tmp_path / "one.parquet")
    found = js.summarise(
        run(js.DecorrelationProcessor(scores={"truth": "high"}), tmp_path / "one.parquet")
    )
    assert "no signal jets" in found["notes"][0]


def test_tables_in_mev_and_missing_columns_are_refused(table, tmp_path):
    table.assign(pt=table.pt * 1e3, mass=table.mass * 1e3).to_parquet(tmp_path / "mev.parquet")
    with pytest.raises(js.InputError, match="MeV"):
        run(js.DecorrelationProcessor(), tmp_path / "mev.parquet")
    table.drop(columns="c2").to_parquet(tmp_path / "less.parquet")
    with pytest.raises(js.InputError, match="column 'c2'"):
        run(js.DecorrelationProcessor({"nn": js.taggers.load("nn")}), tmp_path / "less.parquet")


def test_train_then_run_and_say_so_on_the_same_files(tmp_path):
    files, taggers, out = [*BOOSTED["w"], *BOOSTED["qcd"]], tmp_path / "taggers", tmp_path / "out"
    command = (
        "train",
        "taggers",
        *files,
        "--methods",
        "ddt,uboost,flat",
        "--variable",
        "c2",
        "--alphas",
        "0.3,1",
        "--n-trees",
        5,
    )
    assert cli(*command, "-o", taggers).exit_code == 0
    written = (taggers / "ddt.safetensors").stat().st_mtime_ns
    assert cli(*command, "-o", taggers).exit_code == 0
    assert (taggers / "ddt.safetensors").stat().st_mtime_ns == written
    assert "other settings" in cli(*command[:-1], 6, "-o", taggers).stderr
    assert {p.stem for p in taggers.glob("figures/*")} == {"ddt", "uboost", "uboost_alpha1", "flat"}

    outcome = cli("run", "decorrelation", *files, "--taggers", taggers, "--no-figures", "-o", out)
    assert "was fitted on 2 of these files" in outcome.stdout
    summary = json.loads((out / "summary.json").read_text())
    assert set(summary["taggers"]) == {"c2", "ddt", "uboost", "uboost_alpha1", "flat"}
    assert all(
        x["rejection"] > 1 and x["jsd"] > 0 and x["jsd_limit"] > 0
        for x in summary["taggers"].values()
    )


def test_real_nanoaod_gives_mass_spectra_with_the_tau21_taggers(data, tmp_path):
    import uproot

    path = data / "cms/nano_tt_v15.root"
    result = run(js.DecorrelationProcessor(save_columns=True), path, output=tmp_path)
    jets = uproot.open(path)["Events"].arrays(filter_name="FatJet_*")
    chosen = jets.FatJet_pt > 200
    chosen = (
        chosen
        & (abs(jets.FatJet_eta) < 2)
        & (jets.FatJet_msoftdrop > 50)
        & (jets.FatJet_msoftdrop < 300)
    )
    tau21 = [
        x for event in (jets.FatJet_tau2[chosen] / jets.FatJet_tau1[chosen]).tolist() for x in event
    ]
    assert list(result.settings["taggers"]) == ["tau21", "ddt"]
    assert result.columns["tau21"].to_pylist() == tau21
    assert (tmp_path / "figures/mass.png").exists()
    own = run(
        js.DecorrelationProcessor(
            scores={"n2b1": "low"}, mass="msoftdrop", background=["nano_tt_v15"]
        ),
        path,
    )
    assert own.counts["nano_tt_v15"]["jets_background"] == len(tau21)
