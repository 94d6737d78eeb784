"""What values each field can have. Files and direct calls are checked by the same rules."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.cone import wrap_phi
from jetsieve.kernels.device import first_true, gpu_of
from jetsieve.kernels.missing import is_filler
from jetsieve.kernels.reductions import count_equal

Refusal = Callable[[str, int], InputError]
"""Makes the error for a problem in a row, adding the place and the cure."""


class _Range(NamedTuple):
    low: float
    high: float
    rule: str | None
    """Why a value outside is refused. Without one, only fillers such as -999 are suspect there."""


_POSITIVE = _Range(0, math.inf, "it cannot be negative")
_RAPIDITY = _Range(-25, 25, "no η at the LHC is that large")
# The difference of two angles in different conventions reaches 3π.
_AZIMUTH = _Range(-13, 13, "an angle must be in radians")
_NEAR_THE_BEAM_SPOT = _Range(-998, 998, None)
_RANGES = {
    **dict.fromkeys(("pt", "z_error", "sigma", "chi2", "ndof"), _POSITIVE),
    **dict.fromkeys(("eta", "deta"), _RAPIDITY),
    **dict.fromkeys(("phi", "dphi"), _AZIMUTH),
    **dict.fromkeys(("z", "true_z", "d0"), _NEAR_THE_BEAM_SPOT),
    "theta": _Range(0, 3.15, "a polar angle must be between 0 and π"),
    "charge": _Range(-3, 3, "no track has such a charge"),
}
"""In mm and GeV. Wrong units of length and energy are found later, from a whole dataset."""
_ROUNDED_PI = 3.15
"""Files that store angles in few bits round π up."""


def checked(field: str, values: Array, refusal: Refusal, scale: float = 1.0) -> Array:
    """Return a field's values with angles in [-π, π], and NaN for fillers such as -999.

    Args:
        field: The name in the event record. A field with no rule is returned as it is.
        values: (N,) values in mm and GeV. They are not changed in place.
        refusal: Raised for any other value that the field cannot have.
        scale: What the stored values were multiplied by.
    """
    if field not in _RANGES or not len(values):
        return values
    low, high, rule = _RANGES[field]
    # The CPU skips what the extremes rule out. A GPU would have to be waited for.
    least, most = -math.inf, math.inf
    if not gpu_of(values):
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    if least < low or most > high:
        outside = (values < low) | (values > high)
        stored = _as_stored(values, scale)
        filler = outside & is_filler(stored)
        if rule and (row := first_true(outside & ~filler)) is not None:
            raise refusal(f"is {stored[row]:g}, but {rule}", row)
        values = np.where(filler, np.nan, values.astype(np.result_type(values, np.float32)))
    if field in ("phi", "dphi") and (least < -_ROUNDED_PI or most > _ROUNDED_PI):
        values = np.where(np.abs(values) > _ROUNDED_PI, wrap_phi(values), values)
    return values


def _as_stored(values: Array, scale: float) -> Floats:
    """Undo a change of units, and its rounding of whole numbers."""
    stored = values.astype(np.float64) / scale
    whole = np.rint(stored)
    with np.errstate(invalid="ignore"):
        return np.where(abs(stored - whole) <= 1e-6 * abs(whole), whole, stored)


def is_padding(pt: Array) -> Mask:
    """Return the empty slots of a stored pT, which hold 0, -1, -999 or the like."""
    padding: Mask = (pt == 0) | ((pt < 0) & is_filler(pt))
    return padding


def find_padding(pt: Array) -> Mask | None:
    """As `is_padding`, for a host array; None if it has no such slot."""
    return is_padding(pt) if len(pt) and np.fmin.reduce(pt) <= 0 else None


def refuse_false_vertex(offsets: Integers, true_z: Array, refusal: Refusal, scale: float) -> None:
    """Refuse a true z that far more events have than any other: it marks unmatched jets.

    Jets with one true z count as from one vertex, so a marker such as 0 would make a false one.
    The jets of one event may share a z, and a file may repeat all of its events.

    Args:
        offsets: (events + 1,) where each event's jets begin.
        true_z: (jets,) in mm, and NaN where it is not known.
        refusal: Makes the error.
        scale: What the stored values were multiplied by.
    """
    # Adding zero turns -0 into 0. Sorting the bits as integers is the quickest way here.
    single = true_z.astype(np.float32) + np.float32(0)
    is_last = count_equal(offsets, single)[0] == 1
    bits = np.sort(single[is_last & np.isfinite(single)].view(np.int32))
    starts = np.flatnonzero(np.append(True, bits[1:] != bits[:-1]))[: len(bits)]
    found, n_events = bits[starts], np.diff(starts, append=len(bits))
    if len(found) < 2:
        return
    # There may be several markers, so the fourth commonest value stands for real vertices.
    usual = np.sort(n_events)[-min(4, len(found))]
    common = np.flatnonzero(n_events > 2 * usual)
    z = found[common].view(np.float32)
    stored = _as_stored(z, scale)
    # Real values that are stored in few bits also coincide now and then, but seldom at 0 or -1.
    is_marker = (stored == 0) | is_filler(stored) | (n_events[common] >= max(8, 5 * usual))
    if is_marker.any():
        first = is_marker.argmax()
        problem = (
            f"is exactly {stored[first]:g} in {n_events[common[first]]} events, so these jets "
            "would count as from one vertex"
        )
        raise refusal(problem, int(np.argmax(true_z.astype(np.float32) == z[first])))
