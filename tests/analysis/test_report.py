"""The answer that a report opens with, its cut flow, and figures with real names."""

import json
import re

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

import jetsieve as js
from jetsieve.analysis.names import shortened
from jetsieve.analysis.summary import tables
from support import (
    BOOSTED,
    TTBAR,
    branches,
    cli,
    own_score,
    quick_pileup,
    run,
    toy_jets,
    write_table,
    write_tree,
)

ENDING = "_TuneCP5_13TeV-madgraphMLM-pythia8/RunIISummer20UL18NanoAODv9-106X_v16-v2/NANOAODSIM"


@pytest.fixture(autouse=True)
def _no_open_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """A folder with a run on twelve datasets with CMS's names, and what the run printed."""
    folder = tmp_path_factory.mktemp("many")
    fileset = {
        f"/{'QCD' if k else 'Z′'}_HT{k}00to{k + 1}00{ENDING}": {
            "files": [write_tree(folder / f"{k}.root", branches(100 * k, 100 * k + 100))],
            "metadata": {"xsec": 1e6},
        }
        for k in range(12)
    }
    (folder / "set.json").write_text(json.dumps(fileset))
    options = "--signal", "/Z*", "--instantaneous-luminosity", 2e34, "--formats", "png"
    done = cli("run", "pileup", folder / "set.json", *options, "-o", folder / "out")
    return folder / "out", done


def test_the_terminal_and_the_report_open_with_the_answer(many):
    folder, done = many
    answer = json.loads((folder / "summary.json").read_text())["answer"]
    assert done.stdout.startswith("Pile-up rejection with the model default, on 1,200 events")
    assert done.stdout.index(f"Recommended: {answer['cut']}") < done.stdout.index("─")
    assert max(map(len, done.stdout.splitlines()[:-1])) <= 100
    assert re.search(r"1,200/1,200 [\d,]+ events/s .* left", done.stderr)
    page = (folder / "report.html").read_text()
    places = [page.index(x) for x in ("Recommended:", "<img", "Contents", "<table>")]
    assert places == sorted(places)
    assert set(re.findall(r'href="#([^"]+)', page)) == set(re.findall(r' id="([^"]+)', page))
    assert (folder / f"figures/{answer['figure']}.png").exists()
    assert len(list(folder.glob("figures/*"))) < 6


def test_the_recommended_cut_gives_its_numbers_again(many):
    result = js.load_result(many[0])
    summary = js.summarise(result)
    answer = summary["answer"]
    fileset = json.loads((many[0].parent / "set.json").read_text())
    again = js.PileupProcessor(signal="/Z*", instantaneous_luminosity=2e34, cut=answer["cut"])
    found = js.summarise(run(again, fileset))["cuts"][answer["cut"]]
    assert f"keeps {100 * found['efficiency']['value']:.1f} ±" in answer["sentences"][0]
    assert f"a rate of {found['rate_hz']['value']:,.0f} ±" in answer["sentences"][0]


def test_the_strongest_tagger_that_closes_is_recommended(tmp_path):
    jets = toy_jets(30_000, separation=2)
    jets["weak"] = jets.score + np.random.default_rng(1).normal(0, 0.4, len(jets))
    jets["sculpts"] = jets.score + jets.label / 2 + jets.mass / 1000
    path = write_table(tmp_path / "jets.parquet", jets)

    def answer(*names):
        processor = js.DecorrelationProcessor({}, scores=dict.fromkeys(names, "high"))
        return js.summarise(run(processor, path))["answer"]

    found = answer("weak", "score", "sculpts")
    assert (found["tagger"], found["figure"]) == ("score", "closure_mass")
    passes = jets.eval(found["cut"])
    assert f"keeps {100 * passes[jets.label == 1].mean():.2f} ±" in found["sentences"][0]
    assert "sculpts, but without closure" in found["sentences"][1]
    assert answer("sculpts")["cut"] is None
    wrong = js.DecorrelationProcessor({}, scores={"weak": "low"}, background_efficiency=[1e-6, 0.1])
    (sentence,) = js.summarise(run(wrong, path))["answer"]["sentences"]
    assert "other side" in sentence


def test_the_jets_cut_flow_is_that_counted_by_hand():
    fileset = {"qcd": {"files": BOOSTED["qcd"], "metadata": {"xsec": 5.0}}}
    processor = js.DecorrelationProcessor({}, select_jets=lambda events: events.FatJet_d2 < 3)
    flow = js.summarise(run(processor, fileset, luminosity=2, chunk_size=7000))["cut_flow"]["qcd"]
    events = ak.Array(branches(0, None, BOOSTED["qcd"][0]))
    weight = 1e4 * ak.values_astype(events.genWeight, float)
    weight = weight / ak.sum(ak.values_astype(events.genWeight, float))
    pt, mass = events.FatJet_pt, events.FatJet_mass
    cuts = {
        "Jets read": pt > -1,
        "Your selection": events.FatJet_d2 < 3,
        "200 < pT < 2000 GeV": (pt > 200) & (pt < 2000),
        "|η| < 2": abs(events.FatJet_eta) < 2,
        "50 < mass < 300 GeV": (mass > 50) & (mass < 300),
    }
    steps, kept = {x["step"]: x for x in flow}, pt > -1
    assert [name for name in steps if name in cuts] == list(cuts)
    assert steps["Events read"]["yield"] == pytest.approx(1e4)
    for name, passing in cuts.items():
        kept = kept & passing
        assert steps[name]["survivors"] == ak.sum(kept)
        assert steps[name]["yield"] == pytest.approx(ak.sum(kept * weight), rel=1e-6)


