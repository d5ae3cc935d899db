"""What each named learner becomes on large data: exact if it is linear, and else trained on a sample."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ddml_py.arrays import FloatArray
from ddml_py.dml.binding import setting_of
from ddml_py.dml.plan import Plan
from ddml_py.errors import OptionError
from ddml_py.lasso.sklearn.regressors import ElasticNetCV
from ddml_py.learners.registry import is_classifier, needs_classes, resolve
from ddml_py.learners.spec import Call, LearnerSpec, is_auto
from ddml_py.partitioned.choice import UNPENALISED, is_linear
from ddml_py.partitioned.linear import Linear, Target

if TYPE_CHECKING:
    from ddml_py.partitioned.sampled import Sampled

_AUTO = Call((LearnerSpec("ols"), LearnerSpec("histboost")))


def with_own_learners(plan: Plan) -> Plan:
    """The automatic learners need all rows at once, so least squares and boosting stand in for them."""
    learners = {key: (_AUTO,) if is_auto(calls) else calls for key, calls in plan.learners.items()}
    return replace(
        plan,
        learners=learners,
        auto=(),
        missing="drop" if plan.all_auto else plan.missing,
        last_stage=replace(plan.last_stage, trim_named=True),  # Limits by the arms' sizes would vary by part.
    )


def learner_of(
    spec: LearnerSpec, plan: Plan, target: Target, origin: float, pivots: FloatArray
) -> "Linear | Sampled":
    if not is_linear(spec):
        from ddml_py.partitioned.sampled import (  # scikit-learn costs each worker 100 MB.
            Sampled,
            estimator_of,
        )

        return Sampled(target, estimator_of(spec), is_classifier(spec), pivots)
    resolve(spec, setting_of(plan))  # It names an option that is wrong on any data.
    if spec.name in UNPENALISED:
        return Linear(target, None, needs_classes(spec), origin)
    with suppress(OptionError):
        if isinstance(penalty := resolve(replace(spec, type="reg"), setting_of(plan)).method, ElasticNetCV):
            return Linear(target, penalty, needs_classes(spec), origin)
    raise OptionError(
        f"The learner {spec.name} cannot take {', '.join(spec.options)} on data that is read in parts."
    )
