"""R's `glmnet` and `cv.glmnet` on arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.errors import DataError, OptionError
from ddml_py.lasso.glmnet.options import GlmnetOptions
from ddml_py.lasso.glmnet.parts import FIT, FIT_ON_GRAM, ONLY_SCALE, WHOLE, Rows, fit_parts, working_memory
from ddml_py.lasso.glmnet.path import STRONG_SET_FROM, PathArrays, Settings
from ddml_py.linear.blocks import by_fold
from ddml_py.parallel import checkpoint, run_tasks

_CELLS_IN_ONE_CALL = 20_000
"""In a larger sample each fold is a task of its own, so that cores share them and Ctrl-C is heard."""
_COLUMNS_FOR_BLAS = 50
_OUT_OF_PASSES = "glmnet did not converge within maxit={} passes"
_ROWS_PER_FOLD_TO_GROUP = 3


@dataclass(frozen=True, eq=False)
class Path:
    """One row for each lambda, from the largest down, in the original units."""

    lambdas: FloatArray
    intercepts: FloatArray
    slopes: FloatArray
    explained: FloatArray
    """The share of the null deviance."""
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ValidatedPath:
    """A path, with the mean held-out loss at each lambda and its standard error."""

    path: Path
    losses: FloatArray
    errors: FloatArray

    @property
    def best(self) -> int:
        """The position of `lambda.min`."""
        return int(self.losses.argmin())

    @property
    def within_one_error(self) -> int:
        """The position of `lambda.1se`."""
        return int(np.argmax(self.losses <= self.losses[self.best] + self.errors[self.best]))


class _Fitted(NamedTuple):
    whole: PathArrays
    points: int
    exhausted: bool
    sums: FloatArray


def glmnet(
    matrix: FloatArray, target: FloatArray, options: GlmnetOptions, weights: FloatArray | None = None
) -> Path:
    """The path of the elastic net."""
    return _fit(_rows(matrix, target, weights, np.zeros(len(target), np.int64)), options, 0)[0]


def cv_glmnet(
    matrix: FloatArray,
    target: FloatArray,
    folds: IntArray,
    options: GlmnetOptions,
    weights: FloatArray | None = None,
) -> ValidatedPath:
    """The path, and its squared error or deviance on each held-out fold. `folds` count from 0."""
    sample = _rows(matrix, target, weights, folds)
    masses = np.bincount(folds, sample.weights)
    used = masses > 0
    count, total = np.count_nonzero(used), masses.sum()
    if count < 2:
        raise DataError("glmnet cannot cross-validate on one fold. It needs more rows or clusters.")
    path, sums = _fit(sample, options, len(masses))
    losses, squares = sums.sum(axis=0) / total
    if len(target) < _ROWS_PER_FOLD_TO_GROUP * count:
        variances = np.maximum(squares - losses**2, 0.0) / (len(target) - 1)
    else:
        variances = masses[used] @ (sums[used, 0] / masses[used, None] - losses) ** 2 / (total * (count - 1))
    return ValidatedPath(path, losses, np.sqrt(variances))


def _rows(matrix: FloatArray, target: FloatArray, weights: FloatArray | None, folds: IntArray) -> Rows:
    # A read-only array would make the kernel compile again.
    weights = np.ones(len(target)) if weights is None else weights
    columns, target, weights = (np.require(each, float, ["C", "W"]) for each in (matrix.T, target, weights))
    return Rows(columns, target, weights, folds.astype(np.int64))


def _settings(options: GlmnetOptions, p: int) -> Settings:
    factors = np.ones(p + 1)
    factors[p] = 0.0
    if options.penalty_factor is not None:
        if len(options.penalty_factor) != p:
            given = len(options.penalty_factor)
            raise OptionError(f"penalty_factor has {given} values for {p} columns. Give one for each.")
        factors[:p] = np.array(options.penalty_factor) * (p / sum(options.penalty_factor))
    return Settings(
        binomial=options.family == "binomial",
        alpha=float(options.alpha),
        factors=factors,
        lambdas=np.array(options.lambda_ or (), float),
        least_ratio=float(options.lambda_min_ratio or 0.0),
        standardize=bool(options.standardize),
        intercept=bool(options.intercept),
        threshold=float(options.thresh),
        most_passes=int(options.maxit),
    )


def _fit(sample: Rows, options: GlmnetOptions, folds: int) -> tuple[Path, FloatArray]:
    """The whole sample's path, and each fold's sums of losses and of their squares."""
    p, n = sample.columns.shape
    settings = _settings(options, p)
    if settings.binomial and ((sample.target != 0) & (sample.target != 1)).any():
        raise DataError('glmnet with family="binomial" needs a 0/1 target. Use family="gaussian".')
    origin = np.zeros(p + 1)
    if folds and not settings.binomial and p < STRONG_SET_FROM and n > max(4 * folds * (p + 1), 1000):
        if settings.intercept:
            origin = np.append(sample.columns[:, n // 2], sample.target[n // 2])
        sample = _condensed(sample, origin, folds)

    whole, parts = _output(len(settings.lambdas) or options.nlambda, p), list(range(WHOLE, folds))
    if sample.columns.size <= _CELLS_IN_ONE_CALL:
        fits = [_fit_parts((sample, settings, whole, 0), parts)]
    else:
        fits = run_tasks(_fit_parts, [[WHOLE]], (sample, settings, whole, 0), progress=False)
        whole, shared = fits[0].whole, (sample, settings, fits[0].whole, fits[0].points)
        fits += run_tasks(_fit_parts, [[part] for part in parts[1:]], shared, progress=False)
    count, sums = fits[0].points, np.concatenate([fit.sums for fit in fits])[1:]

    lambdas, slopes = whole.lambdas[:count], whole.coefficients[:count, :p]
    if options.lambda_ is None and count > 2:
        lambdas[0] = lambdas[1] ** 2 / lambdas[2]
    intercepts = whole.coefficients[:count, p] + origin[p] - slopes @ origin[:p]
    early = f"{_OUT_OF_PASSES.format(options.maxit)}, so its path ends early, as in R."
    notes = (early,) if any(fit.exhausted for fit in fits) else ()
    return Path(lambdas, intercepts, slopes, whole.explained[:count], notes), sums[:, :, :count]


def _output(points: int, p: int) -> PathArrays:
    return PathArrays(np.zeros(points), np.zeros((points, p + 1)), np.zeros(points))


def _fit_parts(shared: tuple[Rows, Settings, PathArrays, int], parts: list[int]) -> _Fitted:
    sample, settings, whole, count = shared
    (p, n), points = sample.columns.shape, len(whole.lambdas)
    memory, scratch = working_memory(p, n, settings.binomial), _output(points, p)
    sums, numbers, stage = np.zeros((len(parts), 2, points)), np.array(parts, np.int64), FIT
    checkpoint()
    if len(parts) == 1 and points > 1 and len(memory.gram) >= _COLUMNS_FOR_BLAS:
        fit_parts(sample, settings, numbers, ONLY_SCALE, memory, whole, scratch, count, sums)
        columns = memory.cells[: p * np.count_nonzero(sample.folds != parts[0])].reshape(p, -1)
        np.matmul(columns, columns.T, out=memory.gram)
        stage = FIT_ON_GRAM
    count, exhausted = fit_parts(sample, settings, numbers, stage, memory, whole, scratch, count, sums)
    if count == 0:
        limit = _OUT_OF_PASSES.format(settings.most_passes)
        raise DataError(f"{limit} at its first lambda. Raise maxit, or start from a larger lambda.")
    return _Fitted(whole, count, exhausted, sums)


def _condensed(sample: Rows, origin: FloatArray, folds: int) -> Rows:
    """A few weighted rows for each fold, with the means and cross-products of its many rows less `origin`.

    Least squares cannot tell them from the real rows, and each real row is then read once, not once per fold.
    """
    width, masses = len(origin), np.bincount(sample.folds, sample.weights)
    order, sizes = by_fold(sample.folds, folds)
    members = np.split(order, np.cumsum(sizes))
    means, covariances = np.zeros((folds, width)), np.zeros((folds, width, width))
    for fold in np.flatnonzero(masses):
        rows = members[fold]
        data = np.empty((width, len(rows)))
        np.take(sample.columns, rows, axis=1, out=data[:-1], mode="clip")
        data[-1] = sample.target[rows]
        first, shares = data[:, 0].copy(), sample.weights[rows] / masses[fold]
        data -= first[:, None]  # A constant column becomes exactly 0, and so stays constant.
        mean = np.dot(data, shares)
        data -= mean[:, None]
        data *= np.sqrt(shares)
        means[fold], covariances[fold] = first - origin + mean, np.dot(data, data.T)
    deviations = np.sqrt(covariances.diagonal(0, 1, 2))[:, :, None]
    scales = np.where(deviations > 0, deviations, 1.0)
    values, vectors = np.linalg.eigh(covariances / (scales * scales.swapaxes(1, 2)))
    roots = deviations * vectors * np.sqrt(width * np.maximum(values[:, None], 0.0))
    blocks = (means[:, :, None] + np.concatenate([roots, -roots], axis=2)).swapaxes(0, 1)
    numbers = np.repeat(np.arange(folds, dtype=np.int64), 2 * width)
    used = masses[numbers] > 0
    data = np.ascontiguousarray(blocks.reshape(width, -1)[:, used])
    return Rows(data[:-1], data[-1], masses[numbers[used]] / (2 * width), numbers[used])
