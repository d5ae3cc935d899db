"""Linear learners from cross-products summed over all rows: once for a mean, repeatedly for a probability."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lstsq
from scipy.special import expit

from ddml_py.arrays import FloatArray
from ddml_py.lasso.sklearn.problems import variances
from ddml_py.lasso.sklearn.regressors import ElasticNetCV
from ddml_py.partitioned.chunks import Chunk, Folding, products

_COLLINEAR = 1e-13
_LEAST_VARIANCE = 1e-10
_SETTLED = {False: 1e-4, True: 1.0}
"""The square of a last step, in standard errors. A tuned penalty may keep changing within one."""


@dataclass(frozen=True)
class Target:
    """A variable, in all rows or in one arm."""

    variable: str
    by: str | None
    arm: int | None

    def weights(self, chunk: Chunk) -> FloatArray:
        return chunk.counts if self.by is None else chunk.counts * (chunk.columns[self.by] == self.arm)


@dataclass(frozen=True, eq=False)
class Linear:
    target: Target
    penalty: ElasticNetCV | None
    logistic: bool
    origin: float
    """What the target is counted from, unless it is a probability."""
    coefficients: FloatArray | None = None
    """A row for each held-out fold."""
    settled: bool = False
    warm: float = 0.0
    """After a start from a sample, the last step's square. If the next is longer, the start is dropped."""

    @property
    def sums_key(self) -> Any:
        """Learners with the same key share their sums."""
        return (self.target, self.penalty) if self.logistic else self.target

    def predict(self, terms: Any, fold: int) -> FloatArray:
        index = np.zeros(terms.shape[0]) if self.coefficients is None else terms @ self.coefficients[fold]
        return expit(index) if self.logistic else index + self.origin

    def sums(self, chunk: Chunk, folds: int) -> dict[tuple[int, int], FloatArray]:
        """By held-out fold and cell. A logit's are those of its next Newton step, which differ by fold."""
        found, weights, values = {}, self.target.weights(chunk), chunk.columns[self.target.variable]
        for cell, rows in chunk.spans(chunk.cells):
            terms, own = chunk.terms[rows], weights[rows]
            if not self.logistic:
                found[-1, cell] = _with_count(products(terms, values[rows] - self.origin, own), own)
            for fold in set(range(folds) if self.logistic else ()) - {chunk.folds[rows.start]}:
                index = np.zeros(len(own)) if self.coefficients is None else terms @ self.coefficients[fold]
                fitted = expit(index)
                variance = np.maximum(fitted * (1 - fitted), _LEAST_VARIANCE)
                working = index + (values[rows] - fitted) / variance
                found[fold, cell] = _with_count(products(terms, working, own * variance), own)
        return found

    def solved(self, sums: Mapping[tuple[int, int], FloatArray], folding: Folding) -> "Linear | None":
        """None if some fold has too little to train on."""
        rows, steps = [], [0.0]
        for fold in range(folding.count):
            own = [
                found
                for (held, cell), found in sorted(sums.items())
                if held in (-1, fold) and cell // folding.parts != fold and found[-1]
            ]
            if len(own) < 1 + bool(self.penalty):
                return None
            width = int(np.sqrt(len(own[0]) - 2))
            by_cell, sizes = np.array(own)[:, :-2].reshape(-1, width, width), [int(each[-1]) for each in own]
            total = by_cell.sum(axis=0)
            if not variances(total[0, 0], total[0, -1], total[-1, -1]):  # No penalty can be chosen for it.
                rows.append(np.eye(1, width - 1)[0] * total[0, -1] / total[0, 0])
            else:
                rows.append(
                    self.penalty.on_products(by_cell, sizes) if self.penalty else from_products(total)
                )
            step = rows[-1] - (0 if self.coefficients is None else self.coefficients[fold])
            steps.append(step @ total[:-1, :-1] @ step * sum(sizes) / sum(each[-2] for each in own))
        settled = not self.logistic or max(steps) < _SETTLED[bool(self.penalty)]
        if self.warm and not settled and max(steps) >= min(self.warm, sum(sizes)):
            # A rare level can have one outcome in the sample, and from so far off Newton's steps diverge.
            return replace(self, coefficients=None, settled=False, warm=0.0)
        return replace(self, coefficients=np.array(rows), settled=settled, warm=self.warm and max(steps))


def _with_count(sums: FloatArray, weights: FloatArray) -> FloatArray:
    return np.append(sums, [weights.sum(), np.count_nonzero(weights)])


def from_products(sums: FloatArray) -> FloatArray:
    """The least-squares coefficients of the last column on the others."""
    scale = np.sqrt(sums.diagonal()[:-1])
    scale[scale == 0] = np.inf
    scaled = sums[:-1, :-1] / np.outer(scale, scale)
    return lstsq(scaled, sums[:-1, -1] / scale, _COLLINEAR, lapack_driver="gelsy")[0] / scale
