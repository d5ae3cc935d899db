"""A node's best split. Rounding settles ties between splits, so every sum keeps ranger's order.

Nothing is sorted. Each of the node's rows gets a slot in each column, which rises with its value and is
shared by equal values. The targets are added up by slot, and four columns' slots are scanned side by side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray, aligned_zeros
from ddml_py.jit import folded
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import (
    VECTOR,
    add_each,
    choose,
    int64,
    offset,
    plain_loops,
    prefetch,
)
from ddml_py.trees.lanes import LANES, Lanes, lane, pairs_at, spread, where
from ddml_py.trees.ranger.slots import TABLE_LEVELS, WORDS_PER_ROW, Int32Array, fill_slots

AHEAD = 32
"""A row's ranks are prefetched this many rows ahead, so the sample's array is this much longer.

That also leaves room for a vector to read past the last row.
"""


class Search(NamedTuple):
    """Scratch for the search."""

    ranks: Int32Array
    """For each lane, the ranks of the node's rows. After the search, scratch for parting them."""
    slots: Int32Array
    """The same for their slots, twice: the best column's stay while the next four are tried."""
    words: IntArray
    """Pairs: 64 bits that say which ranks occur, and how many occur before them."""
    table: NDArray[np.uint16]
    """The slot of each level, then marks for the levels that occur. The marks are zero between uses."""
    tallies: FloatArray
    """Pairs by slot and lane: the sum of the targets, and their count. All zero between uses."""
    capacity: int


class Node(NamedTuple):
    """The node being split, and the target of every row of the controls."""

    rows: Int32Array
    size: int
    target: FloatArray


class SlotSplit(NamedTuple):
    """The `size` rows whose slot is at most `slot` go left. The slots start at `start` of `Search.slots`."""

    column: int
    start: int
    slot: int
    size: int


def empty_search(size: int) -> Search:
    """Room to search a sample of this size."""
    capacity = size + 4 * VECTOR
    ranks, slots = np.empty(LANES * capacity, np.int32), np.empty(2 * LANES * capacity, np.int32)
    words = np.empty(2 * WORDS_PER_ROW * capacity, np.int64)
    return Search(
        ranks,
        slots,
        words,
        aligned_zeros(TABLE_LEVELS // 2).view(np.uint16),
        aligned_zeros(2 * LANES * capacity),
        capacity,
    )


@folded
def _scan(
    tallies: FloatArray, used: int, size: int, whole: float, bucket: int, probability: bool
) -> tuple[Lanes, ...]:
    """In each lane, the best gain up to a constant, or -1; its slot; and how many rows go left.

    A probability forest counts the classes of the lowest levels, those that `min_bucket` rules out, on the
    right instead of the left. `missed` is their number of rows, and `left_total` leaves them out.
    """
    plain_loops()
    left_total = left_count = missed = best_slot = best_count = place = spread(0)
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
        right_total, right_count = whole - left_total, size - left_count
        left, right = left_total * left_total, right_total * right_total
        if probability:
            left_zeros, right_zeros = left_count - missed - left_total, right_count + missed - right_total
            left, right = left + left_zeros * left_zeros, right + right_zeros * right_zeros
        score = where(enough & (right_count > bucket - 1), left / left_count + right / right_count, -1)
        wins = score > best
        best_slot, best_count = where(wins, place, best_slot), where(wins, left_count, best_count)
        best, place = where(wins, score, best), place + 1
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
            used = max(
                used,
                fill_slots(ranks, node.size, levels, search.words, search.table, offset(slots, k * step)),
            )
        total = 0.0
        for i in range(node.size):
            terms = (node.target[node.rows[i]], 1.0)
            total += terms[0]
            for k in range(LANES):
                if k <= last:
                    add_each(offset(search.tallies, 2 * (LANES * slots[k * step + i] + k)), terms)
        scores, cuts, counts = _scan(search.tallies, used, node.size, total, bucket, probability)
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
