"""A Deep Sets network over unpadded tracks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import cpu_kernel
from jetsieve.kernels.dense import (
    GPU_LOAD,
    OUTPUTS,
    TILE,
    Layer,
    allocate_tiles,
    apply_layers,
    load_tile,
    pack,
    plain_forward,
    round_up,
    store_tile,
)
from jetsieve.kernels.threads import in_parallel


@dataclass(frozen=True, eq=False)
class DeepSets:
    """head(jet(jet features) joined with Σ track(track features)). `jet` may have no layers."""

    track: Sequence[Layer]
    jet: Sequence[Layer]
    head: Sequence[Layer]

    @property
    def layers(self) -> list[Layer]:
        return [*self.track, *self.jet, *self.head]

    def __call__(self, jet_x: Floats, track_x: Floats, offsets: Integers) -> Floats:
        """Evaluate the network, on the device that holds the arrays.

        Args:
            jet_x: float32 (features, jets).
            track_x: float32 (features, tracks).
            offsets: Where each jet's tracks start, and last the number of tracks.

        Returns:
            float32 (outputs, jets).
        """
        depths = len(self.track), len(self.jet)
        inputs = jet_x, track_x, offsets
        if device.on_cuda(jet_x):
            from jetsieve.kernels.deep_sets_cuda import fused_forward

            fused = fused_forward(*self._packed_for_gpu, depths, inputs)
            return self.plain(*inputs) if fused is None else fused
        out = np.empty((len(self.head[-1].bias), jet_x.shape[1]), np.float32)
        in_parallel(_forward, jet_x.shape[1], 4_000, *self._packed, depths, inputs, out)
        return out

    def plain(self, jet_x: Floats, track_x: Floats, offsets: Integers) -> Floats:
        """The same by whole-array operations, in NumPy or CuPy, for layers of any width."""
        xp = device.module_of(jet_x)
        latent = plain_forward(self.track, track_x)
        owner = xp.searchsorted(offsets, xp.arange(latent.shape[1]), side="right") - 1
        pooled = xp.zeros((jet_x.shape[1], len(latent)), "f4")
        xp.add.at(pooled, owner, latent.T)
        return plain_forward(self.head, xp.concatenate([plain_forward(self.jet, jet_x), pooled.T]))

    @functools.cached_property
    def _packed(self) -> tuple[Floats, Integers]:
        return pack(self.layers)

    @functools.cached_property
    def _packed_for_gpu(self) -> tuple[Floats, Integers]:
        """The track layers are padded to one width, and all others to another."""
        strides: list[int] = []
        for stack in (self.track, [*self.jet, *self.head]):
            widest = max(len(layer.bias) for layer in stack)
            strides += [round_up(widest, GPU_LOAD)] * len(stack)
        return pack(self.layers, strides)


@cpu_kernel
def _forward(
    start: int,
    stop: int,
    weights: Floats,
    table: Integers,
    depths: tuple[int, int],
    inputs: tuple[Floats, Floats, Integers],
    out: Floats,
) -> None:
    jet_x, track_x, offsets = inputs
    track_depth, jet_depth = depths
    track_layers = table[:track_depth]
    jet_layers = table[track_depth : track_depth + jet_depth]
    head_layers = table[track_depth + jet_depth :]
    tiles = allocate_tiles(table, 3)
    latent = track_layers[-1, OUTPUTS]
    jet_width = jet_layers[-1, OUTPUTS] if len(jet_layers) else len(jet_x)
    pooled = tiles[2, :latent]
    for first in range(start, stop, TILE):
        jets = min(TILE, stop - first)
        pooled[:] = 0
        jet, last_track = 0, offsets[first + jets]
        for first_track in range(offsets[first], last_track, TILE):
            tracks = min(TILE, last_track - first_track)
            load_tile(track_x, first_track, tracks, tiles[0])
            result = tiles[apply_layers(weights, track_layers, tiles, 0)]
            for track in range(tracks):
                while offsets[first + jet + 1] <= first_track + track:
                    jet += 1
                for feature in range(latent):
                    pooled[feature, np.uint64(jet)] += result[feature, track]
        load_tile(jet_x, first, jets, tiles[0])
        side = apply_layers(weights, jet_layers, tiles, 0)
        load_tile(pooled, 0, TILE, tiles[side, jet_width:])
        store_tile(tiles[apply_layers(weights, head_layers, tiles, side)], first, jets, out)
