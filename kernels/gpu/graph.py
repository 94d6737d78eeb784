"""The record of array operations that have yet to run.

The host never learns how many jets pass a cut, since it would have to wait for that. An array has
the largest length that it could have, and the GPU knows how many entries at its end are `spare`.
No kernel computes or counts those.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

Operation = Literal["stored", "row", "stack", "position", "length", "expression", "take", "formula"]
_ROWS = 32


class Node:
    """An array, or how to compute it. Its entries lie along the last axis.

    Attributes:
        operation: What it does with its `inputs`.
        detail: For a `row`, its number; for an `expression`, code with {0} for the first input;
            for a `formula`, a `Formula`; and for a `length`, the array that is measured.
        buffer: The CuPy array, once there is one.
    """

    def __init__(
        self,
        operation: Operation,
        dtype: Any,
        shape: tuple[int, ...],
        spare: "Cell | None" = None,
        inputs: tuple["Node", ...] = (),
        detail: Any = None,
    ) -> None:
        self.operation: Operation = operation
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.shape, self.spare = shape, spare
        self.inputs, self.detail = inputs, detail
        self.buffer: Any = None
        self.for_numba: Any = None

    def hold(self, buffer: Any) -> None:
        """Take the computed values, and let go of what they were made from."""
        self.operation, self.inputs, self.detail, self.buffer = "stored", (), None, buffer

    def pack_inputs(self) -> list["Node"]:
        """Make the inputs rows of a few stacks, and return those. A stack is one argument."""
        groups: dict[Any, list[Node]] = {}
        for part in dict.fromkeys(self.inputs):
            groups.setdefault((part.dtype, part.shape, part.spare), []).append(part)
        stacks, rows = [], {}
        for (dtype, shape, spare), parts in groups.items():
            for first in range(0, len(parts), _ROWS):
                some = tuple(parts[first : first + _ROWS])
                stacks.append(Node("stack", dtype, (len(some), *shape), spare, some))
                for number, part in enumerate(some):
                    rows[part] = Node("row", dtype, shape, spare, (stacks[-1],), number)
        self.inputs = tuple(rows[part] for part in self.inputs)
        return stacks

    def costly_parts(self) -> list["Node"]:
        """The outstanding formulas that must not be computed more than once for an entry."""
        found, seen, waiting = [], {self}, [self]
        while waiting:
            node = waiting.pop()
            if node.operation == "formula" and node.detail.is_costly:
                found.append(node)
                continue
            waiting += [part for part in dict.fromkeys(node.inputs) if part not in seen]
            seen.update(node.inputs)
        return found


class Cell(NamedTuple):
    """A float64 on the GPU that starts at zero. Cells lie together, and come down together."""

    cells: Node
    place: int


class Formula(NamedTuple):
    """`function(entry, *tables)`, where `entry` has a value of each input."""

    function: Callable[..., Any]
    tables: tuple[Any, ...]
    """Stored nodes, and numbers."""
    is_costly: bool


class Store(NamedTuple):
    """Write a node's values to memory."""

    node: Node


class Sum(NamedTuple):
    """Add a node's values to a cell or, `by_block`, to one cell for each block of threads."""

    node: Node
    cell: Cell
    by_block: bool = False


Order = Store | Sum
"""What a generated kernel is asked to do."""
