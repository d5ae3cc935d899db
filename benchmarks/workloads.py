"""The data of the benchmarks, and the same job in each package."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import ddml_py


@dataclass(frozen=True)
class Data:
    frame: pd.DataFrame
    outcome: str
    treatment: str
    controls: list[str]
    kfolds: int = 5
    reps: int = 1
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def formula(self) -> str:
        return f"{self.outcome} ~ {self.treatment} | {' '.join(self.controls)}"

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns = (self.controls, self.outcome, self.treatment)
        return tuple(np.ascontiguousarray(self.frame[name], dtype=float) for name in columns)


def simulated(rows: int, columns: int, kind: str = "normal") -> Data:
    """d = sin(x1) + x2 + v and y = d/2 + x1^2 + x3 + u, with an instrument z."""
    generator = np.random.default_rng(0)
    x = generator.standard_normal((columns, rows))
    if kind == "dummies and counts":
        x[::2], x[1::2] = x[::2] > 0.5, generator.poisson(3, x[1::2].shape)
    elif kind == "ties":
        x = x.round(1)
    elif kind == "correlated":
        x += x[-1]
    names = [f"x{number}" for number in range(1, columns + 1)]
    frame = pd.DataFrame(x.T, columns=names, copy=False)
    z, v, u = (generator.standard_normal(rows) for _ in range(3))
    frame["d"] = np.sin(x[0]) + x[1] + v
    frame["y"] = frame["d"] / 2 + x[0] ** 2 + x[2] + u
    frame["z"] = z + v
    return Data(frame, "y", "d", names)


def giuliano_nunn() -> Data:
    controls = ["v104_ee", "settlement_ee", "polhierarchies_ee", "loggdp"]
    frame = ddml_py.datasets.load("gn")[["A198new", "sd_EE", *controls]].dropna()
    return Data(frame, "A198new", "sd_EE", controls, kfolds=10, reps=11)


def pensions() -> Data:
    controls = ["age", "inc", "fsize", "educ", "db", "marr", "twoearn", "pira", "hown"]
    return Data(ddml_py.datasets.load("sipp1991"), "net_tfa", "e401", controls)


def ours(data: Data, names: list[str], **options: Any) -> Callable[[], Any]:
    learners = [ddml_py.learner(name, **options) for name in names]
    return lambda: ddml_py.ddml(
        data.formula, data.frame, learners=learners, kfolds=data.kfolds, reps=data.reps, seed=42
    )


def dml_rs_learner(name: str, **options: Any) -> Any:
    import dml_rs

    classes = {"ols": dml_rs.Ols, "lassocv": dml_rs.LassoCV, "rf": dml_rs.RandomForestRegressor}
    return (classes | {"gradboost": dml_rs.GradientBoostingRegressor})[name](**options)


def dml_rs(data: Data, name: str, **options: Any) -> Callable[[], Any]:
    from dml_rs import PLR

    arrays, learners = data.arrays(), [dml_rs_learner(name, **options) for _ in range(2)]
    return lambda: PLR(*learners, n_folds=data.kfolds, n_rep=data.reps).fit(*arrays)


def doubleml(data: Data, names: list[str], **options: Any) -> Callable[[], Any]:
    """One fit for each learner, since DoubleML does not stack. Its folds run on all cores."""
    from doubleml import DoubleMLData, DoubleMLPLR
    from sklearn import ensemble, linear_model

    classes = {"ols": linear_model.LinearRegression, "lassocv": linear_model.LassoCV}
    classes |= {"rf": ensemble.RandomForestRegressor, "gradboost": ensemble.GradientBoostingRegressor}
    prepared = DoubleMLData.from_arrays(*data.arrays())

    def fit(name: str) -> Any:
        model = DoubleMLPLR(
            prepared, classes[name](**options), classes[name](**options), n_folds=data.kfolds, n_rep=data.reps
        )
        return model.fit(n_jobs_cv=None if name == "ols" and len(data.frame) < 1000 else -1)

    return lambda: [fit(name) for name in names]
