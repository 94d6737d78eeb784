"""The protocol of a model that estimates each jet's z, and its optional parts."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import CPU, device_of, to_host
from jetsieve.kernels.jagged import Lists
from jetsieve.models.estimate import Estimate
from jetsieve.models.track_selection import GOOD_HITS, apply_selection


@runtime_checkable
class ZModel(Protocol):
    """Anything that estimates where along the beam a jet comes from, such as DIPz.

    It may also have a `track_selection`, which is a `TrackSelection`, and a `training` record,
    which is a mapping. It is given NumPy arrays, also when the rest of a job runs on a GPU.

    Example:
        >>> class MeanOfTracks:
        ...     track_fields = ("z", "pt")
        ...     digest = "mean-1"
        ...
        ...     def estimate(self, jets, tracks):
        ...         counts = np.diff(tracks.offsets)
        ...         owner = np.repeat(np.arange(len(tracks)), counts)
        ...         z = np.bincount(owner, tracks["z"], len(tracks)) / np.maximum(counts, 1)
        ...         return Estimate.gaussian(z, np.where(counts > 0, 1.0, 40.0))
    """

    @property
    def track_fields(self) -> tuple[str, ...]:
        """The fields that the tracks must have."""

    @property
    def digest(self) -> str:
        """Text that changes whenever the estimates would, so that old work is never reused."""

    def estimate(self, jets: Mapping[str, Floats], tracks: Lists) -> Estimate:
        """Estimate for flat `jets` with `pt` and `eta`, and their selected tracks (mm and GeV)."""


def optional_fields(model: object) -> tuple[str, ...]:
    """Return the tracks' fields that a model's selection reads if they are there."""
    return (GOOD_HITS,) if getattr(getattr(model, "track_selection", None), "hit_cuts", 0) else ()


def select_tracks(
    model: ZModel, tracks: Lists, jet_eta: Floats | None = None
) -> tuple[Lists, Count]:
    """Return the tracks that the model is to see, as float32, and how many were not finite.

    Without a `track_selection` of the model's own, only those are left out.
    """
    return apply_selection(getattr(model, "track_selection", None), tracks, jet_eta)


def training_record(model: object) -> Mapping[str, Any]:
    """Return what a z model or a tagger says about its training, or {}."""
    record = getattr(model, "training", None)
    # A PyTorch module has a flag of this name.
    return record if isinstance(record, Mapping) else {}


def checked_estimate(model: ZModel, jets: Mapping[str, Floats], tracks: Lists) -> Estimate:
    """Return `model.estimate` on the device that holds the jets."""
    return checked_estimates(model, [jets], tracks)[0]


def checked_estimates(
    model: ZModel, versions: Sequence[Mapping[str, Floats]], tracks: Lists
) -> list[Estimate]:
    """The same for several versions of the same jets, which differ only in their pT."""
    # Only our own models have this, and they compute on either device.
    if estimate_each := getattr(type(model), "estimate_each", None):
        return list(estimate_each(model, versions, tracks))
    here, on_host, found = device_of(tracks.offsets), tracks.to(CPU), []
    for jets in versions:
        estimate = _estimate_on_host(model, {k: to_host(x) for k, x in jets.items()}, on_host)
        parts = (here.put_beside(to_host(part), jets["pt"]) for part in vars(estimate).values())
        found.append(Estimate(*parts))
    return found


def _estimate_on_host(model: ZModel, jets: Mapping[str, Floats], tracks: Lists) -> Estimate:
    """Refuse an estimate whose shapes the kernels would read past."""
    estimate: object = model.estimate(jets, tracks)
    name, size = type(model).__name__, len(tracks)
    if not isinstance(estimate, Estimate):
        raise InputError(
            f"{name}.estimate gave a {type(estimate).__name__}. Return an Estimate, such as "
            "Estimate.gaussian(z, sigma)."
        )
    gaussians = getattr(estimate.weights, "shape", ())[:1] or (1,)
    for field, array in vars(estimate).items():
        expected = (size,) if field in ("z", "sigma") else (*gaussians, size)
        shape = getattr(array, "shape", None)
        if shape != expected:
            raise InputError(
                f"For {size} jets, the {field} of {name}.estimate must be an array of shape "
                f"{expected}, and its shape is {shape}."
            )
    return estimate
