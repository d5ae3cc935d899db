"""Stata's display formats."""

import math
import re

from ddml_py.dofile.errors import MAX_WIDTH, DoFileError, Unsupported
from ddml_py.report.numbers import fixed, general

FORMAT = re.compile(r"%([-~]?)(0?)(\d{1,9})(?:\.(\d{1,3})([efg])(c?)|s)")
_ALIGNMENT = {"": ">", "-": "<", "~": "^"}


def formatted(value: float | str, style: str) -> str:
    """The value in a format such as `%9.3f`, `%12.0fc` or `%-20s`, padded to the format's width."""
    parts = FORMAT.fullmatch(style.strip())
    if parts is None or int(parts.group(3)) > MAX_WIDTH:
        raise Unsupported(f"The format {style} is not supported. Use one of the kinds f, g, e and s.")
    side, zeros, width, decimals, kind, commas = parts.groups()
    if isinstance(value, str):
        text = value
    elif kind is None:
        raise DoFileError(f"The format {style} is for strings, not numbers.", 120)
    else:
        text = _digits(float(value), int(width), int(decimals), kind)
        if commas:
            text = re.sub(r"(?<![.\d])\d{4,}", lambda whole: f"{int(whole.group()):,}", text)
        if zeros and text != ".":
            text = text.zfill(int(width))
    return f"{text:{_ALIGNMENT[side]}{int(width)}}"


def _digits(value: float, width: int, decimals: int, kind: str) -> str:
    if not math.isfinite(value):
        return "."
    if kind == "f":
        return fixed(value, decimals, max(width, decimals + 7))
    if kind == "e":
        return f"{value:.{decimals or max(width - 7, 1)}e}"
    return general(float(f"{value:.{decimals}g}") if decimals else value, max(width, 5))


def as_macro(value: float | str) -> str:
    """A value as it is pasted into a command."""
    return value if isinstance(value, str) else general(float(value), 18)
