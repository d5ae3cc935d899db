"""Whole processes that run `ddml demo` or the default call, beside one that only imports DoubleML."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Row, seconds

# On so few rows, every automatic learner is fitted.
DEFAULT_CALL = """
import ddml_py
data = ddml_py.datasets.elasticity().head(900)
print(ddml_py.ddml(data.attrs["formula"], data))
"""


def python(*arguments: str, **variables: str) -> None:
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # An installed package has its bytecode.
    subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, check=True)


def rows() -> Iterator[Row]:
    imported = seconds(lambda: python("-c", "import doubleml"), budget=8)
    yield Row("ddml --help", seconds(lambda: python("-m", "ddml_py", "--help")), "import doubleml", imported)
    for name, arguments, targets in (
        ("ddml demo", ("-m", "ddml_py", "demo"), (2, 1 / 3)),
        ("ddml demo gn", ("-m", "ddml_py", "demo", "gn"), (None, None)),
        ("ddml(formula, data)", ("-c", DEFAULT_CALL), (None, None)),
    ):
        run = partial(python, *arguments)
        yield Row(name, seconds(run), "import doubleml", imported, targets[0])
        with tempfile.TemporaryDirectory() as empty:
            first = seconds(partial(run, NUMBA_CACHE_DIR=empty), warm_up=False, budget=0)
        yield Row(f"{name}, first run", first, "import doubleml", imported, targets[1])