def test_the_events_cut_flow_is_that_counted_by_hand(events):
    processor = quick_pileup(
        select_events=lambda x: x.event % 2 == 0, weight=lambda x: x.event / 100, cut="2c80"
    )
    flow = js.summarise(run(processor, TTBAR))["cut_flow"]["ttbar"]
    selected = events.event % 2 == 0
    masks = selected, ak.num(events.jets) >= 4, ak.sum(events.jets.pt > 80, axis=1) >= 2
    assert flow[0] == {"step": "Events read", "survivors": 1500, "yield": 1500}
    for step, mask in zip(flow[1:], masks, strict=True):
        assert step["survivors"] == ak.sum(selected & mask)
        assert step["yield"] == pytest.approx(ak.sum(events.event[selected & mask]) / 100)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["pulls", "pass_fraction", "calibration", "residuals"])
def test_long_names_stay_on_the_canvas_and_those_left_out_are_announced(many, name):
    result = js.load_result(many[0])
    ax = getattr(js.plot, name)(result)
    ax.figure.canvas.draw()
    assert "of 12" in ax.get_legend().get_title().get_text()
    assert len(set(legend_of(ax))) >= 10
    assert ax.get_position().width > 0.8
    assert ax.get_legend().get_window_extent().x1 < ax.get_window_extent().x1
    ax = getattr(js.plot, name)(result, datasets="/Z*")
    ax.figure.canvas.draw()
    assert legend_of(ax)[0].startswith("/Z′_HT000to100")


@given(st.sets(st.lists(st.sampled_from(["QCD", "_", "TuneCP5" * 3, "/", "v1", "-"])).map("".join)))
def test_names_that_differ_still_differ_when_shortened(names):
    assert len(set(shortened(list(names)))) == len(names)


def test_two_results_on_one_axes_get_their_own_colours_and_names(result):
    _, ax = plt.subplots()
    for each in (result, run(quick_pileup(), TTBAR)):
        js.plot.roc(each, "mlpl_4_all", ax=ax)
    assert legend_of(ax) == ["MLPL(4, all), default", "MLPL(4, all), paper"]
    assert len({to_hex(line.get_color()) for line in ax.lines}) == 2
    assert len(ax.figure.axes) == 2
    ax = js.plot.roc(run(quick_pileup(), TTBAR, max_chunks=1, chunk_size=900), "mlpl_4_all")
    js.plot.roc(result, "mlpl_4_all", ax=ax)
    assert legend_of(ax)[0].endswith("paper, INCOMPLETE")


@pytest.mark.parametrize("experiment", ["CMS", "ATLAS"])
def test_an_experiments_label_has_the_luminosity_and_only_a_known_energy(tmp_path, experiment):
    path = write_table(tmp_path / "jets.parquet", toy_jets())
    result = run(own_score(), {"a": {"files": [path], "metadata": {"xsec": 1}}}, luminosity=59.8)

    def texts(label):
        return " ".join(x.get_text() for x in js.plot.roc(result, label=label).texts)

    with_energy = texts(js.plot.Label(f"{experiment} Preliminary", 13.6))
    for words in (experiment, "Simulation", "Preliminary", "59.8", "13.6"):
        assert words in with_energy
    assert "59.8" in texts(experiment)
    assert "TeV" not in texts(experiment)


def test_mlpls_peak_fills_its_axis(result):
    signal = js.plot.distribution(result, "mlpl_4_all").patches[0].get_data()
    share = signal.values * np.diff(signal.edges)
    assert share.max() < 0.12
    assert share.sum() > 0.95


def test_a_short_log_axis_has_several_labels(study):
    ax = js.plot.rejection_vs_jsd(study, ["ddt", "knn"])
    ax.figure.canvas.draw()
    low, high = ax.get_xlim()
    assert high / low < 3
    ticks = ax.get_xticklabels(which="both")
    assert sum(bool(x.get_text()) and low <= x.get_position()[0] <= high for x in ticks) >= 3


def test_taggers_of_one_method_have_rows_of_their_own():
    taggers = dict.fromkeys(("first", "second"), js.taggers.load("ddt"))
    summary = js.summarise(run(js.DecorrelationProcessor(taggers), BOOSTED))
    assert [row[0] for row in tables(summary)[0].rows] == ["first: τ21 DDT", "second: τ21 DDT"]


def test_a_few_events_get_no_recommendation():
    answer = js.summarise(run(quick_pileup(), TTBAR, max_chunks=1, chunk_size=25))["answer"]
    assert answer["cut"] is None
    assert "each needs 20 or more" in answer["sentences"][0]


def test_a_tagger_notices_another_formula_for_its_column():
    fitted = {"ratio": lambda events: events.FatJet_d2 / events.FatJet_c2}
    settings = {"methods": ["flat"], "variable": "ratio", "side": "low", "progress": False}
    taggers = js.train_taggers(BOOSTED["qcd"], columns=fitted, **settings)
    for columns, is_other in ((fitted, False), ({"ratio": lambda events: events.FatJet_d2}, True)):
        summary = js.summarise(run(js.DecorrelationProcessor(taggers, columns=columns), BOOSTED))
        assert any("OTHER CODE for its column ratio" in x for x in summary["notes"]) == is_other
