"""An array on a GPU that takes NumPy's operators and functions, and computes them later.

It has only the part of NumPy that the jobs use, and anything else is a TypeError. Every step is
rounded to the dtype that NumPy would give it, so the same code gives the same numbers.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from jetsieve.kernels.gpu.graph import Node

_UFUNCS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "floor_divide": "{0} // {1}",
    "negative": "-{0}",
    "absolute": "abs({0})",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "invert": "{0} == 0",
    "maximum": "{0} if ({0} > {1}) | ({0} != {0}) else {1}",
    "minimum": "{0} if ({0} < {1}) | ({0} != {0}) else {1}",
    "arctan2": "math.atan2({0}, {1})",
    "arcsinh": "math.asinh({0})",
    "isnan": "{0} != {0}",
    "isfinite": "abs(np.float64({0})) < math.inf",
    # From 2⁵² on a float64 is whole, so adding that rounds half to even.
    "rint": "math.copysign(abs(np.float64({0})) + 2.0**52 - 2.0**52, {0}) "
    "if abs({0}) < 2.0**52 else np.float64({0})",
    **{name: f"math.{name}({{0}})" for name in ("exp", "log", "sqrt", "sin", "cos", "tan")},
}


class GpuArray(NDArrayOperatorsMixin):
    """`len` is a bound: see `graph`. Reading an entry, as in `x[3]`, waits for the GPU."""

    def __init__(self, gpu: Any, node: Node) -> None:
        self.gpu, self.node = gpu, node

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError("A GpuArray has no truth value. Use device.maybe or device.first_true.")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A GpuArray cannot be mixed with host arrays. Put those on its device.")

    def __getitem__(self, key: int | slice) -> Any:
        """A row, an entry, or a slice that leaves out a fixed number of entries at each end."""
        node = self.node
        if isinstance(key, slice):
            first, last = key.start or 0, key.stop or 0
            if first < 0 or last > 0 or key.step or len(self.shape) > 1:
                raise TypeError(f"A GpuArray cannot be sliced with {key}.")
            position = Node("position", np.int64, (len(self) - first + last,), node.spare)
            index = GpuArray(self.gpu, position)
            return self.take(index + first if first else index)
        if len(self.shape) == 1:
            return self.gpu.to_host(self)[key]
        row = range(len(self))[key]
        if node.operation == "stack":
            return GpuArray(self.gpu, node.inputs[row])
        return GpuArray(self.gpu, Node("row", self.dtype, self.shape[1:], node.spare, (node,), row))

    def take(self, index: "GpuArray", mode: str = "clip") -> "GpuArray":
        """An index out of range is clipped, so a broken link cannot read stray memory."""
        if not len(self):
            return _full_like(index, 0, self.dtype)
        self.gpu.store(*self.node.costly_parts())
        inputs = self.node, index.node
        return GpuArray(self.gpu, Node("take", self.dtype, index.shape, index.node.spare, inputs))

    def astype(self, dtype: Any, copy: bool = True) -> "GpuArray":
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return GpuArray(self.gpu, self.node)
        if self.dtype.kind == "f" and dtype.kind in "iu":
            return _expression("{0} if abs({0}) < 2.0**63 else 0", [self], [self.dtype], dtype)
        return _expression("{0}", [self], [self.dtype], dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, dtype: Any = None
    ) -> Any:
        if method != "__call__" or ufunc.__name__ not in _UFUNCS:
            return NotImplemented
        if ufunc is np.invert and self.dtype.kind != "b":
            return NotImplemented
        given = [_dtype_of(x) if dtype is None else np.dtype(dtype) for x in operands]
        *kinds, result = ufunc.resolve_dtypes((*given, None))
        computed = _expression(_UFUNCS[ufunc.__name__], operands, kinds, result)
        if out is None:
            return computed
        out[0].node = computed.astype(out[0].dtype).node
        return out[0]

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        if function not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function](*arguments, **keywords)


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works this out anew each time."""
    return dtype.name


