"""Batches of elastic-net problems with inner folds, held as cross-products or, if wide, as rows.

Columns are centred on the rows fitted, but always scaled by their spread in all the rows.
A path has the axes problem, penalty and term; its terms are those of the blocks, the constant first.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray
from ddml_py.linear.blocks import Blocks, Terms, cross_products

CANCELLED = 1e-12
"""A column is constant if centring leaves no more than this share of its sum of squares."""


@dataclass(frozen=True, eq=False)
class Centred:
    """Centred and scaled problems, with weights that add up to the number of rows."""

    rows: int
    means: FloatArray
    """Of the unscaled columns and, last, the target."""
    scales: FloatArray
    """What the columns were multiplied by; 0 for a constant one."""
    products: FloatArray
    totals: FloatArray
    grams: FloatArray
    """Empty if there are `columns` and a `target`, for a single problem."""
    columns: FloatArray
    target: FloatArray

    def solve(
        self, l1: FloatArray, l2: FloatArray, tol: float, max_iter: int
    ) -> tuple[FloatArray, BoolArray]:
        """The paths at penalties per row, and whether each converged at its last penalty."""
        from ddml_py.lasso.elastic_net import solve_paths
        from ddml_py.lasso.sweep import Descent

        count, p = self.products.shape
        curvature = np.einsum("ji,ji->j", self.columns, self.columns) if self.target.size else np.empty(p)
        descent = Descent(
            np.empty((0, 0)),
            np.ones(p, np.bool_),
            self.columns,
            np.empty(0),
            curvature,
            np.ones(p),
            self.target.copy(),
            np.empty(p),
        )
        slopes, converged = np.empty((*l1.shape, p)), np.empty(count, np.bool_)
        l1, l2 = l1 * self.rows, l2 * self.rows
        scratch = np.empty(p), np.empty(p, np.int64)
        solve_paths(
            descent,
            self.grams,
            self.products,
            self.totals,
            l1,
            l2,
            tol,
            max_iter,
            *scratch,
            slopes,
            converged,
        )
        slopes *= self.scales[:, None]
        intercepts = self.means[:, -1:, None] - slopes @ self.means[:, :-1, None]
        return np.concatenate((intercepts, slopes), axis=2), converged


def _scales(
    squares: FloatArray, raw: FloatArray, weight: FloatArray, scales: FloatArray | None
) -> FloatArray:
    varies = squares > CANCELLED * raw
    if scales is None:
        scales = np.sqrt(weight / np.where(varies, squares, 1.0))
    return np.where(varies, scales, 0.0)


class ProblemsOnProducts:
    """Each fold's cross-products of the constant, the columns and the target."""

    def __init__(self, blocks: Blocks, target: Terms) -> None:
        self._sizes = blocks.sizes
        self._sums = reduce(np.add, (cross_products(blocks.gather(i, target)) for i in range(blocks.count)))

    def centred(self, held_out: int, scales: FloatArray | None) -> Centred:
        """The problems without one fold, or with all for -1. Without `scales`, columns are standardised."""
        others = [k for k in range(len(self._sizes)) if k != held_out]
        rows = sum(self._sizes[k] for k in others)
        sums = reduce(np.add, (self._sums[:, k] for k in others))
        weight = sums[:, :1, 0]
        means = sums[:, 0, 1:] / weight
        centred = sums[:, 1:, 1:] - means[:, :, None] * sums[:, :1, 1:]
        scales = _scales(centred.diagonal(0, 1, 2)[:, :-1], sums.diagonal(0, 1, 2)[:, 1:-1], weight, scales)
        factors = scales * (rows / weight)
        grams = centred[:, :-1, :-1] * factors[:, :, None]
        grams *= scales[:, None]
        products, totals = centred[:, -1, :-1] * factors, centred[:, -1, -1] * (rows / weight[:, 0])
        return Centred(rows, means, scales, products, totals, grams, np.empty((0, 0)), np.empty(0))

    def errors(self, fold: int, paths: FloatArray) -> FloatArray:
        """The mean squared error in a fold at each point of the paths."""
        sums = self._sums[:, fold]
        crossed = paths @ sums[:, :-1, :-1] - 2.0 * sums[:, -1:, :-1]
        return (np.einsum("jat,jat->ja", crossed, paths) + sums[:, -1:, -1]) / sums[:, :1, 0]


class ProblemOnRows:
    """A single problem with too many columns for their cross-products."""

    def __init__(self, blocks: Blocks, target: Terms) -> None:
        [values] = np.concatenate([blocks.gather(i, target).values for i in range(blocks.count)], axis=-1)
        self._folds = [fold[:, :size] for fold, size in zip(values, blocks.sizes, strict=True)]

    def centred(self, held_out: int, scales: FloatArray | None) -> Centred:
        values = np.concatenate([fold for k, fold in enumerate(self._folds) if k != held_out], axis=1)
        values = np.ascontiguousarray(values)
        roots, rows = values[0], values.shape[1]
        weight = roots @ roots
        means = values[1:] @ roots / weight
        values[1:] -= means[:, None] * roots
        columns, target = values[1:-1], values[-1]
        squares = np.einsum("ji,ji->j", columns, columns)[None]
        scales = _scales(squares, squares + weight * means[:-1] ** 2, weight, scales)
        columns *= scales.T * np.sqrt(rows / weight)
        target *= np.sqrt(rows / weight)
        products, totals = (columns @ target)[None], np.array([target @ target])
        return Centred(rows, means[None], scales, products, totals, np.empty((1, 0, 0)), columns, target)

    def errors(self, fold: int, paths: FloatArray) -> FloatArray:
        values = self._folds[fold]
        used = np.flatnonzero(paths[0].any(axis=0))
        return ((paths[:, :, used] @ values[used] - values[-1]) ** 2).sum(axis=2) / (values[0] @ values[0])
