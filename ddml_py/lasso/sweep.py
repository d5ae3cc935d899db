"""The one coordinate sweep. Drivers call it from their kernels, and choose its order and when to stop.

With row weights w, a sweep lowers, one coefficient at a time,

    sum_i w_i (y_i - x_i'b)^2 / 2  +  sum_j (l1_j |b_j| + l2_j b_j^2 / 2).

Arrays are writable, in row order, and float64, int64 or bool: any other kind would compile again.
"""

import math
from typing import NamedTuple

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray, IntArray
from ddml_py.jit import folded, in_place, summing

LEAST_TO_DEFER = 16
"""With fewer columns, a sweep applies each move at once."""


class Descent(NamedTuple):
    """A problem and its current solution. With an empty `gram`, sweeps work on the rows instead."""

    gram: FloatArray
    """X'WX, p by p, or 0 by 0."""
    filled: BoolArray
    """Which rows of `gram` are known. The others are computed when their coefficient first moves."""
    columns: FloatArray
    """X transposed, p by n. May be empty if all of `gram` is known."""
    weights: FloatArray
    """One per row, or empty for ones. Only sweeps on the rows read them."""
    curvature: FloatArray
    """The diagonal of X'WX. A column with 0 here is never moved."""
    scales: FloatArray
    """What `Change.total` multiplies each column's change by."""
    tracked: FloatArray
    """X'W(y - Xb) with a `gram`; the weighted residuals W(y - Xb) without."""
    coefficients: FloatArray


class Penalty(NamedTuple):
    """Column j has the penalties `l1 * l1_loadings[j]` and `l2 * l2_loadings[j]`."""

    l1: float
    l1_loadings: FloatArray
    l2: float
    l2_loadings: FloatArray


class Change(NamedTuple):
    """How far a sweep moved the coefficients, by each stopping rule's measure."""

    largest: float
    """max |change|"""
    total: float
    """sum of scale * |change|"""
    largest_squared: float
    """max of curvature * change^2"""
    rss: float
    """The weighted residual sum of squares, carried on from the one passed in."""


def descent_on_gram(gram: FloatArray, products: FloatArray) -> Descent:
    """Start from zero, given X'X, which is only read, and X'y."""
    p = len(products)
    gram, tracked = np.ascontiguousarray(gram), products.copy()
    known, curvature = np.ones(p, np.bool_), gram.diagonal().copy()
    return Descent(gram, known, np.empty((0, 0)), np.empty(0), curvature, np.ones(p), tracked, np.zeros(p))


def descent_on_columns(columns: FloatArray, target: FloatArray, keep_products: bool) -> Descent:
    """Start from zero, given X transposed. `keep_products` reserves X'X, and fills the rows it needs."""
    p = len(columns)
    columns = np.ascontiguousarray(columns)
    gram = np.empty((p, p) if keep_products else (0, 0))
    tracked = columns @ target if keep_products else target.copy()
    known, curvature = np.zeros(p, np.bool_), np.einsum("ji,ji->j", columns, columns)
    return Descent(gram, known, columns, np.empty(0), curvature, np.ones(p), tracked, np.zeros(p))


@summing
def row_dot(matrix: FloatArray, row: int, vector: FloatArray) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += matrix[row, i] * vector[i]
    return total


@in_place
def _fill(gram: FloatArray, filled: BoolArray, columns: FloatArray, j: int) -> None:
    column = columns[j]
    for k in range(len(filled)):
        gram[j, k] = gram[k, j] if filled[k] else row_dot(columns, k, column)
    filled[j] = True


@folded
def gradient(descent: Descent, j: int) -> float:
    """x_j'W(y - Xb)."""
    return descent.tracked[j] if len(descent.gram) else row_dot(descent.columns, j, descent.tracked)


@folded
def move(descent: Descent, j: int, value: float) -> None:
    """Set a coefficient, as for a warm start, and keep `tracked` in step."""
    gram, filled, columns, weights, _, _, tracked, coefficients = descent
    step = value - coefficients[j]
    coefficients[j] = value
    if len(gram):
        if not filled[j]:
            _fill(gram, filled, columns, j)
        for k in range(len(tracked)):
            tracked[k] -= step * gram[j, k]
    elif len(weights):
        for i in range(len(tracked)):
            tracked[i] -= step * weights[i] * columns[j, i]
    else:
        for i in range(len(tracked)):
            tracked[i] -= step * columns[j, i]


@folded
def _track_four(descent: Descent, moved: tuple[np.uint64, ...], steps: tuple[float, ...]) -> None:
    gram, tracked = descent.gram, descent.tracked
    (a, b, c, d), (sa, sb, sc, sd) = moved, steps
    for k in range(len(tracked)):
        tracked[k] = tracked[k] - sa * gram[a, k] - sb * gram[b, k] - sc * gram[c, k] - sd * gram[d, k]


@folded
def sweep(descent: Descent, penalty: Penalty, visit: IntArray, rss: float) -> Change:
    """Minimise over each column of `visit` in turn. `rss` is only carried on, and may be anything."""
    gram = descent.gram
    largest = total = largest_squared = 0.0
    # Up to three moves wait for a fourth, so that `tracked` is read and written a quarter as often.
    waiting, sa, sb, sc = 0, 0.0, 0.0, 0.0
    a = b = c = np.uint64(0)
    for position in range(len(visit)):
        column = visit[position]
        j = np.uint64(column)  # Unsigned, so that no code is spent on negative indices.
        curvature, old = descent.curvature[j], descent.coefficients[j]
        if curvature == 0.0:
            continue
        slope = gradient(descent, column)
        if waiting:
            slope = slope - sa * gram[a, j] - sb * gram[b, j] - sc * gram[c, j]
        pull = slope + curvature * old
        excess, new = abs(pull) - penalty.l1 * penalty.l1_loadings[j], 0.0
        if excess > 0.0:
            # The reciprocal need not wait for the last move, as a division would.
            new = math.copysign(excess, pull) * (1.0 / (curvature + penalty.l2 * penalty.l2_loadings[j]))
        if new == old:
            continue
        step = new - old
        rss -= step * (2.0 * slope - step * curvature)
        largest = max(largest, abs(step))
        total += abs(step) * descent.scales[j]
        largest_squared = max(largest_squared, curvature * step * step)
        if len(gram) < LEAST_TO_DEFER or not descent.filled[j]:
            move(descent, column, new)
            continue
        descent.coefficients[j] = new
        if waiting == 3:
            _track_four(descent, (a, b, c, j), (sa, sb, sc, step))
        elif waiting:
            a, b, c, sa, sb, sc = b, c, j, sb, sc, step
        else:
            a, b, c, sa, sb, sc = j, j, j, 0.0, 0.0, step
        waiting = (waiting + 1) & 3
    if waiting:
        _track_four(descent, (a, b, c, c), (sa, sb, sc, 0.0))
    return Change(largest, total, largest_squared, rss)
