"""From a plan and large data to all that the passes over it need, checked on a sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ddml_py.crossfit.nuisance import is_binary
from ddml_py.crossfit.records import Observed
from ddml_py.dml.first_stage import Source, design_of
from ddml_py.dml.identification import check_not_explained, check_variables, raw_columns
from ddml_py.dml.outline import bare_outline, with_equations
from ddml_py.dml.plan import Plan
from ddml_py.dml.result import Outline
from ddml_py.dml.unit_dummies import unit_dummy_cautions
from ddml_py.errors import DataError, OptionError, warn
from ddml_py.formula.block import Block
from ddml_py.formula.design import Design
from ddml_py.formula.roles import Roles
from ddml_py.linear.blocks import pivot_of
from ddml_py.models.original import OriginalModel
from ddml_py.partitioned.choice import is_linear, sparse_controls, specs_of, unsupported
from ddml_py.partitioned.chunks import Chunk, Folding, Reader
from ddml_py.partitioned.learners import learner_of, with_own_learners
from ddml_py.partitioned.linear import Linear, Target
from ddml_py.partitioned.parts import Parts, first_rows
from ddml_py.partitioned.survey import roles_of, surveyed, used_columns

if TYPE_CHECKING:
    from ddml_py.partitioned.sampled import Sampled

MAX_COLUMNS = 5_000
MAX_SUMS = 2**28
MAX_REGRESSORS = 30
SAMPLE_ROWS = 500_000
SAMPLE_VALUES = 2**23
"""Of the sample that boosting is trained on."""
_LINEAR_SAMPLE = 20_000
_VALUES_AT_ONCE = 2**21

Learner: TypeAlias = "Linear | Sampled"
Learners = dict[str, dict[str, Learner]]
"""By the key of each target, and then by label."""


@dataclass(frozen=True, eq=False)
class Setup:
    parts: Parts
    sample: pd.DataFrame
    outline: Outline
    reader: Reader
    learners: Learners
    foldings: tuple[Folding, ...]
    labels: dict[str, str]
    suspects: dict[str, dict[str, float]]
    """Variables that the controls explain in the sample, with their medians, by the message for them."""

    def summed(
        self, work: Callable[[Chunk], Any], merge: Callable[[Any, Any], Any], folding: Folding, label: str
    ) -> Any:
        """One pass over the data."""
        size = max(_VALUES_AT_ONCE // (len(self.reader.pivots) + 4), 1_000)
        return self.parts.summed(partial(self.reader.apply, work, folding), merge, size, label)


def prepared(plan: Plan, parts: Parts, outcome: str, seed: int) -> Setup:
    plan = with_own_learners(plan)
    if lacking := unsupported(plan):
        raise OptionError(
            f"Data that is read in parts cannot have {lacking[0]}. Load it into a pandas frame for that."
        )
    roles = roles_of(plan, head := first_rows(parts.frame))
    parts = replace(parts, frame=parts.frame[names := used_columns(plan, roles, outcome)])
    size = _LINEAR_SAMPLE if (linear := all(map(is_linear, specs_of(plan)))) else SAMPLE_ROWS
    survey = surveyed(parts, roles, max(min(size, SAMPLE_VALUES // len(names)), 1), seed)
    shown = survey.rows(min(_LINEAR_SAMPLE, SAMPLE_VALUES // MAX_COLUMNS * 4))
    unused = head.drop(columns=names).iloc[:1].reset_index(drop=True)  # The formula's patterns count on them.
    rows = pd.concat([shown.reset_index(drop=True), unused], axis=1)[head.columns]
    design = design_of(Source(plan, rows, outcome))[0]
    outline = bare_outline(plan, design)
    if not isinstance(model := outline.model, OriginalModel):
        raise OptionError("On data that is read in parts, the interactive model takes one 0/1 treatment.")
    observed = Observed(raw_columns(design), design.sample.weights)
    check_variables(outline, observed.columns, observed)
    model.check(observed)
    binary = [name for name, values in observed.columns.items() if is_binary(values)]
    outline = with_equations(outline, observed, binary)
    reader = _reader(outline, design, sparse_controls(roles, head) if linear else ())
    learners: Learners = {}
    for equation in outline.equations:
        origin = float(np.median(observed.columns[equation.variable]))
        specs = dict(
            zip(equation.learners, (s for call in equation.calls for s in call.members), strict=True)
        )
        for arm in equation.arms:
            target = Target(equation.variable, equation.by, arm)
            learners[equation.key(arm)] = {
                label: learner_of(spec, plan, target, origin, reader.pivots) for label, spec in specs.items()
            }
    foldings = _foldings(plan, roles, survey.examples, seed)
    _check_size(outline, len(learners), foldings[0])
    if foldings[0].whole or foldings[0].given:
        _check_levels(plan, design, shown.iloc[: len(shown) - len(survey.examples)], foldings[0])
    sample = survey.sample if len(survey.sample) else survey.examples
    suspects = dict(_suspects(outline, design, observed))
    return Setup(parts, sample, outline, reader, learners, foldings, design.labels, suspects)


def _suspects(outline: Outline, design: Design, observed: Observed) -> Iterator[tuple[str, dict[str, float]]]:
    for role, names in (("treatment", outline.names.treatments), ("instrument", outline.names.instruments)):
        try:
            if names:
                check_not_explained(names, role, design.blocks["controls"].values, observed)
        except DataError as error:
            yield str(error), {name: float(np.median(observed.columns[name])) for name in names}


def _reader(outline: Outline, design: Design, sparse: tuple[str, ...]) -> Reader:
    def emptied(block: Block, names: tuple[str, ...]) -> Block:
        return replace(block, names=names, values=np.empty((0, 0)), factors=())

    controls, plan, left_out = design.blocks["controls"], outline.plan, set(sparse)
    dense = [at for at, name in enumerate(controls.names) if name not in left_out]
    roles = (design.blocks[role] for role in ("outcomes", "treatments", "endogenous", "instruments"))
    by = {each.by for each in outline.equations} | {
        each.variable for each in outline.equations if each.probability
    }
    return Reader(
        tuple(emptied(block, block.names) for block in roles),
        emptied(controls, tuple(controls.names[at] for at in dense)),
        pivot_of(controls.values.T[dense], np.arange(design.sample.nobs)),
        sparse,
        tuple(sorted(filter(None, by))),
        plan.weights,
        _variables(plan.last_stage.cluster[0]) if plan.last_stage.cluster else (),
    )


def _variables(key: str) -> tuple[str, ...]:
    return tuple(key.split("#"))


def _foldings(plan: Plan, roles: Roles, examples: pd.DataFrame, seed: int) -> tuple[Folding, ...]:
    splitting = plan.splitting
    whole = _variables(splitting.fcluster) if splitting.fcluster else ()
    if not splitting.foldvars:
        return tuple(Folding(splitting.kfolds, seed, split, whole) for split in range(splitting.reps))
    names = (term.variables[0] for term in roles.groups["folds"])
    given = [(name, pd.Index(examples[name].unique()).sort_values()) for name in names]
    for name, levels in given:
        if len(levels) < 2:
            raise DataError(f"{name} has only one fold.")
    return tuple(Folding(len(each[1]), seed, split, whole, each) for split, each in enumerate(given))


def _check_levels(plan: Plan, design: Design, drawn: pd.DataFrame, folding: Folding) -> None:
    """Dummies for groups that stay whole in the folds. The design's rows past `drawn` are not typical."""
    drawn, block = drawn.iloc[design.sample.rows[design.sample.rows < len(drawn)]], design.blocks["controls"]
    if size := len(drawn):
        factors = tuple(replace(factor, codes=factor.codes[:size]) for factor in block.factors)
        block = replace(block, values=block.values[:size], factors=factors)
        folds = folding.cells(drawn, drawn.index.to_numpy()) // folding.parts
        for caution in unit_dummy_cautions(plan, design, block, folds, trees=False):
            warn(caution)


def _check_size(outline: Outline, targets: int, folding: Folding) -> None:
    width, names = len(outline.lists["controls"].names), outline.names
    sums = targets * folding.count * folding.parts * (width + 2) ** 2
    sums *= folding.count if any(each.probability for each in outline.equations) else 1
    for count, limit, what in (
        (width, MAX_COLUMNS, "controls"),
        (sums, MAX_SUMS, "sums of products"),
        (len(names.treatments) + len(names.instruments), MAX_REGRESSORS, "treatments and instruments"),
    ):
        if count > limit:
            raise OptionError(
                f"This fit has {count:,} {what}. For data that is read in parts, the limit is {limit:,}."
            )
