"""Refusing a treatment that the controls fix, where the learners have found that out.

Its residual is then the learners' error, which the outcome's learners share, so the estimate is arbitrary.
A high R² alone does not show this, since a little real noise identifies an effect. So each search here must
reproduce the variable from a few controls, and far more closely than the learners do.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.data.checks import listing
from ddml_py.errors import DataError
from ddml_py.formula.block import Block
from ddml_py.linear.codes import crossed
from ddml_py.linear.least_squares import least_squares

SUSPECT = 0.3
"""The share of a variable's variance, left by the learners, below which it is searched."""
_NOISE = 0.25
"""If noise is less than this share of what the learners leave, their errors decide the estimate."""
_ROUNDING = 1e-6
"""A share of the variance that is too small to hold an effect, whether it is noise or not."""
_RIDGE = 1e-12
_ROWS, _RANKED_ROWS, _SURFACE_ROWS = 50_000, 2_000, 1_000
_CANDIDATES, _CURVED, _SURFACE_COLUMNS, _MOST_DEGREE = 8, 5, 220, 24
_FEW_VALUES, _BINS, _FEWEST_ROWS, _SHORTEST_RUN = 12, 16, 60, 15


@dataclass
class _Control:
    name: str
    values: FloatArray
    """A factor's are the numbers of its levels."""
    factor: bool

    @cached_property
    def codes(self) -> IntArray:
        return np.unique(self.values, return_inverse=True)[1]


@dataclass
class _Sample:
    values: FloatArray
    residuals: FloatArray
    folds: IntArray

    @cached_property
    def distinct(self) -> IntArray:
        """The first row with each value."""
        return np.sort(np.unique(self.values, return_index=True)[1])


def fixing_controls(values: FloatArray, residuals: FloatArray, folds: IntArray, block: Block) -> list[str]:
    """The controls that fix `values`, if any do. `residuals` are what the learners leave of them."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(residuals)))[:_ROWS]
    if len(rows) < _FEWEST_ROWS or not block.names:
        return []
    sample, top = _Sample(values[rows], residuals[rows], folds[rows]), rows[:_RANKED_ROWS]
    strengths = [
        _strength(each.codes, values[top]) for each in _controls(block, top, range(len(block.terms)))
    ]
    strongest = list(_controls(block, rows, np.argsort(strengths)[::-1][:_CANDIDATES].tolist()))
    discrete = [each for each in strongest if 3 * (each.codes.max() + 1) <= len(rows)]
    measures = [each for each in strongest if not each.factor]
    searches: list[tuple[Callable[[_Sample, Sequence[_Control]], bool], list[_Control]]]
    if len(sample.distinct) <= _FEW_VALUES:
        searches = [(_by_cutoffs, strongest), (_by_index, measures)]
    else:
        searches = [(_by_surface, measures[:_CURVED])]
    for search, controls in [(_by_cells, discrete), *searches]:
        for count in range(1, len(controls) + 1):
            if search(sample, needed := controls[:count]):
                for spare in needed[-2::-1]:
                    rest = [each for each in needed if each is not spare]
                    needed = rest if search(sample, rest) else needed
                return [each.name for each in needed]
    return []


def fixed_error(name: str, controls: Sequence[str], left: float) -> DataError:
    """`left` is the share of the variance that the learners leave."""
    return DataError(
        f"{name} is fixed by {listing(controls)}: the learners explain {1 - left:.1%} of it and the rest is "
        "their own error, so no variation is left to identify the effect. Take a row number or id from the "
        "controls, and put groups and periods among the fixed effects, as in y ~ d | x | region + year. "
        "For assignment by a cutoff, use rdd()."
    )


def is_linear_residual(values: FloatArray, residuals: FloatArray, controls: FloatArray) -> bool:
    """Whether least squares leaves the same. The effect then rests on additivity, as in any regression."""
    rows = ~np.isnan(residuals + controls.sum(axis=1))
    linear = least_squares(controls[rows], values[rows]).residuals
    return bool(np.corrcoef(linear, residuals[rows])[0, 1] ** 2 > 1 - _NOISE)


def _controls(block: Block, rows: IntArray, terms: Sequence[int]) -> Iterator[_Control]:
    for term in terms:
        own = np.flatnonzero(block.term_of == term)
        columns = np.nan_to_num(block.values[np.ix_(rows, own)])
        yield _Control(block.terms[term].name, columns @ np.arange(1.0, len(own) + 1), len(own) > 1)


def _strength(codes: IntArray, values: FloatArray) -> float:
    """How far the values' mean and spread move with the control. One factor of a product moves the spread."""
    bins = codes if 10 * codes.max() < len(codes) else codes * _BINS // (codes.max() + 1)
    counts, centred, strength = np.bincount(bins), values - values.mean(), 0.0
    for each in (centred, np.abs(centred) - np.abs(centred).mean()):
        strength += np.sum(np.bincount(bins, each) ** 2 / counts) / (each.var() or np.inf)
    return strength / len(counts) ** 0.5 - 2 * len(counts) ** 0.5


