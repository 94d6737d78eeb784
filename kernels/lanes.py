"""Sixteen numbers side by side, for use within a formula.

A compiler does not vectorise loops as short as a jet's tracks. Written with these, they take a few
vector instructions on a CPU, and stay in registers on a GPU. They take + - * / with each other and
with plain numbers, and keep their precision: a plain number gives way.

Each function's body says what it means, and is what runs where nothing is compiled.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from jetsieve.kernels.arrays import Floats

WIDTH = 16
Lanes: TypeAlias = Any


def lane_numbers() -> Lanes:
    """Return 0, 1, ... in float32."""
    return np.arange(WIDTH, dtype=np.float32)


def load(array: Floats, start: int, stop: int, fill: float) -> Lanes:
    """Return the first sixteen of `array[start:stop]`, and `fill` after its end."""
    some = array[start:stop][:WIDTH]
    return np.append(some, np.full(WIDTH - len(some), fill, array.dtype))


def store(array: Floats, start: int, stop: int, lanes: Lanes) -> None:
    """Write as many of the lanes as fit into `array[start:stop]`."""
    size = min(stop - start, WIDTH)
    array[start : start + size] = lanes[:size]


def where_less(a: Lanes, b: Lanes, chosen: Lanes, other: Lanes) -> Lanes:
    """Return `chosen` where a < b, and `other` elsewhere. Any but `a` may be a plain number."""
    picked: Floats = np.asarray(np.where(a < b, chosen, other), a.dtype)
    return picked


def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return a b + c, perhaps rounded only once. Any but `a` may be a plain number."""
    return (a * b + c).astype(a.dtype)


def transpose(source: Floats, target: Floats, row: int, column: int) -> None:
    """Copy the square of sixteen at (row, column) to (column, row). Rows must be contiguous."""
    rows, columns = slice(row, row + WIDTH), slice(column, column + WIDTH)
    target[columns, rows] = source[rows, columns].T


def doubled(lanes: Lanes) -> Lanes:
    """Return the lanes in float64."""
    return lanes.astype(np.float64)


def lane_sum(lanes: Lanes) -> float:
    return float(lanes.sum())


def lane_min(lanes: Lanes) -> float:
    return float(lanes.min())


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _vector_of(kind.dtype))


def _vector_of(dtype: Any) -> Any:
    return ir.VectorType(ir.FloatType() if dtype == types.float32 else ir.DoubleType(), WIDTH)


def _indices(numbers: Any) -> Any:
    return ir.VectorType(ir.IntType(32), len(numbers))(list(numbers))


def _repeated(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, _indices([0] * WIDTH))


def _compiles(function: Callable[..., Any], result: Callable[..., Any]) -> Callable[[Any], None]:
    """Have calls of `function` compiled by the decorated code, which writes LLVM.

    `result` gives the type of a call from those of its arguments, or None if it is not for us.
    """

    def register(code: Callable[..., Any]) -> None:
        type_callable(function)(lambda _: result)
        lower_builtin(function, types.VarArg(types.Any))(code)

    return register


