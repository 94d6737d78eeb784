"""The association: what it adds to the default job, and its time for one event alone."""

import functools
import tempfile
import time

import awkward as ak
import numpy as np

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import rounded, seconds, versus
from benchmarks.pileup_job import run
from jetsieve.kernels.association import event_scores
from jetsieve.kernels.device import CPU
from jetsieve.models.association.model import load_association
from jetsieve.models.prediction import checked_jets


def _latency(work, calls):
    calls[0]()
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(1e6 * (time.perf_counter() - start))
    median, tail = np.percentile(times, [50, 99])
    return [f"{work}: median, 99th percentile", f"{rounded(median)}, {rounded(tail)} µs"]


def rows(events=200_000):
    with tempfile.TemporaryDirectory() as folder:
        path = inputs.event_file(f"{folder}/events.root", events)
        with_it, without = (
            events / seconds(functools.partial(run, js.PileupProcessor(association=x), path), 5)
            for x in (None, ())
        )
    yield versus("The default job", "events", with_it, "the same without it and RpT", without)

    jets = js.read(inputs.TTBAR).jets
    many, model = ak.to_packed(jets[np.arange(events) % len(jets)]), js.load_model()
    ours = events / seconds(functools.partial(js.associate, many))
    llr = events / seconds(lambda: js.llr(model.predict(many)))
    yield versus("`js.associate`, top pairs", "events", ours, "our DIPz and LLR", llr)

    network, single = load_association(), [ak.to_packed(jets[k : k + 1]) for k in range(1000)]

    def kernels(flat, tracks):
        event_scores(flat.offsets, network.apply(flat, tracks).odds, flat["pt"], 4, None)

    yield _latency(
        "One event, `js.associate`", [functools.partial(js.associate, x) for x in single]
    )
    ready = [checked_jets(network, x, CPU)[1:3] for x in single]
    yield _latency("One event, its kernels", [functools.partial(kernels, *x) for x in ready])
