"""Fixed effects that a command gets from its options, and not from its formula."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ddml_py.data.columns import Columns
from ddml_py.data.sample import grouping
from ddml_py.errors import OptionError
from ddml_py.formula.parts import Formula
from ddml_py.formula.roles import resolve

MANY_LEVELS = 500
"""The most levels of a partialled-out factor that become dummies, if it could be absorbed instead."""


def with_panel(formula: Formula, fe: Any) -> Formula:
    if fe is None:
        return formula
    names = [fe] if isinstance(fe, str) else fe
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise OptionError(f"fe takes the name of the panel variable, not {fe!r}.")
    starts = {role: start for role, start in formula.starts.items() if role != "effects"}
    return replace(formula, effects=" + ".join(filter(None, [*names, formula.effects])), starts=starts)


def with_large_factors_absorbed(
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
    formula = with_panel(formula, ["#".join(term.variables) for term in large])
    if len(rest["controls"]) < len(roles["controls"]):
        starts = {role: start for role, start in formula.starts.items() if role != "controls"}
        formula = replace(formula, controls=" + ".join(term.name for term in rest["controls"]), starts=starts)
    note = (
        f"Absorbed as fixed effects, which gives the same estimates: {' '.join(term.name for term in large)}."
    )
    return formula, [term.name for term in rest["partial"]], (note,)
