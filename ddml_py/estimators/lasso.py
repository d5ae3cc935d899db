"""Stata's `rlasso`, and what it shares with `lasso2` and `cvlasso`: sorting the columns, and the result."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray
from ddml_py.data.checks import listing
from ddml_py.errors import DataError, OptionError, check_choice
from ddml_py.estimators.columns import Named
from ddml_py.estimators.equation import cautioned
from ddml_py.estimators.inputs import Inputs
from ddml_py.lasso.loadings import Noise, ratio, sup_score, sup_score_bound, sup_score_pvalue
from ddml_py.lasso.problem import Candidates
from ddml_py.lasso.rigorous import MAX_SIMULATIONS, RigorousOptions, Selection, refit, rigorous_lasso
from ddml_py.lasso.serial import KERNELS, lags
from ddml_py.lasso.solver import Shape, replayed
from ddml_py.linear.partialling import Partialling
from ddml_py.options import check_count, check_number
from ddml_py.results.estimates import CONSTANT
from ddml_py.results.lasso import LassoResult, SupScore

NOTHING_SELECTED = "Nothing is selected."


@dataclass(frozen=True)
class RlassoOptions(RigorousOptions):
    noconstant: bool = False
    ols: bool = False
    supscore: bool = False
    testonly: bool = False
    ssgamma: float = 0.05
    ssnumsim: int = 500
    bw: int | None = None
    kernel: str = "bartlett"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("ssgamma", self.ssgamma, 0, 1, strict=True)
        check_count("ssnumsim", self.ssnumsim, 0, MAX_SIMULATIONS)
        check_choice("kernel", self.kernel, KERNELS)
        if self.bw is not None:
            check_count("bw", self.bw, 1)


class Prepared:
    """The candidates and the outcome, less the constant, the effects and the columns in `removed`."""

    def __init__(self, inputs: Inputs, columns: Named, removed: Named, constant: bool) -> None:
        self.inputs, self.columns, self.removed = inputs, columns, removed
        self.partialling: Partialling = inputs.partialling(removed, constant)
        left = self.partialling(columns.values)
        self.candidates = Candidates(left.values, left.squares)
        self.target = self.partialling.vector(inputs.outcome)
        if not columns.names:
            raise DataError(f"{inputs.call.command} has no column to select from. Name some in the formula.")
        if not self.target.any():
            raise DataError(f"The unpenalized columns explain {inputs.outcome_name} fully. Leave some out.")

    @property
    def has_constant(self) -> bool:
        """Stata reports none beside fixed effects."""
        return self.partialling.constant and not self.partialling.effects

    @property
    def terms(self) -> tuple[str, ...]:
        return self.columns.names + self.removed.names + (CONSTANT,) * self.has_constant

    def completed(self, coefficients: FloatArray) -> FloatArray:
        """Rows of coefficients, with those of all other `terms` added."""
        used = np.abs(coefficients).sum(axis=0) > 0
        of_outcome, of_columns = (
            np.vstack(self.partialling.recover(values))[: len(self.removed) + self.has_constant].T
            for values in (self.inputs.outcome[:, None], self.columns.take(used).values)
        )
        return np.hstack([coefficients, of_outcome - coefficients[:, used] @ of_columns])

    def _fitted(self, full: FloatArray) -> FloatArray:
        on_columns, on_removed, constant = np.split(full, np.cumsum([len(self.columns), len(self.removed)]))
        used = on_columns != 0
        return (
            self.columns.take(used).values @ on_columns[used]
            + self.removed.values @ on_removed
            + constant.sum()
        )

    def result(
        self, selection: Selection, penalised: BoolArray, title: str, notes: tuple[str, ...], **fields: Any
    ) -> LassoResult:
        """`fields` go to the result. Columns that were removed but not named in `partial` are unpenalised."""
        inputs, nobs = self.inputs, len(self.target)
        full = self.completed(np.array([selection.coefficients, selection.ols]))
        chosen = (selection.coefficients != 0) & penalised
        shown = np.append(chosen | ~penalised, np.ones(full.shape[1] - len(chosen), np.bool_))
        partialled, selected = inputs.names("partial"), self.columns.names_at(chosen)
        free = self.columns.names_at(~penalised) + self.removed.without(partialled).names
        # Unpenalised columns keep their places in the list.
        listed = (inputs.columns("treatments").names, inputs.names("controls"), free)
        names = [name for name in dict.fromkeys(sum(listed, ())) if name not in set(partialled)]
        places = {name: place for place, name in enumerate(names)}
        terms = self.terms
        order = sorted(np.flatnonzero(shown), key=lambda j: places.get(terms[j], len(places)))
        notes += idle_notes(self.columns.names_at(self.candidates.squares == 0))
        rss = [float(residuals @ residuals) for residuals in (selection.residuals, selection.ols_residuals)]
        scalars: dict[str, float] = {
            "N": nobs,
            "p": int(penalised.sum()),
            "s": len(selected),
            "s0": len(order),
        }
        scalars |= {"rmse": math.sqrt(rss[0] / nobs), "rmseOLS": math.sqrt(rss[1] / nobs)}
        scalars |= {"r2": 1 - rss[0] / self._total()} | fields.pop("scalars")
        return LassoResult(
            call=inputs.call,
            estimates=inputs.estimates(
                [terms[j] for j in order], full[0, order], notes=notes, method=title, vce=""
            ),
            ols=full[1, order],
            candidates=tuple(names),
            selected=selected,
            index=inputs.design.sample.index,
            fitted=self._fitted(full[0]),
            fitted_ols=self._fitted(full[1]),
            unpenalized=free,
            partialled=partialled,
            scalars=scalars | group_counts(inputs),
            **fields,
        )

    def _total(self) -> float:
        """Stata's R-squared is of the outcome less the partialled-out columns."""
        partial = self.inputs.columns("partial")
        if len(partial) == len(self.removed):
            return float(self.target @ self.target)
        partialling = self.inputs.partialling(partial, self.partialling.constant)
        return float(partialling(self.inputs.outcome[:, None]).squares[0])


