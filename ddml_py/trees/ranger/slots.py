"""A node's slots in one column. A row's slot rises with its value, and is shared by equal values."""

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import IntArray
from ddml_py.jit import folded, in_place
from ddml_py.trees.intrinsics import (
    VECTOR,
    count_all_below,
    count_bits,
    equal_bits,
    int64,
    offset,
    plain_loops,
    run_up,
)

WORDS_PER_ROW = 4
TABLE_LEVELS = 2**12
"""A table of more levels would not stay in the cache."""
_DENSE = 16
_FEW_ROWS = 64

Int32Array = NDArray[np.int32]


@in_place
def _slots_by_table(
    ranks: Int32Array, size: int, levels: int, table: NDArray[np.uint16], slots: Int32Array
) -> int:
    """Count the distinct ranks below each one, in a table with a place for every level."""
    plain_loops()
    marks = offset(table, TABLE_LEVELS)
    for i in range(size):
        marks[ranks[i]] = 1
    used = run_up(marks, levels, table)
    for i in range(size):
        slots[i] = table[ranks[i]]
    return used


@in_place
def _slots_by_bits(ranks: Int32Array, size: int, levels: int, words: IntArray, slots: Int32Array) -> int:
    """Count the distinct ranks below each one, in bits that mark them. Sparse ranks go six bits at a time."""
    shift = 6
    while levels >> shift > WORDS_PER_ROW * size:
        shift += 6
    used = (levels >> shift) + 1
    for i in range(size):
        slots[i] = ranks[i] >> shift
    while shift > 0:
        shift -= 6
        for word in range(2 * used):
            words[word] = 0
        for i in range(size):
            words[2 * slots[i]] |= 1 << (ranks[i] >> shift & 63)
        before = 0
        for word in range(used):
            words[2 * word + 1] = before
            before += count_bits(words[2 * word])
        for i in range(size):
            lower = (1 << (ranks[i] >> shift & 63)) - 1
            slots[i] = words[2 * slots[i] + 1] + count_bits(words[2 * slots[i]] & lower)
        used = before
    return used


@folded
def fill_slots(
    ranks: Int32Array, size: int, levels: int, words: IntArray, table: NDArray[np.uint16], slots: Int32Array
) -> int:
    """Give each rank a slot, and return a bound on the slots, which is at most `size`."""
    if size <= _FEW_ROWS:
        for first in range(0, size, 2 * VECTOR):
            count_all_below(offset(ranks, first), ranks, size, offset(slots, first))
        return size
    if size < levels <= min(_DENSE * size, TABLE_LEVELS):
        return _slots_by_table(ranks, size, levels, table, slots)
    if levels > size:
        return _slots_by_bits(ranks, size, levels, words, slots)
    for i in range(size):
        slots[i] = ranks[i]
    return levels


@in_place
def _slot_after(slots: Int32Array, size: int, slot: int) -> int:
    gap = ~np.uint32(0)
    for i in range(size):
        gap = min(gap, np.uint32(slots[i] - slot - 1))  # Without a sign, the slots up to this one come last.
    return slot + 1 + int64(gap)


@folded
def _place_of(slots: Int32Array, slot: int) -> int:
    first = bits = 0
    while bits == 0:
        bits = equal_bits(offset(slots, first), slot)
        first += 64
    return first - 64 + count_bits(~bits & bits - 1)


@folded
def places_around(slots: Int32Array, size: int, cut: int, count: int) -> tuple[int, int]:
    """The places of a row in the slot `cut`, and of one in the next. `count` rows are below that one."""
    following = count if size <= _FEW_ROWS else _slot_after(slots, size, cut)
    return _place_of(slots, cut), _place_of(slots, following)
