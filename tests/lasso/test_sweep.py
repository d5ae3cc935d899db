import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from ddml_py.jit import kernel
from ddml_py.lasso.sweep import Penalty, descent_on_columns, descent_on_gram, sweep


@kernel
def sweep_often(descent, penalty, visit, rss, times):
    for _ in range(times - 1):
        rss = sweep(descent, penalty, visit, rss).rss
    return sweep(descent, penalty, visit, rss)


@pytest.fixture
def problem():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(60, 19)) + generator.normal(size=(60, 1))
    x[:, 5] = 0.0
    return x, x[:, 0] - 2 * x[:, 3] + generator.normal(size=60)


@pytest.mark.parametrize("mode", ["gram", "lazy", "rows", "weighted"])
def test_each_mode_reaches_the_elastic_net(problem, mode):
    x, y = problem
    weights = np.linspace(0.5, 1.5, 60) if mode == "weighted" else np.ones(60)
    descent = descent_on_columns(x.T, weights * y, keep_products=mode == "lazy")
    if mode == "gram":
        descent = descent_on_gram(x.T @ x, x.T @ y)
    if mode == "weighted":
        descent = descent._replace(weights=weights, curvature=weights @ x**2)
    penalty = Penalty(9.0, np.ones(19), 3.0, np.ones(19))
    change = sweep_often(descent, penalty, np.arange(19), weights @ y**2, 500)
    expected = ElasticNet(0.2, l1_ratio=0.75, fit_intercept=False, tol=1e-14).fit(x, y, weights).coef_
    np.testing.assert_allclose(descent.coefficients, expected, atol=1e-11)
    assert change.rss == pytest.approx(weights @ (y - x @ expected) ** 2, rel=1e-11)


def test_a_sweep_visits_the_given_columns_and_measures_their_change(problem):
    x, y = problem
    descent = descent_on_gram(x.T @ x, x.T @ y)._replace(scales=np.arange(19.0))
    change = sweep_often(descent, Penalty(1.0, np.ones(19), 0.0, np.ones(19)), np.array([3, 1]), 0.0, 1)
    moved = np.abs(descent.coefficients)
    assert list(np.flatnonzero(moved)) == [1, 3]
    expected = moved.max(), moved @ np.arange(19.0), (descent.curvature * moved**2).max()
    assert change[:3] == pytest.approx(expected)


@pytest.mark.parametrize("p", [1, 3, 7, 8, 9, 16, 37])
@pytest.mark.parametrize("mode", ["gram", "lazy", "rows"])
def test_every_move_is_that_of_plain_coordinate_descent(p, mode):
    generator = np.random.default_rng(p)
    x = generator.normal(size=(p + 5, p)) + generator.normal(size=(p + 5, 1))
    y, visit, expected = generator.normal(size=p + 5), generator.permutation(p), np.zeros(p)
    for j in np.tile(visit, 3):
        pull = x[:, j] @ (y - x @ expected + x[:, j] * expected[j])
        expected[j] = np.sign(pull) * max(abs(pull) - 1.0, 0.0) / (x[:, j] @ x[:, j] + 0.5)
    descent = descent_on_columns(x.T, y, keep_products=mode == "lazy")
    if mode == "gram":
        descent = descent_on_gram(x.T @ x, x.T @ y)
    sweep_often(descent, Penalty(1.0, np.ones(p), 0.5, np.ones(p)), visit, 0.0, 3)
    residuals = y - x @ expected
    np.testing.assert_allclose(descent.coefficients, expected, rtol=0, atol=1e-13)
    np.testing.assert_allclose(descent.tracked, residuals if mode == "rows" else residuals @ x, atol=1e-12)
