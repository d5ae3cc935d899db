"""Least squares and logit as learners, in Stata's forms and R's."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray, IntArray
from ddml_py.errors import DataError, check_choice
from ddml_py.learners.base import Controls, Job, Partition, Prediction
from ddml_py.linear.blocks import GATHERED_VALUES, Blocks, Terms, by_fold
from ddml_py.linear.logit import EPSILON, MAXIMUM_LIKELIHOOD, R_GLM, DevianceRule, fit_logit, probabilities
from ddml_py.linear.partialling import Partialling
from ddml_py.linear.pivoting import keep_by_pivots, nearly_collinear
from ddml_py.linear.stepped_solver import Factor, SteppedSolver, Targets

SHARED_VALUES = 2**23
"""About how many numbers are kept, over all splits, for other equations to use."""
KEPT_VALUES = 2**24
"""Up to this size, a fit gathers its training rows only once."""
MAX_SHARED_FOLDS = 200
BROKEN_RELATION = 1e-4
"""A predicted row breaks a collinear relation if it misses by this share of the omitted column's spread."""
HARMLESS_LOSS = 0.01
"""By how much omitting nearly collinear columns may raise the residual sum of squares."""

UNDETERMINED = (
    "Some controls are constant or collinear in a training sample, but not in the rows that it predicts. "
    "Those predictions depend on which controls are left out."
)
DEPARTS_FROM_R = (
    "This departs from R, whose pseudo-inverse would drop information here "
    "because of the origins or units of the controls."
)
NEEDS_NEAR_COLLINEAR = "Stata would omit some controls that are only nearly collinear. The fit needs them."
SEPARATED = "The controls predict some rows perfectly. Their probabilities are next to 0 or 1."


class _Solved(NamedTuple):
    solver: SteppedSolver
    coefficients: FloatArray
    factor: Factor
    values: FloatArray
    """At the rows to predict."""


class _OnSharedRows(ABC):
    """Neighbouring jobs that differ only in their target read the rows together."""

    def predict(self, controls: Controls, jobs: Sequence[Job]) -> list[Prediction]:
        predictions = []
        for _, group in groupby(
            jobs, lambda job: (id(job.train), id(job.predict), id(job.weights), job.partition)
        ):
            alike = list(group)
            for job, solved in zip(alike, _solve(controls, alike), strict=True):
                predictions.append(self._predicted(controls, job, solved))
        return predictions

    @abstractmethod
    def _predicted(self, controls: Controls, job: Job, solved: _Solved) -> Prediction: ...


@dataclass(frozen=True)
class LeastSquares(_OnSharedRows):
    """OLS with a constant. Stata's pivots choose among collinear columns, if that changes a prediction."""

    def _predicted(self, controls: Controls, job: Job, solved: _Solved) -> Prediction:
        solver, _, factor, values = solved
        notes = _rank_notes(solver.terms, factor, job)
        if notes and job.inner:
            # pystacked drops collinear columns once. Its inner folds then take the shortest solution.
            kept = _kept_by_stata(controls.values, np.concatenate([job.train, job.predict]), job.weights)
            return Prediction(_shortest_solution(controls.values[:, kept], job, int(factor.kept.sum()) - 1))
        if not (notes and factor.omitted.any()):
            return _prediction(values, factor, notes)
        kept = _kept_by_stata(controls.values, job.train, job.weights)
        [fewer] = _solve(Controls(controls.values[:, kept]), [replace(job, partition=None)])
        return Prediction(fewer.values, notes, tuple(np.flatnonzero(~kept).tolist()))


@dataclass(frozen=True)
class Regress(LeastSquares):
    """Stata's `regress`, which also omits a column that is only nearly collinear, unless the fit needs it."""

    def _predicted(self, controls: Controls, job: Job, solved: _Solved) -> Prediction:
        solver, coefficients, factor, _ = solved
        whole, triangle = super()._predicted(controls, job, solved), factor.triangle[1:, 1:]
        if whole.notes or not (spare := nearly_collinear(triangle)).any():
            return whole
        kept = np.flatnonzero(factor.kept[1:])[~spare]
        lost = np.linalg.qr(
            np.column_stack([triangle[:, ~spare], triangle @ coefficients[factor.kept][1:]]), "r"
        )
        residuals = job.target[job.train] - solver.terms.evaluate(coefficients, job.train)
        squares = residuals**2 * (1 if job.weights is None else job.weights[job.train])
        if np.asarray(lost)[-1, -1] ** 2 > HARMLESS_LOSS * squares.sum():
            return replace(whole, notes=(NEEDS_NEAR_COLLINEAR,))
        [fewer] = LeastSquares().predict(Controls(controls.values[:, kept]), [replace(job, partition=None)])
        return replace(fewer, omitted=tuple(np.setdiff1d(np.arange(controls.values.shape[1]), kept).tolist()))


