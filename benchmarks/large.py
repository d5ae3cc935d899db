"""Data larger than memory: a Parquet folder of 12 columns, on two workers of 900 MB each."""

import resource
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.growth import in_new_process
from benchmarks.timing import Row

FORMULA = "y ~ d | x*"
LEARNERS = ["ols", "lassocv"]
ROWS_PER_FILE = 250_000


def write(folder: Path, rows: int) -> None:
    for number in range(rows // ROWS_PER_FILE):
        *x, v, u = np.random.default_rng(number).normal(size=(12, ROWS_PER_FILE))
        d = x[0] + x[1] + v
        columns = {"y": d / 2 + x[0] + x[2] + u, "d": d} | {f"x{at}": each for at, each in enumerate(x)}
        pd.DataFrame(columns).to_parquet(folder / f"{number:03}.parquet")


def peak_gigabytes() -> float:
    status = Path("/proc/self/status")  # On Linux, the other figure starts at that of the parent process.
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def on_cluster(folder: Path, compare: bool) -> Any:
    """The seconds, the caller's and the workers' peak memory, and the estimate's distance from memory's."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    from ddml_py import ddml, learner

    limits = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "900MB"}
    with (
        LocalCluster(**limits, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        started = time.perf_counter()
        fit = ddml(FORMULA, dd.read_parquet(folder), learners=LEARNERS)
        figures = [time.perf_counter() - started, peak_gigabytes(), max(client.run(peak_gigabytes).values())]
        if not compare:
            return figures
        folds = fit.folds().compute()["fold_1"].to_numpy()
    # In parts, the lasso is tuned on the four other folds. These options give it the same ones in memory.
    tuning = {"learners": ["ols", learner("lassocv", cv=4)], "fcluster": "fold", "inner_clusters": True}
    whole = ddml(FORMULA, pd.read_parquet(folder).assign(fold=folds), folds="fold", **tuning)
    return [*figures, abs(fit.coef()["d"] - whole.coef()["d"]) / whole.se()["d"]]


def rows() -> Iterator[Row]:
    found: list[Any] = []
    for size in (2_000_000, 20_000_000):
        with TemporaryDirectory() as folder:
            write(Path(folder), size)
            found.append(in_new_process(on_cluster, Path(folder), compare=not found))
    (seconds, caller, worker, distance), large = found
    yield Row("20,000,000 rows", large[0], "12 times 2,000,000 rows", 12 * seconds, 1)
    yield Row("peak memory of the caller", large[1], "the limit", 0.8, 1, "GB")
    yield Row("peak memory of the caller", large[1], "2,000,000 rows + 10%", 1.1 * caller, 1, "GB")
    yield Row("peak memory of a worker", large[2], "2,000,000 rows + 10%", 1.1 * worker, 1, "GB")
    yield Row("distance from the fit in memory, 2,000,000 rows", distance, "the limit", 1e-4, 1, "se")
