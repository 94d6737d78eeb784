"""What the user gave is used or refused, and no file's lack is made up for by a guess."""

import json

import numpy as np
import pytest
from coffea.processor import accumulate

import jetsieve as js
from support import (
    BOOSTED,
    TTBAR,
    branches,
    cli,
    own_score,
    quick_pileup,
    run,
    stock_run,
    toy_jets,
    write_table,
    write_tree,
)


def as_data(arrays):
    return {name: x for name, x in arrays.items() if name not in ("genWeight", "Jet_trueZ")}


def test_a_mistyped_variation_is_refused(tmp_path):
    path = write_table(tmp_path / "x.parquet", toy_jets().assign(w_up=1.1, w_dn=0.9))
    with pytest.raises(js.InputError, match="w_down"):
        run(own_score(variations={"up": "w_up", "dn": "w_down"}), path)
    result = run(own_score(variations={"up": "w_up", "dn": "w_dn"}), path)
    totals = result.histograms["jets"].project("variation").values()
    assert totals == pytest.approx([2000, 2200, 1800])


def test_variations_are_for_simulation_alone(tmp_path):
    arrays = branches(0, 50) | {"luminosityBlock": np.ones(50, "u4")}
    files = {
        "mc": [write_tree(tmp_path / "mc.root", arrays | {"up": np.full(50, 2.0)})],
        "data": [write_tree(tmp_path / "data.root", as_data(arrays))],
    }
    result = run(quick_pileup(variations={"up": "up", "f": lambda events: events.up}), files)
    totals = result.histograms["events"].project("dataset", "variation").values()
    assert totals.tolist() == [[50, 100, 100], [50, 50, 50]]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("column", ["weight", "eta", "label", "npv"])
def test_all_files_of_a_dataset_have_the_same_columns(tmp_path, column, order):
    whole, other = (toy_jets(seed=k).assign(weight=0.1, eta=1.0, npv=30) for k in (0, 1))
    files = [
        write_table(tmp_path / "whole.parquet", whole),
        write_table(tmp_path / "less.parquet", other.drop(columns=column)),
    ]
    with pytest.raises(js.InputError, match=rf"less\.parquet lacks {column}"):
        run(own_score(), {"all": files[::order]})


@pytest.mark.parametrize("branch", ["genWeight", "Jet_trueZ", "Pileup_nPU"])
def test_so_do_the_pileup_jobs(tmp_path, branch):
    less = {name: x for name, x in branches(50, 100).items() if name != branch}
    files = [write_tree(tmp_path / "whole.root", branches(0, 50))]
    files.append(write_tree(tmp_path / "less.root", less))
    for runner in (run, stock_run):
        with pytest.raises(js.InputError, match=rf"less\.root.*{branch}"):
            runner(quick_pileup(), {"all": files})


@pytest.mark.parametrize("together", [True, False], ids=["one dataset", "two"])
def test_a_stock_runner_refuses_taggers_that_saw_only_some_files(table, tmp_path, together):
    parts = {"whole": table[:500], "less": table[500:1000].drop(columns="kt_dr")}
    files = {
        name: [write_tree(tmp_path / f"{name}.root", {k: x.to_numpy() for k, x in part.items()})]
        for name, part in parts.items()
    }
    if together:
        files = {"all": files["whole"] + files["less"]}
    with pytest.raises(js.InputError, match=r"whole\.root"):
        stock_run(js.DecorrelationProcessor(), files)


def test_a_stock_runner_refuses_a_mistyped_signal_and_a_file_listed_twice():
    with pytest.raises(js.InputError, match="no dataset W"):
        stock_run(js.DecorrelationProcessor({}, signal=["W"]), BOOSTED)
    with pytest.raises(js.InputError, match="no dataset TT"):
        stock_run(quick_pileup(signal=["TT"]), {"tt": [TTBAR]})
    with pytest.raises(js.InputError, match="listed twice"):
        stock_run(quick_pileup(), {"a": [TTBAR], "b": [TTBAR]})


def test_a_filesets_steps_are_the_entries_that_are_read():
    file = {"object_path": "Events", "steps": [[0, 60], [200, 240]], "num_entries": 1500}
    result = run(quick_pileup(save_columns=True), {"tt": {"files": {TTBAR: file}}})
    assert result.columns["entry"].to_pylist() == [*range(60), *range(200, 240)]


def test_a_label_picks_the_signal_datasets_jets_and_data_needs_none(tmp_path):
    w, qcd, data = (toy_jets(seed=k).rename(columns={"label": "matched"}) for k in range(3))
    tables = {"W": w, "QCD": qcd.assign(matched=0), "data": data.drop(columns="matched")}
    files = {name: [write_table(tmp_path / f"{name}.parquet", x)] for name, x in tables.items()}
    counts = run(own_score(label_column="matched", signal=["W"]), files).counts
    assert (counts["W"]["jets_signal"], counts["W"]["jets_background"]) == (w.matched.sum(), 0)
    assert counts["QCD"]["jets_background"] == counts["data"]["jets_unlabelled"] == 2000
    with pytest.raises(js.InputError, match="matchd"):
        run(own_score(label_column="matchd", signal=["W"]), files)


