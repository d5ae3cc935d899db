import pickle
import tracemalloc
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest

from ddml_py.data.read import as_frame
from ddml_py.errors import DataError, DDMLWarning, FormulaError
from ddml_py.formula.design import build_design
from ddml_py.formula.recipe import rebuild

ROW = np.arange(60)


@pytest.fixture
def data():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 5)), columns=["y", "d", "a", "b", "z"])
    return frame.assign(g=ROW % 3, h=ROW // 15, w=1.0 + ROW % 2, area=np.array(["e", "n"])[ROW % 2])


def controls(text, frame, **options):
    return build_design(f"y ~ d | {text}", frame, **options).blocks["controls"]


def test_columns_hold_what_their_names_say(data):
    block = controls("a i.g##c.b 2.h#c.a c.a#c.a area:b {a**2}", data)
    a, b = data["a"], data["b"]
    expected = {
        "a": a,
        "1.g": data["g"] == 1,
        "2.g": data["g"] == 2,
        "b": b,
        "1.g#c.b": (data["g"] == 1) * b,
        "2.g#c.b": (data["g"] == 2) * b,
        "2.h#c.a": (data["h"] == 2) * a,
        "c.a#c.a": a * a,
        "n.area:b": (data["area"] == "n") * b,
        "a ** 2": a**2,
    }
    assert block.names == tuple(expected)
    assert np.array_equal(block.values, pd.DataFrame(expected).astype(float))
    assert block.values.flags.f_contiguous
    assert [block.terms[block.term_of[at]].variables for at in (0, 2, 5)] == [("a",), ("g",), ("g", "b")]
    assert [(group.name, group.count) for group in block.factors] == [
        ("i.g", 3),
        ("i.g#c.b", 3),
        ("i.area:b", 2),
    ]


@pytest.mark.parametrize(
    "text",
    ["C(g)*C(h)", "C(g):C(h)", "C(g) + C(g):C(h)", "C(g):a", "C(g)*area*a", "bs(a, df=4)*C(g, contr.sum)"],
)
def test_factors_span_what_formulaic_spans_with_no_spare_column(data, text):
    ours = np.column_stack([np.ones(60), controls(text, data).values])
    theirs = formulaic.model_matrix(text, data.astype({"area": object}), context={}).to_numpy(float)
    rank = np.linalg.matrix_rank
    assert rank(ours) == ours.shape[1] == rank(theirs) == rank(np.column_stack([ours, theirs]))


def test_incomplete_rows_go_once_and_are_counted_by_variable(data):
    data.loc[[0, 1], "y"], data.loc[[1, 2], "a"], data.loc[3, "area"], data.loc[4, "z"] = (
        np.nan,
        np.nan,
        "",
        np.nan,
    )
    data.loc[5, "b"] = np.nan
    data.index = ["same"] * 60
    before = data.copy()
    design = build_design("y ~ d | center(a)", data, keys={"cluster": ("area",)}, lists={"own": ["z"]})
    assert design.sample.dropped == {"y": 2, "a": 2, "z": 1, "area": 1}
    assert design.sample.rows.tolist() == list(range(5, 60))
    assert design.blocks["controls"].values.mean() == pytest.approx(0, abs=1e-15)
    assert data.equals(before)


def test_each_outcome_has_its_own_sample(data):
    data.loc[0, "y"], data.loc[[1, 2], "z"] = np.nan, np.nan
    assert [build_design("y z ~ d", data, outcome=name).sample.nobs for name in ("y", "z", None)] == [
        59,
        58,
        57,
    ]


def test_levels_are_those_of_the_sample(data):
    data.loc[data["g"] == 0, "y"] = np.nan
    assert controls("i.g", data).names == ("2.g",)
    assert controls("i.h", data, rows=ROW >= 30).names == ("3.h",)


def test_statas_rule_keeps_rows_with_their_gaps(data):
    data.loc[0, "a"], data.loc[1, "g"] = np.nan, np.nan
    block = controls("a i.g i.g#c.a center(a)", data, missing="stata")
    assert np.isnan(block.values[:3]).astype(int).tolist() == [
        [1, 0, 0, 1, 1, 1],
        [0, 1, 1, 1, 1, 0],
        [0] * 6,
    ]


def test_filling_reaches_controls_only(data):
    data.loc[0, "a"], data.loc[1, "g"], data.loc[2, "d"], data.loc[3, "z"] = np.nan, np.nan, np.nan, np.nan
    design = build_design("y ~ [d ~ z] | c.a##c.a b i.g", data, missing="fill")
    block, mean = design.blocks["controls"], data["a"].drop([2, 3]).mean()
    assert design.sample.dropped == {"d": 1, "z": 1}
    assert block.names == ("a", "c.a#c.a", "b", "1.g", "2.g", "missing(a)", "missing(g)")
    assert block.values[0] == pytest.approx([mean, mean**2, data["b"][0], 0, 0, 1, 0])
    assert block.values[1, 3:].tolist() == [0, 0, 0, 1]
    with pytest.raises(DataError, match="a is missing in every row"):
        controls("a", data.assign(a=np.nan), missing="fill")


def test_weights(data):
    data.loc[:9, "w"] = 0
    sample = build_design("y ~ d", data, weights="w").sample
    assert (sample.nobs, sample.zero_weights, sample.weight_total) == (50, 10, 75)
    assert sample.weights[:2] == pytest.approx([2 / 3, 4 / 3])
    data.loc[:4, "w"] = -1
    with pytest.raises(DataError, match="w is negative in 5 rows"):
        build_design("y ~ d", data, weights="w")


def test_singletons_go_before_levels_are_fixed(data):
    data["id"] = np.where(ROW < 45, ROW // 5, ROW)
    design = build_design("y ~ d | i.h | id + g#area", data, drop_singletons=True)
    assert (design.sample.nobs, design.sample.singletons) == (45, 15)
    assert design.blocks["controls"].names == ("1.h", "2.h")
    assert [(group.name, group.count) for group in design.groups["effects"]] == [("id", 9), ("g#area", 6)]


@pytest.mark.parametrize(
    "stored",
    [
        ROW.astype(np.int8),
        ROW.astype(np.uint8),
        ROW.astype(np.float16),
        ROW.astype(object),
        pd.array(ROW, dtype="Int8"),
        pd.array(ROW, dtype="Float32"),
        pd.array(ROW, dtype="int8[pyarrow]"),
        pd.arrays.SparseArray(ROW),
        [Decimal(int(row)) for row in ROW],
        pd.date_range("1970-01-01", periods=60),
        pd.date_range("1970-01-01", periods=60, tz="UTC"),
        pd.date_range("1970-01-01", periods=60).date,
        pd.period_range("1970-01-01", periods=60),
        pd.to_timedelta(ROW, unit="D"),
    ],
    ids=lambda stored: str(getattr(stored, "dtype", "decimal")),
)
def test_storage_type_never_matters(data, stored):
    values = controls("c.x##c.x {x * x}", data.assign(x=stored)).values
    assert np.array_equal(values, np.column_stack([ROW, ROW**2, ROW**2]))


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "category", "bool[pyarrow]"])
def test_a_boolean_treatment_is_zero_and_one(data, dtype):
    block = build_design("y ~ d | a", data.assign(d=pd.Series(ROW % 2 == 1).astype(dtype))).blocks[
        "treatments"
    ]
    assert (block.names, block.values[:, 0].tolist()) == (("d",), (ROW % 2).tolist())


