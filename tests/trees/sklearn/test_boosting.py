"""Boosting against scikit-learn's."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from ddml_py.learners.base import Controls, Job
from ddml_py.trees.sklearn import boosting
from ddml_py.trees.sklearn.boosting import REPLAYED_ROWS, Boosting
from tests.trees.samples import make_target, mixed_controls, predicted

OPTIONS = [
    {},
    {"max_depth": 1, "learning_rate": 0.5},
    {"max_depth": 5, "min_samples_leaf": 40},
    {"max_features": 1},
    {"max_features": "sqrt", "min_samples_split": 30},
    {"subsample": 0.6, "min_samples_leaf": 15},
]


def reference(x, job, classify, **options):
    kind = GradientBoostingClassifier if classify else GradientBoostingRegressor
    model = kind(**options, random_state=np.random.RandomState(job.seed))
    model.fit(x[job.train], job.target[job.train], None if job.weights is None else job.weights[job.train])
    return model.predict_proba(x[job.predict])[:, 1] if classify else model.predict(x[job.predict])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("case", range(len(OPTIONS)))
def test_equals_scikit_learn_but_for_ties(case, classify, weighted):
    rng = np.random.default_rng(case)
    x = np.column_stack([rng.normal(size=900), mixed_controls(rng, 900, 6)])
    target = make_target(rng, x, "class") if classify else x[:, 0] ** 2 + rng.normal(size=900)
    job = Job(target, np.arange(700), np.arange(900), case, rng.exponential(size=900) if weighted else None)
    options = {"n_estimators": 15, **OPTIONS[case]}
    differs = (
        abs(predicted(Boosting(classify, **options), x, job) - reference(x, job, classify, **options)) > 1e-10
    )
    # In nodes this large, tied splits part the training rows alike, and show only in a few other rows.
    assert not differs[:700].any()
    assert differs[700:].mean() < 0.05


@pytest.mark.parametrize("case", range(24))
def test_a_small_regression_breaks_ties_as_scikit_learn_does(case):
    pytest.importorskip("sklearn", minversion="1.9", reason="older versions sort and score in another order")
    rng = np.random.default_rng(case)
    size = rng.choice([5, 30, 70, REPLAYED_ROWS])
    x = mixed_controls(rng, size + 40, rng.choice([2, 25]))
    weights = rng.exponential(size=len(x)) if case % 5 == 0 else None
    job = Job(make_target(rng, x, "float32"), np.arange(size), np.arange(len(x)), case, weights)
    options = {"n_estimators": 40, **OPTIONS[case % len(OPTIONS)]}
    np.testing.assert_allclose(
        predicted(Boosting(**options), x, job), reference(x, job, False, **options), atol=1e-12
    )


@pytest.mark.parametrize("case", range(36))
def test_bins_find_the_splits_that_sorted_lists_find(case, monkeypatch):
    rng = np.random.default_rng(case)
    rows, classify = rng.choice([400, 3000]), case % 4 == 1
    x = np.column_stack([rng.normal(size=rows), mixed_controls(rng, rows, rng.choice([2, 9]))])
    x = np.column_stack(
        [x, x[:, 0], np.maximum(rng.normal(size=rows), 0), 1 + rng.integers(9, size=rows) * 6e-8]
    )
    target = make_target(rng, x, "class") if classify else x[:, 0] ** 2 + rng.standard_t(1 + case % 5, rows)
    unused = rng.random(rows) < 0.1
    x[unused, 1] = np.nan
    used = np.flatnonzero(~unused)
    weights = rng.exponential(size=rows) ** 3 if case % 3 == 0 else None
    job = Job(target, used[rng.random(len(used)) < 0.8], used, case, weights)
    method = Boosting(classify, n_estimators=25, **OPTIONS[case % len(OPTIONS)])
    monkeypatch.setattr(boosting, "bin_count", lambda _: 0)
    monkeypatch.setattr(boosting, "_BINNED_CELLS", 0)
    by_bins = predicted(method, x, job)
    monkeypatch.setattr(boosting, "_BINNED_CELLS", np.inf)
    np.testing.assert_allclose(by_bins, predicted(method, x, job), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_deep_trees_by_bins_lose_no_digits_beside_an_outlier(outlier, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 5))
    target = x[:, 0] ** 2 + rng.normal(size=2000)
    target[:2] += outlier, -outlier
    job = Job(target, np.arange(2000), np.arange(2000), 0)
    method = Boosting(n_estimators=3, max_depth=6, learning_rate=1)
    by_lists = predicted(method, x, job)
    monkeypatch.setattr(boosting, "bin_count", lambda _: 0)
    monkeypatch.setattr(boosting, "_BINNED_CELLS", 0)
    np.testing.assert_allclose(predicted(method, x, job), by_lists, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_under_a_fixed_effect_each_stage_fits_the_residuals_within_groups(weighted):
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(900, 3)), rng.permutation(900) // 6
    weights = rng.uniform(0.5, 2, 900) if weighted else np.ones(900)
    target = np.sin(2 * x[:, 0]) + rng.normal(size=900) + 5 * rng.normal(size=150)[groups]
    totals = np.bincount(groups, weights)
    rate = 0.1 / (1 - np.average(weights / totals[groups], weights=weights))
    expected = np.full(900, np.average(target, weights=weights))
    for _ in range(10):
        residuals = target - expected
        residuals -= (np.bincount(groups, weights * residuals) / totals)[groups]
        expected += rate * DecisionTreeRegressor(max_depth=3, random_state=0).fit(
            x, residuals, weights
        ).predict(x)
    job = Job(target, np.arange(900), np.arange(900), 0, weights if weighted else None)
    [found] = Boosting(n_estimators=10).predict(Controls(np.asfortranarray(x), groups), [job])
    np.testing.assert_allclose(found.values, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("rows", "width", "depth", "binned"),
    [
        (1200, 15, 3, True),
        (1200, 6, 3, False),
        (200, 90, 3, False),
        (1200, 15, 1, False),
        (1200, 15, 5, False),
    ],
)
def test_a_small_fit_uses_bins_only_if_it_is_tall(rows, width, depth, binned, monkeypatch):
    rng, cut, empty_bins = np.random.default_rng(0), [], boosting.empty_bins
    monkeypatch.setattr(boosting, "empty_bins", lambda *given: cut.append(1) or empty_bins(*given))
    x = rng.normal(size=(rows, width))
    target, everyone = x[:, 0] + rng.normal(size=rows), np.arange(rows)
    ours = predicted(Boosting(n_estimators=5, max_depth=depth), x, Job(target, everyone, everyone, 0))
    theirs = GradientBoostingRegressor(n_estimators=5, max_depth=depth, random_state=0).fit(x, target)
    assert bool(cut) == binned
    np.testing.assert_allclose(ours, theirs.predict(x), rtol=1e-9, atol=1e-9)
