"""The kernels on a GPU. Times include each call's launch, and end when the GPU is idle."""

import functools
import math

import awkward as ak
import cupy
import numpy as np
import torch

import jetsieve as js
from benchmarks import inputs, peers
from benchmarks.dipz import flops, kernel_inputs, rate_of
from benchmarks.harness import best_rate, rounded, seconds, versus
from jetsieve.kernels.device import get_device


def finished(function, *arguments):
    def call():
        function(*arguments)
        cupy.cuda.runtime.deviceSynchronize()

    return call


def rows():
    yield [f"GPU: {torch.cuda.get_device_name()}"]
    yield from _dipz()
    yield from _discriminants()


def _dipz():
    paper, count = js.load_model("paper"), 4_000_000
    jets = inputs.jets(count)
    on_gpu = ak.to_backend(jets, "cuda")
    x = [get_device("cuda").put(cupy.asarray(array)) for array in kernel_inputs(paper, jets)]
    kernel = count / seconds(finished(paper.network, *x), 0.3)
    square = torch.randn(8192, 8192, device="cuda")
    sgemm = 2 * 8192**3 / seconds(finished(torch.matmul, square, square), 0.3)
    limit = sgemm / flops(paper.network, 1, x[1].shape[1] / count)
    yield versus(
        "`paper`, the fused kernel",
        "jets",
        kernel,
        f"the GPU's SGEMM, {rounded(sgemm / 1e12)} TFLOP/s",
        limit,
    )

    ours = count / seconds(finished(paper.predict, on_gpu), 0.3)
    batches = (65_536, 262_144, 1_048_576)
    some = jets[: 2 * max(batches) // 8]
    tensors = [x.cuda() for x in peers.paper_inputs(ak.flatten(some))]
    module = peers.UnpaddedDipz(paper.network).cuda()
    expected = ak.flatten(paper.predict(some, "cuda").z).to_numpy()
    for name, peer in (("eager", module), ("compiled", torch.compile(module, dynamic=True))):
        found = peers.in_batches(peer, *tensors, max(batches))
        np.testing.assert_allclose(found[:, 0].cpu().numpy(), expected, atol=2e-3)
        theirs = rate_of(peer, tensors, batches, finished, 0.1)
        for work, rate in (("the fused kernel", kernel), ("`predict`, data on the GPU", ours)):
            yield versus(f"`paper`, {work}", "jets", rate, f"unpadded PyTorch, {name}", theirs)
    default = js.load_model()
    yield versus(
        "`default`, `predict`, data on the GPU",
        "jets",
        count / seconds(finished(default.predict, on_gpu), 0.3),
        "our `paper`",
        ours,
    )

    host = np.ones(math.prod(x[1].shape), "f4")
    pinned = torch.ones(len(host), pin_memory=True)
    needed = 4 * (len(host) + math.prod(x[0].shape) + 2 * count) / count
    ours = count / seconds(finished(paper.predict, jets, "cuda"), 0.5)
    for kind, copy in (
        ("pageable", finished(cupy.asarray, host)),
        ("pinned", finished(pinned.cuda)),
    ):
        speed = host.nbytes / seconds(copy, 0.3)
        yield versus(
            "`paper`, `predict`, host arrays in and out",
            "jets",
            ours,
            f"the copy alone, {kind}, {rounded(speed / 1e9)} GB/s",
            speed / needed,
        )


def _discriminants():
    z, sigma = inputs.predictions(10_000_000, 8)
    on_gpu = [ak.to_backend(x, "cuda") for x in (z, sigma)]
    ours = len(z) / seconds(finished(js.mlpl, *on_gpu), 0.3)
    # The peer gets events sorted by their number of jets, so that it pads nothing.
    counts, total = ak.num(z[:500_000]).to_numpy(), 0
    for size in np.unique(counts[counts >= 4]):
        some_z, some_sigma = (
            cupy.asarray(x[:500_000][counts == size].to_numpy()) for x in (z, sigma)
        )
        arguments = cupy, some_z, some_sigma**-2, -cupy.log(some_sigma)
        found = peers.mlpl_4_over_padded_groups(*arguments)
        cupy.testing.assert_allclose(found, js.mlpl(some_z, some_sigma).value, rtol=1e-3, atol=0.05)
        total += seconds(finished(peers.mlpl_4_over_padded_groups, *arguments), 0.02)
    yield versus(
        "MLPL(4, all), 8 jets, data on the GPU",
        "events",
        ours,
        "CuPy over all groups",
        len(counts) / total,
    )
    by_awkward = functools.partial(peers.mlpl_by_combinations, n=4)
    theirs = best_rate(
        lambda size: finished(by_awkward, *(x[:size] for x in on_gpu)), (30_000, 300_000), 0.1
    )
    yield versus("The same", "events", ours, "`ak.combinations` on the GPU", theirs)
    yield versus(
        "LLR(4, all), the same events",
        "events",
        len(z) / seconds(finished(functools.partial(js.llr, *on_gpu)), 0.3),
    )
