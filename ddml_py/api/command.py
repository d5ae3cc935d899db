"""What `regress` and the lasso calls share: checking options, fixing each outcome's sample, and the fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ddml_py.api.fit import Fit
from ddml_py.arrays import BoolArray, FloatArray
from ddml_py.data.columns import Columns
from ddml_py.data.read import as_frame
from ddml_py.data.sample import grouping
from ddml_py.dialects import Dialect
from ddml_py.errors import DataError, OptionError, check_choice
from ddml_py.estimators.inputs import Estimator, Inputs
from ddml_py.formula.design import Design, build_design
from ddml_py.formula.parts import Formula
from ddml_py.formula.python import Program
from ddml_py.formula.recipe import Recipe, rebuild
from ddml_py.formula.render import stata_varlist
from ddml_py.formula.roles import outcome_names, resolve
from ddml_py.options import check_known
from ddml_py.report.command_script import stata_script
from ddml_py.report.stored import stored_results
from ddml_py.results.call import Call
from ddml_py.results.estimates import CONSTANT, Estimates
from ddml_py.results.lasso import LassoResult
from ddml_py.results.regression import RegressionResult
from ddml_py.results.selection import SelectionResult
from ddml_py.streams.stream import Stream

Names = str | Sequence[str]
Result = TypeVar("Result", bound=RegressionResult | LassoResult | SelectionResult)

_SHARED = ("cluster", "weights", "seed", "dialect", "missing", "rows", "fe")
# The most levels of a partialled-out factor that become dummies, if it could be absorbed instead.
MANY_LEVELS = 500


@dataclass(frozen=True, eq=False)
class Request:
    """A call as it was made. `options` holds all keywords but `dialect` and `seed`."""

    command: str
    formula: Formula
    dialect: Dialect
    seed: int | Stream | None
    options: Mapping[str, Any]


class CommandFit(Fit[Result]):
    """`programs` are the formula's Python terms, which a saved fit does without."""

    def __init__(self, result: Result, programs: Mapping[str, Program] | None = None) -> None:
        super().__init__(result)
        self._programs = programs

    @property
    def estimates(self) -> Estimates:
        return self.result.estimates

    def stored(self) -> dict[str, Any]:
        """The results that Stata keeps in `e()`, by their names there."""
        return stored_results(self.result)

    def to_stata(self) -> str:
        """Do-file text that gives the same numbers in Stata. Comments say where it cannot."""
        return stata_script(self.result)

    def _linear_prediction(self, coef: FloatArray, data: Any) -> pd.Series:
        call, frame, terms = self.result.call, as_frame(data), np.array(self.estimates.terms, dtype=object)
        slopes = (terms != CONSTANT) & (coef != 0)
        columns = rebuild(call.recipe, list(terms[slopes]), frame, self._programs, call.unseen_as_base)
        return self._by_row(columns @ coef[slopes] + coef[terms == CONSTANT].sum(), frame.index)

    def _by_row(self, values: FloatArray, index: pd.Index) -> pd.Series:
        return pd.Series(np.array(values), index=index, name=self.estimates.outcome)


def run(
    request: Request, estimator: Estimator, data: Any, outcome: str | None = None
) -> Iterator[tuple[Any, dict[str, Program]]]:
    """The result and the Python terms for each outcome, or for the one named."""
    given = {name: _plain(value) for name, value in request.options.items() if value is not None}
    own = [field.name for field in fields(estimator.options)]
    owner = f"{request.command} with dialect={request.dialect.name!r}"
    check_known(owner, request.options, [*own, *estimator.lists, *estimator.keys, *_SHARED])
    options = estimator.options(**{name: given[name] for name in own if name in given})
    check_choice("missing", missing := given.get("missing", "drop"), ("drop", "fill"))
    frame, formula = as_frame(data), _with_panel(request.formula, given.get("fe"))
    lists = {name: given[name] for name in estimator.lists if given.get(name)}
    keys = {name: given[name] for name in ("cluster", *estimator.keys) if given.get(name)}
    notes: tuple[str, ...] = ()
    if estimator.absorbs_partial and "partial" in lists and not given.get("noconstant"):
        formula, lists["partial"], notes = _with_large_factors_absorbed(formula, frame, lists["partial"])
    for name in outcome_names(formula, frame) if outcome is None else [outcome]:
        design = build_design(
            formula,
            frame,
            lists=lists,
            keys=keys,
            weights=given.get("weights"),
            missing=missing,
            outcome=name,
            drop_singletons=bool(request.formula.effects) and not getattr(options, "keeps_singletons", False),
            rows=checked_rows(request.options.get("rows"), frame),
            # With instruments, a list such as `partial` may name some of those.
            control_lists=() if formula.endogenous else None,
        )
        call = _call(request, design, given)
        inputs = Inputs(design, request.dialect, request.seed, call, design.sample.notes + notes)
        _check_sample(inputs)
        programs = {key: value for block in design.blocks.values() for key, value in block.programs.items()}
        yield estimator.fit(inputs, options), programs


