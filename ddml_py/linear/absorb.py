"""Taking fixed effects out of columns, without ever making dummies.

The effect with the most levels goes exactly, by its means. What is left for the others is a system with one
unknown for each of their levels, so its iterations never read the rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.errors import DataError
from ddml_py.linear.codes import dummy_count, is_nested

_TOLERANCE = 1e-13
"""Of a column's norm."""
_ROUNDING = 1e-9
"""Below this, an error that no step can mend comes from the rounding of long sums."""
_RIDGE = 1e-11
_PLAIN_STEPS, _FACTORED_STEPS = 2_000, 200
_COLUMNS_AT_ONCE, _VALUES_AT_ONCE = 32, 2**16


def absorb(values: FloatArray, effects: Sequence[IntArray], weights: FloatArray | None = None) -> FloatArray:
    """What is left of finite `values`, a vector or columns, once the effects (codes from 0) are fitted."""
    return Absorber(effects, weights)(values) if effects and values.size else values


class Absorber:
    """Effects and weights, prepared for any number of columns."""

    def __init__(self, effects: Sequence[IntArray], weights: FloatArray | None = None) -> None:
        self._largest, *self._others = sorted(effects, key=lambda codes: -int(codes.max()))
        self._weights = weights
        self._shares = _reciprocal(np.bincount(self._largest, weights))
        self._system = _Reduced(self._largest, self._others, weights, self._shares) if self._others else None

    @property
    def columns_at_once(self) -> int:
        """How many columns to pass at a time, to hold few and lose no speed."""
        return _COLUMNS_AT_ONCE if self._system else max(_VALUES_AT_ONCE // len(self._largest), 1)

    def __call__(self, values: FloatArray, out: FloatArray | None = None) -> FloatArray:
        columns = values.reshape(len(values), -1)
        # Without its origin, a column loses no digits in the sums.
        left = np.subtract(columns, columns[len(columns) // 2], out=out, order="F", dtype=np.float64)
        for start in range(0, left.shape[1], _COLUMNS_AT_ONCE):
            self._clear(left.T[start : start + _COLUMNS_AT_ONCE])
        return left.reshape(values.shape)

    def _clear(self, columns: FloatArray) -> None:
        sums, squares = [], []
        for column in columns:
            if self._system:
                squares.append(self._weighted(column) @ column)
            column -= (np.bincount(self._largest, self._weighted(column)) * self._shares).take(self._largest)
            if self._system:
                weighted = self._weighted(column)
                sums.append(np.concatenate([np.bincount(codes, weighted) for codes in self._others]))
        if not self._system:
            return
        effects = self._system.solve(np.column_stack(sums), np.array(squares))
        for column, own, means in zip(columns, effects.T, self._system.means(effects).T, strict=True):
            column += means.take(self._largest)
            for codes, start in zip(self._others, self._system.starts, strict=False):
                column -= own[start:].take(codes)

    def _weighted(self, column: FloatArray) -> FloatArray:
        return column if self._weights is None else column * self._weights


class _Reduced:
    """The normal equations of the smaller effects, once the largest is out of their dummies."""

    def __init__(
        self, largest: IntArray, others: Sequence[IntArray], weights: FloatArray | None, shares: FloatArray
    ) -> None:
        self.starts = np.cumsum([0, *(codes.max() + 1 for codes in others)])
        size, shifted = self.starts[-1], [codes + at for codes, at in zip(others, self.starts, strict=False)]
        self._links = _crossed([(largest, codes) for codes in shifted], weights, (len(shares), size))
        self._back, self._shares = self._links.T, shares
        self._sizes = np.concatenate([np.bincount(codes, weights) for codes in others])
        pairs = [(one, other) for one in shifted for other in shifted if one is not other]
        self._shared = _crossed(pairs, weights, (size, size)) if pairs else None
        left = self._sizes - self._back**2 @ shares
        # A level that the largest effect explains has nothing to solve for.
        self._scales = _reciprocal(np.where(left > _RIDGE * self._sizes, left, 0))[:, None]

    def means(self, effects: FloatArray) -> FloatArray:
        """Of the effects' sum, within each level of the largest."""
        return self._shares[:, None] * (self._links @ effects)

    def solve(self, sums: FloatArray, squares: FloatArray) -> FloatArray:
        effects = np.zeros_like(sums)
        if self._descend(effects, sums, squares, lambda left: self._scales * left, _PLAIN_STEPS):
            return effects
        # Only long chains of levels are this slow, and their matrix has a sparse factor.
        if self._descend(effects, sums, squares, self._factored(), _FACTORED_STEPS):
            return effects
        raise DataError("The fixed effects could not be absorbed. Look for weights of very different sizes.")

    def _times(self, effects: FloatArray) -> FloatArray:
        product = self._sizes[:, None] * effects - self._back @ self.means(effects)
        return product if self._shared is None else product + self._shared @ effects

    def _descend(
        self,
        effects: FloatArray,
        left: FloatArray,
        squares: FloatArray,
        precondition: Callable[[FloatArray], FloatArray],
        steps: int,
    ) -> bool:
        """Conjugate gradients on `effects` and `left` in place. Each column stops when it has converged."""
        units = _reciprocal(self._sizes)[:, None] * (self._scales > 0)
        direction, before, least = np.zeros_like(left), squares, _dots(left, units * left)
        moving = np.ones(len(squares), bool)
        for _ in range(steps):
            moving &= least > _TOLERANCE**2 * squares
            if not moving.any():
                return True
            turned = precondition(left)
            now = _dots(left, turned) * moving
            direction = turned + now * _reciprocal(before) * direction
            change, before = self._times(direction), now
            curvature = _dots(direction, change)
            length = now * _reciprocal(curvature)
            after = left - length * change
            error = _dots(after, units * after)
            if (close := least <= _ROUNDING**2 * squares).any():
                # Rounding points where the effects cancel each other, and a step that way has no bound.
                flat = curvature <= _RIDGE * (self._sizes @ direction**2)
                moving &= ~(close & (flat | (error > 100 * least)))
            effects += moving * length * direction
            np.copyto(left, after, where=moving)
            least = np.minimum(least, error)
        return False

    def _factored(self) -> Callable[[FloatArray], FloatArray]:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        own = sparse.diags((1 + _RIDGE) * self._sizes + (self._sizes == 0))
        links = sparse.csr_array(self._links)
        matrix = own - links.T @ sparse.diags(self._shares) @ links
        matrix = matrix if self._shared is None else matrix + sparse.csr_array(self._shared)
        return splu(sparse.csc_matrix(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve


def _crossed(
    pairs: list[tuple[IntArray, IntArray]], weights: FloatArray | None, shape: tuple[int, int]
) -> Any:
    """The weight of each pair of levels, in a matrix that is sparse if most pairs cannot occur."""
    size = len(pairs[0][0])
    if (cells := shape[0] * shape[1]) <= 2 * size + 10_000:
        counts = sum(np.bincount(rows * shape[1] + columns, weights, cells) for rows, columns in pairs)
        return np.asarray(counts, np.float64).reshape(shape)
    from scipy.sparse import csr_array

    rows, columns = map(np.concatenate, zip(*pairs, strict=True))
    values = np.tile(np.ones(size) if weights is None else weights, len(pairs))
    return csr_array((values, (rows, columns)), shape=shape)


def _dots(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.einsum("ij,ij->j", first, second)


def _reciprocal(values: np.ndarray) -> FloatArray:
    return 1 / np.where(values > 0, values, np.inf)


def absorbed_count(effects: Sequence[IntArray], clusters: Sequence[IntArray] = ()) -> int:
    """Degrees of freedom that the effects use, the constant among them, as `reghdfe` counts.

    An effect nested in the clusters is free.
    """
    counted = [codes for codes in effects if not any(is_nested(codes, outer) for outer in clusters)]
    return dummy_count(counted) if counted else min(len(effects), 1)
