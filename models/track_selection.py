"""Which tracks a z model sees. The cuts are written once, for arrays and for the ONNX tracer."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import count, gpu_of, maybe
from jetsieve.kernels.jagged import Lists, Spread
from jetsieve.kernels.missing import FAR_SENTINEL
from jetsieve.kernels.tracks import keep_highest
from jetsieve.models.formulas import Library, Operand, Operands
from jetsieve.settings import Settings

GOOD_HITS = "good_hits"
"""The tracks' field that is 1 for those that pass Athena's cuts on hits."""
_LEAST_Z_ERROR = 1e-9
"""mm. An error of zero would be an infinite weight."""


class TrackSelection(Settings):
    """The tracks that a model sees. It is stored with the model and applied wherever it runs."""

    min_pt: NonNegativeFloat = 1.0
    """Tracks need a pT above this, in GeV."""
    max_abs_z: PositiveFloat | None = 250.0
    """mm. Tracks from far outside the beam spot are badly measured or secondary."""
    max_abs_eta: PositiveFloat | None = None
    """Tracks need an |η| up to this."""
    hit_cuts: bool = False
    """Apply Athena's cuts on hits, holes and shared modules, where the tracks have those counts."""
    max_tracks: PositiveInt | None = 40
    """The most tracks that a jet keeps."""
    rank_by: Literal["pt", "d0"] = "pt"
    """A jet with more tracks keeps those for which this is largest in size."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields of the tracks that the selection reads."""
        for_eta = () if self.max_abs_eta is None else ("deta",)
        return tuple(dict.fromkeys(("z", "pt", self.rank_by, *for_eta)))

    def passes(self, track: Operands, jet_eta: Operand | None) -> Operand:
        """Return the mask of the tracks that pass the cuts, given each one's jet's η."""
        passing = track["pt"] > self.min_pt
        if self.max_abs_z is not None:
            passing &= abs(track["z"]) < self.max_abs_z
        if self.max_abs_eta is not None:
            assert jet_eta is not None
            passing &= abs(track["deta"] + jet_eta) <= self.max_abs_eta
        if self.hit_cuts and GOOD_HITS in track:
            passing &= track[GOOD_HITS] > 0
        return passing

    def ranking(self, track: Operands) -> tuple[Operand, Operand]:
        """Return the key of which the highest are kept, and that of which the lower wins a tie."""
        return abs(track[self.rank_by]), track["z"]


def are_finite(track: Operands, xp: Library) -> Operand:
    """Return the mask of the tracks whose fields are finite and measured."""
    finite = None
    for name, column in track.items():
        sound = xp.isfinite(column)
        if name == "z_error":
            sound &= column > _LEAST_Z_ERROR
        else:
            sound &= xp.not_equal(column, FAR_SENTINEL)
        finite = sound if finite is None else finite & sound
    return finite


def _is_sound(name: str, column: Floats) -> bool:
    floor = _LEAST_Z_ERROR if name == "z_error" else FAR_SENTINEL
    return not len(column) or bool(column.min() > floor and column.max() < np.inf)


def apply_selection(
    selection: TrackSelection | None, tracks: Lists, jet_eta: Floats | None = None
) -> tuple[Lists, Count]:
    """Return the selected tracks as float32, and how many were left out as not finite."""
    columns = {name: column.astype("f4", copy=False) for name, column in tracks.columns.items()}
    # On the CPU, a column's extremes mostly show at less cost that all of it is sound.
    doubtful = {name: x for name, x in columns.items() if gpu_of(x) or not _is_sound(name, x)}
    keep = are_finite(doubtful, np) if doubtful else np.ones(tracks.offsets[-1], bool)
    not_finite = count(~keep)
    if selection is not None:
        if jet_eta is not None and selection.max_abs_eta is not None:
            jet_eta = Spread(tracks.offsets, columns["z"])(jet_eta)
        keep &= selection.passes(columns, jet_eta)
        if selection.max_tracks and maybe(np.diff(tracks.offsets) > selection.max_tracks):
            key, tie_break = selection.ranking(columns)
            key = np.where(keep, key, -np.inf)
            keep = keep_highest(tracks.offsets, key, tie_break, selection.max_tracks)
    return Lists(tracks.offsets, columns).select(keep), not_finite