def idle_notes(names: tuple[str, ...]) -> tuple[str, ...]:
    return (f"Omitted, since they have no variation left: {listing(names)}.",) if names else ()


def group_counts(inputs: Inputs) -> dict[str, float]:
    groups = {"N_clust": inputs.design.groups.get("cluster", ()), "N_g": inputs.design.groups["effects"][:1]}
    return {name: min(group.count for group in found) for name, found in groups.items() if found}


def penalty_departures(options: RigorousOptions) -> tuple[str, ...]:
    if options.lambda0 is None or options.maxpsiiter < 2:
        return ()
    return ("Unlike Stata, which replaces it after the first fit, every fit uses the lambda0 given.",)


def fit_rlasso(inputs: Inputs, options: RlassoOptions) -> LassoResult:
    free = inputs.columns("treatments").including(inputs.columns("pnotpen"))
    removed = free.without(inputs.names("partial")) + inputs.columns("partial")
    data = Prepared(
        inputs, inputs.columns("controls").without(removed.names), removed, not options.noconstant
    )
    noise, penalised = _noise(inputs, options), np.ones(len(data.columns), np.bool_)
    title, departures = "Sqrt-lasso" if options.sqrt else "Lasso", penalty_departures(options)
    fields: dict[str, Any] = {"lambda_": math.nan, "scalars": {}}
    notes: tuple[str, ...] = ()
    if options.testonly:
        selection = refit(data.candidates.problem(data.target), np.zeros(len(penalised)), True)
    else:
        fit = rigorous_lasso(data.candidates, data.target, options, noise, lambda: inputs.stream)
        shape = Shape(fit.loadings, fit.loadings, 1.0, options.sqrt)
        printed = replayed(fit.problem, shape, fit.lambda_, options, fit.selection.coefficients)
        selection = replace(fit.selection, coefficients=printed)
        deviation = 1.0 if options.sqrt else fit.problem.spread.target
        notes = (NOTHING_SELECTED,) * (not selection.selected.size)
        notes += () if selection.converged else cautioned(options.caution)
        scalars = {"lambda0": fit.lambda0, "slambda": fit.lambda_ / deviation, "npsiiter": fit.rounds}
        scalars |= {"gamma": fit.gamma, "c": options.c, "c0": options.c0 or options.c}
        spread = fit.problem.spread.columns
        fields = {"lambda_": fit.lambda_, "scalars": scalars, "standardized": ratio(fit.loadings, spread)}
        fields["loadings"] = fit.loadings
    if options.supscore or options.testonly:
        fields["supscore"] = _sup_score(data, options, noise)
        departures += ("Unlike Stata's, the sup-score test takes its level from ssgamma.",) * options.sqrt
    result = data.result(
        selection,
        penalised,
        title,
        notes + departures,
        posts_ols=options.ols,
        departures=departures,
        **fields,
    )
    return _with_free_loadings(result, data.columns.names)


def _with_free_loadings(result: LassoResult, penalised: tuple[str, ...]) -> LassoResult:
    """Give the unpenalised candidates their loading of 0."""

    def widened(values: FloatArray | None) -> FloatArray | None:
        known = {} if values is None else dict(zip(penalised, values, strict=True))
        return np.array([known.get(name, 0.0) for name in result.candidates]) if known else None

    return replace(result, loadings=widened(result.loadings), standardized=widened(result.standardized))


def _noise(inputs: Inputs, options: RlassoOptions) -> Noise:
    noise = options.noise(inputs.codes("cluster"))
    if options.bw is None:
        if {"kernel", "time"} & {*inputs.call.options, *inputs.call.lists}:
            raise OptionError("kernel and time belong to loadings for serial correlation. Give bw too.")
        return noise
    if noise.clusters or not options.robust or options.xdependent or options.supscore or options.testonly:
        raise OptionError("bw needs robust=True, and goes with neither cluster, xdependent nor supscore.")
    panel = inputs.codes("effects")[:1] or (np.zeros(len(inputs.outcome), np.int64),)
    return replace(noise, lags=lags(panel[0], periods(inputs), options.bw, options.kernel))


def periods(inputs: Inputs) -> FloatArray:
    """The values of the `time` variable, or else the row numbers from 1."""
    if (group := inputs.group("time")) is None:
        return inputs.design.sample.rows.astype(np.float64) + 1
    if group.levels.dtype.kind not in "iuf" or group.levels.ndim > 1 or np.any(group.levels % 1):
        raise DataError(f"{group.name} must count periods in whole numbers.")
    return group.levels[group.codes].astype(np.float64)


def _sup_score(data: Prepared, options: RlassoOptions, noise: Noise) -> SupScore:
    test, draws = (data.candidates, data.target, noise), options.ssnumsim
    bound = sup_score_bound(max(data.candidates.count - options.pminus, 1), options.ssgamma, options.c)
    pvalue = sup_score_pvalue(*test, draws, data.inputs.stream) if draws else math.nan
    return SupScore(sup_score(*test), bound, options.ssgamma, pvalue)
