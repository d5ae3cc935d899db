"""Least squares by the cheapest method that keeps the digits: Cholesky, then one refinement, then QR.

Sums are kept fold by fold. A training set adds up its folds: taking one away from the total instead
would lose every digit to a single outlier.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from ddml_py.arrays import BoolArray, FloatArray
from ddml_py.linear.blocks import Blocks, RowBlock, Total, pivot_of, row_products
from ddml_py.linear.collinearity import UNIT_FREE, RankRule, keep_in_order

PLAIN_CONDITION = 1e5
REFINED_CONDITION = 1e11
ROUNDING = 1e-13
"""What is left, as a share of its norm, of a column that is constant but not at its pivot."""

Beside = partial[tuple[FloatArray, FloatArray]]
"""Gives a block's values, and the targets of its rows."""


@dataclass(frozen=True, eq=False)
class Factor:
    """R in X'X = R'R for the kept terms of a training set."""

    kept: BoolArray
    triangle: FloatArray
    omitted: FloatArray
    """The columns of R that belong to the other terms."""
    condition: float
    """Of X'X with a unit diagonal; infinite if QR was needed."""

    def spread(self, coefficients: FloatArray) -> FloatArray:
        """Turn a row for each kept term into a column for each term."""
        if len(coefficients) == len(self.kept):
            return coefficients.T
        spread = np.zeros((coefficients.shape[1], len(self.kept)))
        spread[:, self.kept] = coefficients.T
        return spread

    def solve_normal(self, products: FloatArray) -> FloatArray:
        return self.spread(lapack.dpotrs(self.triangle, products[self.kept])[0])

    def solve_turned(self, turned: FloatArray) -> FloatArray:
        return self.spread(lapack.dtrtrs(self.triangle, turned)[0] if turned.size else turned)

    def relations(self) -> FloatArray:
        """For each omitted term, the combination of terms that is zero in the training rows."""
        relations = -self.solve_turned(self.omitted)
        relations[:, ~self.kept] = np.eye(len(relations))
        return relations


class Targets:
    """Targets, one in each row of `values`, with their sums over the blocks."""

    def __init__(self, blocks: Blocks, values: FloatArray) -> None:
        # A held-out fold's targets may be missing. They must not spoil the sums of the others.
        pivot = pivot_of(values, blocks.rows) if blocks.terms.constant else np.zeros(len(values))
        self.pivot = np.where(np.isnan(pivot), 0.0, pivot)
        self._blocks, self.beside = blocks, partial(_with_targets, values, self.pivot[:, None, None])
        self.products: Total | _Part = self.residual_products(None)
        self.triangles = Total(blocks.count, partial(_side_by_side, blocks, self.beside), _stacked_triangles)

    def residual_products(self, coefficients: FloatArray | None) -> Total:
        blocks, beside = self._blocks, self.beside
        return Total(blocks.count, lambda index: _residual_products(*beside(blocks[index]), coefficients))


@dataclass(frozen=True)
class _Part:
    """Some columns of a total."""

    total: Total
    columns: slice

    def value(self) -> FloatArray:
        return self.total.value()[:, :, self.columns]


