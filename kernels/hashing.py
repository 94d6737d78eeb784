"""The numbers of a histogram's bins, and where a hash table looks for them, on either device."""

import math
from collections.abc import Sequence

import numpy as np

from jetsieve.kernels.arrays import Integers
from jetsieve.kernels.compile import formula

MOST_BINS = 2**31 - 2
_ARRAY_AXES = 3
_GOLDEN_RATIO = 2_654_435_769
"""2³² over it. Multiplying by this spreads neighbouring bins over the whole table."""

Strides = tuple[int, tuple[int, ...], tuple[int, ...]]
"""An offset, and the sizes and strides of three axes."""
Address = tuple[tuple[Integers, ...], Strides]
"""The entries' bins along those three axes, and how those make one number."""


def address(shape: Sequence[int], indices: Sequence[Integers | int], entries: int) -> Address:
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
            arrays.append(index.astype(np.int64, copy=False))
            sizes.append(size)
            strides.append(stride)
    while len(arrays) > _ARRAY_AXES and strides[0] == sizes[1] * strides[1]:
        # Neighbouring axes are as good as one. An index outside the second must still show.
        inner = arrays[1]
        inside = (inner >= 0) & (inner < sizes[1])
        arrays[:2] = [np.where(inside, arrays[0] * sizes[1] + inner, -1)]
        sizes[:2], strides[:2] = [sizes[0] * sizes[1]], [strides[1]]
    if not 0 < len(arrays) <= _ARRAY_AXES:
        raise IndexError(f"One to {_ARRAY_AXES} runs of axes can have an index for each entry.")
    # With a stride of 0, the first axis stands in for those that a histogram does not have.
    spare = _ARRAY_AXES - len(arrays)
    layout = offset, (*sizes, *sizes[:1] * spare), (*strides, *[0] * spare)
    return (*arrays, *arrays[:1] * spare), layout


@formula
def bin_number(layout: Strides, a: int, b: int, c: int) -> int:
    """Return the bin at three indices, or -1 if one of them lies outside its axis."""
    offset, sizes, strides = layout
    inside = ((a | b | c) >= 0) & (a < sizes[0]) & (b < sizes[1]) & (c < sizes[2])
    number: int = offset + a * strides[0] + b * strides[1] + c * strides[2]
    return number if inside else -1


@formula
def first_slot(slots: int, number: int) -> int:
    """Return where the search for this bin starts, in a table of that many slots."""
    return (((number * _GOLDEN_RATIO) & 0xFFFF_FFFF) * slots) >> 32
