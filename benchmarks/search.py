"""Templates, closure, the exports and the limits, beside hist and plain pyhf."""

import functools
import json
import tempfile
from pathlib import Path

import hist
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pyhf

import jetsieve as js
from benchmarks.harness import seconds, versus, versus_time
from benchmarks.map_toys import kinematics

POINTS, PT_BINS, MASS_BINS = (0.05, 0.26), (450, 550, 700, 2000), range(50, 251, 10)


def _jets(size, seed, peak=None):
    rng = np.random.default_rng(seed)
    mass, pt = kinematics(rng, size)
    mass = mass if peak is None else rng.normal(peak, 0.08 * peak, size)
    score = rng.normal(0 if peak is None else 1.8, 1, size) + 0.5 * np.log(mass / pt)
    return pd.DataFrame({"mass": mass, "pt": pt, "score": score, "weight": rng.gamma(9, 1, size)})


def _fileset(folder, size):
    samples = {"QCD": (_jets(size, 1), 80), "signal": (_jets(size // 20, 2, 120), 0.2)}
    for name, (jets, _) in samples.items():
        jets.astype("f4").to_parquet(folder / f"{name}.parquet")
    return {
        name: {"files": [str(folder / f"{name}.parquet")], "metadata": {"xsec": xsec}}
        for name, (_, xsec) in samples.items()
    }


def _plain_templates(fileset, flat):
    """Our map, and hist for the templates and the closure. It makes no ROC curve and no JSD."""
    for dataset in fileset.values():
        table = pq.read_table(dataset["files"][0], use_threads=False)
        jets = {name: table[name].to_numpy() for name in table.column_names}
        cuts = hist.axis.Variable(sorted(1 - x for x in POINTS))
        score, rho = flat.predict(jets), 2 * np.log(jets["mass"] / jets["pt"])
        for axis, x in (
            (hist.axis.Regular(20, 50, 250), jets["mass"]),
            (hist.axis.Regular(12, -7, -1), rho),
        ):
            histogram = hist.Hist(cuts, hist.axis.Variable(PT_BINS), axis, storage="weight")
            histogram.fill(score, jets["pt"], x, weight=jets["weight"])


def _plain_limit(path, expected):
    """It is even told where the limit lies, to a factor of three."""
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    model, scan = workspace.model(), np.geomspace(expected / 3, expected * 3, 5)
    return pyhf.infer.intervals.upper_limits.upper_limit(workspace.data(model), model, scan)


def rows():
    flat = js.taggers.Flat("score", side="high").fit(_jets(500_000, 0))
    processor = js.DecorrelationProcessor(
        {"flat": flat},
        signal="signal",
        background_efficiency=POINTS,
        pt_bins=PT_BINS,
        mass_bins=MASS_BINS,
        device="cpu",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in (20_000, 4_000_000):
            fileset = _fileset(folder, size)
            run = functools.partial(js.run, processor, fileset, luminosity=1, progress=False)
            plain = functools.partial(_plain_templates, fileset, flat)
            ours, theirs = (1.05 * size / seconds(x) for x in (run, plain))
            yield versus(f"The job with templates, {size:,} jets", "jets", ours, "hist", theirs)
        yield versus_time(
            "Its summary, with the closure", seconds(lambda: js.summarise(run())) - seconds(run)
        )
        result = run()
        for kind, name in (("combine", "card.txt"), ("pyhf", "ws.json")):
            export = functools.partial(
                js.export_search, result, kind, folder / name, overwrite=True
            )
            yield versus_time(f"`js.export_search`, {kind}", seconds(export))
        limits = functools.partial(js.limits, result, background_efficiency=0.05, progress=False)
        found = limits()["signals"]["signal"]["taggers"]["flat"]["working_points"]["0.05"]
        plain = seconds(lambda: _plain_limit(folder / "ws.json", found["expected"]), 0, False)
        work = "`js.limits`, 120 bins, with no cut and the spurious signal too"
        yield versus_time(work, seconds(limits), "pyhf's scan of five points", plain)
