"""The price elasticity of demand, from three years of simulated daily sales. The true value is -1.5.

Run: python examples/elasticity.py [FOLDER] [DRAWS]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from ddml_py import datasets, ddml, montecarlo, regress

FORMULA = "log_demand ~ log_price | i.month + i.weekday + trend"
HALVES = KFold(2, shuffle=True, random_state=0)
STEP = 0.05


def boosting(trees, depth):
    return LGBMRegressor(n_estimators=trees, max_depth=depth, random_state=0, n_jobs=1, verbose=-1)


def features(data):
    columns = data[["log_price", "month", "weekday", "trend"]]
    return pd.get_dummies(columns, columns=["month", "weekday"], drop_first=True, dtype=float)


def held_out_error(model, data):
    predicted = cross_val_predict(model, features(data), data.log_demand, cv=HALVES)
    return np.sqrt(np.mean((data.log_demand - predicted) ** 2))


def ols(data):
    fit, error = regress(FORMULA, data), held_out_error(LinearRegression(), data)
    return {"coef": fit.coef()["log_price"], "se": fit.se()["log_price"], "error": error}


def plain_boosting(data):
    """Predict demand from everything, then ask the model what a change in price would do."""
    x = features(data)
    model = boosting(200, 4).fit(x, data.log_demand)
    up, down = (model.predict(x.assign(log_price=x.log_price + step)) for step in (STEP, -STEP))
    return {"coef": np.mean(up - down) / (2 * STEP), "error": held_out_error(model, data)}


def dml(trees, depth, folds=HALVES):
    return ddml(FORMULA, learners=boosting(trees, depth), folds=folds)


def main(folder=".", draws=500):
    estimators = {
        "OLS, price alone": lambda data: regress("log_demand ~ log_price", data),
        "OLS, true model": ols,
        "Plain LightGBM": plain_boosting,
        "DML, 300 trees of depth 6": dml(300, 6),
        "DML, 200 of depth 4": dml(200, 4),
        "DML, 50 of depth 2": dml(50, 2),
        "DML, 50 of depth 2, unshuffled": dml(50, 2, KFold(2)),
    }
    study = montecarlo(lambda rng: datasets.elasticity(seed=rng), estimators, reps=int(draws), seed=1)
    print(study)
    study.plot_estimates().savefig(Path(folder, "elasticity_estimates.png"))
    study.plot_errors().savefig(Path(folder, "elasticity_errors.png"))
    return study


if __name__ == "__main__":
    main(*sys.argv[1:])
