"""Deep Sets as one CUDA kernel: activations never leave the chip.

A block takes `_JETS` consecutive jets and walks through their tracks a tile at a time. A tile lies
in shared memory as (features, rows). Each thread owns a few rows, sums all of a layer's outputs
for them in registers, and overwrites its inputs. The arithmetic is plain float32, in the CPU
kernel's order.
"""

import functools
import math
from typing import Any

from numba import cuda, float32, int32, uint32

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.dense import GPU_LOAD, INPUTS, OUTPUTS, RELU, START, STRIDE, round_up
from jetsieve.kernels.launch_cuda import launch

_THREADS = 64
_TRACK_SUMS = 64
"""Sums that a thread keeps in registers for a track layer."""
_JET_ROWS = 2
_JETS = _THREADS * _JET_ROWS
_ALIGNMENT = 4 * GPU_LOAD
"""In bytes."""
_SHARED_FLOATS = 48 * 1024 // 4
"""What a block may declare statically on every GPU."""


def fused_forward(
    weights: Floats,
    table: Integers,
    depths: tuple[int, int],
    inputs: tuple[Floats, Floats, Integers],
) -> Floats | None:
    """Return (outputs, jets), or None if the network is too wide for the chip.

    Args:
        weights: On the host, from `pack`, with one stride for the track layers and one for the
            rest.
        table: On the host, from `pack`.
        depths: The numbers of track layers and of jet layers.
        inputs: On the GPU: the jets' features, the tracks' features and the offsets.
    """
    kernel = _kernel_for(table[: depths[0]], table[depths[0] :])
    if kernel is None:
        return None
    gpu, n_jets = device.device_of(inputs[0]), inputs[0].shape[1]
    out: Floats = gpu.xp.empty((int(table[-1, OUTPUTS]), n_jets), "f4")
    if n_jets:
        arguments = gpu.constant(weights), gpu.constant(table), depths, inputs, out
        launch(kernel, math.ceil(n_jets / _JETS), _THREADS, *arguments)
    return out


def _kernel_for(track_layers: Integers, other_layers: Integers) -> Any:
    track_width, jet_width = int(track_layers[0, STRIDE]), int(other_layers[0, STRIDE])
    track_inputs = round_up(int(track_layers[:, INPUTS].max()), GPU_LOAD)
    jet_inputs = round_up(int(other_layers[:, INPUTS].max()), GPU_LOAD)
    # The track layers are used again and again, so they stay. Of the others, one is there at a
    # time.
    staged = max(int(other_layers[0, START]), (jet_inputs + 1) * jet_width)
    return _build_kernel(track_width, track_inputs, jet_width, jet_inputs, staged)


def _layer_function(width: int, rows: int) -> Any:
    """A layer of `width` outputs for `rows` rows a thread. Constant sizes let the sums unroll."""
    tile_rows = rows * _THREADS

    def layer(staged: Floats, first_row: int, inputs: int, relu: int, tile: Floats) -> None:
        own, first = uint32(cuda.threadIdx.x) * rows, uint32(first_row)
        sums = cuda.local.array((width, rows), float32)
        for output in range(width):
            for row in range(rows):
                sums[output, row] = staged[first * width + output]
        for feature in range(inputs):
            for row in range(rows):
                x = tile[feature * tile_rows + own + row]
                for output in range(width):
                    sums[output, row] += staged[(first + feature + 1) * width + output] * x
        floor = float32(0 if relu else -math.inf)
        for output in range(width):
            for row in range(rows):
                total = sums[output, row]
                tile[output * tile_rows + own + row] = floor if total < floor else total

    return cuda.jit(device=True)(layer)


@functools.cache
def _build_kernel(
    track_width: int, track_inputs: int, jet_width: int, jet_inputs: int, staged_size: int
) -> Any:
    """Return the kernel for the most outputs and inputs of each stack, or None if it cannot fit."""
    track_rows = max(_TRACK_SUMS // max(track_width, 16), 2)
    tile_tracks = track_rows * _THREADS
    tile_size = max(
        max(track_width, track_inputs) * tile_tracks, max(jet_width, jet_inputs) * _JETS
    )
    if tile_size + staged_size > _SHARED_FLOATS:
        return None
    track_layer = _layer_function(track_width, track_rows)
    jet_layer = _layer_function(jet_width, _JET_ROWS)

    def kernel(
        weights: Floats,
        table: Integers,
        depths: tuple[int, int],
        features: tuple[Floats, Floats, Integers],
        out: Floats,
    ) -> None:
        track_depth, jet_depth = depths
        jet_x, track_x, offsets = features
        staged = cuda.shared.array(staged_size, float32, alignment=_ALIGNMENT)
        tile = cuda.shared.array(tile_size, float32, alignment=_ALIGNMENT)
        thread, first, n_jets = cuda.threadIdx.x, cuda.blockIdx.x * _JETS, out.shape[1]
        pooled = cuda.local.array((track_width, _JET_ROWS), float32)
        for feature in range(track_width):
            for row in range(_JET_ROWS):
                pooled[feature, row] = 0

        for k in range(thread, table[track_depth, START], _THREADS):
            staged[k] = weights[k]
        last_track = offsets[min(first + _JETS, n_jets)]
        for first_track in range(offsets[first], last_track, tile_tracks):
            tracks = min(tile_tracks, last_track - first_track)
            cuda.syncthreads()
            for feature in range(track_x.shape[0]):
                for k in range(thread, tracks, _THREADS):
                    tile[feature * tile_tracks + k] = track_x[feature, first_track + k]
            cuda.syncthreads()
            for index in range(track_depth):
                first_row = uint32(table[index, START]) // track_width
                track_layer(staged, first_row, table[index, INPUTS], table[index, RELU], tile)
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
            inputs, start = table[index, INPUTS], table[index, START]
            cuda.syncthreads()
            for k in range(thread, (inputs + 1) * jet_width, _THREADS):
                staged[k] = weights[start + k]
            cuda.syncthreads()
            jet_layer(staged, 0, inputs, table[index, RELU], tile)
        cuda.syncthreads()
        for output in range(out.shape[0]):
            for k in range(thread, jets, _THREADS):
                out[output, first + k] = tile[output * _JETS + k]

    return cuda.jit(kernel)
