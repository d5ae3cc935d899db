"""`ddml init` and `ddml crossfit`: from a plan and a frame to the stored predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from ddml_py.ahead import compiling_ahead
from ddml_py.arrays import BoolArray, FloatArray
from ddml_py.crossfit.calls import BoundCall, Task
from ddml_py.crossfit.nuisance import Computed, Training, is_binary
from ddml_py.crossfit.queue import Execution, FitQueue, Remarks
from ddml_py.crossfit.records import Observed, Split
from ddml_py.crossfit.runner import crossfit
from ddml_py.crossfit.splitting import Folds
from ddml_py.crossfit.stacking import Stacker
from ddml_py.crossfit.trials import trials
from ddml_py.data.checks import listing
from ddml_py.dml.assignment import (
    balanced_cells,
    comparable_rows,
    known_propensities,
    strata_of,
    within_strata,
)
from ddml_py.dml.binding import Binder
from ddml_py.dml.contrasts import contrast_instruments
from ddml_py.dml.folding import check_enough_for_folds, fold_clusters, schedule_of, with_enough_splits
from ddml_py.dml.given import given_by_key, with_given
from ddml_py.dml.identification import check_not_determined, check_not_explained, check_variables, raw_columns
from ddml_py.dml.level_learning import LevelLearning, unseen_levels
from ddml_py.dml.outline import bare_outline, own_lists, plain, with_equations
from ddml_py.dml.plan import Plan
from ddml_py.dml.result import FirstStage, list_key
from ddml_py.dml.tables import Table, settled_table
from ddml_py.dml.unit_dummies import unit_dummy_cautions
from ddml_py.errors import OptionError, warn
from ddml_py.formula.design import Design, build_design
from ddml_py.formula.staggering import staggering_notes
from ddml_py.linear.absorb import absorb
from ddml_py.models.catalogue import MODELS
from ddml_py.models.original import OriginalModel
from ddml_py.streams.stream import Stream

MAX_STORED = 2_000_000_000
"""Predictions that a fit may hold: 16 GB."""
MAX_FITS = 5_000_000
MAX_COPIED = 500_000_000
"""Values of the controls that one nuisance may copy for its other settings: 4 GB."""


@dataclass(frozen=True)
class Source:
    """What a fit was made from. A live fit keeps it, to add splits or to look up other columns."""

    plan: Plan
    frame: pd.DataFrame
    outcome: str
    rows: BoolArray | None = None
    execution: Execution = field(default_factory=Execution)
    predictions: Mapping[str, Any] = field(default_factory=dict)


class Crossfitting:
    """One outcome's sample, checked and ready to be split."""

    def __init__(self, source: Source) -> None:
        design, left_out = design_of(source)
        table = Table(source.plan, design)
        table = settled_table(table) if _takes_any_table(source) else table
        self.design = design = table.design
        self._source = source = replace(source, plan=with_enough_splits(table.plan, design))
        self._table_notes, self._cautions = [*left_out, *table.notes], list(table.cautions)
        self._levels, self._gap_variance = table.groups("levels"), table.gaps.variance if table.gaps else 0.0
        outline = bare_outline(source.plan, design)
        raw = raw_columns(design, outline.model.context.lists)
        self._raw = {name: raw[name] for name in outline.model.variables}
        effects, weights = tuple(group.codes for group in design.groups["effects"]), design.sample.weights
        columns = dict(self._raw)
        if table.gaps:
            columns[outline.names.outcome] = columns[outline.names.outcome] - table.gaps.shift
        observed = Observed(
            {name: absorb(v, effects, weights) for name, v in columns.items()}, weights, effects
        )
        check_enough_for_folds(source.plan, design)
        check_variables(outline, self._raw, observed)
        outline.model.check(observed)
        if settled := outline.model.settled(observed):
            outline = replace(outline, plan=replace(outline.plan, options=outline.plan.options | settled))
        binary = [name for name, values in self._raw.items() if is_binary(values)]
        if self._levels and isinstance(outline.model, OriginalModel):  # Less its levels, it is not 0/1.
            binary = [name for name in binary if name != outline.names.outcome]
        shifted = []
        if strata := strata_of(design):
            observed = within_strata(observed, outline, strata)
            shifted = [name for name in binary if not is_binary(observed.columns[name])]
        if effects or strata:
            observed = replace(
                observed, raw={n: v for n, v in self._raw.items() if n != outline.names.outcome}
            )
        outline = with_equations(outline, observed, [name for name in binary if name not in shifted], shifted)
        self.outline, self.observed = outline, observed
        self._given = given_by_key(outline, observed, source.predictions)
        self._known = known_propensities(outline, observed, design, source.frame)
        self._given |= self._known
        self._binder = Binder(source.plan, design, observed, self._raw)
        self._fitted = [equation for equation in outline.equations if equation.keys[0] not in self._given]
        self._calls = {(each.role, each.variable): self._binder.calls(each) for each in self._fitted}
        if not source.plan.randomized:
            self._check_identified()
        self._regressors = contrast_instruments(self._fitted, self._calls, self._binder, design)

    def run(self, stream: Stream, done: int = 0) -> FirstStage:
        """Cross-fit the plan's splits, which follow `done` earlier ones."""
        plan, strata = self._source.plan, balanced_cells(self.outline, self.observed)
        if (
            self._levels and not plan.strata
        ):  # A level's rows go to different folds, to learn from each other.
            strata = max(self._levels, key=lambda group: group.count).codes
        for caution in self._cautions:
            warn(caution)
        keeps_inner = any(bound.inner_folds for bound in self._bound())
        schedule = schedule_of(self.outline, self.design, stream, strata, keeps_inner)
        numbers, kfolds = (
            range(done, done + (len(schedule.given) or plan.splitting.reps)),
            schedule.splitter.kfolds,
        )
        steps = self._steps()
        tasks = [step for step in steps if isinstance(step, Task)]
        self._check_size(tasks, numbers.stop, kfolds)
        stacker, queue = Stacker(self.observed, plan.dialect), FitQueue(self._source.execution)
        with compiling_ahead(trials(tasks), queue.execution.n_jobs):
            splits = crossfit(steps, numbers, schedule, stacker, queue, self._check_dummies)
        first = self._first_stage(tuple(splits), kfolds, self._notes(queue.remarks))
        first = replace(first, found=self._found(queue.remarks))
        first = with_given(first, self._given, self._source.frame) if self._given else first
        if not done:
            check_not_determined(first, self._fitted, self._raw, self.design)
        return first

    def _steps(self) -> list[Task | Computed]:
        homes = {
            each.key(arm): (each, arm, self._calls[each.role, each.variable])
            for each in self._fitted
            for arm in each.arms
        }
        steps = [each for each in self.outline.model.nuisances(self.observed) if each.key not in self._given]
        if self._levels:
            controls = self.design.blocks["controls"].values
            levels = LevelLearning(self._levels, self.observed, self.outline.names, controls)
            steps = levels.added_to_each(steps) if self.outline.model.own_targets else levels.added_to(steps)
        dependent = self._levels or any(each.needs or each.after for each in steps)
        if "ps" in self._source.plan.stacking and dependent:
            raise OptionError(
                "poolstack cannot serve fits that depend on others. Use shortstack or stdstack."
            )
        known = [
            Computed(key, partial(_constant, values))
            for key, values in self._known.items()
            if any(key in (*each.needs, *each.after) for each in steps)
        ]
        return [
            *known,
            *(
                each
                if isinstance(each, Computed)
                else Task(each, *homes[each.key], regressors=self._regressors.get(each.key, ()))
                for each in steps
            ),
        ]

    def _bound(self) -> list[BoundCall]:
        return [bound for calls in self._calls.values() for bound in calls]

    def _first_stage(self, splits: tuple[Split, ...], kfolds: int, notes: tuple[str, ...]) -> FirstStage:
        outline, sample = plain(self.outline), self.design.sample
        whole = fold_clusters(self._source.plan, self.design)
        splitting = replace(
            outline.plan.splitting, reps=len(splits), kfolds=kfolds, fcluster=whole.name if whole else None
        )
        outline = replace(outline, plan=replace(outline.plan, splitting=splitting))
        mean = self.design.control_mean
        index, labels = self._source.frame.index, self.design.labels
        return FirstStage(
            outline, self.observed, splits, index, sample.rows, labels, mean, notes, self._gap_variance
        )

    def _check_size(self, tasks: list[Task], splits: int, folds: int) -> None:
        fits = [(task.nuisance, member) for task in tasks for bound in task.calls for member in bound.members]
        for nuisance, member in fits:
            if (cells := len(nuisance.at) * member.controls.values.size) > MAX_COPIED:
                raise OptionError(
                    f"Predicting {nuisance.key} at {len(nuisance.at):,} settings needs copies of {cells:,} "
                    f"values of the controls; the limit is {MAX_COPIED:,}. Ask for fewer at a time."
                )
        members, columns = len(fits), sum(1 + len(nuisance.at) for nuisance, _ in fits)
        inner = max((bound.inner_folds for bound in self._bound()), default=0)
        stored = splits * columns * self.design.sample.nobs * (folds if inner else 1)
        for count, limit, what in (
            (splits * folds * members * (1 + inner), MAX_FITS, "fits"),
            (stored, MAX_STORED, "stored predictions"),
        ):
            if count > limit:
                raise OptionError(
                    f"reps={splits:,} with kfolds={folds:,} needs {count:,} {what}; the limit is {limit:,}."
                )

    def _check_identified(self) -> None:
        names = self.outline.names
        for role, label, variables in (
            ("d", "treatment", names.treatments),
            ("z", "instrument", names.instruments),
        ):
            roles = {(role, name) for name in variables} | {("dh", name) for name in variables}
            keys = [
                (e.role, e.variable)
                for e in self._fitted
                if (e.role, e.variable) in roles and not e.instruments
            ]
            matrices = {
                member.controls: None
                for key in keys
                for bound in self._calls[key]
                for member in bound.members
            }
            for controls in matrices:
                # The fixed effects would leave nothing of the unnamed columns, which they explain.
                named = controls.values[:, : len(self._binder.names[controls])]
                check_not_explained(variables, label, named, self.observed)

    def _check_dummies(self, folds: Folds) -> None:
        self._table_notes += filter(None, (unseen_levels(group, folds.outer) for group in self._levels))
        if self._source.plan.randomized:  # The controls then add precision, and nothing rests on their fit.
            return
        trees: dict[str, bool] = {}
        for bound in self._bound():
            for spec, member in zip(bound.call.members, bound.members, strict=True):
                trees[list_key(spec.x)] = trees.get(list_key(spec.x), False) or member.learner.trees
        for name, has_trees in trees.items():
            block = self.design.blocks[name]
            for caution in unit_dummy_cautions(self._source.plan, self.design, block, folds.outer, has_trees):
                if caution not in self._cautions:
                    warn(caution)
                    self._cautions.append(caution)

    def _found(self, remarks: Remarks) -> tuple[str, ...]:
        found = []
        for controls, columns in remarks.terms:
            names = [self._binder.names[controls][column] for column in columns]
            found.append(" * ".join(names) if len(names) > 1 else f"f({names[0]})")
        return tuple(dict.fromkeys(found))

    def _notes(self, remarks: Remarks) -> tuple[str, ...]:
        for note in remarks.notes.values():
            warn(note)
        omitted = []
        for (label, controls), columns in remarks.omitted.items():
            names = self._binder.names.get(controls, ())
            if named := [names[column] for column in sorted(columns) if column < len(names)]:
                omitted.append(f"{label} omitted, where constant or collinear in training: {listing(named)}.")
        of_data = (*self.design.sample.notes, *self._table_notes, *self._cautions)
        return (*of_data, *remarks.notes.values(), *omitted, *staggering_notes(self.design))


