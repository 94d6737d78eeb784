"""What an export calls a tagger's inputs, and which of their values mean "not measured"."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jetsieve.kernels.missing import FAR_SENTINEL, sentinels_of
from jetsieve.models.taggers.base import Tagger


class ExportedInput(NamedTuple):
    """A measured value is finite, above `floor` if there is one, and none of `sentinels`."""

    column: str
    """The tagger's own name for it."""
    name: str
    description: str | None
    floor: float | None
    sentinels: tuple[float, ...]


def exported_inputs(tagger: Tagger[Any], columns: Sequence[str]) -> list[ExportedInput]:
    """Describe those of the tagger's columns, in their order.

    Mass and pT are named after the branch that they were fitted on, since NanoAOD's `mass` is not
    the soft-drop mass.
    """
    origin, kinematics = tagger.origin, (tagger.settings.mass, tagger.settings.pt)
    inputs = []
    for column in columns:
        recipe = origin.columns.get(column)
        name, description, marks = column, None, set(sentinels_of(column))
        if recipe is not None:
            description = str(recipe)
            if len(recipe.branches) == 1 and recipe.scale == 1:
                marks |= set(recipe.missing)
        if column in kinematics and recipe is not None and origin.renames(column):
            name = "_".join(map(origin.field_name, recipe.branch))
            if len(recipe.branches) > 1 or recipe.scale != 1 or name in columns:
                name += "_gev"
        elif column == "mass" and not tagger.training.get("mass_is_not_msoftdrop"):
            description = "The mass that a study takes. On NanoAOD that is msoftdrop, and not mass."

        floors = [mark for mark in marks if mark <= FAR_SENTINEL]
        if column in kinematics:
            floors.append(0.0)
        floor = max(floors, default=None)
        sentinels = [x for x in sorted(marks | {FAR_SENTINEL}) if floor is None or x > floor]
        inputs.append(ExportedInput(column, name, description, floor, tuple(sentinels)))
    return inputs
