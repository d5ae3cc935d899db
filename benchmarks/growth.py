"""How time and memory grow with rows, trees, splits and cores. A limit is met at a ratio of 1 or more."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import psutil

from benchmarks.timing import Row, seconds
from benchmarks.workloads import simulated
from ddml_py import ddml, learner

COLUMNS = 20
FORMULA = "y ~ d | x*"


def forest(trees: int) -> Any:
    return learner("rf", n_estimators=trees)


def in_new_process(function: Callable[..., float], *arguments: Any, **options: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def peak_gigabytes(rows: int, formula: str = FORMULA, **options: Any) -> float:
    """The most memory that the data and a fit hold, beyond the imports and the compiled kernels."""
    warnings.simplefilter("ignore")

    def fit(size: int) -> None:
        data = simulated(size, COLUMNS).frame.drop(columns="z")
        ddml(formula, data.assign(g=np.arange(size) // 10) if "| g" in formula else data, **options)

    fit(2_000)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    fit(rows)
    done.set()
    return (max(sizes) - sizes[0]) / 1e9


def seconds_to_stop() -> float:
    """From Ctrl-C in a fit of many minutes to the end of the call."""
    data = simulated(300_000, COLUMNS).frame
    ddml(FORMULA, data.head(600), learners=forest(2))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would ignore it.
    threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
    started = time.perf_counter()
    try:
        ddml(FORMULA, data, learners=forest(1_000))
    except KeyboardInterrupt:
        return time.perf_counter() - started - 3
    raise RuntimeError("The fit ended before it was interrupted.")


def _times() -> Iterator[Row]:
    for learners, title, small, limit in (
        ("ols", "ols", 200_000, 12),
        ("lassocv", "lassocv", 200_000, 12),
        (forest(5), "rf, 5 trees", 20_000, 16),
        ("gradboost", "gradboost", 10_000, 16),
    ):
        few, many = (
            seconds(partial(ddml, FORMULA, simulated(n, COLUMNS).frame, learners=learners))
            for n in (small, 10 * small)
        )
        yield Row(f"{title}, {10 * small:,} rows", many, f"{limit} times {small:,} rows", limit * few, 1)
    for learners, title, size in (
        (forest(10), "rf", 20_000),
        ("gradboost", "gradboost", 20_000),
        ("lassocv", "lassocv", 1_000_000),
    ):
        call = partial(ddml, FORMULA, simulated(size, COLUMNS).frame, learners=learners)
        one, two = (seconds(partial(call, n_jobs=count)) for count in (1, 2))
        yield Row(f"{title}, {size:,} rows, two cores", two, "one core", one, 1.7)
    if os.name == "posix":
        yield Row("Ctrl-C in a long forest", in_new_process(seconds_to_stop), "3 seconds", 3, 1)


def _memory() -> Iterator[Row]:
    peak = partial(in_new_process, peak_gigabytes)

    def row(title: str, used: float, against: str, allowed: float) -> Row:
        return Row(f"peak memory: {title}", used, against, allowed, 1, "GB")

    matrix = 8 * COLUMNS / 1e9
    linear = peak(5_000_000, learners=["ols", "lassocv"])
    yield row("ols + lassocv, 5,000,000 rows", linear, "3 design matrices", 3 * 5_000_000 * matrix)
    yield row(
        "rf, 1,000,000 rows", peak(1_000_000, learners=forest(2)), "5 design matrices", 5 * 1_000_000 * matrix
    )
    yield row(
        "rf, 20 trees",
        peak(100_000, learners=forest(20)),
        "2 trees + 10%",
        1.1 * peak(100_000, learners=forest(2)),
    )
    # Each split stores its folds and two predictions, at 8 bytes each, and two masks of rows.
    allowed = 1.1 * (peak(500_000, learners="ols") + 19 * 26 * 500_000 / 1e9)
    yield row(
        "ols, 20 splits", peak(500_000, learners="ols", reps=20), "1 split + stored values + 10%", allowed
    )
    absorbed = peak(300_000, f"{FORMULA} | g", learners="ols")
    yield row("30,000 fixed effects", absorbed, "1% of their dummies", 300_000 * 30_000 * 8 / 1e11)


def rows() -> Iterator[Row]:
    yield from _times()
    yield from _memory()
