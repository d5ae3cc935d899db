"""scikit-learn's gradient boosting, on squared error and on log loss."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ddml_py.arrays import FloatArray
from ddml_py.learners.base import Controls, Job, JobByJob, Prediction
from ddml_py.options import check_number
from ddml_py.trees.jobs import training_target, tree_batches
from ddml_py.trees.options import require
from ddml_py.trees.sklearn.bins import Bins, bin_count, empty_bins
from ddml_py.trees.sklearn.columns import single_precision_columns
from ddml_py.trees.sklearn.options import TreeOptions

if TYPE_CHECKING:
    from ddml_py.trees.sklearn.workspace import TreeMemory

REPLAYED_ROWS = 128
"""Regressions on up to this many rows, where ties matter most, break them as scikit-learn does."""

_BINNED_CELLS = 2**15
"""Below this, sorted lists stay in the cache, and bins pay only for tall fits of a quarter of it or more."""
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Boosting(TreeOptions, JobByJob):
    """`GradientBoostingRegressor`, or with `classify` the P(1) of `GradientBoostingClassifier`.

    Where two splits tie, scikit-learn's choice rests on rounding. Only small regressions copy that rounding.
    Under a fixed effect, a regression minimises the error within its groups.
    """

    max_depth: int | None = 3
    learning_rate: float = 0.1
    subsample: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("learning_rate", self.learning_rate, 0)
        check_number("subsample", self.subsample, 0, 1)
        require("subsample", self.subsample, self.subsample > 0, "above 0")

    def predict_one(self, controls: Controls, job: Job) -> Prediction:
        """Boost for the job, seeded as `random_state=job.seed`."""
        from scipy.special import expit, logit

        target, units = training_target(job)
        weights = np.ones(len(target)) if job.weights is None else job.weights[job.train]
        mean = (target * weights).sum() / weights.sum()
        start = logit(np.clip(mean, _EPSILON, 1 - _EPSILON)) if self.classify else mean
        scores, notes = self._scores(controls, job, target, weights, start)
        return Prediction(expit(scores) if self.classify else units.restored(scores), notes)

    def _replays(self, job: Job) -> bool:
        return len(job.train) <= REPLAYED_ROWS and not self.classify

    def _uses_bins(self, job: Job, rows: int, width: int, depth: int) -> bool:
        size, bins = len(job.train), bin_count(rows)
        tall = depth > 1 and size >> max(depth - 1, 2) >= 2.5 * bins
        if size * width * (4 if tall else 1) < _BINNED_CELLS:
            return False
        # Each node reads every bin, which pays while the last nodes to be split have more members than that.
        # Each split reads every row, as sorted lists do once for each column and level.
        return size >> (depth - 1) >= bins and 2**depth <= depth * (width + 6) and not self._replays(job)

    def _memory(
        self, controls: Controls, job: Job, weights: FloatArray
    ) -> tuple["TreeMemory", Bins | None, tuple[str, ...]]:
        from ddml_py.trees.sklearn.workspace import binned_memory, empty_memory

        (rows, width), size, depth = controls.values.shape, len(job.train), self.max_depth
        if depth and self._uses_bins(job, rows, width, depth):
            columns, _, notes = single_precision_columns(controls, width)
            return binned_memory(columns, depth), empty_bins(controls, columns, depth, weights), notes
        tried = self.columns_tried(width)
        columns, dummies, notes = single_precision_columns(controls, tried, not self._replays(job))
        return empty_memory(columns, dummies, size, depth), None, notes

    def _scores(
        self, controls: Controls, job: Job, target: FloatArray, weights: FloatArray, start: float
    ) -> tuple[FloatArray, tuple[str, ...]]:
        from ddml_py.trees.sklearn import draws, stages
        from ddml_py.trees.sklearn.within_groups import grouping_of, rate_within

        memory, bins, notes = self._memory(controls, job, weights)
        size, columns = len(target), memory.columns
        grouping = grouping_of(None if self.classify else controls.groups, job.train, weights)
        limits = self.limits(size, columns.width)
        rows = np.concatenate([job.train, job.predict], dtype=np.int64)
        kept = columns.width * memory.space.capacity
        keeps = columns.presorted and self.subsample == 1 and size * columns.width < _BINNED_CELLS
        booster = stages.Booster(
            rows=rows,
            scores=np.full(len(rows), start),
            leaves=np.empty(len(rows), np.int32),
            target=target,
            weights=weights,
            residuals=np.empty(size),
            stage_weights=weights.copy(),
            leaf_sums=np.empty(2 * len(memory.tree.value)),
            root_lists=np.empty(kept if keeps else 0, np.int64),
            grouping=grouping,
            state=draws.empty_states(),
            learning_rate=rate_within(self.learning_rate, grouping, weights),
            sampled=max(1, int(self.subsample * size)) if self.subsample < 1 else 0,
            classify=bool(self.classify),
        )
        replay = np.empty(3 * size, np.int64) if self._replays(job) else None
        for first, last in tree_batches(self.n_estimators, columns.rows, columns.width):
            if bins is None:
                stages.add_stages(memory, booster, limits, replay, int(job.seed), first, last)
            else:
                stages.add_binned_stages(memory, booster, limits, bins, int(job.seed), first, last)
        return booster.scores[size:], notes
