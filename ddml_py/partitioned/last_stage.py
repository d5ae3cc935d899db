"""A last stage from the sums of products of its few columns, by cluster or over all rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ddml_py.arrays import FloatArray
from ddml_py.linear.codes import sum_by
from ddml_py.linear.leverage import concentration, inverse_dof_of_shares, one_fewer
from ddml_py.linear.regression import regression
from ddml_py.linear.sandwich import Errors, Moments, Scores, Variance, errors, small_sample_factor
from ddml_py.models.base import Regression

_MOST_EXACT_CLUSTERS = 100_000
"""With more, leverages are taken term by term, which moves an error by about 1 over their number."""


@dataclass(frozen=True, eq=False)
class Products:
    """Of the outcome, the regressors, the instruments and a constant. A unit is a cluster or a row.

    A unit's influence is linear in the products of its columns, so their sums of products hold the variance.
    """

    rows: int
    total: FloatArray
    """The upper triangle of the cross-products, flattened."""
    clusters: np.ndarray | None
    units: FloatArray
    """That triangle by cluster. Without clusters, a few rows with the products of the rows' triangles."""
    heavy: FloatArray | None
    """By cluster, that triangle under squared weights. It shows which clusters hold the variance."""
    spread: FloatArray | None
    """With clusters, a few rows with the products of the rows' own such triangles."""

    @classmethod
    def of(cls, parts: Regression, weights: FloatArray, clusters: np.ndarray | None) -> "Products":
        extra = [] if parts.instruments is None else [parts.instruments]
        columns = np.column_stack([parts.outcome, parts.regressors, *extra, np.ones(len(weights))])
        first, second = np.triu_indices(columns.shape[1])
        units = columns[:, first] * columns[:, second] * weights[:, None]
        heavy = None if clusters is None else units * weights[:, None]
        return cls(len(weights), units.sum(axis=0), clusters, units, heavy, heavy).compressed()

    def __add__(self, other: "Products") -> "Products":
        def joined(name: str) -> Any:
            own = getattr(self, name)
            return None if own is None else np.concatenate([own, getattr(other, name)])

        by_unit = map(joined, ("clusters", "units", "heavy", "spread"))
        return Products(self.rows + other.rows, self.total + other.total, *by_unit).compressed()

    def compressed(self) -> "Products":
        if self.clusters is None or self.heavy is None or self.spread is None:
            return replace(self, units=_root(self.units.T @ self.units))
        clusters, codes = np.unique(self.clusters, return_inverse=True)
        return replace(
            self,
            clusters=clusters,
            units=sum_by(codes, self.units),
            heavy=sum_by(codes, self.heavy),
            spread=_root(self.spread.T @ self.spread),
        )

    def solved(
        self,
        outcome: int,
        regressors: list[int],
        instruments: list[int],
        variance: Variance,
        linear: bool,
        weighted: bool,
    ) -> tuple[FloatArray, Errors]:
        """The regression on these columns. It is `linear` unless it only stands for a ratio of means."""

        def fit(rows: FloatArray) -> Moments:
            return regression(rows[:, outcome], rows[:, regressors], rows[:, instruments], constant=False)

        whole = _root(_unfolded(self.total))
        moments, count = fit(whole), len(self.units)
        codes = () if self.clusters is None else (np.arange(count),)
        variance = replace(variance, clusters=codes)
        levers, residual = np.zeros((len(whole), len(regressors))), np.zeros(len(whole))
        levers[instruments] = np.linalg.lstsq(whole[:, instruments], moments.levers, rcond=None)[0]
        residual[outcome], residual[regressors] = 1, -moments.coef
        basis = _unfolded(np.eye(len(self.total)))
        if linear and variance.kind in ("cr2", "jackknife") and count <= _MOST_EXACT_CLUSTERS:
            # A cluster's leverages are the same in any rows that have its cross-products.
            rows = _root(_unfolded(self.units)).reshape(-1, len(whole))
            found = errors(fit(rows), replace(variance, clusters=(np.arange(count).repeat(len(whole)),)))
            inverse = found.inverse_dof
        else:
            scores = Scores(
                self.units @ np.einsum("uij,it,j->ut", basis, levers, residual),
                self.units @ np.einsum("uit,it->ut", basis[:, :, regressors], levers),
            )
            found = errors(scores, replace(variance, kind="hc0") if variance.kind == "robust" else variance)
            factor = small_sample_factor(self.rows, len(regressors) if linear else 1, variance)
            found = replace(found, vcov=found.vcov * factor)
            inverse = None if found.inverse_dof is None else one_fewer(concentration(np.abs(scores.leverage)))
        if inverse is not None and (weighted or not linear):
            # As in memory, heavy rows and large scores leave fewer clusters that count.
            along = levers if linear else residual[:, None]
            squares = np.einsum("uij,it,jt->ut", basis, along, along)
            sizes = self.heavy @ squares
            own = np.sum((self.spread @ squares) ** 2, axis=0) / sizes.sum(axis=0) ** 2
            inverse = np.maximum(inverse, inverse_dof_of_shares(sizes, own * (not linear)))
        return moments.coef, replace(found, inverse_dof=inverse)


def _unfolded(triangles: FloatArray) -> FloatArray:
    width = int(np.sqrt(2 * triangles.shape[-1]))
    places = np.zeros((width, width), np.int64)
    places[np.triu_indices(width)] = np.arange(triangles.shape[-1])
    return triangles[..., np.maximum(places, places.T)]


def _root(products: FloatArray) -> FloatArray:
    """As many rows as columns, with these cross-products."""
    scale = np.sqrt(np.diagonal(products, axis1=-2, axis2=-1))[..., None, :] + np.finfo(float).tiny ** 0.25
    values, vectors = np.linalg.eigh(products / scale / scale.swapaxes(-1, -2))
    return (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]).swapaxes(-1, -2) * scale
