"""Labels of text or of many classes, mapped to signal and background."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.kernels.jagged import join, split, values

SIGNAL, BACKGROUND, OTHER = 1.0, 0.0, -1.0


def _stands_for(pattern: str, label: Any) -> bool:
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, str):
        try:
            label = float(label)
        except ValueError:
            return label.strip() == pattern or fnmatch.fnmatchcase(label.strip(), pattern)
    if numbers := re.fullmatch(r"(-?\d+)(?:\.\.(-?\d+))?", pattern):
        return bool(int(numbers[1]) <= label <= int(numbers[2] or numbers[1]))
    return False


def map_labels(
    labels: ak.Array, signal: Sequence[str], background: Sequence[str]
) -> tuple[ak.Array, dict[str, int], list[Any]]:
    """Give each jet `SIGNAL`, `BACKGROUND` or `OTHER`, and NaN if it has no label.

    Args:
        labels: Numbers or text, in any depth of lists.
        signal: Labels, globs, or ranges such as `0..14`.
        background: The same. Without any, all that is not signal is.

    Returns:
        The classes; the number of jets for each pattern; and any labels in both classes.
    """
    levels = []
    while labels.ndim > 1:
        offsets, labels = split(labels)
        levels.append(offsets)
    if "string" in str(labels.type) or "bytes" in str(labels.type):
        encoded = ak.to_arrow(labels, extensionarray=False).dictionary_encode(
            null_encoding="encode"
        )
        distinct, which = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    else:
        distinct, which = np.unique(values(labels), return_inverse=True)
    sizes = np.bincount(which, minlength=len(distinct))
    known = np.array([x is not None and x == x and x != "" for x in distinct], bool)
    matches = {
        pattern: np.array(
            [ok and _stands_for(pattern, x) for x, ok in zip(distinct, known, strict=True)], bool
        )
        for pattern in (*signal, *background)
    }
    is_signal, is_background = (
        np.any([matches[x] for x in own], axis=0) if own else known & False
        for own in (signal, background)
    )
    both = [x for x, twice in zip(distinct, is_signal & is_background, strict=True) if twice]
    classes = np.select(
        [~known, is_signal, is_background | (not background)], [np.nan, SIGNAL, BACKGROUND], OTHER
    )
    mapped = ak.Array(classes[which].astype(np.float32))
    for offsets in reversed(levels):
        mapped = join(offsets, mapped)
    return mapped, {pattern: int(sizes @ found) for pattern, found in matches.items()}, both
