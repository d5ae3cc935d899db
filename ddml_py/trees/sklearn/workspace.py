"""The memory in which scikit-learn's trees are grown.

A node is a range of places. Its members, the distinct rows in it, sit at those places of `sums`, `targets`,
`rows` and `flags`, and a split moves them, so that small nodes stay within the processor's cache. These
arrays have two halves, for even and for odd depths.

Each column but the dummies has a list of the node's members by rising value. An entry holds the value's
bits above the member's place. There is one list more than there are columns: a split writes each list into
its neighbour, just emptied, so column j has list j at even depths and list j + 1 at odd depths.
"""

import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import folded, in_place
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import VECTOR, as_floats, int64, offset
from ddml_py.trees.lanes import LANES
from ddml_py.trees.sklearn.columns import Dummies
from ddml_py.trees.sklearn.following import Followers, empty_followers
from ddml_py.trees.sorting import Sorter, empty_sorter
from ddml_py.trees.tree import Tree, empty_tree

_HIGH_HALF = int(sys.byteorder == "little")

NEAR = 128
"""Up to this many members, a node's new places fit in `Workspace.near_places`."""

NODE = np.dtype(
    [
        ("index", np.int64),
        ("start", np.int64),
        ("end", np.int64),
        ("depth", np.int64),
        ("constants", np.int64),
        ("total", np.float64),
        ("weight", np.float64),
        ("squares", np.float64),
        ("impurity", np.float64),
    ]
)
"""A node that waits for its split: its places, its known constant columns, and its sums of wy, w and wy²."""


class Workspace(NamedTuple):
    """See the module's description."""

    sums: FloatArray
    """Pairs: weight times target, and weight."""
    targets: FloatArray
    rows: NDArray[np.int32]
    flags: IntArray
    """The members' dummies: both halves for one word, then for the next."""
    mixed: IntArray
    """By word, the dummies that vary in the current node."""
    parted: IntArray
    """The members of a node that a dummy splits, those that go left first."""
    sorted_lists: IntArray
    """With room at the end for a vector to read past the last."""
    places: NDArray[np.int32]
    """The place of each row in the root, or -1; during a split, the new place of each member."""
    near_places: NDArray[np.uint8]
    """During a split, the lowest byte of each member's new place, by its old place modulo `NEAR`."""
    shuffled: IntArray
    """Every column, the known constant ones first, as the draws so far left them. Then a spare place."""
    found_at: IntArray
    """Where each column was last put in `shuffled`."""
    chosen: IntArray
    """The columns that the current node tries."""
    turns: IntArray
    """Scratch for a few places in `chosen` or in `sorted_lists`."""
    starts: IntArray
    """Where the lists being scanned start in `sorted_lists`."""
    followers: Followers
    waiting: NDArray[np.void]
    capacity: int
    dummies: Dummies


class TreeMemory(NamedTuple):
    """All that growing a tree reads and writes. One thread's jobs use it in turn."""

    tree: Tree
    space: Workspace
    sorter: Sorter | None
    """None if the columns are presorted, which leaves the sorting out of the compiled kernel."""
    columns: TreeColumns


def empty_memory(
    columns: TreeColumns, dummies: Dummies, most_members: int, max_depth: int | None
) -> TreeMemory:
    """Room for trees on up to `most_members` distinct rows."""
    most_depth = int(max_depth or most_members)
    tree = empty_tree(min(most_members, 2 ** min(most_depth, 32)))
    space = _empty_workspace(columns, dummies, most_members, most_depth)
    return TreeMemory(tree, space, None if columns.presorted else empty_sorter(most_members), columns)


def binned_memory(columns: TreeColumns, max_depth: int) -> TreeMemory:
    """Room for trees that search by bins, and so keep no members, sorted lists or dummies."""
    none = np.empty(0, np.int64)
    dummies = Dummies(none.reshape(0, 0), np.full(columns.width, -1, np.int64), np.empty(0), none, 0, 0)
    return empty_memory(columns._replace(presorted=False), dummies, 2**max_depth, max_depth)._replace(
        sorter=None
    )


def _empty_workspace(columns: TreeColumns, dummies: Dummies, most_members: int, most_depth: int) -> Workspace:
    capacity = most_members + 1
    return Workspace(
        sums=np.empty(4 * capacity),
        targets=np.empty(2 * capacity),
        rows=np.empty(2 * capacity, np.int32),
        flags=np.empty(2 * capacity * dummies.words, np.int64),
        mixed=np.empty(dummies.words, np.int64),
        parted=np.empty(capacity if dummies.words else 0, np.int64),
        sorted_lists=np.empty(
            (columns.width + 1 if columns.presorted else LANES) * capacity + VECTOR, np.int64
        ),
        places=np.empty(max(columns.rows, capacity), np.int32),
        near_places=np.empty(NEAR, np.uint8),
        shuffled=np.full(columns.width + 1, columns.width, np.int64),
        found_at=np.zeros(columns.width + 1, np.int64),
        chosen=np.empty(columns.width, np.int64),
        turns=np.zeros(columns.width + LANES, np.int64),
        starts=np.empty(LANES, np.int64),
        followers=empty_followers(columns.width),
        waiting=np.empty(min(most_depth, most_members // 2) + 2, NODE),
        capacity=capacity,
        dummies=dummies,
    )


@folded
def entry(value: float, place: int) -> int:
    """An entry of a sorted list."""
    return int64(np.float32(value).view(np.int32)) << 32 | place


@folded
def value_in(entries: IntArray, place: int) -> float:
    """The value in one of a sorted list's entries."""
    return as_floats(entries)[2 * place + _HIGH_HALF]


@folded
def sorted_list_of(space: Workspace, column: int, depth: int) -> IntArray:
    """A column's sorted list for the nodes at this depth."""
    return offset(space.sorted_lists, (column + (depth & 1)) * space.capacity)


@folded
def flags_of(space: Workspace, word: int, depth: int) -> IntArray:
    """One word of the dummies of the members at this depth."""
    return offset(space.flags, (2 * word + (depth & 1)) * space.capacity)


@in_place
def fill_root(
    space: Workspace,
    columns: TreeColumns,
    train: IntArray,
    target: FloatArray,
    weights: FloatArray,
    size: int,
    sorts: bool,
) -> int:
    """Make the training rows that have weight the members of the root, and count them.

    Unless it `sorts`, the sorted lists are left to the caller.
    """
    for row in range(columns.rows):
        space.places[row] = -1
    members = 0
    for i in range(size):
        # Writing first and stepping on only if the row counts spares a branch that cannot be predicted.
        space.sums[2 * members] = weights[i] * target[i]
        space.sums[2 * members + 1] = weights[i]
        space.targets[members] = target[i]
        space.rows[members] = train[i]
        counts = weights[i] > 0
        space.places[train[i]] = members | (counts - 1)
        members += counts
    for word in range(space.dummies.words):
        flags = offset(space.flags, 2 * word * space.capacity)
        for place in range(members):
            flags[place] = space.dummies.flags[word * columns.rows + space.rows[place]]
    for k in range(space.dummies.other_count if sorts else 0):
        column = space.dummies.others[k]
        sorted_list = offset(space.sorted_lists, column * space.capacity)
        order = offset(columns.order, column * columns.rows)
        values = offset(columns.values, column * columns.rows)
        filled = 0
        for i in range(columns.rows):
            place = space.places[order[i]]
            sorted_list[filled] = entry(values[order[i]], int64(place))
            filled += place >= 0
    return members
