"""A node's best split from sums by bin. It is exact: any bin that could hold the best is read row by row.

One pass over the members serves all columns, and nothing is kept sorted, so memory is read in order.
"""

from typing import Any, NamedTuple

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import folded, in_place
from ddml_py.learners.scaling import GAP
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import add_each, count_bits, equal_bits, int64, offset, plain_loops
from ddml_py.trees.lanes import LANES, highest, lane, pairs_at, put, spread, where
from ddml_py.trees.sklearn.bins import TALLY, Bins
from ddml_py.trees.sklearn.splits import ROUNDING, gain_parts, score_of
from ddml_py.trees.sklearn.workspace import Workspace


class Side(NamedTuple):
    """The sums of wy and w over the members left of a split, and their number."""

    total: float
    weight: float
    size: float


class BinSplit(NamedTuple):
    """`last` is the place in the flat `TreeColumns.order` up to which rows go left."""

    score: float
    last: int
    size: float


@folded
def tallies_of(bins: Bins, index: int, depth: int) -> FloatArray:
    """A node's tallies. Each depth has room for a left child, whose index is odd, and for a right one."""
    return offset(bins.tallies, TALLY * bins.size * (2 * depth - (index & 1)))


@in_place
def tally(bins: Bins, columns: TreeColumns, index: int, depth: int, wanted: IntArray, count: int) -> None:
    """Sum a node's members by bin, in the `count` columns in `wanted`."""
    tallies = tallies_of(bins, index, depth)
    for k in range(count):
        for i in range(TALLY * bins.first[wanted[k]], TALLY * bins.first[wanted[k] + 1]):
            tallies[i] = 0
    width, every = columns.width, count == columns.width
    for first in range(0, columns.rows, 64):
        members = equal_bits(offset(bins.labels, first), 2 * index)
        while members != 0:
            row = first + count_bits(~members & members - 1)
            members &= members - 1
            codes, product = offset(bins.codes, row * width), bins.weights[row] * bins.targets[row]
            terms, k = (product, bins.weights[row], abs(product), 1.0), 0
            if not every:
                for turn in range(count):
                    add_each(offset(tallies, int64(codes[wanted[turn]])), terms)
                continue
            # Finding four tallies first spares the processor from guessing what a write changes.
            while k + 3 < width:
                for code in (codes[k], codes[k + 1], codes[k + 2], codes[k + 3]):
                    add_each(offset(tallies, int64(code)), terms)
                k += 4
            for rest in range(width & 3):
                add_each(offset(tallies, int64(codes[k + rest])), terms)


@folded
def _with_bin(left: Side, sums: FloatArray) -> Side:
    return Side(left.total + sums[0], left.weight + sums[1], left.size + sums[3])


@in_place
def _survey(bins: Bins, space: Workspace, node: Any, chosen: int, leaf_rows: int) -> float:
    """The largest contrast² / balance of the splits between bins, which the best split must reach.

    `bins.reaches` gets the most that a split in each bin or at its end could reach, in the worst order of its
    members. Four columns go side by side. A lane may run on past its column, but allows no split there.
    """
    plain_loops()
    tallies, total, weight = tallies_of(bins, node.index, node.depth), node.total, node.weight
    shift, most_rows, bar = abs(total / weight), node.end - node.start - leaf_rows, spread(0)
    for first in range(0, chosen, LANES):
        steps, starts, reaches = 0, space.starts, offset(bins.reaches, first * bins.longest)
        for k in range(LANES):
            column = space.chosen[min(first + k, chosen - 1)]
            starts[k], steps = 2 * bins.first[column], max(steps, bins.first[column + 1] - bins.first[column])
        pairs = starts[0], starts[1], starts[2], starts[3]
        left_total = left_weight = left_size = contrast = spread(0)
        unfinished = spread(1) > 0
        for step in range(steps):
            totals, weights = pairs_at(offset(tallies, TALLY * step), pairs)
            absolutes, sizes = pairs_at(offset(tallies, TALLY * step + 2), pairs)
            before, least = contrast, left_weight + bins.least_weight
            left_total, left_weight, left_size = left_total + totals, left_weight + weights, left_size + sizes
            contrast, balance = gain_parts(left_total, left_weight, total, weight)
            unfinished = unfinished & (most_rows + 1 > left_size)
            allowed = unfinished & (left_size > leaf_rows - 1) & (weight > left_weight)
            gain = where(allowed & (sizes > 0), contrast * contrast / balance, -1)
            bar = where(gain > bar, gain, bar)
            # Inside the bin, the contrast strays by no more than the members' sum of w|y - mean| allows.
            ends, most = before + contrast, left_weight - bins.least_weight
            farthest = (where(ends > 0, ends, 0 - ends) + (absolutes + shift * weights) * weight) * 0.5
            low, high = least * (weight - least), most * (weight - most)
            balance = where(low > high, high, low)
            inside = where(balance > 0, farthest * farthest / balance, np.inf)
            put(offset(reaches, LANES * step), where((sizes > 1) & (inside > gain), inside, gain))
    return lane(highest(bar), 0)