def test_other_frames_give_the_same_design(data):
    data.loc[0, "a"] = np.nan
    expected = controls("a b i.g area", data)
    for other in (data.convert_dtypes(), data.astype(object), as_frame(pl.DataFrame(data.to_dict("list")))):
        block = controls("a b i.g area", other)
        assert block.names == expected.names
        assert np.array_equal(block.values, expected.values)


def test_a_categorical_is_a_factor_in_its_own_order(data):
    data["arm"] = pd.Categorical.from_codes(ROW % 3 + 1, ["unused", "placebo", "low", "high"])
    assert controls("arm", data).names == ("low.arm", "high.arm")
    assert build_design("y ~ arm | a", data).blocks["treatments"].names == ("low.arm", "high.arm")
    assert build_design("y ~ i.area | a", data).blocks["treatments"].names == ("n.area",)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_empty_text_is_missing_in_factors_effects_and_clusters(data, dtype):
    data["t"] = pd.Series(np.array(["", "p", "q"])[ROW % 3]).astype(dtype)
    assert controls("t", data).names == ("q.t",)
    design = build_design("y ~ d | a | t", data, keys={"cluster": "t"})
    assert design.sample.dropped == {"t": 20}
    assert [group.codes.tolist() for (group,) in design.groups.values()] == [[0, 1] * 20] * 2


def test_long_identifiers_stay_apart_as_a_factor_beside_a_gap(data):
    data["id"] = pd.array([None, *(2**60 + ROW[1:] % 3).tolist()], dtype="Int64")
    assert controls("i.id", data).names == (f"{2**60 + 1}.id", f"{2**60 + 2}.id")


