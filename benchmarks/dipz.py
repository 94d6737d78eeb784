"""DIPz: the kernel, `predict`, and training. The peers are given their inputs ready made."""

import functools
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import torch

import jetsieve as js
from benchmarks import inputs, peers
from benchmarks.harness import rounded, seconds, versus
from jetsieve.kernels.jagged import Lists
from jetsieve.models.dipz import training
from jetsieve.models.dipz.module import DipzModule, loss
from jetsieve.models.dipz.spill import Spill
from jetsieve.models.prediction import flatten_jets

BATCHES = (128, 256, 512, 1024, 4096)


def kernel_inputs(model, jets):
    flat, tracks = flatten_jets(jets, model.inputs.track_fields)
    selected, _ = model.inputs.select(tracks, flat["eta"])
    return model.inputs.features(flat.columns, selected)[:3]


def flops(network, jets, tracks):
    weights = [
        sum(layer.weight.size for layer in stack)
        for stack in (network.track, [*network.jet, *network.head])
    ]
    return 2 * (tracks * weights[0] + jets * weights[1])


def rate_of(module, tensors, sizes, timed=lambda call: call, budget=0.4):
    """A peer's jets a second at its best batch size, on batches that are cut beforehand."""

    @torch.inference_mode()
    def apply(batches):
        for batch in batches:
            module(*batch)

    calls = (functools.partial(apply, list(peers.batches(*tensors, size))) for size in sizes)
    return len(tensors[0]) / min(seconds(timed(call), budget) for call in calls)


def rows():
    paper, count = js.load_model("paper"), 200_000
    jets = inputs.jets(count)
    tensors = peers.paper_inputs(ak.flatten(jets)[: 4 * max(BATCHES)])
    module = peers.UnpaddedDipz(paper.network)
    expected = ak.flatten(paper.predict(jets, "cpu").z)[: len(tensors[0])].to_numpy()
    rates = {}
    for name, peer in (
        ("unpadded PyTorch", module),
        ("the same, compiled", torch.compile(module, dynamic=True)),
    ):
        found = peers.in_batches(peer, *tensors, max(BATCHES))
        np.testing.assert_allclose(found[:, 0], expected, atol=2e-3)
        rates[name] = rate_of(peer, tensors, BATCHES)
    with torch.inference_mode():
        square = torch.randn(1536, 1536)
        sgemm = (
            2
            * 1536**3
            / min(
                seconds(lambda: square @ square),
                seconds(lambda: square.numpy() @ square.numpy().T.copy()),
            )
        )

    ours = count / seconds(lambda: paper.predict(jets, "cpu"))
    for peer, rate in rates.items():
        yield versus("`paper`, `predict`, 12 tracks a jet", "jets", ours, peer, rate)
    x = kernel_inputs(paper, jets)
    kernel = count / seconds(lambda: paper.network(*x))
    limit = sgemm / flops(paper.network, 1, x[2][-1] / count)
    yield versus(
        "`paper`, the kernel alone",
        "jets",
        kernel,
        f"the core's SGEMM, {rounded(sgemm / 1e9)} GFLOP/s",
        limit,
    )
    few = jets[:12]
    whole = seconds(lambda: peers.in_batches(module, *peers.paper_inputs(ak.flatten(few)), 96), 0.3)
    yield versus(
        "`paper`, a call on 96 jets",
        "jets",
        96 / seconds(lambda: paper.predict(few, "cpu"), 0.3),
        "Awkward and PyTorch",
        96 / whole,
    )
    default = js.load_model()
    yield versus(
        "`default`, `predict`",
        "jets",
        count / seconds(lambda: default.predict(jets, "cpu")),
        "our `paper`",
        ours,
    )
    yield _training(paper, jets[:4000], tensors)


def _training(model, jets, tensors):
    """An epoch of ours, with its shuffling, against bare steps on one batch of the same size."""
    flat, tracks = flatten_jets(jets, model.inputs.track_fields)
    columns = {**flat.columns, "true_z": ak.flatten(model.predict(jets, "cpu").z).to_numpy()}
    with tempfile.TemporaryDirectory() as folder:
        sample = Spill(
            [(columns, Lists(tracks.offsets, tracks.columns))], model.inputs, Path(folder, "spill")
        )
        units = training.Units.of(sample, "gaussian")
        module = DipzModule(units.inverse().fold(model.network))
        evaluate = training.batch_loss(module, "gaussian", units, torch.device("cpu"))
        optimiser = torch.optim.Adam(module.parameters(), 1e-6, fused=True)

        def epoch():
            for batch in sample.batches(1024, 10**6, np.random.default_rng(0)):
                training.step(optimiser, evaluate(batch))

        ours = sample.rows / seconds(epoch)
    peer, true_z = peers.UnpaddedDipz(model.network), torch.tensor(columns["true_z"])
    adam = torch.optim.Adam(peer.parameters(), 1e-9, fused=True)
    batch = next(peers.batches(*tensors, 1024))
    step = seconds(
        lambda: training.step(adam, loss("gaussian", peer(*batch).T, None, true_z[:1024]))
    )
    return versus("`paper`, training", "jets", ours, "bare unpadded PyTorch steps", 1024 / step)
