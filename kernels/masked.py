"""Lists with None in them, as `ak.mask` and `ak.pad_none` make them. A None is no entry."""

from typing import Any

import awkward as ak


class Masked:
    """Which elements are there, in the lists of an array that may hold None."""

    def __init__(self, array: Any) -> None:
        self._present: ak.Array | None = None
        if isinstance(array, ak.Array) and array.ndim > 1:
            lists = ak.fill_none(array, [], axis=0) if array.layout.is_option else array
            if isinstance(lists.type.content.content, ak.types.OptionType):
                self._present = ~ak.is_none(ak.from_regular(lists), axis=1)

    def drop(self, array: Any) -> Any:
        """Return an array of the same shape without those elements."""
        if self._present is None or not isinstance(array, ak.Array):
            return array
        lists = ak.fill_none(array, [], axis=0)
        if len(lists) != len(self._present) or ak.any(ak.num(lists) != ak.num(self._present)):
            # The caller says what is wrong with it.
            return array
        kept = ak.from_regular(lists)[self._present]
        return kept if ak.any(ak.is_none(kept, axis=1)) else ak.drop_none(kept, axis=1)

    def restore(self, array: ak.Array) -> ak.Array:
        """Undo `drop` for what was computed of each element."""
        if self._present is None:
            return array
        flat = ak.flatten(self._present).to_numpy()
        index = ak.index.Index64((flat.cumsum() * flat - 1).astype("i8"))
        content = ak.contents.IndexedOptionArray.simplified(index, ak.flatten(array).layout)
        return ak.unflatten(content, ak.num(self._present))

    def positions(self, kept: ak.Array) -> ak.Array:
        """Turn positions in the lists without None into those in the given ones."""
        if self._present is None:
            return kept
        return ak.local_index(self._present)[self._present][kept]
