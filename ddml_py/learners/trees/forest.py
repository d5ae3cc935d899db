"""scikit-learn's random forests, regression and classification."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ddml_py.arrays import FloatArray, fits_float32
from ddml_py.learners.base import Controls, Job, Prediction
from ddml_py.learners.trees.columns import Columns, Dummies, single_precision_columns
from ddml_py.learners.trees.options import TreeOptions, check_count_or_share, require
from ddml_py.learners.trees.pacing import stretches
from ddml_py.learners.trees.scaling import target_units


@dataclass(frozen=True)
class Forest(TreeOptions):
    """`RandomForestRegressor`, or with `classify` the P(1) of `RandomForestClassifier`.

    The digits are scikit-learn's when the target holds float32 or whole numbers. Otherwise they differ
    where rounding settles a tie between splits.
    """

    bootstrap: bool = True
    max_samples: int | float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_samples is not None:
            check_count_or_share("max_samples", self.max_samples)
            require("max_samples", self.max_samples, self.bootstrap, "None when bootstrap=False")

    def predict(self, controls: Controls, jobs: Sequence[Job]) -> list[Prediction]:
        """Fit a forest for each job, seeded as `random_state=job.seed`."""
        columns, dummies, notes = single_precision_columns(
            controls, self.columns_tried(controls.values.shape[1])
        )
        return [Prediction(self._fit(columns, dummies, job), notes) for job in jobs]

    def _sample_size(self, rows: int, weights: FloatArray | None) -> int:
        if self.max_samples is None:
            return rows if self.bootstrap else 0
        if isinstance(self.max_samples, Integral):
            return int(self.max_samples)
        return max(int(self.max_samples * (rows if weights is None else weights.sum())), 1)

    def _fit(self, columns: Columns, dummies: Dummies, job: Job) -> FloatArray:
        from ddml_py.learners.trees import bagging, draws, sorting, splits, tree, workspace

        size = len(job.train)
        target = job.target[job.train]
        units = target_units(target)
        weights = None if job.weights is None else job.weights[job.train]
        bag = bagging.Bag(
            train=np.array(job.train, np.int64),
            target=(target - units.origin) / units.scale,
            weights=np.ones(size) if weights is None else weights,
            chances=np.empty(0) if weights is None else running_chances(weights),
            predict=np.array(job.predict, np.int64),
            leaves=np.empty(len(job.predict), np.int32),
            totals=np.zeros(len(job.predict)),
            seeder=draws.empty_states(),
            batch=draws.empty_states(draws.BATCH),
            state=draws.empty_states(),
            draws=self._sample_size(size, weights),
            weighted=weights is not None,
        )
        exact = (fits_float32(target) or _is_whole(target)) and (
            weights is None or self.bootstrap or fits_float32(weights)
        )
        scoring = splits.Scoring(bool(self.classify), bool(exact))
        limits = self.limits(size, columns.width)
        members = _most_distinct(size, bag.draws) if self.bootstrap else size
        room = tree.empty_tree(members), workspace.empty_workspace(columns, dummies, members, limits.depth)
        sorter = sorting.empty_sorter(members)
        for first, last in stretches(self.n_estimators, max(columns.rows, bag.draws), columns.width):
            bagging.add_trees(*room, sorter, columns, bag, limits, scoring, int(job.seed), first, last)
        return bag.totals / self.n_estimators * units.scale + units.origin


def _is_whole(values: FloatArray) -> bool:
    return bool((values == np.rint(values)).all())


def running_chances(weights: FloatArray) -> FloatArray:
    """The chance that a draw in proportion to the weights falls on each row or one before it."""
    chances = np.cumsum(weights / weights.sum())
    return chances / chances[-1]


def _most_distinct(rows: int, draws: int) -> int:
    """A bound on the distinct rows in a sample. By McDiarmid's inequality it fails with odds below 1e-80."""
    expected = rows * (1 - (1 - 1 / rows) ** draws)
    return min(rows, draws, math.ceil(expected + 10 * math.sqrt(draws)))
