"""What the public calls share in reading their arguments and handing back their fits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ddml_py.arrays import BoolArray
from ddml_py.errors import OptionError
from ddml_py.formula.parts import Formula

Names = str | Sequence[str]


def one_or_list(fits: list[Any]) -> Any:
    return fits[0] if len(fits) == 1 else fits


def checked_rows(rows: Any, frame: pd.DataFrame) -> BoolArray | None:
    if rows is None:
        return None
    mask = np.asarray(rows)
    if mask.dtype != np.bool_ or mask.shape != (len(frame),):
        raise OptionError(f"rows takes True or False for each of the data's {len(frame):,} rows.")
    return mask


def as_prediction(formula: Formula) -> Formula:
    """The formula `y ~ x1 + x2` with its one list as the controls."""
    starts = {role: at for role, at in formula.starts.items() if role not in ("treatments", "controls")}
    if "treatments" in formula.starts:
        starts["controls"] = formula.starts["treatments"]
    return replace(formula, treatments="", controls=formula.treatments, starts=starts)
