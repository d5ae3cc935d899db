"""Grows one of scikit-learn's trees, depth first, for forests and boosting alike."""

import math
from typing import Any, NamedTuple

import numpy as np

from ddml_py.arrays import IntArray
from ddml_py.jit import folded, in_place
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import VECTOR, int64, offset, plain_loops, record_at
from ddml_py.trees.options import Limits
from ddml_py.trees.sklearn.candidates import draw_columns
from ddml_py.trees.sklearn.following import follow_split, followers_in
from ddml_py.trees.sklearn.handing import hand_lists
from ddml_py.trees.sklearn.replay import replay_impurities, replay_split
from ddml_py.trees.sklearn.splits import Scoring, best_split, impurity, split_order
from ddml_py.trees.sklearn.workspace import NEAR, TreeMemory, Workspace, flags_of, sorted_list_of
from ddml_py.trees.sorting import LOW_HALF
from ddml_py.trees.tree import LEAF, Tree, value_at

_EPSILON = float(np.finfo(np.float64).eps)


class Sums(NamedTuple):
    """A node's sums of wy, w and wy², and its impurity."""

    total: float
    weight: float
    squares: float
    impurity: float


@folded
def _move_members(space: Workspace, entries: IntArray, start: int, end: int, depth: int, gini: bool) -> Sums:
    """Move the members named by `entries` to the places of a new node at `depth`."""
    plain_loops()
    old, new = (~depth & 1) * space.capacity, (depth & 1) * space.capacity
    total = weight = squares = 0.0
    first, varies = space.targets[old + (entries[0] & LOW_HALF)], False
    for place in range(start, end):
        member = entries[place - start] & LOW_HALF
        space.places[member], space.near_places[member & NEAR - 1] = place, place
        product, share = space.sums[2 * (old + member)], space.sums[2 * (old + member) + 1]
        target = space.targets[old + member]
        space.sums[2 * (new + place)], space.sums[2 * (new + place) + 1] = product, share
        space.targets[new + place] = target
        space.rows[new + place] = space.rows[old + member]
        total, weight, squares = total + product, weight + share, squares + product * target
        varies |= target != first
    return Sums(total, weight, squares, impurity(total, weight, squares, gini) * varies)


@in_place
def _root_sums(space: Workspace, members: int, gini: bool) -> Sums:
    plain_loops()
    total = weight = squares = 0.0
    varies = False
    for place in range(members):
        total, weight = total + space.sums[2 * place], weight + space.sums[2 * place + 1]
        squares += space.sums[2 * place] * space.targets[place]
        varies |= space.targets[place] != space.targets[0]
    return Sums(total, weight, squares, impurity(total, weight, squares, gini) * varies)


@folded
def _hand_down(
    space: Workspace, presorted: bool, start: int, middle: int, end: int, depth: int, constants: int
) -> None:
    """Pass the dummies, and each varying column's sorted list, to the two children of a node at `depth`."""
    plain_loops()
    for word in range(space.dummies.words):
        source, destination = flags_of(space, word, depth), flags_of(space, word, depth + 1)
        for i in range(start, end):
            destination[space.places[i]] = source[i]
    count, varying = space.dummies.other_count if presorted else 0, 0
    for step in range(count):
        column = space.dummies.others[step if depth & 1 else count - 1 - step]
        space.turns[varying], found = column * space.capacity, space.found_at[column]
        varying += (found >= constants) | (space.shuffled[found] != column)
    source, destination = sorted_list_of(space, int64(0), depth), sorted_list_of(space, int64(0), depth + 1)
    hand_lists(space, varying, source, destination, (start, middle, end))


@folded
def _loses(node: Any, left: Sums, right: Sums, root_weight: float) -> bool:
    """Whether rounding makes a split that gains nothing look like a loss, which scikit-learn refuses."""
    gain = node.impurity - right.weight / node.weight * right.impurity
    gain -= left.weight / node.weight * left.impurity
    return gain < 0 and node.weight / root_weight * gain + _EPSILON < 0


@in_place
def _squares_are_rounded(space: Workspace, node: Any) -> bool:
    """Whether the node's sum of squares has more bits than a float64, judged by its smallest target."""
    plain_loops()
    targets, smallest = offset(space.targets, (node.depth & 1) * space.capacity), 2.0**23
    for place in range(node.start, node.end):
        if targets[place] != 0:
            smallest = min(smallest, abs(targets[place]))
    return node.squares >= 2.0 ** (53 + 2 * (math.frexp(smallest)[1] - 24))


@folded
def _may_seem_impure(
    space: Workspace, node: Any, count: int, children: tuple[Sums, Sums], limits: Limits, scoring: Scoring
) -> bool:
    """Whether a child is pure, but has a variance from rounded sums that scikit-learn could take for real."""
    left, right = children
    size = node.end - node.start
    pure_left = (
        (left.impurity == 0) & (count >= limits.split_rows) & (left.squares >= scoring.rounded_squares)
    )
    pure_right = (right.impurity == 0) & (size - count >= limits.split_rows)
    if (
        not (pure_left | pure_right)
        & (node.squares >= scoring.rounded_squares)
        & (node.depth + 1 < limits.depth)
    ):
        return False
    # Each addition is off by up to half a unit in the last place, and the errors add up like a random walk.
    noticed = node.squares * math.sqrt(size / 2) > (left.weight if pure_left else right.weight)
    return noticed and _squares_are_rounded(space, node)


