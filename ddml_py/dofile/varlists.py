"""Lists of variables in a do-file."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from ddml_py.dofile.dataset import Dataset
from ddml_py.dofile.errors import MAX_VARIABLES, DoFileError, check_limit
from ddml_py.dofile.panel import operators, shifted
from ddml_py.dofile.words import NAME, check_name, numlist
from ddml_py.errors import FormulaError
from ddml_py.formula.terms import Term, plain_term
from ddml_py.formula.varlist import expand

_SHIFTED = re.compile(
    rf"(?<![\w.])(c\.?|i\.?)?((?:[LFDSlfds]\d*\.?){{0,5}}?[LFDSlfds])"
    rf"(\d*|\([\d /()]+\))\.(\([^()]*\)|{NAME}[\w*?]*)"
)
_WHOLE_NAME = re.compile(rf"(?<![\w*?~])(?!_all\b){NAME}(?![\w*?~.(]|\)\.)")


@lru_cache(maxsize=2)
def _headings(names: tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame(np.empty((0, len(names))), columns=names)


def terms(data: Dataset, text: str, extra: Iterable[str] = ()) -> tuple[Term, ...]:
    typed = text.split()
    if all(name in data.variables for name in typed):
        return tuple(map(plain_term, typed))
    # The reader of lists always completes an abbreviation, so a name that may not be one is looked up first.
    for name in () if data.abbreviates else _WHOLE_NAME.findall(tidy_list(text)):
        data.full_name(name)
    try:
        return expand(tidy_list(text), _headings((*data.variables, *extra)), stata=True)
    except FormulaError as error:
        raise DoFileError(str(error), 111) from None


def variable_names(data: Dataset, text: str) -> list[str]:
    """The variables of a list that may have ranges, wildcards and abbreviations, but no operators."""
    if text.strip() == "_all":
        return list(data.variables)
    found = terms(data, text)
    if special := [term.name for term in found if not term.plain]:
        raise DoFileError(f"Factor variables such as {special[0]} are not allowed here.", 101)
    return [term.variables[0] for term in found]


def variables_in(data: Dataset, text: str) -> set[str]:
    """The variables that the terms of a list are made of."""
    return {name for term in terms(data, text) for name in term.variables}


def required_names(data: Dataset, text: str) -> list[str]:
    if not (names := variable_names(data, text)):
        raise DoFileError("A list of variables is needed.", 100)
    return names


def new_names(text: str) -> list[str]:
    """Names for new variables, where `x1-x3` is x1, x2 and x3."""
    names = []
    for item in closed_ranges(text).split():
        if numbered := re.fullmatch(r"(\w*?)(\d{1,9})-\1(\d{1,9})", item):
            first, last = int(numbered.group(2)), int(numbered.group(3))
            check_limit(last - first, MAX_VARIABLES, "variables")
            names += [f"{numbered.group(1)}{k}" for k in range(first, last + 1)]
        else:
            names.append(item)
    return [check_name(name) for name in names]


def closed_ranges(text: str) -> str:
    """The list without blanks around the dash of a range, so that each range is one word."""
    return re.sub(r" ?- ?", "-", " ".join(text.split()))


def tidy_list(text: str) -> str:
    """One blank between items. Stata also reads `# #` as `##`, and `c(a b)` as `c.(a b)`."""
    text = re.sub(r" ?# ?", "#", " ".join(text.split()))
    return re.sub(r"(?<![\w.])([ci])(?:\. ?\(|\((?![\d /]+\)\.))", r"\1.(", text)


def with_shifted(data: Dataset, text: str, columns: dict[str, np.ndarray]) -> str:
    """The list with its time-series terms spelled out, whose values are added to `columns`."""

    def spelled(match: re.Match[str]) -> str:
        marker, letters, orders, variables = match.groups()
        suffixes = [f"{order:g}" for order in numlist(orders[1:-1])] if "(" in orders else [orders]
        names = [
            _shifted_name(letters + suffix, name)
            for name in variable_names(data, variables.strip("()"))
            for suffix in suffixes
        ]
        columns.update({name: shifted(data, name) for name in names if name not in data.variables})
        listed = " ".join(names)
        return f"{marker[0]}.({listed})" if marker else listed if len(names) == 1 else f"({listed})"

    return _SHIFTED.sub(spelled, text) if "." in text else text


def has_shifted(text: str) -> bool:
    return bool(_SHIFTED.search(text))


def _shifted_name(prefix: str, name: str) -> str:
    prefix = "".join(
        letter + (str(order) if order > 1 else "") for letter, order in operators(prefix) if order
    )
    return f"{prefix}.{name}" if prefix else name
