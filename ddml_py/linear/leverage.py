"""Bell and McCaffrey's (2002) correction of clustered errors for leverage, and its degrees of freedom.

With H the projection on all that was fitted, a cluster's residuals are scaled by (I - H_gg)^(-1/2). H is
never formed: regressors enter by an orthonormal basis, and an absorbed effect by its cells' shares of levels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.linear.codes import crossed, dummy_count, is_nested, level_count, outer_codes, sum_by

_EXACT_FIT = 1e-9
_NEARLY_EXACT_FIT = 0.02
"""Beside absorbed effects the leverages are approximate, so an exact fit shows only roughly."""
_SERIES_BELOW = 0.02
_SERIES = (1 / 2, 3 / 8, 5 / 16, 35 / 128, 63 / 256)
_NEARLY_NORMAL = 1000
"""Above these degrees of freedom, a rough count moves no interval by more than 0.2%."""
_MOST_PRODUCTS = 2e8
_ALWAYS_EXACT = 4
_WIDEST_LEVEL = 64
"""A level that spreads over more clusters ties each pair of them too loosely to matter."""
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Corrected:
    shifts: FloatArray
    """How far each cluster moves each coefficient, in the levers' coordinates."""
    inverse_dof: FloatArray
    """As in `Errors`, for the terms."""
    seen: FloatArray
    """The share of each term's variance that residuals can show: none where a cluster is fitted exactly."""


@dataclass(frozen=True)
class _Effect:
    """An absorbed effect whose levels cross the clusters. A cell is one level in one cluster."""

    cells: IntArray
    unit: FloatArray
    """Each row's entry in the unit vector of its cell."""
    leverage: FloatArray
    levels: IntArray
    clusters: IntArray

    @property
    def stretch(self) -> FloatArray:
        free = 1 - self.leverage
        return np.where(free > _EXACT_FIT, free, np.inf) ** -0.5

    def stretched(self, values: FloatArray) -> FloatArray:
        along = sum_by(self.cells, values * self.unit[:, None]) * (self.stretch - 1)[:, None]
        return values + along[self.cells] * self.unit[:, None]

    def ties(self, lever: FloatArray, shares: FloatArray) -> float:
        """What the effect adds to the squared covariances of clusters. `shares` are the regressors'."""
        from scipy.sparse import csr_array

        narrow = np.bincount(self.levels)[self.levels] <= _WIDEST_LEVEL
        if not narrow.any():
            return 0.0
        values = np.bincount(self.cells, lever * self.unit) * self.stretch * np.sqrt(self.leverage)
        own = csr_array((values * narrow, (self.clusters, self.levels)))
        own.eliminate_zeros()
        products = own @ own.T
        within = products.diagonal()
        between = products.data @ products.data - within @ within
        return float(between + 2 * (np.sum((own.T @ shares) ** 2) - within @ np.sum(shares**2, axis=1)))


