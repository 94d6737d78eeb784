"""What network to train, and how."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from jetsieve.kernels.device import DeviceName
from jetsieve.models.dipz.features import Inputs
from jetsieve.models.dipz.output import Output
from jetsieve.models.track_selection import TrackSelection
from jetsieve.settings import Settings


class Architecture(Settings):
    """Hidden layers use ReLU; a linear layer of the width that `output` needs follows the head."""

    inputs: Inputs
    """What the network reads."""
    track_layers: tuple[PositiveInt, ...] = Field(min_length=1)
    """Widths of the layers that each track goes through."""
    jet_layers: tuple[PositiveInt, ...]
    """Widths of the layers that the jet's inputs go through."""
    head_layers: tuple[PositiveInt, ...]
    """Widths of the layers after both are joined."""
    output: Output
    """One Gaussian in z, or a mixture placed at the seeds."""

    @model_validator(mode="after")
    def _mixture_has_seeds(self) -> Self:
        if self.output == "mixture" and not self.inputs.seeded:
            raise ValueError("a mixture output is placed at the seeds, so it needs a seed input")
        return self


PRESETS = {
    "paper": Architecture(
        inputs=Inputs(
            track=("z", "log_pt", "d0", "deta", "dphi", "chi2", "ndof", "q_over_p"),
            jet=("eta", "log_pt"),
            selection=TrackSelection(rank_by="d0"),
        ),
        track_layers=(16,) * 12,
        jet_layers=(32,) * 12,
        head_layers=(32,) * 4,
        output="gaussian",
    ),
    "default": Architecture(
        inputs=Inputs(
            track=(
                *("seed0_distance", "seed0_pull", "seed1_pull", "seed2_pull"),
                *("log_z_error", "log_pt", "pt_share", "deta", "delta_r"),
            ),
            jet=(
                *("eta", "log_pt", "seed_gap"),
                *("seed0_log_error", "seed1_log_error", "seed2_log_error"),
                *("seed0_share", "seed1_share", "seed2_share"),
            ),
        ),
        track_layers=(32, 32, 32),
        jet_layers=(),
        head_layers=(48, 48, 48),
        output="mixture",
    ),
}


class Training(Settings):
    """How to train DIPz. Layers and inputs that are not given come from the preset."""

    ARCHITECTURE: ClassVar[frozenset[str]] = frozenset(
        {
            "preset",
            "track_inputs",
            "jet_inputs",
            "track_layers",
            "jet_layers",
            "head_layers",
            "density",
            "tracks",
        }
    )

    preset: Literal["default", "paper"] = "default"
    """The paper's network, or the default one, which needs only what every experiment has."""
    track_inputs: tuple[str, ...] | None = None
    """Inputs of each track."""
    jet_inputs: tuple[str, ...] | None = None
    """Inputs of the jet."""
    track_layers: tuple[PositiveInt, ...] | None = None
    """Widths of the layers that each track goes through."""
    jet_layers: tuple[PositiveInt, ...] | None = None
    """Widths of the layers that the jet's inputs go through."""
    head_layers: tuple[PositiveInt, ...] | None = None
    """Widths of the layers after both are joined."""
    density: Output | None = None
    """One Gaussian in z, or a mixture placed at the seeds."""
    tracks: TrackSelection | None = None
    """The tracks that the network sees: min_pt, max_abs_z, max_abs_eta, max_tracks and rank_by."""
    epochs: PositiveInt = 40
    """Most passes over the sample. The learning rate falls to zero over this many."""
    patience: PositiveInt = 10
    """Stop after this many epochs without a lower validation loss."""
    batch_size: PositiveInt = 1024
    """Jets in a step."""
    learning_rate: PositiveFloat = 2e-3
    """Adam's highest rate."""
    shuffle_jets: PositiveInt = 1_000_000
    """Jets held in memory and shuffled together."""
    seed: NonNegativeInt = 0
    """Seed of the first weights and of the shuffling."""
    device: DeviceName = "auto"
    """Where to train."""

    def architecture(self) -> Architecture:
        preset = PRESETS[self.preset]
        chosen = {
            "track": self.track_inputs,
            "jet": self.jet_inputs,
            "selection": self.tracks,
        }
        inputs = Inputs(**dict(preset.inputs) | _without_none(chosen))
        changes = {
            "inputs": inputs,
            "track_layers": self.track_layers,
            "jet_layers": self.jet_layers,
            "head_layers": self.head_layers,
            "output": self.density,
        }
        return Architecture(**dict(preset) | _without_none(changes))


def _without_none(values: Mapping[str, object]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
