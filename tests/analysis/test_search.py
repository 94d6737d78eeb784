"""Templates, their exports and the limits, against unbinned sums and pyhf's own inference."""

import fnmatch
import json
import re

import numpy as np
import pandas as pd
import pyhf
import pytest
import uproot

import jetsieve as js
from benchmarks.map_toys import kinematics
from jetsieve.analysis.search.inference import Fits, fitting
from support import cli, run, write_table

PT_BINS, MASS_BINS = [450, 600, 1500], [50, 65, 75, 85, 95, 110, 125, 140, 170, 220]
CROSS_SECTIONS = {"QCD_low": 60.0, "QCD_high": 20.0, "W": 0.5, "Z' 120": 0.2, "Z' 90": 0.2}
LUMINOSITY = 0.5
SHIFTS = {"jmsUp": 1.03, "jmsDown": 0.97}


def toy(seed, size, peak=None):
    rng = np.random.default_rng(seed)
    mass, pt = kinematics(rng, size)
    mass = mass if peak is None else rng.normal(peak, 0.08 * peak, size)
    score = rng.normal(0 if peak is None else 1.8, 1, size) + 0.5 * np.log(mass / pt)
    return pd.DataFrame(
        {"mass": mass, "pt": pt, "score": score, "weight": rng.normal(1, 0.4, size)}
    )


@pytest.fixture(scope="module")
def jets():
    sizes = {"QCD_low": (150_000,), "QCD_high": (80_000,), "W": (3000, 82)}
    sizes |= {"Z' 120": (5000, 120), "Z' 90": (5000, 90)}
    found = {name: toy(seed, *size) for seed, (name, size) in enumerate(sizes.items())}
    return found | {"data": pd.concat([toy(8, 40_000), toy(9, 250, 82)]).drop(columns="weight")}


@pytest.fixture(scope="module")
def flat():
    return js.taggers.Flat("score", side="high").fit(toy(10, 400_000))


@pytest.fixture(scope="module")
def study(jets, flat, tmp_path_factory):
    """Runs the job on some of the datasets."""
    folder = tmp_path_factory.mktemp("search")
    fileset = {}
    for k, (name, table) in enumerate(jets.items()):
        metadata = {"xsec": CROSS_SECTIONS[name]} if name != "data" else {"is_mc": False}
        metadata |= {"process": "QCD"} if "QCD" in name else {}
        fileset[name] = {
            "files": [write_table(folder / f"{k}.parquet", table)],
            "metadata": metadata,
        }
    processor = js.DecorrelationProcessor(
        {"flat": flat},
        scores={"score": "high"},
        signal="Z'*",
        background_efficiency=[0.05, 0.26],
        pt_bins=PT_BINS,
        mass_bins=MASS_BINS,
        variations={"tilt": lambda events: (events.pt / 500) ** 0.2},
        shifts={k: {"mass": lambda events, x=x: x * events.mass} for k, x in SHIFTS.items()},
    )

    def go(without=(), **options):
        files = {k: x for k, x in fileset.items() if k not in without}
        return run(processor, files, **{"luminosity": LUMINOSITY} | options)

    return go