@dataclass(frozen=True)
class ShortestLeastSquares(_OnSharedRows):
    """pystacked's `ols` behind a pipeline, whose collinear columns scikit-learn lets share a coefficient."""

    def _predicted(self, controls: Controls, job: Job, solved: _Solved) -> Prediction:
        solver, _, factor, values = solved
        if notes := _rank_notes(solver.terms, factor, job):
            return Prediction(_shortest_solution(controls.values, job, int(factor.kept.sum()) - 1), notes)
        return _prediction(values, factor, notes)


def _kept_by_stata(values: FloatArray, rows: IntArray, weights: FloatArray | None) -> BoolArray:
    columns = values[rows]
    partialling = Partialling(columns[:, :0], (), None if weights is None else weights[rows], True)
    return keep_by_pivots(columns, partialling.levelled(columns)).columns


def _shortest_solution(values: FloatArray, job: Job, rank: int) -> FloatArray:
    columns = values[np.concatenate([job.train, job.predict])]
    weights = np.ones(len(job.train)) if job.weights is None else job.weights[job.train]
    columns = columns - np.average(columns[: len(weights)], axis=0, weights=weights)
    mean, root = np.average(job.target[job.train], weights=weights), np.sqrt(weights)
    left, sizes, right = np.linalg.svd(columns[: len(root)] * root[:, None], full_matrices=False)
    used = np.flatnonzero(sizes[:rank])
    slopes = right[used].T @ (left[:, used].T @ ((job.target[job.train] - mean) * root) / sizes[used])
    return columns[len(root) :] @ slopes + mean


@dataclass(frozen=True)
class PseudoInverseLeastSquares(_OnSharedRows):
    """R's `ols`. Of all the solutions with collinear columns, it takes the shortest."""

    def _predicted(self, controls: Controls, job: Job, solved: _Solved) -> Prediction:
        solver, coefficients, factor, values = solved
        notes = _rank_notes(solver.terms, factor, job)
        triangle = np.empty((len(factor.triangle), len(factor.kept)))
        triangle[:, factor.kept], triangle[:, ~factor.kept] = factor.triangle, factor.omitted
        raw = solver.in_raw_terms(triangle)
        singular_values = np.linalg.svd(raw, compute_uv=False)
        ratio = (singular_values[-1] / singular_values[0]) ** 2
        if ratio <= (EPSILON if factor.kept.all() else np.sqrt(EPSILON)):
            notes += (DEPARTS_FROM_R,)
        elif notes:
            coefficients[:] = np.linalg.lstsq(raw, triangle @ coefficients, rcond=EPSILON)[0]
            coefficients[0] += coefficients[1:] @ solver.terms.pivot
            return Prediction(solver.terms.evaluate(coefficients, job.predict), notes)
        return _prediction(values, factor, notes)


@dataclass(frozen=True)
class Logit:
    """Stata's `logit`: the probability, by maximum likelihood, that the target is not 0."""

    brief_when_small = True

    def predict(self, controls: Controls, jobs: Sequence[Job]) -> list[Prediction]:
        return [_logit(controls, job, (job.target != 0).astype(float), MAXIMUM_LIKELIHOOD) for job in jobs]


@dataclass(frozen=True)
class Glm:
    """R's `glm`."""

    family: str = "gaussian"
    brief_when_small = True

    def __post_init__(self) -> None:
        check_choice("family", self.family, ("gaussian", "binomial"))

    def predict(self, controls: Controls, jobs: Sequence[Job]) -> list[Prediction]:
        if self.family == "gaussian":
            return LeastSquares().predict(controls, jobs)
        for job in jobs:
            low, high = job.target[job.train].min(), job.target[job.train].max()
            if low < 0 or high > 1:
                raise DataError(
                    f'family="binomial" needs a target between 0 and 1, but it is from {low:g} to {high:g}. '
                    'Recode it, or use family="gaussian".'
                )
        return [_logit(controls, job, job.target, R_GLM) for job in jobs]


