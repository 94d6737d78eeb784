"""The hash table of a sparse histogram, as far as the CPU and a GPU use it alike.

A slot is zero while it is free. Otherwise it holds a bin's number and that bin's row.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jetsieve.kernels.arrays import Integers
from jetsieve.kernels.compile import formula

MOST_BINS = 2**31 - 2
ROWS_USED, OUT_OF_RANGE = range(2)
"""The table's counters."""
_ROW_BITS = 32
_ARRAY_AXES = 3
_GOLDEN_RATIO = 2_654_435_769
"""2³² over it. Multiplying by this spreads neighbouring bins over the whole table."""

Table = tuple[Integers, Integers, Integers]
"""The slots, whose number is a power of two; each row's bin; and the counters."""
Address = tuple[int, tuple[Integers, ...], tuple[int, ...], tuple[int, ...]]
"""The entries' bins: an offset, and for three axes the indices, the sizes and the strides."""


def address(
    shape: Sequence[int], indices: Sequence[Integers | int], xp: Any, entries: int
) -> Address:
    """Bring an index for each axis to the one form that the kernels are compiled for."""
    offset, arrays, sizes, strides = 0, [], [], []
    for axis, (size, index) in enumerate(zip(shape, indices, strict=True)):
        stride = math.prod(shape[axis + 1 :])
        if isinstance(index, int):
            if not 0 <= index < size:
                raise IndexError(f"Axis {axis} has {size} bins, and no bin {index}.")
            offset += index * stride
        elif len(index) != entries:
            raise IndexError(f"Axis {axis} has {len(index)} indices for {entries} entries.")
        else:
            arrays.append(xp.ascontiguousarray(index, np.int64))
            sizes.append(size)
            strides.append(stride)
    if not 0 < len(arrays) <= _ARRAY_AXES:
        raise IndexError(f"One to {_ARRAY_AXES} axes can have an index for each entry.")
    # With a stride of 0, the first axis stands in for those that a histogram does not have.
    spare = _ARRAY_AXES - len(arrays)
    return (
        offset,
        (*arrays, *arrays[:1] * spare),
        (*sizes, *sizes[:1] * spare),
        (*strides, *[0] * spare),
    )


@formula
def bin_number(address: Address, entry: int) -> int:
    """Return the entry's bin, or -1 if one of its indices lies outside its axis."""
    offset, indices, sizes, strides = address
    a, b, c = indices[0][entry], indices[1][entry], indices[2][entry]
    inside = ((a | b | c) >= 0) & (a < sizes[0]) & (b < sizes[1]) & (c < sizes[2])
    number: int = offset + a * strides[0] + b * strides[1] + c * strides[2]
    return number if inside else -1


@formula
def first_slot(slots: Integers, number: int) -> int:
    """Return where the search for this bin starts."""
    return (((number * _GOLDEN_RATIO) & 0xFFFF_FFFF) * len(slots)) >> 32


@formula
def find_slot(slots: Integers, number: int) -> int:
    """Return the slot that holds this bin, or else the free one where it belongs."""
    last = len(slots) - 1
    slot = first_slot(slots, number)
    while True:
        # Read once, since on a GPU another thread may take the slot at any time.
        held = slots[slot]
        if held == 0 or bin_of(held) == number:
            return slot
        slot = (slot + 1) & last


@formula
def slot_entry(number: int, row: int) -> int:
    return ((number + 1) << _ROW_BITS) | row


@formula
def bin_of(entry: int) -> int:
    return (entry >> _ROW_BITS) - 1


@formula
def row_of(entry: int) -> int:
    return entry & ((1 << _ROW_BITS) - 1)
