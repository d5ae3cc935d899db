"""The `ddml` call, and the plan that it returns without data."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from inspect import Parameter, signature
from typing import Any, overload

import pandas as pd
from typing_extensions import Unpack

from ddml_py.api.arguments import one_or_list
from ddml_py.api.ddml_fit import DDMLFit
from ddml_py.api.ddml_keywords import DEFAULTS, DDMLOptions
from ddml_py.api.ddml_options import build_plan
from ddml_py.crossfit.queue import Execution
from ddml_py.data.read import as_frame
from ddml_py.data.rows import in_row_order, row_mask
from ddml_py.dml.binding import setting_of
from ddml_py.dml.first_stage import Crossfitting, Source
from ddml_py.dml.last_stage import estimate
from ddml_py.dml.outline import draft_outline
from ddml_py.dml.plan import Plan
from ddml_py.dml.result import Outline
from ddml_py.dml.stages import LastStages
from ddml_py.errors import OptionError
from ddml_py.formula.parts import Formula, parse_formula
from ddml_py.formula.roles import outcome_names
from ddml_py.learners.registry import resolve
from ddml_py.options import with_hints
from ddml_py.parallel import dask_client, run_tasks, serial_blas, worker_count
from ddml_py.partitioned.choice import large_frame
from ddml_py.partitioned.parts import Parts, first_rows
from ddml_py.report.r.ddml_script import r_script
from ddml_py.report.stata.ddml_script import stata_script, stata_steps
from ddml_py.streams.stream import Stream, as_stream


@dataclass(frozen=True, repr=False)
class DDMLPlan:
    """What `ddml` returns without data: a fit that has yet to run. Printing it shows Stata's steps.

    >>> plan = ddml("spend ~ coupon | age + visits", learners=["ols", "lassocv"], seed=1)
    >>> plan.fit(data, rows=data.age > 30).coef()
    """

    plan: Plan
    execution: Execution = field(default_factory=Execution)
    predictions: Mapping[str, Any] = field(default_factory=dict)

    @with_hints
    def fit(self, data: Any, rows: Any = None) -> DDMLFit | Any:
        """The fit to `data`, or a list of fits for several outcomes. `rows` is True for each row to use."""
        if (frame := large_frame(data, self.plan)) is None:
            return one_or_list(_fit_outcomes(self._sources(data, rows)))
        if rows is not None or self.predictions:
            raise OptionError(
                "Data that is read in parts takes no rows or predictions. Filter the frame itself."
            )
        return one_or_list(_fit_in_parts(_with_exact_cluster(self.plan, frame), frame, self.execution))

    def to_stata(self, data: Any = None) -> str:
        """A do-file that gives the same numbers. With `data`, patterns and factors are spelled out."""
        return "\n".join(map(stata_script, self._outlines(data)))

    def to_r(self, data: Any = None) -> str:
        """An R script, with the same numbers if the dialect is R's. `data` spells out its lists."""
        return "\n".join(map(r_script, self._outlines(data)))

    def __str__(self) -> str:
        return "\n\n".join(map(stata_steps, self._outlines(None)))

    __repr__ = __str__

    def _sources(self, data: Any, rows: Any = None) -> list[Source]:
        frame = as_frame(data).copy(deep=False)
        mask, plan = row_mask(rows, frame.index), _with_exact_cluster(self.plan, frame)
        splitting = replace(plan.splitting, folds=in_row_order(plan.splitting.folds, frame.index))
        plan = replace(plan, splitting=splitting)
        outcomes = outcome_names(plan.formula, frame)
        return [Source(plan, frame, name, mask, self.execution, self.predictions) for name in outcomes]

    def _outlines(self, data: Any) -> list[Outline]:
        if data is not None:
            return [Crossfitting(source).outline for source in self._sources(data)]
        formula = self.plan.formula
        outcomes = formula.outcomes.replace("+", " ").split()
        return [
            draft_outline(replace(self.plan, formula=replace(formula, outcomes=name))) for name in outcomes
        ]


def _with_exact_cluster(plan: Plan, frame: pd.DataFrame) -> Plan:
    """A column's name wins over reading it as two names, as in cluster="school id"."""
    words, splitting = plan.last_stage.cluster, plan.splitting
    if len(words) < 2 or (name := " ".join(words)) not in frame.columns:
        return plan
    splitting = replace(splitting, fcluster=name) if splitting.fcluster == words[0] else splitting
    return replace(plan, last_stage=replace(plan.last_stage, cluster=(name,)), splitting=splitting)


