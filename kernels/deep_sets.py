"""A Deep Sets network over unpadded tracks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.compile import Array, cpu_kernel
from jetsieve.kernels.dense import (
    OUTPUTS,
    TILE,
    Layer,
    allocate_tiles,
    apply_layers,
    load_tile,
    pack,
    plain_forward,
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

    def __call__(self, jet_x: Array, track_x: Array, offsets: Array) -> Array:
        """Map float32 (features, jets) and (features, tracks) to (outputs, jets), on either
        device.
        """
        if device.on_cuda(jet_x):
            from jetsieve.kernels.deep_sets_cuda import fused_forward

            return fused_forward(self, jet_x, track_x, offsets)
        weights, table = self._packed
        stacks = np.split(table, np.cumsum([len(self.track), len(self.jet)]))
        out = np.empty((len(self.head[-1].bias), jet_x.shape[1]), np.float32)
        arguments = weights, table, *stacks, jet_x, track_x, offsets, out
        in_parallel(_forward, jet_x.shape[1], 4_000, *arguments)
        return out

    def plain(self, jet_x: Array, track_x: Array, offsets: Array) -> Array:
        """The same by whole-array operations, in NumPy or CuPy, for layers of any width."""
        xp = device.module_of(jet_x)
        latent = plain_forward(self.track, track_x)
        owner = xp.searchsorted(offsets, xp.arange(latent.shape[1]), side="right") - 1
        pooled = xp.zeros((jet_x.shape[1], len(latent)), "f4")
        xp.add.at(pooled, owner, latent.T)
        return plain_forward(self.head, xp.concatenate([plain_forward(self.jet, jet_x), pooled.T]))

    @functools.cached_property
    def _packed(self) -> tuple[Array, Array]:
        return pack(self.layers)


@cpu_kernel
def _forward(
    start: int,
    stop: int,
    weights: Array,
    table: Array,
    track_layers: Array,
    jet_layers: Array,
    head_layers: Array,
    jet_x: Array,
    track_x: Array,
    offsets: Array,
    out: Array,
) -> None:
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
