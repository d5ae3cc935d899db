"""The last stage of `pdslasso` and `ivlasso`: the three panels, and the instruments' strength."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.errors import DataError, warn
from ddml_py.estimators.columns import Named
from ddml_py.estimators.equation import (
    Equation,
    Regressors,
    first_stage_f,
    fit_equation,
    warn_of_few_clusters,
    weak_instrument_notes,
)
from ddml_py.estimators.inputs import Inputs
from ddml_py.estimators.selector import SelectionOptions
from ddml_py.linear.absorb import absorbed_count, is_nested
from ddml_py.linear.partialling import Partialling
from ddml_py.linear.sandwich import Variance
from ddml_py.results.estimates import CONSTANT, Estimates, control_mean
from ddml_py.results.influence import Influence

# Unpenalised columns cost degrees of freedom once they exceed this share of the rows.
MANY_COLUMNS = 0.05
# Strata that span clusters bias clustered errors in earnest once they reach this share of the clusters.
MANY_STRATA = 0.25
TITLES = {"lasso": "CHS lasso", "post-lasso": "CHS post-lasso", "pds": "PDS lasso", "single": "Post-lasso"}


@dataclass(frozen=True, eq=False)
class Orthogonal:
    """The variables less what the controls explain (Chernozhukov, Hansen and Spindler 2015)."""

    outcome: FloatArray
    endogenous: FloatArray
    exogenous: FloatArray
    instruments: FloatArray


@dataclass(frozen=True, eq=False)
class Found:
    panels: dict[str, Estimates]
    scalars: dict[str, float] = field(default_factory=dict)
    first_stages: tuple[Estimates, ...] = ()
    departures: tuple[str, ...] = ()
    influences: dict[str, Influence] = field(default_factory=dict)


def unidentified(inputs: Inputs, terms: tuple[str, ...], notes: tuple[str, ...]) -> Found:
    unknown = inputs.estimates(terms, np.full(len(terms), np.nan), notes=notes, vce="")
    return Found(
        {method: replace(unknown, method=TITLES[method]) for method in ("lasso", "post-lasso", "pds")}
    )


class Panels:
    """`final` is the regression on the selected columns; no lasso could drop those in `always`."""

    def __init__(
        self, inputs: Inputs, options: SelectionOptions, final: Regressors, always: Named, base: Partialling
    ) -> None:
        self.inputs, self.options, self.final, self.base = inputs, options, final, base
        self.clusters, self.level = inputs.codes("cluster"), inputs.partialling(constant=base.constant)
        self.equation = fit_equation(inputs.outcome, final, self.level)
        self.always = always.without(self.equation.omitted)
        self.treatments = final.endogenous + final.treatments
        self.absorbed = max(absorbed_count(base.effects, self.clusters) - 1, 0)
        # `dsregress` ends with `regress`, and so has its small-sample factors. `pdslasso` has none.
        self.like_regress = options.penalty != "rigorous" and options.small is not False
        self.kind = "robust" if options.robust or self.clusters else "ols"
        self.factor = 1.0 if self.like_regress or options.small is False else self._unpenalised_factor()

    def _unpenalised_factor(self) -> float:
        nobs = len(self.inputs.outcome)
        used = self.absorbed + sum(not _within_one(column, self.clusters) for column in self.always.values.T)
        if used + self.base.constant >= nobs:
            raise DataError(f"{nobs} rows leave no degrees of freedom beside the unpenalized columns.")
        counts = self.options.small or (used and used + self.base.constant > MANY_COLUMNS * nobs)
        return nobs / (nobs - used - self.base.constant) if counts else 1.0

    def estimate(self, orthogonal: dict[str, Orthogonal], notes: tuple[str, ...]) -> Found:
        scalars, departures = self._strength(orthogonal)
        if self.factor > 1:
            scalars["se_factor"] = math.sqrt(self.factor)
            departures += (
                "Unlike Stata's, the standard errors count the partialled, unpenalized and absorbed columns. "
                f"That makes them {scalars['se_factor']:.4f} times as large; small=False gives Stata's.",
            )
        notes += departures + weak_instrument_notes(
            *(scalars.get(key, math.nan) for key in ("weakidr", "weakid"))
        )
        if self.equation.omitted:
            notes += (f"Omitted because of collinearity: {' '.join(self.equation.omitted)}.",)
        equations = {method: self._orthogonal_equation(parts) for method, parts in orthogonal.items()}
        equations["pds" if orthogonal else "single"] = self.equation
        mean = control_mean(self.inputs.outcome, self.treatments.values, self.inputs.weights)
        panels = {
            method: replace(self._panel(equation, notes), method=TITLES[method], control_mean=mean)
            for method, equation in equations.items()
        }
        self._warn_of_clusters(panels[self.options.method].clusters)
        focal = self.treatments.without(self.equation.omitted).names
        influences = {
            method: self.inputs.influence(focal, found.moments) for method, found in equations.items()
        }
        return Found(
            panels, scalars, self._first_stages() if self.options.first else (), departures, influences
        )

    def _panel(
        self, equation: Equation, notes: tuple[str, ...] = (), hidden: tuple[str, ...] = ()
    ) -> Estimates:
        unseen = max(int(self.equation.kept.sum() - equation.kept.sum()), 0) + self.absorbed
        variance = Variance(
            self.kind, self.clusters, unseen * self.like_regress, self.like_regress, self.like_regress
        )
        # Stata reports no constant beside fixed effects.
        left_out = {*hidden, *[CONSTANT] * bool(self.base.effects or hidden)}
        shown = [j for j, term in enumerate(equation.terms) if term not in left_out]
        vcov = self.factor * equation.vcov(variance)[np.ix_(shown, shown)]
        terms = [equation.terms[j] for j in shown]
        return self.inputs.estimates(terms, equation.coef[shown], vcov, notes, vce=self.kind)

    def _orthogonal_equation(self, parts: Orthogonal) -> Equation:
        """The residuals carry their weights already, and have no constant."""
        names, none = self.final.endogenous.names, self.final.controls.only(())
        exogenous = Named(self.final.treatments.names, parts.exogenous)
        exogenous = replace(exogenous, values=exogenous.values * ~exogenous.marks(self.equation.omitted))
        regressors = Regressors(
            Named(names, parts.endogenous), none, exogenous, Named(names, parts.instruments)
        )
        return fit_equation(parts.outcome, regressors, Partialling(none.values, constant=False))

    def _first_stages(self) -> tuple[Estimates, ...]:
        final, none = self.final, self.final.controls.only(())
        hidden = final.controls.only(self.inputs.names("partial")).names
        regressors = Regressors(none, none, final.treatments + final.controls + final.instruments, none)
        return tuple(
            replace(
                self._panel(fit_equation(column, regressors, self.level), (), hidden), outcome=name, notes=()
            )
            for name, column in zip(final.endogenous.names, final.endogenous.values.T, strict=True)
        )

    def _strength(self, orthogonal: dict[str, Orthogonal]) -> tuple[dict[str, float], tuple[str, ...]]:
        """First-stage F statistics, for the selected instruments and for each panel's optimal ones."""
        if self.equation.first_stage is None:
            return {}, ()
        exogenous = (self.final.treatments + self.final.controls).without(self.equation.omitted)
        # Stata counts the constant only if nothing else is partialled out.
        partialled = exogenous.marks(self.inputs.names("partial")).any()
        used = len(exogenous) + (
            self.absorbed + 1 if self.base.effects else self.base.constant and not partialled
        )
        variances = {"weakid": Variance("ols")} | (
            {} if self.kind == "ols" else {"weakidr": Variance("hc0", self.clusters)}
        )
        scalars = {
            key: first_stage_f(*self.equation.first_stage, used, variance)
            for key, variance in variances.items()
        }
        if not self.options.idstats:
            return scalars, ()
        given, root = self.inputs.partialling(exogenous, self.base.constant), self.base.root[:, None]
        for suffix, parts in zip(("_chs_l", "_chs_pl"), orthogonal.values(), strict=True):
            outcome, endogenous, optimal = (
                given(values / root).values
                for values in (parts.outcome[:, None], parts.endogenous, parts.instruments)
            )
            scalars |= {
                key + suffix: first_stage_f(endogenous, optimal, used, variances[key]) for key in variances
            }
            scalars[f"weakid{suffix}_stata"] = first_stage_f(outcome, optimal, used, variances["weakid"])
        note = "Stata computes the F statistics of the optimal instruments for the outcome by mistake"
        printed = f", and prints {scalars['weakid_chs_l_stata']:.2f} and {scalars['weakid_chs_pl_stata']:.2f}"
        return scalars, (f"{note}{printed * (len(self.final.endogenous) == 1)}.",)

    def _warn_of_clusters(self, counts: dict[str, int]) -> None:
        warn_of_few_clusters(counts, "Refit the selected controls by regress with vce='jackknife'.")
        if len(self.clusters) != 1:
            return
        (name, count), codes = *counts.items(), self.clusters[0]
        firsts = np.unique(codes, return_index=True)[1][codes]
        strata = sum(
            np.array_equal(column, column[firsts]) and not _within_one(column, self.clusters)
            for column in self.always.values.T
        )
        strata += sum(
            e.max() + 1 for e in self.base.effects if is_nested(codes, e) and not is_nested(e, codes)
        )
        if strata >= MANY_STRATA * count:
            warn(
                f"{strata} strata or cluster-level columns are fitted to {count} clusters of {name}, so the "
                "standard errors are too small. With pairs or small strata, cluster on the strata."
            )


def _within_one(column: FloatArray, clusters: tuple[IntArray, ...]) -> bool:
    """Whether a column is 0 outside one cluster, as the dummy of a nested effect is."""
    return any(np.ptp(codes[column != 0]) == 0 for codes in clusters if column.any())
