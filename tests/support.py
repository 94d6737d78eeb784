"""Inputs and comparisons that several test files share."""

import functools
from itertools import pairwise, product

import awkward as ak
import numpy as np
import pandas as pd
import uproot
from click.testing import CliRunner
from coffea import processor as coffea
from coffea.nanoevents import BaseSchema
from scipy.special import expit

import jetsieve as js
from jetsieve.cli import main
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.layers import Layer

TTBAR = str(js.sample("ttbar"))
BOOSTED = {name: [str(js.sample(name))] for name in ("w", "qcd")}
run = functools.partial(js.run, progress=False)


def cli(*arguments):
    return CliRunner().invoke(main, [str(x) for x in arguments], catch_exceptions=False)


def stock_run(processor, fileset, schema=BaseSchema, chunk_size=100_000, **options):
    executor = coffea.IterativeExecutor(status=False)
    runner = coffea.Runner(
        executor, schema=schema, chunksize=chunk_size, metadata_cache={}, **options
    )
    return runner(fileset, processor, treename="Events")


def quick_pileup(**settings):
    return js.PileupProcessor("paper", mlpl=["4,all"], llr=[], device="cpu", **settings)


def own_score(**settings):
    """The decorrelation job on the column `score` alone."""
    return js.DecorrelationProcessor({}, scores={"score": "high"}, device="cpu", **settings)


def toy_jets(size=2000, seed=0, signal=0.3, separation=3.3):
    """Labelled jets within the default ranges. Their score knows nothing of mass or pT."""
    rng = np.random.default_rng(seed)
    label = (rng.random(size) < signal).astype(int)
    columns = {
        # All are in one bin of pT, so a study does not reweight the signal.
        "pt": rng.uniform(401, 402, size),
        "mass": 50 + 250 * rng.beta(1, 2.5, size),
        "label": label,
        "score": expit(rng.normal(separation * label - 2, 1)),
    }
    return pd.DataFrame(columns)


def write_table(path, jets):
    path.parent.mkdir(parents=True, exist_ok=True)
    jets.to_parquet(path, index=False)
    return str(path)


@functools.cache
def _branches(path):
    with uproot.open(path) as file:
        arrays = file["Events"].arrays(how=dict)
    return {name: array for name, array in arrays.items() if not name.startswith("n")}


def branches(start=0, stop=300, path=TTBAR):
    """Some events of a shipped sample, as a dict that a test may change."""
    return {name: array[start:stop] for name, array in _branches(path).items()}


def write_tree(path, arrays, name="Events", runs=None):
    """Write a TTree, with one counter for each NanoAOD collection."""
    arrays = {key: ak.to_packed(ak.Array(array)) for key, array in arrays.items()}
    grouped = {}
    for key, array in arrays.items():
        collection, _, field = key.partition("_")
        if field and isinstance(array.type.content, ak.types.ListType):
            grouped.setdefault(collection, {})[field] = array
        else:
            grouped[key] = array
    arrays = {key: ak.zip(x) if isinstance(x, dict) else x for key, x in grouped.items()}
    with uproot.recreate(path) as file:
        file.mktree(name, {key: x.type.content for key, x in arrays.items()}).extend(arrays)
        if runs:
            file.mktree("Runs", {key: np.array([value]) for key, value in runs.items()})
    return str(path)


def assert_same_histograms(first, second, rtol=1e-12, only=None):
    """Compare results, or a Runner's histograms: each dataset by itself, in the finest bins."""
    (names, one), (other_names, other) = (filled_bins(x, only) for x in (first, second))
    assert names == other_names
    assert one.keys() == other.keys()
    for key, filled in one.items():
        np.testing.assert_array_equal(filled.bins, other[key].bins, err_msg=str(key))
        np.testing.assert_allclose(filled.sums, other[key].sums, rtol, 1e-9, err_msg=str(key))


def filled_bins(result, only=None):
    if isinstance(result, js.Result):
        store, scales = result.sums, result.scales
    else:
        store, scales = result, dict.fromkeys(result.datasets, 1.0)
    found = {}
    for name in only or result.binnings:
        for dataset, block in product(scales, result.binnings[name].blocks):
            filled = store.read(dataset, name, block)
            if filled is not None and len(filled.bins):
                order = np.argsort(filled.bins)
                found[dataset, name, block] = type(filled)(*(x[order] for x in filled)).scaled(
                    scales[dataset]
                )
    return set(only or result.binnings), found


def random_network(rng, track, jet, head):
    """A network from lists of widths, inputs included. The head's inputs are worked out."""

    def stack(widths):
        return [
            Layer(rng.normal(0, (2 / i) ** 0.5, (o, i)), rng.normal(0, 0.1, o), True)
            for i, o in pairwise(widths)
        ]

    *hidden, last = stack([jet[-1] + track[-1], *head])
    return DeepSets(stack(track), stack(jet), [*hidden, last._replace(relu=False)])
