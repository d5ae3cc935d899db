"""The forest against scikit-learn's, bit for bit."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from ddml_py.learners.base import Controls, Job
from ddml_py.learners.trees.forest import Forest

OPTIONS = [
    {},
    {"max_depth": 3},
    {"min_samples_leaf": 4},
    {"min_samples_leaf": 0.05, "min_samples_split": 0.2},
    {"min_samples_split": 7, "max_features": 0.5},
    {"max_features": "sqrt"},
    {"max_features": "log2", "min_samples_leaf": 2},
    {"max_features": 1},
    {"bootstrap": False, "max_features": 2},
    {"max_samples": 0.7},
    {"max_samples": 25},
]


def mixed_controls(rng, rows, width):
    makers = [
        lambda: rng.normal(size=rows),
        lambda: rng.integers(0, 2, rows),
        lambda: rng.poisson(3, rows),
        lambda: rng.normal(size=rows).round(1),
        lambda: rng.random(rows) < 0.05,
        lambda: np.full(rows, 2.5),
        lambda: rng.normal(size=rows) * (rng.random(rows) < 0.8) + rng.integers(0, 4, rows) * 6e-8,
    ]
    return np.asfortranarray(np.column_stack([makers[k]() for k in rng.integers(0, 7, width)]), dtype=float)


def make_target(rng, x, kind):
    signal = x[:, 0] + np.sin(x[:, -1]) + rng.normal(size=len(x))
    return {
        "float32": signal.astype(np.float32),
        "counts": signal.round(),
        "dollars": (signal * 3e4).round(),
        "binary": signal > np.median(signal),
        "class": signal > np.median(signal),
    }[kind].astype(float)


def reference(x, job, classify, **options):
    kind = RandomForestClassifier if classify else RandomForestRegressor
    forest = kind(**{"max_features": 1.0, **options}, random_state=np.random.RandomState(job.seed))
    forest.fit(x[job.train], job.target[job.train], None if job.weights is None else job.weights[job.train])
    return forest.predict_proba(x[job.predict])[:, 1] if classify else forest.predict(x[job.predict])


@pytest.mark.parametrize("kind", ["float32", "counts", "dollars", "binary", "class"])
@pytest.mark.parametrize("case", range(33))
def test_equals_scikit_learn(kind, case):
    rng = np.random.default_rng([case, len(kind)])
    rows, width = rng.choice([30, 90, 500]), rng.choice([1, 3, 8, 40])
    x = mixed_controls(rng, rows, width)
    train = np.flatnonzero(rng.random(rows) < 0.8)
    job = Job(make_target(rng, x, kind), train, rng.permutation(rows), seed=int(rng.integers(2**32)))
    options = {"n_estimators": 18 if case == 0 else 4, **OPTIONS[case % len(OPTIONS)]}
    (ours,) = Forest(classify=kind == "class", **options).predict(Controls(x), [job])
    np.testing.assert_array_equal(ours.values, reference(x, job, kind == "class", **options))
