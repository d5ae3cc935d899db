"""Awkward but ordinary inputs, each with its right answer or a message that names the cause."""

import warnings

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.base import BaseEstimator

from ddml_py import DDMLError, DDMLWarning, ddml, learner, read

X = "x1 x2 x3 x4 x5"
BASE = (0.525078, 0.0353656)
ATE = (0.882114, 0.099272)


def partial(data, extra="", **options):
    return ddml(f"y ~ d | {X} {extra}", data, **{"learners": "ols", "folds": "fold"} | options)


def ate(data, **options):
    return ddml(f"yb ~ b | {X}", data, model="interactive", learners="ols", folds="fold", **options)


def assert_prints(fit, coef, se=None):
    assert fit.coef().iloc[0] == pytest.approx(coef, abs=6e-7)
    assert se is None or fit.se().iloc[0] == pytest.approx(se, abs=6e-7)


def test_the_base_is_right_and_silent(base):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_prints(partial(base), *BASE)
        assert_prints(ate(base), *ATE)


@pytest.mark.parametrize("column", [lambda data: 0.1, lambda data: 2.54 * data.x1])
def test_a_redundant_control_is_omitted_with_a_note(base, column):
    fit = partial(base.assign(extra=column), "extra")
    assert_prints(fit, *BASE)
    assert "omitted" in str(fit) and "extra" in fit.estimates.notes[-1]


def test_a_full_set_of_dummies(base):
    dummies = pd.get_dummies(base.i % 7, prefix="k")
    assert_prints(partial(base.join(dummies), "k_*"), 0.529991)


@pytest.mark.filterwarnings("ignore::ddml_py.DDMLWarning")
def test_a_rare_category(base):
    assert_prints(partial(base.assign(rare=base.i == 7), "rare"), 0.525023)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.assign(x1=data.x1 + 1.7e9),
        lambda data: data.assign(x3=data.x3 * 1e7 + 5e7),
        lambda data: data.assign(x1=data.x1 * 1e-9, x2=data.x2 * 1e12),
        lambda data: data.set_axis(["same"] * 500),
        lambda data: polars.from_pandas(data),
    ],
)
def test_origin_units_and_labels_do_not_matter(base, change):
    assert_prints(partial(change(base)), *BASE)


def test_powers_of_the_year(base):
    year = 1990 + base.i % 31
    curve = ((year - 2005) / 15) ** 2
    data = base.assign(d=base.d + 4 * curve, y=base.y + 6 * curve, **{f"p{k}": year**k for k in range(1, 5)})
    assert_prints(partial(data, "p1-p4"), 0.524620)


def test_a_wild_value_is_named(base):
    base.loc[7, "x3"] = 999999999
    with pytest.warns(DDMLWarning, match="Row 7 holds"):
        assert_prints(partial(base), 1.240433)


@pytest.mark.parametrize("arm", [0, 1])
def test_a_wild_value_is_named_in_either_arm(base, arm):
    base.loc[7, ["x1", "b"]] = 999999999, arm
    with pytest.warns(DDMLWarning) as caught:
        ddml(f"yb ~ b | {X}", base, model="interactive", learners="lassocv")
    assert any("Row 7 holds" in str(each.message) for each in caught)


def test_more_controls_than_training_rows(base):
    noise = pd.DataFrame(np.random.RandomState(1).standard_normal((60, 95))).add_prefix("n")
    with pytest.warns(DDMLWarning) as caught:
        partial(base.head(60).join(noise), "n*")
    assert any(all(word in str(each.message) for word in ("ols", "100 controls", "48")) for each in caught)


def test_extended_missing_values_drop_their_rows(base, tmp_path):
    base.assign(k=(base.i % 4).where(base.i >= 15)).to_stata(tmp_path / "base.dta", write_index=False)
    fit = partial(read(tmp_path / "base.dta"), "k")
    assert_prints(fit, 0.532492)
    assert fit.nobs == 485 and "k (15)" in str(fit)


def test_a_date_is_a_number(base):
    assert_prints(partial(base.assign(day=pd.date_range("2020-01-01", periods=500)), "day"), 0.525351)


