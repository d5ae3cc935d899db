"""Fits whose draws are made, waiting to run together."""

import hashlib
import math
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.errors import LearnerError
from ddml_py.learners.base import Controls, Job, Method, Partition, Prediction
from ddml_py.learners.linear import LeastSquares, PseudoInverseLeastSquares
from ddml_py.parallel import checkpoint, each_outcome, worker_count

# Small fits go to a learner many at a time, so that Python's share stays small.
_CELLS_PER_BATCH = 50_000
_NARROW = 10
_BRIEF_CELLS, _BRIEF_ROWS = 50_000, 2_000
_LEAST_SQUARES = (LeastSquares, PseudoInverseLeastSquares)


class Place(NamedTuple):
    """Whose fit it is, for messages."""

    equation: str
    learner: str
    split: int
    fold: int


class Request(NamedTuple):
    """A job, less its lists of rows: those are made when it runs, so that waiting takes no memory."""

    method: Method
    controls: Controls
    target: FloatArray
    partition: Partition
    held_out: int
    predicted: IntArray
    """The rows where this equals `held_out` are predicted."""
    seed: int
    cv_folds: IntArray | None
    weights: FloatArray | None
    place: Place
    inner: bool = False
    offset: FloatArray | None = None
    """It has been taken from the target, and is added to the predictions."""
    alone: bool = False
    """Whether no other fold has these rows and weights, so that sums by fold would serve only once."""

    def predicted_rows(self) -> IntArray:
        return (self.predicted == self.held_out).nonzero()[0]

    @property
    def rows_key(self) -> tuple[int, int, int]:
        """Equal for requests that train on the same rows and predict the same rows."""
        return id(self.partition), self.held_out, id(self.predicted)

    def rows(self) -> tuple[IntArray, IntArray]:
        fold = self.partition.fold
        return ((fold >= 0) & (fold != self.held_out)).nonzero()[0], self.predicted_rows()

    def job(self, train: IntArray, predict: IntArray) -> Job:
        return Job(
            self.target,
            train,
            predict,
            self.seed,
            self.weights,
            self.cv_folds,
            None if self.alone else self.partition,
            self.held_out,
            self.inner,
        )


@dataclass(frozen=True)
class Execution:
    """How fits are run. Nothing here changes a digit."""

    n_jobs: int | None = None
    progress: bool | None = None
    memory: dict[Hashable, Prediction] | None = None
    """Predictions by the content of their request, for fits that share some."""


@dataclass
class Remarks:
    """What the learners had to say, once for all folds."""

    notes: dict[tuple[str, str], str] = field(default_factory=dict)
    omitted: dict[tuple[str, Controls], set[int]] = field(default_factory=dict)
    terms: list[tuple[Controls, tuple[int, ...]]] = field(default_factory=list)
    """The columns of each term that the automatic learners found."""

    def add(self, request: Request, prediction: Prediction) -> None:
        place = request.place
        for note in prediction.notes:
            kind = (place.learner, re.sub(r"\d[\d,.]*", "", note))
            self.notes.setdefault(kind, f"{place.learner} for {place.equation}: {note}")
        if prediction.omitted:
            self.omitted.setdefault((place.learner, request.controls), set()).update(prediction.omitted)


