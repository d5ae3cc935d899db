"""pystacked's `lassocv`, `elasticcv` and `ridgecv` for regression."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.errors import DataError, OptionError
from ddml_py.lasso.sklearn.problems import (
    ProblemOnRows,
    Problems,
    ProblemsOnProducts,
    Samples,
    Solved,
    fold_products,
)
from ddml_py.learners.base import Controls, Job, Prediction
from ddml_py.linear.blocks import Terms, by_fold, pivot_of
from ddml_py.options import check_count, check_flags, check_number, checked_numbers
from ddml_py.parallel import checkpoint

MAX_GRID = 10_000
MAX_FOLDS = 10_000
BATCH_VALUES = 2**18
"""Small jobs are fitted together, up to about this many numbers."""
PRODUCT_VALUES = 2**24
"""Cross-products may take this many numbers, or four times as many as the training rows."""
_SAFETY = 1e-6
"""As a share of the first penalty's error, far more than rounding can take from a sum of errors."""


def checked_ratios(given: float | tuple[float, ...]) -> float | tuple[float, ...]:
    """`l1_ratio` as one number, or as a tuple of several."""
    ratios = checked_numbers("l1_ratio", given, 0, 1)
    return ratios if len(ratios) > 1 else ratios[0]


def check_enough_rows(rows: int, folds: int) -> None:
    if rows < folds:
        raise DataError(
            f"A training sample has {rows} rows, too few for the learner's own {folds} folds. "
            "Set a smaller cv, or use a learner that needs no tuning."
        )


def given_folds(job: Job) -> tuple[IntArray, list[int]]:
    """The training rows of each of `job.cv_folds` in turn, and the sizes of the folds that have any."""
    assert job.cv_folds is not None
    positions, sizes = by_fold(job.cv_folds, int(job.cv_folds.max()) + 1)
    sizes = [size for size in sizes if size]
    if len(sizes) < 2:
        raise DataError("A training sample falls in a single inner fold. It needs more rows or clusters.")
    return job.train[positions], sizes