def cast(code: str, dtype: np.dtype[Any]) -> str:
    """Return code for the value as that dtype."""
    return f"(({code}) != 0)" if dtype.kind == "b" else f"np.{_name_of(dtype)}({code})"


def literal(number: Any) -> str:
    """Return code for a number, or for a tuple of them."""
    if isinstance(number, tuple):
        return f"({', '.join(map(literal, number))},)"
    if isinstance(number, np.generic):
        number = number.item()
    if not isinstance(number, int | float):
        raise TypeError(f"A GpuArray cannot be mixed with a {type(number).__name__}.")
    return repr(number).replace("inf", "math.inf").replace("nan", "math.nan")


def joint(arrays: Sequence[GpuArray]) -> tuple[tuple[int, ...], Any]:
    """Return the shape and the spare entries of arrays that are to be combined entry by entry."""
    shapes = {array.shape for array in arrays}
    spares = {array.node.spare for array in arrays} - {None}
    if len(shapes) > 1 or len(spares) > 1 or len(arrays[0].shape) > 1:
        raise ValueError(f"These GpuArrays are not of the same entries. Their shapes are {shapes}.")
    return arrays[0].shape, next(iter(spares), None)


def _dtype_of(operand: Any) -> Any:
    """Python's numbers stay types, since NumPy lets those give way to an array's dtype."""
    if type(operand) in (int, float):
        return type(operand)
    return np.dtype(bool) if isinstance(operand, bool) else operand.dtype


def _expression(code: str, operands: Sequence[Any], kinds: Sequence[Any], dtype: Any) -> GpuArray:
    """Return the array that `code` gives, once each operand is brought to its kind."""
    arrays: list[GpuArray] = []
    terms = []
    for operand, kind in zip(operands, kinds, strict=True):
        if isinstance(operand, GpuArray):
            term = f"{{{len(arrays)}}}"
            terms.append(term if operand.dtype == kind else cast(term, kind))
            arrays.append(operand)
        else:
            terms.append(cast(literal(operand), kind))
    inputs = tuple(array.node for array in arrays)
    node = Node("expression", dtype, *joint(arrays), inputs, code.format(*terms))
    return GpuArray(arrays[0].gpu, node)


def _result_type(*operands: Any) -> np.dtype[Any]:
    return np.result_type(*(x.dtype if isinstance(x, GpuArray) else x for x in operands))


def _where(condition: GpuArray, chosen: Any, other: Any) -> GpuArray:
    dtype = _result_type(chosen, other)
    kinds = [np.dtype(bool), dtype, dtype]
    return _expression("{1} if {0} else {2}", [condition, chosen, other], kinds, dtype)


def _full_like(array: GpuArray, value: float, dtype: Any = None) -> GpuArray:
    dtype = array.dtype if dtype is None else dtype
    node = Node("expression", dtype, array.shape, array.node.spare, (), literal(value))
    return GpuArray(array.gpu, node)


def _empty_like(array: GpuArray, dtype: Any = None, shape: Any = None) -> GpuArray:
    """With a `shape`, the last axis still has the array's spare entries."""
    shape = array.shape if shape is None else tuple(np.atleast_1d(shape).tolist())
    node = array.gpu.empty(shape, array.dtype if dtype is None else dtype, array.node.spare)
    return GpuArray(array.gpu, node)


def _stack(rows: Sequence[GpuArray]) -> GpuArray:
    dtype, (shape, spare) = _result_type(*rows), joint(rows)
    inputs = tuple(row.astype(dtype).node for row in rows)
    return GpuArray(rows[0].gpu, Node("stack", dtype, (len(rows), *shape), spare, inputs))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: lambda array, low, high: np.minimum(np.maximum(array, low), high),
    np.diff: lambda array: array[1:] - array[:-1],
    np.stack: _stack,
    np.result_type: _result_type,
    np.empty_like: _empty_like,
    np.full_like: _full_like,
    np.zeros_like: lambda array, dtype=None: _full_like(array, 0, dtype),
    np.ones_like: lambda array, dtype=None: _full_like(array, 1, dtype),
}
