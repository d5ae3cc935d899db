import numpy as np
import pytest

from ddml_py.linear.collinearity import R_LM, UNIT_FREE
from ddml_py.linear.least_squares import least_squares


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_match_a_column_by_column_search(seed):
    generator = np.random.default_rng(seed)
    n, p, constant = generator.integers(2, 40), generator.integers(0, 12), seed % 3 > 0
    x = generator.normal(size=(n, p)) + 3
    for j in np.flatnonzero(generator.random(p) < 0.3):
        x[:, j] = x[:, :j] @ generator.integers(-1, 2, j) + generator.integers(2)
    targets = generator.normal(size=(n, 2) if seed % 2 else n)
    weights = generator.uniform(0.5, 2, n) if seed % 5 == 0 else None

    design, kept = np.ones((n, int(constant))), np.zeros(p, bool)
    for j in range(p):
        wider = np.column_stack([design, x[:, j]])
        if np.linalg.matrix_rank(wider, 1e-9) == wider.shape[1]:
            design, kept[j] = wider, True
    roots = np.ones(n) if weights is None else np.sqrt(weights)
    expected = np.linalg.pinv((design.T * roots).T) @ (targets.T * roots).T

    solution = least_squares(x, targets, constant, weights, R_LM if seed % 4 == 0 else UNIT_FREE)
    assert np.array_equal(solution.kept, kept) and not solution.coefficients[~kept].any()
    np.testing.assert_allclose(solution.coefficients[kept], expected[int(constant) :], atol=1e-9)
    np.testing.assert_allclose(solution.intercept, expected[0] if constant else 0, atol=1e-9)
    np.testing.assert_allclose(solution.residuals, targets - design @ expected, atol=1e-10)


def test_only_the_rule_of_r_counts_from_zero():
    x = np.random.default_rng(0).normal(size=(50, 2)) + np.array([0, 1e8])
    assert list(least_squares(x, x[:, 0], rule=R_LM).kept) == [True, False]
    assert least_squares(x, x[:, 0]).kept.all()
