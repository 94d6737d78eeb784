"""Jagged arrays as the kernels take them: offsets and flat columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.compile import cpu_kernel, span
from jetsieve.kernels.device import Device, module_of


def offsets_from(counts: Integers | Mask) -> Integers:
    """Return the (N + 1,) offsets of N lists with the given lengths."""
    xp = module_of(counts)
    offsets: Integers = xp.zeros(len(counts) + 1, np.int64)
    xp.cumsum(counts, out=offsets[1:])
    return offsets


def parents(offsets: Integers) -> Integers:
    """Return, for each element, the index of the list that holds it."""
    xp = module_of(offsets)
    if xp is np:
        return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    following: Integers = xp.searchsorted(offsets, xp.arange(int(offsets[-1])), side="right")
    return following - 1


def take_lists(offsets: Integers, lists: Integers) -> tuple[Integers, Integers]:
    """Return the offsets of the chosen `lists`, and the index that gathers their elements."""
    starts = offsets[lists]
    taken = offsets_from(offsets[lists + 1] - starts)
    index = np.empty(taken[-1], np.int64)
    _count_up(starts, taken, index)
    return taken, index


@cpu_kernel
def _count_up(starts: Integers, offsets: Integers, index: Integers) -> None:
    for row, start in enumerate(starts):
        shift = start - offsets[row]
        for element in span(offsets[row], offsets[row + 1]):
            index[element] = shift + np.int64(element)


@cpu_kernel
def gather(column: Array, index: Integers) -> Floats:
    """`column[index]` as float32, for an index that is known to be in range."""
    out = np.empty(len(index), np.float32)
    for k in range(len(index)):
        out[k] = column[np.uint64(index[k])]
    return out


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


def join(offsets: Integers, content: Any) -> ak.Array:
    """The inverse of `split`, without a copy."""
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), ak.to_layout(content)))


def record(columns: Mapping[str, Any], length: int) -> ak.Array:
    """Put equally long arrays side by side, without broadcasting them."""
    contents = [ak.to_layout(column) for column in columns.values()]
    return ak.Array(ak.contents.RecordArray(contents, list(columns), length))


@dataclass(frozen=True)
class Lists:
    """Lists of records, such as events of jets or jets of tracks, in NumPy or CuPy."""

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
        if keep.all():
            return self
        index = module_of(keep).flatnonzero(keep)
        offsets = offsets_from(keep)[self.offsets]
        return type(self)(offsets, {k: x.take(index) for k, x in self.columns.items()})
