"""What users bring: shifts, a selection in coffea's style, and models of their own."""

import contextlib
import functools
import io
import runpy
import tempfile
import warnings
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import onnxruntime
import torch
import uproot
import xgboost
from coffea import processor as coffea
from coffea.nanoevents import NanoAODSchema
from sklearn.ensemble import HistGradientBoostingClassifier

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import best_rate, rounded, seconds, versus
from benchmarks.pileup_job import run
from jetsieve.kernels.substructure import VARIABLES

XBB = Path(__file__).parents[1] / "docs/examples/xbb.py"
NANOAOD = inputs.PUBLIC / "cms/nano_tt_v15.root"


def _shifts(job, make, path, branch):
    def scaled(factor):
        return {branch: lambda events: factor * events[branch]}

    shifts = {f"jes{k}": scaled(0.95 + 0.01 * k + 0.005) for k in range(10)}
    nominal, shifted = (
        seconds(functools.partial(run, make(device="cpu", shifts=x), path), 0)
        for x in (None, shifts)
    )
    times = [f"{rounded(shifted)} s", "the nominal alone", f"{rounded(nominal)} s"]
    return [f"{job}, with ten JES shifts", *times, f"{rounded(shifted / nominal)} times as long"]


class _PlainXbb(coffea.ProcessorABC):
    """The same functions as an analyst would call them, with one histogram."""

    def __init__(self, functions):
        self.functions = functions

    def process(self, events):
        columns = {name: x(events) for name, x in self.functions["columns"].items()}
        keep = self.functions["select_jets"](events) & (events.FatJet.pt > 200)
        flat = {name: ak.flatten(x[keep]) for name, x in columns.items()}
        weight = ak.flatten(ak.broadcast_arrays(events.genWeight, keep)[0][keep])
        axes = hist.Hist.new.Reg(200, 0, 1, name="txbb").Reg(50, 50, 300, name="mass")
        return axes.Bool(name="label").Weight().fill(**flat, weight=weight)


def _repeated_nanoaod(path, events):
    """The public file's events over and over, with all its collections, in baskets of 10,000."""
    tree = uproot.open(NANOAOD)["Events"]
    sample = tree.arrays(filter_name="/^(?!HLT_|L1_|DST_|PFCand|FatJetPFCand|n[A-Z])/")
    counted = {name: tree[name].count_branch for name in sample.fields}
    arrays = {name: sample[name] for name, counter in counted.items() if not counter}
    for counter in {x.name for x in counted.values() if x}:
        own = [name for name, x in counted.items() if x and x.name == counter]
        fields = {name.partition("_")[2]: sample[name] for name in own}
        arrays[counter[1:]] = sample[own[0]] if "" in fields else ak.zip(fields)
    arrays = {name: ak.to_packed(x[np.arange(10_000) % len(x)]) for name, x in arrays.items()}
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        written = file.mktree("Events", {name: x.type.content for name, x in arrays.items()})
        for start in range(0, events, 10_000):
            written.extend(arrays | {"event": np.arange(start, start + 10_000, dtype="u8")})
    return path


def _coffea_style(path, events):
    functions = runpy.run_path(str(XBB))
    own = {name: functions[name] for name in ("columns", "select_jets")}
    processor = js.DecorrelationProcessor({}, scores={"txbb": "high"}, device="cpu", **own)

    def stock(processor, size):
        executor = coffea.IterativeExecutor(status=False)
        runner = coffea.Runner(executor, schema=NanoAODSchema, chunksize=size)

        def call():
            with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                runner({"sample": [path]}, processor, treename="Events")

        return events / seconds(call, 0)

    with np.errstate(invalid="ignore"):
        ours = events / seconds(functools.partial(run, processor, path), 0)
    plain = max(stock(_PlainXbb(own), size) for size in (50_000, events))
    work = f"`examples/xbb.py` on {events:,} NanoAOD events"
    yield versus(work, "events", ours, "a plain processor, stock `Runner`", plain)
    yield versus("The same", "events", ours, "ours, stock `Runner`", stock(processor, events))


def _wrapped_models(folder, jets):
    table = inputs.jet_table(jets)
    matrix = np.ascontiguousarray(table[list(VARIABLES)].to_numpy("f4"))
    few, labels = matrix[:20_000], table.label[:20_000]
    torch.manual_seed(0)
    layers = [torch.nn.Linear(len(VARIABLES), 128), torch.nn.ReLU(), torch.nn.Linear(128, 128)]
    module = torch.nn.Sequential(*layers, torch.nn.ReLU(), torch.nn.Linear(128, 1)).eval()
    axes = {"x": {0: "jets"}}
    path = f"{folder}/net.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.from_numpy(few),)
        torch.onnx.export(module, example, path, input_names=["x"], dynamic_axes=axes, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    boosted = xgboost.XGBClassifier(n_estimators=200, n_jobs=1).fit(few, labels)
    trees = HistGradientBoostingClassifier(random_state=0).fit(few, labels)
    models = {
        "ONNX Runtime": (path, lambda x: session.run(None, {"x": x})),
        "PyTorch": (module, torch.inference_mode()(lambda x: module(torch.from_numpy(x)))),
        "XGBoost": (boosted, boosted.predict_proba),
        "scikit-learn": (trees, trees.predict_proba),
    }
    for name, (model, direct) in models.items():
        tagger = js.taggers.Model(model, inputs=VARIABLES)
        ours = jets / seconds(functools.partial(tagger.predict, table, device="cpu"))
        sizes = (1024, 8192, 65_536)
        theirs = best_rate(lambda size, f=direct: functools.partial(f, matrix[:size]), sizes)
        yield versus(f"A `Model` of {name}", "jets", ours, "it, on a ready matrix", theirs)


def _onnx_z_model(folder):
    js.export_model("paper", "onnx", path := f"{folder}/paper.onnx")
    jets = inputs.jets(8000)
    own, ours = (
        8000 / seconds(functools.partial(model.predict, jets))
        for model in (js.OnnxZModel(path), js.load_model("paper"))
    )
    return versus("`paper` as a user's ONNX file", "jets", own, "our own `paper`", ours)


def rows(events=100_000, jets=300_000):
    with tempfile.TemporaryDirectory() as folder:
        path = inputs.event_file(f"{folder}/events.root", events)
        yield _shifts("Pile-up", js.PileupProcessor, path, "Jet_pt")
        path = inputs.jet_file(f"{folder}/jets.root", events)
        yield _shifts("Decorrelation", js.DecorrelationProcessor, path, "FatJet_pt")
        if NANOAOD.exists():
            yield from _coffea_style(_repeated_nanoaod(f"{folder}/nano.root", events), events)
        yield from _wrapped_models(folder, jets)
        yield _onnx_z_model(folder)
