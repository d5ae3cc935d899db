"""From a formula and a frame to the estimation sample and its matrices."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ddml_py.arrays import BoolArray
from ddml_py.data.columns import Columns
from ddml_py.data.groups import Group, level_text
from ddml_py.data.sample import Needs, Sample, grouping, select_sample
from ddml_py.errors import DataError, FormulaError, OptionError, check_choice, suggestion
from ddml_py.formula.block import Block, build_block
from ddml_py.formula.control_group import control_mean
from ddml_py.formula.enriched import enriched_block
from ddml_py.formula.no_constant import with_every_level
from ddml_py.formula.parts import Formula, parse_formula
from ddml_py.formula.roles import Roles, Terms, refuse_two_roles, resolve
from ddml_py.formula.terms import Identity
from ddml_py.formula.values import Values
from ddml_py.formula.varlist import Items

MISSING_RULES = ("drop", "stata", "fill", "keep")


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    sample: Sample
    labels: dict[str, str]
    """Stata's labels of the variables used."""
    blocks: dict[str, Block]
    """By role: outcomes, treatments, endogenous, instruments and controls; then by the name of each list."""
    groups: dict[str, tuple[Group, ...]]
    """The fixed effects under "effects", then each key under its name."""
    control_mean: float | None = None
    """The mean outcome of the control group, if there plainly is one."""


def build_design(
    formula: str | Formula,
    frame: pd.DataFrame,
    *,
    lists: Mapping[str, Items] | None = None,
    keys: Mapping[str, Items] | None = None,
    weights: str | None = None,
    missing: str = "drop",
    outcome: str | None = None,
    drop_singletons: bool = False,
    rows: BoolArray | None = None,
    check_roles: bool = True,
    control_lists: Collection[str] | None = None,
    others: Mapping[str, Items] | None = None,
    keep_missing_outcomes: bool = False,
    enrich: bool = False,
    spanning: Collection[str] = (),
    every_level: Collection[str] = (),
    brief: bool = False,
) -> Design:
    """Fix the sample, then build every list on it.

    `lists` are further lists of variables; those in `control_lists`, by default all, are checked and filled
    as controls are. `keys` name clusters and folds. With `outcome`, the other outcomes cost no rows.
    `others` are lists with a role of their own, so that `.` leaves them out and no other list may hold them.
    With `enrich`, dates among the controls bring their calendar, and large factors become "levels".
    In a model without a constant, `spanning` are the markers of the factors that may keep every level.
    The factors of the lists in `every_level` have no base, as in Stata's own lassos.
    A `brief` design ends with the call, so its matrices may be the frame's own memory under any pandas.
    Rows that lack a key, a fixed effect or a weight are dropped under every rule for `missing`.
    """
    if missing != "trees":  # Gaps in the controls then stay as NaN, which only forests can take.
        check_choice("missing", missing, MISSING_RULES)
    if weights is not None and not isinstance(weights, str):
        raise OptionError(f"weights takes the name of a column, not a {type(weights).__name__}.")
    formula, columns, lists = parse_formula(formula), Columns(frame, brief), lists or {}
    controls = list(lists if control_lists is None else control_lists)
    roles = resolve(formula, columns, lists, keys or {}, weights, others)
    if check_roles:
        refuse_two_roles(roles, controls, others or (), formula.stata)
    if outcome is not None:
        roles = _with_one_outcome(roles, outcome)
    if spanning:
        roles = with_every_level(roles, spanning)
    filled = ["controls", *controls] if missing in ("fill", "keep") else []
    lenient = roles.columns if missing == "stata" else filled
    if missing == "trees":
        lenient = ["controls"]
    if keep_missing_outcomes:
        lenient = [*lenient, "outcomes"]
    sample = select_sample(columns, _needs(roles, lenient, weights, drop_singletons), rows)
    values = {fill: Values(columns, sample, fill, frame.attrs.get("value_labels")) for fill in (False, True)}
    blocks = {
        name: build_block(
            _without_bases(terms) if name in every_level else terms,
            values[name in filled],
            _margins(roles, name),
            roomy=brief and name == "controls" and bool(roles.groups["effects"]),
        )
        for name, terms in roles.columns.items()
        if not (enrich and name == "controls")
    }
    _check_widths(blocks)
    groups = {
        name: tuple(grouping(columns, term.variables, sample.selector) for term in terms)
        for name, terms in roles.groups.items()
    }
    if enrich:
        blocks["controls"], groups["levels"] = enriched_block(
            roles.columns["controls"], values["controls" in filled], _margins(roles, "controls")
        )
    mean = control_mean(blocks, values[False], sample.weights)
    return Design(formula, sample, _labels(frame, roles), blocks, groups, mean)