@pytest.fixture(scope="module")
def stored(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    study(output=folder, formats=["png"])
    return folder


@pytest.fixture(scope="module")
def result(stored):
    return js.load_result(stored)


def workspace_of(result, path, **settings):
    settings = {"tagger": "flat", "signal": "Z' 120"} | settings
    notes = js.export_search(result, "pyhf", path / "ws.json", overwrite=True, **settings)
    return pyhf.Workspace(json.loads((path / "ws.json").read_text())), " ".join(notes)


def at(model, **values):
    parameters = np.array(model.config.suggested_init())
    for name, value in values.items():
        parameters[model.config.par_slice(name)] = value
    return parameters


def test_templates_equal_unbinned_sums(result, jets, flat):
    templates, summary = result.histograms["templates"], js.summarise(result)["taggers"]
    assert templates.axes.name == (
        "dataset", "variation", "tagger", "working_point", "region", "pt", "mass",
    )  # fmt: skip
    assert summary["flat"]["working_points"]["0.05"]["cut"] == 0.95
    for dataset, variation, tagger, point in np.ndindex(templates.shape[:4]):
        place = dataset, variation, tagger, point
        dataset, variation, tagger, point = (
            x[k] for x, k in zip(templates.axes, place, strict=False)
        )
        own, weight = jets[dataset].copy(), np.ones(len(jets[dataset]))
        if dataset != "data":
            weight = own.weight * 1000 * LUMINOSITY * CROSS_SECTIONS[dataset] / own.weight.sum()
            weight = weight * ((own.pt / 500) ** 0.2 if variation == "tilt" else 1)
            own["mass"] *= SHIFTS.get(variation, 1)
        score = flat.predict(own) if tagger == "flat" else own.score
        passes = score >= summary[tagger]["working_points"][point]["cut"]
        for region, chosen in (("pass", passes), ("fail", ~passes)):
            found = templates[(*place, region, slice(None), slice(None))]
            for power, values in enumerate((found.values(), found.variances()), 1):
                expected = np.histogram2d(
                    own.pt, own.mass, (PT_BINS, MASS_BINS), weights=chosen * weight**power
                )
                np.testing.assert_allclose(values, expected[0], rtol=1e-6, atol=1e-9)


def test_the_workspace_holds_the_templates_and_their_variations(result, tmp_path):
    workspace, _ = workspace_of(result, tmp_path)
    model, templates = workspace.model(), result.histograms["templates"]

    def signal(**values):
        with_it, without = (model.expected_actualdata(at(model, mu=x, **values)) for x in (1, 0))
        return (with_it - without)[model.config.channel_slices["pass_pt1"]]

    for variation, values in (
        ("nominal", {}), ("jmsUp", {"jms": 1}), ("jmsDown", {"jms": -1}), ("tilt", {"tilt": 1}),
    ):  # fmt: skip
        expected = templates["Z' 120", variation, "flat", "0.05", "pass", 1, :].values()
        np.testing.assert_allclose(signal(**values), expected.clip(0), atol=1e-6)
    assert workspace.samples == ["W", "Z' 120", "qcd"]
    assert model.config.param_set("statistics_pass_pt0").width()[2] > 0


def fisher_error(model, parameters):
    """The strength's error that the likelihood's curvature at `parameters` gives."""
    config, centre = model.config, model.expected_data(parameters)
    free = np.flatnonzero(~np.array(config.suggested_fixed()))
    steps = 1e-5 * np.eye(len(parameters))[free]
    slopes = np.array([model.expected_data(parameters + step) - centre for step in steps]) / 1e-5
    widths = [np.square(config.param_set(name).width()) for name in config.auxdata_order]
    information = slopes / np.concatenate([centre[: config.nmaindata], *widths]) @ slopes.T
    covariance = np.linalg.inv(information + 1e-6 * np.eye(len(free)))
    return np.sqrt(np.diag(covariance))[list(free).index(config.poi_index)]


@pytest.mark.parametrize("order", [(0, 0), (1, 1)])
def test_an_injected_signal_is_recovered_without_bias(result, tmp_path, order):
    workspace, _ = workspace_of(result, tmp_path, transfer_order=order)
    model, rng, found = workspace.model(), np.random.default_rng(0), []
    slope = {"transfer_0_0": 0.8, "transfer_1_1": 1.3} if any(order) else {}
    injected = at(model, mu=2, **slope)
    truth = model.expected_actualdata(injected)
    with fitting():
        fits = Fits(dict(workspace), 0.3)
        error = fits.expected()[1]
        for _ in range(60):
            data = rng.poisson(truth)
            found.append(
                fits.fitted_strength({k: data[x] for k, x in model.config.channel_slices.items()})
            )
    assert np.mean(found) == pytest.approx(2, abs=3 * np.std(found) / np.sqrt(len(found)))
    assert np.std(found) == pytest.approx(fisher_error(model, injected), rel=0.3)
    assert error == pytest.approx(fisher_error(model, at(model, mu=0)), rel=0.05)


def test_the_limits_are_those_of_plain_pyhf(study, tmp_path):
    result = study(without=["W", "Z' 90"]).unblinded()
    found = js.limits(result, tagger="flat", background_efficiency=0.05, progress=False)
    own = found["signals"]["Z' 120"]["taggers"]["flat"]["working_points"]["0.05"]
    workspace, _ = workspace_of(result, tmp_path)
    model = workspace.model()
    observed = pyhf.infer.hypotest(own["observed"], workspace.data(model), model)
    assert observed == pytest.approx(0.05, abs=0.005)
    asimov = model.expected_data(at(model, mu=0))
    for band in (0, 2, 4):
        _, expected = pyhf.infer.hypotest(
            own["bands"][band], asimov, model, return_expected_set=True
        )
        assert expected[band] == pytest.approx(0.05, abs=0.004)


def test_a_tagger_that_sculpts_has_a_spurious_signal_and_a_flat_one_a_gain(study, tmp_path):
    result = study(without=["data"])
    signal = js.limits(result, tmp_path, signal="Z' 90", progress=False)["signals"]["Z' 90"]
    flat, plain = (signal["taggers"][x]["working_points"]["0.05"] for x in ("flat", "score"))
    assert abs(flat["spurious_signal"]) < 3 * flat["spurious_signal_error"] < 2
    assert abs(plain["spurious_signal"]) > 3 * plain["spurious_signal_error"]
    assert abs(signal["no_cut"]["spurious_signal"]) < 2
    assert signal["taggers"]["flat"]["best"] == "0.05"
    # Half of the signal and a twentieth of the background pass, and no curve has to be fitted.
    assert 2.3 < signal["no_cut"]["expected"] / flat["expected"] < 6
    assert signal["mass"] == pytest.approx(90, abs=1)
    assert {"limits.json", "limits.html", "limits.pdf"} <= {x.name for x in tmp_path.iterdir()}
    more = js.limits(result, signal="Z' 90", tagger="flat", luminosity=2.0, progress=False)
    scaled = more["signals"]["Z' 90"]["taggers"]["flat"]["working_points"]["0.05"]["expected"]
    assert scaled == pytest.approx(flat["expected"] / 2, rel=0.15)


class Card:
    """Reads a datacard by the rules in Combine's documentation."""

    def __init__(self, path):
        lines = [x.split() for x in path.read_text().splitlines() if not re.match("#|--", x)]
        first = {}
        for words in lines:
            first.setdefault(words[0], []).append(words[1:])
        ((_, _, file, self.nominal, self.varied),) = first["shapes"]
        self.shapes = uproot.open(path.parent / file)
        channels, of_columns = first["bin"]
        self.columns = list(zip(of_columns, first["process"][0], strict=True))
        self.numbers = dict(zip(first["process"][0], map(int, first["process"][1]), strict=True))
        assert (int(first["imax"][0][0]), int(first["jmax"][0][0])) == (
            len(channels),
            len(self.numbers) - 1,
        )
        for name in (*channels, *self.numbers):
            assert re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)
        for channel, observed in zip(channels, first["observation"][0], strict=True):
            assert self.shape(channel, "data_obs").sum() == pytest.approx(float(observed))
        for column, rate in zip(self.columns, first["rate"][0], strict=True):
            assert self.shape(*column).sum() == pytest.approx(float(rate))
        self.sources = {x[0]: x[2:] for x in lines if x[1] == "shape"}
        for source, effects in self.sources.items():
            for column, effect in zip(self.columns, effects, strict=True):
                for side in ("Up", "Down") if effect == "1" else ():
                    assert self.shape(*column, source + side).sum() > 0
        self.factors = [x for x in lines if x[1] == "rateParam"]
        assert ["*", "autoMCStats", "0", "1"] in lines

    def shape(self, channel, process, source=""):
        path = (self.varied if source else self.nominal).replace("$SYSTEMATIC", source)
        return self.shapes[path.replace("$CHANNEL", channel).replace("$PROCESS", process)].values()

    def expected(self, channel, values, source):
        total = 0
        for k, column in enumerate(self.columns):
            factor = values["r"] if self.numbers[column[1]] <= 0 else 1
            for name, _, channels, processes, start, last in self.factors:
                if fnmatch.fnmatch(column[0], channels) and fnmatch.fnmatch(column[1], processes):
                    arguments = [values.get(x, 1) for x in last.split(",")]
                    formula = re.sub(r"@(\d+)", r"a[\1]", start)
                    factor *= values.get(name, eval(formula, {"a": arguments}))
            if column[0] == channel:
                varied = f"{source}Up" if self.sources[source][k] == "1" else ""
                total = total + factor * self.shape(*column, varied)
        return total


