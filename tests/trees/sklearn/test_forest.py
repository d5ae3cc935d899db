"""The forest against scikit-learn's, bit for bit."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from ddml_py.learners.base import Job
from ddml_py.trees.sklearn.forest import Forest
from tests.trees.samples import make_target, mixed_controls, predicted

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
    if isinstance(options.get("max_samples"), float):
        pytest.importorskip("sklearn", minversion="1.9", reason="older forests round the size of the sample")
    ours = predicted(Forest(classify=kind == "class", **options), x, job)
    np.testing.assert_array_equal(ours, reference(x, job, kind == "class", **options))


@pytest.mark.parametrize(
    ("rows", "width", "options"),
    [
        (2, 2, {}),
        (3, 1, {}),
        (6000, 3, {}),
        (3000, 12, {"max_features": 2}),
        (300, 400, {}),
        (300, 400, {"max_features": 9}),
    ],
)
def test_equals_scikit_learn_on_extreme_shapes(rows, width, options):
    rng = np.random.default_rng(rows + width)
    x = mixed_controls(rng, rows, width)
    job = Job(make_target(rng, x, "dollars"), np.arange(rows - rows // 5), np.arange(rows), seed=1)
    ours = predicted(Forest(n_estimators=2, **options), x, job)
    np.testing.assert_array_equal(ours, reference(x, job, False, n_estimators=2, **options))


@pytest.mark.parametrize("kind", ["float32", "counts", "class"])
@pytest.mark.parametrize("case", range(len(OPTIONS)))
def test_trees_that_stop_at_the_last_of_a_few_rows_predict_as_whole_ones(kind, case):
    rng = np.random.default_rng([case, len(kind)])
    x = mixed_controls(rng, rng.choice([60, 300]), rng.choice([2, 12]))
    job = Job(make_target(rng, x, kind), np.arange(20, len(x)), np.arange(len(x)), seed=case)
    forest = Forest(classify=kind == "class", n_estimators=20, **OPTIONS[case])
    whole = predicted(forest, x, job)
    for count in (1, 7, 16, 17):
        np.testing.assert_array_equal(
            predicted(forest, x, replace(job, predict=np.arange(count))), whole[:count]
        )


@pytest.mark.parametrize("rows", [60, 400, 3000])
@pytest.mark.parametrize("options", [{}, {"max_features": 2}, {"min_samples_leaf": 3}])
@pytest.mark.parametrize(
    "repeated", [lambda y: y.round(1), lambda y: np.maximum(y, 0), lambda y: np.round(y) * 1e7 + 1]
)
def test_equals_scikit_learn_where_its_rounding_splits_pure_nodes(rows, options, repeated):
    pytest.importorskip(
        "sklearn", minversion="1.9", reason="older trees sort, and so round, in another order"
    )
    rng = np.random.default_rng(rows)
    x = mixed_controls(rng, rows, 6)
    target = repeated(x[:, 0] + rng.standard_normal(rows)).astype(np.float32).astype(float)
    job = Job(target, np.arange(rows - rows // 5), np.arange(rows), seed=7)
    ours = predicted(Forest(n_estimators=5, **options), x, job)
    np.testing.assert_array_equal(ours, reference(x, job, False, n_estimators=5, **options))


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("options", [{}, {"max_samples": 0.5}, {"bootstrap": False, "min_samples_leaf": 3}])
def test_weights_act_as_in_scikit_learn(classify, options):
    if options.get("bootstrap", True):
        pytest.importorskip("sklearn", minversion="1.9", reason="older forests do not draw rows by weight")
    rng = np.random.default_rng(5)
    x = mixed_controls(rng, 300, 8)
    weights = rng.exponential(size=300) if options.get("bootstrap", True) else rng.integers(1, 9, 300) / 4
    target = make_target(rng, x, "class" if classify else "counts")
    job = Job(target, np.arange(240), np.arange(300), seed=2, weights=weights * (rng.random(300) < 0.9))
    ours = predicted(Forest(classify, n_estimators=5, **options), x, job)
    np.testing.assert_array_equal(ours, reference(x, job, classify, n_estimators=5, **options))


def test_splits_that_gain_nothing_are_refused_or_taken_as_in_scikit_learn():
    x = np.array([[a, b, c] for a in range(2) for b in range(3) for c in range(3)], dtype=float)
    for seed in range(30):
        step = float(np.random.default_rng(seed).integers(1, 10**5))
        job = Job(step * (x.sum(axis=1) % 3) + seed, np.arange(18), np.arange(18), seed=seed)
        ours = predicted(Forest(n_estimators=2, bootstrap=False), x, job)
        np.testing.assert_array_equal(ours, reference(x, job, False, n_estimators=2, bootstrap=False))


def test_a_float64_target_gives_the_same_trees_in_any_units():
    rng = np.random.default_rng(0)
    x = mixed_controls(rng, 600, 9)
    target, forest = x[:, 0] + rng.normal(size=600), Forest(n_estimators=5)
    plain = predicted(forest, x, Job(target, np.arange(500), np.arange(600)))
    scaled = predicted(forest, x, Job(target * 1234.5, np.arange(500), np.arange(600)))
    np.testing.assert_allclose(scaled / 1234.5, plain, atol=1e-12)
