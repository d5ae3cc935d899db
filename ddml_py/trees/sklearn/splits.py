"""The search for a node's best split, with scikit-learn's arithmetic."""

from typing import Any, NamedTuple

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import folded, in_place, summing
from ddml_py.learners.scaling import GAP
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import choose, int64, offset, plain_loops
from ddml_py.trees.lanes import LANES, Lanes, any_lane, highest, lane, lanes_of, pairs_at, spread, where
from ddml_py.trees.sklearn.workspace import Workspace, entry, flags_of, value_in
from ddml_py.trees.sorting import LOW_HALF, Sorter, sort_rows
from ddml_py.trees.tree import value_at

ROUNDING = 2.0**-38
"""More than rounding can move a split's score, as a share of the node's sum of squares."""

_FEW_ROWS = 48
_TIE = 2.0**-49


class Scoring(NamedTuple):
    """How splits are compared."""

    gini: bool
    exact: bool
    """Whether sums are free of rounding, as with float32 or whole targets and whole weights.

    If so, scores are compared bit for bit, as scikit-learn does. If not, its choice between tied splits
    rests on the order of its sums; here scores within rounding of each other tie, and the first drawn wins.
    """
    rounded_squares: float
    """From this size on, a sum of squares has rounding that makes scikit-learn split some pure nodes."""


@in_place
def _sort_now(
    space: Workspace, sorter: Sorter, columns: TreeColumns, node: Any, column: int, into: IntArray
) -> None:
    plain_loops()
    rows = offset(space.rows, (node.depth & 1) * space.capacity + node.start)
    keys = sort_rows(sorter, columns, column, rows, node.end - node.start)
    for i in range(node.end - node.start):
        member = keys[i] & LOW_HALF
        into[i] = entry(value_at(columns, rows[member], column), node.start + member)


@folded
def _entries(
    space: Workspace, sorter: Sorter | None, columns: TreeColumns, node: Any, column: int, place: int
) -> int:
    """Where the node's entries for a column start in `sorted_lists`. If unsorted, they go in list `place`."""
    if sorter is None:
        return (column + (node.depth & 1)) * space.capacity + node.start
    _sort_now(space, sorter, columns, node, column, offset(space.sorted_lists, place * space.capacity))
    return place * space.capacity


@folded
def split_order(
    space: Workspace, sorter: Sorter | None, columns: TreeColumns, node: Any, column: int, count: int
) -> tuple[IntArray, float]:
    """Entries of the node's members, with the `count` that go left first, and the threshold between them."""
    plain_loops()
    bit = space.dummies.bit[column]
    if bit < 0:
        entries = offset(space.sorted_lists, _entries(space, sorter, columns, node, column, int64(0)))
        return entries, value_in(entries, count - 1) / 2.0 + value_in(entries, count) / 2.0
    flags, left, right = flags_of(space, bit >> 6, node.depth), 0, count
    for place in range(node.start, node.end):
        high = flags[place] >> (bit & 63) & 1
        space.parted[choose(high == 1, right, left)] = place
        left, right = left + 1 - high, right + high
    return space.parted, space.dummies.midpoints[column]


@folded
def impurity(total: float, weight: float, squares: float, gini: bool) -> float:
    """The Gini index of a 0/1 target, or else the variance."""
    if gini:
        return 1.0 - ((weight - total) * (weight - total) + total * total) / (weight * weight)
    return squares / weight - (total / weight) * (total / weight)


@folded
def score_of(
    left_total: float, left_weight: float, right_total: float, right_weight: float, gini: bool
) -> float:
    """What scikit-learn maximises: the fall in impurity, up to a constant."""
    if gini:
        right = impurity(right_total, right_weight, right_total, gini)
        return 0.0 - right_weight * right - left_weight * impurity(left_total, left_weight, left_total, gini)
    return left_total * left_total / left_weight + right_total * right_total / right_weight


@folded
def gain_parts(left_total: float, left_weight: float, total: float, weight: float) -> tuple[float, float]:
    """A split's contrast and balance. It lowers the sum of squares by contrast² / (balance * weight)."""
    return left_total * weight - total * left_weight, left_weight * (weight - left_weight)


@summing
def _flagged_sums(sums: FloatArray, flags: IntArray, mask: int, size: int) -> tuple[float, float, int]:
    total, weight, count = 0.0, 0.0, 0
    for i in range(size):
        high = flags[i] & mask != 0
        total += choose(high, sums[2 * i], 0.0)
        weight += choose(high, sums[2 * i + 1], 0.0)
        count += high
    return total, weight, count


@folded
def _values(a: IntArray, b: IntArray, c: IntArray, d: IntArray, i: int) -> Lanes:
    return lanes_of((value_in(a, i), value_in(b, i), value_in(c, i), value_in(d, i)))


