"""Checks on the values of one variable, and the words for what they find."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddml_py.arrays import FloatArray
from ddml_py.data.groups import Group, level_text
from ddml_py.errors import DataError

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_IN_WORDS = rf"\d\d?[ -]?{_MONTH}[ -]?\d{{4}}|{_MONTH} \d\d?,? \d{{4}}"

_SHOWN = 5
_NUMBER_OR_DATE = re.compile(
    r"[\s(<>+\u2212$\u20ac\u00a3\u00a5-]*[.,]?\d[\d.,'\u2019\s]*([eE][+-]?\d+)?[%)$\u20ac\u00a3\s]*-?"
    r"|\s*\d{1,4}([-/.])\d{1,2}\2\d{1,4}([ T].*)?"
    rf"|{DATE_IN_WORDS}"
)


def listing(values: Sequence[Any] | np.ndarray) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(str(v)) if isinstance(v, str) else level_text(v) for v in values[:_SHOWN])
    return shown + (f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_binary(values: FloatArray, name: str, purpose: str) -> None:
    """Refuse values other than 0, 1 and missing. `purpose` reads like "for the interactive model"."""
    if not np.all((values == 0) | (values == 1) | np.isnan(values)):
        found = np.unique(values[~np.isnan(values)])
        raise DataError(f"{name} must be 0/1 {purpose}, but has {listing(found)}. Recode it as 0 and 1.")


def refuse_numbers_as_text(text: Group) -> None:
    """Refuse text that is mostly numbers or dates, so that it never becomes a dummy per value."""
    numeric = np.array([_NUMBER_OR_DATE.fullmatch(level) is not None for level in text.levels], dtype=bool)
    counts = np.bincount(text.codes[text.codes >= 0], minlength=text.count)
    if 2 * numeric.sum() <= text.count and 2 * counts[numeric].sum() <= counts.sum():
        return
    words = f", beside {listing(text.levels[~numeric])}" if not numeric.all() else ""
    raise DataError(
        f"{text.name} holds numbers or dates as text, such as {text.levels[numeric][0]!r}{words}. Convert it "
        f"with pandas.to_numeric or to_datetime, or write i.{text.name} if these are categories."
    )
