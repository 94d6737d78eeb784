"""A Deep Sets network over unpadded tracks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import aligned_zeros, cpu_kernel
from jetsieve.kernels.dense import TILE, apply_layers, load_tile, store_tile
from jetsieve.kernels.device import gpu_of
from jetsieve.kernels.layers import AT_ONCE, OUTPUTS, Layer, height_of, pack, round_up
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
        if gpu := gpu_of(jet_x):
            from jetsieve.kernels.gpu.deep_sets import gpu_forward

            return gpu_forward(gpu, *self._packed_for_gpu, depths, inputs)
        weights, table = self._packed
        out = np.empty((len(self.head[-1].bias), jet_x.shape[1]), np.float32)

        def fill(start: int, stop: int) -> None:
            tiles = aligned_zeros((3, height_of(table), TILE), np.float32)
            _forward(start, stop, (weights, table, tiles), depths, inputs, out)

        in_parallel(fill, jet_x.shape[1], 4_000)
        return out

    @functools.cached_property
    def _packed(self) -> tuple[Floats, Integers]:
        return pack(self.layers)

    @functools.cached_property
    def _packed_for_gpu(self) -> tuple[Floats, Integers]:
        """The track layers are padded to one width, and all others to another."""
        strides: list[int] = []
        for stack in (self.track, [*self.jet, *self.head]):
            widest = max(len(layer.bias) for layer in stack)
            strides += [round_up(widest, AT_ONCE)] * len(stack)
        return pack(self.layers, strides)


@cpu_kernel
def _forward(
    start: int,
    stop: int,
    network: tuple[Floats, Integers, Floats],
    depths: tuple[int, int],
    inputs: tuple[Floats, Floats, Integers],
    out: Floats,
) -> None:
    weights, table, tiles = network
    jet_x, track_x, offsets = inputs
    track_depth, jet_depth = depths
    track_layers = table[:track_depth]
    jet_layers = table[track_depth : track_depth + jet_depth]
    head_layers = table[track_depth + jet_depth :]
    latent = track_layers[-1, OUTPUTS]
    jet_width = jet_layers[-1, OUTPUTS] if len(jet_layers) else len(jet_x)
    pooled = tiles[2, :latent]
    for first in range(start, stop, TILE):
        jets = min(TILE, stop - first)
        for feature in range(latent):
            for jet in range(TILE):
                pooled[feature, jet] = 0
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
