"""A first look at large data: a random sample, which holds every level and fixes the design's columns."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ddml_py.data.columns import Columns
from ddml_py.dml.plan import Plan
from ddml_py.errors import DataError
from ddml_py.formula.roles import Roles, resolve
from ddml_py.partitioned.parts import Parts

MAX_LEVELS = 2_000
_ROWS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Survey:
    sample: pd.DataFrame
    """Complete rows, on an index of their positions."""
    examples: pd.DataFrame
    """The first complete row with each level, so that a rare one is not missed."""

    def rows(self, most: int) -> pd.DataFrame:
        """About `most` of the sample, and then the examples."""
        return _stacked(self.sample.iloc[:: max(len(self.sample) // most, 1)], self.examples)


def roles_of(plan: Plan, frame: pd.DataFrame) -> Roles:
    """`frame` needs only the columns and their types."""
    splitting = plan.splitting
    keys = {"cluster": plan.last_stage.cluster, "fcluster": splitting.fcluster, "folds": splitting.foldvars}
    return resolve(plan.formula, Columns(frame), {}, {k: v for k, v in keys.items() if v}, plan.weights)


def used_columns(plan: Plan, roles: Roles, outcome: str) -> list[str]:
    lists = {**roles.columns, **roles.groups}
    lists["outcomes"] = tuple(term for term in lists["outcomes"] if term.name == outcome)
    names = [name for terms in lists.values() for term in terms for name in term.variables]
    return list(dict.fromkeys([*names, *filter(None, [plan.weights])]))


def mixed(keys: np.ndarray, *salts: int) -> np.ndarray:
    """A hash of each key that is unrelated to its hash under other salts."""
    hashes = pd.util.hash_array(keys.astype(np.uint64))
    for salt in salts:
        hashes = pd.util.hash_array(hashes + np.uint64(salt))
    return hashes


def surveyed(parts: Parts, roles: Roles, size: int, seed: int) -> Survey:
    """The sample has about `size` rows."""
    if not parts.starts[-1]:
        raise DataError("The data has no rows.")
    kinds, factors, others = parts.frame.dtypes.to_dict(), [], []
    for role, terms in {**roles.columns, "folds": roles.groups.get("folds", ())}.items():
        for term in (term for term in terms if kinds.keys() >= set(term.variables)):
            if levels := tuple(part.variable for part in term.parts if part.factor or role == "folds"):
                factors.append(levels)
            elif role != "controls" or term.python:  # These may have a rare value that decides their kind.
                others.append(term.variables)
            # Text looks like numbers where the first rows have none of it.
            others += [(name,) for name in term.variables if not levels and kinds[name].kind in "OU"]
    look = partial(_look, factors, others, size / parts.starts[-1], seed)
    found = parts.summed(look, partial(_joined, factors, others), _ROWS_AT_ONCE, "Sampling")
    if found.sample.empty and found.examples.empty:
        raise DataError("No row has all of the formula's variables.")
    return found


Keys = list[tuple[str, ...]]


def _look(factors: Keys, others: Keys, share: float, seed: int, rows: pd.DataFrame, start: int) -> Survey:
    rows = rows.set_axis(pd.RangeIndex(start, start + len(rows)))
    rows = rows if (complete := complete_rows(rows)).all() else rows[complete]
    drawn = mixed(rows.index.to_numpy(), seed) < share * 2.0**64
    return Survey(rows[drawn], _examples(factors, others, rows))


def complete_rows(rows: pd.DataFrame) -> np.ndarray:
    columns, complete = Columns(rows), np.ones(len(rows), bool)
    for name, kind in rows.dtypes.items():
        if (
            not isinstance(kind, pd.SparseDtype)
            or np.isnan(kind.fill_value)
            or np.isnan(rows[name].array.sp_values).any()
        ):
            complete &= ~columns.missing(str(name))
    return complete


def _joined(factors: Keys, others: Keys, first: Survey, second: Survey) -> Survey:
    examples = _examples(factors, others, _stacked(first.examples, second.examples))
    return Survey(_stacked(first.sample, second.sample), examples)


def _stacked(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Partitions may each have categories of their own, which pandas would join as plain values."""
    if not (len(first) and len(second)):
        return first if len(first) else second
    kinds = {
        name: pd.CategoricalDtype(kind.categories.union(other.categories))
        for (name, kind), other in zip(first.dtypes.items(), second.dtypes, strict=True)
        if isinstance(kind, pd.CategoricalDtype) and isinstance(other, pd.CategoricalDtype) and kind != other
    }
    return pd.concat([each.astype(kinds) if kinds else each for each in (first, second)])


def _examples(factors: Keys, others: Keys, rows: pd.DataFrame) -> pd.DataFrame:
    chosen = np.zeros(len(rows), bool)
    for names in factors:
        firsts = ~rows.duplicated(list(names)).to_numpy()
        if firsts.sum() > MAX_LEVELS:
            raise DataError(
                f"{' by '.join(names)} has over {MAX_LEVELS:,} levels, too many for data read in parts."
            )
        chosen |= firsts
    for names in others:
        chosen[np.flatnonzero(~rows.duplicated(list(names)).to_numpy())[:MAX_LEVELS]] = True
    return rows[chosen]
