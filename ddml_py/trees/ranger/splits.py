"""A node's best split. Rounding settles ties between splits, so every sum keeps ranger's order.

Nothing is sorted. Each of the node's rows gets a slot in each column, which rises with its value and is
shared by equal values. The targets are added up by slot, and four columns' slots are scanned side by side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray, aligned_zeros
from ddml_py.jit import folded, in_place
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import (
    VECTOR,
    add_each,
    choose,
    count_all_below,
    count_bits,
    int64,
    offset,
    plain_loops,
    prefetch,
)
from ddml_py.trees.lanes import LANES, Lanes, lane, pairs_at, spread, where

AHEAD = 32
"""A row's ranks are prefetched this many rows ahead, so the sample's array is this much longer."""

_WORDS_PER_ROW = 4
_FEW_ROWS = 96

Int32Array = NDArray[np.int32]


class Search(NamedTuple):
    """Scratch for the search."""

    ranks: Int32Array
    """For each lane, the ranks of the node's rows."""
    slots: Int32Array
    """The same for their slots, twice: the best column's stay while the next four are tried."""
    words: IntArray
    """Pairs: 64 bits that say which ranks occur, and how many occur before them."""
    tallies: FloatArray
    """Pairs by slot and lane: the sum of the targets, and their count. All zero between uses."""
    capacity: int


class Node(NamedTuple):
    """The node being split, its targets in its order, and their sum."""

    rows: Int32Array
    targets: FloatArray
    size: int
    total: float


class SlotSplit(NamedTuple):
    """The `size` rows whose slot is at most `slot` go left. The slots start at `start` of `Search.slots`."""

    column: int
    start: int
    slot: int
    size: int


def empty_search(size: int) -> Search:
    """Room to search a sample of this size."""
    capacity = size + 2 * VECTOR
    ranks, slots = np.empty(LANES * capacity, np.int32), np.empty(2 * LANES * capacity, np.int32)
    words = np.empty(2 * _WORDS_PER_ROW * capacity, np.int64)
    return Search(ranks, slots, words, aligned_zeros(2 * LANES * capacity), capacity)


@in_place
def _slots_by_bits(ranks: Int32Array, size: int, levels: int, words: IntArray, slots: Int32Array) -> int:
    """Count the distinct ranks below each one, in bits that mark them. Sparse ranks go six bits at a time."""
    shift = 6
    while levels >> shift > _WORDS_PER_ROW * size:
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
def _fill_slots(ranks: Int32Array, size: int, levels: int, words: IntArray, slots: Int32Array) -> int:
    """Give each rank a slot, and return a bound on the slots, which is at most `size`."""
    if size <= _FEW_ROWS:
        for first in range(0, size, 2 * VECTOR):
            count_all_below(offset(ranks, first), ranks, size, offset(slots, first))
        return size
    if levels > size:
        return _slots_by_bits(ranks, size, levels, words, slots)
    for i in range(size):
        slots[i] = ranks[i]
    return levels


@folded
def _scan(tallies: FloatArray, used: int, node: Node, bucket: int, probability: bool) -> tuple[Lanes, ...]:
    """In each lane, the best gain up to a constant, or -1; its slot; and how many rows go left.

    A probability forest counts the classes of the lowest levels, those that `min_bucket` rules out, on the
    right instead of the left. `missed` is their number of rows, and `left_total` leaves them out.
    """
    plain_loops()
    left_total = left_count = missed = best_slot = best_count = spread(0)
    best = spread(-1)
    for slot in range(used):
        # An empty slot repeats the score before it, and so cannot win.
        tally = offset(tallies, 2 * LANES * slot)
        total, count = pairs_at(tally, (0, 1, 2, 3))
        for i in range(2 * LANES):
            tally[i] = 0
        left_total, left_count = left_total + total, left_count + count
        enough = left_count > bucket - 1
        if probability:
            left_total, missed = where(enough, left_total, 0), where(enough, missed, left_count)
        right_total, right_count = node.total - left_total, node.size - left_count
        left, right = left_total * left_total, right_total * right_total
        if probability:
            left_zeros, right_zeros = left_count - missed - left_total, right_count + missed - right_total
            left, right = left + left_zeros * left_zeros, right + right_zeros * right_zeros
        score = where(enough & (right_count > bucket - 1), left / left_count + right / right_count, -1)
        wins = score > best
        best_slot, best_count = where(wins, slot, best_slot), where(wins, left_count, best_count)
        best = where(wins, score, best)
    return best, best_slot, best_count


@folded
def best_split(
    search: Search,
    columns: TreeColumns,
    node: Node,
    chosen: Int32Array,
    tried: int,
    bucket: int,
    probability: bool,
) -> SlotSplit:
    """The first of the best splits by the `tried` columns in `chosen`. Its size is 0 if there is none."""
    best_score, best, step, half = -1.0, SlotSplit(0, 0, 0, 0), search.capacity, 0
    for first in range(0, tried, LANES):
        last, group = min(tried - first, LANES) - 1, offset(chosen, first)
        names = (group[0], group[min(1, last)], group[min(2, last)], group[last])
        for i in range(node.size):
            prefetch(columns.ranks, node.rows[i + AHEAD] * columns.width + names[0])
            ranks = offset(columns.ranks, node.rows[i] * columns.width)
            for k in range(LANES):
                if k <= last:  # Unlike a shorter loop, this is unrolled.
                    search.ranks[k * step + i] = ranks[names[k]]
        slots, used = offset(search.slots, half), 0
        for k in range(last + 1):
            ranks, levels = offset(search.ranks, k * step), columns.levels[group[k]]
            used = max(used, _fill_slots(ranks, node.size, levels, search.words, offset(slots, k * step)))
        for i in range(node.size):
            terms = (node.targets[i], 1.0)
            for k in range(LANES):
                if k <= last:
                    add_each(offset(search.tallies, 2 * (LANES * slots[k * step + i] + k)), terms)
        scores, cuts, counts = _scan(search.tallies, used, node, bucket, probability)
        winner = -1
        for k in range(LANES):
            wins = lane(scores, k) > best_score
            winner, best_score = choose(wins, k, winner), choose(wins, lane(scores, k), best_score)
        if winner >= 0:
            cut, count = int64(lane(cuts, winner)), int64(lane(counts, winner))
            best, half = (
                SlotSplit(int64(group[winner]), half + winner * step, cut, count),
                LANES * step - half,
            )
    return best
