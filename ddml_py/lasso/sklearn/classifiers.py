"""The classifiers `lassocv`, `elasticcv` and `ridgecv`, tuned on log loss."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.lasso.sklearn.logistic_net import MAX_STEPS, LogisticNet
from ddml_py.lasso.sklearn.problems import variances
from ddml_py.lasso.sklearn.regressors import (
    MAX_FOLDS,
    MAX_GRID,
    check_enough_rows,
    checked_ratios,
    given_folds,
)
from ddml_py.learners.base import Controls, Job, JobByJob, Prediction
from ddml_py.learners.linear import KEPT_VALUES
from ddml_py.linear.blocks import Blocks, Terms
from ddml_py.linear.logit import Likelihood, probabilities
from ddml_py.options import check_count, check_flags, check_number, checked_numbers

TUNING_TOLERANCE = 1e-5
"""In log-likelihood, so a fit is left within about 0.003 standard errors of its optimum."""
FINAL_TOLERANCE = 1e-10
OVERFITTED = 1.05
"""Weaker penalties are not tried once the held-out loss is this many times its least."""


class _Choice(NamedTuple):
    """The best penalty for one `l1_ratio`, with what its last fit needs."""

    loss: float
    l1: float
    l2: float
    start: FloatArray
    blocks: Blocks
    spreads: FloatArray


@dataclass(frozen=True)
class LogisticCV(JobByJob):
    """`StandardScaler`, then `LogisticRegressionCV` on shuffled stratified folds, solved to its optimum.

    It predicts the probability that the target is not 0.
    """

    l1_ratio: float | tuple[float, ...] = 1.0
    Cs: int | tuple[float, ...] = 10
    """The inverse penalties, or how many to space out from 1e-4 to 1e4."""
    cv: int = 5
    standardize: bool = True
    brief_when_small = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "l1_ratio", checked_ratios(self.l1_ratio))
        if isinstance(self.Cs, Integral):
            check_count("Cs", self.Cs, 1, MAX_GRID)
        else:
            values = checked_numbers("Cs", self.Cs, 0)
            check_number("Cs", min(values), 0, strict=True)
            object.__setattr__(self, "Cs", values)
        check_count("cv", self.cv, 2, MAX_FOLDS)
        check_flags(self)

    def predict_one(self, controls: Controls, job: Job) -> Prediction:
        target = (job.target != 0).astype(np.float64)
        if job.cv_folds is None:
            job = replace(job, cv_folds=_stratified_folds(target[job.train], self.cv, job.seed))
        weights = None if job.weights is None else job.weights / job.weights[job.train].mean()
        blocks = Blocks(Terms.of(controls.values, job.train), *given_folds(job), weights, KEPT_VALUES)
        spreads = _spreads(blocks) if self.standardize else np.append(0.0, np.ones(len(blocks.terms) - 1))
        choices = [
            self._tune(blocks, spreads, target, float(ratio)) for ratio in np.atleast_1d(self.l1_ratio)
        ]
        best = min(choices, key=lambda choice: choice.loss)
        likelihood = Likelihood(best.blocks, target, np.ones((1, len(blocks.sizes))))
        net = LogisticNet(likelihood, best.spreads, best.start[None])
        [coefficients], converged = net.solve(best.l1, best.l2, FINAL_TOLERANCE)
        notes = () if converged else (f"The solver stopped at its limit of {MAX_STEPS} steps.",)
        return Prediction(probabilities(best.blocks.terms, coefficients, job.predict), notes)

    def _tune(self, blocks: Blocks, spreads: FloatArray, target: FloatArray, ratio: float) -> _Choice:
        if ratio == 0.0 and len(spreads) > len(blocks.rows) + 1:
            blocks, spreads = _in_span_of_rows(blocks, spreads)
        folds = len(blocks.sizes)
        weights = np.ones(len(blocks.rows)) if blocks.weights is None else blocks.weights[blocks.rows]
        masses = np.add.reduceat(weights, np.cumsum([0, *blocks.sizes[:-1]]))
        net = LogisticNet(
            Likelihood(blocks, target, 1.0 - np.eye(folds)), spreads, np.zeros((folds, len(spreads)))
        )
        best = _Choice(np.inf, 0.0, 0.0, np.empty(0), blocks, spreads)
        for inverse in sorted(self.Cs) if isinstance(self.Cs, tuple) else np.logspace(-4, 4, self.Cs):
            l1, l2 = ratio / inverse, (1.0 - ratio) / inverse
            coefficients, _ = net.solve(l1, l2, TUNING_TOLERANCE)
            loss = (net.point.losses.diagonal() / masses).sum()
            if loss < best.loss:
                best = best._replace(loss=loss, l1=l1, l2=l2, start=coefficients.mean(axis=0))
            elif loss > OVERFITTED * best.loss:
                break
        return best


def _stratified_folds(target: FloatArray, count: int, seed: int) -> IntArray:
    """As `StratifiedKFold(shuffle=True)`: the first row's class is dealt out first, then each is shuffled."""
    check_enough_rows(len(target), count)
    generator, folds, dealt = np.random.RandomState(seed), np.empty(len(target), np.int64), 0
    for members in target == target[0], target != target[0]:
        size = int(members.sum())
        labels = np.arange(count).repeat(np.bincount(np.arange(dealt, dealt + size) % count, minlength=count))
        generator.shuffle(labels)
        folds[members], dealt = labels, size
    return folds


def _spreads(blocks: Blocks) -> FloatArray:
    """The standard deviation of each term."""
    sums, squares = np.zeros((2, len(blocks.terms)))
    for index in range(blocks.count):
        values = blocks[index].values
        sums += np.einsum("kti,ki->t", values, values[:, 0])
        squares += np.einsum("kti,kti->t", values, values)
    return np.sqrt(variances(sums[:1], sums, squares))


def _in_span_of_rows(blocks: Blocks, spreads: FloatArray) -> tuple[Blocks, FloatArray]:
    """Turn the columns so that no more are left than there are rows. A ridge penalty cannot tell."""
    terms = blocks.terms
    scales = 1.0 / np.where(spreads > 0, spreads, np.inf)
    basis = np.linalg.qr(terms.gather(blocks.rows) * scales[:, None])[0].T * scales
    with np.errstate(invalid="ignore"):  # Rows that the job does not name may hold anything.
        turned = terms.evaluate(basis, np.arange(terms.columns.shape[1]))
    narrow = Blocks(Terms.of(turned.T, blocks.rows), blocks.rows, blocks.sizes, blocks.weights, KEPT_VALUES)
    return narrow, np.append(0.0, np.ones(len(basis)))
