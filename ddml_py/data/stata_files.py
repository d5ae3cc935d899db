"""Stata's .dta files, with their labels, formats and extended missing values."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.io.stata import StataMissingValue, StataNonCatValueLabel, StataWriterUTF8

from ddml_py.arrays import FloatArray, IntArray

_TYPES = {"b": "byte", "h": "int", "l": "long", "f": "float", "d": "double"}
_PANDAS_TYPES = {"byte": "int8", "int": "int16", "long": "int32", "float": "float32", "double": "float64"}
# The bits of `.` in each type, and the step to `.a`.
_MISSING_BITS = {
    "int8": (101, 1),
    "int16": (32_741, 1),
    "int32": (2_147_483_621, 1),
    "float32": (0x7F00_0000, 1 << 11),
    "float64": (0x7FE0 << 48, 1 << 40),
}
_QUIET_NAN, _LETTER_SHIFT = 0x7FF8 << 48, 40


def missing_value(letter: int | IntArray) -> Any:
    """`.` for 0, `.a` for 1, and so on. Each is a NaN, with the letter in bits that float32 keeps too."""
    return (np.asarray(letter, np.int64) << _LETTER_SHIFT | _QUIET_NAN).view(np.float64)[()]


def missing_letters(values: FloatArray | float) -> IntArray:
    """The reverse of `missing_value`, with 0 for a number."""
    return np.where(np.isnan(values), np.asarray(values, np.float64).view(np.int64) >> _LETTER_SHIFT & 31, 0)


def read_stata(file: IO[bytes], letters: bool) -> pd.DataFrame:
    """With `letters`, which is slower, `.a` to `.z` are told apart from `.`."""
    reader: Any = pd.read_stata(
        _past_format_110(file),
        iterator=True,
        convert_categoricals=False,
        convert_dates=False,
        convert_missing=letters,
    )
    with reader:
        frame = reader.read()
        labels, label_sets, title = reader.variable_labels(), reader.value_labels(), reader.data_label
        # pandas has no public way to tell which set of labels, type or format a variable has.
        set_names, types, formats = (
            dict(zip(frame.columns, each, strict=True))
            for each in (reader._lbllist, reader._typlist, reader._fmtlist)
        )
    for name in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:
        if types[name] in _TYPES:
            frame[name] = _with_letters(frame[name]).astype(np.float32 if types[name] == "f" else np.float64)
    # The square of a byte would wrap around in pandas, as it never does in Stata.
    widened = {name: own.astype(np.int64) if own.dtype.kind == "i" else own for name, own in frame.items()}
    frame = pd.DataFrame(widened, frame.index)
    sets = {name: {int(code): text for code, text in each.items()} for name, each in label_sets.items()}
    frame.attrs = {
        "variable_labels": {name: label for name, label in labels.items() if label},
        "value_labels": {name: sets[own] for name, own in set_names.items() if own in sets},
        "storage_types": {name: _TYPES.get(code, "str") for name, code in types.items()},
    }
    if letters:
        frame.attrs |= {"formats": formats, "label_sets": sets, "label_names": set_names, "title": title}
    return frame


def _past_format_110(file: IO[bytes]) -> IO[bytes]:
    """Format 110, which R's `write.dta` writes, is 111 with older codes for the types. pandas 2 lacks it."""
    version = file.read(1)
    file.seek(0)
    if version != bytes([110]):
        return file
    content = bytearray(file.read())
    types = slice(109, 109 + int.from_bytes(content[4:6], "big" if content[1:2] == b"\1" else "little"))
    numeric = dict(zip(b"bilfd", range(251, 256), strict=True))
    content[0], content[types] = 111, bytes(numeric.get(code, code - 127) for code in content[types])
    return BytesIO(content)


def _with_letters(column: pd.Series) -> FloatArray:
    cells = column.to_numpy(copy=True)
    rows = [at for at, cell in enumerate(cells) if type(cell) is StataMissingValue]
    letters = np.array([max(ord(cell.string[-1]) - ord("a") + 1, 0) for cell in cells[rows]])
    cells[rows] = 0.0
    values = cells.astype(np.float64)
    values[rows] = missing_value(letters)
    return values


class _Writer(StataWriterUTF8):
    """pandas names each set of value labels after a variable, and Stata's variables share theirs."""

    label_names: list[str]

    def _write_value_label_names(self) -> None:
        variables, self.varlist = self.varlist, self.label_names  # type: ignore[has-type]
        self._has_value_labels = np.ones(len(variables), bool)
        super()._write_value_label_names()
        self.varlist = variables


def write_stata(columns: Mapping[str, np.ndarray], attrs: Mapping[str, Any], path: Path) -> None:
    """Columns of floats or text, with `attrs` as `read_stata` gives them."""
    types = {name: _PANDAS_TYPES[kind] for name, kind in attrs["storage_types"].items() if kind != "str"}
    filled = {
        name: np.nan_to_num(x).astype(types[name]) if name in types else x for name, x in columns.items()
    }
    labels = {"variable_labels": attrs["variable_labels"], "data_label": attrs["title"]}
    writer = _Writer(path, pd.DataFrame(filled), write_index=False, **labels)
    for at, (name, values) in enumerate(columns.items()):
        writer.fmtlist[at] = attrs["formats"].get(name) or writer.fmtlist[at]
        if name in types and (missing := np.isnan(values)).any():
            stored = writer.data.iloc[:, at].to_numpy(copy=True)
            start, step = _MISSING_BITS[stored.dtype.name]
            stored.view(f"i{stored.itemsize}")[missing] = start + step * missing_letters(values[missing])
            writer.data.isetitem(at, stored)
    writer.label_names = [attrs["label_names"].get(name, "") for name in columns]
    writer._value_labels = [
        StataNonCatValueLabel(name, {int(code): text for code, text in each.items()}, "utf-8")
        for name, each in attrs["label_sets"].items()
    ]
    writer.write_file()
