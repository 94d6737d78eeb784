"""MLPL and the likelihood ratio, through `js.mlpl` and `js.llr`."""

import functools

import numpy as np

import jetsieve as js
from benchmarks import inputs, peers
from benchmarks.harness import best_rate, rounded, seconds, versus
from jetsieve.kernels.jagged import split, values


def hard_events(jets=256):
    """Inputs on which bounds cut little, so that the search gives up and the sweep does it all."""
    rng, k = np.random.default_rng(0), np.arange(jets)
    for step in (0.03, 0.3, 3):
        for sigma in (
            np.ones(jets),
            np.exp(rng.normal(0, 0.01, jets)),
            np.geomspace(0.3, 3, jets),
            1 + 0.5 * (k % 2),
        ):
            yield step * k, sigma
            yield step * rng.normal(0, jets / 4, jets), sigma
            # Equally good clusters of eleven, none of which holds a whole group.
            yield step * (k // 11) * 11.0, sigma
    # Every pair of these crosses near the top.
    yield np.sqrt(2 * np.log(2 / (sigma := np.linspace(1, 1.9, jets)))) * sigma * (-1) ** k, sigma


def rows():
    for mean, m, batches in (
        (8, 6, (3000, 10_000, 30_000, 100_000)),
        (8, None, (1000, 3000, 10_000)),
        (20, None, (30, 100, 300)),
    ):
        z, sigma = inputs.predictions(300_000, mean)
        ours = len(z) / seconds(lambda z=z, sigma=sigma, m=m: js.mlpl(z, sigma, 4, m))
        work, some = f"MLPL(4, {m or 'all'}), {mean} jets an event", (z[:100], sigma[:100])
        expected = js.mlpl(*some, 4, m).value
        np.testing.assert_allclose(
            peers.mlpl_by_combinations(*some, 4, m), expected, rtol=1e-3, atol=1e-2
        )

        def combinations(size, z=z, sigma=sigma, m=m):
            return functools.partial(peers.mlpl_by_combinations, z[:size], sigma[:size], 4, m)

        yield versus(work, "events", ours, "`ak.combinations`", best_rate(combinations, batches))
        if m is None:
            (offsets, flat_z), (_, flat_sigma) = split(z[:10_000]), split(sigma[:10_000])
            loops = functools.partial(
                peers.mlpl_4_over_all_groups, offsets, values(flat_z), values(flat_sigma)
            )
            np.testing.assert_allclose(loops()[:100], expected, rtol=1e-6, atol=1e-6)
            yield versus(work, "events", ours, "numba over all groups", 10_000 / seconds(loops))

    z, sigma = inputs.predictions(100, 8)
    small = (
        seconds(lambda: js.mlpl(z, sigma), 0.2),
        seconds(lambda: peers.mlpl_by_combinations(z, sigma, 4), 0.2),
    )
    yield versus(
        "MLPL(4, all), a call on 100 events",
        "events",
        100 / small[0],
        "`ak.combinations`",
        100 / small[1],
    )
    times = [seconds(lambda z=z, s=s: js.mlpl(z[None], s[None], 12), 0) for z, s in hard_events()]
    yield [
        f"MLPL(12, all), 256 jets, worst of {len(times)} hard inputs",
        f"{rounded(1e3 * max(times))} ms",
    ]

    jets = js.read(inputs.TTBAR).jets[np.arange(30_000) % 1500]
    for name in ("default", "paper"):
        model = js.load_model(name)
        prediction = model.predict(jets, "cpu")
        ours, dipz = (
            len(jets) / seconds(f)
            for f in (
                functools.partial(js.llr, prediction),
                functools.partial(model.predict, jets, "cpu"),
            )
        )
        yield versus(
            f"LLR(4, all), top pairs, `{name}`", "events", ours, "our DIPz on the same events", dipz
        )