def _fit_outcomes(sources: list[Source]) -> list[DDMLFit]:
    """A fit for each outcome of one plan. Those on the same rows share the treatments' fits."""
    execution = sources[0].execution
    if len(sources) == 1 or isinstance(sources[0].plan.splitting.seed, Stream):
        return [_fit(source) for source in sources]
    sharing = replace(execution, memory={} if execution.memory is None else execution.memory)
    sources = [replace(source, execution=sharing) for source in sources]
    # The first makes the shared fits. Whole outcomes then keep the threads busier than their few folds do.
    lead = len(sources) if dask_client() else 1 + (len(sources) - 1) % worker_count(execution.n_jobs)
    fits = [_fit(source) for source in sources[:lead]]
    with warnings.catch_warnings():  # Threads can restore each other's filters out of order.
        return fits + run_tasks(
            lambda _, source: _fit(source),
            sources[lead:],
            None,
            n_jobs=execution.n_jobs,
            progress=execution.progress,
            label="Outcomes",
        )


def _fit_in_parts(plan: Plan, frame: Any, execution: Execution) -> list[Any]:
    from ddml_py.api.partitioned import PartitionedFit
    from ddml_py.partitioned.fitting import fit_in_parts
    from ddml_py.partitioned.setup import prepared

    stream, fits = as_stream(plan.splitting.seed, plan.dialect), []
    seed = int(stream.uniforms(1)[0] * 2**31) if plan.splitting.seed is stream else stream.seed
    with serial_blas:
        for outcome in outcome_names(plan.formula, first_rows(frame)):
            setup = prepared(plan, Parts(frame, execution.n_jobs, execution.progress), outcome, seed)
            fits.append(PartitionedFit(fit_in_parts(setup), (setup.parts, setup.foldings)))
    return fits


def _fit(source: Source) -> DDMLFit:
    splitting = source.plan.splitting
    with serial_blas:
        crossfitting = Crossfitting(source)
        stream = as_stream(splitting.seed, source.plan.dialect)
        first = crossfitting.run(stream)
        clusters = crossfitting.design.groups.get("cluster", ())
        if source.rows is not None and not source.rows.all():
            first = replace(first, outline=replace(first.outline, some_rows=True))
        del crossfitting  # The last stage can use the memory of the controls.
        result = estimate(LastStages(first, clusters))
    return DDMLFit(result, replace(source, execution=replace(source.execution, memory=None)), stream)