@dataclass(frozen=True)
class ElasticNetCV:
    """scikit-learn's `StandardScaler`, then its `ElasticNetCV` on folds shuffled by the job's seed."""

    l1_ratio: float | tuple[float, ...] = 1.0
    alphas: int | tuple[float, ...] = 100
    """The penalties, or how many to space out from the least that selects nothing to `eps` times that."""
    eps: float = 1e-3
    tol: float = 1e-4
    max_iter: int = 1000
    cv: int = 5
    standardize: bool = True
    brief_when_small = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "l1_ratio", checked_ratios(self.l1_ratio))
        if isinstance(self.alphas, Integral):
            check_count("alphas", self.alphas, 1, MAX_GRID)
            if np.min(self.l1_ratio) == 0:
                raise OptionError(
                    "l1_ratio=0 has no grid of its own. List the penalties, as in alphas=[0.1, 1, 10]."
                )
        else:
            object.__setattr__(self, "alphas", checked_numbers("alphas", self.alphas, 0))
        check_number("eps", self.eps, 0, 1, strict=True)
        check_number("tol", self.tol, 0)
        check_count("max_iter", self.max_iter, 1)
        check_count("cv", self.cv, 2, MAX_FOLDS)
        check_flags(self)

    def predict(self, controls: Controls, jobs: Sequence[Job]) -> list[Prediction]:
        predictions: dict[int, Prediction] = {}
        for batch in self._batches(jobs, controls.values.shape[1]):
            predictions.update(
                zip(batch, self._predict_batch(controls, [jobs[i] for i in batch]), strict=True)
            )
        return [predictions[i] for i in range(len(jobs))]

    def on_products(self, sums: FloatArray, sizes: list[int]) -> FloatArray:
        """The coefficients, from each fold's cross-products of the constant, the columns and the target."""
        return self._fit(ProblemsOnProducts(sums[None].copy(), sizes, self.standardize)).coefficients[0]

    def _batches(self, jobs: Sequence[Job], p: int) -> Iterator[list[int]]:
        """The positions of jobs whose inner folds have the same sizes, target and weights."""
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for i, job in enumerate(jobs):
            alike[(len(job.train), id(job.target), id(job.weights)) if job.cv_folds is None else i].append(i)
        points = len(self.alphas) if isinstance(self.alphas, tuple) else self.alphas
        for positions in alike.values():
            n = len(jobs[positions[0]].train)
            size = BATCH_VALUES // ((p + 2) * (n + points + self.cv * (p + 2)))
            step = max(size, 1) if _suits_products(n, p, self.cv) else 1
            yield from (positions[start : start + step] for start in range(0, len(positions), step))

    def _predict_batch(self, controls: Controls, jobs: list[Job]) -> list[Prediction]:
        rows, sizes = self._inner_folds(jobs)
        columns, target = np.ascontiguousarray(controls.values.T), jobs[0].target
        pivots = np.vstack([pivot_of(columns, rows), pivot_of(target[None], rows)]).T.copy()
        samples = Samples(columns, target, jobs[0].weights, rows, sizes, pivots)
        problems = (
            ProblemsOnProducts(fold_products(samples), sizes, self.standardize)
            if _suits_products(rows.shape[1], len(columns), len(sizes))
            else ProblemOnRows(samples, self.standardize)
        )
        _, coefficients, converged = self._fit(problems)
        coefficients[:, 0] += pivots[:, -1]
        unfinished = (f"The solver stopped at its limit of {self.max_iter} sweeps. Raise max_iter.",)
        return [
            Prediction(Terms(columns, pivot).evaluate(b, job.predict), () if done else unfinished)
            for job, pivot, b, done in zip(jobs, pivots[:, :-1], coefficients, converged, strict=True)
        ]

    def _inner_folds(self, jobs: list[Job]) -> tuple[IntArray, list[int]]:
        if jobs[0].cv_folds is not None:
            rows, sizes = given_folds(jobs[0])
            return rows[None], sizes
        from ddml_py.lasso.sklearn.fold_products import shuffle_into_folds
        from ddml_py.streams.twister import WORDS32

        n = len(jobs[0].train)
        check_enough_rows(n, self.cv)
        sizes = [n // self.cv + (k < n % self.cv) for k in range(self.cv)]
        rows = np.array([job.train for job in jobs], np.int64)
        seeds = np.array([job.seed for job in jobs], np.int64)
        scratch = np.empty(WORDS32 + 1, np.uint32), np.empty(n, np.int64), np.empty(n, np.uint16)
        shuffle_into_folds(rows, seeds, *scratch, np.empty(self.cv, np.int64))
        return rows, sizes

    def _fit(self, problems: Problems) -> Solved:
        """Each problem's solution at its best penalty."""
        ratios = np.atleast_1d(self.l1_ratio)
        alphas = np.stack([self._grid(problems.largest_penalty, ratio) for ratio in ratios], axis=1)
        l1, l2 = alphas * ratios[:, None], alphas * (1.0 - ratios[:, None])
        errors = np.stack([self._errors(problems, l1[:, r], l2[:, r]) for r in range(len(ratios))], axis=1)
        ratio, point = np.divmod(errors.reshape(len(errors), -1).argmin(axis=1), alphas.shape[2])
        best = np.arange(len(alphas)), ratio, point, None
        return problems.solve(-1, l1[best], l2[best], self.tol, self.max_iter)

    def _errors(self, problems: Problems, l1: FloatArray, l2: FloatArray) -> FloatArray:
        """The held-out errors, summed over the folds. A penalty that is sure to lose may lack some folds.

        The weakest penalties take most of the sweeps. Once their errors in the first folds pass another's
        in all folds, the later folds' paths stop short of them, and the choice is still scikit-learn's.
        """

        def fold_errors(fold: int, stop: int) -> FloatArray:
            checkpoint()
            return problems.solve(fold, l1[:, :stop], l2[:, :stop], self.tol, self.max_iter).errors

        count, stop, errors = len(problems.sizes), l1.shape[1], np.zeros_like(l1)
        bound = None
        for fold in range(count):
            if bound is None and fold and np.all(errors[:, -1] * fold > errors.min(axis=1) * count):
                reach = int(errors.argmin(axis=1).max()) + 1
                rest = sum(fold_errors(later, reach) for later in range(fold, count))
                bound = (errors[:, :reach] + rest).min(axis=1, keepdims=True)
            if bound is not None:
                beaten = (errors > bound + _SAFETY * errors[:, :1]).all(axis=0)
                stop = int(np.flatnonzero(~beaten)[-1]) + 1
            errors[:, :stop] += fold_errors(fold, stop)
        return errors

    def _grid(self, largest: FloatArray, ratio: float) -> FloatArray:
        if isinstance(self.alphas, tuple):
            return np.tile(sorted(self.alphas, reverse=True), (len(largest), 1))
        return np.outer(largest / ratio, self.eps ** (np.arange(self.alphas) / max(self.alphas - 1, 1)))


def _suits_products(n: int, p: int, folds: int) -> bool:
    return p <= 2 * n and folds * p * p <= max(PRODUCT_VALUES, 4 * n * p)
