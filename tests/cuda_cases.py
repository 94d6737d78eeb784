"""Every CUDA kernel on small inputs. `move` puts an array where the kernel is to run.

As a script, this runs them in numba's simulator, which must be chosen before numba is imported.
"""

import sys
import types

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.binning import most_equal
from jetsieve.kernels.interpolation import along_rows, logistic_of_table
from jetsieve.kernels.jagged import offsets_from
from jetsieve.kernels.llr import log_odds
from jetsieve.kernels.mlpl import best_groups
from jetsieve.kernels.neighbours import Neighbours
from jetsieve.kernels.score_bins import score_bin
from jetsieve.kernels.sparse_histogram import SparseHistogram
from jetsieve.kernels.substructure import substructure
from jetsieve.kernels.tracks import baselines, find_seeds, keep_highest
from support import random_network


def _lists(rng, counts):
    offsets = offsets_from(np.array(counts))
    z = np.repeat(rng.normal(0, 30, len(counts)), counts) + rng.standard_cauchy(offsets[-1]) / 5
    return offsets, z.astype("f4"), *np.exp(rng.normal(-1, 1, (2, offsets[-1]))).astype("f4")


def mlpl(move, rng, scale):
    offsets, z, sigma, _ = _lists(rng, [0, 3, 40, *rng.poisson(8, 20 * scale)])
    # Evenly spaced and equal, these defeat the search and take the sweep.
    hard = np.array([0, 30]), np.arange(30, dtype="f4"), np.ones(30, "f4")
    arrays = list(map(move, (offsets, z, sigma)))
    return [
        *best_groups(*arrays, 4, None),
        *best_groups(*arrays, 3, 5),
        best_groups(*map(move, hard), 10, None)[0],
    ]


def llr(move, rng, scale):
    offsets, z, sigma, _ = _lists(rng, [0, 3, 26, *rng.poisson(6, 3 * scale)])
    parts = np.stack([0 * z + 0.8, 0 * z + 0.2]), np.stack([z, -z]), np.stack([sigma, 9 * sigma])
    return [log_odds(move(offsets), *map(move, parts), 4, None, 0, 38, 0.02, 1)]


def tracks(move, rng, scale):
    offsets, z, error, pt = map(move, _lists(rng, [0, 50, *rng.poisson(9, 10 * scale)]))
    kept, equal = keep_highest(offsets, pt, z, 8), most_equal(offsets, z.round())
    return [*baselines(offsets, z, error, pt), find_seeds(offsets, z, error, pt), kept, equal]


def jet_shapes(move, rng, scale):
    offsets = offsets_from(np.array([0, 2, *(3 + rng.poisson(10, 4 * scale))]))
    p = np.exp(rng.normal(2, 1, offsets[-1])) * (
        rng.normal(0, 0.2, (3, offsets[-1])) + np.array([[1], [0], [1]])
    )
    return list(substructure(*map(move, (offsets, *p, np.linalg.norm(p, axis=0)))).values())


def tagger_maps(move, rng, scale):
    points = tuple(map(move, rng.uniform(-1, 2, (3, 40 * scale))))
    nodes = tuple(move(np.sort(rng.uniform(size=size))) for size in (5, 2, 4))
    logits, rows = (move(rng.normal(size=shape).astype("f4")) for shape in ((5, 2, 4), (2, 3)))
    return [
        logistic_of_table(points, nodes, logits),
        along_rows(rows, points[0], 2 * points[1]),
        *Neighbours.of(rng.uniform(size=(12, 3)), 3).regress(*points[:2]),
    ]


def histogram(move, rng, scale):
    score = move(rng.choice([-3, -1, 0, 0.25, 0.7, 1, 1.5, *rng.normal(size=20)], 60 * scale))
    index, sparse = score_bin(score, 2), SparseHistogram((3, 2, 2100), 2, device.module_of(score))
    # The second fill makes the table grow.
    for size in (10 * scale, 60 * scale):
        weights, where = move(rng.normal(size=(size, 2))), move(rng.random(size) < 0.8)
        sparse.fill([move(rng.integers(3, size=size)), 1, index[:size]], weights, where)
    bins, sums = sparse.contents()
    return [index, move(np.sort(bins)), move(sums[np.argsort(bins)])]


def _deep_sets(move, rng, counts, track, jet, head):
    offsets = offsets_from(np.array(counts))
    x = (rng.normal(size=s).astype("f4") for s in ((jet[0], len(counts)), (track[0], offsets[-1])))
    return [random_network(rng, track, jet, head)(*map(move, (*x, offsets)))]


def deep_sets(move, rng, scale):
    return _deep_sets(
        move, rng, [0, 270, *rng.poisson(0.5, 130 * scale)], [3, 4, 3], [2, 5], [6, 2]
    )


def deep_sets_without_jet_layers(move, rng, scale):
    return _deep_sets(move, rng, rng.poisson(2, 9 * scale), [2, 18], [3], [2])


CASES = {
    case.__name__: case
    for case in (
        mlpl,
        llr,
        tracks,
        jet_shapes,
        tagger_maps,
        histogram,
        deep_sets,
        deep_sets_without_jet_layers,
    )
}


def evaluate(name, move=np.asarray, scale=1):
    return CASES[name](move, np.random.default_rng(0), scale)


def pretend_arrays_are_on_a_card(set_attribute=setattr):
    set_attribute(device, "on_cuda", lambda array: True)
    set_attribute(device, "to_host", np.asarray)
    # NumPy stands in for CuPy, also in modules that have imported `module_of` by name.
    set_attribute(device, "importlib", types.SimpleNamespace(import_module=lambda name: np))


if __name__ == "__main__":
    from jetsieve.kernels import deep_sets_cuda

    # The simulator has no notion of alignment, and refuses to be told one.
    deep_sets_cuda._ALIGNMENT = None
    pretend_arrays_are_on_a_card()
    for name in CASES:
        np.savez(f"{sys.argv[1]}/{name}.npz", *evaluate(name))
