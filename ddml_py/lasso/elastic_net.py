"""Kernels for scikit-learn's elastic net: its screening and stopping rules, and its shuffled folds."""

import math

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray, IntArray
from ddml_py.jit import in_place, kernel_in_place
from ddml_py.lasso.sweep import Descent, Penalty, gradient, move, sweep
from ddml_py.streams.twister import State32, next32, seed32


@kernel_in_place
def shuffle_into_folds(
    rows: IntArray, seeds: IntArray, state: State32, order: IntArray, fold: IntArray, ends: IntArray
) -> None:
    """Regroup each row of `rows` by the folds of `KFold(shuffle=True)`, one for each of `ends`.

    The last four arrays are scratch.
    """
    n, folds = rows.shape[1], len(ends)
    for job in range(len(rows)):
        seed32(state, seeds[job])
        mask = 1
        for i in range(n):
            order[i] = i
            mask |= i
        for i in range(n - 1, 0, -1):
            if mask >> 1 >= i:
                mask >>= 1
            other = i + 1
            while other > i:
                other = np.int64(next32(state)) & mask  # type: ignore[assignment]
            order[i], order[other] = order[other], order[i]
        start = 0
        for k in range(folds):
            ends[k], start = start, start + n // folds + (k < n % folds)
            for i in range(ends[k], start):
                fold[order[i]] = k
        for i in range(n):
            order[ends[fold[i]]] = rows[job, i]
            ends[fold[i]] += 1
        for i in range(n):
            rows[job, i] = order[i]


@in_place
def _duality_gap(
    coefficients: FloatArray, slopes: FloatArray, products: FloatArray, total: float, l1: float, l2: float
) -> tuple[float, float]:
    """The gap, and the largest slope of the smooth part, which makes the dual point feasible."""
    explained = overlap = absolute = squares = slope_squares = steepest = 0.0
    for j in range(len(coefficients)):
        b, slope = coefficients[j], slopes[j]
        explained += b * products[j]
        overlap += b * slope
        absolute += abs(b)
        squares += b * b
        slope_squares += slope * slope
        steepest = max(steepest, abs(slope - l2 * b))
    with_target = total - explained
    smooth = with_target - overlap + l2 * squares
    if l1 == 0.0:
        gap = slope_squares if l2 == 0.0 else 0.5 * l2 * squares - overlap + slope_squares / (2.0 * l2)
        return gap, steepest
    shrink = l1 / max(l1, steepest)
    return 0.5 * (1.0 + shrink * shrink) * smooth + l1 * absolute - shrink * with_target, steepest


@in_place
def _descend(
    descent: Descent,
    penalty: Penalty,
    products: FloatArray,
    slopes: FloatArray,
    active: IntArray,
    total: float,
    tol: float,
    max_iter: int,
) -> bool:
    """Solve at one penalty from the current point, whose gradient is in `slopes`."""
    coefficients, l1, l2 = descent.coefficients, penalty.l1, penalty.l2
    count, sweeps = len(coefficients), 0
    for j in range(count):
        active[j] = j
    while True:
        gap, steepest = _duality_gap(coefficients, slopes, products, total, l1, l2)
        if gap <= tol * total or sweeps == max_iter:
            return gap <= tol * total
        if l1 > 0.0:
            # The gap-safe rule: drop the columns that are sure to end at zero.
            kept, bound, radius = 0, max(l1, steepest), math.sqrt(2.0 * gap) / l1
            for position in range(count):
                j = active[position]
                room = 1.0 - abs(slopes[j] - l2 * coefficients[j]) / bound
                if room <= radius * math.sqrt(descent.curvature[j] + l2):
                    active[position], active[kept] = active[kept], j
                    kept += 1
            for position in range(kept, count):
                if coefficients[active[position]] != 0.0:
                    move(descent, active[position], 0.0)
            count = kept
        while sweeps < max_iter:
            change = sweep(descent, penalty, active[:count], 0.0).largest
            sweeps += 1
            largest = 0.0
            for position in range(count):
                largest = max(largest, abs(coefficients[active[position]]))
            if largest == 0.0 or change <= tol * largest:
                break
        if not len(descent.gram):
            for j in range(len(slopes)):
                slopes[j] = gradient(descent, j)


@kernel_in_place
def solve_paths(
    descent: Descent,
    grams: FloatArray,
    products: FloatArray,
    totals: FloatArray,
    l1: FloatArray,
    l2: FloatArray,
    tol: float,
    max_iter: int,
    slopes: FloatArray,
    active: IntArray,
    paths: FloatArray,
    converged: BoolArray,
) -> None:
    """Solve each problem at each of its penalties in turn, from zero.

    A problem is X'X, X'y and y'y. If `grams` are empty, `descent` holds the rows of the only problem;
    otherwise it is scratch, like `slopes` and `active`.
    """
    _, filled, columns, weights, curvature, ones, tracked, coefficients = descent
    on_gram = grams.shape[1] > 0
    if on_gram:
        tracked = slopes
    for job in range(len(products)):
        for j in range(len(slopes)):
            slopes[j], coefficients[j] = products[job, j], 0.0
            if on_gram:
                curvature[j] = grams[job, j, j]
        descent = Descent(grams[job], filled, columns, weights, curvature, ones, tracked, coefficients)
        for point in range(l1.shape[1]):
            penalty = Penalty(l1[job, point], ones, l2[job, point], ones)
            converged[job] = _descend(
                descent, penalty, products[job], slopes, active, totals[job], tol, max_iter
            )
            for j in range(len(slopes)):
                paths[job, point, j] = coefficients[j]