def test_a_study_inherits_the_taggers_cut_on_eta(tmp_path):
    jets = toy_jets().assign(eta=np.linspace(-3, 3, 2000))
    jets["pt"] = np.random.default_rng(0).uniform(200, 2000, len(jets))
    path = write_table(tmp_path / "x.parquet", jets.rename(columns={"score": "tau21"}))
    options = "--methods", "ddt", "--max-eta", 2.4, "-o", tmp_path / "taggers"
    assert cli("train", "taggers", path, *options).exit_code == 0
    counts = run(js.DecorrelationProcessor(tmp_path / "taggers"), path).counts["x"]
    assert counts["jets_signal"] + counts["jets_background"] == (abs(jets.eta) < 2.4).sum()


def test_a_tagger_of_another_mass_is_not_fed_the_soft_drop_one(table, data):
    tagger = js.taggers.DDT(mass="mass").fit(table.assign(msoftdrop=table.mass - 1))
    with pytest.raises(js.InputError, match="FatJet_msoftdrop"):
        run(js.DecorrelationProcessor({"ddt": tagger}), data / "cms/nano_tt_v15.root")


@pytest.mark.parametrize(
    "golden",
    [
        '{"1": [[21, 30], [1, 10]]}',
        '{"1": [[1, 10], [2, 3], [21, 30], [25, 30]]}',
        '{"1": [[1, 10]], "1": [[21, 30]]}',
    ],
    ids=["unsorted", "overlapping", "a run twice"],
)
def test_a_golden_json_keeps_all_that_it_lists(tmp_path, golden):
    arrays = as_data(branches(0, 40)) | {"luminosityBlock": np.arange(1, 41, dtype="u4")}
    path, mask = write_tree(tmp_path / "data.root", arrays), tmp_path / "golden.json"
    mask.write_text(golden)
    assert run(quick_pileup(lumi_mask=str(mask)), path).counts["data"]["events_selected"] == 20
    mask.write_text(json.dumps({"2": [[1, 40]]}))
    with pytest.raises(js.InputError, match="none of the runs"):
        run(quick_pileup(lumi_mask=str(mask)), path)


@pytest.mark.parametrize("chunk_size", [30, 1000])
def test_a_merged_file_beside_its_parts_is_refused(tmp_path, chunk_size):
    ranges = {"first": (0, 100), "second": (100, 200), "merged": (0, 200)}
    first, second, merged = (
        write_tree(tmp_path / f"{name}.root", branches(*x)) for name, x in ranges.items()
    )
    for files in ({"tt": [second, merged]}, {"tt": [merged, first]}, [first, second, merged]):
        with pytest.raises(js.InputError, match="counted twice"):
            run(quick_pileup(), files, chunk_size=chunk_size)
    with pytest.raises(js.InputError, match="counted twice"):
        js.merge([run(quick_pileup(), {"tt": [x]}) for x in (first, merged)])


def test_other_events_with_the_same_numbers_are_no_copies(tmp_path):
    """Each job of a private production counts its events from one."""
    numbers = {"event": np.arange(1, 101, dtype="u8")}
    files = [write_tree(tmp_path / f"{k}.root", branches(k, k + 100) | numbers) for k in (0, 100)]
    assert run(quick_pileup(), {"tt": files}).events_read == 200


def test_one_name_is_not_taken_for_its_letters():
    processor = js.DecorrelationProcessor({}, keep="tau21", signal="w", save_columns=True)
    assert "tau21" in run(processor, BOOSTED).columns.column_names


def test_a_thing_of_the_wrong_kind_gets_one_message(result, study):
    with pytest.raises(js.InputError, match="pileup"):
        js.plot.pulls(study)
    with pytest.raises(js.InputError, match="decorrelation"):
        js.plot.mass_spectra(result)
    with pytest.raises(js.InputError, match="nowhere"):
        js.merge(["nowhere", "else"])
    with pytest.raises(js.InputError, match="tagger"):
        js.DecorrelationProcessor({"mine": object()})
    with pytest.raises(js.InputError, match="model"):
        js.PileupProcessor(object())


@pytest.mark.parametrize(
    "other",
    [{"variations": {"down": "down", "up": "up"}}, {}, {"mass_range": (60, 200)}],
    ids=["another order", "no variations", "other bins"],
)
def test_a_runners_outputs_add_up_only_if_their_bins_mean_the_same(tmp_path, other):
    arrays = {k: x.to_numpy() for k, x in toy_jets().assign(up=2.0, down=0.5).items()}
    a, b = ({name: [write_tree(tmp_path / f"{name}.root", arrays)]} for name in "ab")
    variations = {"variations": {"up": "up", "down": "down"}}
    first = stock_run(own_score(**variations), a)
    both = accumulate([first, stock_run(own_score(**variations), b)])["histograms"]["jets"]
    assert both.project("variation").values().tolist() == [4000, 8000, 2000]
    settings = variations | other if "mass_range" in other else other
    with pytest.raises(js.InputError, match="cannot be added"):
        accumulate([first, stock_run(own_score(**settings), b)])


