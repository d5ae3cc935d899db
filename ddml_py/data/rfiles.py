"""R's .rda and .rds files."""

import warnings
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd

from ddml_py.arrays import FloatArray
from ddml_py.data.checks import listing
from ddml_py.errors import DataError, import_extra


def read_r(file: IO[bytes], suffix: str, element: str | None) -> pd.DataFrame:
    """The table in the file: a data frame, a matrix, or a list of vectors and matrices of one height."""
    rdata = import_extra("rdata", "r")
    constructors = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": _dates, "POSIXct": _times}
    with warnings.catch_warnings():
        # rdata warns of each class that it reads as its base class, such as a tibble.
        warnings.simplefilter("ignore", UserWarning)
        parsed = rdata.parser.parse_data(file.read(), extension=".rds" if suffix == ".rds" else ".rda")
        content = rdata.conversion.convert(parsed, constructor_dict=constructors, default_encoding="utf-8")
    for name in element.split("$") if element else ():
        content = _member(content, name)
    if isinstance(content, Mapping) and len(content) > 1 and suffix != ".rds" and not element:
        raise _several(content, "")
    frame = _table(content, element)
    for at in np.flatnonzero(frame.dtypes == np.float64).tolist():
        frame.isetitem(at, _quiet(frame.iloc[:, at].to_numpy()))
    return frame.copy()


def _member(content: Any, name: str) -> Any:
    while isinstance(content, Mapping) and name not in content and len(content) == 1:
        (content,) = content.values()
    if not isinstance(content, Mapping) or name not in content:
        inside = f" It has {listing(list(content))}." if isinstance(content, Mapping) else ""
        raise DataError(f"it has no element '{name}'.{inside}")
    return content[name]


def _table(content: Any, element: str | None) -> pd.DataFrame:
    name = element.rpartition("$")[2] if element else "V"
    while isinstance(content, Mapping) and len(content) == 1:
        ((name, content),) = content.items()
    if isinstance(content, pd.DataFrame):
        return content.rename(columns=str)
    members = content if isinstance(content, Mapping) else {name: content}
    shapes: list[Any] = [getattr(value, "shape", ()) for value in members.values()]
    if any(isinstance(value, pd.DataFrame | Mapping) for value in members.values()):
        raise _several(members, f"{element}$" if element else "")
    if not all(len(shape) in (1, 2) for shape in shapes) or len({shape[0] for shape in shapes}) != 1:
        raise DataError("it holds no data frame, matrix, or list of columns of one length.")
    return pd.concat([_columns(str(key), value) for key, value in members.items()], axis=1)


def _columns(name: str, value: Any) -> pd.DataFrame:
    """A vector or matrix under its own column names, or else as `x1`, `x2` for a matrix `x`."""
    if isinstance(value, pd.Categorical):
        return pd.DataFrame({name: value})
    values = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    frame = pd.DataFrame(values.reshape(len(values), -1))
    dims: Any = getattr(value, "dims", ())
    if len(dims) == 2 and dims[1] in value.coords:
        return frame.set_axis([str(label) for label in value.coords[dims[1]].values], axis=1)
    width = frame.shape[1]
    return frame.set_axis([name] if width == 1 else [f"{name}{at + 1}" for at in range(width)], axis=1)


def _several(members: Mapping[str, Any], path: str) -> DataError:
    return DataError(
        f"it holds several objects: {listing(list(members))}. "
        f"Pick one, as in read(..., element='{path}{next(iter(members))}')."
    )


def _dates(values: Any, attributes: Mapping[str, Any]) -> Any:
    return _times(_quiet(values) * 86_400, attributes)


def _times(values: Any, attributes: Mapping[str, Any]) -> Any:
    return pd.to_datetime(_quiet(values), unit="s").to_numpy()


def _quiet(values: Any) -> FloatArray:
    """R's NA is a signalling NaN, on which NumPy's arithmetic warns."""
    numbers = np.ma.filled(values.astype(np.float64), np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers)
