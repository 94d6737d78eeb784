"""Stacks of dense layers on the CPU, a tile of rows at a time.

A tile is (features, TILE) with the rows side by side, so one weight multiplies a whole vector.
Tiles stay in the first-level cache from the first layer to the last, and every row goes through
the same operations in the same order, so a row's result never depends on its batch.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import aligned_zeros, cpu_kernel, formula
from jetsieve.kernels.threads import in_parallel

_HAS_AVX512 = not config.CPU_NAME and binding.get_host_cpu_features().get("avx512f", False)
TILE = 64 if _HAS_AVX512 else 16
"""Rows in a tile. With `_OUTPUTS` sums of this length, half of the vector registers are in use."""
_OUTPUTS = 4
GPU_LOAD = 4
"""Weights that a GPU loads at once."""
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
    strides = strides or [round_up(len(layer.bias), _OUTPUTS) for layer in layers]
    blocks, table, start = [], [], 0
    for (weight, bias, relu), stride in zip(layers, strides, strict=True):
        blocks.append(
            np.pad(np.vstack([bias, weight.T]), ((0, 0), (0, stride - len(bias)))).ravel()
        )
        table.append((start, weight.shape[1], len(bias), stride, relu))
        start += len(blocks[-1])
    return np.concatenate(blocks).astype(np.float32), np.array(table, np.int32)


def plain_forward(layers: Sequence[Layer], x: Floats) -> Floats:
    """Apply layers to (features, rows) by matrix products, in NumPy or CuPy."""
    here = device.device_of(x)
    for layer in layers:
        weight = here.constant(layer.weight).astype("f4", copy=False)
        bias = here.constant(layer.bias).astype("f4", copy=False)
        x = weight @ x + bias[:, None]
        if layer.relu:
            x = here.xp.maximum(x, 0)
    return x


class DenseStack:
    """Layers that are packed once and applied many times."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._packed = pack(layers)

    def __call__(self, x: Floats) -> Floats:
        """Map float32 (features, rows) to (outputs, rows), on the array's device."""
        if device.on_cuda(x):
            return plain_forward(self._layers, x)
        out = np.empty((len(self._layers[-1].bias), x.shape[1]), np.float32)
        in_parallel(_forward, x.shape[1], 20_000, *self._packed, x, out)
        return out


@cpu_kernel
def _forward(
    start: int, stop: int, weights: Floats, table: Integers, x: Floats, out: Floats
) -> None:
    tiles = allocate_tiles(table, 2)
    for first in range(start, stop, TILE):
        rows = min(TILE, stop - first)
        load_tile(x, first, rows, tiles[0])
        side = apply_layers(weights, table, tiles, 0)
        store_tile(tiles[side], first, rows, out)


@cpu_kernel
def allocate_tiles(table: Integers, count: int) -> Floats:
    """Return (count, features, TILE) zeros."""
    height: int = types.int64(max(table[:, INPUTS].max(), table[:, STRIDE].max()))
    return aligned_zeros((count, height, TILE), np.float32)


@formula
def load_tile(x: Floats, first: int, rows: int, tile: Floats) -> None:
    for feature in range(len(x)):
        source, target = x[feature, first:], tile[feature]
        for row in range(rows):
            target[row] = source[row]


@formula
def store_tile(tile: Floats, first: int, rows: int, out: Floats) -> None:
    for feature in range(len(out)):
        source, target = tile[feature], out[feature, first:]
        for row in range(rows):
            target[row] = source[row]


@formula
def apply_layers(weights: Floats, table: Integers, tiles: Floats, side: int) -> int:
    """Take `tiles[side]` through the layers, to and fro; return the side that holds the result."""
    for layer in range(len(table)):
        start, stride = table[layer, START], table[layer, STRIDE]
        floor = np.float32(0.0 if table[layer, RELU] else -np.inf)
        for output in range(0, stride, _OUTPUTS):
            source, target = tiles[side], tiles[1 - side, output:]
            _multiply(
                weights[start + output :], table[layer, INPUTS], stride, floor, source, target
            )
        side = 1 - side
    return side


@intrinsic  # type: ignore[untyped-decorator]
def _multiply(
    _: Any, weights: Any, inputs: Any, stride: Any, floor: Any, source: Any, target: Any
) -> Any:
    """`target[k] = max(floor, weights[k] + Σ_i weights[(i + 1) stride + k] source[i])`, k < 4.

    numba's loops would keep the sums in memory, and run at a fifth of the speed. Spelled as LLVM
    vectors they stay in registers, whatever the instruction set.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        weight, x, y = (
            context.make_array(signature.args[k])(context, builder, values[k]).data
            for k in (0, 4, 5)
        )
        vector, i64 = ir.VectorType(ir.FloatType(), TILE), ir.IntType(64)
        x, y = (builder.bitcast(tile, vector.as_pointer()) for tile in (x, y))
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{TILE}f32"
        )

        def spread(scalar: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), scalar, i64(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))

        def weights_at(row: Any) -> list[Any]:
            first = builder.gep(weight, [builder.mul(row, values[2])])
            return [spread(builder.load(builder.gep(first, [i64(k)]))) for k in range(_OUTPUTS)]

        sums = [cgutils.alloca_once_value(builder, bias) for bias in weights_at(i64(0))]
        with cgutils.for_range(builder, values[1]) as loop:
            row = builder.load(builder.gep(x, [loop.index]), align=4)
            for total, factor in zip(
                sums, weights_at(builder.add(loop.index, i64(1))), strict=True
            ):
                builder.store(builder.call(multiply_add, [factor, row, builder.load(total)]), total)
        lowest = spread(values[3])
        for k, total in enumerate(map(builder.load, sums)):
            clipped = builder.select(builder.fcmp_ordered("<", total, lowest), lowest, total)
            builder.store(clipped, builder.gep(y, [i64(k)]), align=4)

    return types.void(weights, types.int64, types.int64, floor, source, target), generate
