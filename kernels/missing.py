"""Which values mean "not measured". Files and direct calls share these rules."""

from collections.abc import Sequence

import numpy as np

from jetsieve.kernels.arrays import Array, Mask
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES

FAR_SENTINEL = -999.0
"""A sentinel of this or less also stands for every value below it."""
_NEVER_NEGATIVE = {
    *VARIABLES, MULTIPLICITY, "mass", "msoftdrop", "n2b1", "n3b1", "tau1", "tau2", "tau3", "tau32",
}  # fmt: skip


def sentinels_of(name: str) -> tuple[float, ...]:
    """Return the values by which frameworks mark a failure of the jet column of this name."""
    return (-1.0, FAR_SENTINEL) if name in _NEVER_NEGATIVE else ()


def is_sentinel(values: Array, sentinels: Sequence[float]) -> Mask:
    found = np.zeros_like(values, bool)
    for sentinel in sentinels:
        found |= values <= sentinel if sentinel <= FAR_SENTINEL else values == sentinel
    return found


def is_measured(name: str, values: Array, sentinels: Sequence[float] = ()) -> Mask:
    """Return False for NaN, infinity, -999, the column's usual sentinels and any further ones."""
    marked = is_sentinel(values, (*sentinels_of(name), *sentinels))
    measured: Mask = np.isfinite(values) & (values != FAR_SENTINEL) & ~marked
    return measured
