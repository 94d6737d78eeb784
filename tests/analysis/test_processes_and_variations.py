"""Processes, several signals, and what variations do to the headline numbers."""

import json
import re

import numpy as np
import pytest

import jetsieve as js
from jetsieve.analysis.summary import tables
from jetsieve.analysis.variations import sources
from support import TTBAR, cli, own_score, quick_pileup, run, toy_jets, write_table


@pytest.fixture
def fileset(tmp_path):
    def dataset(name, seed, process, xsec, **toy):
        path = write_table(
            tmp_path / f"{name}.parquet", toy_jets(seed=seed, **toy).drop(columns="label")
        )
        return {"files": [path], "metadata": {"xsec": xsec, "process": process}}

    return {
        "qcd_low": dataset("a", 0, "QCD", 10, signal=0),
        "qcd_high": dataset("b", 1, "QCD", 1, signal=0),
        "zp100_a": dataset("c", 2, "Z'100", 1, signal=1),
        "zp100_b": dataset("d", 3, "Z'100", 2, signal=1),
        "zp200": dataset("e", 4, None, 1, signal=1, separation=1.5),
    }


@pytest.mark.parametrize("signal", [["Z'100", "zp200"], "Z'100,zp200", "zp*", ["Z*", "zp2??"]])
def test_a_class_is_named_by_processes_lists_and_globs(fileset, signal):
    result = run(own_score(signal=signal, background="QCD"), fileset)
    assert result.members("signal") == ["zp100_a", "zp100_b", "zp200"]
    assert result.members("background") == result.processes["QCD"] == ["qcd_low", "qcd_high"]
    assert result.histogram("jets", "QCD").sum().value == pytest.approx(11)


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ({"signal": "zp200,zq*"}, r"no dataset zq\*"),
        ({"signal": "zp*", "background": "*"}, "both signal and background"),
    ],
)
def test_a_name_for_nothing_or_for_both_classes_is_refused(fileset, classes, message):
    with pytest.raises(js.InputError, match=message):
        run(own_score(**classes), fileset)


def test_each_signal_gets_the_figures_of_a_run_with_it_alone(tmp_path, fileset):
    figures = {"formats": ["png"], "all_figures": True}
    result = run(own_score(signal="zp*"), fileset, output=tmp_path / "out", **figures)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    for name, members in {"Z'100": ["zp100_a", "zp100_b"], "zp200": ["zp200"]}.items():
        alone = {key: x for key, x in fileset.items() if key in members or key.startswith("qcd")}
        expected = js.summarise(run(own_score(signal=name), alone))["taggers"]["score"]
        found = summary["signals"][name]["taggers"]["score"]
        assert (found["cut"], found["rejection"]) == pytest.approx(
            (expected["cut"], expected["rejection"])
        )
    drawn = {path.name for path in (tmp_path / "out/figures").iterdir()}
    assert {"roc.png", "roc-zp200.png", "roc-Z_100_0.png"} <= drawn
    flow = next(table for table in tables(summary) if table.title == "Cut flow")
    assert [row[0] for row in flow.rows if row[0]] == ["QCD", "Z'100", "zp200"]
    assert [row[2] for row in flow.rows if row[1] == "Jets read"] == ["4,000", "4,000", "2,000"]
    assert js.plot.roc(result.signals["zp200"])


def test_up_and_down_pair_by_name():
    found = sources(["nominal", "jesUp", "pu_down", "jesDown", "pu_up", "setup", "a", "aUp"])
    assert found == {
        "jes": {"up": "jesUp", "down": "jesDown"},
        "pu": {"down": "pu_down", "up": "pu_up"},
        **{name: {"up": name} for name in ("setup", "a", "aUp")},
    }


def test_a_taggers_numbers_under_variations_are_the_unbinned_ones(tmp_path):
    jets = toy_jets(20_000)
    shifts = {
        f"s{side}": {"score": lambda x, k=k: k * x.score}
        for side, k in (("Up", 1.1), ("Down", 0.97))
    }
    processor = own_score(
        shifts=shifts, variations={"heavy": lambda x: x.mass / 100, "idle": lambda x: x.pt > 0}
    )
    summary = js.summarise(run(processor, write_table(tmp_path / "a.parquet", jets)))
    words = next(x for x in summary["variations"] if x.endswith("rejection"))
    cut, qcd = float(re.search(r"> (\S+):", words)[1]), jets[jets.label == 0]
    number = summary["variations"][words]
    nominal, up, down = (1 / (k * qcd.score >= cut).mean() for k in (1, 1.1, 0.97))
    heavy = qcd.mass.sum() / qcd.mass[qcd.score >= cut].sum()
    assert number["nominal"] == pytest.approx(nominal)
    assert number["sources"]["s"] == pytest.approx({"up": up, "down": down})
    assert number["sources"]["heavy"] == pytest.approx({"up": heavy})
    assert number["total"]["down"] == pytest.approx(
        -np.hypot(up - nominal, min(heavy - nominal, 0)) / nominal
    )
    efficiency = summary["variations"][words.replace("rejection", "signal efficiency")]
    assert efficiency["sources"]["s"]["up"] == pytest.approx(
        (1.1 * jets.score[jets.label == 1] >= cut).mean()
    )
    assert any(note.startswith("idle changed no number") for note in summary["notes"])


def test_a_discriminants_numbers_under_a_shift_are_printed_and_drawn(tmp_path):
    (tmp_path / "a.py").write_text(
        "shifts = {'jesUp': {'Jet_pt': lambda x: 1.1 * x.Jet_pt},"
        " 'jesDown': {'Jet_pt': lambda x: 0.9 * x.Jet_pt}}"
    )
    options = "--model", "paper", "--mlpl", "4,all", "--formats", "png", "-o", tmp_path / "out"
    done = cli("run", "pileup", TTBAR, "--selection", tmp_path / "a.py", *options)
    assert "Variations in %, as Up / Down" in done.output
    assert (tmp_path / "out/figures/variations.png").exists()
    numbers = json.loads((tmp_path / "out/summary.json").read_text())["variations"]
    words = next(x for x in numbers if x.startswith("MLPL") and x.endswith("efficiency"))
    scaled = quick_pileup(columns={"pt": lambda x: 1.1 * x.Jet_pt}, save_columns=True)
    events = run(scaled, TTBAR).columns.to_pandas()
    passes = events.mlpl_4_all[events["class"] == "signal"] >= float(
        re.search(r"≥ (\S+):", words)[1]
    )
    assert numbers[words]["sources"]["jes"]["up"] == pytest.approx(passes.mean())
    assert numbers["Signal events"]["sources"]["jes"]["up"] == len(passes)
