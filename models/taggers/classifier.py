"""The taggers' network in PyTorch, holding the jets that it is trained on."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from jetsieve.kernels.arrays import Integers
from jetsieve.kernels.jagged import offsets_from, parents, take_lists
from jetsieve.kernels.layers import Layer
from jetsieve.models import affine
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.neural_inputs import BLOCK_JETS, NetworkInputs
from jetsieve.models.taggers.table import Columns
from jetsieve.models.torch_layers import to_layers


class Classifier(nn.Module):
    """Maps rows of the training jets to their logits."""

    def __init__(self, inputs: NetworkInputs, columns: Columns, device: torch.device) -> None:
        super().__init__()
        x = torch.tensor(np.stack(inputs.of_jets(columns), axis=1), device=device)
        # Batch norm's ε would hide an input that is small throughout, as angularity is.
        self.scale = 1 / x.std(dim=0).clamp(min=1e-12)
        self.x = x * self.scale
        self.sums = _Sums(inputs, columns, device) if inputs.has_constituents else None
        widths = [x.shape[1] + (self.sums.width if self.sums else 0), *inputs.settings.layers]
        self.head = nn.Sequential()
        for before, after in pairwise(widths):
            self.head.extend([nn.BatchNorm1d(before), nn.Linear(before, after), nn.ReLU()])
        self.head.append(nn.Linear(widths[-1], 1))
        self.to(device)

    def forward(self, rows: Tensor) -> Tensor:
        x = torch.cat([self.x[rows], self.sums(rows)], dim=1) if self.sums else self.x[rows]
        logit: Tensor = self.head(x)[:, 0]
        return logit

    def stacks(self) -> dict[str, list[Layer]]:
        """With each batch norm folded in, so that no score depends on a batch."""
        norms = [m for m in self.head if isinstance(m, nn.BatchNorm1d)]
        layers = to_layers(nn.Sequential(*(m for m in self.head if m not in norms)))
        for k, norm in enumerate(norms):
            state = {key: x.numpy(force=True).astype(float) for key, x in norm.state_dict().items()}
            scale = state["weight"] / np.sqrt(state["running_var"] + norm.eps)
            shift = state["bias"] - state["running_mean"] * scale
            layers[k] = affine.before(layers[k], scale, shift)
        scale = self.scale.numpy(force=True)
        layers[0] = affine.before(layers[0], scale, np.zeros_like(scale))
        stacks = {"classifier": layers}
        if self.sums:
            stacks[CONSTITUENTS] = self.sums.layers()
        return stacks


class _Sums(nn.Module):
    """Takes each constituent through a few layers, and sums over its jet."""

    def __init__(self, inputs: NetworkInputs, columns: Columns, device: torch.device) -> None:
        super().__init__()
        starts = range(0, len(columns[CONSTITUENTS]), BLOCK_JETS)
        blocks = [inputs.of_constituents(columns, slice(k, k + BLOCK_JETS)) for k in starts]
        self.offsets = offsets_from(np.concatenate([np.diff(offsets) for _, offsets in blocks]))
        x = torch.cat([torch.from_numpy(x.T) for x, _ in blocks])
        width, mean = torch.std_mean(x, dim=0)
        self.scale, self.mean = 1 / width.clamp(min=1e-6), mean
        self.x = x.sub_(mean).mul_(self.scale).to(device)
        widths = [x.shape[1], *inputs.settings.constituent_layers]
        self.width: int = widths[-1]
        self.stack = nn.Sequential()
        for before, after in pairwise(widths):
            self.stack.extend([nn.Linear(before, after), nn.ReLU(inplace=True)])

    def forward(self, rows: Tensor) -> Tensor:
        def tensor(index: Integers) -> Tensor:
            return torch.from_numpy(index).to(rows.device)

        offsets, index = take_lists(self.offsets, rows.numpy(force=True))
        latent: Tensor = self.stack(self.x.index_select(0, tensor(index)))
        sums = latent.new_zeros(len(rows), self.width)
        return sums.index_add_(0, tensor(parents(offsets)), latent)

    def layers(self) -> list[Layer]:
        first, *others = to_layers(self.stack)
        return [
            affine.before(first, self.scale.numpy(), -(self.mean * self.scale).numpy()),
            *others,
        ]
