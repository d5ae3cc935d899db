"""Running independent tasks on threads, processes or a Dask cluster, always with the same digits."""

import functools
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager
from numbers import Integral
from typing import Any, TypeVar

import threadpoolctl

from ddml_py.errors import OptionError

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

SECONDS_BEFORE_BAR = 1.0

_running = threading.local()


class _SerialBlas:
    """Holds BLAS to one thread while any task runs, since its sums depend on its thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @functools.cached_property
    def _libraries(self) -> threadpoolctl.ThreadpoolController:
        import scipy.linalg  # noqa: F401 - SciPy's own BLAS must be loaded to be found.

        return threadpoolctl.ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()


def checkpoint() -> None:
    """End the current task if its run has been interrupted, or another of its tasks has failed."""
    stopped = getattr(_running, "stopped", None)
    if stopped is not None and stopped.is_set():
        raise CancelledError


@functools.cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


def worker_count(n_jobs: int | None) -> int:
    """How many tasks run at once. None or -1 means all cores, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise OptionError(f"n_jobs={n_jobs!r} must be a whole number other than 0; -1 means all cores.")
    if _inside_task():
        return 1
    if client := dask_client():
        return max(1, sum(client.nthreads().values()))
    wanted = -1 if n_jobs is None else int(n_jobs)
    return wanted if wanted > 0 else max(1, _cores() + 1 + wanted)


def spare_cores(n_jobs: int | None) -> int:
    """How many of this machine's cores a call may use beside its own."""
    workers = 1 if dask_client() else worker_count(n_jobs)
    return min(workers, _cores()) - 1 if workers > 1 else 0


def dask_client() -> Any:
    """The client of the caller's `joblib.parallel_config(backend="dask")`, if there is one."""
    if "distributed" not in sys.modules or _inside_task():
        return None
    import joblib

    return getattr(joblib.parallel.get_active_backend()[0], "client", None)


def run_tasks(
    function: Callable[[Shared, Task], Outcome], tasks: Sequence[Task], shared: Shared, **options: Any
) -> list[Outcome]:
    """All of `each_outcome`."""
    return list(each_outcome(function, tasks, shared, **options))


def each_outcome(
    function: Callable[[Shared, Task], Outcome],
    tasks: Sequence[Task],
    shared: Shared,
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
    label: str = "",
    processes: bool = False,
) -> Generator[Outcome, None, None]:
    """`function(shared, task)` for each task, in order. Tasks started by a task run in its thread.

    `shared` travels once to each Dask worker. `processes` suits tasks that hold the interpreter lock.
    """
    workers = min(worker_count(n_jobs), len(tasks))
    if _inside_task() or not tasks:
        yield from (function(shared, task) for task in tasks)
        return
    if client := dask_client():
        outcomes = _on_dask(client, function, tasks, shared)
    elif workers <= 1:
        outcomes = (_run(function, shared, task) for task in tasks)
    elif processes:
        import joblib

        calls = (joblib.delayed(_run)(function, shared, task) for task in tasks)
        outcomes = joblib.Parallel(workers, return_as="generator")(calls)
    else:
        outcomes = _on_threads(workers, function, tasks, shared)
    with serial_blas, closing(outcomes), progress_bar(len(tasks), progress, label) as reach:
        for done, outcome in enumerate(outcomes, 1):
            yield outcome
            reach(done)


def _inside_task() -> bool:
    return hasattr(_running, "stopped")


@contextmanager
def _as_task(stopped: threading.Event | None) -> Iterator[None]:
    _running.stopped = stopped
    try:
        with serial_blas:
            yield
    finally:
        del _running.stopped


def _run(function: Callable[..., Any], shared: Any, task: Any, stopped: threading.Event | None = None) -> Any:
    with _as_task(stopped):
        return function(shared, task)


def _on_threads(
    workers: int, function: Callable[..., Any], tasks: Sequence[Any], shared: Any
) -> Generator[Any, None, None]:
    # Not joblib's threads: it polls them every 10 ms, which is longer than many whole fits.
    stopped = threading.Event()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="ddml")
    try:
        yield from pool.map(lambda task: _run(function, shared, task, stopped), tasks)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _on_dask(
    client: Any, function: Callable[..., Any], tasks: Sequence[Any], shared: Any
) -> Generator[Any, None, None]:
    # Every worker gets a copy, so that losing one loses no data. The memory manager would drop idle ones'.
    if managed := client.amm.running():
        client.amm.stop()
    [sent] = client.scatter([_Parcel(shared)], broadcast=True, hash=False)
    futures = [client.submit(_run_parcels, function, sent, _Parcel(task), pure=False) for task in tasks]
    try:
        for future in futures:
            yield future.result()
    finally:
        client.cancel([*futures, sent])
        if managed:
            client.amm.start()


class _Parcel:
    """Keeps Dask from searching a value for tasks, and from rebuilding its tuples and dataclasses."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _run_parcels(function: Callable[..., Any], shared: _Parcel, task: _Parcel) -> Any:
    return _run(function, shared.content, task.content)


@contextmanager
def progress_bar(
    total: int, progress: bool | None, label: str, **style: str
) -> Iterator[Callable[[int], None]]:
    """Gives a function to report how much is done. None: a bar for a long run on a terminal or notebook."""
    deadline, bar = time.monotonic() + (0 if progress else SECONDS_BEFORE_BAR), None
    wanted = progress is not False and not _inside_task()

    def reach(done: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif wanted and done < total and time.monotonic() >= deadline:
            from tqdm import tqdm

            hidden = False if progress or "ipykernel" in sys.modules else None
            bar = tqdm(None, label, total, leave=False, initial=done, disable=hidden, **style)

    try:
        reach(0)
        yield reach
    finally:
        if bar is not None:
            bar.close()
