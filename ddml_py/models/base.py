"""A model says what to learn, and solves its score. It never fits a learner, draws a fold or prints."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.crossfit.equation import Equation, Stacking
from ddml_py.crossfit.nuisance import Computed, Nuisance, is_binary
from ddml_py.crossfit.records import Observed
from ddml_py.dialects import Dialect
from ddml_py.errors import OptionError, check_choice
from ddml_py.inference.estimates import Estimates
from ddml_py.inference.solution import Solution
from ddml_py.linear.sandwich import VCE_KINDS, Variance
from ddml_py.models.scores import Propensity, limits_of, sized_limits
from ddml_py.options import check_flags, check_number


@dataclass(frozen=True)
class Names:
    """The variables by role."""

    outcome: str
    exogenous: tuple[str, ...]
    endogenous: tuple[str, ...] = ()
    instruments: tuple[str, ...] = ()
    base: str = ""
    """If what is assigned are the levels of one factor, the level that they leave out."""

    @property
    def treatments(self) -> tuple[str, ...]:
        return self.endogenous + self.exogenous

    @property
    def assigned(self) -> tuple[str, ...]:
        """What an experiment would have drawn."""
        return self.instruments or self.treatments

    @property
    def arms(self) -> tuple[str, ...]:
        """The levels of what is assigned, with the base first."""
        if self.base or len(self.assigned) > 1:
            return (self.base or "base", *self.assigned)
        return (f"0.{self.assigned[0]}", f"1.{self.assigned[0]}")


@dataclass(frozen=True)
class LastStage:
    """`ddml estimate`: all that can change without a refit."""

    vce: str
    cluster: tuple[str, ...] = ()
    constant: bool = True
    effect: str = "ate"
    trim: float | None = 0.01
    """None leaves even scores outside 0 and 1 as they are."""
    aggregate: str = "median"
    spec: str | None = None
    rep: int | None = None
    allcombos: bool = False
    vce_named: bool = field(default=True, compare=False)
    """Whether the caller chose `vce`. Otherwise it follows `cluster`."""
    trim_named: bool = field(default=True, compare=False)
    """Whether `trim` is to be taken as it stands. Otherwise the sizes of two arms set their limits."""

    def __post_init__(self) -> None:
        check_choice("vce", self.vce, VCE_KINDS)
        check_choice("aggregate", self.aggregate, ("median", "mean"))
        if self.trim is not None:
            check_number("trim", self.trim, 0, 0.5)
        check_flags(self)


@dataclass(frozen=True)
class Fitted:
    """What the last stage sees of one split."""

    columns: dict[str, FloatArray]
    predictions: dict[str, FloatArray]
    """The cross-fitted values of each nuisance and each computed key."""
    folds: IntArray
    weights: FloatArray | None
    rows: IntArray | slice
    """Where these rows are in the sample."""
    targets: dict[str, FloatArray] = field(default_factory=dict)
    """Each nuisance's target. A computed one is that of the fold which held the row out."""
    at: dict[str, FloatArray] = field(default_factory=dict)
    """For a nuisance with settings, a row of predictions for each."""
    blocks: IntArray | None = None
    """The strata within which assignment was random."""
    offset: FloatArray | float = 0.0
    """The strata's levels, which the outcome has lost."""
    added: dict[str, FloatArray] = field(default_factory=dict)
    """For a nuisance that is learnt with and without instruments, what they alone add to it."""
    arm_weights: FloatArray | None = None
    """If these rows are only a part of the sample, the whole one's weight by arm and fold."""
    scales: FloatArray | None = None
    """For such a part, the factor that normalises each row's inverse-probability weight in the whole."""

    def residual(self, key: str) -> FloatArray:
        return self.targets[key] - self.predictions[key]


@dataclass(frozen=True)
class Regression:
    """A last stage as a regression. The instruments include the exogenous regressors."""

    outcome: FloatArray
    regressors: FloatArray
    instruments: FloatArray | None = None
    constant: bool = False


@dataclass(frozen=True)
class Confounding:
    """What bounds the bias from an omitted confounder."""

    residuals: FloatArray
    """Of the outcome, given the controls and the treatment."""
    representer: float
    """The mean square of the Riesz representer: the weight that the estimate gives each row's outcome."""
    scores: FloatArray
    """Each row's influence on that, times the number of rows."""
    first_stage: tuple[Solution, FloatArray] | None = None
    """The instrument's effect on the treatment, and the treatment's residuals given the instrument."""


@dataclass(frozen=True)
class Context:
    """What else a model may know of its call."""

    auto: bool = False
    """Whether the outcome's learners are ours to choose, so that no original's procedure need be followed."""
    controlled: bool = True
    """Whether any learner has controls."""
    linear: bool = False
    """Whether every learner is a plain linear model, whose fit to its own training rows can be trusted."""
    inner_folds: int = 5
    lists: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns of each of the model's `variable_options` that was given."""
    randomized: bool = False
    """Whether an experiment's design gives the propensity scores."""


@dataclass(frozen=True)
class Curve:
    """Where the terms lie on an axis, and the words for a plot of them."""

    points: tuple[float, ...]
    across: str
    upward: str
    """It comes before the outcome's name."""
    of_effects: bool = True


