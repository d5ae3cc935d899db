"""The logistic likelihood, and its maximum by Newton's method, which is R's reweighted least squares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.linear.blocks import Blocks, Terms, row_products
from ddml_py.linear.stepped_solver import PLAIN_CONDITION, Factor, SteppedSolver, Targets
from ddml_py.parallel import checkpoint

MAX_HALVINGS = 30
LEAST_LOG_ODDS = -700.0
"""Keeps the exponential finite."""
RUNAWAY_STEP = 0.3
"""Where the controls predict perfectly, every step adds 1 or more to some row's log odds."""
EPSILON = float(np.finfo(np.float64).eps)


class Point(NamedTuple):
    """Several fits at once, one in each row."""

    coefficients: FloatArray
    losses: FloatArray
    """The negative log-likelihood in each fold, trained on or not."""
    scores: FloatArray
    hessians: FloatArray | None


class Likelihood:
    """Of several fits on the same blocks. `trains` has a row for each, with a 1 for each of its folds."""

    def __init__(self, blocks: Blocks, target: FloatArray, trains: FloatArray) -> None:
        self.blocks, self.trains, self._target = blocks, trains, target

    def at(
        self, coefficients: FloatArray, square: Callable[[FloatArray, FloatArray], FloatArray] | None = None
    ) -> Point:
        """One pass over the rows. `square` turns a block and its rows' variances into Hessians."""
        losses = scores = hessians = np.zeros(())
        for values, target, factors, odds in self._passes(coefficients):
            failures = 1.0 - target
            totals = np.exp(-odds)
            totals += 1.0
            weights = np.ones_like(target) if factors is None else factors**2
            losses = (
                losses + np.log(totals) @ weights.swapaxes(1, 2) + odds @ (weights * failures).swapaxes(1, 2)
            )
            fitted = np.reciprocal(totals, out=totals)
            residuals = target - fitted if factors is None else (target - fitted) * factors
            scores = scores + row_products(residuals, values)
            if square:
                hessians = hessians + square(values, np.maximum(fitted * (1.0 - fitted), EPSILON))
        scores = np.einsum("kmt,mk->mt", scores, self.trains)
        return Point(coefficients, losses[:, :, 0].T, scores, hessians if square else None)

    def _passes(
        self, coefficients: FloatArray
    ) -> Iterator[tuple[FloatArray, FloatArray, FloatArray | None, FloatArray]]:
        for index in range(self.blocks.count):
            checkpoint()
            values, rows, factors = self.blocks[index]
            odds = coefficients @ values
            if factors is not None:
                factors = factors[:, None]
                odds *= 1.0 / np.where(factors > 0, factors, np.inf)
            yield values, self._target[rows][:, None], factors, np.maximum(odds, LEAST_LOG_ODDS, out=odds)


def weighted_products(values: FloatArray, variances: FloatArray) -> FloatArray:
    """Each fold's cross-products, with a weight for each row."""
    values = values * np.sqrt(variances)
    return row_products(values, values)


def probabilities(terms: Terms, coefficients: FloatArray, rows: IntArray) -> FloatArray:
    """Never quite 0 or 1."""
    return expit(terms.evaluate(coefficients, rows)).clip(EPSILON, 1.0 - EPSILON)


@dataclass(frozen=True)
class DevianceRule:
    """Stop once a step changes the deviance by less than `tolerance` times the deviance plus 0.1."""

    tolerance: float
    max_iter: int


MAXIMUM_LIKELIHOOD = DevianceRule(1e-11, 100)
R_GLM = DevianceRule(1e-8, 25)


@dataclass(frozen=True, eq=False)
class LogitFit:
    coefficients: FloatArray
    """On the terms of the blocks."""
    factor: Factor
    converged: bool
    separated: bool
    """Whether some rows are predicted perfectly, so that the likelihood has no maximum."""


def fit_logit(
    blocks: Blocks, target: FloatArray, stopping: DevianceRule, start: FloatArray | None = None
) -> LogitFit:
    """Fit a target between 0 and 1 on blocks with a single fold."""
    # R's first step starts from probabilities of 1/4 and 3/4, whose equal variances make it least squares.
    guess = (target + 0.5) / 2
    with np.errstate(invalid="ignore", divide="ignore"):  # Rows outside the blocks may hold anything.
        working = np.log(guess / (1 - guess)) + (target - guess) / (guess * (1 - guess))
    usual, factor = SteppedSolver(blocks).solve(Targets(blocks, working[None]))
    start = usual if start is None else start
    likelihood, newton = Likelihood(blocks, target, np.ones((1, 1))), _Newton(factor)
    point, step, converged = likelihood.at(start, newton.square), np.zeros_like(start), False
    for _ in range(stopping.max_iter - 1):
        last, proposed = point, newton.step(point)
        if proposed is None:
            break
        before = 2 * last.losses.item()
        margin = stopping.tolerance * (before + 0.1)
        # The fall in deviance that the step promises. If that is well inside the margin, it is the last.
        if converged := float(np.vdot(proposed, last.scores)) < margin / 2:
            step = proposed
            point = last._replace(coefficients=last.coefficients + step)
            break
        for halvings in range(MAX_HALVINGS):
            step = proposed / 2**halvings
            point = likelihood.at(last.coefficients + step, newton.square)
            if 2 * point.losses.item() <= before + margin:
                break
        after = 2 * point.losses.item()
        if converged := abs(after - before) < stopping.tolerance * (after + 0.1):
            break
    [moves] = blocks.evaluate_each([step[0]], blocks.rows, 0)
    return LogitFit(point.coefficients[0], factor, converged, float(np.abs(moves).max()) > RUNAWAY_STEP)


class _Newton:
    """Steps in the kept terms or, if squaring those would lose digits, in orthonormal combinations."""

    def __init__(self, factor: Factor) -> None:
        self._factor, self._basis = factor, None
        if factor.condition > PLAIN_CONDITION:
            self._basis = factor.solve_turned(np.eye(len(factor.triangle)))

    def square(self, values: FloatArray, variances: FloatArray) -> FloatArray:
        return weighted_products(values if self._basis is None else self._basis @ values, variances)

    def step(self, point: Point) -> FloatArray | None:
        """None once perfectly predicted rows have left too little curvature to invert."""
        assert point.hessians is not None
        if self._basis is None:
            kept = self._factor.kept
            _, step, failed = lapack.dposv(point.hessians[0][kept][:, kept], point.scores.T[kept])
            return None if failed else self._factor.spread(step)
        _, step, failed = lapack.dposv(point.hessians[0], self._basis @ point.scores.T)
        return None if failed else step.T @ self._basis