@folded
def add_node(
    tree: Tree, slot: Any, place: tuple[int, int, int, int, int], sums: Sums, limits: Limits
) -> bool:
    """Add a node to the tree as a leaf and describe it in `slot`. Returns whether it may be split."""
    index, start, end, depth, _ = place
    tree.left[index], tree.value[index] = LEAF, sums.total / sums.weight
    slot.index, slot.start, slot.end, slot.depth, slot.constants = place
    slot.total, slot.weight, slot.squares, slot.impurity = sums
    return (depth < limits.depth) & (end - start >= limits.split_rows) & (sums.impurity > _EPSILON)


@folded
def _set_split(
    tree: Tree, space: Workspace, index: int, column: int, threshold: float, child: int, followed: int
) -> None:
    tree.left[index], tree.column[index], tree.value[index] = child, column, threshold
    if followed:
        values, nodes = space.followers
        follow_split(nodes, offset(values, VECTOR * column), threshold, index, child)


@folded
def _split_pair(
    tree: Tree, space: Workspace, columns: TreeColumns, node: Any, child: int, followed: int
) -> None:
    """Split a node of two members, as a third of all are. Every column ties, so the first drawn wins."""
    column, first = space.chosen[0], (node.depth & 1) * space.capacity + node.start
    one = value_at(columns, space.rows[first], column)
    other = value_at(columns, space.rows[first + 1], column)
    _set_split(tree, space, node.index, column, one / 2.0 + other / 2.0, child, followed)
    for member in range(2):
        leaf = child + (member ^ (one > other))
        tree.left[leaf] = LEAF
        tree.value[leaf] = space.sums[2 * (first + member)] / space.sums[2 * (first + member) + 1]


@in_place
def grow(
    memory: TreeMemory,
    members: int,
    limits: Limits,
    scoring: Scoring,
    seed: int,
    followed: int,
    replay: IntArray | None,
) -> int:
    """Grow a tree on the members left by `fill_root`, and return its number of nodes.

    If `followed` has the bits of some followers, only the nodes up to their last leaf are split.
    `replay` is scratch for `replay_split`, which is not compiled if it is None.
    Without `replay`, it returns 0 on meeting a pure node that scikit-learn might split.
    """
    plain_loops()
    tree, space, sorter, columns = memory
    for column in range(columns.width):
        space.shuffled[column] = column
    zero, state, nodes = int64(0), max(seed, 1), int64(1)
    root = _root_sums(space, members, scoring.gini)
    node = record_at(space.waiting, 0)
    waiting = int64(add_node(tree, node, (zero, zero, members, zero, zero), root, limits))
    # A whole tree is grown if any of its nodes could call for `replay`.
    stops_early = followed != 0 and root.squares < scoring.rounded_squares
    reached, pending = space.followers.nodes, followed if stops_early else -1
    for i in range(VECTOR):
        reached[i] = -1 + (followed >> i & 1)
    while waiting > 0 and pending != 0:
        waiting -= 1
        node = record_at(space.waiting, waiting)
        if followed:
            pending &= ~followers_in(reached, node.index)
        chosen, state = draw_columns(space, columns, node, limits.columns, state, sorter, None)
        if replay is None and node.end - node.start == 2 and chosen > 0:
            _split_pair(tree, space, columns, node, nodes, followed)
            nodes += 2
            continue
        if replay is None:
            column, count = best_split(space, sorter, columns, node, chosen, limits.leaf_rows, scoring)
            if count == 0:
                continue
            entries, threshold = split_order(space, sorter, columns, node, column, count)
        else:
            entries = offset(replay, 0)
            column, count, threshold = replay_split(
                space, sorter, columns, node, chosen, limits.leaf_rows, entries
            )
            if count == 0:
                continue
        start, middle, end = node.start, node.start + count, node.end
        depth, constants = node.depth + 1, node.constants
        left = _move_members(space, entries, start, middle, depth, scoring.gini)
        right = _move_members(space, offset(entries, count), middle, end, depth, scoring.gini)
        if replay is not None:
            left_impurity, right_impurity = replay_impurities(space, node, entries, count, left.squares)
            left = Sums(left.total, left.weight, left.squares, left_impurity)
            right = Sums(right.total, right.weight, right.squares, right_impurity)
        elif _may_seem_impure(space, node, count, (left, right), limits, scoring):
            return zero
        if scoring.exact and _loses(node, left, right, root.weight):
            continue
        _set_split(tree, space, node.index, column, threshold, nodes, followed)
        right_waits = add_node(tree, node, (nodes + 1, middle, end, depth, constants), right, limits)
        slot = record_at(space.waiting, waiting + right_waits)
        left_waits = add_node(tree, slot, (nodes, start, middle, depth, constants), left, limits)
        waiting += int64(left_waits) + right_waits
        if followed:
            pending |= (
                followers_in(reached, nodes) * left_waits | followers_in(reached, nodes + 1) * right_waits
            )
        nodes += 2
        # Known sooner than whether a child waits, so a wrong guess costs less.
        if (max(count, end - middle) >= limits.split_rows) & (depth < limits.depth):
            _hand_down(space, sorter is None, start, middle, end, depth - 1, constants)
    return nodes