@pytest.mark.parametrize(
    ("order", "transfer"), [("0,0", {"transfer": 1.2}), ("2,1", {"transfer_1_0": 1.5})]
)
def test_the_datacard_has_the_workspaces_model(stored, result, tmp_path, order, transfer):
    options = ["--tagger", "flat", "--signal", "Z' 120", "--transfer-order", order]
    assert (
        cli("export", stored, "--format", "combine", *options, "-o", tmp_path / "c.txt").exit_code
        == 0
    )
    card = Card(tmp_path / "c.txt")
    workspace, _ = workspace_of(result, tmp_path, transfer_order=order.split(","))
    model, free = workspace.model(), np.linspace(0.8, 1.3, 9)
    expected = model.expected_actualdata(at(model, mu=3, jms=1, qcd_pt1=free, **transfer))
    values = {"r": 3, **transfer} | {f"qcd_pt1_m{k}": x for k, x in enumerate(free)}
    for channel, place in model.config.channel_slices.items():
        np.testing.assert_allclose(card.expected(channel, values, "jms"), expected[place], 1e-8)
        np.testing.assert_allclose(card.shape(channel, "data_obs"), workspace.observations[channel])


def test_the_datas_pass_region_is_blind_until_it_is_unblinded(stored, result, tmp_path):
    real = result.histograms["templates"]["data", "nominal", "flat", "0.05", :, :, :].values()

    def seen(result):
        workspace, _ = workspace_of(result, tmp_path)
        np.testing.assert_array_equal(workspace.observations["fail_pt0"], real[1, 0])
        written = js.export_root(result, tmp_path / "h.root")
        ax = js.plot.templates(result, "flat")
        limit = js.limits(
            result, tagger="flat", signal="Z' 90", background_efficiency=0.05, progress=False
        )
        return [
            workspace.observations["pass_pt0"] == real[0, 0].tolist(),
            any(x.startswith("data/") and x.endswith("pass") for x in written),
            any(x.startswith("data/flat") for x in written),
            "Data" in ax.get_legend_handles_labels()[1],
            "data" in js.summarise(result)["taggers"]["flat"]["pass_fraction"],
            "observed" in json.dumps(limit["signals"]),
        ]

    assert not any(seen(result))
    assert all(seen(result.unblinded()))
    assert "Data" in js.plot.templates(result, "flat", region="fail").get_legend_handles_labels()[1]
    assert "is blind" in (stored / "report.html").read_text()
    assert "blind" not in cli("plot", stored, "--unblind", "--no-figures").output