class SteppedSolver:
    """Solves for any target on all folds but one, from sums that every such fit shares."""

    def __init__(self, blocks: Blocks, rule: RankRule = UNIT_FREE) -> None:
        self.blocks, self.terms, self._rule = blocks, blocks.terms, rule
        self._grams: Total | _Part = Total(blocks.count, lambda index: _gram(blocks[index]))
        self._factors: dict[int, Factor | None] = {}

    def sum_together(self, several: Sequence[Targets]) -> None:
        """Take these targets' sums in the same pass over the rows as the terms' own. No digit changes."""
        joint = Total(self.blocks.count, partial(_all_products, self.blocks, [t.beside for t in several]))
        stop = len(self.terms)
        self._grams = _Part(joint, slice(stop))
        for targets in several:
            start, stop = stop, stop + len(targets.pivot)
            targets.products = _Part(joint, slice(start, stop))

    def solve(self, targets: Targets, held_out: int = -1) -> tuple[FloatArray, Factor]:
        """A row of coefficients on the terms for each target, and the factor that gave them."""
        if held_out not in self._factors:
            self._factors[held_out] = self._cholesky(held_out)
        factor = self._factors[held_out]
        if factor is None:
            coefficients, factor = self._solve_by_qr(_others(targets.triangles, held_out))
        else:
            coefficients = factor.solve_normal(_added(targets.products, held_out))
            if factor.condition > PLAIN_CONDITION:
                left = targets.residual_products(coefficients)
                coefficients = coefficients + factor.solve_normal(_added(left, held_out))
        if self.terms.constant:
            coefficients[:, 0] += targets.pivot
        return coefficients, factor

    def _training_rows(self, held_out: int) -> int:
        return len(self.blocks.rows) - (self.blocks.sizes[held_out] if held_out >= 0 else 0)

    def _cholesky(self, held_out: int) -> Factor | None:
        """The constant is a term like any other, so the condition also shows what centring cancels."""
        if len(self.terms) > self._training_rows(held_out):
            return None
        gram = _added(self._grams, held_out)
        norms = np.sqrt(gram.diagonal())
        kept = norms > 0
        rank = np.count_nonzero(kept)
        if rank == 0:
            return None
        if rank < len(kept):
            gram, norms = gram[kept][:, kept], norms[kept]
        gram /= norms * norms[:, None]
        size = lapack.dlange("1", gram.T)  # It is symmetric, and LAPACK would copy a matrix in row order.
        triangle, failed = lapack.dpotrf(gram.T, overwrite_a=True)
        reciprocal = 0.0 if failed else lapack.dpocon(triangle, size)[0]
        if not reciprocal * REFINED_CONDITION >= 1.0:
            return None
        triangle *= norms
        # At this condition, only a rule that counts from zero can find a column too small.
        if not self._rule.about_mean:
            own = _norms(self.in_raw_terms(triangle, kept))
            if np.any(triangle.diagonal() <= self._rule.share * own):
                return None
        return Factor(kept, triangle, np.zeros((rank, len(kept) - rank)), 1.0 / reciprocal)

    def _solve_by_qr(self, triangles: list[FloatArray]) -> tuple[FloatArray, Factor]:
        terms = len(self.terms)
        whole = _triangle(np.concatenate(triangles))
        kept, turned = keep_in_order(whole, self._floors(whole[:, :terms]))
        factor = Factor(kept, turned[:, :terms][:, kept], turned[:, :terms][:, ~kept], np.inf)
        return factor.solve_turned(turned[:, terms:]), factor

    def _floors(self, triangle: FloatArray) -> FloatArray:
        own = triangle[self.terms.constant :] if self._rule.about_mean else self.in_raw_terms(triangle)
        return np.maximum(self._shares * _norms(own), ROUNDING * _norms(triangle))

    @cached_property
    def _shares(self) -> FloatArray:
        return np.append(np.zeros(self.terms.constant), self._rule.shares(self.terms.columns.T))

    def in_raw_terms(self, triangle: FloatArray, kept: BoolArray | slice = slice(None)) -> FloatArray:
        """The factor that the columns would have with their pivots added back."""
        if not self.terms.constant:
            return triangle
        return triangle + triangle[:, :1] * np.append(0.0, self.terms.pivot)[kept]


def _norms(matrix: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def _others(total: Total, held_out: int) -> list[FloatArray]:
    return [part for fold, part in enumerate(total.value()) if fold != held_out]


def _added(total: Total | _Part, held_out: int) -> FloatArray:
    by_fold = total.value()
    if held_out < 0:
        return by_fold.sum(axis=0)
    added = by_fold[:held_out].sum(axis=0)
    for part in by_fold[held_out + 1 :]:
        added += part
    return added


def _gram(block: RowBlock) -> FloatArray:
    return row_products(block.values, block.values)


def _with_targets(values: FloatArray, pivot: FloatArray, block: RowBlock) -> tuple[FloatArray, FloatArray]:
    targets = values.take(block.rows, axis=1) - pivot
    if block.factors is not None:
        targets = np.where(block.factors > 0, targets * block.factors, 0.0)
    return block.values, targets.transpose(1, 0, 2)


def _residual_products(
    values: FloatArray, targets: FloatArray, coefficients: FloatArray | None
) -> FloatArray:
    if coefficients is not None:
        targets = targets - coefficients @ values
    return row_products(values, targets)


def _all_products(blocks: Blocks, several: list[Beside], index: int) -> FloatArray:
    block = blocks[index]
    return np.concatenate([_gram(block), *(_residual_products(*each(block), None) for each in several)], 2)


def _side_by_side(blocks: Blocks, beside: Beside, index: int) -> FloatArray:
    return np.concatenate(beside(blocks[index]), axis=1).transpose(0, 2, 1)


def _stacked_triangles(upper: FloatArray, lower: FloatArray) -> FloatArray:
    return _triangle(np.concatenate((upper, lower), axis=1))


def _triangle(matrix: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.qr(matrix, mode="r"))
