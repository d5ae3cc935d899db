"""The rows of a matrix, fold by fold, in blocks small enough to stay in the processor's cache."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray, IntArray
from ddml_py.parallel import checkpoint

BLOCK_VALUES = 2**19
GATHERED_VALUES = 2**22
"""Blocks with up to this many values in all are gathered only once, unless the caller sets another limit."""
FEW_VALUES = 2**15
PIVOT_SAMPLE = 63


def pivot_of(columns: FloatArray, rows: IntArray) -> FloatArray:
    """A value near the median of each column, and one that the column takes, to count from.

    Counting from it keeps the digits that a large origin or an outlier would take from sums of products,
    and turns a constant column into exact zeros. A matrix of `rows` gets a pivot for each of its own rows.
    """
    sample = columns.take(rows[..., :: rows.shape[-1] // PIVOT_SAMPLE + 1], axis=1)
    sample.sort()
    return sample[..., sample.shape[-1] // 2].copy()


@dataclass(frozen=True, eq=False)
class Terms:
    """The constant, if there is one, then each column of a matrix less its pivot."""

    columns: FloatArray
    """The matrix transposed."""
    pivot: FloatArray
    constant: int = 1

    @classmethod
    def of(cls, matrix: FloatArray, rows: IntArray, constant: bool = True) -> "Terms":
        columns = np.ascontiguousarray(matrix.T, np.float64)
        return cls(columns, pivot_of(columns, rows) if constant else np.zeros(len(columns)), int(constant))

    def __len__(self) -> int:
        return len(self.columns) + self.constant

    def gather(self, rows: IntArray) -> FloatArray:
        """The terms at `rows`, along a new first axis."""
        values = np.empty((len(self), rows.size))
        columns = values[self.constant :]
        # The default mode writes through a copy.
        self.columns.take(rows.ravel(), axis=1, out=columns, mode="clip")
        if self.constant:
            values[0] = 1.0
            columns -= self.pivot[:, None]
        return values.reshape(len(values), *rows.shape)

    def evaluate(self, coefficients: FloatArray, rows: IntArray) -> FloatArray:
        """Combine the terms at `rows`. The last axis of `coefficients` runs over the terms."""
        return self.evaluate_each([coefficients], rows)[0]

    def evaluate_each(self, several: Sequence[FloatArray], rows: IntArray) -> list[FloatArray]:
        """`evaluate` for several fits, with the same digits, gathering the rows only once."""
        step = max(BLOCK_VALUES // max(len(self), 1), 64)
        if len(rows) * len(self) <= FEW_VALUES:
            block = self.gather(rows)
            return [coefficients @ block for coefficients in several]
        results = [np.empty((*coefficients.shape[:-1], len(rows))) for coefficients in several]
        used = np.count_nonzero(np.vstack(several)[:, self.constant :], axis=0) > 0
        for start in range(0, len(rows), step):
            block = self._gather_used(rows[start : start + step], used)
            for values, coefficients in zip(results, several, strict=True):
                values[..., start : start + step] = coefficients @ block
        return results

    def _gather_used(self, rows: IntArray, used: BoolArray) -> FloatArray:
        """A lasso leaves out most columns. Zeros stand in for them, so that the sums keep their order."""
        if 2 * np.count_nonzero(used) > len(used):
            return self.gather(rows)
        values = np.zeros((len(self), len(rows)))
        values[: self.constant] = 1.0
        for j in np.flatnonzero(used):
            values[j + self.constant] = self.columns[j].take(rows) - self.pivot[j]
        return values


class RowBlock(NamedTuple):
    values: FloatArray
    """Has the axes fold, term and row."""
    rows: IntArray
    factors: FloatArray | None
    """What each row was multiplied by, unless that is 1 throughout."""


class Blocks:
    """Terms times the root of each row's weight. Short folds end in rows of zeros."""

    def __init__(
        self,
        terms: Terms,
        rows: IntArray,
        sizes: list[int],
        weights: FloatArray | None = None,
        kept_values: int = GATHERED_VALUES,
    ) -> None:
        """`rows` lists each fold's rows in turn. Up to `kept_values` values are gathered only once."""
        self.terms, self.rows, self.sizes, self.weights = terms, rows, sizes, weights
        width = max(len(terms), 1)
        deepest = max(BLOCK_VALUES // (len(sizes) * width), min(4 * width, 1024))
        count = -(-max(sizes) // deepest)
        if rows.size * width > BLOCK_VALUES:  # Blocks come in equal pairs, for two threads.
            count += count % 2
        self._depth = max(-(-max(sizes) // max(count, 1)), 1)
        self.count = -(-max(sizes) // self._depth)
        self._gathered: dict[int, RowBlock] = {}
        self.keeps = rows.size * width <= kept_values

    def __getitem__(self, index: int) -> RowBlock:
        if index in self._gathered:
            return self._gathered[index]
        checkpoint()
        rows, factors = self._layout(index)
        values = self.terms.gather(rows)
        if factors is not None:
            values *= factors
        block = RowBlock(values.swapaxes(0, 1), rows, factors)
        if self.keeps:
            self._gathered[index] = block
        return block

    def evaluate_each(self, several: Sequence[FloatArray], rows: IntArray, fold: int) -> list[FloatArray]:
        """`Terms.evaluate_each`. If the rows are a large fold that is kept, they are not gathered again."""
        start, size = sum(self.sizes[:fold]), self.sizes[fold]
        kept = self.keeps and self.weights is None and len(rows) * len(self.terms) > FEW_VALUES
        if not (kept and np.array_equal(rows, self.rows[start : start + size])):
            return self.terms.evaluate_each(several, rows)
        blocks = [self[index].values[fold] for index in range(self.count)]
        return [np.hstack([each @ block for block in blocks])[..., :size] for each in several]

    def _layout(self, index: int) -> tuple[IntArray, FloatArray | None]:
        sizes = np.array(self.sizes)[:, None]
        places = np.arange(index * self._depth, min((index + 1) * self._depth, max(self.sizes)))
        rows = self.rows[sizes.cumsum(axis=0) - np.maximum(sizes - places, 1)]
        factors = None if self.weights is None else np.sqrt(self.weights[rows])
        if places[-1] >= min(self.sizes):
            factors = np.where(places < sizes, 1.0 if factors is None else factors, 0.0)
        return rows, factors


def row_products(left: FloatArray, right: FloatArray) -> FloatArray:
    """In each fold, the product of each row of `left` with each row of `right`."""
    if len(left) == 1:  # For a small result, `@` would keep the interpreter lock.
        return np.dot(left[0], right[0].T)[None]
    return left @ right.swapaxes(1, 2)


def by_fold(fold: IntArray, count: int) -> tuple[IntArray, list[int]]:
    """The positions in each fold in turn, and the folds' sizes. Fold -1 is left out."""
    short = (fold + 1).astype(np.min_scalar_type(count))  # NumPy sorts short integers by counting.
    left_out, *sizes = np.bincount(short, minlength=count + 1).tolist()
    return short.argsort(kind="stable")[left_out:], sizes


class Total:
    """Something measured on every block and combined, once, by all the threads that want it.

    The blocks are split in stripes by their number alone, so the digits do not depend on the threads.
    """

    MAX_STRIPES = 8
    MIN_BLOCKS = 8
    """In each stripe beyond the second, since every stripe holds a sum of its own."""

    def __init__(
        self,
        count: int,
        measure: Callable[[int], FloatArray],
        combine: Callable[[FloatArray, FloatArray], FloatArray] = np.add,
    ) -> None:
        stripes = min(max(count // self.MIN_BLOCKS, 2), self.MAX_STRIPES, count)
        self._blocks = [range(count * s // stripes, count * (s + 1) // stripes) for s in range(stripes)]
        self._measure, self._combine = measure, combine
        self._unclaimed = iter(range(stripes))
        self._locks = [threading.Lock() for _ in range(stripes)]
        self._parts: dict[int, FloatArray] = {}
        self._value: FloatArray | None = None

    def value(self) -> FloatArray:
        if self._value is None:
            for stripe in self._unclaimed:
                self._part(stripe)
            self._value = reduce(self._combine, map(self._part, range(len(self._locks))))
        return self._value

    def _part(self, stripe: int) -> FloatArray:
        with self._locks[stripe]:
            if stripe not in self._parts:
                self._parts[stripe] = reduce(self._combine, map(self._measure, self._blocks[stripe]))
            return self._parts[stripe]
