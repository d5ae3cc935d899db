"""A grown tree, and the way rows go down it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import folded, in_place
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import int64, plain_loops

LEAF = 0
"""The `left` of a node without children. Node 0 is the root, which is nobody's child."""

_BLOCK_ROWS = 256


class Tree(NamedTuple):
    """Room for one tree. A node's right child follows its left child."""

    left: NDArray[np.int32]
    column: NDArray[np.int32]
    value: FloatArray
    """A leaf's prediction, or the largest value that goes left."""
    moving: IntArray
    """Scratch for `find_leaves`."""


def empty_tree(most_leaves: int) -> Tree:
    """Room for any tree with up to this many leaves."""
    nodes = 2 * most_leaves
    return Tree(
        np.empty(nodes, np.int32), np.empty(nodes, np.int32), np.empty(nodes), np.empty(_BLOCK_ROWS, np.int64)
    )


@folded
def value_at(columns: TreeColumns, row: int, column: int) -> float:
    """One value of the controls."""
    return columns.values[row * columns.row_step + column * columns.column_step]


@in_place
def find_leaves(
    tree: Tree, columns: TreeColumns, rows: IntArray, count: int, leaves: NDArray[np.int32]
) -> None:
    """Put the leaf of each of `count` rows in `leaves`.

    A block of rows goes down one level at a time, so that no step waits for the one before or branches.
    """
    plain_loops()
    for first in range(0, count, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, count - first)
        for i in range(size):
            leaves[first + i] = 0
            tree.moving[i] = first + i
        while size > 0 and tree.left[0] != LEAF:
            kept = 0
            for i in range(size):
                place = tree.moving[i]
                node = leaves[place]
                value = value_at(columns, rows[place], int64(tree.column[node]))
                child = tree.left[node] + (value > tree.value[node])
                leaves[place] = child
                tree.moving[kept] = place
                kept += tree.left[child] != LEAF
            size = kept
