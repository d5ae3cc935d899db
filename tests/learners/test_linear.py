from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.linalg import qr

from ddml_py.errors import DataError, OptionError
from ddml_py.learners import linear
from ddml_py.learners.base import Controls, Job, Partition
from ddml_py.learners.linear import Glm, LeastSquares, Logit, PseudoInverseLeastSquares
from ddml_py.linear import blocks

BASE = np.random.RandomState(0).standard_normal((500, 10))
X = BASE[:, :5]
Y = X[:, 0] - X[:, 1] + BASE[:, 5]
B = (X[:, 0] / 2 + BASE[:, 8] > 0).astype(float)
ROW = np.arange(500)
YEAR = 1990.0 + ROW % 31
WEIGHTS = np.exp(BASE[:, 9])


def jobs_for(target, fold, weights=None):
    partition = Partition(fold, fold.max() + 1)
    return [
        Job(
            target,
            np.flatnonzero((fold != k) & (fold >= 0)),
            np.flatnonzero(fold == k),
            0,
            weights,
            None,
            partition,
            k,
        )
        for k in range(partition.count)
    ]


def cross_fit(method, x, target, fold=ROW % 5, weights=None):
    jobs = jobs_for(target, fold, weights)
    predictions = method.predict(Controls(np.asfortranarray(x)), jobs)
    notes = {note for prediction in predictions for note in prediction.notes}
    return np.concatenate([p.values for p in predictions]), notes, [p.omitted for p in predictions]


def by_pseudo_inverse(x, target, fold=ROW % 5, weights=None):
    x = np.column_stack([np.ones(len(x)), x])
    roots = np.ones(len(x)) if weights is None else np.sqrt(weights)
    return np.concatenate(
        [
            x[job.predict] @ np.linalg.pinv((x.T * roots).T[job.train], 1e-11) @ (roots * target)[job.train]
            for job in jobs_for(target, fold)
        ]
    )


def close(actual, expected, tolerance=1e-11):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.fixture(params=[blocks.BLOCK_VALUES, 64])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", request.param)
    monkeypatch.setattr(blocks, "FEW_VALUES", min(request.param, blocks.FEW_VALUES))
    monkeypatch.setattr(blocks.Total, "MIN_BLOCKS", 2)