def _without_bases(terms: Terms) -> Terms:
    return tuple(
        term._replace(parts=tuple(part._replace(base="n") if part.factor else part for part in term.parts))
        for term in terms
    )


def _with_one_outcome(roles: Roles, outcome: str) -> Roles:
    by_name = {term.name: term for term in roles.columns["outcomes"]}
    if outcome not in by_name:
        raise FormulaError(f"{outcome} is not an outcome of the formula.{suggestion(outcome, by_name)}")
    return replace(roles, columns=roles.columns | {"outcomes": (by_name[outcome],)})


def _variables(lists: Iterable[Terms]) -> list[str]:
    return [name for terms in lists for term in terms for name in term.variables]


def _needs(roles: Roles, lenient: Collection[str], weights: str | None, drop_singletons: bool) -> Needs:
    strict = [terms for name, terms in roles.columns.items() if name not in lenient]
    complete = _variables([*strict, *roles.groups.values()]) + ([] if weights is None else [weights])
    numbers = [_continuous(terms) for terms in roles.columns.values() if terms]
    shared = [term.variables for term in roles.groups["effects"]] if drop_singletons else []
    return Needs(numbers, complete, weights, shared)


def _continuous(terms: Terms) -> Sequence[str]:
    return list({part.variable: None for term in terms for part in term.parts if part.marker in ("", "c")})


def _margins(roles: Roles, name: str) -> set[Identity]:
    """The terms beside which a list's products are estimated, if it has any."""
    if not any(term.joint for term in roles.columns[name]):
        return set()
    beside = {
        "treatments": ["controls"],
        "endogenous": ["treatments", "controls"],
        "instruments": ["treatments", "controls"],
    }
    lists = [roles.columns[role] for role in (name, *beside.get(name, ()))] + [roles.groups["effects"]]
    return {term.identity for terms in lists for term in terms}


def _check_widths(blocks: dict[str, Block]) -> None:
    """Each outcome is one column, and a factor of one level leaves no role empty."""
    outcomes = blocks["outcomes"]
    for term, width in zip(
        outcomes.terms, np.bincount(outcomes.term_of, minlength=len(outcomes.terms)), strict=True
    ):
        if width != 1:
            raise FormulaError(
                f"The outcome {term.name} gives {width} columns, not one. Name a level, as in 2.g."
            )
    for role in ("treatments", "endogenous", "instruments"):
        if blocks[role].terms and not blocks[role].names:
            raise DataError(f"{blocks[role].terms[0].name} does not vary in the rows used: it has one level.")


def _labels(frame: pd.DataFrame, roles: Roles) -> dict[str, str]:
    """The labels of the variables used, and of each level of a factor under a name such as 2.region."""
    known, by_level = (frame.attrs.get(key) or {} for key in ("variable_labels", "value_labels"))
    if not known and not by_level:
        return {}
    used = _variables([*roles.columns.values(), *roles.groups.values()])
    parts = (part for terms in roles.columns.values() for term in terms for part in term.parts)
    factors = dict.fromkeys(part.variable for part in parts if part.factor and part.variable in by_level)
    levels = {f"{level_text(code)}.{name}": text for name in factors for code, text in by_level[name].items()}
    return {name: known[name] for name in used if known.get(name)} | levels
