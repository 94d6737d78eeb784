"""Which jets enter the pile-up study, and in what order."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.compile import formula
from jetsieve.kernels.jagged import select_in_lists
from jetsieve.kernels.launch import ForEach
from jetsieve.settings import Settings


class JetSelection(Settings):
    min_pt: NonNegativeFloat = 20.0
    """Jets need a pT above this, in GeV."""
    max_eta: PositiveFloat = 2.4
    """Jets need an |η| below this."""

    def passes(self, pt: Floats, eta: Floats) -> Mask:
        return (pt > self.min_pt) & (pt < np.inf) & (np.abs(eta) < self.max_eta)


def in_falling_pt(offsets: Integers, pt: Floats, keep: Mask) -> tuple[Integers, Integers]:
    """Return the kept jets' offsets, and their index in falling pT within each event."""
    selected, index = select_in_lists(offsets, keep)
    _sort_each(selected, index, pt)
    return selected, index


@formula
def _sort_by_pt(
    event: int, _reals: Floats, _integers: Integers, offsets: Integers, index: Integers, pt: Floats
) -> None:
    # Files are nearly always in order, and then an insertion sort is a single pass.
    for start in range(offsets[event] + 1, offsets[event + 1]):
        jet, position = index[start], start
        while position > offsets[event] and pt[index[position - 1]] < pt[jet]:
            index[position] = index[position - 1]
            position -= 1
        index[position] = jet


_sort_each = ForEach(_sort_by_pt, grain=500_000)
