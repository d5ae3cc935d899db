"""Projection pursuit: a linear part plus smooth curves along a few directions that the targets share."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ddml_py.adaptive import factors as shapes
from ddml_py.adaptive.expansion import Expansion
from ddml_py.adaptive.factors import Factor, Term, evaluate, evaluate_packed, packed
from ddml_py.adaptive.refining import Turning
from ddml_py.adaptive.ridge import FURTHER, Linear, Ridge
from ddml_py.adaptive.sample import Sample, products
from ddml_py.adaptive.vectors import Singles, single
from ddml_py.arrays import FloatArray, IntArray
from ddml_py.parallel import checkpoint

_CURVE = (
    (shapes.LINE, 0.0, 1.0),
    (shapes.SQUARE, 0.0, 1.0),
    *((shapes.SIGMOID, knot, 1.3) for knot in np.linspace(-2.4, 2.4, 9).tolist()),
)
"""A curve is a ridge on these shapes."""
_GRID = np.linspace(-6, 6, 241, dtype=np.float32)
_FREEDOM_COST = 3
_SETTLED = 0.5
"""A step that moves the misfit by less ends a pursuit."""
_SEARCHED_ROWS = 3000
_MOST_DIRECTIONS = 3
_TRIAL_STEPS = 2
_MOST_STEPS = 8
_MOST_COLUMNS = 30


@cache
def _curve_slopes() -> Singles:
    return np.gradient(evaluate([(Factor(0, *shape),) for shape in _CURVE], _GRID[None]), _GRID, axis=1)


def curve_terms(count: int, first: int) -> list[Term]:
    return [(Factor(first + index, *shape),) for index in range(count) for shape in _CURVE]


@dataclass(frozen=True)
class _Curves:
    """The best fit along some directions."""

    loadings: FloatArray
    coef: FloatArray
    residuals: Singles
    misfit: float
    freedom: float

    @property
    def criterion(self) -> float:
        return self.misfit + _FREEDOM_COST * self.freedom


class _Pursuit:
    def __init__(self, linear: Linear, targets: Singles, loadings: FloatArray) -> None:
        sample, count = linear.sample, len(loadings)
        self._linear, self._targets, self._factors = linear, targets, packed(curve_terms(count, 0))
        self.turning = Turning(sample, np.arange(sample.controls), linear.gram, loadings)
        curves = np.repeat(FURTHER + np.arange(count), len(_CURVE))
        self._ridges = [Ridge(np.append(linear.blocks(at), curves)) for at in range(len(targets))]
        for ridge in self._ridges:
            ridge.penalties[FURTHER:] = 5
        self.best = self._fit(2)

    def improve(self, steps: int) -> "_Pursuit":
        latest = self.best
        for _ in range(steps):
            if latest is self.best:
                self._turn(latest)
            else:  # The step was too long.
                self.turning.loadings = (self.turning.loadings + self.best.loadings) / 2
            latest, before = self._fit(1), self.best.misfit
            if latest.misfit < before + 4:
                self.best = latest
                if abs(before - latest.misfit) < _SETTLED:
                    break
        return self

    def _fit(self, steps: int) -> _Curves:
        sample, loadings = self._linear.sample, self.turning.loadings
        self._indexes = single(loadings) @ sample.columns[: sample.controls]
        curves = sample.centred(evaluate_packed(self._factors, len(self._factors), self._indexes))
        both = np.concatenate([self._linear.design, curves, self._targets])
        width = len(both) - len(self._targets)
        self._design, gram = both[:width], products(both, both)
        for at, ridge in enumerate(self._ridges, width):
            ridge.fit(gram[:width, :width], gram[at, :width], gram[at, at], sample.size, steps)
        coef = np.array([ridge.coef for ridge in self._ridges])
        residuals = self._targets - single(coef) @ self._design
        freedom = self.turning.freedom + sum(ridge.freedom.sum() for ridge in self._ridges)
        return _Curves(loadings, coef, residuals, _misfit(residuals, sample), freedom)

    def _turn(self, fit: _Curves) -> None:
        spreads = np.sqrt([ridge.noise for ridge in self._ridges])[:, None]
        coef = (fit.coef[:, len(self._linear.gram) :] / spreads).reshape(len(spreads), len(fit.loadings), -1)
        places = ((self._indexes - _GRID[0]) / (_GRID[1] - _GRID[0]) + 0.5).astype(np.int64)
        tables = single(coef @ _curve_slopes())
        slopes = np.stack([tables[:, at].take(own, axis=1, mode="clip") for at, own in enumerate(places)], 1)
        inverses = [ridge.inverse for ridge in self._ridges]
        self.turning.step(slopes, fit.residuals / single(spreads), self._design, inverses)


def _misfit(residuals: Singles, sample: Sample) -> float:
    return sample.size * float(np.log((residuals * residuals).sum(axis=1, dtype=float) + 1e-20).sum())


def pursue(whole: Linear) -> Expansion | None:
    """The fit, or None if no direction earns its cost."""
    sample = whole.sample
    kept = _screened(whole)
    linear = Linear(sample.only(kept).head(_SEARCHED_ROWS))
    few = linear.sample
    targets = few.centred(few.targets.copy())
    ridges = linear.ridges(targets, 3)
    coef = np.array([ridge.coef for ridge in ridges])
    residuals = targets - single(coef) @ linear.design
    freedom = sum(ridge.freedom.sum() for ridge in ridges)
    best = _Curves(np.zeros((0, few.controls)), coef, residuals, _misfit(residuals, few), freedom)
    for count in range(min(_MOST_DIRECTIONS, few.controls - 1)):
        checkpoint()
        aim = best.residuals if count else targets
        tries = [_Pursuit(linear, aim, start[None]).improve(_TRIAL_STEPS) for start in _starts(linear, best)]
        first = min(tries, key=lambda each: each.best.criterion)
        if count:
            first = _Pursuit(linear, targets, np.concatenate([best.loadings, first.best.loadings]))
        found = first.improve(_MOST_STEPS).best
        if found.criterion > best.criterion - (6 if count else 0):
            break
        best = found
    if not len(best.loadings):
        return None
    if few.rows < sample.rows:
        linear = Linear(sample.only(kept))
        best = _Pursuit(linear, sample.centred(sample.targets.copy()), best.loadings).improve(2).best
    return _expansion(best, kept, whole)


def _screened(linear: Linear) -> IntArray:
    """The controls that most go with the targets, straight or squared, and the arms."""
    sample = linear.sample
    if sample.controls <= _MOST_COLUMNS:
        return np.arange(len(sample.columns))
    targets, columns = sample.centred(sample.targets.copy()), linear.design[: sample.controls]
    coef = np.array([ridge.coef for ridge in linear.ridges(targets, 2)])
    residuals = targets - single(coef) @ linear.design
    squares = sample.centred(sample.columns[: sample.controls] ** 2)
    own = (coef[:, : sample.controls] / residuals.std(axis=1)[:, None]) ** 2 * linear.gram.diagonal()[
        : sample.controls
    ]
    promise = 3 * own.sum(axis=0) + _association(columns, targets) + _association(squares, residuals)
    return np.append(
        np.sort(np.argsort(-promise)[:_MOST_COLUMNS]), np.arange(sample.controls, len(sample.columns))
    )


def _association(columns: Singles, targets: Singles) -> FloatArray:
    standard = targets / (targets.std(axis=1, keepdims=True) + single(1e-12))
    return (products(standard, columns) ** 2).sum(axis=0) / ((columns * columns).sum(axis=1) + 1)


def _starts(linear: Linear, fit: _Curves) -> list[FloatArray]:
    """Directions in which the residuals curve or spread, and at first those of the slopes."""
    sample = linear.sample
    columns, count = linear.design[: sample.controls], sample.controls
    whiten = np.linalg.inv(
        np.linalg.cholesky(linear.gram[:count, :count] / sample.size + 0.1 * np.eye(count))
    )
    residuals = fit.residuals / (fit.residuals.std(axis=1, keepdims=True) + single(1e-12))
    curvatures = [
        whiten @ products(columns * (each / sample.roots), columns) @ whiten.T for each in residuals
    ]
    curved = np.linalg.eigh(sum(each @ each for each in curvatures))[1].T[::-1] @ whiten
    spread = whiten.T @ whiten @ (columns @ (residuals * residuals).sum(axis=0))
    if len(fit.loadings):
        return [curved[0], curved[1]]
    return [curved[0], spread, *fit.coef[-2:, :count]]


def _expansion(fit: _Curves, kept: IntArray, whole: Linear) -> Expansion:
    """The fit, with its coefficients in the places of all the columns."""
    sample, count = whole.sample, len(fit.loadings)
    width, controls = len(sample.columns), kept[: fit.loadings.shape[1]]
    places = np.concatenate(
        [kept, *(width + arm * sample.controls + controls for arm in range(sample.aims.arms))]
    )
    straight = fit.coef[:, : -count * len(_CURVE)]
    shared = min(straight.shape[1], len(kept) if len(whole.gram) == width else len(places))
    slopes, directions = np.zeros((len(fit.coef), len(whole.gram))), np.zeros((count, width))
    slopes[:, places[:shared]], directions[:, controls] = straight[:, :shared], fit.loadings
    return Expansion.on(
        sample, slopes, tuple(curve_terms(count, width)), fit.coef[:, straight.shape[1] :], directions
    )
