"""A jet's constituents as the inputs of a Deep Sets network.

Angles are measured from the jet's two prongs, in units of their distance, so that a W looks alike
at every boost. The formulas run on both devices and on the ONNX tracer.
"""

from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.jagged import Lists, Spread, join, record
from jetsieve.kernels.missing import is_measured
from jetsieve.kernels.reductions import highest_in_lists, sum_in_lists
from jetsieve.models.formulas import Library, Operand, wrap_angle

CONSTITUENTS = "constituents"
"""The one column of a jet table that holds a list for each jet."""
FIELDS = ("pt", "eta", "phi")
_CORE = 0.02
"""Distances below this fraction of the prongs' distance look alike."""


def as_constituents(column: Any) -> ak.Array:
    """Bring lists of records or four-vectors to plain records of `FIELDS` in float32."""
    try:
        array = ak.Array(column)
        array = ak.zip({name: getattr(array, name) for name in FIELDS})
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"The column '{CONSTITUENTS}' must hold a list for each jet, of records with pt, eta "
            "and phi."
        ) from None
    lists = Lists.of(array, FIELDS, CONSTITUENTS)
    fields = {name: x.astype("f4", copy=False) for name, x in lists.columns.items()}
    return join(lists.offsets, record(fields, int(lists.offsets[-1])))


def as_lists(column: Any) -> Lists:
    """Return the constituents in the kernels' form, which they may have already."""
    return column if isinstance(column, Lists) else Lists.of(column, FIELDS, CONSTITUENTS)


def _is_padding(lists: Lists) -> Mask:
    """Padding has no positive pT. NaN is none, so that its jet counts as not measured."""
    return lists["pt"] <= 0


def are_measured(lists: Lists) -> Mask:
    """Whether each jet has constituents, all of them measured."""
    sound = np.isfinite(lists["pt"])
    sound &= is_measured("eta", lists["eta"])
    sound &= is_measured("phi", lists["phi"])
    # One NaN spoils its jet's sum.
    marks = np.where(sound, np.ones_like(lists["pt"], "f4"), np.nan)
    return sum_in_lists(lists.offsets, np.where(_is_padding(lists), 0, marks)) > 0


def formulas(
    pt: Operand, eta: Operand, phi: Operand, at_highest: Callable[..., list[Operand]], xp: Library
) -> list[Operand]:
    """Each constituent's inputs, from its pT in GeV and its direction.

    `at_highest(key, *columns)` gives their values where `key` is highest in the constituent's jet.
    """

    def distance(other_eta: Operand, other_phi: Operand) -> Operand:
        deta, dphi = eta - other_eta, wrap_angle(phi - other_phi, xp)
        return xp.sqrt(deta * deta + dphi * dphi)

    # The hardest constituent marks one prong, and the one with the most pT across it the other.
    first = distance(*at_highest(pt, eta, phi))
    *direction, apart = at_highest(pt * first, eta, phi, first)
    apart = xp.maximum(apart, 1e-4)
    first, second = first / apart, distance(*direction) / apart
    along = (first * first - second * second) * 0.5
    return [
        xp.log(pt),
        xp.sqrt(pt) * 0.1,
        xp.log(first + _CORE),
        xp.log(second + _CORE),
        along / (abs(along) + 1),
        xp.log(apart),
    ]


def features(given: Lists, jet_pt: Floats) -> tuple[Floats, Integers]:
    """Return float32 (inputs, constituents) and each jet's offsets, for measured jets.

    The constituents are scaled to add up to the jet's pT, so their own unit does not matter.
    """
    lists = given.select(~_is_padding(given))
    spread = Spread(lists.offsets, lists["pt"])
    scale = (jet_pt / sum_in_lists(lists.offsets, lists["pt"])).astype("f4")

    def at_highest(key: Floats, *columns: Floats) -> list[Floats]:
        highest = highest_in_lists(lists.offsets, key)
        return [spread(x.take(highest)) for x in columns]

    x = formulas(lists["pt"] * spread(scale), lists["eta"], lists["phi"], at_highest, np)
    return np.stack(x), lists.offsets
