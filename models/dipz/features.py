"""The network's inputs, from jets and tracks in mm and GeV.

Each formula is written once, against the operators and the few functions of a module `xp`, which
may be NumPy, for either device, or the tracer that writes ONNX.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import ValidationInfo, field_validator

from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.counts import Count
from jetsieve.kernels.jagged import Lists, Spread
from jetsieve.kernels.tracks import SEEDS, find_seeds
from jetsieve.models.formulas import Library, Operand, Operands
from jetsieve.models.track_selection import TrackSelection, apply_selection
from jetsieve.settings import Settings

Columns = Mapping[str, Floats]
SEED_COLUMNS = ("z", "error", "pt")


class Feature(NamedTuple):
    compute: Callable[[Operands, Operands, Library], Operand]
    """Takes the tracks' columns, the jets' columns and `xp`. A jet's feature gets no tracks."""
    track_fields: tuple[str, ...] = ()
    reads_jet_pt: bool = False


def _squash(x: Operand) -> Operand:
    """Linear near 0 and bounded by ±1, so that a far track looks like any other far track."""
    return x / (abs(x) + 1)


def _plain(field: str) -> Feature:
    return Feature(lambda track, jet, xp: track[field], (field,))


def _seed_pull(seed: int, track: Operands, jet: Operands, xp: Library) -> Operand:
    return _squash((track["z"] - jet[f"seed{seed}_z"]) / (track["z_error"] * 3))


def _seed_log_error(seed: int, _: Operands, jet: Operands, xp: Library) -> Operand:
    return xp.log(jet[f"seed{seed}_error"])


def _seed_pt_fraction(seed: int, _: Operands, jet: Operands, xp: Library) -> Operand:
    return _squash(jet[f"seed{seed}_pt"] * 3 / jet["pt"])


TRACK_FEATURES = {
    **{
        f: _plain(f)
        for f in ("z", "z_error", "pt", "deta", "dphi", "d0", "chi2", "ndof", "q_over_p")
    },
    "log_pt": Feature(lambda track, jet, xp: xp.log(track["pt"])),
    "log_z_error": Feature(lambda track, jet, xp: xp.log(track["z_error"]), ("z_error",)),
    "pt_share": Feature(
        lambda track, jet, xp: _squash(track["pt"] * 5 / jet["pt"]), reads_jet_pt=True
    ),
    "delta_r": Feature(
        lambda track, jet, xp: xp.sqrt(
            track["deta"] * track["deta"] + track["dphi"] * track["dphi"]
        ),
        ("deta", "dphi"),
    ),
    "seed0_distance": Feature(lambda track, jet, xp: _squash((track["z"] - jet["seed0_z"]) * 2)),
    **{f"seed{k}_pull": Feature(partial(_seed_pull, k)) for k in range(SEEDS)},
}
JET_FEATURES = {
    "eta": Feature(lambda _, jet, xp: jet["eta"]),
    "pt": Feature(lambda _, jet, xp: jet["pt"]),
    "log_pt": Feature(lambda _, jet, xp: xp.log(jet["pt"])),
    "seed_gap": Feature(lambda _, jet, xp: _squash(abs(jet["seed1_z"] - jet["seed0_z"]) / 2)),
    **{f"seed{k}_log_error": Feature(partial(_seed_log_error, k)) for k in range(SEEDS)},
    **{f"seed{k}_share": Feature(partial(_seed_pt_fraction, k)) for k in range(SEEDS)},
}


class Features(NamedTuple):
    jet_x: Floats
    """(features, jets), float32."""
    track_x: Floats
    """(features, tracks), float32."""
    offsets: Integers
    seeds: Floats | None
    """(3, SEEDS, jets) as from `find_seeds`, or None for a model that uses none."""


class Inputs(Settings):
    """What a model reads."""

    track: tuple[str, ...]
    """The inputs of each track, from `TRACK_FEATURES`."""
    jet: tuple[str, ...]
    """The inputs of the jet, from `JET_FEATURES`."""
    selection: TrackSelection = TrackSelection()
    """The tracks that the model sees."""

    @field_validator("track", "jet")
    @classmethod
    def _known(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        known = TRACK_FEATURES if info.field_name == "track" else JET_FEATURES
        if not names or not set(names) <= known.keys():
            raise ValueError(f"choose inputs from {', '.join(known)}, not {list(names)}")
        return names

    @property
    def seeded(self) -> bool:
        return any(name.startswith("seed") for name in (*self.track, *self.jet))

    @property
    def track_fields(self) -> tuple[str, ...]:
        """The fields that the event record's tracks must have."""
        fields = list(self.selection.fields)
        if self.seeded:
            fields.append("z_error")
        fields += [field for name in self.track for field in TRACK_FEATURES[name].track_fields]
        return tuple(dict.fromkeys(fields))

    def select(self, tracks: Lists, jet_eta: Floats | None = None) -> tuple[Lists, Count]:
        """Return the selected tracks as float32, and how many were left out as not finite."""
        return apply_selection(self.selection, tracks, jet_eta)

    def features(self, jets: Columns, tracks: Lists, like: Features | None = None) -> Features:
        """Compute the inputs of flat `jets` and their selected `tracks`.

        `like` are those of the same jets with another pT, from which the rest is taken.
        """
        jet = {name: jets[name].astype("f4", copy=False) for name in ("pt", "eta")}
        seeds = like.seeds if like else None
        if self.seeded and not like:
            seeds = find_seeds(tracks.offsets, tracks["z"], tracks["z_error"], tracks["pt"])
        if seeds is not None:
            jet |= seed_columns(seeds)
        beside_tracks = _Repeated(jet, Spread(tracks.offsets, tracks["z"]))
        track_x = [
            like.track_x[row]
            if like and not feature.reads_jet_pt
            else feature.compute(tracks.columns, beside_tracks, np)
            for row, feature in enumerate(TRACK_FEATURES[name] for name in self.track)
        ]
        jet_x = [JET_FEATURES[name].compute({}, jet, np) for name in self.jet]
        return Features(np.stack(jet_x), np.stack(track_x), tracks.offsets, seeds)


def seed_columns(seeds: Operand) -> dict[str, Operand]:
    """Name the rows of (3, SEEDS, jets) seeds as the formulas ask for them."""
    return {
        f"seed{k}_{name}": seeds[i][k] for i, name in enumerate(SEED_COLUMNS) for k in range(SEEDS)
    }


class _Repeated(dict[str, Floats]):
    """Jets' columns with a row for each track, made when first asked for."""

    def __init__(self, jets: Columns, spread: Spread) -> None:
        self._jets, self._spread = jets, spread

    def __missing__(self, name: str) -> Floats:
        return self.setdefault(name, self._spread(self._jets[name]))
