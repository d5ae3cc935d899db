"""Least squares by the cheapest method that keeps the digits: Cholesky, then one refinement, then QR."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ddml_py.arrays import BoolArray, FloatArray
from ddml_py.linear.collinearity import UNIT_FREE, RankRule, keep_in_order

PLAIN_CONDITION = 1e5
REFINED_CONDITION = 1e11


@dataclass(frozen=True, eq=False)
class Solution:
    """With a matrix of targets, all but `kept` have a last axis with one entry for each target."""

    coefficients: FloatArray
    """0 for the columns that are not kept."""
    intercept: FloatArray
    residuals: FloatArray
    kept: BoolArray


def least_squares(
    matrix: FloatArray,
    targets: FloatArray,
    constant: bool = True,
    weights: FloatArray | None = None,
    rule: RankRule = UNIT_FREE,
) -> Solution:
    """Regress a target, or each column of `targets`, on the columns of `matrix`."""
    n, p = matrix.shape
    data = np.empty((n, p + targets.size // n), order="F")
    data[:, :p], data[:, p:] = matrix, targets.reshape(n, -1)
    means = np.zeros(data.shape[1])
    if constant:
        for shift in (lambda: data[n // 2].copy(), lambda: np.average(data, axis=0, weights=weights)):
            centre = shift()
            data -= centre
            means += centre
    weighted = data if weights is None else data * np.sqrt(weights)[:, None]
    squares = np.einsum("ij,ij->j", weighted[:, :p], weighted[:, :p])
    if not rule.about_mean:
        squares += (n if weights is None else weights.sum()) * means[:p] ** 2
    kept, triangle = keep_in_order(np.linalg.qr(weighted, mode="r"), rule.shares(matrix) * np.sqrt(squares))
    coefficients = np.zeros((p, data.shape[1] - p))
    if kept.any():
        coefficients[kept] = solve_triangular(triangle[:, :p][:, kept], triangle[:, p:], check_finite=False)
    shape = targets.shape[1:]
    return Solution(
        coefficients.reshape(p, *shape),
        (means[p:] - means[:p] @ coefficients).reshape(shape),
        (data[:, p:] - data[:, :p] @ coefficients).reshape(targets.shape),
        kept,
    )