def _by_cells(sample: _Sample, controls: Sequence[_Control]) -> bool:
    """Whether rows with the same controls have the same value. A pair in one fold may be one cluster."""
    cells = reduce(crossed, (control.codes for control in controls))
    order = np.argsort(cells.astype(np.min_scalar_type(_ROWS)), kind="stable")  # Short integers sort faster.
    paired = (np.diff(cells[order]) == 0) & (np.diff(sample.folds[order]) != 0)
    first, second, squares = order[:-1][paired], order[1:][paired], sample.residuals**2
    has_partner = np.append(paired, False) | np.append(False, paired)
    if len(first) < _FEWEST_ROWS or squares[order[has_partner]].sum() < squares.sum() / 2:
        return False
    noise = np.sum((sample.values[first] - sample.values[second]) ** 2)
    return bool(noise <= _NOISE * np.sum(squares[first] + squares[second]))


def _by_cutoffs(sample: _Sample, controls: Sequence[_Control]) -> bool:
    """Whether taking off, again and again, the rows beyond a cutoff that share one value leaves no others."""
    left = np.arange(len(sample.values))
    ends = [sign * control.values for control in controls for sign in (1, -1)]
    for _ in range(2 * _FEW_VALUES):
        values = sample.values[left]
        if values.min() == values.max():
            return True
        runs = [own < own[values != values[own.argmin()]].min() for own in (end[left] for end in ends)]
        if (longest := max(runs, key=np.count_nonzero)).sum() < _SHORTEST_RUN:
            break
        left = left[~longest]
    return False


def _by_index(sample: _Sample, controls: Sequence[_Control]) -> bool:
    """Whether a weighted sum of the controls separates the two values."""
    from scipy.optimize import linprog

    signs = np.where(sample.values == sample.values.max(), 1.0, -1.0)
    enough = min(np.sum(signs > 0), np.sum(signs < 0)) >= _SHORTEST_RUN * len(controls)
    if len(controls) < 2 or len(sample.distinct) > 2 or not enough:
        return False
    sides = signs[:, None] * np.column_stack([np.ones(len(signs)), *(_scaled(c.values) for c in controls)])
    hardest = sides[np.argsort(-np.abs(sample.residuals))[:_SURFACE_ROWS]]
    return all(
        linprog(np.zeros(sides.shape[1]), -part, -np.ones(len(part)), bounds=(None, None)).success
        for part in (hardest[:_FEWEST_ROWS], np.vstack([hardest, sides[:_SURFACE_ROWS]]))
    )


def _by_surface(sample: _Sample, controls: Sequence[_Control]) -> bool:
    """Whether a polynomial fits. Each value counts once, since the rows of a cluster may share theirs."""
    rows = sample.distinct[:_SURFACE_ROWS]
    if len(rows) < _FEWEST_ROWS:
        return False
    powers = _powers(len(controls), min(_SURFACE_COLUMNS, len(rows) // 4))
    terms, values = np.ones((len(powers), len(rows))), sample.values[rows] - sample.values[rows].mean()
    for control, own in zip(controls, powers.T, strict=True):
        # Polynomials that are orthogonal in these rows stay apart where powers would be collinear.
        terms *= np.linalg.qr(chebvander(_scaled(control.values[rows]), own.max()))[0].T[own]
    products = terms @ terms.T
    np.fill_diagonal(products, products.diagonal() * (1 + _RIDGE) + np.finfo(float).tiny)
    residuals = values - np.linalg.solve(products, terms @ values) @ terms
    noise = residuals @ residuals / (len(rows) - len(powers))
    return bool(noise <= max(_NOISE * np.mean(sample.residuals[rows] ** 2), _ROUNDING * sample.values.var()))


@cache
def _powers(count: int, most: int) -> IntArray:
    """The powers of `count` controls in each term of the largest polynomial with up to `most` terms."""
    degree = max(each for each in range(1, _MOST_DEGREE + 1) if comb(each + count, count) <= most)
    picks = combinations_with_replacement(range(count + 1), degree)
    return np.array([np.bincount(each, minlength=count + 1)[1:] for each in picks])


def _scaled(values: FloatArray) -> FloatArray:
    return 2 * (values - values.min()) / (np.ptp(values) or 1) - 1
