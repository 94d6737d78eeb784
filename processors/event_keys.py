"""Numbers that tell events apart, by which the same events show in two files."""

from collections.abc import Mapping, Sequence

import numpy as np

from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection
from jetsieve.kernels.arrays import Array, Integers

_MIXER = np.int64(0x2545F4914F6CDD1D)


def event_keys(chunk: Chunk, events: Mapping[str, Array], jet_branches: Sequence[str]) -> Integers:
    """Return a hash of each event that has jets, from its numbers and its first jet.

    The numbers alone will not do, since simulation often starts them anew in each file.

    Args:
        chunk: the events.
        events: their `event` number and, where there are any, `run` and `luminosity_block`.
        jet_branches: two branches of the jets, such as their pT and η.
    """
    jets = Collection(chunk, jet_branches[0])
    with_jets = np.flatnonzero(np.diff(jets.offsets))
    numbers = [events[name] for name in ("run", "luminosity_block", "event") if name in events]
    parts = [np.nan_to_num(column[with_jets]) for column in numbers]
    for branch in jet_branches:
        parts.append(jets.branch(branch)[jets.offsets[with_jets]].astype("f4").view(np.int32))
    keys = np.zeros(len(with_jets), np.int64)
    for part in parts:
        keys = (keys + part.astype(np.int64)) * _MIXER
        keys ^= keys >> 29
    return keys
