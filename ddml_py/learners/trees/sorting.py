"""A stable sort of one node's rows by their ranks in one column."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import IntArray
from ddml_py.jit import in_place
from ddml_py.learners.trees.columns import Columns
from ddml_py.learners.trees.intrinsics import offset

LOW_HALF = 0xFFFFFFFF

_FEW_ROWS = 24
_WIDEST_DIGIT = 11


class Sorter(NamedTuple):
    """Scratch for `sort_rows`."""

    keys: IntArray
    counts: NDArray[np.int32]
    capacity: int


def empty_sorter(capacity: int) -> Sorter:
    """Room to sort up to `capacity` rows."""
    return Sorter(np.empty(2 * capacity, np.int64), np.empty(2**_WIDEST_DIGIT, np.int32), capacity)


@in_place
def sort_rows(sorter: Sorter, columns: Columns, column: int, rows: NDArray[np.int32], count: int) -> IntArray:
    """Sorted keys that hold a row's rank in the high half, and its place in `rows` in the low half."""
    ranks = offset(columns.ranks, column * columns.rows)
    keys, spare = sorter.keys, offset(sorter.keys, sorter.capacity)
    for i in range(count):
        keys[i] = np.int64(ranks[rows[i]]) << 32 | i
    if count <= _FEW_ROWS:
        for i in range(count):
            smaller = 0
            for j in range(count):
                smaller += keys[j] < keys[i]
            spare[smaller] = keys[i]
        return spare

    rank_bits = digit_bits = 1
    while 1 << rank_bits < columns.levels[column]:
        rank_bits += 1
    while 1 << digit_bits < 2 * count and digit_bits < _WIDEST_DIGIT:
        digit_bits += 1
    passes = (rank_bits + digit_bits - 1) // digit_bits
    digit_bits = (rank_bits + passes - 1) // passes
    mask, counts = (1 << digit_bits) - 1, sorter.counts
    for done in range(passes):
        shift = 32 + done * digit_bits
        for digit in range(mask + 1):
            counts[digit] = 0
        for i in range(count):
            counts[keys[i] >> shift & mask] += 1
        before = 0
        for digit in range(mask + 1):
            before, counts[digit] = before + counts[digit], before
        for i in range(count):
            digit = keys[i] >> shift & mask
            spare[counts[digit]] = keys[i]
            counts[digit] += 1
        keys, spare = spare, keys
    return keys