def _takes_any_table(source: Source) -> bool:
    """Given predictions were made from the controls as they stand."""
    return source.plan.all_auto and not source.predictions


def _constant(values: FloatArray, _: Training) -> FloatArray:
    return values


def design_of(source: Source) -> tuple[Design, tuple[str, ...]]:
    """The design, and a note if strata that lack an arm were left out."""
    design = _design(source)
    usable, notes = comparable_rows(design)
    if notes:
        design = _design(replace(source, rows=usable if source.rows is None else usable & source.rows))
    return design, notes


def controls_with_gaps(source: Source) -> Design:
    """The design with its controls as the default learners take them, but with their gaps as NaN."""
    return _design(replace(source, plan=replace(source.plan, missing="stata")), enrich=True)


def _design(source: Source, enrich: bool = False) -> Design:
    plan, splitting = source.plan, source.plan.splitting
    keys = {
        "cluster": plan.last_stage.cluster,
        "fcluster": splitting.fcluster,
        "folds": splitting.foldvars,
        "strata": plan.strata,
    }
    # In the flexible IV model, the treatment's learners may list the instruments themselves.
    controls = own_lists(plan, ("y", "dh") if "dh" in MODELS[plan.model].roles else None)
    model = MODELS[plan.model]
    return build_design(
        plan.formula,
        source.frame,
        lists=own_lists(plan),
        keys={name: items for name, items in keys.items() if items},
        weights=plan.weights,
        missing=plan.missing,
        outcome=source.outcome,
        drop_singletons=True,
        rows=source.rows,
        check_roles=plan.dialect.guards,
        control_lists=controls,
        others={name: plan.options[name] for name in model.variable_options if name in plan.options},
        keep_missing_outcomes=model.keeps_missing_outcomes,
        enrich=enrich or _takes_any_table(source),
        brief=not enrich,
    )
