"""pT, η, φ and mass, from Cartesian branches and from ROOT's four-vector objects."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import awkward as ak
import numpy as np

from jetsieve.kernels.arrays import Floats

Component = Literal["pt", "eta", "phi", "mass"]
_MEMBERS = {
    "fX": "px", "fY": "py", "fZ": "pz", "fE": "E", "fT": "E",
    "fPt": "pt", "fEta": "eta", "fPhi": "phi", "fM": "mass",
}  # fmt: skip
"""Of TLorentzVector and of ROOT::Math::LorentzVector, with the names that `vector` has for them."""
_CARTESIAN = ("px", "py", "pz", "E")
_GIVEN = {
    "jets": ("pt", "eta", "phi"),
    "reference_jets": ("pt", "eta", "phi"),
    "tracks": ("pt", "eta", "phi"),
    "constituents": ("pt", "eta", "phi"),
    "large_jets": ("pt", "eta", "phi", "mass"),
}
"""What a four-vector gives to each section of a layout."""


def expand_four_vectors(section: str, columns: Any) -> Any:
    """Replace a layout section's `p4`, or its `px`, `py`, `pz` and `E`, by what they give."""
    if not isinstance(columns, dict) or section not in _GIVEN:
        return columns
    columns = dict(columns)
    if "p4" in columns:
        branch = columns.pop("p4")
        return {name: f"{branch}[{name}]" for name in _GIVEN[section]} | columns
    if "energy" in columns and "px" in columns:
        columns["E"] = columns.pop("energy")
    if not set(_CARTESIAN[:3]) <= columns.keys():
        return columns
    branches = [columns.pop(name) for name in _CARTESIAN if name in columns]
    given = {x: {"branch": branches[:3], "component": x} for x in _GIVEN[section][:3]}
    if len(branches) == 4 and "mass" in _GIVEN[section]:
        given["mass"] = {"branch": branches, "component": "mass"}
    return given | columns


def component_of(name: Component, cartesian: Sequence[Floats]) -> Floats:
    """Compute from px, py, pz and, for the mass, E, on either device."""
    px, py, pz, *energy = (x.astype(np.float64) for x in cartesian)
    pt = np.sqrt(px * px + py * py)
    found: Floats
    if name == "pt":
        found = pt
    elif name == "phi":
        found = np.arctan2(py, px)
    elif name == "eta":
        # Padding has no direction.
        slope = pz / np.where(pt == 0, np.inf, pt)
        found = np.arcsinh(slope)
    else:
        found = np.sqrt(np.maximum(energy[0] * energy[0] - pt * pt - pz * pz, 0))
    return found


def _leaves(array: ak.Array) -> Iterator[tuple[str, ak.Array]]:
    for field in array.fields:
        if array[field].fields:
            yield from _leaves(array[field])
        else:
            yield field.rpartition(".")[2], array[field]


def member_of_four_vector(array: ak.Array, name: str) -> ak.Array | None:
    """Return `pt`, `eta`, `phi` or `mass` of a branch of four-vectors; None for any other."""
    members = {_MEMBERS.get(key, key): leaf for key, leaf in _leaves(array)}
    members = {key: leaf for key, leaf in members.items() if key in _MEMBERS.values()}
    if len(members) != 4 or name not in _GIVEN["large_jets"]:
        return None
    import vector

    with np.errstate(all="ignore"):
        found: ak.Array = getattr(vector.zip(members), name)
    return found
