"""Reading data files, and taking frames of other libraries."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import pandas as pd

from ddml_py.data.checks import listing
from ddml_py.data.delimited import TextOptions, read_delimited, read_sheet
from ddml_py.data.rfiles import read_r
from ddml_py.data.stata_files import read_stata
from ddml_py.errors import DataError, DDMLError, OptionError, import_extra, suggestion
from ddml_py.options import with_hints

TIMEOUT_SECONDS = 15

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".raw")
_SHEETS = (".xlsx", ".xlsm")
_R = (".rda", ".rdata", ".rds")
PARQUET = (".parquet", ".pq")
_ARROW = (*PARQUET, ".feather", ".arrow")
_SPSS_AND_SAS = (".sav", ".zsav", ".por", ".sas7bdat", ".xpt")
_SUFFIXES = (".dta", *_TEXT, *_SHEETS, *_ARROW, *_R, *_SPSS_AND_SAS)
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class DownloadError(DataError):
    """A file could not be fetched. The message has its address."""


@with_hints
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
    """Read a Stata, text, Excel, Parquet, Feather, R, SPSS or SAS file, by its suffix.

    It returns a pandas frame, with any labels in its `attrs`. The formats are in docs/data.md.

    source: a path or a URL.
    element: which object of an R file to read, as "name" or "name$part", if it holds several.
    sheet: which sheet of an Excel file to read, by name or by position from 0, if several hold a table.
    float32: True reads as Stata does. A text file's fractional columns are rounded, and a .dta file's formats
        and `.a` to `.z` are kept for a do-file's `save`.
    separator, decimal: those of a text file. By default they are found from its first lines.
    encoding: that of a text file; "utf-8" by default.

    >>> from pathlib import Path
    >>> from ddml_py import read
    >>> Path("prices.csv").write_text("price;sold\\n1,5;120\\n2,25;80\\n")
    >>> read("prices.csv").price.tolist()
    [1.5, 2.25]
    """
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"read takes a path or a URL, not a {type(source).__name__}.")
    location = os.fspath(source)
    remote = location.lower().startswith(("http://", "https://"))
    name = PurePosixPath(unquote(urlsplit(location).path)).name if remote else Path(location).name
    options = TextOptions(separator, decimal, encoding, float32)
    folder = not remote and Path(location).expanduser().is_dir()
    if folder and not any(Path(location).expanduser().rglob("*.parquet")):
        raise DataError(f"{location} is a folder without Parquet files. Name a file in it.")
    suffix = ".parquet" if folder else _suffix(name)
    with ExitStack() as files:
        file: Any = (
            Path(location).expanduser()
            if folder
            else files.enter_context((download if remote else _open)(location))
        )
        try:
            if unpack := _UNPACKERS.get(Path(name.lower()).suffix):
                file = files.enter_context(unpack(file))
            elif name.lower().endswith(".zip"):
                file = files.enter_context(_only_member(zipfile.ZipFile(file)))
                suffix = _suffix(file.name)
            _check_picks(name, suffix, element, sheet)
            return _read_kind(file, suffix, element, sheet, options)
        except DataError as error:
            raise DataError(f"Cannot read {name}: {error}") from error.__cause__
        except DDMLError:
            raise
        except Exception as error:  # Each library has its own errors for a damaged file.
            cause = str(error).strip() or type(error).__name__
            raise DataError(
                f"Cannot read {name} as a {suffix} file. It may be damaged, or of another kind. ({cause})"
            ) from error


def _check_picks(name: str, suffix: str, element: str | None, sheet: str | int | None) -> None:
    if element is not None and suffix not in _R:
        raise OptionError(f"element= picks an object of an R file, which {name} is not.")
    if sheet is not None and suffix not in _SHEETS:
        raise OptionError(f"sheet= picks a sheet of an Excel file, which {name} is not.")


def _read_kind(
    file: Any, suffix: str, element: str | None, sheet: str | int | None, options: TextOptions
) -> pd.DataFrame:
    if suffix in _TEXT:
        return read_delimited(file, options)
    if suffix in _SHEETS:
        return read_sheet(file, sheet, options)
    if suffix in _R:
        return read_r(file, suffix, element)
    if suffix in _SPSS_AND_SAS:
        return _read_spss_or_sas(file, suffix)
    if suffix in _ARROW:
        module = "feather" if suffix in (".feather", ".arrow") else "parquet"
        return _from_arrow(import_extra(f"pyarrow.{module}", "parquet").read_table(file))
    return read_stata(file, letters=options.float32)


def as_frame(data: Any) -> pd.DataFrame:
    """The data as a pandas frame, which may be the caller's own: never write to it."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return read(data)
    if type(data).__module__.startswith("polars.") and hasattr(data, "lazy"):
        series = data.lazy().collect().get_columns()
        return pd.DataFrame({column.name: _from_polars(column) for column in series}, copy=False)
    if type(data).__module__.startswith("pyarrow.") and hasattr(data, "column_names"):
        return _from_arrow(data)
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame({name: _from_list(values) for name, values in data.items()})
        except (ValueError, TypeError) as error:
            raise DataError(f"The data's columns do not form a table: {error}.") from error
    if type(data).__module__.startswith("dask"):
        raise DataError("Only ddml reads a Dask frame in parts. For this call, pass frame.compute().")
    raise DataError(
        f"data must be a pandas or polars frame, a path or a URL, not a {type(data).__name__}. "
        "The formula needs named columns."
    )


def _suffix(name: str) -> str:
    path = Path(name.lower())
    suffix = Path(path.stem).suffix if path.suffix in _UNPACKERS else path.suffix
    if suffix not in (*_SUFFIXES, ".zip"):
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
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            return io.BytesIO(response.read())
    except Exception as error:  # urllib, http.client and ssl share no base class.
        raise DownloadError(f"Cannot download {url}: {error}. Save the file and give its path.") from error


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    """The one data file. macOS adds a hidden twin of each file."""
    paths = map(PurePosixPath, archive.namelist())
    names = [
        str(path) for path in paths if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
    ]
    if len(names) != 1:
        raise DataError(f"it must hold one data file, and holds {listing(names) if names else 'none'}.")
    return archive.open(names[0])


def _read_spss_or_sas(file: IO[bytes], suffix: str) -> pd.DataFrame:
    kind = {".zsav": "sav", ".xpt": "xport"}.get(suffix, suffix[1:])
    frame, about = getattr(import_extra("pyreadstat", "spss"), f"read_{kind}")(file)
    labels = {name: label for name, label in about.column_names_to_labels.items() if label}
    frame.attrs = {"variable_labels": labels, "value_labels": about.variable_value_labels}
    return frame


def _from_arrow(table: Any) -> pd.DataFrame:
    """Beside a gap, Arrow would give whole numbers as floats, which merge long identifiers."""
    frame, kinds = table.to_pandas(), {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and str(column.type) in kinds and name in frame:
            frame[name] = column.to_pandas(types_mapper=lambda kind: kinds[str(kind)]).array
    return frame


def _from_list(values: Any) -> Any:
    gapped = isinstance(values, list | tuple) and any(value is None for value in values)
    return pd.array(values) if gapped and pd.api.types.infer_dtype(values) == "integer" else values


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
