"""The true or offline jets that a trigger's own are compared with."""

import numpy as np

from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.layout import Layout
from jetsieve.kernels.device import Device
from jetsieve.kernels.jagged import Lists


def reference_branches(layout: Layout) -> list[str]:
    return [branch for column in layout.reference_jets.values() for branch in column.branches]


def read_reference_jets(chunk: Chunk, layout: Layout, device: Device) -> Lists:
    """Return each event's, as the file has them but with their pT in GeV."""
    rows = Collection(chunk, layout.reference_jets["pt"].branch[0], device)
    if len(rows.levels) != 1:
        raise chunk.error("the reference jets' pT is not one list for each event")
    columns = {
        str(name): rows.column(column, layout.scale(name)).astype(np.float32, copy=False)
        for name, column in layout.reference_jets.items()
    }
    return Lists(rows.offsets, columns)