def test_data_with_a_label_column_is_still_blind(jets, flat, tmp_path):
    path = write_table(tmp_path / "data.parquet", jets["data"].assign(label=0))
    files = {"data": {"files": [path], "metadata": {"is_mc": False}}}
    result = run(js.DecorrelationProcessor({"flat": flat}), files)
    assert "efficiency" not in js.summarise(result)["taggers"]["flat"]["working_points"]["0.05"]
    with pytest.raises(js.InputError, match="no background"):
        js.plot.mass_spectra(result)


def test_empty_and_negative_bins_are_handled_and_named(flat, tmp_path):
    qcd, top = toy(0, 3000).query("mass < 170"), toy(1, 300, 82)
    top.loc[top.mass > 95, "weight"] = -1.0
    tables = {"qcd": qcd, "top": top, "heavy": toy(2, 500, 190)}
    files = {k: [write_table(tmp_path / f"{k}.parquet", x)] for k, x in tables.items()}
    result = run(
        js.DecorrelationProcessor({"flat": flat}, signal="heavy", mass_bins=MASS_BINS), files
    )
    workspace, notes = workspace_of(result, tmp_path, signal=None)
    assert "negative bins of top" in notes
    assert "1 empty or negative fail bins of QCD" in notes
    model = workspace.model()
    assert model.expected_actualdata(at(model, mu=0)).min() > 0
    assert np.isfinite(model.logpdf(at(model), workspace.data(model)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--format pyhf --signal W --tagger flat", "no signal W"),
        ("--format pyhf --tagger flat", "Say with --signal"),
        ("--format pyhf", "Say with --tagger"),
        ("--format pyhf --tagger flta", "no tagger flta"),
        ("--format pyhf --tagger flat --background-efficiency 0.5", "no working point 0.5"),
        ("--format combine --tagger flat --luminosity 3", "data is that of 0.5"),
        ("--tagger flat", "not for --format root"),
    ],
)
def test_an_export_that_is_not_clear_is_refused(stored, tmp_path, options, words):
    outcome = cli("export", stored, *options.split(), "-o", tmp_path / "out.txt")
    assert words in outcome.output
    assert not list(tmp_path.iterdir())


def test_a_fit_to_picobarns_is_refused(study, tmp_path):
    with pytest.raises(js.InputError, match="--luminosity"):
        workspace_of(study(without=["data", "QCD_low"], luminosity=None), tmp_path)


def test_no_dataset_is_counted_twice_or_dropped_in_silence(jets, flat, tmp_path):
    fileset = {
        name: {"files": [write_table(tmp_path / f"{k}.parquet", jets[name][:20_000])]}
        for k, name in enumerate(("QCD_low", "W", "Z' 120", "data"))
    }
    fileset["data"]["metadata"] = {"is_mc": False}

    def export(*background):
        processor = js.DecorrelationProcessor({"flat": flat}, signal="Z'*", background=background)
        return workspace_of(run(processor, fileset), tmp_path)[1]

    assert "neither signal nor background: W." in export("QCD*")
    assert "has 1.0 times the simulated QCD" in export("QCD*")
    with pytest.raises(js.InputError, match="data is collision data that was named as background"):
        export("QCD*", "data")
