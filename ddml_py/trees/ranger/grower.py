"""The kernel of ranger's forests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import folded, kernel_in_place
from ddml_py.streams.twister import State64, seed64
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.draws import weighted_pick
from ddml_py.trees.intrinsics import choose, int64, offset, plain_loops, pointers
from ddml_py.trees.options import Limits
from ddml_py.trees.ranger.draws import draw_below, draw_candidates, next_share, pass_over
from ddml_py.trees.ranger.parting import part_rows
from ddml_py.trees.ranger.slots import places_around
from ddml_py.trees.ranger.splits import Node, Search, best_split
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
    waiting: NDArray[np.int32]
    """The nodes that are large enough to split, in the order of their creation."""
    bounds: NDArray[np.int32]
    """Pairs by node: its range of `rows`, and once it is split, the nearest row on each side."""
    pool: IntArray
    chosen: NDArray[np.int32]
    weighted: bool
    probability: bool
    libcxx: bool


@folded
def _set_thresholds(tree: Tree, forest: GrowingForest, count: int, columns: TreeColumns) -> None:
    """This waits for the whole tree, so that many values are fetched from memory at once."""
    plain_loops()
    for turn in range(count):
        index = forest.waiting[turn]
        if tree.left[index] != LEAF:
            below = value_at(columns, int64(forest.bounds[2 * index]), int64(tree.column[index]))
            above = value_at(columns, int64(forest.bounds[2 * index + 1]), int64(tree.column[index]))
            middle = below / 2 + above / 2
            tree.value[index] = choose(middle < above, middle, below)


@folded
def _is_pure(node: Node) -> bool:
    plain_loops()
    first, last = node.target[node.rows[0]], node.size - 1
    if (node.target[node.rows[1]] != first) | (node.target[node.rows[last]] != first):
        return False
    while last > 0 and node.target[node.rows[last]] == first:
        last -= 1
    return last == 0


@folded
def _add_leaves(tree: Tree, forest: GrowingForest, count: int) -> None:
    """Add the value of each row's leaf to its total. A leaf's mean is NaN until a row needs it."""
    plain_loops()
    for i in range(count):
        leaf = forest.leaves[i]
        if np.isnan(tree.value[leaf]):
            start, end, total = forest.bounds[2 * leaf], forest.bounds[2 * leaf + 1], 0.0
            for place in range(start, end):
                total += forest.target[forest.rows[place]]
            tree.value[leaf] = total / (end - start)
        forest.totals[i] += tree.value[leaf]


@folded
def _add_node(tree: Tree, forest: GrowingForest, index: int, start: int, end: int, queued: int) -> int:
    """Add a leaf, put it after the `queued` nodes in case it is to wait, and return its size."""
    tree.left[index], tree.value[index] = LEAF, np.nan
    forest.bounds[2 * index], forest.bounds[2 * index + 1], forest.waiting[queued] = start, end, index
    return end - start


@folded
def _grow(
    tree: Tree,
    forest: GrowingForest,
    search: Search,
    columns: TreeColumns,
    limits: Limits,
    state: State64,
    size: int,
) -> None:
    """Split the nodes in the order of their creation."""
    zero, width = int64(0), columns.width
    turn, drawn, nodes, depth, depth_end = 0, 0, int64(1), 0, 1
    queued = int64(_add_node(tree, forest, zero, zero, size, zero) >= limits.split_rows)
    while turn < queued:
        index = forest.waiting[turn]
        depth, depth_end = depth + (index >= depth_end), choose(index >= depth_end, nodes, depth_end)
        if depth >= limits.depth:
            break
        # The leaves in between use up draws too. Without rejection, it is one for each column.
        if limits.columns >= width // 10:
            pass_over(state, (index - drawn) * limits.columns)
            drawn = index
        while drawn <= index:
            draw_candidates(state, width, width, forest.libcxx, forest.pool, forest.chosen, limits.columns)
            drawn += 1
        turn += 1
        start, end = int64(forest.bounds[2 * index]), int64(forest.bounds[2 * index + 1])
        node = Node(offset(forest.rows, start), end - start, forest.target)
        if _is_pure(node):
            tree.value[index] = node.target[node.rows[0]]
            continue
        split = best_split(
            search, columns, node, forest.chosen, limits.columns, limits.leaf_rows, forest.probability
        )
        if split.size > 0:
            below, above = places_around(offset(search.slots, split.start), node.size, split.slot, split.size)
            forest.bounds[2 * index], forest.bounds[2 * index + 1] = node.rows[below], node.rows[above]
            part_rows(search, split, node.rows, node.size)
            tree.left[index], tree.column[index], middle = nodes, split.column, start + split.size
            queued += _add_node(tree, forest, nodes, start, middle, queued) >= limits.split_rows
            queued += _add_node(tree, forest, nodes + 1, middle, end, queued) >= limits.split_rows
            nodes += 2
    _set_thresholds(tree, forest, queued, columns)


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
        _grow(tree_, forest_, search_, columns_, limits, state_, size)
        find_leaves(tree_, columns_, forest_.predict, wanted, forest_.leaves)
        _add_leaves(tree_, forest_, wanted)