@folded
def _scan(
    space: Workspace, node: Any, leaf_rows: int, gini: bool, tie: float, least: float
) -> tuple[Lanes, Lanes]:
    """For the four lists at `space.starts`, the best score and how many go left: 0 unless it beats `least`.

    A large node scores only the splits that come within rounding of the best so far in any lane, which needs
    no division to tell. In a small one, a better split turns up too often for that branch to be predicted.
    """
    plain_loops()
    size, total, weight = node.end - node.start, node.total, node.weight
    sums, lists, starts = (
        offset(space.sums, (node.depth & 1) * 2 * space.capacity),
        space.sorted_lists,
        space.starts,
    )
    a, b = offset(lists, starts[0]), offset(lists, starts[1])
    c, d = offset(lists, starts[2]), offset(lists, starts[3])
    # A split has some score if its contrast² / balance is that score times `scale`, less `shift`.
    scale = weight / 2 if gini else weight
    shift = (
        ROUNDING * weight * weight - weight * node.impurity * scale
        if gini
        else ROUNDING * weight * node.squares + total * total
    )
    left_total = left_weight = count = place = spread(0)
    best, values = spread(least), _values(a, b, c, d, int64(0))
    bar = best * scale - shift
    for i in range(size - leaf_rows):
        products, weights = pairs_at(
            sums, (a[i] & LOW_HALF, b[i] & LOW_HALF, c[i] & LOW_HALF, d[i] & LOW_HALF)
        )
        left_total, left_weight = left_total + products, left_weight + weights
        below, values, place = values, _values(a, b, c, d, i + 1), place + 1
        if i + 1 < leaf_rows:
            continue
        valid = (values > below + GAP) & (weight > left_weight)
        if size > _FEW_ROWS:
            contrast, balance = gain_parts(left_total, left_weight, total, weight)
            if not any_lane(valid & (contrast * contrast > bar * balance)):
                continue
        score = where(
            valid, score_of(left_total, left_weight, total - left_total, weight - left_weight, gini), -np.inf
        )
        count, best = where(score > best + tie, place, count), where(score > best, score, best)
        if size > _FEW_ROWS:
            bar = highest(best) * scale - shift
    return best, count


@folded
def tie_margin(node: Any, scoring: Scoring) -> float:
    """How close two of a node's scores must be to count as equal."""
    scale = node.weight if scoring.gini else node.squares
    return 0.0 if scoring.exact else _TIE * np.sqrt(node.end - node.start) * scale


@folded
def best_split(
    space: Workspace,
    sorter: Sorter | None,
    columns: TreeColumns,
    node: Any,
    chosen: int,
    leaf_rows: int,
    scoring: Scoring,
) -> tuple[int, int]:
    """The best of the chosen columns, and how many members go left: 0 if there is no valid split."""
    plain_loops()
    size, gini, tie = node.end - node.start, scoring.gini, tie_margin(node, scoring)
    turns, mixes = space.turns, space.dummies.words > 0
    others = 0 if mixes else chosen
    for k in range(chosen - others):
        is_other = space.dummies.bit[space.chosen[k]] < 0
        turns[choose(is_other, others, chosen - 1 - k + others)] = k
        others += is_other
    best, best_turn, best_count = -np.inf, 0, 0
    for first in range(0, others, LANES):
        used = min(others - first, LANES)
        for k in range(LANES):  # Spare lanes repeat the last list.
            if sorter is None or k < used:
                turn = first + min(k, used - 1)
                start = _entries(
                    space, sorter, columns, node, space.chosen[turns[turn] if mixes else turn], k
                )
            space.starts[k] = start
        scores, counts = _scan(space, node, leaf_rows, gini, tie, best)
        if first > 2 * LANES and not any_lane(scores > best):  # So late, a better split is rare.
            continue
        for k in range(LANES):
            score, count = lane(scores, k), int64(lane(counts, k))
            wins = (score > best + tie) & (count > 0)
            turn = turns[first + k] if mixes else first + k
            best_turn, best_count = choose(wins, turn, best_turn), choose(wins, count, best_count)
            best = choose(score > best, score, best)
    sums = offset(space.sums, 2 * ((node.depth & 1) * space.capacity + node.start))
    for k in range(chosen - 1, others - 1, -1):
        bit = space.dummies.bit[space.chosen[turns[k]]]
        flags = offset(flags_of(space, bit >> 6, node.depth), node.start)
        total, weight, count = _flagged_sums(sums, flags, 1 << (bit & 63), size)
        score = score_of(node.total - total, node.weight - weight, total, weight, gini)
        wins = (score > best + tie) | (score >= best - tie) & (turns[k] < best_turn)
        wins &= (min(count, size - count) >= leaf_rows) & (weight < node.weight)
        best_turn, best_count = choose(wins, turns[k], best_turn), choose(wins, size - count, best_count)
        best = choose(wins, score, best)
    return space.chosen[best_turn], best_count
