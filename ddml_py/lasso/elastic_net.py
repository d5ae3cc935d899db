"""Kernels for scikit-learn's elastic net: its screening, its duality gap, and its held-out errors."""

import math
from typing import NamedTuple

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray, IntArray
from ddml_py.jit import in_place, kernel_in_place, summing
from ddml_py.lasso.sweep import Descent, Penalty, move, row_dot, sweep

PLAIN_SWEEPS = 2
"""A power of two. After so many sweeps on the rows, it pays to pass over zeros that cannot move."""


class Search(NamedTuple):
    """When to stop, and room to work."""

    tol: float
    max_iter: int
    products: FloatArray
    """X'y"""
    slopes: FloatArray
    """The gradient at the last duality gap. With a Gram matrix, this is the descent's `tracked`."""
    active: IntArray


def start_search(p: int, tol: float, max_iter: int) -> Search:
    return Search(float(tol), int(max_iter), np.zeros(p), aligned_zeros(p), np.empty(p, np.int64))


def aligned_zeros(count: int) -> FloatArray:
    """Starts on a cache line, which makes vector instructions a third faster."""
    room = np.zeros(count + 7)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + count]


@summing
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
    for j in range(len(coefficients)):
        steepest = max(steepest, abs(slopes[j] - l2 * coefficients[j]))
    with_target = total - explained
    smooth = with_target - overlap + l2 * squares
    if l1 == 0.0:
        gap = slope_squares if l2 == 0.0 else 0.5 * l2 * squares - overlap + slope_squares / (2.0 * l2)
        return gap, steepest
    shrink = l1 / max(l1, steepest)
    return 0.5 * (1.0 + shrink * shrink) * smooth + l1 * absolute - shrink * with_target, steepest


@in_place
def _measure_slack(descent: Descent, search: Search, count: int, l1: float, slack: FloatArray) -> None:
    """How far, squared, the residuals must go before each active zero can move."""
    for position in range(count):
        j = search.active[position]
        slope = search.slopes[j] = row_dot(descent.columns, j, descent.tracked)
        room = l1 - abs(slope) if descent.coefficients[j] == 0.0 else 0.0
        slack[position] = room * room / descent.curvature[j] if room > 0.0 else 0.0


@in_place
def _sweep_near(
    descent: Descent, penalty: Penalty, search: Search, count: int, slack: FloatArray, drift: float
) -> tuple[float, float]:
    """Sweep the rows, passing over the zeros whose slack is above `drift`, the squared distance gone since.

    Returns the largest change and the new drift.
    """
    largest = 0.0
    for position in range(count):
        if slack[position] <= drift:
            j = search.active[position]
            old = descent.coefficients[j]
            change = sweep(descent, penalty, search.active[position : position + 1], 0.0)
            if change.largest > 0.0:
                drift = max(
                    drift + change.rss + 2.0 * (descent.coefficients[j] - old) * search.slopes[j], 0.0
                )
                largest, slack[position] = max(largest, change.largest), 0.0
    return largest, drift


@in_place
def _descend(
    descent: Descent, search: Search, total: float, l1: float, l2: float, slack: FloatArray | None
) -> bool:
    """Solve at one penalty from the current point, given y'y. Say if it converged.

    `slack` is scratch for a descent on rows, and None for one on a Gram matrix.
    """
    tol, max_iter, products, slopes, active = search
    coefficients, penalty = descent.coefficients, Penalty(l1, descent.scales, l2, descent.scales)
    count, sweeps = len(coefficients), 0
    for j in range(count):
        active[j] = j
    while True:
        gap, steepest = _duality_gap(coefficients, slopes, products, total, l1, l2)
        if gap <= tol * total or sweeps == max_iter:
            return gap <= tol * total
        # The gap-safe rule: keep, in order, the columns that may not end at zero.
        before, count, bound, radius = count, 0, max(l1, steepest), math.sqrt(2.0 * gap) / l1
        for position in range(before):
            j = active[position]
            room = 1.0 - abs(slopes[j] - l2 * coefficients[j]) / bound
            if l1 == 0.0 or room <= radius * math.sqrt(descent.curvature[j] + l2):
                active[position], active[count] = active[count], j
                count += 1
        for position in range(count, before):
            if coefficients[active[position]] != 0.0:
                move(descent, active[position], 0.0)
        drift = 0.0
        for done in range(max_iter - sweeps):
            if slack is None or done < PLAIN_SWEEPS:
                change = sweep(descent, penalty, active[:count], 0.0).largest
            if slack is not None and done >= PLAIN_SWEEPS:
                if done & (done - 1) == 0:
                    _measure_slack(descent, search, count, l1, slack)
                    drift = 0.0
                change, drift = _sweep_near(descent, penalty, search, count, slack, drift)
            sweeps += 1
            largest = 0.0
            for position in range(count):
                largest = max(largest, abs(coefficients[active[position]]))
            if largest == 0.0 or change <= tol * largest:
                break
        if slack is not None:
            for j in range(len(slopes)):
                slopes[j] = row_dot(descent.columns, j, descent.tracked)


