"""Least squares and two-stage least squares, with what the sandwich needs."""

import numpy as np
from scipy.linalg import qr

from ddml_py.arrays import FloatArray
from ddml_py.linear.sandwich import Moments


def regression(
    outcome: FloatArray,
    regressors: FloatArray,
    instruments: FloatArray | None = None,
    *,
    weights: FloatArray | None = None,
    constant: bool = True,
) -> Moments:
    """Regress on columns of full rank. The constant comes last; `instruments` include exogenous regressors."""
    root = None if weights is None else np.sqrt(weights)[:, None]

    def transformed(columns: FloatArray) -> tuple[FloatArray, FloatArray]:
        means = np.average(columns, axis=0, weights=weights) if constant else np.zeros(columns.shape[1])
        centred = np.subtract(columns, means, order="F")
        if constant:  # Again, for the digits that a large offset took from the first mean.
            centred -= np.average(centred, axis=0, weights=weights)
        return (centred if root is None else centred * root), means

    y, outcome_mean = transformed(outcome[:, None])
    x, means = transformed(regressors)
    fitted = x
    if instruments is not None:
        span = qr(transformed(instruments)[0], mode="economic", check_finite=False)[0]
        fitted = span @ (span.T @ x)
    span, triangle = qr(fitted, mode="economic", check_finite=False)
    levers = span @ np.linalg.inv(triangle).T
    slopes = levers.T @ y[:, 0]
    residuals = y[:, 0] - x @ slopes
    if not constant:
        return Moments(slopes, x, levers, residuals, np.eye(slopes.size))

    ones = np.ones_like(y) if root is None else root
    basis = np.eye(slopes.size + 1)
    basis[-1, :-1] = -means
    return Moments(
        coef=basis @ np.append(slopes, outcome_mean),
        regressors=np.hstack([x, ones]),
        levers=np.hstack([levers, ones / np.sum(ones**2)]),
        residuals=residuals,
        basis=basis,
    )


def ratio_of_means(
    numerator: FloatArray, denominator: FloatArray, weights: FloatArray | None = None
) -> Moments:
    """Solve mean(numerator - effect * denominator) = 0, as every doubly robust score does."""
    root = np.ones_like(numerator) if weights is None else np.sqrt(weights)
    top, bottom = root * numerator, root * denominator
    levers = root / (root @ bottom)
    effect = levers @ top
    return Moments(np.array([effect]), bottom[:, None], levers[:, None], top - effect * bottom, np.eye(1))