@folded
def _better(
    best: BinSplit, left: Side, last: int, node: Any, leaf_rows: int, bar: float, tie: float
) -> BinSplit:
    contrast, balance = gain_parts(left.total, left.weight, node.total, node.weight)
    if (
        contrast * contrast >= bar * balance
        and leaf_rows <= left.size <= node.end - node.start - leaf_rows
        and left.weight < node.weight
    ):
        score = score_of(left.total, left.weight, node.total - left.total, node.weight - left.weight, False)
        if score > best.score + tie:
            return BinSplit(score, last, left.size)
    return best


@in_place
def binned_split(
    bins: Bins, space: Workspace, columns: TreeColumns, node: Any, chosen: int, leaf_rows: int, tie: float
) -> BinSplit:
    """The best split of a tallied node. Of those within `tie` of each other, the first drawn wins."""
    plain_loops()
    bar = max(_survey(bins, space, node, chosen, leaf_rows) - ROUNDING * node.weight * node.squares, 0.0)
    tallies, members = tallies_of(bins, node.index, node.depth), space.places
    best = BinSplit(-np.inf, int64(0), 0.0)
    for k in range(chosen):
        column, right = space.chosen[k], Side(0.0, 0.0, 0.0)
        values, first = offset(columns.values, column * columns.rows), bins.first[column]
        reaches = offset(bins.reaches, (k - k % LANES) * bins.longest + k % LANES)
        # Most columns have no bin that could hold the best split.
        beyond = bins.first[column + 1]
        while beyond > first and reaches[LANES * (beyond - 1 - first)] < bar:
            beyond -= 1
        for number in range(first, beyond):
            left, right = right, _with_bin(right, offset(tallies, TALLY * number))
            if reaches[LANES * (number - first)] < bar:
                continue
            start, end, count = bins.starts[number], bins.starts[number + 1], 0
            # Listing the members first spares a branch that cannot be predicted.
            for i in range(end - start if bins.divisible[number] and right.size > left.size + 1 else 0):
                members[count] = i
                count += bins.labels[columns.order[start + i]] == 2 * node.index
            last, below = int64(0), np.float32(np.inf)
            for i in range(count):
                row = int64(columns.order[start + members[i]])
                if values[row] > below + GAP:
                    best = _better(best, left, last, node, leaf_rows, bar, tie)
                weight = bins.weights[row]
                left = Side(left.total + weight * bins.targets[row], left.weight + weight, left.size + 1)
                last, below = start + members[i], values[row]
            best = _better(best, right, end - 1, node, leaf_rows, bar, tie)
    return best


@folded
def nearest_row(bins: Bins, columns: TreeColumns, node: Any, at: int, step: int) -> int:
    """The first member met in the flat `columns.order`, from `at` in the direction of `step`."""
    while bins.labels[columns.order[at]] != 2 * node.index:
        at += step
    return int64(columns.order[at])
