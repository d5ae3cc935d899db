"""The kernel of ranger's forests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import folded, inlined, kernel_in_place
from ddml_py.streams.twister import State64, next64, seed64
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.draws import weighted_pick
from ddml_py.trees.intrinsics import choose, int64, offset, plain_loops, pointers
from ddml_py.trees.options import Limits
from ddml_py.trees.ranger.draws import draw_below, draw_candidates, next_share
from ddml_py.trees.ranger.splits import Node, Search, SlotSplit, best_split
from ddml_py.trees.sorting import LOW_HALF
from ddml_py.trees.tree import LEAF, Tree, find_leaves, value_at


class GrowingForest(NamedTuple):
    """One forest's rows, its scratch, and what it has predicted so far."""

    train: IntArray
    target: FloatArray
    """One value for each row of the controls."""
    chances: FloatArray
    """If `weighted`, the running sum of the training rows' chances of being drawn."""
    predict: IntArray
    leaves: NDArray[np.int32]
    totals: FloatArray
    rows: NDArray[np.int32]
    """The bootstrap sample, with repeats. A node is a range of it."""
    targets: FloatArray
    """The targets of the current node, in its order."""
    bounds: NDArray[np.int32]
    """Pairs by node: its range of `rows`, and once it is split, the nearest row on each side."""
    pool: IntArray
    chosen: NDArray[np.int32]
    weighted: bool
    probability: bool
    libcxx: bool


@folded
def _partition(search: Search, split: SlotSplit, node: Node) -> tuple[int, int]:
    """Reorder a node's rows as ranger does, and return the nearest row on each side of the split.

    It swaps each row that goes right with the last one not yet seen. Listing those rows first spares each
    step from waiting for the one before.
    """
    plain_loops()
    rows, slots, holes, found = node.rows, offset(search.slots, split.start), search.words, 0
    first_right, last_left = ~np.uint64(0), np.uint64(0)
    for i in range(node.size):
        row, slot = int64(np.uint32(rows[i])), slots[i]
        holes[found] = i << 32 | row
        found += slot > split.slot
        # Without a sign, the slots up to the split's come last.
        key = np.uint64((slot - split.slot - 1) << 32 | row)
        first_right, last_left = min(first_right, key), max(last_left, key)
    filled, moved = 0, holes[0] & LOW_HALF
    for i in range(node.size - 1, split.size - 1, -1):
        row, goes_left = rows[i], slots[i] <= split.slot
        rows[holes[filled] >> 32] = row
        rows[i] = moved
        filled += goes_left
        moved = choose(goes_left, holes[filled] & LOW_HALF, row)
    return int64(last_left) & LOW_HALF, int64(first_right) & LOW_HALF


@folded
def _set_thresholds(tree: Tree, nodes: int, nearest: NDArray[np.int32], columns: TreeColumns) -> None:
    """This waits for the whole tree, so that many values are fetched from memory at once."""
    plain_loops()
    for index in range(nodes):
        if tree.left[index] != LEAF:
            below = value_at(columns, int64(nearest[2 * index]), int64(tree.column[index]))
            above = value_at(columns, int64(nearest[2 * index + 1]), int64(tree.column[index]))
            middle = below / 2 + above / 2
            tree.value[index] = choose(middle < above, middle, below)


@inlined
def _grow(
    tree: Tree, forest: GrowingForest, search: Search, columns: TreeColumns, limits: Limits, state: State64
) -> None:
    """Split the nodes in the order of their creation, from a root whose bounds are set."""
    index, nodes, depth, depth_end, width = 0, 1, 0, 1, columns.width
    while index < nodes:
        if index == depth_end:
            depth, depth_end = depth + 1, nodes
        start, end = forest.bounds[2 * index], forest.bounds[2 * index + 1]
        rows, size = offset(forest.rows, start), int64(end - start)
        total, varies, first = 0.0, False, forest.target[rows[0]]
        for i in range(size):
            forest.targets[i] = target = forest.target[rows[i]]
            total += target
            varies |= target != first
        may_split = (size >= limits.split_rows) & (depth < limits.depth)
        tree.left[index], tree.value[index] = LEAF, choose(may_split > varies, first, total / size)
        if may_split & varies or limits.columns < width // 10:
            draw_candidates(state, width, width, forest.libcxx, forest.pool, forest.chosen, limits.columns)
        else:  # A leaf uses up draws too. Without rejection, it is one for each column.
            for _ in range(limits.columns):
                next64(state)
        if may_split & varies:
            node = Node(rows, forest.targets, size, total)
            split = best_split(
                search, columns, node, forest.chosen, limits.columns, limits.leaf_rows, forest.probability
            )
            if split.size > 0:
                forest.bounds[2 * index], forest.bounds[2 * index + 1] = _partition(search, split, node)
                tree.left[index], tree.column[index] = nodes, split.column
                children, middle = offset(forest.bounds, 2 * nodes), start + split.size
                children[0], children[1], children[2], children[3] = start, middle, middle, end
                nodes += 2
        index += 1
    _set_thresholds(tree, nodes, forest.bounds, columns)


@kernel_in_place
def add_trees(
    tree: Tree,
    forest: GrowingForest,
    search: Search,
    columns: TreeColumns,
    limits: Limits,
    state: State64,
    seed: int,
    first: int,
    last: int,
) -> None:
    """Add the predictions of trees `first` to `last - 1` to `forest.totals`."""
    size, wanted = len(forest.train), len(forest.predict)
    tree_, forest_, search_, columns_ = pointers(tree), pointers(forest), pointers(search), pointers(columns)
    state_ = offset(state, 0)
    for number in range(first, last):
        seed64(state, (number + 1) * seed & LOW_HALF)
        if forest_.weighted:
            for i in range(size):
                forest_.rows[i] = weighted_pick(forest_.chances, size, next_share(state_))
        else:
            draw_below(state_, size, forest_.libcxx, forest_.rows, size)
        for i in range(size):
            forest_.rows[i] = forest_.train[forest_.rows[i]]
        forest_.bounds[0], forest_.bounds[1] = 0, size
        _grow(tree_, forest_, search_, columns_, limits, state_)
        find_leaves(tree_, columns_, forest_.predict, wanted, forest_.leaves)
        for i in range(wanted):
            forest_.totals[i] += tree_.value[forest_.leaves[i]]
