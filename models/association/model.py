"""A trained association: apply, save and load. None of this needs PyTorch."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.association import Associated, associate
from jetsieve.kernels.device import device_of
from jetsieve.kernels.jagged import Lists
from jetsieve.kernels.vertices import Tracks
from jetsieve.models import storage
from jetsieve.models.track_selection import TrackSelection

TRACK_FIELDS = ("z", "z_error", "pt", "deta", "dphi")
TRACK_SELECTION = TrackSelection()


def kernel_inputs(jets: Lists, tracks: Lists) -> tuple[tuple[Floats, Floats], Tracks]:
    pt, eta = (jets[name].astype("f4", copy=False) for name in ("pt", "eta"))
    z, error, track_pt, deta, dphi = (tracks[x].astype("f4", copy=False) for x in TRACK_FIELDS)
    return (pt, eta), (tracks.offsets, z, error, track_pt, deta, dphi)


@dataclass(frozen=True, eq=False, repr=False)
class AssociationModel:
    """A network for the probability that a jet comes from a candidate vertex.

    Get one from `js.train_association`, and give it to `js.associate` or a processor.
    """

    weights: Floats
    """As `kernels.association.associate` takes them."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """Where the weights came from: the command, the samples and the losses."""
    track_fields = TRACK_FIELDS
    track_selection = TRACK_SELECTION

    def apply(self, jets: Lists, tracks: Lists, most_jets: int | None = None) -> Associated:
        """Take events of jets in falling pT, and their selected tracks, on either device."""
        weights = device_of(jets.offsets).constant(self.weights)
        return associate(jets.offsets, *kernel_inputs(jets, tracks), weights, most_jets)

    @functools.cached_property
    def digest(self) -> str:
        """A short hash of all that the probabilities depend on."""
        return storage.digest("association", {"weights": self.weights})

    def save(self, path: str | Path) -> None:
        """Write the model as a safetensors file."""
        about = {"training": dict(self.training)}
        storage.save(path, "association", about, {"weights": self.weights})

    def __repr__(self) -> str:
        events = self.training.get("events")
        trained = f", trained on {events:,} events" if events else ""
        return f"Association with {len(self.weights) - 1} hidden units{trained}"


def load_association(name: "str | Path | AssociationModel" = "default") -> AssociationModel:
    """Return the shipped association, or the one in a file."""
    if isinstance(name, AssociationModel):
        return name
    path = storage.SHIPPED / f"association{storage.SUFFIX}" if name == "default" else Path(name)
    if not path.is_file():
        raise InputError(
            f"There is no association {name}. Give default, or a file that 'jetsieve train "
            "association' wrote."
        )
    about, arrays = storage.load(path, "association")
    return AssociationModel(arrays["weights"], about["training"])
