"""uBoost, the decorrelation study and substructure. hep_ml alone takes some minutes."""

import functools
import tempfile
import warnings
from pathlib import Path

import awkward as ak
import fastjet
import numpy as np
import pandas as pd
import torch
import uproot
import vector
from hep_ml.uboost import uBoostBDT
from scipy.spatial.distance import jensenshannon
from scipy.special import expit
from sklearn.metrics import roc_curve
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import jetsieve as js
from benchmarks import inputs, peers
from benchmarks.harness import best_rate, seconds, versus, versus_time
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.substructure import VARIABLES
from jetsieve.models.taggers.constituents import as_constituents
from jetsieve.models.taggers.table import columns_of
from jetsieve.models.torch_layers import to_module

DALITZ = inputs.PUBLIC / "tables/dalitzdata.root"
STUDIED = ("tau21", "d2", "ddt", "knn", "css", "nn", "ann", "planing", "adaboost", "uboost")


def quality(table, score, protected, flat_label, passing):
    """Rejection at 50%, and the spread of the flat class's efficiency over cells of equal size."""
    label = table.label.to_numpy()
    false, true, _ = roc_curve(label, score)
    own = table[label == flat_label].assign(
        passes=score[label == flat_label] > np.quantile(score[label == flat_label], 1 - passing)
    )
    cells = own.groupby(
        [pd.qcut(own[name], 10 // len(protected)) for name in protected]
    ).passes.agg(["mean", "size"])
    return 1 / np.interp(0.5, true, false), np.sqrt(
        np.average((cells["mean"] - passing) ** 2, weights=cells["size"])
    )


def agreement(name, test, scores, *flat):
    """Both boosters' figures, with their errors from resampling the test jets."""
    draws = np.random.default_rng(0).integers(len(test), size=(30, len(test)))
    values = [quality(test, score, *flat) for score in scores]
    errors = [
        np.std([quality(test.iloc[k], score[k], *flat) for k in draws], axis=0) for score in scores
    ]
    return _compared(name, values, errors)


def _compared(name, values, errors):
    ours, theirs = (
        f"{value[0]:.1f} ± {error[0]:.1f}; {value[1]:.3f} ± {error[1]:.3f}"
        for value, error in zip(values, errors, strict=True)
    )
    return [f"Rejection; spread of the efficiency, on {name}", ours, "hep_ml", theirs]


def boosters(features, protected, flat_label, passing, trees, depth, alpha):
    ours = js.taggers.UBoost(
        inputs=features, protected=protected, flatten=("background", "signal")[flat_label],
        efficiency=passing, n_trees=trees, max_depth=depth, alpha=alpha, weighting="as_given",
    )  # fmt: skip
    tree = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=0.01)
    theirs = uBoostBDT(
        protected, flat_label, passing if flat_label else 1 - passing, 50, base_estimator=tree,
        n_estimators=trees, learning_rate=0.5, uniforming_rate=alpha, train_features=features,
    )  # fmt: skip
    return ours, theirs


def rows():
    warnings.filterwarnings("ignore", "X has feature names")  # From within hep_ml.
    table = inputs.jet_table()
    fit, test, flat = table[:20_000], table[20_000:], (["mass"], 0, 0.08)
    ours, theirs = boosters(list(VARIABLES), *flat, 500, 20, 0.3)
    times = seconds(lambda: ours.fit(fit), 0), seconds(lambda: theirs.fit(fit, fit.label), 0, False)
    yield versus_time("uBoost, 500 trees, fitting 20,000 jets", times[0], "hep_ml", times[1])
    large = inputs.jet_table(1_000_000)
    peer = 50_000 / seconds(lambda: theirs.decision_function(large[:50_000]), 0, False)
    yield versus(
        "uBoost, scoring", "jets", len(large) / seconds(lambda: ours.predict(large)), "hep_ml", peer
    )
    yield agreement("our jets", test, (ours.predict(test), theirs.decision_function(test)), *flat)
    yield _study(large[:200_000], theirs)
    yield versus_time(
        "uBoost, 500 trees, fitting a million jets",
        seconds(lambda: js.taggers.UBoost().fit(large), 0, False),
    )

    if DALITZ.exists():
        yield _dalitz()
    yield _substructure()
    yield _constituents()


def _dalitz(fits=10):
    """With α = 1, either booster varies from fit to fit by more than a test sample's error."""
    table = pd.DataFrame(uproot.open(DALITZ)["tree"].arrays(library="np"))
    table, flat, found = table.rename(columns={"labels": "label"}), (["M2AB", "M2AC"], 1, 0.5), []
    for seed in range(fits):
        shuffled = table.sample(frac=1, random_state=seed)
        fit, test = shuffled[:30_000], shuffled[30_000:]
        ours, theirs = boosters(["Y1", "Y2", "Y3"], *flat, 150, 4, 1)
        scores = ours.fit(fit).predict(test), theirs.fit(fit, fit.label).decision_function(test)
        found.append([quality(test, score, *flat) for score in scores])
    errors = np.std(found, axis=0, ddof=1) / np.sqrt(fits)
    return _compared(f"the Dalitz sample, mean of {fits} fits", np.mean(found, axis=0), errors)


def _study(table, booster):
    """The peer applies the same maps and networks, and hep_ml's trees once for both boosters."""
    taggers = {name: js.taggers.load(name) for name in STUDIED}
    cells, maps = taggers["knn"].arrays["cells"], taggers["css"].arrays["maps"]
    neighbours = KNeighborsRegressor(5, weights="distance").fit(cells[:, :2], cells[:, 2])

    def plain(path):
        t = pd.read_parquet(path)
        mass, pt, signal = t.mass.to_numpy(), t.pt.to_numpy(), t.label.to_numpy() == 1
        scores = [-t.tau21, -t.d2, taggers["ddt"].slope * np.log(mass**2 / pt) - t.tau21]
        scores.append(neighbours.predict(taggers["knn"].unit_square(mass, pt)) - t.d2)
        scores.append(-maps[((mass - 50) // 10).astype(int), (100 * t.d2).clip(0, 500).astype(int)])
        with torch.inference_mode():
            x = torch.tensor(t[list(VARIABLES)].to_numpy("f4")).split(4096)
            scores += [
                expit(torch.cat(list(map(to_module(taggers[k].layers), x)))[:, 0].numpy())
                for k in ("nn", "ann", "planing")
            ]
        scores += [booster.decision_function(t)] * 2
        bins = np.digitize(pt, np.geomspace(200, 2000, 49))
        weight = np.where(
            signal, (np.bincount(bins[~signal]) / np.bincount(bins[signal]).clip(1))[bins], 1
        )
        for score in map(np.asarray, scores):
            _, true, cuts = roc_curve(signal, score, sample_weight=weight)
            passes = score >= cuts[np.argmax(true >= 0.5)]
            jensenshannon(
                *(
                    np.histogram(mass[~signal & side], 50, (50, 300))[0]
                    for side in (passes, ~passes)
                ),
                base=2,
            )

    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(path := Path(folder, "jets.parquet"))
        processor = js.DecorrelationProcessor(taggers, device="cpu")
        ours = seconds(lambda: js.summarise(js.run(processor, path, progress=False)), 0)
        theirs = seconds(functools.partial(plain, path), 0, False)
    return versus(
        "The study, 10 taggers, file to metrics",
        "jets",
        len(table) / ours,
        "scikit-learn, PyTorch, hep_ml",
        len(table) / theirs,
    )


def _random_constituents(jets):
    rng = np.random.default_rng(0)
    counts = rng.poisson(45, jets)
    p = np.exp(rng.normal(1.5, 1.3, counts.sum())) * (
        rng.normal(0, 0.2, (3, counts.sum())) + np.array([[1], [0], [1]])
    )
    return ak.unflatten(
        ak.zip({"px": p[0], "py": p[1], "pz": p[2], "E": np.linalg.norm(p, axis=0)}), counts
    )


def _substructure():
    parts = _random_constituents(2000)

    def with_fastjet():
        sequence = fastjet.ClusterSequence(parts, fastjet.JetDefinition(fastjet.kt_algorithm, 10.0))
        sequence.njettiness(axes_definition="WTA_KT_Axes", njets=[1, 2], R0=1.0)
        sequence.exclusive_jets(2)
        # C2 follows from D2's ingredients, so the peer is charged for one of them only.
        return sequence.exclusive_jets_energy_correlator(njets=1, func="d2", beta=1)

    np.testing.assert_allclose(js.substructure(parts).d2, with_fastjet(), rtol=1e-8)
    ours, theirs = (len(parts) / seconds(f) for f in (lambda: js.substructure(parts), with_fastjet))
    return versus(
        "All ten variables, 45 constituents",
        "jets",
        ours,
        "FastJet, for τ21, D2 and the kt split",
        theirs,
    )


def _constituents(size=50_000):
    """The peer takes our inputs, and runs the same network. It applies no flat map."""
    flat, parts = js.taggers.load("flat"), as_constituents(vector.Array(_random_constituents(size)))
    table, network = {**inputs.jet_table(size), "constituents": parts}, flat.base
    columns = columns_of(table, flat.inputs)
    jet_x = torch.tensor(np.stack(network.network_inputs.of_jets(columns), axis=1))
    module = peers.UnpaddedDipz(DeepSets(network.constituent_layers, [], network.layers))

    @torch.inference_mode()
    def with_torch(batch):
        x, offsets = network.network_inputs.of_constituents(columns, slice(batch))
        owner = torch.repeat_interleave(torch.from_numpy(np.diff(offsets)))
        return module(jet_x[:batch], torch.from_numpy(x.T), owner)[:, 0]

    np.testing.assert_allclose(with_torch(99), network.logit(columns)[:99], atol=1e-3)
    ours = size / seconds(lambda: flat.predict(table))
    theirs = best_rate(lambda batch: functools.partial(with_torch, batch), (256, 1024, 4096))
    return versus("`flat`, `predict`, 45 constituents", "jets", ours, "unpadded PyTorch", theirs)
