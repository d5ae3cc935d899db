"""The search for a node's best split, with scikit-learn's draws and its arithmetic."""

from typing import Any, NamedTuple

import numpy as np

from ddml_py.arrays import IntArray
from ddml_py.jit import in_place, inlined
from ddml_py.learners.trees.columns import Columns
from ddml_py.learners.trees.pointers import offset
from ddml_py.learners.trees.scaling import GAP
from ddml_py.learners.trees.sorting import LOW_HALF, Sorter, sort_rows
from ddml_py.learners.trees.workspace import Workspace, entry, lane_of, value_of

ROUNDING = 2.0**-38
"""More than rounding can move a split's score, as a share of the node's sum of squares."""

_TIE = 2.0**-49


class Scoring(NamedTuple):
    """How splits are compared."""

    gini: bool
    exact: bool
    """Whether sums are free of rounding, as with float32 or whole targets and whole weights.

    If so, scores are compared bit for bit, as scikit-learn does. If not, its choice between tied splits
    rests on the order of its sums; here scores within rounding of each other tie, and the first drawn wins.
    """


@inlined
def _is_constant(space: Workspace, columns: Columns, node: Any, column: int) -> bool:
    if columns.presorted:
        lane = lane_of(space, column, node.depth)
        return value_of(lane[node.end - 1]) <= value_of(lane[node.start]) + GAP
    values = offset(columns.values, column * columns.rows)
    rows = offset(space.rows, (node.depth & 1) * space.capacity)
    lowest = highest = values[rows[node.start]]
    place = node.start + 1
    while place < node.end and highest <= lowest + GAP:
        lowest, highest = min(lowest, values[rows[place]]), max(highest, values[rows[place]])
        place += 1
    return highest <= lowest + GAP


@in_place
def draw_columns(space: Workspace, columns: Columns, node: Any, wanted: int, state: int) -> tuple[int, int]:
    """Draw the columns that a node tries into `space.chosen`. Returns their count and the generator's state.

    Constant columns use up draws too. Those newly found are added to the node's, for its children.
    """
    shuffled, known = space.shuffled, node.constants
    undrawn_end, known_drawn, found, chosen = columns.width, 0, 0, 0
    while undrawn_end > known + found and (chosen == 0 or chosen + known_drawn + found < wanted):
        state ^= state << 13 & LOW_HALF
        state ^= state >> 17
        state ^= state << 5 & LOW_HALF
        pick = known_drawn + np.uint32(state & 0x7FFFFFFF) % np.uint32(undrawn_end - found - known_drawn)
        if pick < known:
            shuffled[known_drawn], shuffled[pick] = shuffled[pick], shuffled[known_drawn]
            known_drawn += 1
            continue
        column = shuffled[pick + found]
        if _is_constant(space, columns, node, column):
            shuffled[pick + found] = shuffled[known + found]
            shuffled[known + found] = space.constants[known + found] = column
            found += 1
        else:
            undrawn_end -= 1
            shuffled[pick + found] = shuffled[undrawn_end]
            shuffled[undrawn_end] = space.chosen[chosen] = column
            chosen += 1
    for i in range(known):
        shuffled[i] = space.constants[i]
    node.constants = known + found
    return chosen, state


@in_place
def sorted_entries(space: Workspace, sorter: Sorter, columns: Columns, node: Any, column: int) -> IntArray:
    """The node's part of a column's lane, which is made on the spot unless the lanes are kept."""
    if columns.presorted:
        return offset(lane_of(space, column, node.depth), node.start)
    rows = offset(space.rows, (node.depth & 1) * space.capacity + node.start)
    values = offset(columns.values, column * columns.rows)
    keys = sort_rows(sorter, columns, column, rows, node.end - node.start)
    for i in range(node.end - node.start):
        member = keys[i] & LOW_HALF
        keys[i] = entry(values[rows[member]], node.start + member)
    return keys


@in_place
def impurity(total: float, weight: float, squares: float, gini: bool) -> float:
    """The Gini index of a 0/1 target, or else the variance."""
    if gini:
        return 1.0 - ((weight - total) * (weight - total) + total * total) / (weight * weight)
    return squares / weight - (total / weight) * (total / weight)


@in_place
def best_split(
    space: Workspace,
    sorter: Sorter,
    columns: Columns,
    node: Any,
    chosen: int,
    leaf_rows: int,
    scoring: Scoring,
) -> tuple[int, int]:
    """The best of the chosen columns, and how many members go left: 0 if there is no valid split."""
    size, total, weight = node.end - node.start, node.total, node.weight
    if size == 2 and chosen > 0:
        return space.chosen[0], 1
    sums = offset(space.sums, (node.depth & 1) * 2 * space.capacity)
    slack = ROUNDING * (weight if scoring.gini else node.squares)
    tie = 0.0 if scoring.exact else _TIE * np.sqrt(size) * (weight if scoring.gini else node.squares)
    best_column, best_count, best_score, bar = 0, 0, -np.inf, -1.0
    for k in range(chosen):
        entries = sorted_entries(space, sorter, columns, node, space.chosen[k])
        left_total = left_weight = 0.0
        for i in range(size - leaf_rows):
            member = entries[i] & LOW_HALF
            left_total += sums[2 * member]
            left_weight += sums[2 * member + 1]
            # The fall in the sum of squares is contrast² / (balance * weight). This test needs no division.
            contrast = left_total * weight - total * left_weight
            balance = left_weight * (weight - left_weight)
            if contrast * contrast <= bar * balance:
                continue
            if value_of(entries[i + 1]) <= value_of(entries[i]) + GAP or i + 1 < leaf_rows or balance <= 0:
                continue
            score = score_of(left_total, left_weight, total - left_total, weight - left_weight, scoring.gini)
            if score > best_score + tie:
                best_column, best_count, best_score = space.chosen[k], i + 1, score
                bar = contrast * contrast / balance - slack * weight
    return best_column, best_count


@in_place
def score_of(
    left_total: float, left_weight: float, right_total: float, right_weight: float, gini: bool
) -> float:
    """What scikit-learn maximises: the fall in impurity, up to a constant."""
    if gini:
        right = impurity(right_total, right_weight, right_total, gini)
        return -right_weight * right - left_weight * impurity(left_total, left_weight, left_total, gini)
    return left_total * left_total / left_weight + right_total * right_total / right_weight
