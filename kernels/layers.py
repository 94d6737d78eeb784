"""Dense layers, and the form in which both devices read their weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers

AT_ONCE = 4
"""Outputs that are summed side by side."""
START, INPUTS, OUTPUTS, STRIDE, RELU = range(5)
"""Columns of a packed table."""


class Layer(NamedTuple):
    """`weight @ x + bias`, and then a ReLU if `relu`."""

    weight: Floats
    """(outputs, inputs)."""
    bias: Floats
    relu: bool


def round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def pack(layers: Sequence[Layer], strides: Sequence[int] | None = None) -> tuple[Floats, Integers]:
    """Return all weights in one float32 buffer, and a table with a row for each layer.

    A layer is stored as its bias and then one row for each input, each padded to its stride.
    """
    strides = strides or [round_up(len(layer.bias), AT_ONCE) for layer in layers]
    blocks, table, start = [], [], 0
    for (weight, bias, relu), stride in zip(layers, strides, strict=True):
        blocks.append(
            np.pad(np.vstack([bias, weight.T]), ((0, 0), (0, stride - len(bias)))).ravel()
        )
        table.append((start, weight.shape[1], len(bias), stride, relu))
        start += len(blocks[-1])
    return np.concatenate(blocks).astype(np.float32), np.array(table, np.int32)


def height_of(table: Integers) -> int:
    """Return the most features that go into or come out of any layer."""
    return int(table[:, [INPUTS, STRIDE]].max())
