"""The variance of an estimate that is linear in the outcome. Every estimator passes through here."""

from dataclasses import dataclass, replace

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.errors import DataError, OptionError, check_choice
from ddml_py.linear.codes import crossed, level_count, sum_by
from ddml_py.linear.leverage import concentration, corrected, one_fewer, scattered_inverse_dof

VCE_KINDS = ("robust", "ols", "hc0", "hc2", "hc3", "jackknife", "cr2")
WITHOUT_CLUSTERS = ("ols", "hc2", "hc3")
_LEVERAGE_POWERS = {"hc2": 0.5, "cr2": 0.5, "hc3": 1.0, "jackknife": 1.0}
_JACKKNIFE_CELLS = 2**22
NEGATIVE_VARIANCE = (
    "A two-way variance is negative. Unlike in the original, the larger of its one-way variances stands in."
)


@dataclass(frozen=True)
class Moments:
    """An estimate and the parts of its variance. Each row carries the root of its weight.

    `levers` is H(X'H)^-1: how far each row's outcome moves each coefficient. It and `regressors` may be in
    coordinates that keep more digits, such as centred ones; `basis` then maps those to `coef`'s.
    """

    coef: FloatArray
    regressors: FloatArray
    levers: FloatArray
    residuals: FloatArray
    basis: FloatArray
    constant: bool = False
    """Whether the last regressor is the constant, and the others are centred."""

    def influence(self) -> FloatArray:
        """Each row's share of the estimation error."""
        return (self.basis @ (self.levers.T * self.residuals)).T

    def shifts(self, kind: str, codes: IntArray | None) -> FloatArray:
        """How far each row, or each cluster, moves the estimate."""
        residuals = self.residuals
        if kind in _LEVERAGE_POWERS and codes is None:
            residuals = _inflated(residuals, np.einsum("ij,ij->i", self.regressors, self.levers), kind)
        shifts = self.levers * residuals[:, None]
        if codes is None:
            return shifts
        return (
            _left_out_shifts(self, codes, sum_by(codes, shifts))
            if kind == "jackknife"
            else sum_by(codes, shifts)
        )


@dataclass(frozen=True)
class Scores:
    """Estimates that each solve an equation of their own."""

    influence: FloatArray
    leverage: FloatArray
    """Each row's share of the slope of each equation, or of all."""

    def shifts(self, kind: str, codes: IntArray | None) -> FloatArray:
        shifts, leverage = self.influence, self.leverage
        if codes is not None:
            present = np.bincount(codes) > 0
            shifts, leverage = sum_by(codes, shifts)[present], sum_by(codes, leverage)[present]
        return _inflated(shifts, leverage, kind) if kind in _LEVERAGE_POWERS else shifts


@dataclass(frozen=True)
class Variance:
    """A kind of variance, with its small-sample factors."""

    kind: str = "robust"
    clusters: tuple[IntArray, ...] = ()
    """Codes from 0, for one or two variables."""
    absorbed: int = 0
    """Degrees of freedom used by columns that are not among the regressors."""
    row_factor: bool = True
    """Divide by n - k and not by n; with clusters, multiply by (n - 1) / (n - k)."""
    cluster_factor: bool = True
    """Multiply by G / (G - 1), with the smaller G of two."""
    effects: tuple[IntArray, ...] = ()
    """The absorbed effects. This and the rest serve "cr2", which needs all that was fitted."""
    partialled: FloatArray | None = None
    """Columns that were taken out beforehand, times the roots of the weights."""
    weights: FloatArray | None = None
    even: bool = True
    """Whether the rows' errors have like variances. Scores that divide by propensities do not."""

    def __post_init__(self) -> None:
        check_choice("vce", self.kind, VCE_KINDS)
        if len(self.clusters) > 2:
            raise OptionError(f"cluster takes one or two variables, not {len(self.clusters)}.")
        if self.clusters and self.kind in WITHOUT_CLUSTERS:
            raise OptionError(
                f"vce={self.kind!r} ignores clusters. With them, use 'cr2', 'robust', 'hc0' or 'jackknife'."
            )

    @property
    def cluster_counts(self) -> tuple[int, ...]:
        return tuple(level_count(codes) for codes in self.clusters)


@dataclass(frozen=True)
class Errors:
    vcov: FloatArray
    inverse_dof: FloatArray | None = None
    """Under "cr2": 1 over each term's degrees of freedom, on the diagonal.

    The other entries say how far two terms rest on the same clusters, which combinations of them need.
    """
    notes: tuple[str, ...] = ()

    def spread_over(self, kept: np.ndarray) -> "Errors":
        """With zeros for the terms that are not `kept`."""

        def padded(matrix: FloatArray) -> FloatArray:
            whole = np.zeros((len(kept), len(kept)))
            whole[np.ix_(kept, kept)] = matrix
            return whole

        inverse = None if self.inverse_dof is None else padded(self.inverse_dof)
        return replace(self, vcov=padded(self.vcov), inverse_dof=inverse)


def covariance(moments: Moments | Scores, variance: Variance) -> FloatArray:
    return errors(moments, variance).vcov


