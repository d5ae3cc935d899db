"""Descriptive statistics by Stata's definitions."""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.dofile.errors import Unsupported

_PANDAS_NAMES = {"mean": "mean", "sd": "std", "min": "min", "max": "max", "sum": "sum", "count": "count"}
_PANDAS_NAMES |= {"firstnm": "first", "lastnm": "last", "median": "median", "semean": "sem"}
_PERCENTILE = re.compile(r"p(100|[0-9]{1,2}(?:\.[0-9]+)?)")


def percentiles(values: FloatArray, percents: ArrayLike, weights: FloatArray | None = None) -> FloatArray:
    """The first value whose cumulative weight passes the share; the mean of two where it just meets it."""
    known = ~np.isnan(values)
    if not known.any():
        return np.full(np.shape(percents), np.nan)
    order = np.argsort(values[known])
    ordered = values[known][order]
    cumulative = np.cumsum(np.ones(len(order)) if weights is None else weights[known][order])
    target = np.asarray(percents) * cumulative[-1] / 100
    below, above = (np.searchsorted(cumulative, target * (1 + nudge)) for nudge in (-1e-13, 1e-13))
    return (ordered[np.minimum(below, len(order) - 1)] + ordered[np.minimum(above, len(order) - 1)]) / 2


def check_statistic(name: str) -> str:
    if name not in (*_PANDAS_NAMES, "iqr", "first", "last") and not _PERCENTILE.fullmatch(name):
        raise Unsupported(f"The statistic '{name}' is not supported.")
    return name


def by_group(statistic: str, values: FloatArray, groups: IntArray) -> FloatArray:
    """One figure for each group, of its values that are not missing. Every code from 0 must occur."""
    if check_statistic(statistic) == "iqr":
        return by_group("p75", values, groups) - by_group("p25", values, groups)
    grouped = pd.Series(values).groupby(groups)
    if statistic in _PANDAS_NAMES:
        return grouped.agg(_PANDAS_NAMES[statistic]).to_numpy(float)
    if statistic in ("first", "last"):
        return values[pd.Series(np.arange(len(values))).groupby(groups).agg(statistic).to_numpy()]
    parts = np.split(values[np.argsort(groups)], np.cumsum(np.bincount(groups))[:-1])
    return np.array([percentiles(part, float(statistic[1:])) for part in parts])
