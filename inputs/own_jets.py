"""The event record's jets, made from a user's own arrays."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.physical import Refusal, checked, find_padding, refuse_false_vertex
from jetsieve.inputs.selection import JetSelection, in_falling_pt
from jetsieve.inputs.tracks import TRACK_FIELDS
from jetsieve.kernels.arrays import Array, Integers
from jetsieve.kernels.jagged import join, offsets_from, parents, record, split, values
from jetsieve.kernels.masked import Masked

_JET_FIELDS = ("pt", "eta", "phi", "true_z", "z", "sigma")


def jets(
    *, pt: Any, eta: Any, tracks: Any, min_pt: float = 20.0, max_eta: float = 2.4, **more: Any
) -> ak.Array:
    """Make the event record's `jets` from your own arrays, with the checks that `read` makes.

    Jets and tracks that are None, or have a pT of 0, -1 or -999, are padding, and are dropped.
    Angles are wrapped into [-π, π].

    Args:
        pt: Events × jets, in GeV.
        eta: Events × jets.
        tracks: Events × jets × tracks, as records or a dict of arrays. The default model needs
            `z` and `z_error` (mm), `pt` (GeV), and `deta` and `dphi` (track minus jet).
        min_pt: Jets need a pT above this, in GeV.
        max_eta: Jets need an |η| below this.
        **more: Further fields, events × jets, such as `phi` or `true_z` (mm, NaN if unknown).

    Returns:
        Each event's selected jets in falling pT. A jet's `index` is its position in the arrays
        given.

    Raises:
        InputError: For arrays of unequal lengths, or a value that cannot be physical.

    Example:
        >>> own = js.jets(pt=events.Jet.pt, eta=events.Jet.eta, tracks=tracks)
        >>> js.load_model().predict(own).z
    """
    if "index" in more:
        raise InputError("'index' is each jet's position in your arrays. Give yours another name.")
    if isinstance(tracks, Mapping):
        tracks = _zipped(tracks)
    masked = Masked(pt)
    pt, eta, tracks = map(masked.drop, (pt, eta, tracks))
    more = {name: masked.drop(array) for name, array in more.items()}
    offsets, _ = split(pt, "pt")
    flat = {}
    for name, array in {"pt": pt, "eta": eta, **more, "tracks": tracks}.items():
        own, flat[name] = split(array, name)
        if not np.array_equal(own, offsets):
            raise InputError(
                f"{name} and pt must have the same number of events, and of jets in each."
            )

    columns = {name: values(flat[name], name) for name in _JET_FIELDS if name in flat}
    padding = find_padding(columns["pt"])
    real = np.ones(offsets[-1], bool) if padding is None else ~padding
    for name, column in columns.items():
        if padding is not None:
            column = np.where(padding, 0, column)
        columns[name] = checked(name, column, _refusal(name, offsets))
    broken = ~np.isfinite(columns["pt"] + columns["eta"])
    if broken.any():
        event = parents(offsets)[broken.argmax()]
        raise InputError(
            f"A jet of event {event} has a pT or η that is not finite. Remove it first."
        )

    selection = JetSelection(min_pt=min_pt, max_eta=max_eta)
    kept = real & selection.passes(columns["pt"], columns["eta"])
    selected, chosen = in_falling_pt(offsets, columns["pt"], kept)
    fields = {name: ak.to_packed(array[chosen]) for name, array in (flat | columns).items()}
    if "true_z" in columns:
        refuse_false_vertex(selected, columns["true_z"][chosen], _refusal("true_z", selected), 1.0)
    fields["tracks"] = _checked_tracks(fields["tracks"], selected)
    index = join(selected, chosen - np.repeat(offsets[:-1], np.diff(selected)))
    fields["index"] = ak.flatten(masked.positions(index))
    return join(selected, record(fields, len(chosen)))


def _zipped(tracks: Mapping[str, Any]) -> ak.Array:
    try:
        return ak.zip(dict(tracks))
    except ValueError:
        raise InputError(
            f"The tracks' {', '.join(tracks)} must have equal numbers of events, jets and tracks."
        ) from None


def _checked_tracks(tracks: ak.Array, jet_offsets: Integers) -> ak.Array:
    """Take and return a list of tracks for each flat jet."""
    has_none = Masked(tracks["pt"] if "pt" in tracks.fields else tracks)
    offsets, flat = split(has_none.drop(tracks), "tracks")
    padding = find_padding(values(flat["pt"], "tracks.pt")) if "pt" in flat.fields else None
    if padding is not None:
        offsets, flat = offsets_from(~padding)[offsets], ak.to_packed(flat[~padding])
    for name in TRACK_FIELDS:
        if name in flat.fields:
            given: Array = values(flat[name], f"tracks.{name}")
            column = checked(name, given, _refusal(f"tracks.{name}", offsets[jet_offsets]))
            if column is not given:
                flat = ak.with_field(flat, column, name)[flat.fields]
    return join(offsets, flat)


def _refusal(name: str, event_offsets: Integers) -> Refusal:
    def refuse(problem: str, row: int) -> InputError:
        return InputError(
            f"In event {parents(event_offsets)[row]}, {name} {problem}. Correct it, or put NaN "
            "where it is not known."
        )

    return refuse
