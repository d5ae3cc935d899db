"""Taking fixed effects out of columns, without ever making dummies."""

from collections.abc import Sequence

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.errors import DataError
from ddml_py.linear.sandwich import crossed

TOLERANCE = 1e-12  # In standard deviations. pyfixest's default leaves errors of 2e-6.


def absorb(values: FloatArray, effects: Sequence[IntArray], weights: FloatArray | None = None) -> FloatArray:
    """What is left of finite `values`, a vector or columns, once the effects (codes from 0) are fitted."""
    if not effects or not values.size:
        return values
    from pyfixest.core import demean

    columns = values.reshape(len(values), -1)
    centred = columns - columns.mean(axis=0)
    scale = centred.std(axis=0)
    scale[scale == 0] = 1
    centred /= scale
    codes = np.column_stack(effects).astype(np.uint64)
    left, converged = demean(centred, codes, np.ones(len(values)) if weights is None else weights, TOLERANCE)
    if not converged:
        raise DataError("The fixed effects could not be absorbed: their groups are too weakly connected.")
    return np.multiply(left, scale, order="F").reshape(values.shape)


def absorbed_count(effects: Sequence[IntArray], clusters: Sequence[IntArray] = ()) -> int:
    """Degrees of freedom that the effects use, the constant among them, as `reghdfe` counts.

    An effect nested in the clusters is free.
    """
    counted = [codes for codes in effects if not any(is_nested(codes, outer) for outer in clusters)]
    if not counted:
        return min(len(effects), 1)
    redundant = _connected_sets(*counted[:2]) + len(counted) - 2 if len(counted) > 1 else 0
    return sum(_level_count(codes) for codes in counted) - redundant


def is_nested(inner: IntArray, outer: IntArray) -> bool:
    return _level_count(crossed(inner, outer)) == _level_count(inner)


def _level_count(codes: IntArray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _connected_sets(first: IntArray, second: IntArray) -> int:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    shifted = second + first.max() + 1
    size = int(shifted.max()) + 1
    links = coo_array((np.ones(first.size), (first, shifted)), shape=(size, size))
    return int(np.unique(connected_components(links, directed=False)[1][first]).size)
