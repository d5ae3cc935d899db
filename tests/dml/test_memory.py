"""How many copies of the controls a fit holds."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from ddml_py import ddml, learner
from ddml_py.linear.absorb import absorb
from ddml_py.linear.explained import with_explained

ROWS, WIDTH = 30_000, 160


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(WIDTH, ROWS)).T).add_prefix("x")
    frame["d"] = frame.x0 + rng.normal(size=ROWS)
    frame["y"] = frame.d + frame.x0 + rng.normal(size=ROWS)
    frame["unit"], frame["year"] = np.divmod(np.arange(ROWS), 10)
    return frame


def matrices_held(formula, data, learners):
    options = {"learners": learners, "reps": 1, "kfolds": 2, "n_jobs": 1}
    ddml(formula, data, **options)  # Imports and kernels count for nothing.
    tracemalloc.start()
    ddml(formula, data, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (8 * ROWS * WIDTH)


def test_controls_that_lie_side_by_side_are_not_copied(data):
    assert matrices_held("y ~ d | x*", data, "lassocv") < 0.5


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize(("effects", "learners"), [("unit", "lassocv"), ("unit + year", "ols")])
def test_fixed_effects_hold_the_controls_once_beside_their_explained_parts(data, effects, learners, gap):
    data = data.assign(y=data.y.mask(data.index == 3)) if gap else data
    assert matrices_held(f"y ~ d | x* | {effects}", data, learners) < 2.75


def test_a_fit_neither_changes_nor_keeps_the_memory_that_it_borrows(data):
    frame = data.iloc[:, WIDTH - 20 :].copy()
    before, learners = frame.copy(), ["ols", "lassocv", learner("rf", n_estimators=2, max_depth=3)]
    fit = ddml("y ~ d | x*", frame, learners=learners, kfolds=2)
    apart = pd.DataFrame({name: frame[name].to_numpy().copy() for name in frame}, copy=False)
    assert frame.equals(before) and str(fit) == str(ddml("y ~ d | x*", apart, learners=learners, kfolds=2))
    printed = str(fit)
    frame.iloc[:, :22] = 0.0
    assert str(fit) == printed


def test_a_column_that_was_replaced_is_read_where_it_now_lies(data):
    frame = data.iloc[:, WIDTH - 20 :].copy()
    frame["x150"] = data.x0
    fits = [ddml("y ~ d | x*", each, learners="ols") for each in (frame, frame.copy())]
    assert fits[0].tidy().equals(fits[1].tidy()) and abs(fits[0].coef()["d"] - 1) < 0.03


@pytest.mark.parametrize("swept", [False, True])
@pytest.mark.parametrize("ways", [1, 2])
def test_explained_parts_are_the_same_in_place_and_leave_the_levels_alone(ways, swept):
    rng = np.random.default_rng(1)
    effects = [rng.integers(count, size=9000) for count in (300, 7)[:ways]]
    room = np.asfortranarray(rng.normal(size=(9000, 80)))
    room[:, 3], room[:, 35] = effects[0], effects[0] + room[:, 35]
    values = room[:, :40].copy(order="F")
    within = absorb(values, effects)
    wanted = np.hstack([values, np.delete(values - within, 3, axis=1)])
    wanted[:, 35] = (within if swept else values)[:, 35]
    for given in (None, room):
        found, stalls = with_explained(room[:, :40], effects, None, swept, given)
        np.testing.assert_allclose(found, wanted, atol=1e-9)
        assert stalls and np.array_equal(room[:, :40], values)
    assert np.shares_memory(found, room) != swept
