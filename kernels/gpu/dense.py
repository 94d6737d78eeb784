"""Dense layers of any width, with a thread for each jet and its activations in local memory."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda, float32

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.gpu.launching import (
    MOST_BLOCKS,
    THREADS,
    device_function,
    gpu_kernel,
    read_cell,
)
from jetsieve.kernels.gpu.runtime import Gpu
from jetsieve.kernels.layers import AT_ONCE, INPUTS, OUTPUTS, RELU, START, STRIDE, height_of


def first_output(gpu: Gpu, weights: Floats, table: Integers, inputs: Sequence[Floats]) -> Floats:
    """Apply packed layers to float32 columns. It needs no launch of its own."""
    tables = gpu.constant(weights), gpu.constant(table)
    function = _first_output_function(height_of(table))
    out: Floats = gpu.formula(function, np.float32, inputs, tables, is_costly=True)
    return out


def wide_deep_sets(gpu: Gpu, height: int, *arguments: Any) -> None:
    """Launch Deep Sets that are too wide for `deep_sets`, with the arguments of its kernel."""
    blocks = min(math.ceil(arguments[-1].shape[1] / THREADS), MOST_BLOCKS)
    gpu.launch(_deep_sets_kernel(height), blocks, THREADS, *arguments)


@device_function
def _apply_layers(weights: Floats, table: Integers, layers: Any, x: Floats, side: int) -> int:
    """Take `x[side]` through a range of layers, to and fro; return the side with the result."""
    for layer in range(layers[0], layers[1]):
        stride, floor = table[layer, STRIDE], float32(0 if table[layer, RELU] else -math.inf)
        for output in range(0, stride, AT_ONCE):
            k = table[layer, START] + output
            a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for feature in range(table[layer, INPUTS]):
                k += stride
                value = x[side, feature]
                a, b = a + weights[k] * value, b + weights[k + 1] * value
                c, d = c + weights[k + 2] * value, d + weights[k + 3] * value
            for position, total in enumerate((a, b, c, d)):
                x[1 - side, output + position] = floor if total < floor else total
        side = 1 - side
    return side


@functools.cache
def _first_output_function(height: int) -> Any:
    def first_output(entry: tuple[float, ...], weights: Floats, table: Integers) -> Any:
        x = cuda.local.array((2, height), float32)
        for feature, value in enumerate(entry):
            x[0, feature] = value
        return x[_apply_layers(weights, table, (0, len(table)), x, 0), 0]

    # Compiled kernels are cached by the names of the functions that they call.
    first_output.__qualname__ += f"_{height}"
    return device_function(first_output)


@functools.cache
def _deep_sets_kernel(height: int) -> Any:
    def wide_kernel(
        cells: Any, weights: Floats, table: Integers, depths: Any, features: Any, out: Floats
    ) -> None:
        if read_cell(cells[1]):
            return
        jet_x, track_x, offsets = features
        tracks_end, jets_end = depths[0], depths[0] + depths[1]
        latent = table[tracks_end - 1, OUTPUTS]
        x = cuda.local.array((2, height), float32)
        pooled = cuda.local.array(height, float32)
        for jet in range(cuda.grid(1), out.shape[1] - read_cell(cells[0]), cuda.gridsize(1)):
            for feature in range(latent):
                pooled[feature] = 0
            for track in range(offsets[jet], offsets[jet + 1]):
                for feature in range(len(track_x)):
                    x[0, feature] = track_x[feature, track]
                side = _apply_layers(weights, table, (0, tracks_end), x, 0)
                for feature in range(latent):
                    pooled[feature] += x[side, feature]
            for feature in range(len(jet_x)):
                x[0, feature] = jet_x[feature, jet]
            side = _apply_layers(weights, table, (tracks_end, jets_end), x, 0)
            for feature in range(latent):
                x[side, table[jets_end, INPUTS] - latent + feature] = pooled[feature]
            side = _apply_layers(weights, table, (jets_end, len(table)), x, side)
            for output in range(len(out)):
                out[output, jet] = x[side, output]

    wide_kernel.__qualname__ += f"_{height}"
    return gpu_kernel(wide_kernel)