def one_or_list(fits: list[Any]) -> Any:
    return fits[0] if len(fits) == 1 else fits


def _plain(value: Any) -> Any:
    """Arrays and NumPy's numbers as Python's own, which a result can hold."""
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value


def checked_rows(rows: Any, frame: pd.DataFrame) -> BoolArray | None:
    if rows is None:
        return None
    mask = np.asarray(rows)
    if mask.dtype != np.bool_ or mask.shape != (len(frame),):
        raise OptionError(f"rows takes True or False for each of the data's {len(frame):,} rows.")
    return mask


def _with_panel(formula: Formula, fe: Any) -> Formula:
    if fe is None:
        return formula
    names = [fe] if isinstance(fe, str) else fe
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise OptionError(f"fe takes the name of the panel variable, not {fe!r}.")
    starts = {role: start for role, start in formula.starts.items() if role != "effects"}
    return replace(formula, effects=" + ".join(filter(None, [*names, formula.effects])), starts=starts)


def _with_large_factors_absorbed(
    formula: Formula, frame: pd.DataFrame, partial: Any
) -> tuple[Formula, Any, tuple[str, ...]]:
    """Thousands of strata give the same estimates as fixed effects, and then cost no memory."""
    columns = Columns(frame)
    roles = resolve(formula, columns, {"partial": partial}, {}, None).columns
    large = [
        term
        for term in roles["partial"]
        if all(part.factor and part.level is None for part in term.parts)
        and grouping(columns, term.variables, slice(None)).count > MANY_LEVELS
    ]
    gone = {term.identity for term in large}
    rest = {
        role: [term for term in roles[role] if term.identity not in gone] for role in ("partial", "controls")
    }
    if not large or not all(
        name.isidentifier() for term in (*roles["partial"], *roles["controls"]) for name in term.variables
    ):
        return formula, partial, ()
    formula = _with_panel(formula, ["#".join(term.variables) for term in large])
    if len(rest["controls"]) < len(roles["controls"]):
        starts = {role: start for role, start in formula.starts.items() if role != "controls"}
        formula = replace(formula, controls=" + ".join(term.name for term in rest["controls"]), starts=starts)
    note = (
        f"Absorbed as fixed effects, which gives the same estimates: {' '.join(term.name for term in large)}."
    )
    return formula, [term.name for term in rest["partial"]], (note,)


def _check_sample(inputs: Inputs) -> None:
    if np.ptp(inputs.outcome) == 0:
        raise DataError(f"{inputs.outcome_name} is constant in the sample, so there is nothing to explain.")
    clusters = inputs.design.groups.get("cluster", ())
    if len(clusters) > 2:
        raise OptionError(f"cluster takes one or two variables, not {len(clusters)}.")
    for group in clusters:
        if group.count < 2:
            raise DataError(f"{group.name} has one value in the sample. Clustering needs at least 2.")
    if inputs.codes("effects") and not inputs.partialling().levelled(inputs.outcome[:, None]).squares[0]:
        raise DataError(f"The fixed effects explain {inputs.outcome_name} fully. Leave out those that do.")


def _call(request: Request, design: Design, given: dict[str, Any]) -> Call:
    written = {name: stata_varlist(block.terms) for name, block in design.blocks.items() if block.names}
    lists = {name: text for name, (text, _) in written.items()}
    lists |= {
        name: " ".join(group.name for group in groups) for name, groups in design.groups.items() if groups
    }
    return Call(
        command=request.command,
        dialect=request.dialect.name,
        formula=request.formula.text,
        lists=lists,
        options={
            name: True if name == "rows" else value for name, value in given.items() if name not in lists
        },
        seed=None if isinstance(request.seed, Stream) else _plain(request.seed),
        foreign=tuple(dict.fromkeys(name for _, names in written.values() for name in names)),
        singletons=design.sample.singletons,
        recipe=_merged([block.recipe for block in design.blocks.values()]),
        unseen_as_base=request.formula.stata,
    )


def _merged(recipes: list[Recipe]) -> Recipe:
    parts = ([getattr(recipe, field.name) for recipe in recipes] for field in fields(Recipe))
    return Recipe(*({key: value for part in same for key, value in part.items()} for same in parts))
