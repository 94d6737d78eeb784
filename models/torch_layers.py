"""Between PyTorch's modules and the kernels' layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from jetsieve.errors import InputError
from jetsieve.kernels.device import DeviceName
from jetsieve.kernels.layers import Layer


def torch_device(device: DeviceName) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA GPU. Install its CUDA build, or use --device cpu.")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def threads_for(batch_size: int) -> Iterator[None]:
    """Use no more threads than a batch can keep busy. The rest would only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(min(before, batch_size // 4096), 1))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def to_module(layers: Sequence[Layer]) -> nn.Sequential:
    modules: list[nn.Module] = []
    for weight, bias, relu in layers:
        linear = nn.Linear(weight.shape[1], weight.shape[0])
        linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        modules += [linear, nn.ReLU(inplace=True)] if relu else [linear]
    return nn.Sequential(*modules)


def to_layers(module: nn.Sequential) -> list[Layer]:
    """Return the kernels' form of linear layers and ReLUs. They have no other, so it is refused."""
    layers: list[Layer] = []
    for part in module:
        # A subclass could compute anything.
        if type(part) is nn.Linear:
            weight = part.weight.numpy(force=True).copy()
            bias = np.zeros(len(weight), weight.dtype)
            if part.bias is not None:
                bias = part.bias.numpy(force=True).copy()
            layers.append(Layer(weight, bias, False))
        elif type(part) is nn.ReLU and layers:
            layers[-1] = layers[-1]._replace(relu=True)
        else:
            raise InputError(
                f"jetsieve's networks are Linear layers, each with or without a ReLU after it, so "
                f"they cannot hold this {type(part).__name__}. Train with those alone."
            )
    return layers
