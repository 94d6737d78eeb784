"""Changes of units, folded into a network's first or last layer.

Training works on standardised numbers. A stored model takes and gives mm and GeV directly, so
applying or exporting it needs no further constants.
"""

import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.layers import Layer


def before(layer: Layer, scale: Floats, shift: Floats) -> Layer:
    """The layer applied to `x * scale + shift`. Inputs beyond `len(scale)` stay as they are."""
    weight, size = np.array(layer.weight, np.float64), len(scale)
    bias = layer.bias + weight[:, :size] @ shift
    weight[:, :size] *= scale
    return Layer(weight, bias, layer.relu)


def after(layer: Layer, scale: Floats, shift: Floats) -> Layer:
    """A linear layer followed by `y * scale + shift`."""
    scale = np.asarray(scale, np.float64)
    return Layer(layer.weight * scale[:, None], layer.bias * scale + shift, layer.relu)
