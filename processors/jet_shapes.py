"""Substructure from users' own constituents."""

from collections.abc import Sequence
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels import substructure as kernel
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.device import DeviceName, device_of, for_user, get_device, module_of
from jetsieve.kernels.jagged import join, record, split, values
from jetsieve.kernels.missing import FAR_SENTINEL, is_filler
from jetsieve.models.formulas import MAX_ABS_ETA

_CARTESIAN = ("px", "py", "pz")
_POLAR = ("pt", "eta", "phi")
_SPELLINGS = {"energy": ("e", "energy"), "mass": ("m", "mass")}
"""In any letter case. The other quantities have only their own names."""
_LEAST_ENERGY = 0.9
"""As a fraction of the momentum. Rounded storage puts a massless particle's slightly below 1."""
_LEAST_MASS = -0.1
"""As a fraction of the momentum. ROOT stores a rounded m² below zero as a negative mass."""


def substructure(constituents: Any, device: DeviceName = "auto") -> ak.Array:
    """Compute the taggers' ten inputs from each jet's constituents.

    The constituents are used as they are, so groom first. Padding is dropped: None, and entries
    whose pT is 0 or a filler such as -1 or -999. A jet with under three others gets NaN.

    Args:
        constituents: Jets × constituents or events × jets × constituents, in GeV. They are any
            four-vectors, or records with `px`, `py`, `pz` or `pt`, `eta`, `phi`, and with an
            energy (`E`, `energy`) or a mass (`m`, `mass`), in any letter case. With `pt` and
            neither of those they are massless.
        device: Where to compute. `auto` does so where the arrays are.

    Returns:
        A record for each jet, with `tau21`, `c2`, `d2`, `angularity`, `aplanarity`,
        `fox_wolfram20`, `kt_dr`, `planar_flow`, `sqrt_d12` and `zcut12`, and `n_constituents`,
        `pt`, `eta`, `phi` and `mass`. It is on the input's device.

    Raises:
        InputError: For a value that no particle can have, naming its field and jet.

    Example:
        >>> parts = ak.zip({"pt": [[90, 70, 5]], "eta": [[0, 0.4, 0.1]], "phi": [[0, 0.3, 0.2]]})
        >>> js.substructure(parts).d2
    """
    array, levels = _as_records(constituents), []
    while array.ndim > 1:
        offsets, array = split(array, "constituents")
        levels.append(offsets)
    fields = _find_fields(array.fields if levels else [])
    parts = _Constituents(array, fields, levels[-1])
    worker = device_of(levels[-1]) if device == "auto" else get_device(device)
    found = kernel.substructure(*map(worker.put, (levels[-1], *parts.four_momenta())))
    columns = dict(zip(found, for_user(levels[-1], *found.values()), strict=True))
    result = record(columns, len(levels[-1]) - 1)
    for offsets in reversed(levels[:-1]):
        result = join(offsets, result)
    return result


def _as_records(constituents: Any) -> ak.Array:
    try:
        array = ak.Array(constituents)
    except (TypeError, ValueError):
        raise InputError(
            f"The constituents are a {type(constituents).__name__}. Give an Awkward array with a "
            "list of records for each jet."
        ) from None
    names = (*_CARTESIAN, "E")
    # Four-vectors may be stored in coordinates that we do not know, such as rho and tau.
    if not _has_momentum(array.fields) and all(hasattr(array, name) for name in names):
        return ak.zip({name: getattr(array, name) for name in names})
    return array


def _has_momentum(present: Sequence[str]) -> bool:
    """Whether the fields give the whole four-momentum, in coordinates that we read."""
    lower = {field.lower() for field in present}
    has_direction = lower >= set(_CARTESIAN) or lower >= set(_POLAR)
    return has_direction and not lower.isdisjoint(_SPELLINGS["energy"] + _SPELLINGS["mass"])


def _find_fields(present: Sequence[str]) -> dict[str, str]:
    """Return the field for each quantity that is to be read."""

    def find(*quantities: str) -> dict[str, str]:
        found = {}
        for quantity in quantities:
            spellings = _SPELLINGS.get(quantity, (quantity,))
            matches = [field for field in present if field.lower() in spellings]
            if len(matches) > 1:
                raise InputError(
                    f"The constituents' {quantity} could be {' or '.join(matches)}. Keep one."
                )
            if not matches:
                return {}
            found[quantity] = matches[0]
        return found

    fourth = find("energy") or find("mass")
    if fourth and (cartesian := find(*_CARTESIAN)):
        return cartesian | fourth
    if polar := find(*_POLAR):
        return polar | fourth
    raise InputError(
        "Constituents are lists of records with px, py, pz and E, or pt, eta and phi. These have "
        f"{', '.join(present) or 'no such lists'}."
    )


def _is_negative_filler(column: Floats) -> Mask:
    found = column < 0
    # Most arrays hold no negative value, and are spared the comparisons.
    return found & is_filler(column) if found.any() else found


class _Constituents:
    """Flat constituents in float64, with zeros in place of padding."""

    def __init__(self, array: ak.Array, fields: dict[str, str], offsets: Integers) -> None:
        self._fields, self._offsets, self._xp = fields, offsets, module_of(offsets)
        given = {
            quantity: values(array[field], f"constituents.{field}").astype(np.float64)
            for quantity, field in fields.items()
        }
        if "pt" in given:
            padding = (given["pt"] == 0) | _is_negative_filler(given["pt"])
        else:
            px, py = given["px"], given["py"]
            fourth = given["energy"] if "energy" in given else given["mass"]
            padding = (px == py) & ((px == 0) | (_is_negative_filler(fourth) & is_filler(px)))
        first = array[next(iter(fields.values()))]
        if first.layout.is_option:
            padding |= values(ak.is_none(first))
        for quantity, column in given.items():
            column[padding] = 0
            self._require(self._xp.isfinite(column), quantity, "is not finite in")
        self._columns = given

    def four_momenta(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return px, py, pz and the energy. Any φ is taken, as its sine and cosine are."""
        xp, given = self._xp, self._columns
        if "pt" in given:
            pt, eta, phi = (given[name] for name in _POLAR)
            self._require(pt >= 0, "pt", "has a negative")
            self._require(abs(eta) < MAX_ABS_ETA, "eta", "has an impossible")
            self._require(phi != FAR_SENTINEL, "phi", "has a sentinel as its")
            px, py, pz = pt * xp.cos(phi), pt * xp.sin(phi), pt * xp.sinh(eta)
        else:
            px, py, pz = (given[name] for name in _CARTESIAN)
        momentum = xp.sqrt(px * px + py * py + pz * pz)
        if "energy" in given:
            energy = given["energy"]
            enough = (energy > abs(pz)) & (energy >= _LEAST_ENERGY * momentum)
            self._require(enough | (momentum == 0), "energy", "has more momentum than")
        elif "mass" in given:
            mass = given["mass"]
            self._require(mass >= _LEAST_MASS * momentum, "mass", "has a negative")
            energy = xp.hypot(momentum, mass)
        else:
            energy = momentum
        return px, py, pz, energy

    def _require(self, sound: Mask, quantity: str, problem: str) -> None:
        if not sound.all():
            jet = int((self._offsets <= sound.argmin()).sum()) - 1
            raise InputError(
                f"A constituent of jet {jet} {problem} '{self._fields[quantity]}'. Check that "
                "field and its unit, or remove the constituent first."
            )