def _as_lanes(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return all arguments as lanes of the result's precision."""
    dtype = signature.return_type.dtype
    return [
        value
        if isinstance(kind, _LanesType)
        else _repeated(builder, context.cast(builder, value, kind, dtype))
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _common(*kinds: Any) -> _LanesType | None:
    lanes = {kind for kind in kinds if not isinstance(kind, types.Number)}
    only = lanes.pop() if len(lanes) == 1 else None
    return only if isinstance(only, _LanesType) else None


def _arithmetic(instruction: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return getattr(builder, instruction)(*_as_lanes(context, builder, signature, values))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        type_callable(_operator)(lambda _: lambda a, b: _common(a, b))
        for _kinds in [(_LanesType, types.Any), (types.Number, _LanesType)]:
            lower_builtin(_operator, *_kinds)(functools.partial(_arithmetic, _instruction))


@_compiles(lane_numbers, lambda: _LanesType(types.float32))
def _(*_: Any) -> Any:
    return _vector_of(types.float32)(list(map(float, range(WIDTH))))


@_compiles(where_less, lambda a, b, chosen, other: _common(a, b, chosen, other))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    a, b, chosen, other = _as_lanes(context, builder, signature, values)
    return builder.select(builder.fcmp_ordered("<", a, b), chosen, other)


@_compiles(multiply_add, lambda a, b, c: _common(a, b, c))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    a, b, c = _as_lanes(context, builder, signature, values)
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@_compiles(transpose, lambda source, target, row, column: types.none)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row, column = values[2:]

    def line(which: int, first: Any, second: Any, number: int) -> Any:
        kind = signature.args[which]
        array = context.make_array(kind)(context, builder, values[which])
        position = [builder.add(first, first.type(number)), second]
        pointer = cgutils.get_item_pointer(context, builder, kind, array, position)
        return builder.bitcast(pointer, _vector_of(kind.dtype).as_pointer())

    lines = [builder.load(line(0, row, column, k), align=4) for k in range(WIDTH)]
    order = [lane + side * WIDTH for lane in range(WIDTH) for side in (0, 1)]
    # Interleaving each line with the one half-way down, four times over, is a transposition.
    for _ in range(4):
        lines = [
            builder.shuffle_vector(upper, lower, _indices(half))
            for upper, lower in zip(lines, lines[WIDTH // 2 :], strict=False)
            for half in (order[:WIDTH], order[WIDTH:])
        ]
    for number, lanes in enumerate(lines):
        builder.store(lanes, line(1, column, row, number), align=4)
    return context.get_dummy_value()


@_compiles(doubled, lambda lanes: _LanesType(types.float64))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.fpext(values[0], _vector_of(types.float64))


def _reduce(builder: Any, lanes: Any, combine: Callable[[Any, Any], Any]) -> Any:
    size = WIDTH
    while size > 1:
        size //= 2
        halves = (range(size), range(size, 2 * size))
        lanes = combine(*(builder.shuffle_vector(lanes, lanes, _indices(half)) for half in halves))
    return builder.extract_element(lanes, cgutils.int32_t(0))


@_compiles(lane_sum, lambda lanes: lanes.dtype)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _reduce(builder, values[0], builder.fadd)


@_compiles(lane_min, lambda lanes: lanes.dtype)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _reduce(
        builder, values[0], lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )


@_compiles(load, lambda array, start, stop, fill: _LanesType(array.dtype))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    fill = context.cast(builder, values[3], signature.args[3], signature.return_type.dtype)
    return _access(context, builder, signature, values[:3], _repeated(builder, fill))


@_compiles(
    store, lambda array, start, stop, lanes: types.none if array.dtype == lanes.dtype else None
)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    _access(context, builder, signature, values[:3], values[3])
    return context.get_dummy_value()


def _access(context: Any, builder: Any, signature: Any, values: Any, lanes: Any) -> Any:
    """Store the lanes or, if the call has a result, load over them. Both stop at the list's end."""
    kind, is_load = signature.args[0], signature.return_type != types.none
    array = context.make_array(kind)(context, builder, values[0])
    start, stop = (context.cast(builder, values[k], signature.args[k], types.int64) for k in (1, 2))
    size = builder.sub(stop, start)

    def pointer(lane: int) -> Any:
        index = builder.add(start, size.type(lane))
        return cgutils.get_item_pointer(context, builder, kind, array, [index])

    if kind.layout != "C" or builder.module.triple.startswith("nvptx"):
        for lane in range(WIDTH):
            slot = cgutils.alloca_once_value(builder, lanes)
            with builder.if_then(builder.icmp_signed(">", size, size.type(lane))):
                position = cgutils.int32_t(lane)
                if is_load:
                    builder.store(
                        builder.insert_element(lanes, builder.load(pointer(lane)), position), slot
                    )
                else:
                    builder.store(builder.extract_element(lanes, position), pointer(lane))
            lanes = builder.load(slot)
        return lanes
    short = builder.trunc(size, cgutils.int32_t)
    mask = builder.icmp_signed("<", _indices(range(WIDTH)), _repeated(builder, short))
    first, alignment = builder.bitcast(pointer(0), lanes.type.as_pointer()), cgutils.int32_t(4)
    arguments = [first, alignment, mask, lanes] if is_load else [lanes, first, alignment, mask]
    function_type = ir.FunctionType(
        lanes.type if is_load else ir.VoidType(), [x.type for x in arguments]
    )
    name = f"llvm.masked.{'load' if is_load else 'store'}.v{WIDTH}f{kind.dtype.bitwidth}.p0"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), arguments
    )
