"""Reading data files, and taking frames of other libraries."""

import gzip
import io
import os
import urllib.request
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd

from ddml_py.data.delimited import TextOptions, read_delimited, read_sheet
from ddml_py.data.rfiles import read_r
from ddml_py.errors import DataError, DDMLError, OptionError, import_extra, suggestion

TIMEOUT_SECONDS = 15

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".raw")
_SHEETS = (".xlsx", ".xlsm")
_R = (".rda", ".rdata", ".rds")
_SUFFIXES = (".dta", *_TEXT, *_SHEETS, ".parquet", *_R)
_STATA_TYPES = {"b": "byte", "h": "int", "l": "long", "f": "float", "d": "double"}


class DownloadError(DataError):
    """A file could not be fetched."""


def read(
    source: str | os.PathLike[str],
    *,
    element: str | None = None,
    sheet: str | int | None = None,
    float32: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a Stata, text, Excel, Parquet or R file from a path or URL, by its suffix.

    `element` picks an object of an R file, as "name" or "name$part"; `sheet` picks a sheet by name, or
    by position from 0. `float32` rounds the fractional columns of a text file as Stata's import does.
    `separator` and `decimal` are found from a text file unless given.
    """
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"read takes a path or a URL, not a {type(source).__name__}.")
    location = os.fspath(source)
    remote = location.lower().startswith(("http://", "https://"))
    name = PurePosixPath(unquote(urlsplit(location).path)).name if remote else Path(location).name
    suffix = _suffix(name)
    if element is not None and suffix not in _R:
        raise OptionError(f"element= picks an object of an R file, which {name} is not.")
    if sheet is not None and suffix not in _SHEETS:
        raise OptionError(f"sheet= picks a sheet of an Excel file, which {name} is not.")
    options = TextOptions(separator, decimal, encoding, float32)
    with download(location) if remote else _open(location) as stored:
        try:
            file: Any = gzip.GzipFile(fileobj=stored) if name.lower().endswith(".gz") else stored
            if suffix in _TEXT:
                return read_delimited(file, options)
            if suffix in _SHEETS:
                return read_sheet(file, sheet, options)
            if suffix in _R:
                return read_r(file, suffix, element)
            return _read_stata(file) if suffix == ".dta" else _read_parquet(file)
        except DataError as error:
            raise DataError(f"Cannot read {name}: {error}") from error.__cause__
        except DDMLError:
            raise
        except Exception as error:  # Each library has its own errors for a damaged file.
            cause = str(error).strip() or type(error).__name__
            raise DataError(
                f"Cannot read {name} as a {suffix} file. It may be damaged, or of another kind. ({cause})"
            ) from error


def as_frame(data: Any) -> pd.DataFrame:
    """The data as a pandas frame, which may be the caller's own: never write to it."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return read(data)
    if type(data).__module__.startswith("polars.") and hasattr(data, "lazy"):
        series = data.lazy().collect().get_columns()
        return pd.DataFrame({column.name: _from_polars(column) for column in series}, copy=False)
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(dict(data))
        except (ValueError, TypeError) as error:
            raise DataError(f"The data's columns do not form a table: {error}.") from error
    raise DataError(
        f"data must be a pandas or polars frame, a path or a URL, not a {type(data).__name__}. "
        "The formula needs named columns."
    )


def _suffix(name: str) -> str:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if suffix not in _SUFFIXES:
        raise DataError(f"Cannot tell how to read '{name}'. Save it as one of: {', '.join(_SUFFIXES)}.")
    return suffix


def _open(location: str) -> IO[bytes]:
    path = Path(location).expanduser()
    try:
        return path.open("rb")
    except FileNotFoundError:
        beside = (other.name for other in path.parent.glob("*"))
        raise DataError(f"There is no file {path}.{suggestion(path.name, beside)}") from None
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}.") from error


def download(url: str) -> IO[bytes]:
    """The bytes at a URL, in memory."""
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            return io.BytesIO(response.read())
    except Exception as error:  # urllib, http.client and ssl share no base class.
        raise DownloadError(f"Cannot download {url}: {error}. Save the file and give its path.") from error


def _read_stata(file: IO[bytes]) -> pd.DataFrame:
    reader: Any = pd.read_stata(file, iterator=True, convert_categoricals=False, convert_dates=False)
    with reader:
        frame = reader.read()
        labels, label_sets = reader.variable_labels(), reader.value_labels()
        # pandas has no public way to tell which set of labels, or which type, a variable has.
        set_names, types = reader._lbllist, reader._typlist
    # The square of a byte would wrap around in pandas, as it never does in Stata.
    frame = frame.astype({name: np.int64 for name, dtype in frame.dtypes.items() if dtype.kind == "i"}).copy()
    frame.attrs = {
        "variable_labels": {name: label for name, label in labels.items() if label},
        "value_labels": {
            name: {int(code): text for code, text in label_sets[set_name].items()}
            for name, set_name in zip(frame.columns, set_names, strict=True)
            if set_name in label_sets
        },
        "storage_types": {
            name: _STATA_TYPES.get(code, "str") for name, code in zip(frame.columns, types, strict=True)
        },
    }
    return frame


def _read_parquet(file: IO[bytes]) -> pd.DataFrame:
    import_extra("pyarrow", "parquet")
    return pd.read_parquet(file)


def _from_polars(column: Any) -> Any:
    """The column by way of NumPy, since polars' own `to_pandas` needs pyarrow."""
    kind = column.dtype.base_type().__name__
    if kind == "Enum":
        return pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list())
    if kind == "Categorical":
        return pd.Categorical(column.to_list())
    if column.dtype.is_nested() or (column.dtype.is_integer() and column.null_count()):
        return pd.Series(column.to_list(), dtype=object if column.dtype.is_nested() else "Int64")
    return column.to_numpy()
