"""Stacks of dense layers on the CPU, a tile of rows at a time.

A tile is (features, TILE) with the rows side by side, so one weight multiplies a whole vector.
Tiles stay in the first-level cache from the first layer to the last, and every row goes through
the same operations in the same order, so a row's result never depends on its batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import aligned_zeros, cpu_kernel, formula
from jetsieve.kernels.device import gpu_of
from jetsieve.kernels.layers import AT_ONCE, INPUTS, RELU, START, STRIDE, Layer, height_of, pack
from jetsieve.kernels.threads import in_parallel

_HAS_AVX512 = not config.CPU_NAME and binding.get_host_cpu_features().get("avx512f", False)
TILE = 64 if _HAS_AVX512 else 16
"""Rows in a tile. With `_OUTPUTS` sums of this length, half of the vector registers are in use."""
_OUTPUTS = AT_ONCE


class DenseStack:
    """Layers that are packed once and applied many times."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._n_outputs = len(layers[-1].bias)
        self._packed = pack(layers)

    def __call__(self, inputs: Sequence[Floats]) -> Floats:
        """Map a float32 column for each input to the first output, on the columns' device."""
        if gpu := gpu_of(inputs[0]):
            from jetsieve.kernels.gpu.dense import first_output

            return first_output(gpu, *self._packed, inputs)
        x = np.stack(inputs)
        out = np.empty((self._n_outputs, x.shape[1]), np.float32)
        in_parallel(_forward_range, x.shape[1], 20_000, *self._packed, x, out)
        first: Floats = out[0]
        return first


def _forward_range(
    start: int, stop: int, weights: Floats, table: Integers, x: Floats, out: Floats
) -> None:
    tiles = aligned_zeros((2, height_of(table), TILE), np.float32)
    _forward(start, stop, weights, table, tiles, x, out)


@cpu_kernel
def _forward(
    start: int, stop: int, weights: Floats, table: Integers, tiles: Floats, x: Floats, out: Floats
) -> None:
    for first in range(start, stop, TILE):
        rows = min(TILE, stop - first)
        load_tile(x, first, rows, tiles[0])
        side = apply_layers(weights, table, tiles, 0)
        store_tile(tiles[side], first, rows, out)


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
