"""DIPz in PyTorch, on unpadded tracks, and its loss."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.layers import Layer
from jetsieve.models.dipz.output import WIDTHS, Output, decode
from jetsieve.models.dipz.settings import Architecture
from jetsieve.models.torch_layers import to_layers, to_module

_ONE_SIGMA = math.erf(math.sqrt(0.5))
_TYPICAL_TRACKS = 10


class DipzModule(nn.Module):
    def __init__(self, network: DeepSets) -> None:
        super().__init__()
        self.track = to_module(network.track)
        self.jet = to_module(network.jet)
        self.head = to_module(network.head)

    def forward(self, jet_x: Tensor, track_x: Tensor, owner: Tensor) -> Tensor:
        """Map (jets, features), (tracks, features) and each track's jet to (jets, outputs)."""
        latent = self.track(track_x)
        pooled = latent.new_zeros(len(jet_x), latent.shape[1]).index_add_(0, owner, latent)
        raw: Tensor = self.head(torch.cat([self.jet(jet_x), pooled], dim=1))
        return raw

    def network(self) -> DeepSets:
        return DeepSets(to_layers(self.track), to_layers(self.jet), to_layers(self.head))


def initial_network(architecture: Architecture, rng: np.random.Generator) -> DeepSets:
    """Random weights for standardised inputs."""

    def stack(widths: Sequence[int]) -> list[Layer]:
        layers = []
        for depth, (inputs, outputs) in enumerate(pairwise(widths)):
            weight = rng.normal(0, math.sqrt(2 / inputs), (outputs, inputs))
            if depth and inputs == outputs:
                # Twelve narrow random layers lose the signal. Near the identity they pass it on.
                weight = np.eye(outputs) + 0.1 * weight
            layers.append(Layer(weight, np.zeros(outputs), True))
        return layers

    track = [len(architecture.inputs.track), *architecture.track_layers]
    jet = [len(architecture.inputs.jet), *architecture.jet_layers]
    head = stack([jet[-1] + track[-1], *architecture.head_layers, WIDTHS[architecture.output]])
    head[0].weight[:, jet[-1] :] /= _TYPICAL_TRACKS
    head[-1] = Layer(0.1 * head[-1].weight, head[-1].bias, False)
    if architecture.output == "mixture":
        # The best seed's second Gaussian starts out as its tail.
        head[-1].bias[5] = 1.0
    return DeepSets(stack(track), stack(jet), head)


def loss(
    output: Output, raw: Tensor, seeds: Tensor, true_z: Tensor, weight: Tensor | float = 1.0
) -> Tensor:
    """The mean negative log-likelihood of `true_z` (mm) under the (outputs, jets) `raw`."""
    density = decode(output, raw.unbind(), seeds, torch)
    weights, means, widths = (torch.stack(list(part)) for part in density[2:])
    log_density = (weights / widths).log() - 0.5 * ((true_z - means) / widths) ** 2
    total = 0.5 * math.log(math.tau) - log_density.logsumexp(dim=0)
    if output == "mixture":
        # The pinball loss is lowest where σ is the 68% quantile of the error.
        excess = ((true_z - density.z).abs().detach() + 1e-6).log() - density.sigma.log()
        total = total + torch.maximum(_ONE_SIGMA * excess, (_ONE_SIGMA - 1) * excess)
    return (weight * total).mean()
