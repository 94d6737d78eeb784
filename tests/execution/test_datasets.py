"""Normalisation, selections, variations and merging."""

import json
import shutil

import awkward as ak
import numpy as np
import pytest

import jetsieve as js
from support import TTBAR, assert_same_histograms, branches, cli, quick_pileup, run, write_tree


def total(result, dataset, variation="nominal"):
    return result.histograms["events"][dataset, variation, ::sum].value


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three files with weights of both signs, as if skimmed from 1000 events of weight 2 each."""
    folder, rng, paths = tmp_path_factory.mktemp("files"), np.random.default_rng(0), []
    for k in range(3):
        arrays = branches(100 * k, 100 * k + 100) | {
            "genWeight": rng.normal(1, 1, 100),
            "up": np.full(100, 1.5),
        }
        paths.append(
            write_tree(
                folder / f"{k}.root", arrays, runs={"genEventCount_": 1000, "genEventSumw_": 2000.0}
            )
        )
    return paths


def weights(*paths):
    return np.concatenate([js.read(path).weight.to_numpy() for path in paths])


def fileset(paths, **metadata):
    return {"tt": {"files": list(paths), "metadata": metadata}}


def test_a_dataset_is_scaled_to_its_cross_section_before_any_selection(files):
    whole = run(quick_pileup(), fileset(files, xsec=3, skim=False), luminosity=2, chunk_size=30)
    assert total(whole, "tt") == pytest.approx(6000)
    # Most chunks select nothing, and their weights still count.
    some = run(
        quick_pileup(select_events=lambda events: events.event <= 10),
        fileset(files, xsec=3, skim=False),
        chunk_size=30,
    )
    assert total(some, "tt") == pytest.approx(
        3 * weights(*files)[:10].sum() / weights(*files).sum()
    )


def test_an_edited_cross_section_is_used(files):
    found = [
        total(run(quick_pileup(), fileset(files[:1], xsec=x, skim=False)), "tt") for x in (1, 5)
    ]
    assert found == pytest.approx([1, 5])


def test_a_skim_must_say_what_it_is(files):
    with pytest.raises(js.InputError, match="Runs tree speaks of 1000"):
        run(quick_pileup(), fileset(files, xsec=3))
    for metadata in ({"skim": True}, {"sumw": 6000}):
        assert total(
            run(quick_pileup(), fileset(files, xsec=3, **metadata)), "tt"
        ) == pytest.approx(weights(*files).sum() / 2000)


def test_a_trial_of_a_skim_with_an_emptied_file_is_normalised(tmp_path):
    runs = {"genEventCount_": 1000, "genEventSumw_": 1000.0}
    paths = [
        write_tree(tmp_path / f"{k}.root", branches(100 * k, 100 * k + size), runs=runs)
        for k, size in enumerate((100, 100, 0))
    ]
    for trial in ({}, {"max_chunks": 1, "chunk_size": 10}):
        result = run(quick_pileup(), fileset(paths, xsec=30, skim=True), **trial)
        assert total(result, "tt") == pytest.approx(2)


def test_a_users_changes_to_the_histograms_stay(files):
    result = run(quick_pileup(), fileset(files, xsec=3, skim=False))
    for histogram in result.histograms.values():
        histogram *= 2
    result.histograms["events"] *= 5
    assert total(result, "tt") == pytest.approx(30)


def test_a_trial_is_normalised_and_incomplete_and_can_be_extended(files, tmp_path):
    given, options = (
        fileset(files, xsec=3, skim=False),
        {"output": tmp_path, "figures": False, "chunk_size": 40},
    )
    trial = run(quick_pileup(save_columns=True), given, max_files=2, max_chunks=4, **options)
    assert (trial.events_read, trial.complete, total(trial, "tt")) == (140, False, pytest.approx(3))
    assert "INCOMPLETE" in (tmp_path / "report.html").read_text()
    full = run(quick_pileup(save_columns=True), given, **options)
    assert_same_histograms(full, run(quick_pileup(), given))
    assert full.complete
    assert full.columns["event"].to_pylist() == list(range(1, 301))


def test_datasets_stay_apart_and_are_scaled_once_however_they_are_added(files, tmp_path):
    def given(paths):
        return {"tt": {"files": paths, "metadata": {"xsec": 3, "skim": False}}}

    other = {"qcd": {"files": files[2:], "metadata": {"xsec": 40, "skim": False}}}
    for name, part in (("a", given(files[:1])), ("b", other | given(files[1:2]))):
        run(quick_pileup(save_columns=True), part, output=tmp_path / name, figures=False)
    assert (
        cli(
            "merge", tmp_path / "a", tmp_path / "b", "--no-figures", "-o", tmp_path / "sum"
        ).exit_code
        == 0
    )
    merged = js.load_result(tmp_path / "sum")
    assert_same_histograms(merged, run(quick_pileup(), given(files[:2]) | other))
    assert (total(merged, "tt"), total(merged, "qcd")) == pytest.approx((3, 40))
    assert merged.complete
    assert sorted(merged.columns["event"].to_pylist()) == list(range(1, 301))

    assert (
        "counted twice"
        in cli("merge", tmp_path / "a", tmp_path / "sum", "-o", tmp_path / "x").stderr
    )
    with pytest.raises(js.InputError, match="min_pt"):
        js.merge(
            [
                js.load_result(tmp_path / "a"),
                run(quick_pileup(save_columns=True, min_pt=30), given(files[1:])),
            ]
        )
    with pytest.raises(js.InputError, match="metadata of tt"):
        js.merge(
            [
                js.load_result(tmp_path / "a"),
                run(quick_pileup(save_columns=True), fileset(files[1:])),
            ]
        )


def test_selections_and_variations_from_a_file(files, tmp_path):
    code = tmp_path / "cuts.py"
    code.write_text(
        "def select_events(events): return events.Pileup_nPU > 60\n"
        "def select_jets(events): return events['Jet_nTracks'] > 5\n"
        "variations = {'twice': lambda events: 2 + 0 * events.up}\n"
    )
    result = run(quick_pileup(selection=str(code), variations={"up": "up"}), fileset(files))
    arrays = branches(0, 300)
    jets = (arrays["Jet_nTracks"] > 5) & (arrays["Jet_pt"] > 20) & (abs(arrays["Jet_eta"]) < 2.4)
    chosen = np.asarray(arrays["Pileup_nPU"] > 60)
    assert result.counts["tt"]["jets_selected"] == ak.sum(jets[chosen])
    for name, factor in (("nominal", 1), ("twice", 2), ("up", 1.5)):
        assert total(result, "tt", name) == pytest.approx(factor * weights(*files)[chosen].sum())
    with pytest.raises(js.InputError, match="select_events raised ZeroDivisionError"):
        run(quick_pileup(select_events=lambda events: 1 / 0), files)
    with pytest.raises(js.InputError, match="Return True or False"):
        run(quick_pileup(select_jets=lambda events: events.Jet_pt), files)


def test_the_luminosity_mask_is_for_data_alone(tmp_path):
    arrays = branches(0, 100) | {"luminosityBlock": np.arange(1, 101, dtype="u4")}
    data = write_tree(
        tmp_path / "data.root",
        {k: x for k, x in arrays.items() if k not in ("genWeight", "Jet_trueZ")},
    )
    (tmp_path / "golden.json").write_text(json.dumps({"1": [[1, 10], [21, 25]]}))
    given = {"data": [data], "mc": [write_tree(tmp_path / "mc.root", arrays)]}
    counts = run(quick_pileup(lumi_mask=str(tmp_path / "golden.json")), given).counts
    assert (counts["data"]["events_selected"], counts["mc"]["events_selected"]) == (15, 100)


def test_a_file_listed_twice_is_refused_under_any_name(tmp_path):
    (tmp_path / "link.root").symlink_to(TTBAR)
    shutil.copy(TTBAR, tmp_path / "copy.root")
    for other in (TTBAR, tmp_path / "link.root", tmp_path / "copy.root"):
        with pytest.raises(js.InputError, match=r"listed twice.*dataset a.*dataset b"):
            run(quick_pileup(), {"a": [TTBAR], "b": [other]})
