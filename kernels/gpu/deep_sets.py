"""Deep Sets as one CUDA kernel: activations never leave the chip.

A block takes consecutive jets and walks through their tracks a tile at a time. A tile lies
in shared memory as (features, rows). Each thread owns a few rows, sums all of a layer's outputs
for them in registers, and overwrites its inputs. The arithmetic is plain float32, in the CPU
kernel's order.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import cuda, float32, int32, uint32

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.gpu.dense import wide_deep_sets
from jetsieve.kernels.gpu.launching import read_cell
from jetsieve.kernels.gpu.runtime import Gpu
from jetsieve.kernels.layers import (
    AT_ONCE,
    INPUTS,
    OUTPUTS,
    RELU,
    START,
    STRIDE,
    height_of,
    round_up,
)

_THREADS = 64
_SUMS = 64
"""Sums that a thread keeps in registers for a layer."""
_ALIGNMENT = 4 * AT_ONCE
"""In bytes."""
_SHARED_FLOATS = 48 * 1024 // 4
"""What a block may declare statically on every GPU."""


def gpu_forward(
    gpu: Gpu,
    weights: Floats,
    table: Integers,
    depths: tuple[int, int],
    inputs: tuple[Floats, Floats, Integers],
) -> Floats:
    """Return (outputs, jets).

    Args:
        gpu: Which holds the inputs.
        weights: On the host, from `pack`, with one stride for the track layers and one for the
            rest.
        table: On the host, from `pack`.
        depths: The numbers of track layers and of jet layers.
        inputs: The jets' features, the tracks' features and the offsets.
    """
    offsets, n_jets = inputs[2], inputs[0].shape[1]
    out: Floats = np.empty_like(offsets, np.float32, shape=(int(table[-1, OUTPUTS]), n_jets))
    if not n_jets:
        return out
    arguments = gpu.guards(offsets), gpu.constant(weights), gpu.constant(table), depths, inputs, out
    kernel, jets_in_a_block = _kernel_for(table[: depths[0]], table[depths[0] :])
    if kernel is None:
        wide_deep_sets(gpu, height_of(table), *arguments)
    else:
        gpu.launch(kernel, math.ceil(n_jets / jets_in_a_block), _THREADS, *arguments)
    return out


def _kernel_for(track_layers: Integers, other_layers: Integers) -> tuple[Any, int]:
    track_width, jet_width = int(track_layers[0, STRIDE]), int(other_layers[0, STRIDE])
    track_inputs = round_up(int(track_layers[:, INPUTS].max()), AT_ONCE)
    jet_inputs = round_up(int(other_layers[:, INPUTS].max()), AT_ONCE)
    # The track layers are used again and again, so they stay. Of the others, one is there at a
    # time.
    staged = max(int(other_layers[0, START]), (jet_inputs + 1) * jet_width)
    for jet_rows in (2, 1):
        sizes = track_width, track_inputs, jet_width, jet_inputs, staged, jet_rows
        if kernel := _build_kernel(*sizes):
            return kernel, jet_rows * _THREADS
    return None, 0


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
    track_width: int,
    track_inputs: int,
    jet_width: int,
    jet_inputs: int,
    staged_size: int,
    jet_rows: int,
) -> Any:
    """Return the kernel for the most outputs and inputs of each stack, or None if it cannot fit."""
    track_rows = max(_SUMS // max(track_width, 16), 2)
    tile_tracks, tile_jets = track_rows * _THREADS, jet_rows * _THREADS
    tile_size = max(
        max(track_width, track_inputs) * tile_tracks, max(jet_width, jet_inputs) * tile_jets
    )
    if tile_size + staged_size > _SHARED_FLOATS:
        return None
    track_layer = _layer_function(track_width, track_rows)
    jet_layer = _layer_function(jet_width, jet_rows)

    def kernel(
        cells: Any,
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
        thread, first, n_jets = cuda.threadIdx.x, cuda.blockIdx.x * tile_jets, out.shape[1]
        n_jets -= read_cell(cells[0])
        if first >= n_jets or read_cell(cells[1]):
            return
        pooled = cuda.local.array((track_width, jet_rows), float32)
        for feature in range(track_width):
            for row in range(jet_rows):
                pooled[feature, row] = 0

        for k in range(thread, table[track_depth, START], _THREADS):
            staged[k] = weights[k]
        last_track = offsets[min(first + tile_jets, n_jets)]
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
            for row in range(jet_rows):
                jet = first + row * _THREADS + thread
                if jet < n_jets:
                    begin = int32(max(offsets[jet] - first_track, 0))
                    for k in range(begin, min(offsets[jet + 1] - first_track, tracks)):
                        for feature in range(track_width):
                            pooled[feature, row] += tile[feature * tile_tracks + k]

        cuda.syncthreads()
        jets = min(tile_jets, n_jets - first)
        for feature in range(jet_x.shape[0]):
            for k in range(thread, jets, _THREADS):
                tile[feature * tile_jets + k] = jet_x[feature, first + k]
        head = track_depth + jet_depth
        for index in range(track_depth, len(table)):
            if index == head:
                latent = table[track_depth - 1, OUTPUTS]
                beside = table[head, INPUTS] - latent
                cuda.syncthreads()
                for feature in range(track_width):
                    for row in range(jet_rows):
                        if feature < latent:
                            k = row * _THREADS + thread
                            tile[(beside + feature) * tile_jets + k] = pooled[feature, row]
            inputs, start = table[index, INPUTS], table[index, START]
            cuda.syncthreads()
            for k in range(thread, (inputs + 1) * jet_width, _THREADS):
                staged[k] = weights[start + k]
            cuda.syncthreads()
            jet_layer(staged, 0, inputs, table[index, RELU], tile)
        cuda.syncthreads()
        for output in range(out.shape[0]):
            for k in range(thread, jets, _THREADS):
                out[output, first + k] = tile[output * tile_jets + k]

    # numba cannot cache a kernel that closes over other compiled functions.
    return cuda.jit(kernel)
