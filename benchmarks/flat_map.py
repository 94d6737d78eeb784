"""The flat map against the usual smoothed one: true non-closure on toys, and speed and memory."""

import concurrent.futures
import functools
import itertools
import multiprocessing
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

import jetsieve as js
from benchmarks.harness import peak_megabytes, seconds, versus, versus_time
from benchmarks.map_toys import TOYS, Toy, kinematics
from jetsieve.kernels.arrays import Floats

EFFICIENCIES = np.array([0.26, 0.05, 0.005])
_BINNINGS = ((10, 5), (15, 8), (25, 12), (40, 20), (70, 30))
_FILTERS = (0.5, 1, 2)


def jets_of(toy: Toy, count: int, seed: int) -> dict[str, Floats]:
    rng = np.random.default_rng(seed)
    mass, pt = kinematics(rng, count)
    return {"score": toy.draw(rng, mass, pt), "mass": mass, "pt": pt}


def non_closure(toy: Toy, cuts: Floats, mass: Floats, pt: Floats, targets: Floats) -> Floats:
    """Return the RMS over jets of the true efficiency's relative deviation, for (jets, cuts)."""
    true = toy.above(cuts, mass[:, None], pt[:, None])
    return np.sqrt(np.mean((true / targets - 1) ** 2, axis=0))


def cuts_of(flat: js.taggers.Flat, mass: Floats, pt: Floats, targets: Floats) -> Floats:
    """Return the (jets, targets) scores at which `predict` reaches each cut, by bisection."""
    place = {"mass": mass.repeat(len(targets)), "pt": pt.repeat(len(targets))}
    low, high = (np.full(len(place["pt"]), x) for x in flat.table.thresholds[[0, -1]])
    for _ in range(50):
        middle = (low + high) / 2
        passes = flat.predict(place | {"score": middle}) > np.tile(1 - targets, len(mass))
        low, high = np.where(passes, low, middle), np.where(passes, middle, high)
    return low.reshape(len(mass), -1)


def usual_cuts(jets: dict[str, Floats], mass: Floats, pt: Floats) -> Iterator[Floats]:
    """Yield the (jets, cuts) of quantiles in cells of ρ and ln pT, under each Gaussian filter."""
    rho = 2 * np.log(jets["mass"] / jets["pt"])
    for shape in _BINNINGS:
        edges = (
            np.linspace(rho.min(), rho.max(), shape[0] + 1),
            np.geomspace(450, 2000, shape[1] + 1),
        )

        def cell(rho: Floats, pt: Floats, edges: tuple = edges, shape: tuple = shape) -> Floats:
            return np.digitize(rho, edges[0][1:-1]) * shape[1] + np.digitize(pt, edges[1][1:-1])

        own = cell(rho, jets["pt"])
        counts = np.bincount(own, minlength=shape[0] * shape[1])
        groups = np.split(jets["score"][np.argsort(own)], np.cumsum(counts)[:-1])
        quantiles = [np.quantile(x, 1 - EFFICIENCIES) if len(x) else np.zeros(3) for x in groups]
        # Empty cells are kept out of the filter, as a careful user would.
        filled = (counts > 0).reshape(*shape, 1).astype(float)
        for width in _FILTERS:
            smooth, weight = (
                gaussian_filter(x, (width, width, 0))
                for x in (np.reshape(quantiles, (*shape, 3)), filled)
            )
            yield (smooth / weight.clip(1e-12)).reshape(-1, 3)[cell(2 * np.log(mass / pt), pt)]


def closure_rows(seeds: range) -> Iterator[list[str]]:
    for (name, toy), count in itertools.product(TOYS.items(), (300_000, 1_500_000)):
        usual, ours = [], []
        for seed in seeds:
            jets = jets_of(toy, count, seed)
            place = kinematics(np.random.default_rng([seed, 1]), 3000)
            usual.append(
                [non_closure(toy, x, *place, EFFICIENCIES) for x in usual_cuts(jets, *place)]
            )
            flat = js.taggers.Flat("score", side="high").fit(jets)
            ours.append(non_closure(toy, cuts_of(flat, *place, EFFICIENCIES), *place, EFFICIENCIES))
        pairs = zip(np.mean(ours, axis=0), np.mean(usual, axis=0).min(axis=0), strict=True)
        columns = zip(*((f"{a:.1%}", f"{b:.1%}", f"{b / a:.1f}×") for a, b in pairs), strict=True)
        own, theirs, ratios = map(", ".join, columns)
        yield [f"Non-closure, {name}, {count:,} jets", own, "the usual map", theirs, ratios]


def _usual_map(jets):
    """One binning alone, as a user who knew the best would take it."""
    rho = 2 * np.log(jets["mass"] / jets["pt"])
    bins = [np.digitize(x, np.linspace(x.min(), x.max(), 20)) for x in (rho, np.log(jets["pt"]))]
    quantiles = pd.Series(jets["score"]).groupby(bins).quantile(1 - EFFICIENCIES)
    return gaussian_filter(quantiles.unstack().fillna(0).to_numpy(), 1)


def _streamed(millions):
    """Return the jets a second, without making them, and this process's peak memory."""
    batch = jets_of(next(iter(TOYS.values())), 1_000_000, 0)
    js.taggers.Flat("score", side="high").fit({name: x[:9999] for name, x in batch.items()})
    batches = (batch | {"score": batch["score"] * (1 - 1e-9 * k)} for k in range(millions))
    time = seconds(lambda: js.taggers.Flat("score", side="high").fit(batches), 0, warm_up=False)
    return 1e6 * millions / time, peak_megabytes()


def rows():
    # The map's settings were chosen on the seeds 0 and 1.
    yield from closure_rows(range(10, 13))
    for count in (10_000, 1_500_000):
        jets = jets_of(next(iter(TOYS.values())), count, 20)
        flat = js.taggers.Flat("score", side="high")
        ours, theirs = (seconds(functools.partial(fit, jets)) for fit in (flat.fit, _usual_map))
        yield versus_time(f"Fitting {count:,} jets", ours, "the usual map, for three cuts", theirs)
    yield versus("`predict`", "jets", count / seconds(functools.partial(flat.predict, jets)))
    for millions in (1, 100):
        context = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, context) as process:
            rate, memory = process.submit(_streamed, millions).result()
        work, speed = versus(f"Fitting a stream of {millions} million jets", "jets", rate)
        yield [f"{work}; peak memory", f"{speed}; {memory:.0f} MB"]