@pytest.mark.parametrize(
    ("change", "text", "cause"),
    [
        ({"y": np.where(ROW < 3, -np.inf, 1)}, "a", "y has 3 infinite values"),
        ({"a": ROW.astype(str)}, "a", "a holds numbers or dates as text"),
        ({"a": [f"${row},000" for row in ROW]}, "a", "a holds numbers or dates as text"),
        ({"a": [f"{row % 28 + 1}/02/2020" for row in ROW]}, "a", "a holds numbers or dates as text"),
        ({"a": ["refused", *ROW[1:] / 7]}, "a", "beside 'refused'"),
        ({"a": ROW.astype(str)}, "log(a)", "a holds numbers or dates as text"),
        ({"d": ["no", "yes"] * 30}, "a", r"d must hold numbers \(0/1 if it is binary\), but has 'no', 'yes'"),
        ({"a": [f"firm {row}" for row in ROW]}, ".", "a has 60 different texts in 60 rows"),
        ({"a": ROW * 1j}, "a", "a holds complex numbers"),
        ({"a": np.nan}, "a", "No rows are left of 60: a is missing in 60"),
        ({"a": 1e200}, "c.a#c.a", r"c\.a#c\.a is too large"),
        ({}, "log(g)", r"log\(g\) is infinite or undefined in 20 rows"),
        ({}, "a#g", r"a is used as a factor.*Write c\.a"),
        ({}, "ib7.g", "needs the level 7, but in the rows used g has only 0, 1, 2"),
    ],
)
def test_bad_values_are_named(data, change, text, cause):
    with pytest.raises(DataError, match=cause):
        controls(text, data.assign(**change))


def test_an_infinite_value_outside_the_sample_is_harmless(data):
    data.loc[0, ["y", "a"]] = np.nan, np.inf
    assert len(controls("a", data).values) == 59


def test_a_repeated_name_matters_only_if_used(data):
    twice = pd.concat([data, data[["a"]]], axis=1)
    assert controls("b", twice).names == ("b",)
    for text in ("a", ".", "d-b - d", "log(a)"):
        with pytest.raises(DataError, match="2 columns named a"):
            controls(text, twice)


@pytest.mark.parametrize("text", ["i.id##i.id2", "i.row", "C(row, contr.sum)"])
def test_too_many_dummies_are_refused(text):
    rows = np.arange(20_000)
    frame = pd.DataFrame({"y": 1.0, "d": 1.0, "row": rows, "id": rows % 1000, "id2": rows // 20})
    with pytest.raises(FormulaError, match="Absorb it as a fixed effect"):
        controls(text, frame)


def wide_frame(rows, layout):
    values = np.random.default_rng(0).random((rows, 22))
    names = ["y", "d", *(f"x{at}" for at in range(20))]
    if layout == "apart":
        return pd.DataFrame(dict(zip(names, map(np.array, values.T), strict=True)), copy=False)
    return pd.DataFrame(np.asarray(values, order=layout), columns=names, copy=False)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("layout", ["C", "F", "apart"])
@pytest.mark.parametrize("rows", [50, 110_000])
def test_any_memory_layout_costs_one_matrix_and_is_safe_from_later_edits(rows, layout, gaps):
    frame = wide_frame(rows, layout)
    if gaps:
        frame.iloc[::7, 9] = np.nan
    expected = frame.dropna().iloc[:, 2:].to_numpy().copy()
    tracemalloc.start()
    values = controls("x*", frame).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    frame.iloc[1, 5] = -1.0
    assert np.array_equal(values, expected)
    assert values.flags.f_contiguous
    assert peak < 1.15 * rows * 22 * 8 + 200_000


@pytest.mark.skipif(pd.__version__ < "3", reason="pandas 2 edits shared memory in place")
def test_a_large_block_is_the_frames_own_memory_and_cannot_be_written():
    frame = wide_frame(110_000, "F")
    values = controls("x*", frame).values
    assert np.shares_memory(values, frame["x3"].to_numpy())
    assert not values.flags.writeable


def test_a_recipe_makes_the_same_columns_from_other_rows(data):
    data.loc[0, "a"], data.loc[1, "g"] = np.nan, np.nan
    block = controls("a i.g##c.b 2.h area center(a) poly(b, 2):z C(h, contr.sum)", data, missing="fill")
    recipe, programs = pickle.loads(pickle.dumps((block.recipe, block.programs)))
    assert rebuild(recipe, block.names, data[:4], programs) == pytest.approx(block.values[:4])
    with pytest.raises(FormulaError, match="never runs"):
        rebuild(recipe, ["center(a)"], data)


def test_a_new_level_gets_no_prediction_unless_stata_would_give_one(data):
    block, new = controls("i.g", data), pd.DataFrame({"g": [2, 9, np.nan]})
    with pytest.warns(DDMLWarning, match="never saw: '9'"):
        assert np.isnan(rebuild(block.recipe, ["2.g"], new)).ravel().tolist() == [False, True, True]
    assert rebuild(block.recipe, ["2.g"], new, unseen_as_base=True)[:2, 0].tolist() == [1, 0]
