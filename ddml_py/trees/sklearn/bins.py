"""Each column's sorted rows cut into bins, so that a shallow tree can rule out most splits unseen."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray, aligned_zeros
from ddml_py.learners.base import Controls
from ddml_py.learners.scaling import GAP
from ddml_py.parallel import checkpoint
from ddml_py.trees.columns import TreeColumns

TALLY = 4
"""A bin's sums of wy, w and |wy|, and its number of members."""


class Bins(NamedTuple):
    """The bins of all columns, numbered in one sequence, and one thread's scratch for searching them."""

    codes: NDArray[np.uint32]
    """For each row, its bin in each column, times `TALLY`."""
    first: IntArray
    """Each column's first bin, and the end of the last column."""
    starts: IntArray
    """Where each bin begins in the flat `TreeColumns.order`, and the end of the last bin."""
    divisible: NDArray[np.uint8]
    """1 if a split can fall inside the bin."""
    size: int
    longest: int
    """The most bins in a column."""
    least_weight: float
    """The smallest weight above 0."""
    tallies: FloatArray
    """With room at the end to read `longest` bins too many."""
    reaches: FloatArray
    """By four columns, then by bin, then by column: a bound on the gain."""
    targets: FloatArray
    """By row, as are `weights`, which are 0 for a row that the tree does not learn from."""
    weights: FloatArray
    labels: NDArray[np.int32]
    """For each row, twice the index of its node, plus 1 if it has no weight. Then 64 times -1."""


def bin_count(rows: int) -> int:
    """A bound on the splits in a bin loosens with its rows, while the noise in a gain grows as their root."""
    return 2 * math.isqrt(rows)


def empty_bins(controls: Controls, columns: TreeColumns, depth: int, weights: FloatArray) -> Bins:
    """The bins of presorted columns, which all fits share, with scratch for one tree's depth."""
    codes, first, starts, divisible = controls.derived("trees: bins", lambda: _cut(columns))
    size, rows, longest = len(divisible), columns.rows, int(np.diff(first).max())
    tallies = aligned_zeros(TALLY * (size * (2 * depth - 1) + longest))
    reaches, least = aligned_zeros((columns.width + 3) * longest), float(weights[weights > 0].min())
    by_row = aligned_zeros(rows), aligned_zeros(rows), np.full(rows + 64, -1, np.int32)
    return Bins(codes, first, starts, divisible, size, longest, least, tallies, reaches, *by_row)


def _cut(columns: TreeColumns) -> tuple[NDArray[np.uint32], IntArray, IntArray, NDArray[np.uint8]]:
    rows, count = columns.rows, bin_count(columns.rows)
    # Narrower towards the ends, where a few rows move a gain the most.
    marks = (rows * np.sin(np.arange(count) * (np.pi / 2 / count)) ** 2).astype(np.int64)
    codes = np.empty((rows, columns.width), np.uint32)
    starts, divisible = [], []
    for column, (values, order) in enumerate(
        zip(columns.values.reshape(-1, rows), columns.order, strict=True)
    ):
        checkpoint()
        ordered = values[order]
        runs = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1] + GAP, [True]]))
        edges = runs[_edges(runs, marks)]
        codes[order, column] = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        starts.append(column * rows + edges[:-1])
        # Negated, so that a bin which ends in missing values counts as divisible.
        divisible.append((~(ordered[edges[1:] - 1] <= ordered[edges[:-1]] + GAP)).view(np.uint8))
    first = np.cumsum([0, *map(len, starts)], dtype=np.int64)
    codes += first[:-1].astype(np.uint32)
    codes *= TALLY
    return codes, first, np.concatenate([*starts, [codes.size]], dtype=np.int64), np.concatenate(divisible)


def _edges(runs: IntArray, marks: IntArray) -> IntArray:
    """Which of the runs of one value start a bin. `runs` holds their starts, and then the end of the last."""
    if len(runs) <= len(marks):
        return np.arange(len(runs))
    marked = np.searchsorted(runs, marks, side="right") - 1
    long = marked[1:][marked[1:] == marked[:-1]]  # Such a run gets a bin to itself.
    return np.unique(np.concatenate([marked, long + 1, [len(runs) - 1]]))
