"""A frame's columns by name, as numbers or as groups, whatever their storage type."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import as_strided
from pandas.api.types import infer_dtype

from ddml_py.arrays import BoolArray, FloatArray, IntArray
from ddml_py.data.checks import listing, refuse_numbers_as_text
from ddml_py.data.groups import Group, encode
from ddml_py.errors import DataError, suggestion

Kind = Literal["number", "category", "text"]
Rows = IntArray | slice

# From this many neighbours on, one slice of the frame is quicker than fetching each column.
_SLICED_COLUMNS = 8
# Above this many rows, columns stored apart are not worth joining.
_TALL_ROWS = 10_000
# Up to this many rows, copying a column is quicker than finding its address.
_VIEWED_ROWS = 25_000
_NUMBER_TYPES = (Real, Decimal, np.bool_)


class Columns:
    """Read access to a frame. It keeps what it fetches, so it serves one call, not a changing frame."""

    def __init__(self, frame: pd.DataFrame, brief: bool = False) -> None:
        """`brief` promises that no matrix outlives the call, so none needs a guard against later edits."""
        self._brief = brief
        # pandas copies `attrs`, labels and all, into each column that it hands out.
        self.frame = pd.DataFrame(frame, copy=False) if frame.attrs else frame
        self.names = [str(name) for name in frame.columns.tolist()]
        self.position = {name: at for at, name in enumerate(self.names)}
        self._dtypes = frame.dtypes.tolist()
        unique = len(self.position) == len(self.names)
        self._repeated = {} if unique else {n: k for n, k in Counter(self.names).items() if k > 1}
        self._stored: dict[str, Any] = {}
        self._slices: dict[tuple[int, int], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def locate(self, name: str) -> int:
        if name in self._repeated:
            raise DataError(f"The data has {self._repeated[name]} columns named {name}. Rename all but one.")
        if name not in self.position:
            raise DataError(self.absence(name))
        return self.position[name]

    def absence(self, name: str) -> str:
        """The message for a name that no column has."""
        if name in self.frame.index.names:
            return f"'{name}' is in the data's index. Make it a column with reset_index()."
        return f"The data has no column '{name}'.{suggestion(str(name), self.names)}"

    def stored(self, name: str) -> Any:
        """The column as a NumPy array of numbers or dates, or else as a categorical, with text sorted."""
        if name not in self._stored:
            self._stored[name] = _simplified(name, self.frame.iloc[:, self.locate(name)])
        return self._stored[name]

    def kind(self, name: str) -> Kind:
        dtype = self._dtypes[self.locate(name)]
        if dtype.kind in "fiubmM" or not isinstance(self.stored(name), pd.Categorical):
            return "number"
        return "category" if isinstance(dtype, pd.CategoricalDtype) else "text"

    def holds_numbers(self, name: str) -> bool:
        kind = self.kind(name)
        return self.stored(name).categories.dtype.kind in "fiub" if kind == "category" else kind == "number"

    def holds_dates(self, name: str) -> bool:
        return self._dtypes[self.locate(name)].kind not in "fiub" and self.stored(name).dtype.kind == "M"

    def missing(self, name: str) -> BoolArray:
        return np.asarray(pd.isna(self.stored(name)))

    def numbers(self, name: str, rows: Rows = slice(None)) -> FloatArray:
        """The column as float64, with dates in days. It may be the frame's own memory."""
        return self._numeric(name)[rows].astype(np.float64, copy=False)

    def group(self, name: str, rows: Rows = slice(None)) -> Group:
        """The column's values in sorted order, whatever the order of its categories."""
        dtype = self._dtypes[self.locate(name)]
        if dtype.kind in "iu" and self.stored(name).dtype.kind == "f":
            # Beside a gap, whole numbers are stored as floats, which merge long ones.
            return encode(name, self.frame.iloc[:, self.locate(name)].array[rows])
        values = self.stored(name)[rows]
        if self.kind(name) == "category":
            values = _simplified(name, pd.Series(np.asarray(values)))
        group = encode(name, values)
        if group.count and group.levels.dtype == np.float64 and np.abs(group.levels[[0, -1]]).max() > 2**53:
            raise DataError(
                f"{name} holds identifiers as floats, which have too few digits to keep them apart. "
                "Read it as text or as integers."
            )
        return group

    def slabs(self, names: Sequence[str]) -> Iterator[np.ndarray]:
        """Matrices of numbers that, side by side, hold these columns. Most are the frame's own memory."""
        positions = [self.locate(name) for name in names]
        first = 0
        for last, at in enumerate(positions, start=1):
            if last < len(names) and positions[last] == at + 1 and self._dtypes[at + 1] == self._dtypes[at]:
                continue
            if self._sliceable(positions[first], at + 1):
                yield self._slice(positions[first], at + 1)
            else:
                yield from (self._numeric(name)[:, None] for name in names[first:last])
            first = last

    def _sliceable(self, start: int, stop: int) -> bool:
        dtype = self._dtypes[start]
        if stop - start < _SLICED_COLUMNS or not isinstance(dtype, np.dtype) or dtype.kind not in "fiub":
            return False
        ends = self.names[start], self.names[stop - 1]
        return len(self) <= _TALL_ROWS or _owner(self.stored(ends[0])) is _owner(self.stored(ends[1]))

    def _slice(self, start: int, stop: int) -> np.ndarray:
        if (start, stop) not in self._slices:
            view = self._view(start, stop) if self._brief and len(self) > _VIEWED_ROWS else None
            self._slices[start, stop] = (
                np.asarray(_Held(self.frame.iloc[:, start:stop])) if view is None else view
            )
        return self._slices[start, stop]

    def _view(self, start: int, stop: int) -> np.ndarray | None:
        """Evenly spaced columns where they lie. Without copy-on-write, pandas would copy them to slice."""
        if not (first := self.stored(self.names[start])).flags.writeable:
            return None
        columns = [self.stored(name) for name in self.names[start:stop]]
        gaps = np.diff([each.ctypes.data for each in columns])
        if np.ptp(gaps) or any(_owner(c) is not _owner(first) or c.strides != first.strides for c in columns):
            return None
        shape, strides = (len(first), len(columns)), (first.strides[0], gaps[0])
        return as_strided(first, shape, strides, writeable=False)

    def _numeric(self, name: str) -> np.ndarray:
        values = self.stored(name)
        if self.kind(name) == "category":
            values = _simplified(name, pd.Series(np.asarray(values)))
        if values.dtype.kind in "mM":
            since = values - np.datetime64("1970-01-01") if values.dtype.kind == "M" else values
            return since / np.timedelta64(1, "D")
        if isinstance(values, pd.Categorical):
            refuse_numbers_as_text(encode(name, values))
            raise DataError(
                f"{name} must hold numbers (0/1 if it is binary), but has "
                f"{listing(list(values.categories))}. Recode it, or write i.{name} for its dummies; "
                f"ib(level).{name} names the level that the others are compared with."
            )
        return values


