"""Write outstanding array operations as one kernel.

The kernel has a loop for each length of array. Intermediate values stay in registers. Its source
depends on what is computed and on no chunk's sizes, so each is compiled once and then cached.
"""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import cuda

from jetsieve.kernels.gpu.array import cast, literal
from jetsieve.kernels.gpu.graph import Cell, Node, Order, Store
from jetsieve.kernels.gpu.launching import block_range, gpu_kernel

_MOST_PARAMETER_BYTES = 4096
"""CUDA's limit."""


class KernelWriter:
    """The kernel that carries out some orders.

    Attributes:
        arguments: Stored nodes, the nodes in `outputs`, and integers.
        outputs: The nodes that the kernel writes, which need memory before the launch.
    """

    def __init__(self, orders: Sequence[Order]) -> None:
        self.arguments: list[Node | int] = []
        self.outputs: dict[Node, None] = {}
        self._parameters: dict[Any, str] = {}
        self._functions: dict[Callable[..., Any], str] = {}
        self._values: dict[tuple[Node, str], str] = {}
        self._lines: list[str] = []
        self._body: list[str] = []
        self._spare: Cell | None = None
        loops: dict[Any, list[Order]] = {}
        for order in orders:
            loops.setdefault((order.node.shape[-1], order.node.spare), []).append(order)
        for loop in loops.values():
            self._write_loop(loop)

    @property
    def fits(self) -> bool:
        # numba passes an array as five words, and two more for each axis.
        words = (5 + 2 * len(x.shape) if isinstance(x, Node) else 1 for x in self.arguments)
        return 8 * sum(words) <= _MOST_PARAMETER_BYTES

    @property
    def kernel(self) -> Any:
        header = f"def fused({', '.join(self._parameters.values())}):"
        return _compiled("\n    ".join([header, *self._lines]), tuple(self._functions))

    def _write_loop(self, orders: Sequence[Order]) -> None:
        self._body, self._spare = [], orders[0].node.spare
        totals: dict[Cell, str] = {}
        after = []
        for order in orders:
            if isinstance(order, Store):
                self._write_store(order.node)
                continue
            if order.cell not in totals:
                total = totals[order.cell] = f"total{len(self._lines)}"
                self._lines.append(f"{total} = 0.0")
                cells, place = self._cell(order.cell)
                if order.by_block:
                    place += " + cuda.blockIdx.x"
                after += [f"if {total} != 0:", f"    cuda.atomic.add({cells}, {place}, {total})"]
            value = self._value(order.node, "i")
            self._body.append(f"{totals[order.cell]} += np.float64({value})")
        self._lines += [
            f"first, stop = block_range({self._length(orders[0].node)})",
            "for i in range(first + cuda.threadIdx.x, stop, cuda.blockDim.x):",
            *(f"    {line}" for line in self._body),
            *after,
        ]
        self._values.clear()

    def _write_store(self, node: Node) -> None:
        if node.buffer is not None or node in self.outputs:
            return
        self.outputs[node] = None
        target = self._parameter(node, node)
        if node.operation == "stack":
            for row, part in enumerate(node.inputs):
                value = self._value(part, "i")
                self._body.append(f"{target}[{row}, i] = {value}")
        else:
            value = self._value(node, "i")
            self._body.append(f"{target}[i] = {value}")

    def _value(self, node: Node, index: str) -> str:
        """Return the variable that holds the node's entry at the variable `index`."""
        if node.operation == "position":
            return index
        if (node, index) not in self._values:
            code = self._code(node, index)
            name = self._values[node, index] = f"v{len(self._lines)}_{len(self._body)}"
            self._body.append(f"{name} = {code}")
            if node.operation == "formula" and node.detail.is_costly and node.spare == self._spare:
                self._write_store(node)
        return self._values[node, index]

    def _code(self, node: Node, index: str) -> str:
        if node.operation in ("stored", "row"):
            place = [index]
            while node.operation == "row":
                place.insert(0, str(node.detail))
                node = node.inputs[0]
            return f"{self._parameter(node, node)}[{', '.join(place)}]"
        if node.operation == "length":
            return self._length(node.detail)
        if node.operation == "take":
            source, wanted = node.inputs
            return self._value(source, self._clipped(wanted, index, source))
        values = [self._value(part, index) for part in node.inputs]
        if node.operation == "expression":
            return cast(node.detail.format(*values), node.dtype)
        name = self._functions.setdefault(node.detail.function, f"formula{len(self._functions)}")
        tables = [
            self._parameter(table, table) if isinstance(table, Node) else literal(table)
            for table in node.detail.tables
        ]
        entry = f"({', '.join(values)},)"
        return cast(f"{name}({', '.join([entry, *tables])})", node.dtype)

    def _clipped(self, wanted: Node, index: str, source: Node) -> str:
        """Columns that are taken at one index share a variable, and so all that follows from it."""
        value, bound = self._value(wanted, index), self._bound(source)
        key = wanted, f"{index} {bound}"
        if key not in self._values:
            self._values[key] = f"j{len(self._lines)}_{len(self._body)}"
            self._body.append(f"{self._values[key]} = min(max(np.int64({value}), 0), {bound} - 1)")
        return self._values[key]

    def _bound(self, node: Node) -> str:
        return self._parameter((node.shape[-1], node.spare), node.shape[-1])

    def _length(self, node: Node) -> str:
        if node.spare is None:
            return self._bound(node)
        return "{} - np.int64({}[{}])".format(self._bound(node), *self._cell(node.spare))

    def _cell(self, cell: Cell) -> tuple[str, str]:
        return self._parameter(cell.cells, cell.cells), self._parameter(cell, cell.place)

    def _parameter(self, key: Any, argument: Node | int) -> str:
        if key not in self._parameters:
            self._parameters[key] = f"p{len(self.arguments)}"
            self.arguments.append(argument)
        return self._parameters[key]


@functools.cache
def _compiled(source: str, functions: tuple[Callable[..., Any], ...]) -> Any:
    names = {"__name__": __name__, "cuda": cuda, "math": math, "np": np, "block_range": block_range}
    names |= {f"formula{number}": function for number, function in enumerate(functions)}
    # The source is made of our own templates and of numbers. No user's text is in it.
    exec(compile(source, __file__, "exec"), names)
    function: Any = names["fused"]
    called = [getattr(x, "py_func", x).__qualname__ for x in functions]
    function.__qualname__ = (
        f"fused_{hashlib.sha256(repr([source, called]).encode()).hexdigest()[:20]}"
    )
    return gpu_kernel(function)
