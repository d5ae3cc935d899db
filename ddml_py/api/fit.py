"""What every public fit offers."""

import html
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from ddml_py.arrays import FloatArray
from ddml_py.results.estimates import Estimates

Result = TypeVar("Result")


class Fit(ABC, Generic[Result]):
    """A thin face on a frozen result. `type(fit)(fit.result)` is the same fit, so only that is saved."""

    def __init__(self, result: Result) -> None:
        self.result = result

    @property
    @abstractmethod
    def estimates(self) -> Estimates:
        """The coefficients that the fit reports."""

    @abstractmethod
    def __str__(self) -> str:
        """The output, in the layout of Stata or R."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def summary(self) -> None:
        """Print the output. `str(fit)` gives it as text."""
        print(self)

    @property
    def nobs(self) -> int:
        return self.estimates.nobs

    def coef(self) -> pd.Series:
        return self._by_term(self.estimates.coef, "Estimate")

    def se(self) -> pd.Series:
        return self._by_term(self.estimates.se, "Std. Error")

    def tstat(self) -> pd.Series:
        return self._by_term(self.estimates.statistic, "t value")

    def pvalue(self) -> pd.Series:
        return self._by_term(self.estimates.pvalue, "Pr(>|t|)")

    def confint(self, alpha: float = 0.05) -> pd.DataFrame:
        low, high = self.estimates.interval(1 - alpha)
        bounds = {f"{50 * alpha:g}%": low, f"{100 - 50 * alpha:g}%": high}
        return pd.DataFrame(bounds, index=self._terms())

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        return pd.concat([self.coef(), self.se(), self.tstat(), self.pvalue(), self.confint(alpha)], axis=1)

    def vcov(self) -> pd.DataFrame:
        return pd.DataFrame(np.array(self.estimates.vcov), index=self._terms(), columns=self._terms())

    def _terms(self) -> pd.Index:
        return pd.Index(self.estimates.terms, name="Coefficient")

    def _by_term(self, values: FloatArray, name: str) -> pd.Series:
        return pd.Series(np.array(values), index=self._terms(), name=name)
