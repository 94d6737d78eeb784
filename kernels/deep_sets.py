"""A Deep Sets network over unpadded tracks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import aligned_zeros, cpu_kernel, formula
from jetsieve.kernels.dense import TILE, apply_layers, load_tile, store_tile
from jetsieve.kernels.device import gpu_of
from jetsieve.kernels.lanes import WIDTH, load, store, transpose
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
            height = round_up(height_of(table), WIDTH)
            tiles = aligned_zeros((3, height, TILE), np.float32)
            by_row = aligned_zeros((2, TILE, height), np.float32)
            _forward(start, stop, (weights, table, tiles, by_row), depths, inputs, out)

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
    network: tuple[Floats, Integers, Floats, Floats],
    depths: tuple[int, int],
    inputs: tuple[Floats, Floats, Integers],
    out: Floats,
) -> None:
    weights, table, tiles, by_row = network
    jet_x, track_x, offsets = inputs
    track_depth, jet_depth = depths
    track_layers = table[:track_depth]
    jet_layers = table[track_depth : track_depth + jet_depth]
    head_layers = table[track_depth + jet_depth :]
    latent = track_layers[-1, OUTPUTS]
    jet_width = jet_layers[-1, OUTPUTS] if len(jet_layers) else len(jet_x)
    # Pooling wants a row's features side by side, where the layers want the rows side by side.
    of_tracks, pooled = by_row[0], by_row[1]
    for first in range(start, stop, TILE):
        jets = min(TILE, stop - first)
        for jet in range(TILE):
            for feature in range(pooled.shape[1]):
                pooled[jet, feature] = 0
        jet, last_track = 0, offsets[first + jets]
        for first_track in range(offsets[first], last_track, TILE):
            tracks = min(TILE, last_track - first_track)
            load_tile(track_x, first_track, tracks, tiles[0])
            _transpose(
                tiles[apply_layers(weights, track_layers, tiles, 0)], of_tracks, latent, TILE
            )
            for track in range(tracks):
                while offsets[first + jet + 1] <= first_track + track:
                    jet += 1
                own, sums = of_tracks[track], pooled[np.uint64(jet)]
                for k in range(0, latent, WIDTH):
                    end = k + WIDTH
                    store(sums, k, end, load(sums, k, end, 0) + load(own, k, end, 0))
        _transpose(pooled, tiles[2], TILE, latent)
        load_tile(jet_x, first, jets, tiles[0])
        side = apply_layers(weights, jet_layers, tiles, 0)
        load_tile(tiles[2, :latent], 0, TILE, tiles[side, jet_width:])
        store_tile(tiles[apply_layers(weights, head_layers, tiles, side)], first, jets, out)


@formula
def _transpose(source: Floats, target: Floats, rows: int, columns: int) -> None:
    for row in range(0, rows, WIDTH):
        for column in range(0, columns, WIDTH):
            transpose(source, target, row, column)