def test_nullable_types(base):
    assert_prints(ate(base.convert_dtypes().astype({"b": "boolean"})), *ATE)


def test_no_overlap(base):
    with pytest.raises(DDMLError, match="b is fixed by 'x1'"):
        ate(base.assign(b=base.x1 > 0))


def test_the_effect_on_the_treated_needs_no_match_for_every_control(base):
    data = base.assign(b=(base.x1 + base.e / 2 > 1.5))
    with pytest.warns(DDMLWarning) as caught:
        fit = ate(data)
    assert any("overlap" in str(each.message) for each in caught)
    assert not any("overlap" in note for note in fit.estimate(effect="atet").estimates.notes)


def test_one_sided_compliance_needs_no_option(base):
    data = base.assign(t=base.b * base.q, yb=base.b * base.q + base.x1 - base.x2 + base.u)
    fit = ddml(f"yb ~ [t ~ q] | {X}", data, model="interactiveiv", learners="ols", folds="fold")
    assert_prints(fit, 1.145204)
    assert fit.se()["t"] == pytest.approx(0.18148, abs=6e-6)
    assert (fit.predictions()["t|q=0"] == 0).all()


def test_full_compliance_gives_the_average_effect(base):
    fit = ddml(f"yb ~ [b ~ same] | {X}", base.assign(same=base.b), model="late", learners="ols", folds="fold")
    assert_prints(fit, *ATE)


def test_a_weak_instrument(base):
    with pytest.warns(DDMLWarning, match=r"first-stage F is 0\.4"):
        assert_prints(ddml(f"y ~ [d ~ s] | {X}", base, learners="ols", folds="fold"), 0.890795)


def test_rows_without_a_cluster_go_before_folds_are_drawn(base):
    holed = base.assign(g=base.g.where(base.i % 25 > 0))
    fit, clean = (partial(data, folds=None, cluster="g") for data in (holed, holed.dropna()))
    assert fit.nobs == 480 and fit.coef()["d"] == clean.coef()["d"]


def test_zero_weights_drop_their_rows(base):
    weighted = ate(base.assign(w=base.i >= 100), weights="w")
    assert weighted.nobs == 400
    assert_prints(weighted, *ate(base.tail(400)).tidy().iloc[0, :2])


@pytest.fixture
def panel(base):
    unit = base.g.where(base.i < 400, base.i)
    level = base.s.groupby(unit).transform("first")
    return base.assign(id=unit, d=base.d + 3 * level, y=base.y + 4.5 * level)


def test_a_factor_with_unseen_levels_is_refused_with_the_way_out(panel):
    with pytest.raises(DDMLError, match=rf"i\.id has, for 100 of 500 rows.*y ~ d \| {X} \| id"):
        partial(panel, "i.id")
    fit = ddml(f"y ~ d | {X} | id", panel, learners="ols", vce="jackknife")
    assert fit.nobs == 400 and abs(fit.coef()["d"] - 0.5) < 2 * fit.se()["d"]


def test_the_suggested_formula_drops_a_factor_that_follows_a_pattern(panel):
    with pytest.raises(DDMLError, match=r"y ~ d \| x\* s \| id$"):
        ddml("y ~ d | x* i.id s", panel, learners="ols")


def test_ready_made_dummies_get_the_same_words_as_a_warning(panel):
    with pytest.warns(DDMLWarning) as caught:
        partial(panel.join(pd.get_dummies(panel.id, prefix="k")), "k_*")
    assert any("for 100 of 500 rows, a level that is unseen" in str(each.message) for each in caught)


