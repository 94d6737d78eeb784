"""A GPU as one thread uses it: what is outstanding, what is counted, and when the host waits."""

import contextlib
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from jetsieve.kernels.arrays import Array, Floats
from jetsieve.kernels.counts import Later, RefusedOnGpuError
from jetsieve.kernels.gpu import launching, memory
from jetsieve.kernels.gpu.array import GpuArray, joint
from jetsieve.kernels.gpu.fusion import KernelWriter
from jetsieve.kernels.gpu.graph import Cell, Formula, Node, Order, Store, Sum
from jetsieve.kernels.gpu.scan import scan

_CELLS = 1 << 15


class Gpu:
    """`device.Cpu` and the functions beside it say what the methods of the same names do."""

    name: Literal["cuda"] = "cuda"

    def __init__(self, cupy: Any, title: str) -> None:
        self.cupy, self.title = cupy, title
        self._constants: dict[int, Node] = {}
        self._orders: list[Order] = []
        self._uploads: list[tuple[Node, Array]] = []
        self._pinned: list[Array] = []
        self._cells, self._cells_used = self.zeros(_CELLS, np.float64), 0
        self._zero = self._new_cell()
        self._downloaded_cells: dict[Node, Floats] = {}
        self._refused: Cell | None = None
        """While a chunk is computed: the number of its entries that failed a check."""
        self._chunk_arrays: dict[int, tuple[Array, Node]] = {}
        self._checks_on_host: list[Callable[[], None]] = []

    @contextlib.contextmanager
    def without_waiting(self) -> Iterator[Callable[[], None]]:
        """Within this, no check waits for its outcome, and at its end all work is launched.

        Yields:
            The function that waits for that work. It raises `RefusedOnGpuError` if a check failed.
        """
        self._cells, self._cells_used = self.zeros(_CELLS, np.float64), 0
        refused = self._refused = self._new_cell()
        checks = self._checks_on_host = []

        def wait() -> None:
            if self._read(refused):
                raise RefusedOnGpuError
            for check in checks:
                check()

        try:
            yield wait
            self.send()
        finally:
            self._refused, self._chunk_arrays, self._checks_on_host = None, {}, []
            self._orders, self._uploads = [], []

    def put(self, array: Any) -> Any:
        """A host array goes up with the next launch, together with all others that wait."""
        if isinstance(array, GpuArray):
            return array
        if id(array) in self._chunk_arrays:
            return GpuArray(self, self._chunk_arrays[id(array)][1])
        node = Node("stored", array.dtype.newbyteorder("="), array.shape)
        if isinstance(array, np.ndarray):
            self._uploads.append((node, array))
        else:
            node.hold(self.cupy.ascontiguousarray(array))
        if self._refused:
            self._chunk_arrays[id(array)] = array, node
        return GpuArray(self, node)

    def put_beside(self, array: Array, other: Any) -> Any:
        padded = np.zeros((*array.shape[:-1], len(other)), array.dtype)
        padded[..., : array.shape[-1]] = array
        placed = self.put(padded)
        placed.node.spare = other.node.spare
        return placed

    def constant(self, array: Array) -> Any:
        if id(array) not in self._constants:
            node = Node("stored", array.dtype, array.shape)
            node.hold(self.cupy.asarray(np.ascontiguousarray(array)))
            self._constants[id(array)] = node
            # Another array may get the same id once this one is freed.
            weakref.finalize(array, self._constants.pop, id(array))
        return GpuArray(self, self._constants[id(array)])

    def arange(self, size: int, spare: Cell | None = None) -> Any:
        return GpuArray(self, Node("position", np.int64, (size,), spare))

    def positions(self, entries: Any) -> Any:
        """Return 0, 1, ... for the entries of an array, or up to a number."""
        if isinstance(entries, int):
            return self.arange(entries)
        return self.arange(len(entries), entries.node.spare)

    def length(self, array: Any, beside: GpuArray) -> Any:
        """Return the array's true length, once for each entry of `beside`."""
        node = Node("length", np.int64, beside.shape, beside.node.spare, detail=array.node)
        return GpuArray(self, node)

    def empty(self, shape: tuple[int, ...], dtype: Any, spare: Cell | None = None) -> Node:
        node = Node("stored", dtype, shape, spare)
        node.hold(self.cupy.empty(shape, dtype))
        return node

    def zeros(self, size: int, dtype: Any) -> Node:
        node = Node("stored", dtype, (size,))
        node.hold(self.cupy.zeros(size, dtype))
        return node

    def formula(
        self,
        function: Callable[..., Any],
        dtype: Any,
        columns: Sequence[Any],
        tables: Sequence[Any],
        is_costly: bool = False,
    ) -> Any:
        """Return `function(entry, *tables)` for each entry of the `columns`, to be fused."""
        parts = tuple(x.node if isinstance(x, GpuArray) else x for x in tables)
        self.store(*(part for part in parts if isinstance(part, Node)))
        inputs = tuple(column.node for column in columns)
        detail = Formula(function, parts, is_costly)
        return GpuArray(self, Node("formula", dtype, *joint(columns), inputs, detail))

    def total(self, array: Any, kind: type) -> Later:
        cell = self._new_cell()
        self._orders.append(Sum(array.node, cell))
        return Later(lambda: kind(self._read(cell)))

    def maybe(self, mask: Any) -> bool:
        return self._refused is not None or self.total(mask, int).get() > 0

    def first_true(self, mask: Any) -> int | None:
        if self._refused is not None:
            self._orders.append(Sum(mask.node, self._refused))
            return None
        return int(self.to_host(mask).argmax()) if self.maybe(mask) else None

    def check_on_host(self, check: Callable[..., None], *arrays: Any) -> None:
        self.store_soon(*arrays)
        if self._refused is None:
            check(*map(self.to_host, arrays))
        else:
            self._checks_on_host.append(lambda: check(*map(self.to_host, arrays)))

    def scan(self, counts: Any, bound: int, with_index: bool) -> tuple[Any, Any]:
        """Return the offsets of lists with these `counts`, and an array of their elements.

        That has at most `bound` entries. They count up or, `with_index`, are where a mask is true.
        """
        block_sums, shortfall = self._new_cell(launching.MOST_BLOCKS), self._new_cell()
        node = counts.node
        self._orders += [*self._stores([node]), Sum(node, block_sums, by_block=True)]
        blocks = self.send()
        offsets = self.empty((len(counts) + 1,), np.int64, node.spare)
        index = self.empty((bound if with_index else 0,), np.int64, shortfall)
        cells = node.spare or self._zero, block_sums, shortfall
        self.launch(scan, blocks, launching.THREADS, counts, cells, bound, offsets, index)
        elements = GpuArray(self, index) if with_index else self.arange(bound, shortfall)
        return GpuArray(self, offsets), elements

    def guards(self, array: Any) -> tuple[Cell, Cell]:
        """What a kernel must heed: the array's spare entries, and whether the chunk is refused."""
        return array.node.spare or self._zero, self._refused or self._zero

    def launch(self, kernel: Any, blocks: int, threads: int, *arguments: Any) -> None:
        """Launch a kernel of our own, after all that is outstanding. Arguments may be tuples."""
        self._orders += self._stores(list(_nodes_in(arguments)))
        self.send()
        self._launch(kernel, blocks, threads, arguments)

    def store(self, *nodes: Node) -> None:
        """See to it that the nodes are in memory, for what is launched next."""
        if stores := self._stores(nodes):
            self._orders += stores
            self.send()

    def store_soon(self, *arrays: GpuArray) -> None:
        """The same with the next launch that happens anyway."""
        self._orders += self._stores([array.node for array in arrays])

    def send(self) -> int:
        """Upload and launch all that is outstanding, without waiting. Return the grid's blocks."""
        if self._uploads:
            buffers, pinned = memory.upload(self.cupy, [array for _, array in self._uploads])
            for (node, _), buffer in zip(self._uploads, buffers, strict=True):
                node.hold(buffer)
            self._uploads = []
            self._pinned.append(pinned)
        orders, self._orders = self._orders, []
        longest = max((order.node.shape[-1] for order in orders), default=0)
        blocks = min(max(math.ceil(longest / launching.THREADS), 1), launching.MOST_BLOCKS)
        self._carry_out(orders, blocks)
        return blocks

    def to_cupy(self, array: Any) -> Any:
        """Return the entries that the array really has. It waits only to learn their number."""
        node = array.node
        self._orders += self._stores([node])
        self.send()
        buffer = _buffer_of(node)
        if node.spare is None:
            return buffer
        return buffer[..., : node.shape[-1] - int(self._read(node.spare))]

    def to_host(self, array: GpuArray) -> Array:
        buffer = self.to_cupy(array)
        # A user's model, for which the host waits, must not be given a refused chunk.
        if self._refused and self._read(self._refused):
            raise RefusedOnGpuError
        on_host: Array = buffer.get()
        self._pinned = []
        return on_host

    def _read(self, cell: Cell) -> float:
        self.send()
        if cell.cells not in self._downloaded_cells:
            self._downloaded_cells[cell.cells] = cell.cells.buffer.get()
            self._pinned = []
        return float(self._downloaded_cells[cell.cells][cell.place])

    def _new_cell(self, count: int = 1) -> Cell:
        if self._cells_used + count > _CELLS:
            self._cells, self._cells_used = self.zeros(_CELLS, np.float64), 0
        self._cells_used += count
        return Cell(self._cells, self._cells_used - count)

    def _stores(self, nodes: Sequence[Node]) -> list[Order]:
        return [Store(node) for node in nodes if node.operation not in ("stored", "row")]

    def _carry_out(self, orders: list[Order], blocks: int) -> None:
        orders = [x for x in orders if not isinstance(x, Store) or x.node.buffer is None]
        if not orders:
            return
        writer = KernelWriter(orders)
        if not writer.fits:
            self._split(orders, blocks)
            return
        buffers = [self.cupy.empty(node.shape, node.dtype) for node in writer.outputs]
        kernel = writer.kernel
        for node, buffer in zip(writer.outputs, buffers, strict=True):
            node.hold(buffer)
        self._launch(kernel, blocks, launching.THREADS, tuple(writer.arguments))

    def _split(self, orders: list[Order], blocks: int) -> None:
        """Make several kernels of what has too many arguments for one."""
        if len(orders) > 1:
            self._carry_out(orders[: len(orders) // 2], blocks)
            self._carry_out(orders[len(orders) // 2 :], blocks)
            return
        self._carry_out(self._stores(orders[0].node.pack_inputs()), blocks)
        self._carry_out(orders, blocks)

    def _launch(self, kernel: Any, blocks: int, threads: int, arguments: tuple[Any, ...]) -> None:
        self._downloaded_cells = {}
        launching.launch(kernel, blocks, threads, *_for_numba(arguments))


def _nodes_in(value: Any) -> Iterator[Node]:
    if isinstance(value, GpuArray):
        yield value.node
    elif isinstance(value, tuple):
        for part in value:
            yield from _nodes_in(part)


def _buffer_of(node: Node) -> Any:
    return _buffer_of(node.inputs[0])[node.detail] if node.operation == "row" else node.buffer


def _for_numba(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_for_numba, value))
    node = value.node if isinstance(value, GpuArray) else value
    if not isinstance(node, Node):
        return value
    if node.for_numba is None:
        node.for_numba = launching.as_numba_array(_buffer_of(node))
    return node.for_numba
