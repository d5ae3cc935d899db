"""Learners that are trained on a sample of large data, and then predict all of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import base, ensemble

from ddml_py.arrays import FloatArray
from ddml_py.errors import LearnerError, OptionError
from ddml_py.learners.libraries import library_estimator
from ddml_py.learners.nesting import settle
from ddml_py.learners.outside import on_one_thread
from ddml_py.learners.registry import is_classifier
from ddml_py.learners.spec import LearnerSpec
from ddml_py.options import check_known
from ddml_py.parallel import run_tasks
from ddml_py.partitioned.chunks import Chunk
from ddml_py.partitioned.linear import Target

_BOOSTING: dict[str, dict[str, Any]] = {
    "gradboost": {"max_iter": 100, "max_depth": 3, "early_stopping": False},
    "histboost": {"max_iter": 500, "early_stopping": True},
}


@dataclass(frozen=True, eq=False)
class Sampled:
    target: Target
    estimator: Any
    classify: bool
    pivots: FloatArray
    by_fold: tuple[Any, ...] = ()

    def trained(self, sample: Chunk, folds: int, seed: int, label: str) -> "Sampled":
        values, weights = sample.columns[self.target.variable], self.target.weights(sample)

        def fit(_: None, fold: int) -> Any:
            rows, estimator = (sample.folds != fold) & (weights > 0), base.clone(self.estimator)
            if rows.any() and not np.ptp(values[rows]):  # A classifier would call the one class 0.
                return float(values[rows][0])
            settle(estimator, seed % 2**31, False)
            given = {} if sample.weights is None else {"sample_weight": weights[rows] / weights[rows].mean()}
            with on_one_thread(estimator):
                return estimator.fit(sample.terms[rows, 1:] + self.pivots, values[rows], **given)

        try:
            return replace(self, by_fold=tuple(run_tasks(fit, range(folds), None, label="Training")))
        except (TypeError, ValueError) as error:
            raise LearnerError(f"The learner {label} failed for {self.target.variable}: {error}") from error

    def predict(self, terms: FloatArray, fold: int) -> FloatArray:
        controls, fit = terms[:, 1:] + self.pivots, self.by_fold[fold]
        if isinstance(fit, float):
            return np.full(len(controls), fit)
        with on_one_thread(fit):
            values = fit.predict_proba(controls)[:, -1] if self.classify else fit.predict(controls)
        return np.asarray(values, float)


def estimator_of(spec: LearnerSpec) -> Any:
    classify = is_classifier(spec)
    if spec.pipeline or not (spec.outside or spec.name in (*_BOOSTING, "lightgbm", "xgb")):
        raise OptionError(
            f"The learner {spec.name}{' with a pipeline' * bool(spec.pipeline)} cannot run on data "
            "that is read in parts. Use a linear learner, gradboost, lightgbm, xgb or your own estimator."
        )
    if spec.outside:
        return base.clone(spec.estimator).set_params(**spec.options)
    if spec.name not in _BOOSTING:
        return library_estimator(spec.name, classify, spec.options)
    make = ensemble.HistGradientBoostingClassifier if classify else ensemble.HistGradientBoostingRegressor
    options = {"max_iter" if key == "n_estimators" else key: value for key, value in spec.options.items()}
    check_known(f"The learner {spec.name}, on data that is read in parts,", options, make().get_params())
    return make(**_BOOSTING[spec.name] | options)
