"""Deep Sets as one CUDA kernel: activations never leave the chip.

A block takes `_JETS` consecutive jets and walks through their tracks a tile at a time. A tile lies
in shared memory as (features, rows). Each thread owns a few rows, sums all of a layer's outputs
for them in registers, and overwrites its inputs. The arithmetic is plain float32, in the CPU
kernel's order.
"""

import functools
import weakref
from typing import Any

from numba import cuda, float32, int32

from jetsieve.kernels import device
from jetsieve.kernels.compile import Array
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.dense import INPUTS, OUTPUTS, RELU, START, pack
from jetsieve.kernels.launch_cuda import launch

_THREADS = 64
_JET_ROWS = 2
_JETS = _THREADS * _JET_ROWS
_ALIGNMENT = 16
"""Bytes. It lets four weights be loaded at once."""
_SHARED_FLOATS = 48 * 1024 // 4
"""What a block may declare statically on every card."""

_uploaded: weakref.WeakKeyDictionary[DeepSets, tuple[Array, Array]] = weakref.WeakKeyDictionary()


def fused_forward(network: DeepSets, jet_x: Array, track_x: Array, offsets: Array) -> Array:
    """See `DeepSets.__call__`. A network too wide for the chip takes the plain path."""
    xp = device.module_of(jet_x)
    shape = kernel_shape(network)
    kernel = build_kernel(*shape)
    if kernel is None:
        return network.plain(jet_x, track_x, offsets)
    if network not in _uploaded:
        strides = [shape[0]] * len(network.track) + [shape[2]] * len([*network.jet, *network.head])
        weights, table = pack(network.layers, strides)
        _uploaded[network] = xp.asarray(weights), xp.asarray(table)
    n_jets = jet_x.shape[1]
    out = xp.empty((len(network.head[-1].bias), n_jets), "f4")
    if n_jets:
        depths = len(network.track), len(network.jet)
        arguments = *_uploaded[network], *depths, jet_x, track_x, offsets, out
        launch(kernel, -(-n_jets // _JETS), _THREADS, *arguments)
    return out


def kernel_shape(network: DeepSets) -> tuple[int, ...]:
    """The most outputs and inputs of a track layer, then of a jet or head layer."""
    return tuple(
        -(-max(layer.weight.shape[axis] for layer in layers) // 4) * 4
        for layers in (network.track, [*network.jet, *network.head])
        for axis in (0, 1)
    )


def _layer_function(width: int, rows: int) -> Any:
    """A layer of `width` outputs for `rows` rows a thread. Constant sizes let the sums unroll."""
    tile_rows = rows * _THREADS

    def layer(weights: Array, table: Array, index: int, staged: Array, tile: Array) -> None:
        thread, inputs, start = cuda.threadIdx.x, table[index, INPUTS], table[index, START]
        cuda.syncthreads()
        for k in range(thread, (inputs + 1) * width, _THREADS):
            staged[k] = weights[start + k]
        cuda.syncthreads()
        sums = cuda.local.array((width, rows), float32)
        for output in range(width):
            for row in range(rows):
                sums[output, row] = staged[output]
        for feature in range(inputs):
            for row in range(rows):
                x = tile[feature * tile_rows + thread * rows + row]
                for output in range(width):
                    sums[output, row] += staged[(feature + 1) * width + output] * x
        relu = table[index, RELU] != 0
        for output in range(width):
            for row in range(rows):
                total = sums[output, row]
                clipped = float32(0) if relu & (total < float32(0)) else total
                tile[output * tile_rows + thread * rows + row] = clipped

    return cuda.jit(device=True)(layer)


@functools.cache
def build_kernel(track_width: int, track_inputs: int, jet_width: int, jet_inputs: int) -> Any:
    """Return the kernel for one `kernel_shape`, or None if it does not fit in shared memory."""
    track_rows = 4 if track_width <= 16 else 2
    tile_tracks = track_rows * _THREADS
    tile_size = max(
        max(track_width, track_inputs) * tile_tracks, max(jet_width, jet_inputs) * _JETS
    )
    staged_size = max((track_inputs + 1) * track_width, (jet_inputs + 1) * jet_width)
    if tile_size + staged_size > _SHARED_FLOATS:
        return None
    track_layer = _layer_function(track_width, track_rows)
    jet_layer = _layer_function(jet_width, _JET_ROWS)

    def kernel(
        weights: Array,
        table: Array,
        track_depth: int,
        jet_depth: int,
        jet_x: Array,
        track_x: Array,
        offsets: Array,
        out: Array,
    ) -> None:
        staged = cuda.shared.array(staged_size, float32, alignment=_ALIGNMENT)
        tile = cuda.shared.array(tile_size, float32, alignment=_ALIGNMENT)
        thread, first, n_jets = cuda.threadIdx.x, cuda.blockIdx.x * _JETS, out.shape[1]
        pooled = cuda.local.array((track_width, _JET_ROWS), float32)
        for feature in range(track_width):
            for row in range(_JET_ROWS):
                pooled[feature, row] = 0

        last_track = offsets[min(first + _JETS, n_jets)]
        for first_track in range(offsets[first], last_track, tile_tracks):
            tracks = min(tile_tracks, last_track - first_track)
            cuda.syncthreads()
            for feature in range(track_x.shape[0]):
                for k in range(thread, tracks, _THREADS):
                    tile[feature * tile_tracks + k] = track_x[feature, first_track + k]
            for index in range(track_depth):
                track_layer(weights, table, index, staged, tile)
            cuda.syncthreads()
            for row in range(_JET_ROWS):
                jet = first + row * _THREADS + thread
                if jet < n_jets:
                    begin = int32(max(offsets[jet] - first_track, 0))
                    for k in range(begin, min(offsets[jet + 1] - first_track, tracks)):
                        for feature in range(track_width):
                            pooled[feature, row] += tile[feature * tile_tracks + k]

        cuda.syncthreads()
        jets = min(_JETS, n_jets - first)
        for feature in range(jet_x.shape[0]):
            for k in range(thread, jets, _THREADS):
                tile[feature * _JETS + k] = jet_x[feature, first + k]
        head = track_depth + jet_depth
        for index in range(track_depth, len(table)):
            if index == head:
                latent = table[track_depth - 1, OUTPUTS]
                beside = table[head, INPUTS] - latent
                cuda.syncthreads()
                for feature in range(track_width):
                    for row in range(_JET_ROWS):
                        if feature < latent:
                            k = row * _THREADS + thread
                            tile[(beside + feature) * _JETS + k] = pooled[feature, row]
            jet_layer(weights, table, index, staged, tile)
        cuda.syncthreads()
        for output in range(out.shape[0]):
            for k in range(thread, jets, _THREADS):
                out[output, first + k] = tile[output * _JETS + k]

    return cuda.jit(kernel)
