"""Jagged arrays as the kernels take them: offsets and flat columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.compile import cpu_kernel, formula, span
from jetsieve.kernels.device import Device, gpu_of, maybe, module_of, to_host
from jetsieve.kernels.launch import Elementwise


def offsets_from(counts: Integers | Mask) -> Integers:
    """Return the (N + 1,) offsets of N lists with the given lengths."""
    if gpu_of(counts):
        return lists_of(counts, 0)[0]
    xp = module_of(counts)
    offsets: Integers = xp.zeros(len(counts) + 1, np.int64)
    xp.cumsum(counts, out=offsets[1:])
    return offsets


def compact(keep: Mask) -> tuple[Integers, Integers]:
    """Return how many entries are kept before each and in all, and the index of those kept."""
    if gpu := gpu_of(keep):
        return gpu.scan(keep, len(keep), with_index=True)
    before, index = np.empty((2, len(keep) + 1), np.int64)
    _compact(np.ascontiguousarray(keep), before, index)
    return before, index[: before[-1]]


@cpu_kernel
def _compact(keep: Mask, before: Integers, index: Integers) -> None:
    kept = np.uint64(0)
    for entry in span(0, len(keep)):
        before[entry], index[kept] = kept, entry
        kept += np.uint64(keep[entry])
    before[len(keep)] = kept


def select_in_lists(offsets: Integers, keep: Mask) -> tuple[Integers, Integers]:
    """Return the lists' offsets with only the elements that are kept, and those elements' index."""
    before, index = compact(keep)
    return before.take(offsets), index


def parents(offsets: Integers, elements: Array | int = 0) -> Integers:
    """Return, for each element, the index of the list that holds it.

    A GPU must be told the number of `elements`, or be given any array of them.
    """
    gpu = gpu_of(offsets)
    if gpu is None:
        return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    position = gpu.positions(elements)
    return _list_holding([position, gpu.length(offsets, position)], offsets)


@formula
def _search_offsets(entry: tuple[int, int], offsets: Integers) -> int:
    element, low, high = entry[0], 0, entry[1] - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if offsets[middle] <= element else (low, middle)
    return low


_list_holding = Elementwise(_search_offsets, np.int64, is_costly=True)


class Spread:
    """Repeats a value of each list for its elements. The arguments are those of `parents`."""

    def __init__(self, offsets: Integers, elements: Array | int) -> None:
        self._offsets = offsets
        self._owner = parents(offsets, elements) if gpu_of(offsets) else None

    def __call__(self, values: Array) -> Array:
        if self._owner is not None:
            return values.take(self._owner)
        # The kernel writes a few elements past each list, and the next list overwrites them.
        out = np.empty(self._offsets[-1] + _AT_ONCE, values.dtype)
        _spread(self._offsets, np.ascontiguousarray(values), out)
        return out[: self._offsets[-1]]


_AT_ONCE = 16
"""Most lists are shorter, so a CPU foresees that one round will do."""


@cpu_kernel
def _spread(offsets: Integers, values: Array, out: Array) -> None:
    for row in range(len(offsets) - 1):
        value, first = values[row], np.uint64(offsets[row])
        while first < np.uint64(offsets[row + 1]):
            for k in span(0, _AT_ONCE):
                out[first + k] = value
            first += np.uint64(_AT_ONCE)


def lists_of(counts: Integers | Mask, most: int) -> tuple[Integers, Integers]:
    """Return the offsets of lists with these lengths, and the numbers 0, 1, ... of their elements.

    A GPU must be told the `most` elements that they can have in all.
    """
    if gpu := gpu_of(counts):
        return gpu.scan(counts, most, with_index=False)
    offsets = offsets_from(counts)
    return offsets, np.arange(offsets[-1])


def take_lists(offsets: Integers, lists: Integers, most: int = 0) -> tuple[Integers, Integers]:
    """Return the offsets of the chosen `lists`, and the index that gathers their elements.

    A GPU must be told the `most` elements that there can be.
    """
    starts = offsets.take(lists)
    taken, position = lists_of(offsets.take(lists + 1) - starts, most)
    position += Spread(taken, position)(starts - taken[:-1])
    return taken, position


def gather(column: Array, index: Integers) -> Floats:
    """`column[index]` as float32, with an index that is out of range clipped."""
    if not len(column):
        return np.zeros_like(index, np.float32)
    return column.take(index, mode="clip").astype(np.float32, copy=False)


def longest(offsets: Integers) -> int:
    """Return the length of the longest list. This waits for a GPU."""
    gpu = gpu_of(offsets)
    lengths = np.diff(offsets) if gpu is None else gpu.to_cupy(np.diff(offsets))
    return int(lengths.max()) if len(lengths) else 0


def split(array: Any, name: str = "the array") -> tuple[Integers, ak.Array]:
    """Take off the outermost lists: return their offsets, from 0, and what they hold."""
    layout = ak.to_layout(array, regulararray=True).materialize()
    if layout.is_option:
        layout = ak.fill_none(layout, [], axis=0, highlevel=False)
    if layout.is_indexed:
        layout = layout.project()
    if layout.is_unknown:
        return np.zeros(1, np.int64), ak.Array(layout)
    if not layout.is_list:
        raise InputError(f"{name} must hold a list for each entry, but is {layout.form.type}.")
    layout = layout.to_ListOffsetArray64(True)
    offsets = layout.offsets.data
    return offsets, ak.Array(layout.content[: int(offsets[-1])])


def values(array: ak.Array, name: str = "the array") -> Array:
    """Return the buffer of a flat Awkward array of numbers. A missing value becomes NaN."""
    layout = ak.to_layout(array).materialize()
    if layout.is_option:
        missing = layout.project().length < layout.length
        layout = ak.fill_none(layout, np.nan, highlevel=False) if missing else layout.project()
    layout = layout.to_packed()
    if layout.is_unknown:
        return np.empty(0, np.float32)
    if not layout.is_numpy or layout.data.ndim != 1:
        raise InputError(f"{name} must hold numbers at this depth, but holds {layout.form.type}.")
    data: Array = layout.data
    return data


def unpack(array: ak.Array, name: str) -> tuple[list[Integers], Array]:
    """Return the offsets of each level of lists, and the numbers inside."""
    layout = array.layout
    if _is_plain_list(layout):
        # Nearly every branch is, and its buffers cost far less than Awkward's general methods.
        offsets = layout.offsets.data.astype(np.int64, copy=False)
        levels, flat = [offsets], np.ascontiguousarray(layout.content.data[: offsets[-1]])
    else:
        levels = []
        while array.ndim > 1:
            offsets, array = split(array, name)
            levels.append(offsets)
        flat = values(array, name)
    return levels, flat.astype(np.float32) if flat.dtype == np.float16 else flat


def _is_plain_list(layout: ak.contents.Content) -> bool:
    """One list of numbers for each entry, in host memory, with offsets that start at 0."""
    if not isinstance(layout, ak.contents.ListOffsetArray) or not layout.content.is_numpy:
        return False
    offsets, numbers = layout.offsets.data, layout.content.data
    in_memory = isinstance(offsets, np.ndarray) and isinstance(numbers, np.ndarray)
    return in_memory and numbers.ndim == 1 and bool(offsets[0] == 0)


def join(offsets: Integers, content: Any) -> ak.Array:
    """The inverse of `split`, without a copy."""
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), ak.to_layout(content)))


def record(columns: Mapping[str, Any], length: int) -> ak.Array:
    """Put equally long arrays side by side, without broadcasting them."""
    contents = [ak.to_layout(column) for column in columns.values()]
    return ak.Array(ak.contents.RecordArray(contents, list(columns), length))


@dataclass(frozen=True)
class Lists:
    """Lists of records, such as events of jets or jets of tracks, on either device."""

    offsets: Integers
    columns: Mapping[str, Array]

    @classmethod
    def of(cls, array: ak.Array, fields: Iterable[str], name: str) -> Self:
        """Take `fields` from Awkward lists of records, which errors call `name`."""
        offsets, content = split(array, name)
        fields = list(fields)
        missing = [field for field in fields if field not in content.fields]
        if missing:
            raise InputError(
                f"The {name} have no {', '.join(missing)}, only "
                f"{', '.join(content.fields) or 'no fields'}. Add what is missing, or use a model "
                "that does without it."
            )
        return cls(offsets, {field: values(content[field], f"{name}.{field}") for field in fields})

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, field: str) -> Array:
        return self.columns[field]

    def to(self, device: Device) -> Self:
        """Return the same lists on `device`."""
        columns = {name: device.put(column) for name, column in self.columns.items()}
        return type(self)(device.put(self.offsets), columns)

    def slice(self, start: int, stop: int) -> Self:
        offsets = self.offsets[start : stop + 1]
        first, last = int(offsets[0]), int(offsets[-1])
        return type(self)(offsets - first, {k: x[first:last] for k, x in self.columns.items()})

    def select(self, keep: Mask) -> Self:
        """Keep the elements where `keep` is true."""
        return self._gathered(*select_in_lists(self.offsets, keep)) if maybe(~keep) else self

    def take(self, lists: Integers) -> Self:
        """Return some of the lists, none of them twice."""
        most = len(next(iter(self.columns.values())))
        return self._gathered(*take_lists(self.offsets, lists, most))

    def to_awkward(self, **nested: ak.Array) -> ak.Array:
        """Return Awkward lists of records on the host, with any further fields."""
        offsets = to_host(self.offsets)
        fields = {name: to_host(column) for name, column in self.columns.items()}
        return join(offsets, record(fields | nested, int(offsets[-1])))

    def _gathered(self, offsets: Integers, index: Integers) -> Self:
        columns = {name: x.take(index, mode="clip") for name, x in self.columns.items()}
        return type(self)(offsets, columns)
