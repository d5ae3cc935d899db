"""A node's split as scikit-learn 1.9 finds it, down to the order of every sum.

That order follows from its unstable sort of the node by one column after another, so this is several
times slower than the usual search. It serves fits so small that ties between splits decide much of them.
"""

from typing import Any

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import in_place
from ddml_py.learners.trees.columns import Columns
from ddml_py.learners.trees.intrinsics import offset
from ddml_py.learners.trees.scaling import GAP
from ddml_py.learners.trees.sorting import LOW_HALF
from ddml_py.learners.trees.splits import impurity, score_of
from ddml_py.learners.trees.workspace import Workspace, entry, value_of

_SHORT_RANGE = 15


@in_place
def _sort(entries: IntArray, size: int, ranges: IntArray) -> None:
    """Three-way quicksort around a median of three, and insertion for the short ranges that it leaves."""
    ranges[0], ranges[1] = 0, size
    waiting = 2
    while waiting > 0:
        waiting -= 2
        start, end = ranges[waiting], ranges[waiting + 1]
        if end - start <= _SHORT_RANGE:
            continue
        first, last = value_of(entries[start]), value_of(entries[end - 1])
        pivot = max(min(first, last), min(max(first, last), value_of(entries[(start + end) >> 1])))
        below, i, above = start, start, end
        while i < above:
            value = value_of(entries[i])
            above -= value > pivot
            other = below if value < pivot else above if value > pivot else i
            entries[i], entries[other] = entries[other], entries[i]
            below += value < pivot
            i += value <= pivot
        ranges[waiting + 1], ranges[waiting + 2], ranges[waiting + 3] = below, above, end
        waiting += 4
    for i in range(1, size):
        moved = entries[i]
        while i > 0 and value_of(entries[i - 1]) > value_of(moved):
            entries[i] = entries[i - 1]
            i -= 1
        entries[i] = moved


@in_place
def _advance(
    sums: FloatArray, entries: IntArray, node: Any, done: int, count: int, left: tuple[float, float]
) -> tuple[float, float]:
    """Extend the sums over the first `done` entries to the first `count`, from the nearer end."""
    size = node.end - node.start
    total, weight = left
    if count - done <= size - count:
        for i in range(done, count):
            member = entries[i] & LOW_HALF
            total, weight = total + sums[2 * member], weight + sums[2 * member + 1]
        return total, weight
    total, weight = node.total, node.weight
    for i in range(size - 1, count - 1, -1):
        member = entries[i] & LOW_HALF
        total, weight = total - sums[2 * member], weight - sums[2 * member + 1]
    return total, weight


@in_place
def _read_column(space: Workspace, columns: Columns, node: Any, column: int, entries: IntArray) -> None:
    rows = offset(space.rows, (node.depth & 1) * space.capacity)
    for i in range(node.end - node.start):
        member = entries[i] & LOW_HALF
        entries[i] = entry(columns.values[column * columns.rows + rows[member]], member)


@in_place
def replay_split(
    space: Workspace, columns: Columns, node: Any, chosen: int, leaf_rows: int, entries: IntArray
) -> tuple[int, int, float]:
    """The best column, how many members go left, and the threshold. `entries` gets the children's order."""
    size = node.end - node.start
    sums = offset(space.sums, (node.depth & 1) * 2 * space.capacity)
    for i in range(size):
        entries[i] = node.start + i
    best_column, best_count, best_score, threshold = 0, 0, -np.inf, 0.0
    for k in range(chosen):
        _read_column(space, columns, node, space.chosen[k], entries)
        _sort(entries, size, offset(entries, size))
        done, left = np.int64(0), (0.0, 0.0)
        for count in range(leaf_rows, size - leaf_rows + 1):
            below, above = value_of(entries[count - 1]), value_of(entries[count])
            if above > below + GAP:
                done, left = count, _advance(sums, entries, node, done, count, left)
                score = score_of(
                    left[0], left[1], node.total - left[0], node.weight - left[1], np.bool_(False)
                )
                if score > best_score:
                    best_column, best_count, best_score = space.chosen[k], count, score
                    threshold = below / 2.0 + above / 2.0
    _read_column(space, columns, node, np.int64(best_column), entries)
    placed, end = 0, size
    while placed < end and best_count > 0:
        if value_of(entries[placed]) <= threshold:
            placed += 1
        else:
            end -= 1
            entries[placed], entries[end] = entries[end], entries[placed]
    return best_column, best_count, threshold


@in_place
def replay_impurities(
    space: Workspace, node: Any, entries: IntArray, count: int, left_squares: float
) -> tuple[float, float]:
    """The children's variances, the right one's by subtraction, so that a pure child may seem impure."""
    sums = offset(space.sums, (node.depth & 1) * 2 * space.capacity)
    total, weight = _advance(sums, entries, node, np.int64(0), count, (0.0, 0.0))
    gini = np.bool_(False)
    right = impurity(node.total - total, node.weight - weight, node.squares - left_squares, gini)
    return impurity(total, weight, left_squares, gini), right
