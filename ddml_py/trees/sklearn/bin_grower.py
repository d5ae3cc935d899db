"""Grows a shallow tree on large data, depth first as `grower` does, but with splits found by bins.

No row moves. Each carries the number of its node, and a split is one vectorised pass over all rows. That is
much quicker for each row than moving it, and pays while a tree has few splits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddml_py.jit import in_place, inlined, summing
from ddml_py.trees.intrinsics import choose, int64, offset, record_at
from ddml_py.trees.options import Limits
from ddml_py.trees.sklearn.bin_search import binned_split, nearest_row, tallies_of, tally
from ddml_py.trees.sklearn.bins import TALLY, Bins
from ddml_py.trees.sklearn.candidates import draw_columns
from ddml_py.trees.sklearn.grower import Sums, add_node
from ddml_py.trees.sklearn.splits import Scoring, impurity, tie_margin
from ddml_py.trees.sklearn.workspace import TreeMemory

_LEAST_SHARE = 2.0**-5
"""A node with less of the root's weight or squares would lose too many digits to a subtraction."""


@summing
def _divide(
    bins: Bins,
    values: NDArray[np.floating],
    rows: int,
    threshold: float,
    parent: int,
    child: int,
    seen: tuple[int, int],
) -> tuple[Sums, Sums]:
    """Send a node's rows to its children, and sum over each. `seen` has a member of each child."""
    left_total = left_weight = left_squares = right_total = right_weight = right_squares = 0.0
    left_spread = right_spread = 0.0
    left_target, right_target = bins.targets[seen[0]], bins.targets[seen[1]]
    for row in range(rows):
        label, high, target = bins.labels[row], values[row] > threshold, bins.targets[row]
        bins.labels[row] = choose(label >> 1 == parent, 2 * (child + high) + (label & 1), label)
        left, right = (label == 2 * parent) > high, (label == 2 * parent) & high
        to_left, to_right = choose(left, bins.weights[row], 0.0), choose(right, bins.weights[row], 0.0)
        left_weight, right_weight = left_weight + to_left, right_weight + to_right
        left_spread += to_left * abs(target - left_target)
        right_spread += to_right * abs(target - right_target)
        to_left, to_right = to_left * target, to_right * target
        left_total, right_total = left_total + to_left, right_total + to_right
        left_squares, right_squares = left_squares + to_left * target, right_squares + to_right * target
    left_impurity = impurity(left_total, left_weight, left_squares, False) * (left_spread > 0)
    right_impurity = impurity(right_total, right_weight, right_squares, False) * (right_spread > 0)
    return (
        Sums(left_total, left_weight, left_squares, left_impurity),
        Sums(right_total, right_weight, right_squares, right_impurity),
    )


@in_place
def _tally_children(memory: TreeMemory, bins: Bins, node: Any, larger: int, sums: Sums, root: Sums) -> None:
    """Tally the smaller child in all columns. What it leaves of the node's tallies is the larger one's."""
    _, space, _, columns = memory
    smaller, depth = ((larger - 1) ^ 1) + 1, node.depth + 1
    subtracts = sums.squares >= _LEAST_SHARE * root.squares and sums.weight >= _LEAST_SHARE * root.weight
    tally(bins, columns, smaller, depth, space.shuffled, columns.width)
    if not subtracts:
        tally(bins, columns, larger, depth, space.shuffled, columns.width)
        return
    whole = tallies_of(bins, node.index, node.depth)
    part, rest = tallies_of(bins, smaller, depth), tallies_of(bins, larger, depth)
    for i in range(TALLY * bins.size):
        rest[i] = whole[i] - part[i]


@inlined
def grow_by_bins(memory: TreeMemory, bins: Bins, limits: Limits, seed: int) -> int:
    """Grow a tree on the rows that have weight, and return its number of nodes: 0 if there are none."""
    tree, space, _, columns = memory
    zero, state, nodes, members, member = int64(0), max(seed, 1), int64(1), int64(0), int64(0)
    for row in range(columns.rows):
        bins.labels[row] = bins.weights[row] == 0
        members += bins.weights[row] != 0
    if members == 0:
        return zero
    while bins.labels[member] != 0:
        member += 1
    for column in range(columns.width):
        space.shuffled[column] = column
    root, _ = _divide(bins, columns.values, columns.rows, np.inf, zero, zero, (member, member))
    node, tries_all = record_at(space.waiting, 0), limits.columns == columns.width
    waiting = int64(add_node(tree, node, (zero, zero, members, zero, zero), root, limits))
    while waiting > 0:
        waiting -= 1
        node = record_at(space.waiting, waiting)
        chosen, state = draw_columns(space, columns, node, limits.columns, state, None, bins)
        if not tries_all or node.index == 0:
            tally(bins, columns, node.index, node.depth, space.chosen, chosen)
        tie = tie_margin(node, Scoring(False, False, np.inf))
        split = binned_split(bins, space, columns, node, chosen, limits.leaf_rows, tie)
        if split.size == 0:
            continue
        column = split.last // columns.rows
        values = offset(columns.values, column * columns.rows)
        below = nearest_row(bins, columns, node, split.last, int64(-1))
        above = nearest_row(bins, columns, node, split.last + 1, int64(1))
        threshold = values[below] / 2.0 + values[above] / 2.0
        left, right = _divide(bins, values, columns.rows, threshold, node.index, nodes, (below, above))
        tree.left[node.index], tree.column[node.index], tree.value[node.index] = nodes, column, threshold
        start, middle, end = node.start, node.start + int64(split.size), node.end
        depth, constants = node.depth + 1, node.constants
        if tries_all and depth < limits.depth:
            to_right = end - middle > middle - start
            _tally_children(memory, bins, node, nodes + to_right, right if to_right else left, root)
        waiting += add_node(tree, node, (nodes + 1, middle, end, depth, constants), right, limits)
        slot = record_at(space.waiting, waiting)
        waiting += add_node(tree, slot, (nodes, start, middle, depth, constants), left, limits)
        nodes += 2
    return nodes
