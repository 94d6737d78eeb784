"""Two-class decision trees on binned inputs: grow one, and evaluate many.

A tree is a table with a row for each split, children first: (feature, bin, low, high). A row whose
input is in `bin` or below goes to `low`. A child is BACKGROUND, SIGNAL, or 2 + an earlier row.
"""

from collections.abc import Sequence

import numpy as np

from jetsieve.kernels.arrays import Array, Floats, Integers
from jetsieve.kernels.compile import cpu_kernel, formula, span
from jetsieve.kernels.device import gpu_of
from jetsieve.kernels.launch import Elementwise
from jetsieve.kernels.threads import in_parallel

BINS = 256
BACKGROUND, SIGNAL = 0, 1
_FIRST_SPLIT = 2
_FEATURE, _BIN, _LOW, _HIGH = range(4)
"""Columns of a tree."""
_ROWS = 2
"""A bin's sums are the weights of BACKGROUND and SIGNAL, and then its number of rows."""
_WORDS = 32
"""Evaluation takes 64 × this many rows at once, a bit each."""


@cpu_kernel
def grow(
    binned: Integers, label: Array, weight: Floats, max_depth: int, min_leaf: int, vote: Array
) -> Integers:
    """Grow a tree by the weighted Gini impurity, and write each row's class into `vote`.

    `binned` is (rows, features) uint8. A split whose sides vote alike is dropped, and a tree that
    always votes alike is one split with that class on both sides.
    """
    rows, features = binned.shape
    order, spare = np.arange(rows).astype(np.uint32), np.empty(rows, np.uint32)
    # For each depth, both children's (features, bins, 3): background weight, signal weight, rows.
    sums = np.empty((max_depth + 1, 2, features, BINS, 3))
    tree, size = np.empty((max(2 * (rows // min_leaf), 1), 4), np.int32), 0
    # The path from the root: each node's rows, its split, and the children finished so far.
    bounds = np.zeros((max_depth + 1, 3), np.int64)
    splits = np.zeros((max_depth + 1, 4), np.int32)
    sides = np.zeros(max_depth + 2, np.int64)
    _fill(sums[0, 0], binned, label, weight, order)
    depth, start, stop = 0, 0, rows
    while True:
        own = sums[depth, sides[depth]]
        feature, last_bin = -1, 0
        if depth < max_depth and stop - start >= 2 * min_leaf:
            feature, last_bin = _best_split(own, min_leaf)
        if feature >= 0:
            middle = start + _partition(order[start:stop], spare, binned[:, feature], last_bin)
            # Only the smaller side is counted. The other is what remains of the parent.
            smaller = int(middle - start > stop - middle)
            few = order[middle:stop] if smaller else order[start:middle]
            _fill(sums[depth + 1, smaller], binned, label, weight, few)
            np.subtract(own, sums[depth + 1, smaller], sums[depth + 1, 1 - smaller])
            bounds[depth] = start, middle, stop
            splits[depth, _FEATURE], splits[depth, _BIN] = feature, last_bin
            depth, stop = depth + 1, middle
            sides[depth] = 0
            continue

        node = SIGNAL if own[0, :, SIGNAL].sum() > own[0, :, BACKGROUND].sum() else BACKGROUND
        for row in order[start:stop]:
            vote[row] = node
        while depth > 0 and sides[depth] == 1:
            depth -= 1
            if splits[depth, _LOW] != node:
                splits[depth, _HIGH] = node
                tree[size] = splits[depth]
                node, size = _FIRST_SPLIT + size, size + 1
        if depth == 0:
            break
        splits[depth - 1, _LOW], sides[depth] = node, 1
        start, stop = bounds[depth - 1, 1], bounds[depth - 1, 2]
    if size == 0:
        tree[0], size = (0, 0, node, node), 1
    return tree[:size].copy()


@formula
def _fill(sums: Floats, binned: Integers, label: Array, weight: Floats, rows: Integers) -> None:
    sums[:] = 0.0
    for row in rows:
        kind, amount = np.uint64(label[row]), weight[row]
        for feature in span(0, binned.shape[1]):
            sums[feature, binned[row, feature], kind] += amount
            sums[feature, binned[row, feature], _ROWS] += 1.0


@formula
def _best_split(sums: Floats, min_leaf: int) -> tuple[int, int]:
    background = signal = rows = 0.0
    for k in range(BINS):
        background += sums[0, k, BACKGROUND]
        signal += sums[0, k, SIGNAL]
        rows += sums[0, k, _ROWS]
    # The impurity is proportional to Σ b s / (b + s) over the sides. Rounding is no improvement.
    total = background + signal
    least, best = (background * signal - 1e-12 * total * total) / total, (-1, 0)
    if not least > 0:
        return best
    for feature in range(len(sums)):
        b = s = n = 0.0
        for k in range(BINS - 1):
            b += sums[feature, k, BACKGROUND]
            s += sums[feature, k, SIGNAL]
            n += sums[feature, k, _ROWS]
            low, high = b + s, total - b - s
            scaled = b * s * high + (background - b) * (signal - s) * low
            # Compared without dividing, since few candidates win.
            if (
                (scaled < least * low * high)
                & (n >= min_leaf)
                & (rows - n >= min_leaf)
                & (low * high > 0)
            ):
                least, best = scaled / (low * high), (feature, k)
    return best


@formula
def _partition(rows: Integers, spare: Integers, column: Integers, last_bin: int) -> int:
    """Move the rows of the low side to the front, in order, and return their number."""
    low = high = np.uint64(0)
    for row in rows:
        rows[low] = spare[high] = row
        is_low = np.uint64(column[row] <= last_bin)
        low, high = low + is_low, high + np.uint64(1) - is_low
    for k in range(high):
        rows[low + k] = spare[k]
    return int(np.int64(low))


def forest_votes(
    binned: Sequence[Integers], splits: Integers, offsets: Integers, weights: Floats
) -> Floats:
    """Return Σ weight × (±1) over the trees `splits[offsets[t]:offsets[t + 1]]`, in float32.

    `binned` has a uint8 column for each feature, on either device. The forest is on the host. A GPU
    walks down each tree. A CPU takes all rows of a block through each split at once, as bits.
    """
    if gpu := gpu_of(binned[0]):
        return _walk_each(binned, *map(gpu.constant, (splits, offsets, weights)))
    score = np.zeros(len(binned[0]), np.float32)
    forest = splits, offsets, weights.astype("f4")
    in_parallel(_votes, len(score), 10_000, np.stack(binned), forest, score)
    return score


@formula
def _walk(bins: tuple[int, ...], splits: Integers, offsets: Integers, weights: Floats) -> float:
    total = np.float32(0)
    for tree in range(len(weights)):
        row, node = offsets[tree + 1] - 1, _FIRST_SPLIT
        while node >= _FIRST_SPLIT:
            node = splits[row, _LOW + (bins[splits[row, _FEATURE]] > splits[row, _BIN])]
            row = offsets[tree] + node - _FIRST_SPLIT
        total += np.float32(weights[tree] if node == SIGNAL else -weights[tree])
    return float(total)


_walk_each = Elementwise(_walk, np.float32, is_costly=True)


@cpu_kernel
def _votes(
    start: int,
    stop: int,
    binned: Integers,
    forest: tuple[Integers, Integers, Floats],
    score: Floats,
) -> None:
    splits, offsets, weights = forest
    one = np.uint64(1)
    is_low = np.empty((len(binned), BINS, _WORDS), np.uint64)
    is_signal = np.zeros((_FIRST_SPLIT + np.diff(offsets).max(), _WORDS), np.uint64)
    is_signal[SIGNAL] = ~np.uint64(0)
    total = np.empty((32, 2 * _WORDS), np.float32)
    for first in range(start, stop, 64 * _WORDS):
        rows = min(64 * _WORDS, stop - first)
        is_low[:] = 0
        for feature in range(len(binned)):
            masks = is_low[feature]
            for row in span(0, rows):
                row_word, row_bit = row >> np.uint64(6), row & np.uint64(63)
                masks[binned[feature, first + np.int64(row)], row_word] |= one << row_bit
            for k in range(1, BINS):
                for word in range(_WORDS):
                    masks[k, word] |= masks[k - 1, word]
        total[:] = 0
        for tree in range(len(weights)):
            for split in range(offsets[tree], offsets[tree + 1]):
                mask = is_low[splits[split, _FEATURE], splits[split, _BIN]]
                low, high = is_signal[splits[split, _LOW]], is_signal[splits[split, _HIGH]]
                result = is_signal[_FIRST_SPLIT + split - offsets[tree]]
                for word in range(len(result)):
                    result[word] = (mask[word] & low[word]) | (~mask[word] & high[word])
            halves = is_signal[_FIRST_SPLIT + offsets[tree + 1] - offsets[tree] - 1].view(np.uint32)
            weight = weights[tree]
            for bit in range(32):
                sums, which = total[bit], np.uint32(1 << bit)
                for half in range(len(halves)):
                    sums[half] += weight if np.uint32(halves[half] & which) else -weight
        for row in range(rows):
            score[first + row] = total[row % 32, row // 32]