def corrected(
    levers: FloatArray,
    residuals: FloatArray,
    basis: FloatArray,
    fitted: FloatArray,
    codes: IntArray,
    effects: Sequence[IntArray],
    weights: FloatArray | None,
) -> Corrected:
    """`fitted` spans what was fitted beside the `effects`. All rows carry the roots of their `weights`."""
    codes = crossed(codes, np.zeros(1, np.int64))
    span, crossing = _orthonormal(fitted), _crossing(effects, codes, weights)
    residuals = residuals[:, None]
    for effect in crossing:
        span, residuals = effect.stretched(span) if span.size else span, effect.stretched(residuals)
    of_terms = levers @ basis.T
    sizes = sum_by(codes, of_terms**2)
    rough = concentration(sizes)
    count = max(_ALWAYS_EXACT, int(_MOST_PRODUCTS / (span.size + span.shape[1] ** 2 * len(sizes) + 1)))
    exact = np.flatnonzero(rough.diagonal() > 1 / _NEARLY_NORMAL)[:count]

    shifts, unseen = np.empty((len(sizes), levers.shape[1])), np.zeros_like(sizes)
    shares = np.empty((len(sizes), len(exact), span.shape[1]))
    adjusted = np.empty((len(codes), len(exact)))
    for clusters, rows, real in _batches(codes, levers.shape[1] + span.shape[1]):
        own = span[rows] * real[:, :, None]
        scaled, lost = _inverse_root(
            own, levers[rows] * real[:, :, None], _NEARLY_EXACT_FIT if crossing else _EXACT_FIT
        )
        shifts[clusters] = (_turned(residuals[rows]) @ scaled)[:, 0]
        if lost is not None:
            unseen[clusters] = np.sum((lost @ basis.T) ** 2, axis=1)
        scaled = scaled @ basis[exact].T
        shares[clusters] = _turned(scaled) @ own
        if crossing:
            adjusted[rows[real]] = scaled[real]

    kept = np.maximum(sizes - unseen, 0)
    seen = kept.sum(axis=0) / np.maximum(sizes.sum(axis=0), np.finfo(float).tiny)
    inverse = one_fewer(concentration(kept))
    for at, term in enumerate(exact):
        if seen[term] > _EXACT_FIT:
            ties = _ties(shares[:, at]) + sum(e.ties(adjusted[:, at], shares[:, at]) for e in crossing)
            inverse[term, term] = (kept[:, term] @ kept[:, term] + max(ties, 0)) / kept[:, term].sum() ** 2
    if weights is not None:
        # Sampling weights do not make a row's error smaller, so heavy rows hold more of the variance.
        sizes = sum_by(codes, of_terms**2 * weights[:, None])
        inverse = np.maximum(inverse, np.where(seen > 0.99, one_fewer(concentration(sizes)), 0))
    return Corrected(shifts, inverse, np.where(seen > _EXACT_FIT, seen, 1))


def concentration(sizes: FloatArray) -> FloatArray:
    """For each pair of columns, the sum of the products of the clusters' shares: 1 / G if they are equal."""
    shares = sizes / np.maximum(sizes.sum(axis=0), np.finfo(float).tiny)
    return shares.T @ shares


def one_fewer(inverse: FloatArray) -> FloatArray:
    """1 / G as 1 / (G - 1), and at most 1."""
    return inverse / np.maximum(1 - inverse, inverse)


def scattered_inverse_dof(influence: FloatArray, codes: IntArray) -> FloatArray:
    """The inverse degrees of freedom where rows differ in variance, as scores over propensities do.

    The rows' own squares stand in for their variances. A square's square is three times too large on average.
    """
    squares = influence**2
    squares /= np.maximum(squares.sum(axis=0), np.finfo(float).tiny)
    return inverse_dof_of_shares(sum_by(codes, squares), np.sum(squares**2, axis=0))


def inverse_dof_of_shares(by_cluster: FloatArray, squared: FloatArray) -> FloatArray:
    """The same from the clusters' shares of the squares, and the sum of the rows' squared shares."""
    return one_fewer(concentration(by_cluster) - 2 / 3 * np.diag(squared))


def _ties(shares: FloatArray) -> float:
    """The sum of the squared inner products of different rows."""
    products = shares.T @ shares if len(shares) > shares.shape[1] else shares @ shares.T
    return float(np.sum(products**2) - np.sum(np.sum(shares**2, axis=1) ** 2))


def _orthonormal(columns: FloatArray) -> FloatArray:
    if not columns.size:
        return columns
    products = columns.T @ columns
    scale = np.sqrt(products.diagonal()) + np.finfo(float).tiny ** 0.25
    values, vectors = np.linalg.eigh(products / np.outer(scale, scale))
    if values[0] > 1e-5 * values[-1]:
        return columns @ (vectors / np.sqrt(values) / scale[:, None])
    left, values, _ = np.linalg.svd(columns / scale, full_matrices=False)
    return left[:, values > 1e-12 * values[0]]