def test_trees_refuse_a_factor_of_many_small_groups(base):
    data = base.assign(id=base.i // 5)
    with pytest.raises(DDMLError, match=r"100 levels of 5\.0 rows"):
        partial(data, "i.id", learners="rf")
    with pytest.warns(DDMLWarning, match="100 levels"):
        partial(data, "i.id", learners=[learner("rf", n_estimators=2)], strict=False)
    with pytest.raises(DDMLError, match="unseen in training"):
        partial(data, "i.id", folds=None, cluster="id")


class Failing(BaseEstimator):
    def fit(self, controls, target):
        raise RuntimeError("out of luck")

    def predict(self, controls):
        return np.where(np.arange(len(controls)) == 0, np.nan, 0)


class Holed(Failing):
    def fit(self, controls, target):
        return self


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda data: partial(data.assign(d=data.x1 + 2 * data.x2)), "explain the treatment d fully"),
        (
            lambda data: partial(data.assign(d=(data.x1 + data.x2).astype("float32")), learners="rf"),
            "d fully",
        ),
        (lambda data: ddml(f"y ~ [d ~ z] | {X}", data.assign(z=data.x3)), "instrument z fully"),
        (
            lambda data: ddml(f"y ~ d e | {X}", data.assign(e=data.d - data.x1)),
            "and d explain the treatment e",
        ),
        (lambda data: ddml(f"y ~ d | {X} | g", data.assign(d=data.g)), r"fixed effects \(g\) explain d"),
        (lambda data: partial(data.assign(y=1)), "y is constant"),
        (lambda data: partial(data.assign(d=1)), "d is constant"),
        (lambda data: partial(data, "d"), "d"),
        (lambda data: partial(data, "x11"), "x11.*x1"),
        (lambda data: partial(data.assign(y=data.y.mask(data.i < 3, -np.inf))), "y.*3 infinite"),
        (lambda data: partial(data.assign(x1=data.x1.astype(str))), "x1 holds numbers"),
        (lambda data: partial(data.rename(columns={"s": "x1"})), "x1"),
        (lambda data: ate(data.assign(b=data.b + 1)), "b must be 0/1.*1, 2"),
        (lambda data: ate(data.assign(b=data.b.map({0: "no", 1: "yes"}))), "b.*'no', 'yes'"),
        (lambda data: ate(data.assign(b=data.i.isin([0, 5, 10]))), "Fold 1 .* no row with b = 1"),
        (
            lambda data: partial(data.assign(k=data.i % 3), folds=None, cluster="k"),
            "k has 3 clusters.* 5 folds",
        ),
        (lambda data: ate(data.assign(w=np.where(data.i < 5, -1, 1)), weights="w"), "w.* 5 "),
        (lambda data: partial(data.head(4), folds=None), "4 rows.* 5 folds"),
        (lambda data: partial(data, learners=Failing()), "for y, fold 1 .* Failing failed: out of luck"),
        (lambda data: partial(data, learners=Holed()), "for y, fold 1 .* Holed predicted NaN"),
        (lambda data: partial(data, learners="logit"), "classifier, but y is not 0/1"),
        (lambda data: partial(data, folds=None, reps=10**9), "reps"),
        (lambda data: partial(data, folds=None, reps=10_000, kfolds=500), "the limit is"),
        (lambda data: partial(data, kfold=3), "Did you mean 'kfolds'"),
    ],
)
def test_refusals_name_the_variable_and_the_cause(base, call, words):
    with pytest.raises(DDMLError, match=f"(?s){words}"):
        call(base)


def test_a_learners_own_error_is_chained(base):
    with pytest.raises(DDMLError) as caught:
        partial(base, learners=Failing())
    assert isinstance(caught.value.__cause__, RuntimeError)


def test_small_samples_and_few_clusters_get_advice(base):
    with pytest.warns(DDMLWarning, match="More splits"):
        partial(base.head(100), folds=None)
    with pytest.warns(DDMLWarning, match="only 10 clusters.*cr2"):
        partial(base.assign(k=base.i % 10), folds=None, cluster="k", vce="robust")


@pytest.mark.parametrize("rank", [5, 200])
def test_with_more_controls_than_rows_an_exact_fit_counts_only_if_they_span_little(rank):
    generator = np.random.default_rng(3)
    x = generator.normal(size=(60, rank)) @ generator.normal(size=(rank, 90))
    data = pd.DataFrame(x).add_prefix("x").assign(d=x[:, 0] - x[:, 80], y=generator.normal(size=60))
    if rank == 5:
        with pytest.raises(DDMLError, match="explain the treatment d fully"):
            ddml("y ~ d | x*", data, learners="ridgecv")
    else:
        assert ddml("y ~ d | x*", data, learners="lassocv", reps=2).nobs == 60