@pytest.mark.parametrize("method", [LeastSquares(), PseudoInverseLeastSquares(), Glm()])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("fold", [ROW % 5, ROW % 30, np.minimum(ROW // 40, 2), ROW % 4 - 1, ROW // 2])
def test_least_squares_on_any_folds(method, weights, fold, any_block_size):
    x, y = np.where(fold[:, None] < 0, np.nan, X), np.where(fold < 0, np.nan, Y)
    values, notes, omitted = cross_fit(method, x, y, fold, weights)
    close(values, by_pseudo_inverse(X, Y, fold, weights))
    assert not notes and not any(omitted)


@pytest.mark.parametrize(
    "method, target", [(LeastSquares(), Y), (PseudoInverseLeastSquares(), Y), (Logit(), B)]
)
@pytest.mark.parametrize(
    "x, plain, tolerance",
    [
        (X + np.array([1.7e9, 0, 0, 0, 0]), (X + 1.7e9) - 1.7e9, 1e-6),
        (X * [1e-9, 1e12, 1e7, 1, 1] + [0, 0, 5e7, 0, 0], X, 1e-11),
        (YEAR[:, None] ** [1, 2], ((YEAR[:, None] - 2005) / 15) ** [1, 2], 1e-11),
        (YEAR[:, None] ** [1, 2, 3], ((YEAR[:, None] - 2005) / 15) ** [1, 2, 3], 1e-8),
        (YEAR[:, None] ** [1, 2, 3, 4], ((YEAR[:, None] - 2005) / 15) ** [1, 2, 3, 4], 1e-6),
    ],
)
def test_origin_and_units_do_not_matter(method, target, x, plain, tolerance, any_block_size):
    values, _, omitted = cross_fit(method, x, target)
    close(values, cross_fit(method, plain, target)[0], tolerance)
    assert not any(omitted)


def test_an_outlier_in_the_held_out_fold_costs_no_digits():
    x = X.copy()
    x[7, 2] = 999999999
    values, expected = cross_fit(LeastSquares(), x, Y)[0], by_pseudo_inverse(X, Y)
    close(np.delete(values[200:300], 1), np.delete(expected[200:300], 1), 1e-13)


@pytest.mark.parametrize(
    "method, target", [(LeastSquares(), Y), (PseudoInverseLeastSquares(), Y), (Logit(), B)]
)
@pytest.mark.parametrize("extra", [np.full(500, 0.1), 2.54 * X[:, 0], X[:, 1], np.float32(X[:, 0] + X[:, 1])])
def test_a_redundant_column_is_omitted_without_a_note(method, target, extra, any_block_size):
    values, notes, omitted = cross_fit(method, np.column_stack([X, extra]), target)
    close(values, cross_fit(method, X, target)[0])
    assert not notes and omitted == [(5,)] * 5


def test_a_column_that_is_constant_in_training_only_gets_a_note():
    _, notes, omitted = cross_fit(LeastSquares(), np.column_stack([X, ROW == 7]), Y)
    assert notes == {linear.UNDETERMINED} and omitted == [(), (), (5,), (), ()]
    values, notes, omitted = cross_fit(LeastSquares(), np.column_stack([X, 0.1 + ROW % 2 / 3]), Y, ROW % 2)
    close(values, by_pseudo_inverse(X, Y, ROW % 2))
    assert notes == {linear.UNDETERMINED} and omitted == [(5,), (5,)]


def test_more_controls_than_rows():
    x, fold = np.random.default_rng(1).normal(size=(60, 100)), ROW[:60] % 5
    values, notes, _ = cross_fit(LeastSquares(), x, Y[:60], fold)
    pivots = qr(x[fold > 0] - x[fold > 0].mean(axis=0), pivoting=True)[2][:47]
    close(values[:12], by_pseudo_inverse(x[:, pivots], Y[:60], fold)[:12], 1e-8)  # The first fold.
    assert notes == {"100 controls are too many for 48 training rows. Use a penalised learner."}
    close(cross_fit(PseudoInverseLeastSquares(), x, Y[:60], fold)[0], by_pseudo_inverse(x, Y[:60], fold))


def test_the_pseudo_inverse_is_copied_unless_units_spoil_it():
    x = np.column_stack([X, X[:, 0] + (ROW == 7)])
    close(cross_fit(PseudoInverseLeastSquares(), x, Y)[0], by_pseudo_inverse(x, Y))
    assert cross_fit(PseudoInverseLeastSquares(), X + 1.7e9, Y)[1] == {linear.DEPARTS_FROM_R}


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_ols_keeps_the_larger_of_two_columns_that_are_collinear_in_training(weights):
    x = np.column_stack([X, 3 * X[:, 0] + (ROW == 7)])
    values, notes, omitted = cross_fit(LeastSquares(), x, Y, weights=weights)
    close(values[200:300], by_pseudo_inverse(x[:, 1:], Y, weights=weights)[200:300])
    assert notes == {linear.UNDETERMINED} and omitted[2] == (0,)


def test_without_controls_the_prediction_is_the_mean():
    for method in LeastSquares(), Logit():
        close(cross_fit(method, X[:, :0], B)[0], by_pseudo_inverse(X[:, :0], B))


def test_the_held_out_targets_are_never_used(any_block_size):
    controls = Controls(np.asfortranarray(X))
    jobs = [replace(job, target=np.where(job.held_out == ROW % 2, np.nan, Y)) for job in jobs_for(Y, ROW % 2)]
    values = np.concatenate([p.values for p in LeastSquares().predict(controls, jobs)])
    close(values, by_pseudo_inverse(X, Y, ROW % 2))


def test_digits_do_not_depend_on_batches_or_threads(any_block_size):
    first = jobs_for(Y, ROW % 5)
    jobs = first + [replace(job, target=B) for job in first]
    together = LeastSquares().predict(Controls(np.asfortranarray(X)), jobs)
    controls = Controls(np.asfortranarray(X))
    with ThreadPoolExecutor(3) as pool:
        apart = list(pool.map(lambda job: LeastSquares().predict(controls, [job])[0], jobs[::-1]))
    assert all(np.array_equal(a.values, b.values) for a, b in zip(together, apart[::-1], strict=True))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("method, tolerance", [(Logit(), 1e-11), (Glm("binomial"), 1e-8)])
def test_logit_is_maximum_likelihood(method, tolerance, weights, any_block_size):
    x, w = sm.add_constant(X), np.ones(500) if weights is None else weights
    expected = [
        sm.GLM(B[job.train], x[job.train], sm.families.Binomial(), var_weights=w[job.train])
        .fit(tol=1e-13)
        .predict(x[job.predict])
        for job in jobs_for(B, ROW % 5)
    ]
    values, notes, _ = cross_fit(method, X, B, weights=weights)
    close(values, np.concatenate(expected), tolerance)
    assert not notes


@pytest.mark.parametrize("method", [Logit(), Glm("binomial")])
def test_perfect_prediction_gives_probabilities_and_a_note(method):
    order = np.argsort(ROW % 5, kind="stable")
    values, notes, _ = cross_fit(method, X, (X[:, 0] > 0).astype(float))
    assert notes == {linear.SEPARATED} and values.min() > 0 and values.max() < 1
    assert np.mean((values > 0.5) == (X[order, 0] > 0)) > 0.98

    sure = ROW < 50
    values, notes, _ = cross_fit(method, np.column_stack([X, sure]), np.maximum(B, sure))
    assert notes == {linear.SEPARATED} and values[sure[order]].min() > 1 - 1e-6
    close(values[~sure[order]], cross_fit(method, X, B, np.where(sure, -1, ROW % 5))[0], 1e-7)

    values, notes, _ = cross_fit(method, X, np.zeros(500))
    assert notes == {linear.SEPARATED} and values.max() < 1e-9


def test_glm_refuses_what_it_cannot_fit():
    with pytest.raises(OptionError, match="binomial"):
        Glm("poisson")
    with pytest.raises(DataError, match="from 1 to 2"):
        cross_fit(Glm("binomial"), X, B + 1)


def test_regress_omits_a_nearly_collinear_column_unless_the_fit_needs_it():
    wobble = np.random.default_rng(5).normal(size=500)
    x = np.column_stack([X, (X[:, 0] + 3e-6 * wobble) / 2])
    values, notes, omitted = cross_fit(linear.Regress(), x, Y)
    close(values, by_pseudo_inverse(X, Y))
    assert not notes and omitted == [(5,)] * 5
    values, notes, _ = cross_fit(linear.Regress(), x, Y + 10 * wobble)
    close(values, by_pseudo_inverse(np.column_stack([X, wobble]), Y + 10 * wobble), 1e-6)
    assert notes == {linear.NEEDS_NEAR_COLLINEAR}


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("method", [LeastSquares(), PseudoInverseLeastSquares(), linear.Regress()])
def test_targets_that_share_one_pass_keep_their_digits(monkeypatch, method, weights):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 1000)
    monkeypatch.setattr(blocks.Blocks.__init__, "__defaults__", (None, 0))
    values, jobs = np.asfortranarray(X), jobs_for(Y, ROW % 4, weights)
    pairs = [each for job in jobs for each in (job, replace(job, target=B))]
    for job, together in zip(pairs, method.predict(Controls(values), pairs), strict=True):
        [alone] = method.predict(Controls(values), [job])
        np.testing.assert_array_equal(together.values, alone.values)
        root = np.sqrt(np.ones(500) if weights is None else weights)[job.train]
        design = sm.add_constant(X)
        slopes = np.linalg.lstsq(design[job.train] * root[:, None], job.target[job.train] * root)[0]
        np.testing.assert_allclose(together.values, design[job.predict] @ slopes, atol=1e-12)


@pytest.mark.parametrize("constant", [True, False])
def test_columns_without_a_coefficient_are_not_needed_for_the_digits(monkeypatch, constant):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 1)
    monkeypatch.setattr(blocks, "FEW_VALUES", 1)
    terms = blocks.Terms.of(BASE, ROW, constant)
    coefficients = np.zeros(len(terms))
    coefficients[[0, 3, 8]] = 0.3, -1.7, 2.1
    whole = np.concatenate([coefficients @ terms.gather(ROW[at : at + 64]) for at in range(0, 500, 64)])
    np.testing.assert_array_equal(terms.evaluate(coefficients, ROW), whole)