def errors(moments: Moments | Scores, variance: Variance) -> Errors:
    if min(variance.cluster_counts, default=2) < 2:
        raise DataError("Clustered errors need at least 2 clusters, and there is only 1.")
    if isinstance(moments, Scores):
        factor, basis = (
            small_sample_factor(len(moments.influence), 1, variance),
            np.eye(moments.influence.shape[1]),
        )
    else:
        factor, basis = (
            small_sample_factor(len(moments.residuals), moments.regressors.shape[1], variance),
            moments.basis,
        )
    ways: list[IntArray | None] = [*variance.clusters] or [None]
    if len(ways) == 2:
        ways.append(crossed(*variance.clusters))
    inverse, scale = None, np.ones(len(basis))
    notes: tuple[str, ...] = ()
    if variance.kind == "cr2":
        spreads, inverses, seen = zip(*(_corrected(moments, variance, codes) for codes in ways), strict=True)
        inverse, scale = np.max(inverses, axis=0), np.min(seen, axis=0) ** -0.5
    else:
        spreads = tuple(_spread(moments, variance.kind, codes) for codes in ways)
    spread = spreads[0]
    if len(spreads) == 3:
        constant = isinstance(moments, Moments) and moments.constant
        spread, negative = _two_way(spreads[0], spreads[1], spreads[2], constant, variance.kind == "cr2")
        notes = (NEGATIVE_VARIANCE,) if negative and variance.kind != "cr2" else ()
    return Errors(factor * basis @ spread @ basis.T * np.outer(scale, scale), inverse, notes)


def _corrected(
    moments: Moments | Scores, variance: Variance, codes: IntArray | None
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The spread, the terms' inverse degrees of freedom, and the share of their variances that it shows."""
    rows = len(moments.influence if isinstance(moments, Scores) else moments.residuals)
    codes = np.arange(rows) if codes is None else codes
    if isinstance(moments, Scores):
        by_slope = one_fewer(concentration(sum_by(codes, np.abs(moments.leverage))))
        inverse = np.maximum(by_slope, scattered_inverse_dof(moments.influence, codes))
        return _spread(moments, "cr2", codes), inverse, np.ones(len(inverse))
    fitted = moments.levers[:, :-1] if moments.constant and variance.effects else moments.levers
    if variance.partialled is not None:
        fitted = np.hstack([fitted, variance.partialled])
    found = corrected(
        moments.levers, moments.residuals, moments.basis, fitted, codes, variance.effects, variance.weights
    )
    inverse = found.inverse_dof
    if not variance.even:
        inverse = np.maximum(inverse, scattered_inverse_dof(moments.influence(), codes))
    return found.shifts.T @ found.shifts, inverse, found.seen


def small_sample_factor(rows: int, columns: int, variance: Variance) -> float:
    free = rows - columns - variance.absorbed
    if free < 1:
        raise DataError(f"{rows} rows leave no degrees of freedom for {rows - free} coefficients.")
    if variance.kind not in ("ols", "robust"):
        return 1.0
    if not variance.clusters:
        return rows / free if variance.row_factor else 1.0
    fewest = min(variance.cluster_counts)
    by_rows = (rows - 1) / free if variance.row_factor else 1.0
    return by_rows * (fewest / (fewest - 1) if variance.cluster_factor else 1.0)


def _spread(moments: Moments | Scores, kind: str, codes: IntArray | None) -> FloatArray:
    if kind == "ols" and isinstance(moments, Moments):
        return moments.levers.T @ moments.levers * np.mean(moments.residuals**2)
    shifts = moments.shifts(kind, codes)
    return shifts.T @ shifts * (len(shifts) - 1) / len(shifts) if kind == "jackknife" else shifts.T @ shifts


def _inflated(values: FloatArray, leverage: FloatArray, kind: str) -> FloatArray:
    free = 1 - leverage
    # A row that is fitted perfectly has no residual to inflate.
    return values / np.where(free > 1e-10, free, np.inf) ** _LEVERAGE_POWERS[kind]


def _left_out_shifts(moments: Moments, codes: IntArray, scores: FloatArray) -> FloatArray:
    """How far the estimate moves when each cluster is left out."""
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    members = np.split(order, starts[1:])
    size = scores.shape[1]
    scale = np.linalg.norm(moments.regressors, axis=0)
    step = max(1, _JACKKNIFE_CELLS // size**2)
    shifts = []
    for start in range(0, len(members), step):
        shares = [moments.levers[rows].T @ moments.regressors[rows] for rows in members[start : start + step]]
        # A pseudo-inverse, since a cluster may hold all the rows of a dummy.
        inverses = np.linalg.pinv((np.eye(size) - np.array(shares)) * scale[:, None] / scale, 1e-10)
        shifts.append(np.einsum("gij,gj->gi", inverses, scores[present[start : start + step]] * scale))
    return np.concatenate(shifts) / scale


def _two_way(
    first: FloatArray, second: FloatArray, both: FloatArray, constant: bool, at_least_one_way: bool
) -> tuple[FloatArray, bool]:
    """Cameron, Gelbach and Miller's sum, made a valid covariance, and whether a slope's was negative.

    The larger one-way variance replaces a negative one, or (MacKinnon, Nielsen and Webb) any smaller one.
    Each slope's variance depends on no other term's, and so not on the regressors' origin.
    """
    spread, larger = first + second - both, np.maximum(first.diagonal(), second.diagonal())
    negative = spread.diagonal() <= 1e-10 * larger
    variances = np.where(
        negative | at_least_one_way, np.maximum(spread.diagonal(), larger), spread.diagonal()
    )
    np.fill_diagonal(spread, variances)
    slopes = slice(len(spread) - constant)
    if not is_valid(spread[slopes, slopes]):
        scale = np.sqrt(variances / np.maximum((first + second).diagonal(), np.finfo(float).tiny))
        spread = (first + second) * np.outer(scale, scale)
    elif not is_valid(spread):
        spread[-1, :-1] = spread[:-1, -1] = 0
    return spread, bool((negative & (larger > 0))[slopes].any())


def is_valid(vcov: FloatArray) -> bool:
    """Whether no combination of the terms has a negative variance."""
    scale = np.sqrt(vcov.diagonal()) + np.finfo(float).tiny ** 0.25
    return bool(np.linalg.eigvalsh(vcov / np.outer(scale, scale)).min(initial=0) > -1e-10)