def _crossing(effects: Sequence[IntArray], codes: IntArray, weights: FloatArray | None) -> list[_Effect]:
    """Effects within clusters cost nothing (Pustejovsky and Tipton 2018), nor do sums of another's levels.

    One effect's leverages are exact. Beside others they are scaled to add up to the levels that it adds.
    """
    finest: list[IntArray] = []
    for effect in sorted(effects, key=level_count, reverse=True):
        if not any(is_nested(finer, effect) for finer in finest):
            finest.append(effect)
    nested = [effect for effect in finest if is_nested(effect, codes)]
    spanning = [effect for effect in finest if not is_nested(effect, codes)]
    weights = np.ones(len(codes)) if weights is None else weights
    scale = 1.0
    if spanning and len(finest) > 1:
        counted = sum(_trace(effect, nested[:1], weights) for effect in spanning)
        scale = (dummy_count(nested[:1] + spanning) - dummy_count(nested[:1])) / counted
    found = []
    for effect in spanning:
        cells = crossed(codes, effect)
        sizes, levels = np.bincount(cells, weights), outer_codes(cells, effect)
        share = sizes / np.bincount(effect, weights)[levels]
        leverage = np.minimum(scale * share, np.maximum(share, 0.5))
        found.append(
            _Effect(cells, np.sqrt(weights / sizes[cells]), leverage, levels, outer_codes(cells, codes))
        )
    return found


def _trace(effect: IntArray, nested: list[IntArray], weights: FloatArray) -> float:
    """How many of the effect's levels are left once a nested effect is out, if they were unrelated."""
    if not nested:
        return level_count(effect)
    cells = crossed(nested[0], effect)
    left = 1 - np.bincount(cells, weights)[cells] / np.bincount(nested[0], weights)[nested[0]]
    return float(np.sum(weights / np.bincount(effect, weights)[effect] * left))


def _batches(codes: IntArray, width: int) -> Iterator[tuple[IntArray, IntArray, np.ndarray]]:
    """Clusters of like size, a line of row numbers for each, and which of those are not padding."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts, classes = np.cumsum(sizes) - sizes, np.ceil(np.log2(sizes)).astype(np.int64)
    for each in np.flatnonzero(np.bincount(classes)):
        alike = np.flatnonzero(classes == each)
        places = np.arange(sizes[alike].max())
        step = max(1, _CELLS_AT_ONCE // (len(places) * width))
        for clusters in np.split(alike, range(step, len(alike), step)):
            real = places < sizes[clusters, None]
            yield clusters, order[starts[clusters, None] + places * real], real


def _inverse_root(span: FloatArray, values: FloatArray, floor: float) -> tuple[FloatArray, FloatArray | None]:
    """(I - SS')^(-1/2) V for each S and V, and the coordinates of V where that matrix is singular."""
    tall = span.shape[1] > span.shape[2]
    products = _turned(span) @ span if tall else span @ _turned(span)
    along = _turned(span) @ values if tall else products @ values
    lost = None
    if np.trace(products, axis1=1, axis2=2).max() < _SERIES_BELOW:
        added = _SERIES[-1] * along
        for factor in _SERIES[-2::-1]:
            added = factor * along + products @ added
    else:
        leverage, vectors = np.linalg.eigh(products)
        along, singular = _turned(vectors) @ along, leverage > 1 - floor
        root, whole = np.sqrt(np.where(singular, 1, 1 - leverage)), np.where(singular, leverage, 1)
        added = vectors @ (np.where(singular, -1 / whole, 1 / (root * (1 + root)))[:, :, None] * along)
        if singular.any():
            lost = along * (singular / (np.sqrt(whole) if tall else whole))[:, :, None]
    return values + (span @ added if tall else added), lost


def _turned(matrices: FloatArray) -> FloatArray:
    return matrices.transpose(0, 2, 1)