class FitQueue:
    def __init__(self, execution: Execution, remarks: Remarks | None = None) -> None:
        self._execution, self.remarks = execution, remarks or Remarks()
        self._waiting: list[tuple[Request, FloatArray, FloatArray | None]] = []

    @property
    def execution(self) -> Execution:
        return self._execution

    def another(self) -> "FitQueue":
        """An empty queue, for fits that must wait longer."""
        return FitQueue(self._execution, self.remarks)

    def add(self, request: Request, out: FloatArray, baseline: FloatArray | None = None) -> None:
        """Put the request's predictions into their rows of `out` at the next `run`."""
        self._waiting.append((request, out, baseline))

    def run(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        requests = [request for request, *_ in waiting]
        memory = self._execution.memory

        def deliver(position: int, prediction: Prediction) -> None:
            request, out, baseline = waiting[position]
            rows = request.predicted_rows()
            offset = 0.0 if request.offset is None else request.offset[rows]
            out[rows] = prediction.values + offset
            if baseline is not None and prediction.baseline is not None:
                known = ~np.isnan(prediction.baseline)
                baseline[rows[known]] = (prediction.baseline + offset)[known]
            if not request.inner:
                self.remarks.add(request, prediction)

        if memory is None:
            self._predict(requests, deliver)
            return
        keys = _content_keys(requests)
        new = {key: request for key, request in zip(keys, requests, strict=True) if key not in memory}
        new_keys = list(new)
        self._predict(list(new.values()), lambda at, prediction: memory.update({new_keys[at]: prediction}))
        for position in (at for batch in _batches(requests, 1) for at in batch):
            deliver(position, memory[keys[position]])

    def _predict(self, requests: list[Request], deliver: Callable[[int, Prediction], None]) -> None:
        """Hand each prediction on as it comes, so that none is held twice."""
        n_jobs = 1 if all(map(_is_brief, requests)) else self._execution.n_jobs
        batches = _batches(requests, worker_count(n_jobs))
        done = each_outcome(
            _run_batch,
            batches,
            requests,
            n_jobs=n_jobs,
            progress=self._execution.progress,
            label="Cross-fitting",
        )
        with warnings.catch_warnings(), closing(done):
            # What matters among scikit-learn's warnings comes back as notes, once and not per fold.
            warnings.filterwarnings("ignore", module=r"sklearn\.")
            for batch, predictions in zip(batches, done, strict=True):
                for position, prediction in zip(batch, predictions, strict=True):
                    deliver(position, prediction)


def _is_brief(request: Request) -> bool:
    """A linear fit on little data is nearly all Python, so threads would only wait for each other."""
    rows, width = request.controls.values.shape
    if isinstance(request.method, _LEAST_SQUARES):
        return rows * width < _BRIEF_CELLS
    return getattr(request.method, "brief_when_small", False) and rows <= _BRIEF_ROWS and width <= _NARROW


def _batches(requests: Sequence[Request], workers: int) -> list[list[int]]:
    """Positions of requests with one method and one matrix. Those of one split stay near, to share sums."""
    groups: dict[tuple[int, int], list[int]] = {}
    for at, request in enumerate(requests):
        groups.setdefault((id(request.method), id(request.controls)), []).append(at)
    batches = []
    for group in groups.values():
        rows, width = requests[group[0]].controls.values.shape
        most = max(1, _CELLS_PER_BATCH // (rows * max(width, _NARROW)))
        group.sort(key=lambda at: requests[at].place.split)
        units = _by_rows(requests, group)
        count = min(len(units), workers * math.ceil(len(group) / most / workers))
        for part in range(count):
            chosen = units[len(units) * part // count : len(units) * (part + 1) // count]
            batches.append([at for unit in chosen for at in unit])
    return batches


def _by_rows(requests: Sequence[Request], group: list[int]) -> list[list[int]]:
    """The positions that must stay together. Least squares reads a fold once for all its targets."""
    if not isinstance(requests[group[0]].method, _LEAST_SQUARES):
        return [[at] for at in group]
    units: dict[Hashable, list[int]] = {}
    for at in group:
        units.setdefault(requests[at].rows_key, []).append(at)
    return list(units.values())


def _run_batch(requests: Sequence[Request], batch: Sequence[int]) -> list[Prediction]:
    checkpoint()
    first = requests[batch[0]]
    jobs, key = [], None
    for request in (requests[at] for at in batch):
        if key != (key := request.rows_key):
            rows = request.rows()
        jobs.append(request.job(*rows))
    try:
        predictions = first.method.predict(first.controls, jobs)
    except (CancelledError, MemoryError):
        raise
    except Exception as error:
        if len(batch) > 1:  # One at a time, to name the fit that fails.
            return [prediction for at in batch for prediction in _run_batch(requests, [at])]
        raise _failure(first.place, f"failed: {error}") from error
    for at, job, prediction in zip(batch, jobs, predictions, strict=True):
        values = prediction.values
        if values.shape != job.predict.shape:
            raise _failure(requests[at].place, f"gave {values.size} predictions for {job.predict.size} rows.")
        if not np.isfinite(values).all():
            count = np.count_nonzero(~np.isfinite(values))
            raise _failure(
                requests[at].place, f"predicted NaN or infinity for {count} of {values.size} rows."
            )
    return predictions


def _failure(place: Place, what: str) -> LearnerError:
    where = f"fold {place.fold + 1} of split {place.split + 1}"
    return LearnerError(f"In the equation for {place.equation}, {where}, the learner {place.learner} {what}")


def _content_keys(requests: Sequence[Request]) -> list[Hashable]:
    digests: dict[int, Hashable] = {id(None): None}

    def digest(array: np.ndarray | None) -> Hashable:
        if array is not None and id(array) not in digests:
            digests[id(array)] = (array.shape, hashlib.sha256(np.ascontiguousarray(array.T).data).digest())
        return digests[id(array)]

    def key(request: Request) -> tuple[Any, ...]:
        data = (request.controls.values, request.controls.groups, request.target, request.weights)
        rows = (request.partition.fold, request.predicted, request.cv_folds)
        return request.method, request.held_out, request.seed, request.inner, *map(digest, data + rows)

    return [key(request) for request in requests]
