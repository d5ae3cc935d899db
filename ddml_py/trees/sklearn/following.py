"""A few rows to predict, which follow a tree down as it grows, so that it can stop once all are in leaves.

A node's draws depend only on the nodes before it, so the rest of the tree cannot change their leaves.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from ddml_py.arrays import IntArray
from ddml_py.jit import folded
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import VECTOR, compared, intrinsic, plain_loops
from ddml_py.trees.tree import value_at
from ddml_py.vectors import loaded, repeated, store


class Followers(NamedTuple):
    """Room for `VECTOR` rows."""

    values: NDArray[np.float64]
    """For each column, the rows' values."""
    nodes: NDArray[np.int32]
    """The node that each row has reached, or -1."""


def empty_followers(width: int) -> Followers:
    return Followers(np.zeros(VECTOR * width), np.zeros(VECTOR, np.int32))


@folded
def enlist(followers: Followers, columns: TreeColumns, rows: IntArray, count: int) -> int:
    """Make the rows followers, and return a bit for each: 0 if there are too many."""
    plain_loops()
    if count > VECTOR:
        return 0
    for column in range(columns.width):
        for i in range(count):
            followers.values[VECTOR * column + i] = value_at(columns, rows[i], column)
    return (1 << count) - 1


@intrinsic
def follow_split(
    typing_context: Any, nodes: Any, values: Any, threshold: Any, parent: Any, child: Any
) -> Any:
    """Move the followers in `parent` to `child`, or to its sibling if they are above the threshold."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        now = loaded(builder, arguments[0], ir.IntType(32), VECTOR)
        values = loaded(builder, arguments[1], ir.DoubleType(), VECTOR)
        threshold, parent, child = (repeated(builder, value, VECTOR) for value in arguments[2:])
        child = builder.add(child, builder.zext(builder.fcmp_ordered(">", values, threshold), now.type))
        moved = builder.select(builder.icmp_signed("==", now, parent), child, now)
        store(builder, moved, arguments[0])
        return context.get_dummy_value()

    return types.none(nodes, values, types.float64, types.int32, types.int32), generate


@intrinsic
def followers_in(typing_context: Any, nodes: Any, index: Any) -> Any:
    """The bits of the followers in a node."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return compared(builder, "==", arguments[0], arguments[1], VECTOR)

    return types.int64(nodes, types.int32), generate
