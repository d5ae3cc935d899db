"""`ddml` on data that is read in parts, against the same fit in memory."""

import json
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LinearRegression

from ddml_py import DDMLError, ddml, learner, load, stack, table
from ddml_py.api.partitioned import PartitionedFit
from ddml_py.cli.fit import fit as fit_command
from ddml_py.partitioned import choice

pytestmark = pytest.mark.filterwarnings("ignore::ddml_py.DDMLWarning")
CONTROLS = "x1 x2 c.x1#c.x2 year region"


@pytest.fixture(scope="module")
def data():
    """Sorted by arm, so that most partitions hold only one. Every effect is 1, and that on `placebo` 0."""
    rng = np.random.default_rng(0)
    x1, x2, z, z2, u, v, e = rng.normal(size=(7, 6000))
    g = rng.integers(150, size=6000)
    frame = pd.DataFrame({"x1": x1, "x2": x2, "z": z, "z2": z2, "g": g, "w": rng.uniform(0.5, 3, 6000)})
    frame["year"], frame["region"] = 1e6 + rng.integers(20, size=6000), rng.choice(list("abc"), 6000)
    frame["b"] = 1 * (rng.random(6000) < expit(x1))
    frame["d"] = x1 + z + 0.5 * z2 + v
    frame["placebo"] = x1 + x1 * x2 + (frame.region == "b") + u + rng.normal(size=150)[g] / 2
    frame["y"], frame["yb"], frame["curved"] = frame.placebo + frame.d, frame.placebo + frame.b, x1**2 + e
    frame.loc[5:9, "x2"], frame.loc[20:22, "w"] = np.nan, 0.0
    return frame.sort_values("b", kind="stable", ignore_index=True)


