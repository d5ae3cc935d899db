"""Final estimators: the weights with which a stack combines its learners."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from ddml_py.arrays import FloatArray
from ddml_py.dialects import Dialect
from ddml_py.linear.least_squares import least_squares

FINAL_ESTIMATORS = (
    *("nnls1", "simplex", "nnls0", "nnls", "nnls_sk", "ls1"),
    *("singlebest", "avg", "average", "ols", "ridge"),
)
SLSQP_EXCESS = 1e-3
"""How far above the minimum SLSQP may end before the exact weights replace its own."""
_MANY_ROWS = 20_000
_ZERO_WEIGHT = 1e-12
_STEP = 2.0**-26


@dataclass(frozen=True)
class Blend:
    weights: FloatArray
    constant: float = 0.0
    logistic: bool = False

    def apply(self, predictions: FloatArray) -> FloatArray:
        values = predictions @ self.weights + self.constant
        return expit(values) if self.logistic else values

    @property
    def used(self) -> np.ndarray:
        return np.abs(self.weights) > _ZERO_WEIGHT


def fit_blend(
    name: str,
    predictions: FloatArray,
    target: FloatArray,
    weights: FloatArray | None,
    dialect: Dialect,
    classify: bool = False,
) -> Blend:
    if name == "ridge":
        return _ridge(predictions, target, weights, classify)
    if name == "ols":
        solution = least_squares(predictions, target, dialect.stack_constant, weights)
        return Blend(solution.coefficients, float(solution.intercept))
    if weights is not None:
        root = np.sqrt(weights)
        predictions, target = predictions * root[:, None], target * root
    if len(target) > _MANY_ROWS:
        predictions, target = _compressed(predictions, target)
    return Blend(_SOLVERS[dialect.nnls1 if name == "nnls1" else name](predictions, target))


def _compressed(predictions: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A few rows that give the same ||Pw - y|| for every w."""
    triangle = np.empty((0, predictions.shape[1] + 1))
    for start in range(0, len(target), _MANY_ROWS):
        rows = slice(start, start + _MANY_ROWS)
        block = np.column_stack([predictions[rows], target[rows]])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), "r"))
    return triangle[:, :-1], triangle[:, -1]


def _non_negative(predictions: FloatArray, target: FloatArray) -> FloatArray:
    from scipy.optimize import nnls

    scale = 2.0 ** math.frexp(np.abs(target).max())[1]  # A power of two moves no digit.
    return nnls(predictions / scale, target / scale, maxiter=100 * predictions.shape[1])[0]


def _simplex(predictions: FloatArray, target: FloatArray) -> FloatArray:
    """The exact minimiser over weights that are non-negative and sum to 1."""
    errors = np.linalg.qr(predictions - target[:, None], "r")
    norms = np.linalg.norm(errors, axis=0)
    if norms.min() == 0:
        return np.eye(len(norms))[norms.argmin()]
    system = np.vstack([errors / norms.min(), np.ones(len(norms))])
    weights = _non_negative(system, np.eye(len(system))[-1])
    return weights / weights.sum()


def _summing_to_one(predictions: FloatArray, target: FloatArray) -> FloatArray:
    last = predictions[:, -1]
    others = least_squares(predictions[:, :-1] - last[:, None], target - last, False).coefficients
    return np.append(others, 1 - others.sum())


def _as_pystacked(predictions: FloatArray, target: FloatArray, bounded: bool = True) -> FloatArray:
    """SLSQP on the norm, from the non-negative solution. Where it stops is part of Stata's digits."""
    from scipy.optimize import minimize

    exact = (_simplex if bounded else _summing_to_one)(predictions, target)
    predictions = np.ascontiguousarray(predictions)

    def distance(weights: FloatArray) -> float:
        errors = predictions.dot(weights) - target
        return math.sqrt(errors.dot(errors))

    def excess(weights: FloatArray) -> float:
        return float(weights.sum() - 1)

    found = minimize(
        distance,
        _non_negative(predictions, target),
        method="SLSQP",
        jac=partial(_differences, distance, bounded),
        bounds=[(0.0, 1.0)] * predictions.shape[1] if bounded else None,
        constraints={"type": "eq", "fun": excess, "jac": partial(_differences, excess, bounded)},
    )
    # With large outcomes it often reports a failure next to the minimum, and Stata rescales those weights.
    total = found.x.sum()
    weights = found.x / total if total > 0 and abs(total - 1) > 1e-12 else found.x
    return weights if total > 0 and distance(weights) <= distance(exact) * (1 + SLSQP_EXCESS) else exact


def _differences(function: Callable[[FloatArray], float], bounded: bool, weights: FloatArray) -> FloatArray:
    """The gradient that SciPy would estimate, to the bit, without its overhead."""
    weights = weights.clip(0, 1) if bounded else weights.copy()
    level, gradient = function(weights), np.empty(len(weights))
    for at, weight in enumerate(weights.tolist()):
        moved = weight - _STEP if bounded and weight + _STEP > 1 else weight + _STEP
        weights[at] = moved
        gradient[at] = (function(weights) - level) / (moved - weight)
        weights[at] = weight
    return gradient


def _single_best(predictions: FloatArray, target: FloatArray) -> FloatArray:
    return np.eye(predictions.shape[1])[np.argmin(((predictions - target[:, None]) ** 2).sum(axis=0))]


def _average(predictions: FloatArray, _: FloatArray) -> FloatArray:
    return np.full(predictions.shape[1], 1 / predictions.shape[1])


def _ridge(predictions: FloatArray, target: FloatArray, weights: FloatArray | None, classify: bool) -> Blend:
    from sklearn.linear_model import LogisticRegression, RidgeCV

    model = LogisticRegression() if classify else RidgeCV()
    model.fit(predictions, target != 0 if classify else target, sample_weight=weights)
    return Blend(np.ravel(model.coef_), float(np.ravel(model.intercept_)[0]), classify)


_SOLVERS: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "slsqp": _as_pystacked,
    "ls1": lambda predictions, target: _as_pystacked(predictions, target, bounded=False),
    "simplex": _simplex,
    "singlebest": _single_best,
    **dict.fromkeys(("nnls0", "nnls", "nnls_sk"), _non_negative),
    **dict.fromkeys(("avg", "average"), _average),
}
