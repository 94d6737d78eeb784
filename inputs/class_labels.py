"""Labels of text or of many classes, mapped to signal and background."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.kernels.jagged import join, split, values
from jetsieve.kernels.missing import FAR_SENTINEL

SIGNAL, BACKGROUND, OTHER = 1.0, 0.0, -1.0


def _as_text_and_number(label: Any) -> tuple[str, float | None]:
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    try:
        number = float(text)
    except ValueError:
        return text.strip(), None
    return f"{number:.15g}", number


def _stands_for(pattern: str, text: str, number: float | None) -> bool:
    ends = re.fullmatch(r"(-?\d+)(?:\.\.(-?\d+))?", pattern)
    if ends and number is not None:
        return int(ends[1]) <= number <= int(ends[2] or ends[1])
    return text == pattern or fnmatch.fnmatchcase(text, pattern)


def map_labels(
    labels: ak.Array, signal: Sequence[str], background: Sequence[str]
) -> tuple[ak.Array, dict[str, int], list[Any]]:
    """Give each jet `SIGNAL`, `BACKGROUND` or `OTHER`, and NaN if it has no label.

    Args:
        labels: Numbers or text, in any depth of lists.
        signal: Labels, globs, or ranges such as `0..14`.
        background: The same. Without any, all that is not signal is, but for -999.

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
    spelled = [_as_text_and_number("" if x is None else x) for x in distinct]
    is_missing = np.array([text in ("", "nan") for text, _ in spelled], bool)
    is_sentinel = np.array([x is not None and x <= FAR_SENTINEL for _, x in spelled], bool)
    matches = {
        pattern: np.array([_stands_for(pattern, *x) for x in spelled], bool) & ~is_missing
        for pattern in (*signal, *background)
    }
    is_signal, is_background = np.zeros((2, len(distinct)), bool)
    for pattern in signal:
        is_signal |= matches[pattern]
    for pattern in background:
        is_background |= matches[pattern]
    both = [x for x, twice in zip(distinct, is_signal & is_background, strict=True) if twice]
    if not background:
        is_background = ~is_sentinel
    classes = np.select([is_missing, is_signal, is_background], [np.nan, SIGNAL, BACKGROUND], OTHER)
    mapped = ak.Array(classes[which].astype(np.float32))
    for offsets in reversed(levels):
        mapped = join(offsets, mapped)
    return mapped, {pattern: int(sizes @ found) for pattern, found in matches.items()}, both
