"""Apply a z model to a user's events of jets, with the checks that a run makes."""

import warnings
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.counts import now
from jetsieve.kernels.device import (
    Device,
    DeviceName,
    first_true,
    for_user,
    get_device,
    maybe,
    to_host,
)
from jetsieve.kernels.jagged import Lists, split, values
from jetsieve.kernels.masked import Masked
from jetsieve.models.dipz.typical import check_sample
from jetsieve.models.estimate import Estimate
from jetsieve.models.formulas import MAX_ABS_ETA, Library, Operand, Operands, wrap_angle
from jetsieve.models.z_model import (
    ZModel,
    checked_estimate,
    optional_fields,
    select_tracks,
    training_record,
)

MIXTURE_FIELDS = ("weight", "mean", "width", "evidence")


@dataclass(frozen=True)
class Prediction:
    """Awkward arrays of events × jets, in mm.

    Attributes:
        z: Each jet's position along the beam.
        sigma: Its error: 68% of jets lie within z ± sigma.
        mixture: Each jet's whole density in z, as a list of Gaussians in any order. Each has a
            `weight`, `mean` and `width`, and its `evidence`, the weight as `js.llr` takes it.
    """

    z: ak.Array
    sigma: ak.Array
    mixture: ak.Array


def predict(model: ZModel, jets: ak.Array, device: DeviceName = "auto") -> Prediction:
    """Predict with any z model. See `Dipz.predict`."""
    masked = Masked(jets)
    offsets, flat, tracks, not_finite = checked_jets(model, masked.drop(jets), get_device(device))
    if not_finite:
        warnings.warn(f"{not_finite} tracks are not finite and were left out.", stacklevel=3)
    estimate = checked_estimate(model, flat.columns, tracks)
    found = _as_prediction(offsets, Estimate(*for_user(offsets, *vars(estimate).values())))
    return Prediction(*map(masked.restore, vars(found).values()))


def checked_jets(model: Any, jets: ak.Array, device: Device) -> tuple[Integers, Lists, Lists, int]:
    """Return the events' offsets where the user has them; on the device, the jets and the tracks
    that the model selects; and the number of tracks that were not finite.
    """
    given, given_tracks = flatten_jets(jets, model.track_fields, optional_fields(model))
    flat, given_tracks = given.to(device), given_tracks.to(device)
    _check_jets(flat)
    tracks, not_finite = select_tracks(model, given_tracks, flat["eta"])
    check_sample(flat, given_tracks, tracks, training_record(model).get("typical", {}))
    return given.offsets, flat, _with_wrapped_angles(tracks), int(now(not_finite))


def flatten_jets(
    jets: ak.Array, track_fields: tuple[str, ...], optional: tuple[str, ...] = ()
) -> tuple[Lists, Lists]:
    """Return events of jets, and jets of tracks, from the event record's `jets`."""
    if not isinstance(jets, ak.Array):
        raise InputError(
            f"The jets are a {type(jets).__name__}. Give an Awkward array of events × jets, as "
            "from js.read(path).jets or js.jets."
        )
    offsets, flat = split(jets, "jets")
    if "tracks" not in flat.fields:
        raise InputError("The jets have no tracks. Build them with js.jets(pt=, eta=, tracks=).")
    track_offsets, tracks = split(flat.layout["tracks"], "tracks")
    track_fields = (*track_fields, *(name for name in optional if name in tracks.fields))
    return (
        Lists(offsets, _columns(flat, ("pt", "eta"), "jets")),
        Lists(track_offsets, _columns(tracks, track_fields, "tracks")),
    )


def _columns(records: ak.Array, fields: tuple[str, ...], name: str) -> dict[str, Floats]:
    layout, present = records.layout, records.fields
    if missing := [field for field in fields if field not in present]:
        raise InputError(
            f"The {name} have no {', '.join(missing)}, only {', '.join(present) or 'no fields'}. "
            "Add what is missing, or use a model that does without it."
        )
    # A field of the layout costs a fraction of one of the array, which shows in small calls.
    return {field: values(layout[field], f"{name}.{field}") for field in fields}


def are_physical(jet: Operands, xp: Library) -> Operand:
    """Return the mask of the jets that a z model can be asked about."""
    return (jet["pt"] > 0) & xp.isfinite(jet["pt"]) & (abs(jet["eta"]) < MAX_ABS_ETA)


def _check_jets(jets: Lists) -> None:
    if (jet := first_true(~are_physical(jets.columns, np))) is not None:
        event = int((to_host(jets.offsets) <= jet).sum()) - 1
        raise InputError(
            f"A jet of event {event} has a pT that is not positive, or a pT or η that is not "
            "finite or not measured. Select jets first, as js.jets does."
        )


def _with_wrapped_angles(tracks: Lists) -> Lists:
    dphi = tracks.columns.get("dphi")
    if dphi is None or not maybe(abs(dphi) > np.pi):
        return tracks
    return Lists(tracks.offsets, {**tracks.columns, "dphi": wrap_angle(dphi, np)})


def _as_prediction(offsets: Integers, estimate: Estimate) -> Prediction:
    index = ak.index.Index64(offsets)
    parts = estimate.weights, estimate.means, estimate.widths, estimate.evidence
    gaussians = ak.contents.RecordArray(
        [ak.contents.NumpyArray(part.T.ravel()) for part in parts], list(MIXTURE_FIELDS)
    )
    contents = (
        ak.contents.NumpyArray(estimate.z),
        ak.contents.NumpyArray(estimate.sigma),
        ak.contents.RegularArray(gaussians, len(estimate.weights)),
    )
    return Prediction(*(ak.Array(ak.contents.ListOffsetArray(index, x)) for x in contents))
