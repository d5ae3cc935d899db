"""Grows one of scikit-learn's trees, depth first, for forests and boosting alike."""

from typing import Any

import numpy as np

from ddml_py.arrays import IntArray
from ddml_py.jit import in_place
from ddml_py.learners.trees.columns import Columns
from ddml_py.learners.trees.options import Limits
from ddml_py.learners.trees.pointers import offset, record_at
from ddml_py.learners.trees.sorting import LOW_HALF, Sorter
from ddml_py.learners.trees.splits import (
    ROUNDING,
    Scoring,
    best_split,
    draw_columns,
    impurity,
    sorted_entries,
)
from ddml_py.learners.trees.tree import LEAF, Tree
from ddml_py.learners.trees.workspace import Workspace, lane_of, value_of

_EPSILON = float(np.finfo(np.float64).eps)

Sums = tuple[float, float, float, bool]
"""The sums of wy, w and wy² over a node, and whether its targets differ."""


@in_place
def _move_members(space: Workspace, entries: IntArray, start: int, end: int, depth: int) -> Sums:
    """Move the members named by `entries` to the places of a new node at `depth`."""
    old, new = (~depth & 1) * space.capacity, (depth & 1) * space.capacity
    total = weight = squares = 0.0
    first, varies = space.targets[old + (entries[0] & LOW_HALF)], False
    for place in range(start, end):
        member = entries[place - start] & LOW_HALF
        space.places[member] = place
        product, share = space.sums[2 * (old + member)], space.sums[2 * (old + member) + 1]
        target = space.targets[old + member]
        space.sums[2 * (new + place)], space.sums[2 * (new + place) + 1] = product, share
        space.targets[new + place] = target
        space.rows[new + place] = space.rows[old + member]
        total, weight, squares = total + product, weight + share, squares + product * target
        varies |= target != first
    return total, weight, squares, varies


@in_place
def _root_sums(space: Workspace, members: int) -> Sums:
    total = weight = squares = 0.0
    varies = False
    for place in range(members):
        total, weight = total + space.sums[2 * place], weight + space.sums[2 * place + 1]
        squares += space.sums[2 * place] * space.targets[place]
        varies |= space.targets[place] != space.targets[0]
    return total, weight, squares, varies


@in_place
def _split_lanes(
    space: Workspace, width: int, start: int, middle: int, end: int, depth: int, constants: int
) -> None:
    """Hand each varying column's lane on to the two children of a node at `depth`."""
    varying = space.chosen
    for column in range(width):
        varying[column] = 1
    for i in range(constants):
        varying[space.constants[i]] = 0
    for step in range(width):
        column = step if depth & 1 else width - 1 - step
        if varying[column]:
            source, destination = lane_of(space, column, depth), lane_of(space, column, depth + 1)
            left, right = start, middle
            for i in range(start, end):
                place = space.places[source[i] & LOW_HALF]
                goes_left = place < middle
                destination[left if goes_left else right] = source[i] & ~LOW_HALF | np.uint32(place)
                left += goes_left
                right += not goes_left


@in_place
def _loses(node: Any, left: Sums, right: Sums, root_weight: float, gini: bool) -> bool:
    """Whether rounding makes a split that gains nothing look like a loss, which scikit-learn refuses."""
    contrast = left[0] * node.weight - node.total * left[1]
    if contrast * contrast > ROUNDING * node.squares * node.weight * left[1] * right[1]:
        return False
    gain = impurity(node.total, node.weight, node.squares, gini)
    gain -= right[1] / node.weight * impurity(right[0], right[1], right[2], gini)
    gain -= left[1] / node.weight * impurity(left[0], left[1], left[2], gini)
    return node.weight / root_weight * gain + _EPSILON < 0


@in_place
def _add_node(
    tree: Tree,
    slot: Any,
    index: int,
    start: int,
    end: int,
    depth: int,
    constants: int,
    sums: Sums,
    limits: Limits,
) -> bool:
    """Add a node to the tree as a leaf and describe it in `slot`. Returns whether it may be split."""
    total, weight, squares, varies = sums
    mean = total / weight
    tree.left[index], tree.value[index] = LEAF, mean
    slot.index, slot.start, slot.end, slot.depth, slot.constants = index, start, end, depth, constants
    slot.total, slot.weight, slot.squares = total, weight, squares
    may_split = varies & (depth < limits.depth) & (end - start >= limits.split_rows)
    return may_split and squares / weight - mean * mean > _EPSILON


@in_place
def grow(
    tree: Tree,
    space: Workspace,
    sorter: Sorter,
    columns: Columns,
    members: int,
    limits: Limits,
    scoring: Scoring,
    seed: int,
) -> int:
    """Grow a tree on the members left by `fill_root`, and return its number of nodes."""
    for column in range(columns.width):
        space.shuffled[column] = column
    zero, state, nodes = np.int64(0), max(seed, 1), 1
    root = _root_sums(space, members)
    waiting = int(_add_node(tree, record_at(space.waiting, 0), zero, zero, members, zero, zero, root, limits))
    while waiting > 0:
        waiting -= 1
        node = record_at(space.waiting, waiting)
        chosen, state = draw_columns(space, columns, node, limits.columns, state)
        column, count = best_split(space, sorter, columns, node, chosen, limits.leaf_rows, scoring)
        if count == 0:
            continue
        index, start, end, depth, constants = node.index, node.start, node.end, node.depth, node.constants
        middle = start + count
        entries = sorted_entries(space, sorter, columns, node, column)
        left = _move_members(space, entries, start, middle, depth + 1)
        right = _move_members(space, offset(entries, count), middle, end, depth + 1)
        if scoring.exact and _loses(node, left, right, root[1], scoring.gini):
            continue
        tree.left[index], tree.column[index] = nodes, column
        tree.value[index] = value_of(entries[count - 1]) / 2.0 + value_of(entries[count]) / 2.0
        others = waiting
        waiting += _add_node(
            tree,
            record_at(space.waiting, waiting),
            nodes + 1,
            middle,
            end,
            depth + 1,
            constants,
            right,
            limits,
        )
        waiting += _add_node(
            tree, record_at(space.waiting, waiting), nodes, start, middle, depth + 1, constants, left, limits
        )
        nodes += 2
        if columns.presorted and waiting > others:
            _split_lanes(space, columns.width, start, middle, end, depth, constants)
    return nodes