@dataclass(frozen=True)
class Model(ABC):
    """A model needs `title`, `nuisances` and `solve`. Further fields of a subclass are options of `ddml`."""

    names: Names
    dialect: Dialect
    last_stage: LastStage
    context: Context = field(default_factory=Context)

    title: ClassVar[str]
    roles: ClassVar[tuple[str, ...]] = ("y", "d")
    """The keys of `learners`. The propensity score's, if there is one, comes last."""
    instrumented: ClassVar[bool | None] = False
    """Whether the formula has instruments. None allows both."""
    absorbs: ClassVar[bool] = False
    """Whether it takes fixed effects. The last stage is then a regression of residuals."""
    effects: ClassVar[tuple[str, ...]] = ("ate",)
    """The choices of `effect`."""
    last_stage_options: ClassVar[tuple[str, ...]] = ()
    """Its own options that `estimate` can change."""
    adjusts_for_strata: ClassVar[bool] = False
    """Whether its effects stay the same when each stratum's outcomes are shifted."""
    variable_options: ClassVar[tuple[str, ...]] = ()
    """Its own options that list variables. These join the sample's columns, and are never controls."""
    keeps_missing_outcomes: ClassVar[bool] = False
    """Whether a row without the outcome stays in the sample."""
    aliases: ClassVar[tuple[str, ...]] = ()
    """Further keys of `learners`, which some of its nuisances answer to."""
    own_targets: ClassVar[bool] = False
    """Whether its nuisances learn something other than the formula's variables, such as changes in them."""
    single: ClassVar[bool] = False
    """Whether it takes only one treatment, and at most one instrument."""

    @classmethod
    @cache
    def option_names(cls) -> tuple[str, ...]:
        return tuple(each.name for each in fields(cls)[len(fields(Model)) :])

    def __post_init__(self) -> None:
        """Check all that needs no data."""
        check_flags(self)
        for role, listed in (("treatment", self.names.treatments), ("instrument", self.names.instruments)):
            if self.single and len(listed) > 1:
                raise OptionError(f"This model takes one {role}, not {len(listed)}: {', '.join(listed)}.")

    def check(self, sample: Observed) -> None:  # noqa: B027
        """Refuse data that the model cannot use. No learner has run yet."""

    def settled(self, sample: Observed) -> dict[str, Any]:
        """Options as the data fix them, such as a default grid. The fit keeps them as if they were given."""
        return {}

    @abstractmethod
    def nuisances(self, sample: Observed) -> Sequence[Nuisance | Computed]:
        """What is to be learnt, each after those that it needs."""

    @abstractmethod
    def solve(self, fitted: Fitted) -> Solution:
        """The last stage of one split."""

    def strata(self, sample: Observed) -> np.ndarray | None:
        """Groups of rows that each fold should share evenly."""
        return None

    def propensities(self, fitted: Fitted) -> list[Propensity]:
        """Those that the score divides by, for the checks of overlap."""
        return []

    def two_arms(
        self, name: str, arm: FloatArray, scores: FloatArray, harmful: tuple[int, ...]
    ) -> Propensity:
        stage = self.last_stage
        limits = limits_of(stage.trim) if stage.trim_named else sized_limits(arm, harmful)
        return Propensity(name, arm, scores, limits, harmful)

    def details(self, fitted: Fitted, estimates: Estimates) -> dict[str, tuple[float, ...]]:
        """Further figures for the output, by title. `estimates` are those over all splits."""
        return {}

    def cautions(self, fitted: Fitted, estimates: Estimates) -> Iterator[str]:
        """What the user should know before trusting them."""
        yield from ()

    def notes(self, fitted: Fitted) -> Iterator[str]:
        """Sentences for the foot of the output."""
        yield from ()

    def reading(self, *keys: str) -> dict[str, Any]:
        """How a step should read earlier fits: each fold's own if linear, and else the cross-fits."""
        return {"needs" if self.context.linear else "after": keys}

    @property
    def curve(self) -> Curve:
        raise self._lacks("curve to plot. Try coefplot(fit)")

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns of the sample that the model reads."""
        listed = (name for names in self.context.lists.values() for name in names)
        return (self.names.outcome, *self.names.treatments, *self.names.instruments, *listed)

    def equations(self, sample: Observed | None, binary: Collection[str]) -> list[Equation]:
        """The nuisances as the output lists them. Without a sample, only their roles are known."""
        if sample is None:
            return [Equation(role, role) for role in self.roles]
        learnt = [each for each in self.nuisances(sample) if isinstance(each, Nuisance)]
        return [
            Equation(
                each.role,
                each.key,
                probability=each.kind == "probability",
                count=each.kind == "count",
                binary=not callable(each.target) and is_binary(each.target),
                weighted=each.weights is not None,
                alias=each.alias,
            )
            for each in learnt
        ]

    def variance(self, clusters: tuple[IntArray, ...], effects: Sequence[IntArray]) -> Variance:
        kind = "robust" if self.last_stage.vce == "ols" else self.last_stage.vce
        return Variance(kind, clusters, row_factor=False, cluster_factor=False, even=False)

    def departures(
        self, sample: Observed, equations: Sequence[Equation], folds: Sequence[IntArray], stacking: Stacking
    ) -> Iterator[str]:
        """Notes on the original's faults that this fit meets."""
        yield from ()

    def regressions(self, fitted: Fitted) -> list[Regression]:
        """The last stage as regressions, whose slopes are the terms in their order."""
        raise self._lacks("effects by group, projections or Anderson-Rubin sets")

    def first_stage(self, fitted: Fitted) -> Regression:
        """The regression whose instruments' strength is reported."""
        return self.regressions(fitted)[0]

    def potential_outcomes(self, fitted: Fitted) -> Solution:
        raise self._lacks('potential outcomes, which need model="interactive"')

    def prediction(self, fitted: Fitted, effects: FloatArray) -> FloatArray:
        """The outcome, from the treatments as well as the controls."""
        raise self._lacks("prediction of the outcome")

    def confounding(self, fitted: Fitted, solution: Solution, term: int) -> Confounding:
        raise self._lacks("bounds for omitted confounders")

    def _lacks(self, what: str) -> OptionError:
        return OptionError(f"This model ({self.title}) has no {what}.")
