"""Models whose terms are ratios of the means of doubly robust scores."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray
from ddml_py.errors import OptionError
from ddml_py.inference.solution import Solution
from ddml_py.models.base import Fitted, Model, Regression
from ddml_py.models.blocks import block_means
from ddml_py.models.scores import normalized
from ddml_py.options import checked_numbers


@dataclass(frozen=True)
class MeansModel(Model):
    normalize: bool = False
    """Scale the inverse-probability weights to a mean of 1."""
    support: Any = None
    """The range of propensity scores to keep, or "auto" for the one that makes the variance least."""

    last_stage_options = ("normalize", "support")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (
            self.support is not None
            and self.support is not False
            and not (isinstance(self.support, str) and self.support == "auto")
        ):
            ends = () if isinstance(self.support, str) else checked_numbers("support", self.support, 0, 1)
            if not ends or len(ends) > 2 or ends[0] >= (ends[1] if ends[1:] else 0.5):
                raise OptionError(
                    f'support takes "auto", or a range such as (0.1, 0.9), not {self.support!r}.'
                )

    @abstractmethod
    def scores(self, fitted: Fitted) -> list[tuple[FloatArray, FloatArray]]:
        """For each treatment, the two scores whose means have the effect as their ratio."""

    def solve(self, fitted: Fitted) -> Solution:
        pairs = zip(self.names.treatments, self.scores(fitted), strict=True)
        return Solution.joined(
            [Solution.of_means([term], top, fitted.weights, per) for term, (top, per) in pairs]
        )

    def regressions(self, fitted: Fitted) -> list[Regression]:
        return [Regression(top, per[:, None], np.ones((len(top), 1))) for top, per in self.scores(fitted)]

    def centred(
        self, fitted: Fitted, predictions: FloatArray, values: FloatArray, arm: BoolArray
    ) -> FloatArray:
        """Under strata, an arm's predictions move so that they have no mean error in any stratum."""
        if fitted.blocks is None:
            return predictions
        weights = np.where(arm, 1.0 if fitted.weights is None else fitted.weights, 0.0)
        return predictions + block_means(values - predictions, fitted.blocks, weights)

    def scaled(self, inverse: FloatArray, fitted: Fitted, like: FloatArray | None = None) -> FloatArray:
        if fitted.scales is not None:
            return inverse * fitted.scales
        return normalized(inverse, fitted.weights, like) if self.normalize else inverse