@kernel_in_place
def path_on_rows(
    descent: Descent, search: Search, total: float, levels: FloatArray, slack: FloatArray, path: FloatArray
) -> bool:
    """Solve at each row of `levels`, which holds l1 and l2. Say if the last converged."""
    converged = True
    for point in range(len(levels)):
        converged = _descend(descent, search, total, levels[point, 0], levels[point, 1], slack)
        for j in range(path.shape[1]):
            path[point, j] = descent.coefficients[j]
    return converged


@in_place
def _add_other_folds(sums: FloatArray, held_out: int, term: int, out: FloatArray) -> None:
    for t in range(len(out)):
        out[t] = 0.0
    for fold in range(len(sums)):
        for t in range(0 if fold == held_out else len(out)):
            out[t] += sums[fold, term, t]


@in_place
def _centre(
    sums: FloatArray,
    held_out: int,
    scales: FloatArray,
    rows: int,
    descent: Descent,
    search: Search,
    room: FloatArray,
) -> float:
    """Set up the problem at zero, with weights that add up to `rows`. Returns y'y; room[0] gets the means."""
    means, row, p = room[0], room[1], len(scales)
    # A plain 0 would compile the callee a second time.
    _add_other_folds(sums, held_out, np.int64(0), means)  # type: ignore[arg-type]
    weight = means[0]
    for t in range(p + 2):
        means[t] /= weight
    for j in range(p):
        _add_other_folds(sums, held_out, j + 1, row)
        factor = scales[j] * rows / weight
        for k in range(p):
            descent.gram[j, k] = (row[k + 1] - row[0] * means[k + 1]) * (factor * scales[k])
        search.products[j] = search.slopes[j] = (row[p + 1] - row[0] * means[p + 1]) * factor
        descent.curvature[j], descent.coefficients[j] = descent.gram[j, j], 0.0
    _add_other_folds(sums, held_out, p + 1, row)
    return (row[p + 1] - row[0] * means[p + 1]) * rows / weight


@kernel_in_place
def paths_on_products(
    sums: FloatArray,
    held_out: int,
    scales: FloatArray,
    rows: int,
    levels: FloatArray,
    descent: Descent,
    search: Search,
    room: FloatArray,
    fits: FloatArray,
    errors: FloatArray,
    converged: BoolArray,
) -> None:
    """Solve each problem, given its folds' cross-products of the constant, the columns and the target.

    `errors` gets the held-out mean squared error at each level, and `fits` the last level's residual as a
    combination of the terms. The descent may have more columns than the problems, all zero.
    """
    p = scales.shape[1]
    for job in range(len(sums)):
        total = _centre(sums[job], held_out, scales[job], rows, descent, search, room)
        fit, tested = fits[job], sums[job, held_out]
        for point in range(levels.shape[1]):
            converged[job] = _descend(
                descent, search, total, levels[job, point, 0], levels[job, point, 1], None
            )
            fit[0], fit[p + 1] = 0.0, -1.0
            for j in range(p):
                fit[j + 1] = descent.coefficients[j] * scales[job, j]
            fit[0] = -row_dot(room, np.int64(0), fit)  # type: ignore[arg-type]
            error = 0.0
            for t in range(p + 2):
                if fit[t] != 0.0:
                    error += fit[t] * (2.0 * row_dot(tested, t, fit[:t]) + fit[t] * tested[t, t])
            errors[job, point] = error / tested[0, 0]
