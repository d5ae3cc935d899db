"""Double/debiased machine learning with formulas, stacking, and the digits of Stata and R."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Public names load on first use, which keeps `import ddml_py` and `ddml --help` quick.
_HOMES = {
    "DDMLError": "errors",
    "DDMLWarning": "errors",
    "R": "dialects",
    "Stream": "streams.stream",
    "read": "data.read",
    "datasets": "data.datasets",
    "ddml": "api.ddml",
    "learner": "learners.spec",
    "stack": "learners.spec",
    "pystacked": "api.pystacked",
    "regress": "api.regress",
    "rlasso": "api.lasso",
    "lasso2": "api.lasso",
    "cvlasso": "api.lasso",
    "pdslasso": "api.selection",
    "ivlasso": "api.selection",
    "table": "api.table",
    "coefplot": "api.plots",
    "grid": "api.grid",
    "montecarlo": "api.montecarlo",
    "load": "api.load",
    "run_do": "dofile.runner",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ddml_py' has no attribute {name!r}")
    home = importlib.import_module(f"ddml_py.{_HOMES[name]}")
    return home if name == "datasets" else getattr(home, name)


def __dir__() -> list[str]:
    return __all__
