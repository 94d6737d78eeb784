"""Random numbers that belong to a jet, and not to a chunk."""

from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from jetsieve.errors import InputError
from jetsieve.kernels.jagged import join, unpack


def normal(*keys: Any, seed: int = 0) -> ak.Array:
    """Draw a standard normal number for each jet, which is the same in any chunk and any run.

    Args:
        *keys: Arrays that together tell the jets apart, such as the event's number and the jet's
            η. They are broadcast against each other.
        seed: Another seed gives independent numbers. Give `Up` and `Down` the same.

    Returns:
        Float64 numbers in the shape of the keys.

    Example:
        >>> def smeared(events):
        ...     return events.Jet_pt * (1 + 0.05 * js.normal(events.event, events.Jet_eta))
    """
    if not keys:
        raise InputError("js.normal needs keys, as in js.normal(events.event, events.Jet_eta).")
    state = _mixed(np.array([seed]).astype(np.uint64))
    for key in ak.broadcast_arrays(*(ak.from_regular(key, axis=None) for key in keys)):
        levels, flat = unpack(ak.Array(key), "a key")
        is_float = flat.dtype.kind == "f"
        # Adding zero turns -0 into 0.
        bits = (flat.astype(np.float64) + 0).view(np.uint64) if is_float else flat.astype(np.uint64)
        state = _mixed(state ^ bits)
    numbers = ak.Array(ndtri(((state >> 12) + 0.5) / 2.0**52))
    for offsets in reversed(levels):
        numbers = join(offsets, numbers)
    return numbers


def _mixed(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One step of SplitMix64, in which each bit of the result depends on all of the state's."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    state ^= state >> 31
    return state
