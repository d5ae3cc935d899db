"""What cross-fitting leaves behind. Arrays have one entry per row of the sample; NaN is no prediction."""

from dataclasses import dataclass, field

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Observed:
    """The variables that are predicted, with any fixed effects already absorbed."""

    columns: dict[str, FloatArray]
    weights: FloatArray | None = None
    effects: tuple[IntArray, ...] = ()

    def weights_in(self, rows: BoolArray | IntArray | slice) -> FloatArray | None:
        return None if self.weights is None else self.weights[rows]

    def eligible(self, variable: str, by: str | None, arm: int | None) -> BoolArray:
        """The rows that have the variable, within one arm of `by` if that is given."""
        present = ~np.isnan(self.columns[variable])
        return present if by is None else present & (self.columns[by] == arm)


@dataclass(frozen=True)
class Stacked:
    finalest: str
    weights: FloatArray
    """A column per learner; a row per fold in standard stacking, else one row."""
    values: FloatArray
    inner_mse: FloatArray | None = None
    """In standard stacking, each learner's error in the inner cross-validation of each fold."""


@dataclass(frozen=True)
class Inner:
    """What standard and pooled stacking are fitted on."""

    predictions: tuple[FloatArray, ...]
    """For each fold, the inner cross-validated predictions of its training rows."""
    exact: FloatArray
    """The out-of-fold predictions before any rounding."""
    rounded: bool


@dataclass(frozen=True)
class Crossfit:
    """One equation, or one arm of it, in one split."""

    predictions: FloatArray
    """A column per learner."""
    trained: BoolArray
    """The rows that the learners are fitted and judged on."""
    classify: bool = False
    inner: Inner | None = None
    stacks: dict[str, Stacked] = field(default_factory=dict)
    nested: dict[str, Stacked] = field(default_factory=dict)
    """The standard stack inside each learner that is itself a stack."""

    def mse(self, target: FloatArray, values: FloatArray, weights: FloatArray | None) -> float:
        errors = target - values
        rows = self.trained & ~np.isnan(errors)
        if not rows.any():
            return float("nan")
        return float(np.average(errors[rows] ** 2, weights=None if weights is None else weights[rows]))

    def best(self, target: FloatArray, weights: FloatArray | None) -> int:
        """The first learner with the least cross-fitted error."""
        if self.predictions.shape[1] == 1:
            return 0
        return int(np.argmin([self.mse(target, column, weights) for column in self.predictions.T]))


@dataclass(frozen=True)
class Split:
    folds: IntArray
    """From 0."""
    crossfits: dict[str, Crossfit]
    """By the key of each equation and arm."""
