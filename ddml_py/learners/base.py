"""What the cross-fit engine hands to a learner, and what it gets back."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ddml_py.arrays import FloatArray, IntArray

Derived = TypeVar("Derived")


class Controls:
    """A matrix of controls, and what learners derive from it once for all their fits.

    `values` is float64 in column order, and is never written to. Rows that a job names are finite.
    `groups` are the codes of a fixed effect that will be absorbed from the predictions.
    """

    def __init__(self, values: FloatArray, groups: IntArray | None = None) -> None:
        self.values, self.groups = values, groups
        self._derived: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def derived(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """The result of `build`, computed by the first thread that asks for `key`."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._derived:
                self._derived[key] = build()
            return self._derived[key]

    def __reduce__(self) -> tuple[type["Controls"], tuple[FloatArray, IntArray | None]]:
        return Controls, (self.values, self.groups)


@dataclass(frozen=True, eq=False)
class Partition:
    """The folds of one split, for learners that add up sums over folds instead of reading rows again.

    `fold` has one entry per row of the controls: from 0, or -1 for a row that no job trains on.
    Equations that train on the same rows share one object, so it can key `Controls.derived`.
    """

    fold: IntArray
    count: int


@dataclass(frozen=True, eq=False)
class Job:
    """One fit and its predictions. `target` and `weights` have one entry per row of the controls."""

    target: FloatArray
    train: IntArray
    """Rows to fit on, ascending."""
    predict: IntArray
    """Rows to predict, in the order wanted."""
    seed: int = 0
    weights: FloatArray | None = None
    cv_folds: IntArray | None = None
    """Folds, from 0, of the training rows for the learner's own cross-validation, if drawn beforehand."""
    partition: Partition | None = None
    """If given, `train` is every fold of it except `held_out`."""
    held_out: int = -1
    inner: bool = False
    """Whether this is an inner fold of a stack, whose training rows are `train` and `predict` together."""
    clusters: IntArray | None = None
    """Of the training rows, for a learner whose own splitter takes groups."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """A job's predictions, and anything about the fit that the user should be told."""

    values: FloatArray
    notes: tuple[str, ...] = ()
    omitted: tuple[int, ...] = ()
    """Columns left out as constant or collinear."""
    baseline: FloatArray | None = None
    """From a `Contrasted` method: the held-out rows' values, had some columns been at typical values."""


class Method(Protocol):
    """A way to predict. It holds options only, so that threads and machines can share it.

    One whose time on little data is Python's own sets `brief_when_small`, and then gets no threads there.
    """

    def predict(self, controls: Controls, jobs: Sequence[Job]) -> list[Prediction]:
        """Fit and predict each job. A job's digits never depend on which others come with it."""


class JobByJob(ABC):
    """A method that gains nothing from seeing its jobs together."""

    def predict(self, controls: Controls, jobs: Sequence[Job]) -> list[Prediction]:
        return [self.predict_one(controls, job) for job in jobs]

    @abstractmethod
    def predict_one(self, controls: Controls, job: Job) -> Prediction: ...


def is_unseeded_splitter(value: Any) -> bool:
    """Whether it is a scikit-learn splitter that would shuffle by NumPy's global state."""
    return getattr(value, "random_state", 0) is None and getattr(value, "shuffle", True)
