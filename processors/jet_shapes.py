"""Substructure from users' own constituents."""

from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels import device
from jetsieve.kernels import substructure as kernel
from jetsieve.kernels.jagged import join, record, split, values


def substructure(constituents: Any) -> ak.Array:
    """Each jet's ten tagger inputs, `n_constituents`, `pt`, `eta`, `phi` and `mass`.

    `constituents` is jets × constituents or events × jets × constituents, in GeV, with the fields
    `px`, `py`, `pz`, `E` or `pt`, `eta`, `phi` and optionally `mass`, or any four-vectors. They are
    used as they are, so groom first. A jet with fewer than three gets NaN.
    """
    array, levels = ak.Array(constituents), []
    if "px" not in array.fields and all(hasattr(array, name) for name in ("px", "py", "pz", "E")):
        array = ak.zip({name: getattr(array, name) for name in ("px", "py", "pz", "E")})
    while array.ndim > 1:
        offsets, array = split(array, "constituents")
        levels.append(offsets)
    fields = set(array.fields)
    energy = next((name for name in ("E", "e", "energy") if name in fields), None)
    cartesian = bool(energy) and {"px", "py", "pz"} <= fields
    if not levels or not (cartesian or {"pt", "eta", "phi"} <= fields):
        raise InputError(
            "Constituents are lists of records with px, py, pz and E, or pt, eta and phi."
        )
    xp = device.module_of(levels[-1])

    def column(name: str | None) -> Any:
        return values(array[name], f"constituents.{name}").astype(np.float64)

    if cartesian:
        momenta = [column(name) for name in ("px", "py", "pz", energy)]
    else:
        pt, eta, phi = map(column, ("pt", "eta", "phi"))
        total = (
            column(energy)
            if energy
            else xp.hypot(pt * xp.cosh(eta), column("mass") if "mass" in fields else 0)
        )
        momenta = [pt * xp.cos(phi), pt * xp.sin(phi), pt * xp.sinh(eta), total]
    broken = ~xp.isfinite(sum(momenta)) | (
        (momenta[3] <= abs(momenta[2])) & (momenta[0] ** 2 + momenta[1] ** 2 > 0)
    )
    if broken.any():
        jet = int((levels[-1] <= broken.argmax()).sum()) - 1
        raise InputError(
            f"A constituent of jet {jet} is not finite, or has an energy below |pz|. Remove "
            "it first."
        )
    result = record(kernel.substructure(levels[-1], *momenta), len(levels[-1]) - 1)
    for offsets in reversed(levels[:-1]):
        result = join(offsets, result)
    return result