def both(formula, data, **options):
    fit = ddml(formula, dd.from_pandas(data, npartitions=7), **options)
    folds = fit.folds().compute()
    options.pop("reps", None)
    return fit, ddml(formula, data.join(folds), folds=list(folds), **options)


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"weights": "w"},
        {"cluster": "g", "reps": 2},
        {"cluster": "g", "weights": "w", "reps": 1},
        {"cluster": "g", "vce": "robust", "weights": "w", "reps": 1},
    ],
)
@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("y ~ d + b", {}),
        ("y ~ b + [d ~ z z2]", {}),
        ("yb ~ b", {"model": "interactive"}),
        ("yb ~ b", {"model": "interactive", "effect": "atet"}),
        ("yb ~ b", {"model": "interactive", "normalize": True}),
        ("placebo ~ b", {"model": "interactive", "effect": "ateu", "normalize": True}),
    ],
)
def test_least_squares_and_logits_equal_the_fit_in_memory(data, left, options, design):
    fit, whole = both(f"{left} | {CONTROLS}", data, learners="ols", **options, **design)
    assert isinstance(fit, PartitionedFit) and fit.nobs == whole.nobs
    pd.testing.assert_frame_equal(fit.tidy().iloc[:, :2], whole.tidy().iloc[:, :2], rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(fit.dof(), whole.dof(), rtol=1e-6)
    strengths = [each.statistics().get("first_stage_f", 0) for each in (fit, whole)]
    assert strengths[0] == pytest.approx(strengths[1], rel=1e-5)


@pytest.mark.parametrize(("left", "model"), [("y ~ d", "partial"), ("yb ~ b", "interactive")])
def test_a_stack_of_penalised_learners_is_near_the_fit_in_memory(data, left, model):
    fit, whole = both(f"{left} | {CONTROLS}", data, model=model, learners=["lassocv", "ridgecv"], weights="w")
    assert abs(fit.coef() - whole.coef()).iloc[0] < 0.05 * whole.se().iloc[0]


def test_partitions_change_no_fold_and_rare_levels_are_found(data, monkeypatch):
    monkeypatch.setattr("ddml_py.partitioned.setup._LINEAR_SAMPLE", 100)
    data = data.assign(
        region=data.region.mask(data.index > 5989, "rare"), y=data.y + 50 * (data.index > 5989)
    )
    fit, whole = both("y ~ d | x1 region", data, learners="ols", kfolds=2)
    other = ddml("y ~ d | x1 region", dd.from_pandas(data, npartitions=2), learners="ols", kfolds=2)
    np.testing.assert_allclose([fit.coef(), other.coef()], [whole.coef()] * 2, rtol=1e-8)


def test_the_default_boosts_on_a_sample_and_says_so(data, monkeypatch, tmp_path):
    monkeypatch.setattr("ddml_py.partitioned.setup.SAMPLE_ROWS", 3000)
    bent = data.assign(d=data.curved, y=data.curved + data.x1**2 + data.z, placebo=data.x1**2 + data.z)
    fits = ddml("y + placebo ~ d | x1", dd.from_pandas(bent, npartitions=3), kfolds=2)
    assert [abs(fit.coef()["d"] - truth) < 0.1 for fit, truth in zip(fits, (1, 0), strict=True)] == [True] * 2
    assert "random sample of 3," in str(fits[0]) or "random sample of 2,9" in str(fits[0])
    fits[0].save(tmp_path / "fit")
    assert str(load(tmp_path / "fit")) == str(fits[0]) and "placebo" in str(table(fits))


def test_only_a_parquet_file_that_does_not_fit_is_read_in_parts(data, tmp_path, monkeypatch):
    data.assign(fold=data.index % 3).to_parquet(path := tmp_path / "data.parquet", row_group_size=1000)
    whole = ddml("y ~ d | x1 region", path, learners="ols", folds="fold")
    monkeypatch.setattr(choice, "_ALWAYS_WHOLE", 0)
    monkeypatch.setattr(choice, "MEMORY_SHARE", 0)
    for source in (path, tmp_path):
        fit = ddml("y ~ d | x1 region", source, learners="ols", folds="fold")
        assert isinstance(fit, PartitionedFit) and not isinstance(whole, PartitionedFit)
        np.testing.assert_allclose(fit.tidy(), whole.tidy(), rtol=1e-7, atol=1e-9)


def test_large_sparse_controls_are_never_dense(monkeypatch):
    rng = np.random.default_rng(1)
    values = sparse.random(100_000, 200, 0.005, format="csc", random_state=rng)
    data = pd.DataFrame.sparse.from_spmatrix(values).add_prefix("s").astype(pd.SparseDtype(float, 0))
    index = values @ rng.normal(size=200)
    data["d"] = index + rng.normal(size=100_000)
    data["y"], data["fold"] = data.d + index + rng.normal(size=100_000), data.index % 3
    whole = ddml("y ~ d | s*", data, learners="ols", folds="fold")
    monkeypatch.setattr(choice, "DENSE_VALUES", 1000)
    tracemalloc.start()
    fit = ddml("y ~ d | s*", data, learners="ols", folds="fold")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(fit.tidy(), whole.tidy(), rtol=1e-7, atol=1e-9)
    assert peak < 8 * 100_000 * 200 / 3


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ d | x1 | g", {}, "cannot have fixed effects"),
        ("y ~ d | x1", {"learners": "rf"}, "rf cannot run"),
        ("y ~ d | x9", {}, "x9"),
        ("y ~ d | x1 copy", {}, "explain the treatment d fully"),
        ("y ~ d | x1 copy", {"learners": "lassocv"}, "explain the treatment d fully"),
        ("y ~ d copy | x1", {}, "and d explain the treatment copy fully"),
        ("y ~ d | x1 i.g", {"cluster": "g"}, "unseen in training"),
        ("y ~ d | x1", {"learners": stack(["ols", "lassocv"], voting=True)}, "any stack but"),
        ("y ~ d | x1", {"learners": learner(LinearRegression(), frame=True)}, "takes a frame"),
        ("y ~ d | x1", {"learners": learner("lassocv", positive=True)}, "cannot take positive"),
        ("y ~ d | late", {}, "late"),
        ("y ~ d | x1", {"weights": "late"}, "late"),
        ("y ~ d | x1", {"model": "interactive"}, "0"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(data, formula, options, message):
    data = data.assign(copy=2 * data.d, late=np.where(data.index == 5999, -np.inf, data.w))
    with pytest.raises(DDMLError, match=message):
        ddml(formula, dd.from_pandas(data, npartitions=3), **{"learners": "ols"} | options)


def test_every_file_is_used_when_dask_joins_partitions(data, tmp_path):
    dd.from_pandas(data, npartitions=12).to_parquet(tmp_path)
    fit = ddml("y ~ d | x1", dd.read_parquet(tmp_path), learners="ols")
    whole = ddml("y ~ d | x1", data, learners="ols", folds=fit.folds().compute().to_numpy())
    assert fit.nobs == len(data) and fit.coef()["d"] == pytest.approx(whole.coef()["d"], rel=1e-9)


def test_the_default_interactive_model_does_not_depend_on_the_partitions(data):
    frames = (dd.from_pandas(data.iloc[::3], npartitions=count) for count in (1, 5))
    one, other = (ddml("yb ~ b | x1", frame, model="interactive", kfolds=2).tidy() for frame in frames)
    np.testing.assert_allclose(one, other, rtol=1e-6)
    assert abs(one.iloc[0, 0] - 1) < 3 * one.iloc[0, 1]


@pytest.mark.parametrize("name", ["lassocv", "ridgecv", "elasticcv"])
def test_a_penalised_learner_equals_the_fit_in_memory_on_the_same_inner_folds(data, name):
    formula = f"y ~ [d ~ z] | {CONTROLS}"
    fit = ddml(formula, dd.from_pandas(data, npartitions=7), learners=name, weights="w")
    tuning = {"learners": learner(name, cv=4), "fcluster": "fold_1", "inner_clusters": True}
    whole = ddml(formula, data.join(fit.folds().compute()), folds="fold_1", weights="w", **tuning)
    np.testing.assert_allclose([fit.coef(), fit.se()], [whole.coef(), whole.se()], rtol=1e-9)


def test_a_logit_recovers_from_levels_that_are_separated_in_its_sample(data, monkeypatch):
    monkeypatch.setattr("ddml_py.partitioned.setup._LINEAR_SAMPLE", 300)
    fit, whole = both("yb ~ b | x1 i.g", data.assign(g=data.g % 60), model="interactive", learners="ols")
    np.testing.assert_allclose([fit.coef(), fit.se()], [whole.coef(), whole.se()], rtol=1e-6)


@pytest.mark.parametrize("name", ["ols", "lassocv", "gradboost"])
def test_an_outcome_that_is_constant_in_one_arm_is_predicted_as_that(data, name):
    data = data.assign(took=np.maximum(data.b, data.x1 + data.z > 0))
    options = {"model": "interactive", "learners": {"y": name, "d": "logit"}, "kfolds": 2}
    fit, whole = both("took ~ b | x1", data, **options)
    assert abs(fit.coef()["b"] - whole.coef()["b"]) < 0.5 * whole.se()["b"]
    assert fit.se()["b"] == pytest.approx(whole.se()["b"], rel=0.05)


def test_a_treatment_that_only_the_sample_explains_is_estimated(data, monkeypatch):
    monkeypatch.setattr("ddml_py.partitioned.setup._LINEAR_SAMPLE", 100)
    near = data.assign(near=data.b.mask(data.index.isin(range(5990, 6000)), 0))
    fit, whole = both("yb ~ b | near", near, learners="ols")
    assert fit.coef()["b"] == pytest.approx(whole.coef()["b"], rel=1e-7)


def test_partitions_may_be_empty_and_have_categories_of_their_own(data, monkeypatch):
    monkeypatch.setattr("ddml_py.partitioned.setup._LINEAR_SAMPLE", 100)
    data = data.assign(kind=data.index // 1500, region=data.region.mask(data.index > 5994, "rare"))
    data = data.assign(y=data.y + 5 * (data.kind == 1)).rename(columns={"g": "school id"})
    spans = [slice(*ends) for ends in [(0, 0), (0, 1), (1, 2000), (2000, 2000), (2000, 6000)]]
    frame = dd.from_map(lambda span: data.iloc[span], spans, meta=data.iloc[:0]).astype({"kind": "category"})
    options = {"learners": "ols", "cluster": "school id"}
    fit = ddml("y ~ d | x1 kind region", frame, reps=1, **options)
    whole = ddml("y ~ d | x1 i.kind region", data, folds=fit.folds().compute().to_numpy(), **options)
    np.testing.assert_allclose([fit.coef(), fit.se()], [whole.coef(), whole.se()], rtol=1e-8)


def test_boosting_takes_sparse_columns_as_dense_ones(data):
    dummies = pd.get_dummies(data.region, sparse=True, prefix="in")
    frames = (dd.from_pandas(data.join(each), npartitions=2) for each in (dummies, dummies.sparse.to_dense()))
    one, other = (ddml("y ~ d | x1 in_*", frame, learners="gradboost", kfolds=2) for frame in frames)
    assert one.tidy().equals(other.tidy())


@pytest.mark.parametrize("progress", [False, True])
def test_each_pass_has_a_bar_if_asked(data, progress, capsys):
    ddml("y ~ d | x1", dd.from_pandas(data, npartitions=3), learners="ols", progress=progress, n_jobs=1)
    shown = capsys.readouterr().err
    assert [word in shown for word in ("Sampling", "Learning", "Estimating", "0/3")] == [progress] * 4


def test_the_command_line_reads_a_large_file_in_parts(data, tmp_path, monkeypatch):
    data.to_parquet(path := tmp_path / "data.pq", row_group_size=1000)
    monkeypatch.setattr(choice, "_ALWAYS_WHOLE", 0)
    monkeypatch.setattr(choice, "MEMORY_SHARE", 0)
    words = ["--learners", "ols", "--cluster", "g", "--weights", "w", "--json", "--save", f"{tmp_path}/fit"]
    printed = CliRunner().invoke(fit_command, [str(path), "y ~ d | x1 region", *words]).stdout
    wanted = ddml(
        "y ~ d | x1 region", dd.from_pandas(data, npartitions=2), learners="ols", cluster="g", weights="w"
    )
    assert json.loads(printed)["coef"]["d"] == pytest.approx(wanted.coef()["d"], rel=1e-9)
    assert isinstance(load(tmp_path / "fit"), PartitionedFit)
