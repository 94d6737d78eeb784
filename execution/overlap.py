"""Files that hold the same events, such as the output of `hadd` and its parts.

Every file looks out for the first few events of the others, which costs next to nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from jetsieve.errors import InputError
from jetsieve.execution.ledger import FileRecord
from jetsieve.kernels.arrays import Integers

_ENOUGH = 3
"""Events in common. Among thousands of files, one or two can look alike by chance."""


class FirstEvents:
    """The first events of all files.

    Datasets that the user named may share events on purpose, as two trigger streams do, so their
    files are compared only with each other. `unnamed` are those that we made of bare paths.
    """

    def __init__(self, files: Iterable[FileRecord], unnamed: Collection[str] = ()) -> None:
        self._unnamed = set(unnamed)
        self._owners: dict[str | None, dict[int, list[FileRecord]]] = defaultdict(dict)
        self._files: Counter[str | None] = Counter()
        for file in files:
            self._files[self._group(file)] += bool(file.first_events)
            for key in set(file.first_events):
                self._owners[self._group(file)].setdefault(key, []).append(file)
        self._keys = {group: np.array(list(x), np.int64) for group, x in self._owners.items()}

    def _group(self, file: FileRecord) -> str | None:
        return None if file.dataset in self._unnamed else file.dataset

    def sought_in(self, file: FileRecord) -> Integers:
        """Return the keys that this file is to look out for."""
        if self._files[self._group(file)] <= bool(file.first_events):
            return np.zeros(0, np.int64)
        return self._keys[self._group(file)]

    def refuse_others(self, file: FileRecord, found: Collection[int]) -> None:
        """Refuse a file in which the first events of another were `found`."""
        owners = self._owners[self._group(file)]
        others = {x.identity: x for key in found for x in owners[key]}
        others.pop(file.identity, None)
        for other in others.values():
            # Two datasets of equal size are rather one sample and a shifted version of it.
            is_part = other.dataset == file.dataset or other.entries < file.entries
            if is_part and len(set(other.first_events).intersection(found)) >= _ENOUGH:
                raise InputError(
                    f"{file.path} holds events of {other.path}, with the same run and event "
                    "numbers, which would be counted twice. Is it a merged file beside its parts? "
                    "Remove one or the other."
                )
