"""A whole `ddml fit` process on the Giuliano-Nunn example, beside one that only imports DoubleML."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.timing import Row, seconds
from ddml_py import datasets

FORMULA = "A198new ~ sd_of_gen_mean_temp_anom_EE | v104_ee + settlement_ee + polhierarchies_ee + loggdp"


def python(*arguments: str, **variables: str) -> None:
    subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, check=True)


def rows() -> Iterator[Row]:
    fit = [
        "-m",
        "ddml_py",
        "fit",
        str(datasets.path("GN2021.dta")),
        FORMULA,
        "--kfolds=10",
        "--reps=11",
        "--seed=42",
    ]
    imported = seconds(lambda: python("-c", "import doubleml"))
    yield Row("ddml --help", seconds(lambda: python("-m", "ddml_py", "--help")), "import doubleml", imported)
    yield Row("ddml fit, GN", seconds(lambda: python(*fit)), "import doubleml", imported, 1)
    with tempfile.TemporaryDirectory() as empty:
        first = seconds(lambda: python(*fit, NUMBA_CACHE_DIR=empty), warm_up=False, budget=0)
    yield Row("ddml fit, GN, first run", first, "10 times import doubleml", 10 * imported, 1)
