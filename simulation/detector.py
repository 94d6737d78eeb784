"""The parametric detector's settings."""

from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from jetsieve.errors import InputError
from jetsieve.settings import Settings

PRESETS = {
    "run3": {},
    "hl-lhc": {"track_max_eta": 4.0, "z0_resolution": 0.015, "z0_scattering": 0.04},
}


class Detector(Settings):
    """Lengths are in mm and energies in GeV."""

    beam_spot_width: PositiveFloat = 38.0
    """Spread of the collisions along z."""
    stochastic_term: NonNegativeFloat = 0.5
    """A tower's relative energy resolution is this over √E."""
    tower_threshold: PositiveFloat = 1.0
    """Least transverse energy of a tower."""
    track_min_pt: PositiveFloat = 1.0
    """Least pT of a track."""
    track_max_eta: float = Field(2.5, gt=0, le=4)
    """The tracker's reach. Beyond 2.5, the calorimeter reaches |η| = 4.8 in place of 3.2."""
    track_efficiency: float = Field(0.85, gt=0, le=1)
    """Share of the charged particles in acceptance that leave a track."""
    z0_resolution: PositiveFloat = 0.06
    """Resolution in z0 of a very hard track."""
    z0_scattering: NonNegativeFloat = 0.15
    """Multiple scattering adds this × cosh^1.5 η / pT to it, in quadrature."""
    tail_fraction: float = Field(0.03, ge=0, le=1)
    """Share of the tracks whose true errors are five times the stated ones."""
    fake_fraction: float = Field(0.02, ge=0, le=1)
    """Fake tracks for each real one."""
    subjet_radius: PositiveFloat = 0.2
    """Radius of the kt subjets by which large-radius jets are trimmed."""
    trim_fraction: float = Field(0.05, ge=0, lt=1)
    """Trimming drops subjets with less than this fraction of the jet's pT."""

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if given not in PRESETS:
            raise InputError(f"There is no detector {given}. Choose one of {', '.join(PRESETS)}.")
        return PRESETS[given]

    @property
    def calorimeter_max_eta(self) -> float:
        return 3.2 if self.track_max_eta <= 2.5 else 4.8
