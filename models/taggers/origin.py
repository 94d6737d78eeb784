"""The branches that a tagger's columns were made from, and how to find them again in a table.

A layout gives branches names of its own: on NanoAOD, `mass` is `FatJet_msoftdrop`. A table that
holds the branches themselves also has a `mass`, which is another quantity.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import awkward as ak
import numpy as np
import pydantic

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.missing import is_sentinel
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.table import (
    column_of,
    constituents_of,
    names_in,
    require_one_length,
    spelling,
)

METADATA_KEY = b"jetsieve.origin"
"""Where an Arrow table's schema holds the origin of its columns, as JSON."""


class Recipe(pydantic.BaseModel, frozen=True):
    """A column is the sum of `branch`, divided by `over` and multiplied by `scale`."""

    branch: tuple[str, ...] = pydantic.Field(min_length=1)
    over: str | None = None
    scale: pydantic.FiniteFloat = 1.0
    missing: tuple[float, ...] = ()
    """The values by which any of those branches says "not measured"."""

    @property
    def branches(self) -> tuple[str, ...]:
        return (*self.branch, self.over) if self.over else self.branch

    def __str__(self) -> str:
        text = " + ".join(self.branch)
        if len(self.branch) > 1 and (self.over or self.scale != 1):
            text = f"({text})"
        if self.over:
            text += f" / {self.over}"
        return text if self.scale == 1 else f"{text} × {self.scale:g}"

    def read(self, table: Any) -> Floats:
        parts = {name: column_of(table, name) for name in self.branches}
        require_one_length(parts)
        total = parts[self.branch[0]]
        for name in self.branch[1:]:
            total = total + parts[name]
        if self.over:
            with np.errstate(divide="ignore", invalid="ignore"):
                total = total / parts[self.over]
        if self.scale != 1:
            total = total * self.scale
        if self.missing:
            for part in parts.values():
                total = np.where(is_sentinel(part, self.missing), np.nan, total)
        return total


class Origin(pydantic.BaseModel, frozen=True):
    """The part of `training["origin"]` that says where the columns came from."""

    columns: dict[str, Recipe] = {}
    prefix: str | None = None
    """What the jets' branches start with. NanoEvents' fields do without it."""

    @classmethod
    def of(cls, record: Mapping[str, Any] | None) -> "Origin":
        try:
            return cls.model_validate({} if record is None else record)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"The origin is not understood ({'.'.join(map(str, first['loc']))}: "
                f"{first['msg']}). Give that of a result's columns, or none."
            ) from None

    def field_name(self, branch: str) -> str:
        return branch.removeprefix(self.prefix or "")

    def spelled_as(self, name: str, present: Collection[str]) -> Recipe | None:
        """Return the column's recipe in the table's names, if the table has all its branches."""
        recipe = self.columns.get(name)
        if recipe is None or name == CONSTITUENTS:
            return None
        spelled = {x: x if x in present else self.field_name(x) for x in recipe.branches}
        if any(field not in present for field in spelled.values()):
            return None
        over = spelled[recipe.over] if recipe.over else None
        return recipe.model_copy(
            update={"branch": tuple(spelled[x] for x in recipe.branch), "over": over}
        )

    def renames(self, name: str) -> bool:
        """Whether the column is something else than the branch of its own name."""
        recipe = self.columns.get(name)
        if recipe is None:
            return False
        return [self.field_name(x) for x in recipe.branches] != [self.field_name(name)]


def origin_in(table: Any) -> dict[str, Any] | None:
    """Return the origin that a result's columns carry, or None for any other table."""
    metadata = getattr(table.schema, "metadata", None) if hasattr(type(table), "schema") else None
    if not metadata or METADATA_KEY not in metadata:
        return None
    record: dict[str, Any] = json.loads(metadata[METADATA_KEY])
    return record


def find_recipes(
    table: Any, names: Sequence[str], origin: Origin, kinematics: Collection[str]
) -> dict[str, Recipe]:
    """Say how to get each named column from the table.

    The branches that a column was made from come before a column of its own name.

    Args:
        table: A jet table, with the branches or with the columns made from them.
        names: The columns wanted.
        origin: What they were made from when the tagger was fitted.
        kinematics: The names of mass and pT, which branches of other meanings often have too.
    """
    recipes = {name: Recipe(branch=(name,)) for name in names}
    if not origin.columns or origin_in(table) is not None:
        return recipes
    present = names_in(table)
    found = {name: origin.spelled_as(name, present) for name in names}
    holds_branches = _is_collection(table, origin) or any(
        recipe is not None and name not in present for name, recipe in found.items()
    )
    for name, recipe in found.items():
        if recipe is None:
            if holds_branches and name in kinematics and origin.renames(name):
                raise InputError(
                    f"The tagger's '{name}' was {origin.columns[name]}, which this table of "
                    "branches lacks. Add it, or tell predict which column stands for it, as in "
                    f"columns={{'{name}': 'NAME'}}."
                )
        elif holds_branches:
            recipes[name] = recipe
        elif recipe.branches == (name,):
            # Under the tagger's own name, a column is in the tagger's own unit.
            recipes[name] = recipe.model_copy(update={"scale": 1.0})
        elif not any(origin.renames(field) for field in recipe.branches):
            recipes[name] = recipe
    return recipes


def _is_collection(table: Any, origin: Origin) -> bool:
    """Whether the table is NanoEvents' collection of those jets, such as `FatJet`."""
    if not isinstance(table, ak.Array) or not origin.prefix:
        return False
    return bool(table.layout.purelist_parameter("__record__") == origin.prefix.rstrip("_."))


def read_recipes(table: Any, recipes: Mapping[str, Recipe]) -> dict[str, Floats]:
    """Return the columns that the recipes make, which must be equally long."""
    columns = {
        name: constituents_of(table, recipe.branch[0])
        if name == CONSTITUENTS
        else recipe.read(table)
        for name, recipe in recipes.items()
    }
    require_one_length(columns)
    return columns


def other_mass(table: Any, recipe: Recipe) -> str | None:
    """Return NanoAOD's `msoftdrop`, if the recipe reads a `mass` beside it that differs.

    Runs take the first as the mass, and a table's `mass` is then the ungroomed one.
    """
    if [field.lower() for field in recipe.branches] not in (["mass"], ["fatjet_mass"]):
        return None
    if origin_in(table) is not None:
        return None
    mass = recipe.branch[0]
    other = spelling(mass[: -len("mass")] + "msoftdrop", names_in(table))
    if other is None or np.array_equal(column_of(table, mass), column_of(table, other), True):
        return None
    return other
