"""The settings that all taggers share."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PositiveFloat

from jetsieve.settings import Settings

Side = Literal["high", "low"]
Bounds = tuple[float, float]


def _rising(bounds: Bounds) -> Bounds:
    if not bounds[0] < bounds[1]:
        raise ValueError("give the lower end first, and then a higher one")
    return bounds


Range = Annotated[tuple[float, float], AfterValidator(_rising)]
PositiveRange = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_rising)]


class Kinematics(Settings):
    mass: str = "mass"
    """The column that scores are to be independent of."""
    pt: str = "pt"
    """The column of the jet's pT."""
    mass_range: PositiveRange = (50.0, 300.0)
    """LOW,HIGH of the mass, in GeV."""
    pt_range: PositiveRange = (200.0, 2000.0)
    """LOW,HIGH of the pT, in GeV."""


class TaggerSettings(Kinematics):
    mass_range: PositiveRange = Kinematics().mass_range
    """Of the mass, in GeV. If given, jets outside are left out of the fit and counted. If not, the
    fit covers all jets, and only a study takes the default."""
    pt_range: PositiveRange = Kinematics().pt_range
    """Of the pT, in GeV, in the same way."""
    label: str | None = "label"
    """The column with 1 for signal and 0 for background. Without one, all are background."""
    weight: str | None = None
    """The column of weights: by default `weight` in any letter case, if there is one."""

    def given(self) -> dict[str, Any]:
        """The settings that were named, for another tagger to be made with."""
        return self.model_dump(exclude_unset=True)

    def is_given(self, name: str) -> bool:
        """Whether the setting was named, even if as its default."""
        return name in self.model_fields_set

    def is_changed(self, name: str) -> bool:
        """Whether the setting differs from its default."""
        return bool(getattr(self, name) != type(self).model_fields[name].default)
