"""The `events` that a user's function is given."""

from collections.abc import Callable, Collection
from typing import Any

import awkward as ak

from jetsieve.inputs.chunk import branch_of
from jetsieve.inputs.sources.base import Source


class Branches:
    """`events.Jet_pt` and `events["Jet_pt"]` are a branch as stored, in the file's own units.

    Args:
        source: The file.
        size: The number of events.
        columns: Further names, of the user's own columns.
        get: Returns a branch or one of those.
        metadata: As coffea's: the `dataset`, `filename`, `entrystart`, `entrystop`, and the
            dataset's own from the fileset.
    """

    def __init__(
        self,
        source: Source,
        size: int,
        columns: Collection[str],
        get: Callable[[str], ak.Array],
        metadata: dict[str, Any],
    ) -> None:
        self.source, self.metadata = source, metadata
        self._size, self._columns, self._get = size, columns, get

    @property
    def fields(self) -> list[str]:
        return list(self.source.names)

    def __len__(self) -> int:
        return self._size

    def __contains__(self, name: str) -> bool:
        return branch_of(name) in self.source.names or name in self._columns

    def __getitem__(self, name: str) -> ak.Array:
        return self._get(name)

    def __getattr__(self, name: str) -> ak.Array:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._get(name)


def is_nanoaod(source: Source) -> bool:
    """Whether the branches are named as in NanoAOD, so that coffea's schema can group them."""
    return "Jet_pt" in source.names or "FatJet_pt" in source.names
