import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from jetsieve.kernels.dense import DenseStack
from jetsieve.kernels.jagged import offsets_from, parents
from jetsieve.models.dipz.module import DipzModule
from jetsieve.models.torch_layers import to_module
from support import random_network

widths = st.lists(st.integers(1, 70), min_size=1, max_size=4)


@settings(max_examples=40)
@given(
    widths.filter(lambda x: len(x) > 1),
    widths,
    widths,
    st.lists(st.sampled_from([0, 0, 1, 7, 12, 200]), max_size=150),
)
def test_any_network_agrees_with_pytorch(track, jet, head, counts):
    rng = np.random.default_rng(len(counts))
    network, offsets = random_network(rng, track, jet, head), offsets_from(np.array(counts, int))
    jet_x, track_x = (
        rng.normal(size=s).astype("f4") for s in ((jet[0], len(counts)), (track[0], offsets[-1]))
    )
    with torch.no_grad():
        tensors = map(
            torch.tensor, (jet_x.T.astype(float), track_x.T.astype(float), parents(offsets))
        )
        expected = DipzModule(network).double()(*tensors).numpy().T
    tolerance = 2e-5 * (1 + np.abs(expected).max(initial=0))
    np.testing.assert_allclose(network(jet_x, track_x, offsets), expected, atol=tolerance)


def test_dense_layers_agree_with_pytorch_whatever_the_batch():
    rng = np.random.default_rng(0)
    layers = random_network(rng, [1, 5], [5], [64, 33, 1]).head
    x = rng.normal(size=(10, 50_001)).astype("f4")
    expected = to_module(layers)(torch.tensor(x.T)).detach().numpy()[:, 0]
    forward = DenseStack(layers)
    np.testing.assert_allclose(forward(x), expected, atol=1e-5)
    assert (forward(x[:, 77:99].copy()) == forward(x)[77:99]).all()
