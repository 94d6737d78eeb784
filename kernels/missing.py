"""Which values mean "not measured". Files and direct calls share these rules."""

import re
from collections.abc import Sequence

import numpy as np

from jetsieve.kernels.arrays import Array, Mask
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES

FAR_SENTINEL = -999.0
"""A sentinel of this or less also stands for every value below it."""
_NEVER_NEGATIVE = {
    *VARIABLES, MULTIPLICITY, "mass", "msoftdrop", "n2b1", "n3b1", "lsf3",
    "tau1", "tau2", "tau3", "tau4", "tau32",
}  # fmt: skip
_CMS_PROBABILITY = re.compile(r"particlenet|globalpart|deeptag|btag(dd|deep|csv|pnet|upart)")
"""CMS's taggers give -10 or -1 for a jet that they skip, and a sum of two outputs can be -2."""
_CMS_SIGNED_SCORE = re.compile(r"btag(cmva|hbb)")
_SIGNED = re.compile(
    r"(.*_)?(d?eta|d?phi|y|rapidity|p[xyz]|rawfactor)|.*(charge|weight|idx|index|pdgid|flavou?r).*"
)


def _plain(name: str) -> str:
    """`FatJet_msoftdrop` and `FatJet.msoftdrop` are both `msoftdrop`."""
    return name.lower().rpartition(".")[2].removeprefix("fatjet_")


def sentinels_of(name: str) -> tuple[float, ...]:
    """Return the values by which frameworks mark a failure of the jet column of this name."""
    name = _plain(name)
    if name in _NEVER_NEGATIVE:
        return (-1.0, FAR_SENTINEL)
    if _CMS_PROBABILITY.match(name):
        return (-1.0, -2.0, -10.0, FAR_SENTINEL)
    if _CMS_SIGNED_SCORE.match(name):
        return (-10.0, FAR_SENTINEL)
    return ()


def can_be_minus_one(name: str) -> bool:
    """Return whether -1 is an ordinary value of the column, as of an η, a charge or an index."""
    name = _plain(name)
    return bool(_SIGNED.fullmatch(name) or _CMS_SIGNED_SCORE.match(name))


def is_sentinel(values: Array, sentinels: Sequence[float]) -> Mask:
    """Return where `values` holds one of the `sentinels`. It runs on either device."""
    found: Mask = np.zeros_like(values, bool)
    for sentinel in sentinels:
        found |= values <= sentinel if sentinel <= FAR_SENTINEL else values == sentinel
    return found


def is_measured(name: str, values: Array, sentinels: Sequence[float] = ()) -> Mask:
    """Return False for NaN, infinity, -999, the column's usual sentinels and any further ones."""
    marked = is_sentinel(values, (*sentinels_of(name), *sentinels))
    measured: Mask = np.isfinite(values) & (values != FAR_SENTINEL) & ~marked
    return measured


def is_filler(values: Array) -> Mask:
    """Return where `values` holds what people fill an empty slot with: -1, ±9, ±99, ±999, ...

    This says "not measured" only of a value that the quantity cannot have, such as a negative pT.
    """
    size = np.abs(values)
    filler: Mask = (size >= -FAR_SENTINEL) & (values == np.rint(values))
    for usual in (1, 9, 10, 99, 100):
        filler |= size == usual
    return filler
