"""The matrix that learners get under fixed effects."""

from collections.abc import Iterator, Sequence

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.linear.absorb import Absorber
from ddml_py.linear.codes import outer_codes

_LITTLE_WITHIN = 0.25
_ROUNDING = 1e-14
_VALUES_AT_ONCE = 2**16


def with_explained(
    values: FloatArray,
    effects: Sequence[IntArray],
    weights: FloatArray | None,
    swept: bool,
    room: FloatArray | None = None,
) -> tuple[FloatArray, bool]:
    """The controls in levels, beside the part of each that the fixed effects explain.

    A coordinate sweep stalls where those two are nearly equal, so a `swept` learner gets their difference
    in place of such a level. The columns span the same space. Also says whether there is such a level.
    `room` is a matrix of twice the width that starts with `values`, which then need no copy.
    """
    (size, count), stalls = values.shape, False
    absorber, width = Absorber(effects, weights), count
    # Columns that are never written take no memory.
    both = np.empty((size, 2 * count), order="F") if room is None else room
    members = outer_codes(effects[0], np.arange(size))
    for batch in _spans(0, count, absorber.columns_at_once):
        # The columns that are yet to be filled serve as scratch space.
        absorbed = absorber(values[:, batch], out=both[:, width : width + batch.stop - batch.start])
        for part in _spans(batch.start, batch.stop, max(_VALUES_AT_ONCE // size, 1)):
            levels, within = values[:, part], absorbed[:, part.start - batch.start : part.stop - batch.start]
            explained, spread, within_spread = levels - within, levels.std(axis=0), within.std(axis=0)
            varying = (within_spread > 1e-8 * spread) & (explained.std(axis=0) > 1e-8 * spread)
            if len(effects) == 1:
                explained = _exact_means(explained, effects[0], members, np.abs(levels).max(axis=0))
            little = varying & (within_spread < _LITTLE_WITHIN * spread)
            stalls |= bool(little.any())
            if swept and stalls and both is room:  # Others still read the levels there.
                both = np.empty_like(room)
                both[:, :width] = room[:, :width]
            if both is not room:
                both[:, part] = np.where(swept & little, within, levels)
            both[:, width : width + varying.sum()] = explained[:, varying]
            width += varying.sum()
    return both[:, :width], stalls


def _spans(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(at, min(at + step, stop)) for at in range(start, stop, step))


def _exact_means(means: FloatArray, codes: IntArray, members: IntArray, sizes: FloatArray) -> FloatArray:
    """Means that differ only by rounding become equal. A fit on those groups would learn the rounding."""
    by_group = means[members]
    for column, size in zip(by_group.T, sizes, strict=True):
        ordered = np.sort(column)
        distinct = ordered[np.diff(ordered, prepend=-np.inf) > _ROUNDING * size]
        column[:] = distinct[np.searchsorted(distinct, column, side="right") - 1]
    return by_group[codes]
