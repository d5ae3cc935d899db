"""The estimation sample: which rows are used, and why the others are not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ddml_py.arrays import BoolArray, FloatArray, IntArray
from ddml_py.data.checks import counted
from ddml_py.data.columns import Columns, Rows
from ddml_py.data.groups import Group, cross, singletons
from ddml_py.errors import DataError

_NAMED_IN_NOTE = 5


@dataclass(frozen=True, eq=False)
class Sample:
    rows: IntArray
    """Positions in the input, ascending."""
    index: pd.Index
    total: int
    """Rows in the input."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Rows left out because each variable is missing. A row counts for every variable that it lacks."""
    weights: FloatArray | None = None
    """Scaled to a mean of 1."""
    weight_total: float | None = None
    """The sum of the weights as given."""
    zero_weights: int = 0
    singletons: int = 0

    @property
    def nobs(self) -> int:
        return len(self.rows)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the sample lost, in sentences."""
        notes = []
        if self.dropped:
            worst = sorted(self.dropped.items(), key=lambda item: -item[1])
            named = ", ".join(f"{name} ({count:,})" for name, count in worst[:_NAMED_IN_NOTE])
            others = f" and {len(worst) - _NAMED_IN_NOTE:,} more" if len(worst) > _NAMED_IN_NOTE else ""
            notes.append(f"Rows with missing values are dropped: {named}{others}.")
        if self.zero_weights:
            notes.append(f"Dropped {counted(self.zero_weights, 'row')} with a weight of 0.")
        if self.singletons:
            notes.append(f"Dropped {counted(self.singletons, 'row')} alone in a group of a fixed effect.")
        return tuple(notes)

    @property
    def selector(self) -> Rows:
        """An index for the rows that copies nothing when all are used."""
        return slice(None) if self.nobs == self.total else self.rows


@dataclass(frozen=True)
class Needs:
    """What a row must have to be used."""

    numbers: Sequence[Sequence[str]] = ()
    """Lists of variables that enter as numbers, and so must not be infinite."""
    complete: Sequence[str] = ()
    """Variables that must not be missing."""
    weights: str | None = None
    shared: Sequence[Sequence[str]] = ()
    """Fixed effects, each by its variables, in which a row must not be alone."""


def select_sample(columns: Columns, needs: Needs, rows: BoolArray | None = None) -> Sample:
    """Drop the rows that fall short, once for all equations. `rows` marks the candidates."""
    keep = np.ones(len(columns), dtype=bool) if rows is None else np.array(rows, dtype=bool)
    suspects = dict.fromkeys(name for names in needs.numbers for name in _not_all_finite(columns, names))
    clean = {name for names in needs.numbers for name in names}.difference(suspects)
    dropped = _drop_incomplete(columns, [name for name in needs.complete if name not in clean], keep)
    zero_weights = 0 if needs.weights is None else _drop_weightless(columns, needs.weights, keep)
    for name in suspects:
        _refuse_infinite(name, columns.numbers(name), keep)
    kept = np.flatnonzero(keep)
    lonely = 0
    if needs.shared and len(kept):
        alone = singletons([grouping(columns, names, kept) for names in needs.shared])
        kept, lonely = kept[~alone], int(alone.sum())
    if not len(kept):
        raise DataError(_why_empty(len(columns), dropped, zero_weights, lonely))
    index = columns.frame.index if len(kept) == len(columns) else columns.frame.index[kept]
    weights = total = None
    if needs.weights is not None:
        given = columns.numbers(needs.weights, kept)
        weights, total = given / given.mean(), float(given.sum())
    return Sample(kept, index, len(columns), dropped, weights, total, zero_weights, lonely)


def grouping(columns: Columns, names: Sequence[str], rows: Rows) -> Group:
    """The groups that one variable forms, or several together."""
    groups = [columns.group(name, rows) for name in names]
    return groups[0] if len(groups) == 1 else cross("#".join(names), groups)


def _not_all_finite(columns: Columns, names: Sequence[str]) -> Iterator[str]:
    first = 0
    for slab in columns.slabs(names):
        if slab.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                finite = np.isfinite(np.einsum("ij->j", slab))  # Twice as fast as `sum`.
            yield from (names[first + at] for at in np.flatnonzero(~finite).tolist())
        first += slab.shape[1]


def _drop_incomplete(columns: Columns, names: Sequence[str], keep: BoolArray) -> dict[str, int]:
    candidates = keep.copy()
    dropped = {}
    for name in dict.fromkeys(names):
        lacking = columns.missing(name) & candidates
        if count := int(np.count_nonzero(lacking)):
            dropped[name] = count
            keep &= ~lacking
    return dropped


def _drop_weightless(columns: Columns, name: str, keep: BoolArray) -> int:
    weights = columns.numbers(name)
    _refuse_infinite(name, weights, keep)
    if negative := int(np.count_nonzero((weights < 0) & keep)):
        raise DataError(
            f"The weight {name} is negative in {counted(negative, 'row')}. Correct or drop those rows."
        )
    zero = (weights == 0) & keep
    keep &= ~zero
    return int(np.count_nonzero(zero))


def _refuse_infinite(name: str, values: FloatArray, keep: BoolArray) -> None:
    if count := int(np.count_nonzero(np.isinf(values) & keep)):
        raise DataError(
            f"{name} has {counted(count, 'infinite value')}, as the log of 0 or a division by 0 gives. "
            "Correct them, or set them to NaN to leave those rows out."
        )


def _why_empty(total: int, dropped: dict[str, int], zero_weights: int, lonely: int) -> str:
    if not total:
        return "The data has no rows."
    worst = sorted(dropped, key=lambda name: -dropped[name])[:_NAMED_IN_NOTE]
    causes = [f"{name} is missing in {dropped[name]:,}" for name in worst]
    causes += [f"the weight is 0 in {zero_weights:,}"] if zero_weights else []
    causes += [f"{lonely:,} are alone in a group of a fixed effect"] if lonely else []
    return f"No rows are left of {total:,}: {'; '.join(causes) or 'none meets the condition'}."
