"""The random forests of R's ranger, regression and probability."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ddml_py.arrays import FloatArray
from ddml_py.errors import check_choice
from ddml_py.learners.base import Controls, Job, Prediction
from ddml_py.options import check_count, check_flags
from ddml_py.trees.columns import TreeColumns, ranked
from ddml_py.trees.jobs import kernel_rows, running_chances, training_target, tree_batches
from ddml_py.trees.options import LARGEST_COUNT, Limits, require


@dataclass(frozen=True)
class Ranger:
    """ranger's forest, or with `probability` its P(1). Weights act as its `case.weights`.

    As in R, None and 0 ask for the default of `mtry`, `min_node_size`, `min_bucket` and `max_depth`.
    """

    num_trees: int = 500
    mtry: int | None = None
    min_node_size: int | None = None
    min_bucket: int | None = None
    max_depth: int | None = None
    probability: bool = False
    cxx: str = "libstdc++"
    """The C++ library that R was built with, which decides how integers are drawn. On macOS it is libc++."""

    def __post_init__(self) -> None:
        check_count("num_trees", self.num_trees, 1)
        for option in ("mtry", "min_node_size", "min_bucket", "max_depth"):
            if getattr(self, option) is not None:
                check_count(option, getattr(self, option), 0)
        check_flags(self)
        check_choice("cxx", self.cxx, ("libstdc++", "libc++"))

    def predict(self, controls: Controls, jobs: Sequence[Job]) -> list[Prediction]:
        """Fit a forest for each job, whose seed is the one that R hands to ranger's C++ code."""
        limits = self._limits(controls.values.shape[1])
        columns = controls.derived("trees: float64 ranks", lambda: ranked(controls.values.T))
        return [Prediction(self._fit(columns, limits, job)) for job in jobs]

    def _limits(self, width: int) -> Limits:
        require("mtry", self.mtry, (self.mtry or 0) <= width, f"at most the number of controls, {width}")
        return Limits(
            depth=int(self.max_depth or LARGEST_COUNT),
            split_rows=int(self.min_node_size or (10 if self.probability else 5)) + 1,
            leaf_rows=int(self.min_bucket or 1),
            columns=int(self.mtry or math.isqrt(width)),
        )

    def _fit(self, columns: TreeColumns, limits: Limits, job: Job) -> FloatArray:
        from ddml_py.streams.twister import WORDS64
        from ddml_py.trees import tree
        from ddml_py.trees.ranger import grower, splits

        size = len(job.train)
        target = np.empty(columns.rows)
        target[job.train], units = training_target(job)
        weights = np.ones(1) if job.weights is None else job.weights[job.train]
        forest = grower.GrowingForest(
            train=kernel_rows(job.train),
            target=target,
            chances=running_chances(weights),
            predict=kernel_rows(job.predict),
            leaves=np.empty(len(job.predict), np.int32),
            totals=np.zeros(len(job.predict)),
            rows=np.zeros(size + splits.AHEAD, np.int32),
            waiting=np.empty(size + 2, np.int32),
            bounds=np.empty(4 * size, np.int32),
            pool=np.arange(columns.width, dtype=np.int64),
            chosen=np.empty(limits.columns, np.int32),
            weighted=bool(weights.min() < weights.max()),
            probability=bool(self.probability),
            libcxx=self.cxx == "libc++",
        )
        memory = tree.empty_tree(size), forest, splits.empty_search(size)
        state = np.empty(WORDS64 + 1, np.uint64)
        for first, last in tree_batches(self.num_trees, size, limits.columns):
            grower.add_trees(*memory, columns, limits, state, int(job.seed), first, last)
        return units.restored(forest.totals / self.num_trees)