class _Split:
    """The sums of one partition. It holds each target, so that no other array can take its `id`."""

    def __init__(self, values: FloatArray, weights: FloatArray | None, partition: Partition) -> None:
        rows, sizes = by_fold(partition.fold, partition.count)
        self.solver = SteppedSolver(Blocks(Terms.of(values, rows), rows, sizes, weights))
        self.targets: dict[int, tuple[FloatArray, Targets]] = {}


class _RecentSplits:
    """Shares sums between folds and equations, in memory that does not grow with the number of splits."""

    def __init__(self, values: FloatArray, weights: FloatArray | None, folds: int) -> None:
        n, p = values.shape
        size = 2 * folds * (p + 1) ** 2 + n + min(n * (p + 1), GATHERED_VALUES)
        self._split = lru_cache(max(2, SHARED_VALUES // size))(partial(_Split, values, weights))
        self._lock = threading.Lock()

    def sums(self, jobs: Sequence[Job]) -> tuple[SteppedSolver, list[Targets]]:
        with self._lock:
            split = self._split(jobs[0].partition)
            blocks, known, is_new = split.solver.blocks, split.targets, not split.targets
            for job in jobs:
                if id(job.target) not in known:
                    known[id(job.target)] = job.target, Targets(blocks, job.target[None])
            if is_new and (blocks.count > 1 or not blocks.keeps):
                split.solver.sum_together([targets for _, targets in known.values()])
            return split.solver, [known[id(job.target)][1] for job in jobs]


def _solve(controls: Controls, jobs: Sequence[Job]) -> list[_Solved]:
    """Jobs with the same rows and weights."""
    (n, p), first = controls.values.shape, jobs[0]
    folds = int(first.partition.count) if first.partition else 0
    if 0 < folds <= MAX_SHARED_FOLDS and folds * p * p <= max(SHARED_VALUES, n * p) // 4:
        build = partial(_RecentSplits, controls.values, first.weights, folds)
        solver, targets = controls.derived(("least squares", id(first.weights), folds), build).sums(jobs)
        fits = [solver.solve(each, first.held_out) for each in targets]
        values = solver.blocks.evaluate_each([row for [row], _ in fits], first.predict, first.held_out)
    else:
        solver = SteppedSolver(_training_blocks(controls, first))
        fits = [solver.solve(Targets(solver.blocks, job.target[None])) for job in jobs]
        values = solver.terms.evaluate_each([row for [row], _ in fits], first.predict)
    return [_Solved(solver, row, factor, own) for ([row], factor), own in zip(fits, values, strict=True)]


def _training_blocks(controls: Controls, job: Job) -> Blocks:
    """A job's training rows as a single fold."""
    terms = Terms.of(controls.values, job.train)
    return Blocks(terms, job.train, [len(job.train)], job.weights, KEPT_VALUES)


def _logit(controls: Controls, job: Job, target: FloatArray, stopping: DevianceRule) -> Prediction:
    blocks = _training_blocks(controls, job)
    fit = fit_logit(blocks, target, stopping)
    notes = _rank_notes(blocks.terms, fit.factor, job)
    if fit.separated:
        notes += (SEPARATED,)
    elif not fit.converged:
        notes += (f"The logit did not converge in {stopping.max_iter} iterations.",)
    return _prediction(probabilities(blocks.terms, fit.coefficients, job.predict), fit.factor, notes)


def _prediction(values: FloatArray, factor: Factor, notes: tuple[str, ...]) -> Prediction:
    omitted = tuple(np.flatnonzero(~factor.kept[1:]).tolist()) if factor.omitted.size else ()
    return Prediction(values, notes, omitted)


def _rank_notes(terms: Terms, factor: Factor, job: Job) -> tuple[str, ...]:
    """Say so if the training rows do not determine the predictions."""
    rows, controls = len(job.train), len(terms) - 1
    if controls >= rows or (controls and len(factor.triangle) == rows):
        return (f"{controls} controls are too many for {rows} training rows. Use a penalised learner.",)
    if not factor.omitted.size or not len(job.predict):
        return ()
    spread = np.sqrt(np.sum(factor.omitted**2, axis=0)) / abs(factor.triangle[0, 0])
    broken = np.abs(terms.evaluate(factor.relations(), job.predict)).max(axis=1) > BROKEN_RELATION * spread
    return (UNDETERMINED,) if broken.any() else ()
