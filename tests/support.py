"""Inputs and comparisons that several test files share."""

import functools
from itertools import pairwise

import awkward as ak
import numpy as np
import uproot
from click.testing import CliRunner

import jetsieve as js
from jetsieve.cli import main
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.dense import Layer

TTBAR = str(js.sample("ttbar"))
BOOSTED = {name: [str(js.sample(name))] for name in ("w", "qcd")}
run = functools.partial(js.run, progress=False)


def cli(*arguments):
    return CliRunner().invoke(main, [str(x) for x in arguments], catch_exceptions=False)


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
    with uproot.recreate(path) as file:
        types = {key: array.type.content for key, array in arrays.items()}
        file.mktree(name, types, counter_name=lambda key: "n" + key.split("_")[0]).extend(arrays)
        if runs:
            file.mktree("Runs", {key: np.array([value]) for key, value in runs.items()})
    return str(path)


def assert_same_histograms(first, second, rtol=1e-12):
    first, second = (getattr(x, "histograms", x) for x in (first, second))
    assert first.keys() == second.keys()
    for name in first:
        a, b = (x[name].view(flow=True) for x in (first, second))
        for field in ("value", "variance"):
            sums = (x[field].sum(axis=0) for x in (a, b))
            np.testing.assert_allclose(*sums, rtol=rtol, atol=1e-9, err_msg=name)


def random_network(rng, track, jet, head):
    """A network from lists of widths, inputs included. The head's inputs are worked out."""

    def stack(widths):
        return [
            Layer(rng.normal(0, (2 / i) ** 0.5, (o, i)), rng.normal(0, 0.1, o), True)
            for i, o in pairwise(widths)
        ]

    *hidden, last = stack([jet[-1] + track[-1], *head])
    return DeepSets(stack(track), stack(jet), [*hidden, last._replace(relu=False)])
