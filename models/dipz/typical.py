"""The typical size of a model's inputs, by which wrong units and wrong references show."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.counts import now
from jetsieve.kernels.device import CPU, count, device_of, to_host
from jetsieve.kernels.jagged import Lists, gather
from jetsieve.kernels.reductions import highest_in_lists

SAMPLE_JETS = 200_000
"""Training takes its medians from about this many jets."""
SCALES = ("jet_pt", "track_pt", "track_abs_z", "track_z_error")
FEWEST_ENTRIES = 5
"""A median of fewer is not checked."""
LHC_TYPICAL = {"jet_pt": 45.0, "track_pt": 8.0, "track_abs_z": 26.0, "track_z_error": 0.07}
"""For a model that does not record its own, such as an imported one."""
ENERGY_CURE = "Are energies in GeV, or is the layout's energy_unit right (MeV or GeV)?"
LENGTH_CURE = "Are lengths in mm, or is the layout's length_unit right (cm or mm)?"

_CHECKED_JETS = 1_000
"""A direct call is checked on at most this many of its jets."""
_MOST_JETS_AN_EVENT = 50
_FEWEST_EVENTS = 3
_ENOUGH_EVENTS = 40
"""All jets of an event may share one z. By chance, the median |z| of this many is under a quarter
of its true value less than once in a million. Fewer events get wider limits."""


class _Limit(NamedTuple):
    """A median passes from `below` times under the typical one to `above` times over it."""

    words: str
    unit: str
    below: float
    above: float
    cure: str


_LIMITS = {
    "jet_pt": _Limit("jets' pT", "GeV", 30, 50, ENERGY_CURE),
    "track_pt": _Limit("hardest tracks' pT", "GeV", 30, 50, ENERGY_CURE),
    "track_abs_z": _Limit(
        "hardest tracks' |z|",
        "mm",
        4,
        4,
        f"{LENGTH_CURE} And is z measured from the beam spot? From the primary vertex it gives "
        "the answer away: add the vertex's z, as in 'z: [PFCands_dz, PV_z]'.",
    ),
    "track_z_error": _Limit(
        "hardest tracks' z error", "mm", 30, 30, f"{LENGTH_CURE} Is it a variance?"
    ),
}


def scale_columns(jet_pt: Floats, tracks: Lists) -> dict[str, Floats]:
    """Return the jets' pT, and `track_scales` for those of the jets that have tracks."""
    if "pt" not in tracks.columns:
        return {"jet_pt": jet_pt}
    hardest = highest_in_lists(tracks.offsets, tracks["pt"])
    return {"jet_pt": jet_pt, **track_scales(tracks, hardest[hardest >= 0])}


def track_scales(tracks: Lists, hardest: Integers) -> dict[str, Floats]:
    """Return the pT, |z| and z error of each jet's `hardest` track, as far as the tracks have them.

    That track mostly comes from the jet's own vertex, so its |z| is as wide as the beam spot unless
    z was measured from the primary vertex.
    """
    fields = {"track_pt": "pt", "track_abs_z": "z", "track_z_error": "z_error"}
    return {
        name: abs(gather(tracks[field], hardest))
        for name, field in fields.items()
        if field in tracks.columns
    }


def check_sample(
    jets: Lists, given_tracks: Lists, tracks: Lists, typical: Mapping[str, float]
) -> None:
    """`check_units` for a direct call, on a bounded sample spread evenly over its jets.

    Args:
        jets: Events of jets.
        given_tracks: The jets' tracks before the model's selection.
        tracks: Those after it.
        typical: The medians that the model was trained on.
    """
    size = len(tracks)
    step = max(math.ceil(size / _CHECKED_JETS), 1)
    chosen = device_of(jets.offsets).put(np.arange(0, size, step))
    fields = [name for name in ("pt", "z", "z_error") if name in tracks.columns]
    sample = Lists(tracks.offsets, {name: tracks[name] for name in fields or tracks.columns})
    sample = sample.take(chosen).to(CPU)
    medians = {
        name: float(np.sort(column)[len(column) // 2])
        for name, column in scale_columns(to_host(jets["pt"].take(chosen)), sample).items()
        if len(column) >= FEWEST_ENTRIES
    }
    events = int(now(count(np.diff(jets.offsets) > 0)))
    # A jet that was given no tracks says nothing about the tracks' units.
    had_tracks = given_tracks.offsets.take(chosen + 1) > given_tracks.offsets.take(chosen)
    check_units(
        "the call",
        medians,
        # Jets of many collisions may have been put into one list.
        events=min(max(events, size // _MOST_JETS_AN_EVENT), len(chosen)),
        jets=int(now(count(had_tracks))),
        tracks=int(sample.offsets[-1]),
        typical=typical,
    )


def check_units(
    where: str,
    medians: Mapping[str, float],
    *,
    events: int,
    jets: int,
    tracks: int,
    typical: Mapping[str, float],
) -> None:
    """Refuse inputs that are far from what a model was trained on.

    Args:
        where: What messages call the inputs, such as a dataset's name.
        medians: Of those `SCALES` that had at least `FEWEST_ENTRIES` entries, in mm and GeV.
        events: The number of events with jets.
        jets: The number of selected jets.
        tracks: The number of their tracks that pass the model's selection.
        typical: The medians in training. `LHC_TYPICAL` stands in for any that it lacks.
    """
    if jets >= 20 and tracks < 0.1 * jets:
        raise InputError(
            f"Only {tracks} tracks in the {jets} jets of {where} pass the model's track "
            f"selection. {ENERGY_CURE} {LENGTH_CURE} Is its link?"
        )
    for name in SCALES:
        words, unit, below, above, cure = _LIMITS[name]
        # One collision can lie anywhere along the beam, but none has a thousand times the energy.
        if name not in medians or (unit == "mm" and events < _FEWEST_EVENTS):
            continue
        if name == "track_abs_z":
            leeway = max(_ENOUGH_EVENTS / events, 1) ** 1.5
            below *= leeway
            above *= min(leeway, 2)
        usual = typical.get(name, LHC_TYPICAL[name])
        if not usual / below < medians[name] < usual * above:
            raise InputError(
                f"In {where}, the median of the {words} is about {medians[name]:.2g} {unit}, and "
                f"the model was trained on {usual:.2g} {unit}. {cure} If the input is right, "
                "adapt the model with 'jetsieve train dipz --from'."
            )