class _Held:
    """A slice's memory, tied to the slice: while that lives, pandas copies before it edits the frame."""

    def __init__(self, part: pd.DataFrame) -> None:
        self.part, self.values = part, part.to_numpy()
        self.__array_interface__ = self.values.__array_interface__


def numbers(frame: pd.DataFrame, name: str) -> FloatArray:
    """One column as float64, with NaN where it is missing. Never write to the result."""
    return Columns(frame).numbers(name)


def _owner(values: np.ndarray) -> object:
    return values if values.base is None else values.base


def _simplified(name: str, column: pd.Series) -> Any:
    dtype = column.dtype
    if dtype.kind == "c":
        raise DataError(f"{name} holds complex numbers. Give its real and imaginary parts as two columns.")
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubmM":
        return column.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        # An empty category is missing, as empty text is.
        return (column.cat.remove_categories("") if "" in dtype.categories else column).array
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.start_time.to_numpy()
    if dtype.kind in "iu" and not column.hasnans:
        return column.to_numpy(dtype=f"{dtype.kind}8")
    if dtype.kind in "fiub":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if dtype.kind in "mM":
        return _dates(column, dtype.kind == "M")
    return _from_objects(column)


def _dates(column: pd.Series, absolute: bool) -> np.ndarray:
    if absolute:
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return pd.to_timedelta(column).to_numpy(dtype="timedelta64[us]")


def _from_objects(column: pd.Series) -> Any:
    try:
        codes, found = pd.factorize(column)
    except (TypeError, NotImplementedError):  # Cells that hold lists.
        codes, found = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    values = found.to_numpy(dtype=object)
    content = infer_dtype(values)
    if content in ("date", "datetime", "datetime64", "timedelta", "timedelta64"):
        return _dates(column, content.startswith("date"))
    long = content == "integer" and np.abs(values).max() > 2**53  # float64 would merge such identifiers.
    if long and codes.min() >= 0 and np.abs(values).max() < 2**63:
        return values.astype(np.int64)[codes]
    if not long and all(isinstance(value, _NUMBER_TYPES) for value in values):
        return np.append(values.astype(np.float64), np.nan)[codes]
    # Empty text is missing, as in Stata.
    # One accent can be stored in two ways.
    text = encode(
        "", np.array([unicodedata.normalize("NFC", str(value)) or None for value in values], dtype=object)
    )
    return pd.Categorical.from_codes(np.append(text.codes, -1)[codes], pd.Index(text.levels, dtype=object))
