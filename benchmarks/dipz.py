"""DIPz: the kernel, `predict`, and training. The peers are given their inputs ready padded."""

import functools
import tempfile
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
import onnxruntime
import torch

import jetsieve as js
from benchmarks import inputs, peers
from benchmarks.harness import best_rate, rounded, seconds, versus
from jetsieve.kernels.jagged import Lists
from jetsieve.models.dipz import training
from jetsieve.models.dipz.module import DipzModule, loss
from jetsieve.models.dipz.spill import Spill
from jetsieve.models.prediction import flatten_jets

BATCHES = (64, 128, 256, 512, 1024, 4096)


def kernel_inputs(model, jets):
    flat, tracks = flatten_jets(jets, model.inputs.track_fields)
    return model.inputs.features(flat.columns, model.inputs.select(tracks)[0])[:3]


def flops(network, jets, tracks):
    weights = [
        sum(layer.weight.size for layer in stack)
        for stack in (network.track, [*network.jet, *network.head])
    ]
    return 2 * (tracks * weights[0] + jets * weights[1])


def onnx_session(module, example, folder):
    names = ["jet", "track", "mask"]
    with warnings.catch_warnings(action="ignore"):
        axes = {name: {0: "jets"} for name in names}
        torch.onnx.export(
            module, example, folder / "m.onnx", input_names=names, dynamic_axes=axes, dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "m.onnx", options)
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def rows():
    paper, count = js.load_model("paper"), 200_000
    jets = inputs.jets(count)
    padded = peers.padded_paper_inputs(ak.flatten(jets)[: max(BATCHES)])
    tensors, module = tuple(map(torch.tensor, padded)), peers.PaddedDipz(paper.network)
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        session = onnx_session(module, tuple(x[:2] for x in tensors), Path(folder))
        expected = ak.flatten(paper.predict(jets, "cpu").z)[: max(BATCHES)].to_numpy()
        for found in (module(*tensors).numpy(), session(*padded)):
            np.testing.assert_allclose(found[:, 0], expected, atol=2e-3)
        rates = {
            "padded PyTorch": best_rate(
                lambda n: functools.partial(module, *(x[:n] for x in tensors)), BATCHES
            ),
            "padded ONNX Runtime": best_rate(
                lambda n: functools.partial(session, *(x[:n] for x in padded)), BATCHES
            ),
        }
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
    with torch.inference_mode():
        whole = seconds(
            lambda: module(*map(torch.tensor, peers.padded_paper_inputs(ak.flatten(few)))), 0.3
        )
    yield versus(
        "`paper`, a call on 96 jets",
        "jets",
        96 / seconds(lambda: paper.predict(few, "cpu"), 0.3),
        "padding and PyTorch",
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
    """An epoch of ours, with its shuffling, against bare steps on padded tensors."""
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
    padded, true_z = peers.PaddedDipz(model.network), torch.tensor(columns["true_z"])
    adam = torch.optim.Adam(padded.parameters(), 1e-9, fused=True)

    def step(size):
        return lambda: training.step(
            adam, loss("gaussian", padded(*(x[:size] for x in tensors)).T, None, true_z[:size])
        )

    return versus(
        "`paper`, training", "jets", ours, "a padded PyTorch loop", best_rate(step, BATCHES[2:])
    )