def test_a_cross_section_marks_simulation_under_a_runner_too(tmp_path):
    bare = {name: x for name, x in as_data(branches()).items() if name != "luminosityBlock"}
    files = {
        name: {
            "files": [write_tree(tmp_path / f"{name}.root", {n: x[k::6] for n, x in bare.items()})],
            "metadata": {"xsec": 3},
        }
        for name, k in (("hh", 0), ("qcd", 1))
    }
    counts = run(quick_pileup(signal="hh"), files).counts["qcd"]
    assert counts["events_background"] > 0
    assert stock_run(quick_pileup(signal="hh"), files)["counts"]["qcd"] == counts


def test_a_study_inherits_the_label_that_picked_the_taggers_signal(tmp_path):
    w, qcd = (toy_jets(seed=k).set_axis(["pt", "mass", "matched", "d2"], axis=1) for k in (0, 1))
    tables = {"W": w, "QCD": qcd}
    files = {name: [write_table(tmp_path / f"{name}.parquet", x)] for name, x in tables.items()}
    options = {"methods": ["knn"], "signal": "W", "label_column": "matched", "progress": False}
    tagger = js.train_taggers(files, **options)["d2"]
    counts = run(js.DecorrelationProcessor({"d2": tagger}, signal="W"), files).counts
    assert counts["W"]["jets_signal"] == w.matched.sum()


def test_data_cannot_escape_the_luminosity_mask_as_simulation(tmp_path):
    mask = tmp_path / "golden.json"
    mask.write_text('{"7": [[1, 10]]}')
    table = write_table(tmp_path / "data.parquet", toy_jets().drop(columns="label"))
    with pytest.raises(js.InputError, match="is_mc"):
        run(own_score(lumi_mask=str(mask)), table)
    numbers = {"run": np.full(40, 7, "u4"), "luminosityBlock": np.arange(1, 41, dtype="u4")}
    weighted = write_tree(tmp_path / "data.root", branches(0, 40) | numbers)
    processor = quick_pileup(lumi_mask=str(mask))
    with pytest.raises(js.InputError, match="is_mc"):
        run(processor, weighted)
    counts = run(processor, {"data": {"files": [weighted], "metadata": {"is_mc": False}}}).counts
    assert counts["data"]["events_selected"] == 10


def test_no_simulation_drops_out_for_want_of_truth(tmp_path):
    tables = {"a": toy_jets(), "b": toy_jets(seed=1).drop(columns="label").assign(weight=2.0)}
    files = {name: [write_table(tmp_path / f"{name}.parquet", x)] for name, x in tables.items()}
    with pytest.raises(js.InputError, match="b is simulation without"):
        run(own_score(), files)
    less = {name: x for name, x in branches(0, 50).items() if name != "Jet_trueZ"}
    with pytest.raises(js.InputError, match="b is simulation without"):
        run(quick_pileup(), {"a": [TTBAR], "b": [write_tree(tmp_path / "b.root", less)]})


def test_a_class_is_scaled_as_a_whole_or_not_at_all(tmp_path):
    files = {
        name: {"files": [write_table(tmp_path / f"{name}.parquet", toy_jets(seed=k))]}
        for k, name in enumerate(("w", "ht500", "ht1000"))
    }
    files["ht500"]["metadata"] = {"xsec": 100}
    with pytest.raises(js.InputError, match="ht1000 has no cross-section"):
        run(own_score(signal="w"), files)
    files["ht1000"]["metadata"] = {"xsec": 1}
    assert run(own_score(signal="w"), files).complete


def test_a_selection_file_may_have_helpers_and_no_near_misses(tmp_path):
    path = tmp_path / "cuts.py"
    helper = "def selected_jets(events): return events.Jet_pt > 50\n"
    path.write_text(helper + "def select_events(events): return selected_jets(events)[:, 0]")
    assert quick_pileup(selection=str(path)).user.has_functions
    path.write_text("def selectJets(events): pass\ndef select_events(events): pass")
    with pytest.raises(js.InputError, match="Call it select_jets"):
        quick_pileup(selection=str(path))


@pytest.mark.parametrize("name", ["weight", "columns", "shifts"])
def test_a_selection_file_defines_nothing_that_would_be_ignored(tmp_path, name):
    path = tmp_path / "cuts.py"
    path.write_text(f"{name} = 2\ndef select_events(events): return events.event > 0")
    with pytest.raises(js.InputError, match=f"{name} must be a"):
        quick_pileup(selection=str(path))


def test_a_users_changes_to_a_runners_histograms_survive_a_sum():
    first, second = (stock_run(quick_pileup(), {"tt": [TTBAR]})["histograms"] for _ in range(2))
    first["events"] *= 2
    del first["pull"], second["pull"]
    total = first + second
    assert (total["events"].sum().value, "pull" in total) == (4500, False)
