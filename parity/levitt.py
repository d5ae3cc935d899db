"""What the cases from the Levitt posts share, in Stata and in R."""

import numpy as np
import pandas as pd

from ddml_py import datasets
from ddml_py.linear.least_squares import least_squares

CRIMES = ("viol", "prop", "murd")


def with_states(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(state=datasets.load("levitt_state.csv").iloc[:, 0])


def with_controls(frame: pd.DataFrame, crime: str, prefix: str, float32: bool = False) -> pd.DataFrame:
    """The frame beside one crime's candidate controls, numbered from 1."""
    controls = datasets.load(f"levitt_controls_{crime}.csv", float32=float32)
    controls.columns = [f"{prefix}{number}" for number in range(1, controls.shape[1] + 1)]
    return pd.concat([frame, controls], axis=1)


def truncated_error(outcome: pd.Series, regressors: pd.DataFrame, clusters: pd.Series) -> float:
    """The post's clustered error of the first slope, from a pseudo-inverse that drops too much."""
    x, y = regressors.to_numpy(float), outcome.to_numpy(float)
    residuals = least_squares(x, y, constant=False).residuals
    bread = np.linalg.pinv(x.T @ x, np.sqrt(np.finfo(float).eps))[0]
    shifts = pd.Series(x @ bread * residuals).groupby(clusters.to_numpy()).sum()
    (n, k), count = x.shape, len(shifts)
    return float(np.sqrt(shifts @ shifts * (n - 1) / (n - k) * count / (count - 1)))
