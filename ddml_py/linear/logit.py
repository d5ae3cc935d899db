"""Logistic regression by Newton's method, which is also R's iteratively reweighted least squares."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from ddml_py.arrays import FloatArray
from ddml_py.linear.blocks import Blocks
from ddml_py.linear.ladder import PLAIN_CONDITION, Factor, Ladder, Targets
from ddml_py.parallel import checkpoint

MAX_HALVINGS = 30
RUNAWAY_STEP = 0.3
"""Where the controls predict perfectly, every step adds 1 or more to some row's log odds."""


@dataclass(frozen=True)
class Stopping:
    """Stop once a step changes the deviance by less than `tolerance` times the deviance plus 0.1."""

    tolerance: float
    max_iter: int


MAXIMUM_LIKELIHOOD = Stopping(1e-11, 100)
R_GLM = Stopping(1e-8, 25)


@dataclass(frozen=True, eq=False)
class LogitFit:
    coefficients: FloatArray
    """On the terms of the blocks."""
    factor: Factor
    converged: bool
    separated: bool
    """Whether some rows are predicted perfectly, so that the likelihood has no maximum."""


def fit_logit(blocks: Blocks, target: FloatArray, stopping: Stopping) -> LogitFit:
    """Fit a target between 0 and 1 on blocks with a single fold."""
    # R's first step starts from probabilities of 1/4 and 3/4, whose equal variances make it least squares.
    guess = (target + 0.5) / 2
    with np.errstate(invalid="ignore", divide="ignore"):  # Rows outside the blocks may hold anything.
        working = np.log(guess / (1 - guess)) + (target - guess) / (guess * (1 - guess))
    [coefficients], factor = Ladder(blocks).solve(Targets(blocks, working[None]))
    likelihood = _Likelihood(blocks, target, factor)
    deviance, step, converged = likelihood.deviance(coefficients), np.zeros(len(blocks.terms)), False
    for _ in range(stopping.max_iter - 1):
        previous, newton = deviance, likelihood.newton_step()
        if newton is None:
            break
        step, margin = newton, stopping.tolerance * (previous + 0.1)
        for _ in range(MAX_HALVINGS):
            deviance = likelihood.deviance(coefficients + step)
            if deviance <= previous + margin:
                break
            step = step / 2
        coefficients = coefficients + step
        if converged := abs(deviance - previous) < stopping.tolerance * (deviance + 0.1):
            break
    return LogitFit(coefficients, factor, converged, likelihood.largest_move() > RUNAWAY_STEP)


class _Likelihood:
    """The deviance at a point, and the Newton step from the last point tried."""

    def __init__(self, blocks: Blocks, target: FloatArray, factor: Factor) -> None:
        self._blocks, self._target, self._factor = blocks, target, factor
        self._odds: list[FloatArray] = []
        self._odds_before: list[FloatArray] = []
        self._basis: FloatArray | None = None
        if factor.condition > PLAIN_CONDITION:
            # Orthonormal combinations of the terms, so that squaring them loses no digits.
            self._basis = factor.solve_turned(np.eye(len(factor.triangle)))

    def deviance(self, coefficients: FloatArray) -> float:
        self._odds, total = [], 0.0
        for index in range(self._blocks.count):
            [block], [rows], factors = self._blocks[index]
            odds, weights = coefficients @ block, 1.0
            if factors is not None:
                odds, weights = odds / np.where(factors[0] > 0, factors[0], math.inf), factors[0] ** 2
            target = self._target[rows]
            loss = np.log1p(np.exp(-np.abs(odds))) + odds * ((odds > 0) - target)
            total += 2 * float(np.sum(weights * loss))
            self._odds.append(odds)
        return total

    def newton_step(self) -> FloatArray | None:
        """None once perfectly predicted rows have left too little curvature to invert."""
        self._odds_before = self._odds
        size = len(self._blocks.terms) if self._basis is None else len(self._basis)
        hessian, score = np.zeros((size, size)), np.zeros(size)
        for index, odds in enumerate(self._odds):
            checkpoint()
            [block], [rows], factors = self._blocks[index]
            if self._basis is not None:
                block = self._basis @ block
            smaller = expit(-np.abs(odds))
            residuals = np.where(odds > 0, self._target[rows] - 1 + smaller, self._target[rows] - smaller)
            score += block @ (residuals if factors is None else residuals * factors[0])
            block = block * np.sqrt(smaller * (1 - smaller))
            hessian += block @ block.T
        kept = self._factor.kept if self._basis is None else slice(None)
        _, step, failed = lapack.dposv(hessian[kept][:, kept], score[kept])
        if failed:
            return None
        return self._factor.spread(step[:, None])[0] if self._basis is None else step @ self._basis

    def largest_move(self) -> float:
        """How far the last step moved any row's log odds."""
        if self._odds is self._odds_before:
            return math.inf
        return max(np.abs(new - old).max() for new, old in zip(self._odds, self._odds_before, strict=True))