@overload
def ddml(formula: str | Formula, data: None = None, **options: Unpack[DDMLOptions]) -> DDMLPlan: ...
@overload
def ddml(formula: str | Formula, data: Any, **options: Unpack[DDMLOptions]) -> DDMLFit | Any: ...
def ddml(formula: str | Formula, data: Any = None, **options: Unpack[DDMLOptions]) -> Any:
    """Double/debiased machine learning for `outcome ~ treatments | controls | fixed effects`.

    It returns a `DDMLFit`, or a list of them for several outcomes. Without `data` it returns a `DDMLPlan`.
    The method is in docs/ddml.md.

    formula: see docs/formula.md. Instruments are written `y ~ [d ~ z] | x`.
    data: a pandas or polars frame, a path or a URL: see docs/data.md. A Dask frame gives a `PartitionedFit`.

    What to estimate:
    model: "partial" by default, "iv" with instruments, and "interactive" with `strata` or `propensity`. "fiv"
        and "interactiveiv" (or "late") are also in docs/models.md. "quantile", "selection", "bounds",
        "logit", "poisson" and "dose" are in docs/more-models.md.
    effect: "ate" by default. The interactive model also has "atet" (or "att") for the treated and "ateu" for
        the untreated. The quantile model has "cvar", the effect on the mean above each quantile.
    quantiles: those of the quantile model, strictly between 0 and 1; by default 0.25, 0.5 and 0.75.
    excluded: in the selection model, variables that move selection but not the outcome; by default none.
    score: that of the logit model: "nuisance_space" by default with named learners, and else "instrument".
    doses: where the dose model is evaluated; by default the treatment's deciles, rounded.
    bandwidth: that of the dose model's kernel; by default `sd(d) / 2 * n ** -0.2`.
    enforce_LIE: whether "fiv" keeps the law of iterated expectations. It does by default, except under
        `R(ddml="0.9")`.

    Learners:
    learners: by default "auto", which chooses and tunes them. Or a name, a scikit-learn estimator, a
        `learner(...)` or a `stack(...)`; a list of those; or a dict of lists under "y", "d", "z" or a
        variable's name. The names are in docs/learners.md.
    shortstack, stdstack, poolstack: True combines several learners by weights that are fitted on the
        cross-fitted predictions, on an inner cross-validation in each fold, or on the inner predictions of
        all folds. The default is the short stack, and asking for another kind turns it off.
        `shortstack=False` alone takes the learner with the least error.
    finalest: how a stack's weights are fitted: "nnls1" by default, and "nnls0" with fixed effects. The others
        are "simplex", "nnls", "nnls_sk", "ls1", "ols", "ridge", "singlebest" and "avg". A list fits several.
    ssfinalest, stdfinalest, psfinalest: the same for one kind of stack; by default `finalest`.
    predictions: your own cross-fitted predictions, in place of learners: a dict of columns or arrays under
        "y", "d", "z", "dh", "y0", "y1", "d0", "d1" or a variable's name.
    engine: "fast" by default. "sklearn" hands the trees to the installed scikit-learn.

    Folds and seeds:
    kfolds: the number of folds in a split; 5 by default.
    reps: the number of splits. With the automatic learners it is 1, or 5 in a small sample. With named
        ones it is 1, or 5 with clusters or fixed effects.
    seed: it fixes the folds and every learner. The default is 123456789, Stata's at start-up. A `Stream` runs
        on from call to call.
    folds: your own folds: column names (one for each split), an array, pairs of training and test rows, or a
        scikit-learn splitter, which gets the treatment as its target and the clusters as its groups.
    inner_folds: the folds of a standard stack's cross-validation; 5 by default.
    fcluster: the column whose groups stay whole in the folds. By default it is the first fixed effect, or
        else the first `cluster`. False makes folds by row.
    inner_clusters: True also keeps those groups whole in the inner folds and in each learner's own
        cross-validation.
    norandom: True makes the first split follow the order of the rows.
    crossfit_seed: a second seed, as when a do-file sets one between `ddml init` and `ddml crossfit`.

    The sample:
    weights: a column of sampling weights, for the learners, the stack and the last stage. Their scale does
        not matter. By default all rows count alike.
    rows: True for each row to use, as Stata's `if`; by default all.
    missing: what becomes of a row that lacks a control. "fill" fills the gap and adds an indicator, and is
        the default with the automatic learners. "drop" drops the row, and is the default with named ones.
        "keep" leaves the gap to the learners that take it. With "stata", each equation drops its own rows.

    Propensity scores:
    strata: the columns within whose groups an experiment's assignment was random. The arms' shares in each
        group are then the propensity scores, and no learner is fitted for them.
    propensity: known probabilities of assignment: a number, a column, or a list or dict with one for each
        arm.
    trim: fitted scores are clipped to lie from `trim` to 1 - `trim`. It is 0.01 by default with named
        learners. The automatic ones set limits from the sizes of the arms.
    normalize: True scales each arm's inverse-probability weights to a mean of 1. That is the default with the
        automatic learners, and in the quantile model.
    support: keep only the rows whose score lies in a range such as (0.05, 0.95), or with "auto" in the range
        that makes the variance least. This changes the estimand. By default all rows stay.

    Standard errors, and what is reported:
    cluster: one or two columns. The default is the first fixed effect, and False asks for no clusters.
    vce: "robust" by default, and with clusters "cr2": see docs/clusters.md. The others are "ols", "hc0",
        "hc2", "hc3" and "jackknife".
    constant: False leaves the constant out of a linear model's last stage. Fixed effects absorb it.
    aggregate: how the splits are combined: "median" by default, or "mean".
    rep: the number of one split to report, from 1, in place of the aggregate.
    spec: whose estimate is reported; by default the stack's. It is "ss", "st" or "ps" for a kind of stack,
        "mse" for the learners with the least error, a learner's label, or the number of a combination.
    allcombos: True tabulates every combination of learners.

    Conventions and running:
    dialect: "stata" by default. "r", or an `R` record, brings R's random stream and defaults: see docs/r.md.
    strict: False gives the call a do-file's meaning: no automatic classifiers, Stata's rule for when stacking
        applies, and warnings in place of some refusals.
    n_jobs: the number of threads; by default all cores. No digit depends on it.
    progress: whether to show a bar. By default a long fit shows one on a terminal or in a notebook.

    >>> from ddml_py import datasets, ddml
    >>> data = datasets.coupons(1000)
    >>> fit = ddml("spend ~ coupon | age + visits + income", data, model="interactive", seed=1)
    >>> low, high = fit.confint().loc["coupon"]
    >>> bool(low < data.true_effect.mean() < high)
    True
    """
    rows, predictions = options.get("rows"), options.get("predictions")
    execution = Execution(options.get("n_jobs"), options.get("progress"))
    worker_count(execution.n_jobs)
    plan = DDMLPlan(
        build_plan(parse_formula(formula), options), execution, {} if predictions is None else predictions
    )
    if data is not None:
        return plan.fit(data, rows)
    if rows is not None:
        raise OptionError("rows belongs with the data: write plan.fit(data, rows=...).")
    for equation in draft_outline(plan.plan).equations:
        for call in equation.calls:
            for member in call.members:
                resolve(member, replace(setting_of(plan.plan), pystacked=call.pystacked))
    return plan


# Notebooks complete and show what the signature lists.
_KEYWORDS = [
    Parameter(name, Parameter.KEYWORD_ONLY, default=dict(DEFAULTS).get(name), annotation=kind)
    for name, kind in DDMLOptions.__annotations__.items()
]
vars(ddml)["__signature__"] = signature(ddml).replace(
    parameters=[*[*signature(ddml).parameters.values()][:2], *_KEYWORDS]
)
