"""`egen`, and the commands that transform variables by their distribution."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.dofile.columns import Column, is_missing, joint_ranks, ranks, scattered
from ddml_py.dofile.commands.registry import command
from ddml_py.dofile.commands.variables import add_variable, assignment, new_variable
from ddml_py.dofile.errors import DoFileError, Unsupported
from ddml_py.dofile.expressions import Runs, Scope, called, chosen_rows, compiled, numeric_column
from ddml_py.dofile.formats import formatted
from ddml_py.dofile.grammar import Node
from ddml_py.dofile.session import Session
from ddml_py.dofile.statistics import by_group, percentiles
from ddml_py.dofile.syntax import StataCall
from ddml_py.dofile.values import finite, numeric
from ddml_py.dofile.varlists import required_names, variable_names
from ddml_py.dofile.words import integer, number, numlist, unquote
from ddml_py.errors import suggestion

_ACROSS: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "rowmean": lambda table: table.mean(axis=1),
    "rowtotal": lambda table: table.sum(axis=1),
    "rowmin": lambda table: table.min(axis=1),
    "rowmax": lambda table: table.max(axis=1),
    "rowsd": lambda table: table.std(axis=1),
    "rowmedian": lambda table: table.median(axis=1),
}
_COUNTS = ("rowmiss", "rownonmiss")
_OLD_NAMES = {"sum": "total", "rmean": "rowmean", "rsum": "rowtotal", "rmiss": "rowmiss", "rmax": "rowmax"}
_TIES = {"unique": "first", "track": "min", "field": "min"}
_OPTIONS_BY_FUNCTION = {
    **dict.fromkeys(("mean", "median", "sd", "min", "max", "count", "iqr", "std"), ""),
    **dict.fromkeys((*_ACROSS, *_COUNTS), ""),
    **dict.fromkeys(("total", "rowtotal", "tag"), "missing"),
    "group": "missing label",
    "rank": "track field unique",
    "pctile": "p",
    "cut": "group at icodes",
    "concat": "punct format",
}


@command(
    "egen, gegen",
    "main if in by",
    "by() Missing Label p() Group() at() ICodes Punct() Format() Track Field Unique",
)
def egen(session: Session, call: StataCall) -> None:
    target, expression = assignment(call)
    storage, name, _ = new_variable(target)
    parts = re.fullmatch(r"(\w+)\s*\((.*)\)", expression, re.DOTALL)
    function, argument = (
        (_OLD_NAMES.get(parts.group(1), parts.group(1)), parts.group(2)) if parts else ("", "")
    )
    if function not in _OPTIONS_BY_FUNCTION:
        raise Unsupported(
            f"The egen function '{expression}' is not supported.{suggestion(function, _OPTIONS_BY_FUNCTION)}"
        )
    if stray := set(call.options) - {"by", *_OPTIONS_BY_FUNCTION[function].split()}:
        raise Unsupported(f"The option {stray.pop()} of egen's {function}() is not supported.")
    of_list = function in (*_ACROSS, *_COUNTS, "group", "tag", "concat")
    if (of_list or function == "cut") and (call.by or "by" in call.options):
        raise DoFileError(f"egen's {function}() cannot be combined with by.", 190)
    tree = None if of_list else compiled(argument)
    data = session.data
    data.check_new(name)
    rows = chosen_rows(session, replace(call, by=()))  # egen's `if` counts _n over all the data.
    if function == "tag":
        storage, (rows, values) = "byte", (np.arange(data.size), _tags(session, call, argument, rows))
    elif tree is None:
        values = _of_list(session, call, function, required_names(data, argument), rows)
    else:
        groups = data.groups([*call.by, *variable_names(data, call.options.get("by", ""))])[rows]
        column = _argument(session, function, tree, rows, groups)
        if function == "count":
            column = np.where(is_missing(column), np.nan, 1.0)
        values = _of_column(call, function, numeric(column), ranks(groups))
    add_variable(session, name, storage, rows, values)


def _argument(session: Session, function: str, tree: Node, rows: IntArray, groups: IntArray) -> Column:
    """Stata's sums read `_n`, `_N` and subscripts within the group's chosen rows, and the others do not."""
    counts = any(
        node.data == "subscript" or node.children[0] in ("_n", "_N") for node in tree.iter_subtrees()
    )
    if function not in ("mean", "total", "count", "sd") or not (counts or "sum" in called(tree)):
        return Scope(session, rows).column(tree)
    order, whole = np.argsort(groups, kind="stable"), session.data
    session.loaded = whole.copy()
    session.loaded.take(rows[order])
    try:
        column = Scope(session, np.arange(len(rows)), Runs.of(groups[order])).column(tree)
    finally:
        session.loaded = whole
    return column[np.argsort(order)]


def _of_column(call: StataCall, function: str, values: FloatArray, groups: IntArray) -> FloatArray:
    if function == "std":
        with np.errstate(all="ignore"):
            return finite(
                (values - by_group("mean", values, groups)[groups]) / by_group("sd", values, groups)[groups]
            )
    if function == "rank":
        ties = next((rule for option, rule in _TIES.items() if option in call.options), "average")
        return pd.Series(values).groupby(groups).rank(ties, ascending="field" not in call.options).to_numpy()
    if function == "cut":
        return _cut(call, values)
    statistic = {"total": "sum", "pctile": f"p{number(call.options.get('p', '50')):g}"}.get(
        function, function
    )
    result = by_group(statistic, values, groups)
    if "missing" in call.options:
        result = np.where(by_group("count", values, groups) > 0, result, np.nan)
    return result[groups]


def _cut(call: StataCall, values: FloatArray) -> FloatArray:
    if "group" in call.options:
        codes = np.searchsorted(_quantile_cuts(values, integer(call.options["group"])), values, side="right")
        return np.where(np.isnan(values), np.nan, codes)
    edges = np.array(numlist(call.options.get("at", "")))
    if len(edges) < 2 or np.any(np.diff(edges) <= 0):
        raise DoFileError("cut() needs group(), or at() with rising numbers.")
    codes = np.searchsorted(edges, values, side="right") - 1
    inside = (codes >= 0) & (codes < len(edges) - 1)
    return np.where(inside, codes if "icodes" in call.options else edges[codes], np.nan)


def _quantile_cuts(values: FloatArray, count: int) -> FloatArray:
    if not 2 <= count <= len(values) + 1:
        raise DoFileError("The number of groups must lie between 2 and the number of observations.")
    return percentiles(values, 100 * np.arange(1, count) / count)


def _complete_groups(columns: list[Column], call: StataCall) -> FloatArray:
    complete = ~np.any([is_missing(column) for column in columns], axis=0) | ("missing" in call.options)
    codes = np.full(len(complete), np.nan)
    codes[complete] = joint_ranks([column[complete] for column in columns], int(complete.sum())) + 1
    return codes


def _of_list(session: Session, call: StataCall, function: str, names: list[str], rows: IntArray) -> Column:
    columns = [session.data[name].values[rows] for name in names]
    if function == "group":
        return _complete_groups(columns, call)
    if function == "concat":
        joint = unquote(call.options.get("punct", ""))
        style = call.options.get("format", "%9.0g")
        texts = [
            x if x.dtype == object else [formatted(value, style).strip() for value in x] for x in columns
        ]
        return np.array([joint.join(row).strip() for row in zip(*texts, strict=True)], dtype=object)
    if function in _COUNTS:
        missing = np.sum([is_missing(column) for column in columns], axis=0, dtype=float)
        return missing if function == "rowmiss" else len(columns) - missing
    table = pd.DataFrame(np.column_stack([numeric(column) for column in columns]))
    values = _ACROSS[function](table).to_numpy(float)
    return np.where(table.isna().all(axis=1), np.nan, values) if "missing" in call.options else values


def _tags(session: Session, call: StataCall, listed: str, rows: IntArray) -> FloatArray:
    codes = _complete_groups(
        [session.data[name].values[rows] for name in required_names(session.data, listed)], call
    )
    levels, first = np.unique(codes, return_index=True)
    tags = np.zeros(session.data.size)
    tags[rows[first[~np.isnan(levels)]]] = 1
    return tags


@command("xtile", "main if in", "Nquantiles()")
def quantile_groups(session: Session, call: StataCall) -> None:
    name, expression = assignment(call)
    values = numeric_column(session, expression)
    rows = chosen_rows(session, call)
    cuts = _quantile_cuts(values[rows], integer(call.options.get("nquantiles", "2")))
    session.data.add(name, _in_rows(rows, np.searchsorted(cuts, values) + 1 + 0 * values), "long")


def _in_rows(rows: IntArray, values: FloatArray) -> FloatArray:
    return scattered(values[rows], rows, len(values))


@command("winsor2", "main if in", "Cuts() Suffix() replace Trim by() Label")
def winsorise(session: Session, call: StataCall) -> None:
    cuts = sorted(numlist(call.options.get("cuts", "1 99")))
    if len(cuts) != 2 or cuts[0] < 0 or cuts[1] > 100:
        raise DoFileError("cuts() needs two percentiles from 0 to 100.")
    data, trims = session.data, "trim" in call.options
    rows = chosen_rows(session, call)
    groups = data.groups(variable_names(data, call.options.get("by", "")))
    for name in required_names(data, call.main):
        values = data.numbers(name)
        low, high = (by_group(f"p{cut:g}", _in_rows(rows, values), groups)[groups] for cut in cuts)
        clipped = np.clip(values, low, high)
        result = _in_rows(rows, np.where(trims & (clipped != values), np.nan, clipped))
        if "replace" in call.options:
            whole = values.copy()
            whole[rows] = result[rows]
            data.assign(name, whole)
        else:
            suffix = call.options.get("suffix", "_tr" if trims else "_w")
            data.add(name + suffix, result, "double" if data[name].storage in ("double", "long") else "float")


@command("winsor", "main if in", "Generate() p() h() HIGHonly LOWonly")
def winsorise_by_count(session: Session, call: StataCall) -> None:
    values = _in_rows(chosen_rows(session, call), session.data.numbers(call.main))
    ordered = np.sort(values[~np.isnan(values)])
    count = (
        integer(call.options["h"])
        if "h" in call.options
        else int(number(call.options.get("p", "")) * len(ordered))
    )
    if not 0 < count < len(ordered) / 2:
        raise DoFileError(
            "winsor needs p() or h() to take at least one value, and under half, from each tail."
        )
    low = -np.inf if "highonly" in call.options else ordered[count]
    high = np.inf if "lowonly" in call.options else ordered[-count - 1]
    session.data.add(
        call.options.get("generate", ""), np.clip(values, low, high), session.data[call.main].storage
    )


@command("center", "main if in by", "PREfix() Standardize Replace Double")
def center(session: Session, call: StataCall) -> None:
    data = session.data
    rows, groups = chosen_rows(session, call), data.groups(call.by)
    for name in required_names(data, call.main):
        values = _in_rows(rows, data.numbers(name))
        standard = "standardize" in call.options
        values = (
            _of_column(call, "std", values, groups)
            if standard
            else values - by_group("mean", values, groups)[groups]
        )
        target = call.options.get("prefix", "c_") + name
        if "replace" in call.options:
            data.variables.pop(target, None)
        data.add(target, values, "double" if "double" in call.options else session.default_storage)
