"""Data that is only ever seen a part at a time, and sums over those parts."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import count, pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ddml_py.errors import DataError
from ddml_py.parallel import progress_bar, serial_blas, worker_count

Sum = TypeVar("Sum")
Work = Callable[[pd.DataFrame, int], Sum]
"""It takes some rows, and the position of the first of them in the whole data."""

_MERGED_AT_ONCE = 4


def is_dask_frame(data: Any) -> bool:
    return type(data).__module__.startswith("dask") and hasattr(data, "map_partitions")


def first_rows(frame: Any) -> pd.DataFrame:
    """Enough rows to show the columns and their types."""
    return (
        frame.partitions[0].map_partitions(pd.DataFrame.head, 100).compute()
        if is_dask_frame(frame)
        else frame.iloc[:100]
    )


@dataclass(frozen=True, eq=False)
class Parts:
    frame: Any
    """A Dask frame, or a pandas frame that must not be made dense all at once."""
    n_jobs: int | None = None
    progress: bool | None = False

    @cached_property
    def _partitions(self) -> list[Any]:
        """Fixed once, since Dask joins partitions in other ways for other questions."""
        return list(self.frame.to_delayed())

    @cached_property
    def starts(self) -> Sequence[int]:
        """The position of each partition's first row, and then the number of rows."""
        if not is_dask_frame(self.frame):
            return [0, len(self.frame)]
        from dask import compute, delayed

        lengths = compute(*map(delayed(len), self._partitions))
        return [0, *np.cumsum(lengths).tolist()]

    def summed(self, work: Work[Sum], merge: Callable[[Sum, Sum], Sum], rows_at_once: int, label: str) -> Sum:
        """Merges follow the order of the rows, so no digit depends on the workers, or on losing one."""
        run = partial(_in_chunks, work, merge, rows_at_once)
        if not is_dask_frame(self.frame):
            with progress_bar(len(self.frame), self.progress, label) as reach:
                return run(self.frame, 0, reach)
        from dask import delayed

        shared, merged = delayed(_Job(run), traverse=False), delayed(partial(_merged, merge))
        spans = zip(self._partitions, pairwise(self.starts), strict=True)
        tasks = [delayed(_do)(shared, part, start, stop) for part, (start, stop) in spans if stop > start]
        ticks = [delayed(_tick)(task) for task in tasks]
        while len(tasks) > 1:
            tasks = [
                merged(*tasks[at : at + _MERGED_AT_ONCE]) for at in range(0, len(tasks), _MERGED_AT_ONCE)
            ]
        with progress_bar(len(ticks), self.progress, label) as reach:
            return self._computed(tasks[0], ticks, reach)

    def _computed(self, total: Any, ticks: list[Any], reach: Callable[[int], None]) -> Any:
        """`ticks` follow the parts' sums and hold nothing, so each sum is freed once it is merged."""
        from dask import base, callbacks, compute

        if (client := getattr(base.get_scheduler(), "__self__", None)) and hasattr(client, "gather"):
            from distributed import as_completed

            future, *others = client.compute([total, *ticks])
            for done, _ in enumerate(as_completed(others, with_results=True), 1):
                reach(done)
            return future.result()
        keys, counter = {tick.key for tick in ticks}, count(1)

        def finished(key: Any, *_: Any) -> None:
            if key in keys:
                reach(next(counter))

        with callbacks.Callback(posttask=finished):
            return compute(total, *ticks, num_workers=worker_count(self.n_jobs))[0]

    def mapped(self, work: Work[pd.DataFrame]) -> Any:
        """A frame of the same kind and partitions."""
        if not is_dask_frame(self.frame):
            return work(self.frame, 0)
        from dask import dataframe, delayed

        spans = zip(self._partitions, self.starts[:-1], strict=True)
        return dataframe.from_delayed([delayed(work)(part, start) for part, start in spans])


@dataclass(frozen=True, eq=False)
class _Job:
    """Dask sends it to each worker once, where it would copy a function into every task."""

    run: Work[Any]


def _do(job: _Job, part: pd.DataFrame, start: int, stop: int) -> Any:
    if len(part) != stop - start:
        raise DataError(
            "The data changed between two readings. Give a random sample a seed, or save it first."
        )
    if arrow := sys.modules.get("pyarrow"):  # It keeps what it read with, which is more than the partition.
        arrow.default_memory_pool().release_unused()
    return job.run(part, start)


def _tick(_: Any) -> None:
    pass


def _merged(merge: Callable[[Sum, Sum], Sum], *sums: Sum) -> Sum:
    with serial_blas:
        return reduce(merge, sums)


def _in_chunks(
    work: Work[Sum],
    merge: Callable[[Sum, Sum], Sum],
    size: int,
    part: pd.DataFrame,
    start: int,
    reach: Callable[[int], None] = _tick,
) -> Sum:
    def on_chunk(at: int) -> Sum:
        reach(at)
        return work(part.iloc[at : at + size], start + at)

    with serial_blas:
        return reduce(merge, map(on_chunk, range(0, len(part), size)))


def added(first: Any, second: Any) -> Any:
    """The sum of two numbers or arrays, or of two dicts of them."""
    if not isinstance(first, dict):
        return first + second
    return {key: added(first[key], value) if key in first else value for key, value in second.items()} | {
        key: value for key, value in first.items() if key not in second
    }
