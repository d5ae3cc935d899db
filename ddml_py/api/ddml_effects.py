"""The scores of a `ddml` fit, and the effects that are learnt from them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ddml_py.api.by_row import by_row
from ddml_py.api.design_checks import DesignChecks
from ddml_py.api.lookup import RowLookup
from ddml_py.arrays import IntArray
from ddml_py.dml.first_stage import Source, controls_with_gaps
from ddml_py.errors import DataError, OptionError
from ddml_py.formula.block import Block
from ddml_py.heterogeneity.projection import refuse_targets
from ddml_py.heterogeneity.signals import fits_of, linearised_scores
from ddml_py.options import check_count
from ddml_py.parallel import serial_blas

if TYPE_CHECKING:
    from ddml_py.api.cate import Cate


class VaryingEffects(RowLookup, DesignChecks):
    def scores(self) -> pd.Series | pd.DataFrame:
        """Each row's doubly robust score, on the input's index; a frame if there are several terms.

        Their weighted mean is the estimate, or with several splits the mean of those. For the ATE they are
        the AIPW scores. In any other model, a score is the estimate plus the row's influence on it.

        >>> fit.scores().describe()
        """
        with serial_blas:
            scores, rows = linearised_scores(self.result)
        return by_row(scores[:, None], self.estimates.slopes, self.result.first.index, rows)

    def cate(
        self,
        features: Any = None,
        learners: Any = "auto",
        *,
        seed: int | None = None,
        data: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> "Cate":
        """Learn how the effect varies: from the scores of a discrete treatment, or from residuals.

        features: what it may vary with, as in "age + i.region", or a frame. By default, the controls.
        learners: any regressors that `ddml` takes, and "causal_forest". They are stacked by out-of-fold
            loss. By default, the automatic learners with the causal forest.
        seed: of the folds and the learners; by default the fit's.
        data: the fit's data, if it was loaded.
        n_jobs, progress: as in `ddml`.

        It returns a `Cate`, with `predict`, `calibration`, `gates`, `rate`, `policy_tree` and `plot`.

        >>> fit.cate("age + visits", learners="ols").predict(data.head())
        """
        from ddml_py.api.cate import Cate, effect_learners
        from ddml_py.heterogeneity.cate import task_of
        from ddml_py.heterogeneity.features import Features

        result, specs = self.result, effect_learners(learners)
        if seed is not None:
            check_count("seed", seed, 0, 2**32 - 1)
        seed = int((result.plan.splitting.seed or 0) if seed is None else seed) % 2**32
        model, fits = fits_of(result)
        block, frame, places = self._features(features, data)
        if not block.names:
            raise OptionError("There is nothing for the effect to vary with. Name some features.")
        names = model.names
        read = [name for term in block.terms for name in term.variables]
        refuse_targets([names.outcome, *names.treatments, *names.instruments], [*block.names, *read])
        rows, controls = fits[0].rows, result.first.outline.lists["controls"].names
        found = Features.of(replace(block, values=block.values[rows]), frame, places[rows])
        complete = features is None or set(controls) <= set(block.names)
        threads = self._source.execution.n_jobs if self._source and n_jobs is None else n_jobs
        running = {"n_jobs": threads, "progress": progress}
        with serial_blas:
            task = task_of(result, model, fits, found, specs, complete, seed, running)
            return Cate.of(task, self._data if data is None else self._frame(data), block.programs, running)

    def _features(self, features: Any, data: Any) -> tuple[Block, pd.DataFrame, IntArray]:
        """Their block on the sample, a frame that holds them, and the sample's places in it."""
        first = self.result.first
        if features is not None:
            design, frame = self._design(features, data, enrich=True)
            return design.blocks["controls"], frame, design.sample.rows
        frame = self._frame(data)
        if not frame.index.equals(first.index):
            raise DataError("data must have the rows that were fitted, in their order.")
        plan = self._source.plan if self._source else self.result.plan
        used = np.isin(np.arange(len(frame)), first.rows)
        design = controls_with_gaps(Source(plan, frame, first.outline.names.outcome, used))
        if not np.array_equal(design.sample.rows, first.rows):
            raise DataError("The data have changed since the fit, so its controls cannot be made again.")
        return design.blocks["controls"], frame, first.rows
