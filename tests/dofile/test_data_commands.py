"""The commands that make and change data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ddml_py import DDMLError, Stream, read

nan = np.nan


@pytest.fixture
def small():
    return pd.DataFrame(
        {"g": [2, 1, 2, 1, 1], "t": [1, 1, 2, 2, 4], "x": [5, 1, nan, 3, 8], "s": list("bacba")}
    )


def test_generate_makes_floats_and_replace_promotes_integers(run):
    script = """
    set obs 2
    gen a = 0.1
    gen double b = 0.1
    gen byte c = 200.7 - 199 * (_n == 1)
    gen int e = 1
    replace e = 40000 in 1
    assert a != .1 & a == float(.1) & b == .1 & "`: type e'" == "long"
    """
    assert_array_equal(run(script).data[["c", "e"]], [[1, 40000], [nan, 1]])


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("gen r = x > 4", [1, 0, 1, 0, 1]),
        ("gen r = _n if x < . in 2/l", [nan, 2, nan, 4, 5]),
        ("gen r = x[_n-1] + x[_N]", [nan, 13, 9, nan, 11]),
        ("gen r = 1\nreplace r = r[_n-1] * 2 if _n > 1", [1, 2, 4, 8, 16]),
        ("bys g (t): gen r = sum(x) / _N", [1 / 3, 4 / 3, 4, 2.5, 2.5]),
        ("bys g (t): replace x = x[_n-1] if mi(x)\ngen r = x", [1, 3, 8, 5, 5]),
        ("gen ab = 2\nscalar a = 9\ngen r = a + scalar(a)", [11] * 5),
        ("matrix b = (-1 \\ 2)\nsvmat b\ngen r = abs(b) + rowsof(b)", [3, 4, nan, nan, nan]),
        ("xi i.t\ngen r = _It_2 + 2 * _It_4", [0, 0, 1, 1, 2]),
        ("gsort -x\ngen r = x", [8, 5, 3, 1, nan]),
        ("xtset g t\ngen r = L.x", [nan, 1, nan, nan, 5]),
        ("xtset g t\ngen r = F2.x + D.x", [nan, 10, nan, nan, nan]),
        ("egen r = mean(x), by(g)", [5, 4, 5, 4, 4]),
        ("egen r = median(x)", [4] * 5),
        ("egen r = total(x) if t < 4, by(g)", [5, 4, 5, 4, nan]),
        ("egen r = count(x), by(g)", [1, 3, 1, 3, 3]),
        ("egen r = max(x * t)", [32] * 5),
        ("egen r = group(s g)", [3, 1, 4, 2, 1]),
        ("egen r = tag(g)", [1, 1, 0, 0, 0]),
        ("egen r = std(g)", np.array([3, -2, 3, -2, -2]) / 5 / 0.3**0.5),
        ("egen r = rowmean(x t)", [3, 1, 2, 2.5, 6]),
        ("egen r = rowmiss(x t s)", [0, 0, 1, 0, 0]),
        ('replace s = "" in 1\negen r = rownonmiss(x t s) if t < 4', [2, 3, 2, 3, nan]),
        ("egen r = cut(x), group(2)", [1, 0, nan, 0, 1]),
        ("xtile r = x, nq(2)", [2, 1, nan, 1, 2]),
        ("winsor2 x, cuts(25 75)\ngen r = x_w", [5, 2, nan, 3, 6.5]),
        ("winsor2 x, cuts(25 75) trim replace\ngen r = x", [5, nan, nan, 3, nan]),
        ("encode s, gen(r)", [2, 1, 3, 2, 1]),
        ("tab x, gen(v)\ngen r = v3", [1, 0, nan, 0, 0]),
        ("recode x (min/3 = 0) (. = 9) (else = 1), gen(r)", [1, 0, 9, 0, 1]),
        ("tostring t, replace\ndestring t, gen(r)", [1, 1, 2, 2, 4]),
        ("su x [aw=t]\ngen r = r(mean) + r(N)", [5.5 + 4] * 5),
        ("su x, d\ngen r = r(p25) + r(sd)^2", [2 + 26.75 / 3] * 5),
        ("rename (x t) (t r)\nkeep if t > 3", [1, 2, 4]),
        ("duplicates drop g, force\ngen r = x", [5, 1]),
        ("expand g if t == 1\ngen r = x", [5, 1, nan, 3, 8, 5]),
        ("collapse (sum) r=x (count) t, by(g)", [12, 5]),
        ("preserve\ndrop x\nrestore\ngen r = x", [5, 1, nan, 3, 8]),
    ],
)
def test_transformations(run, small, script, expected):
    assert_allclose(run(script, small).data["r"], expected, rtol=1e-6)


def test_the_callers_frame_is_untouched(run, small):
    before = small.copy()
    run("replace x = 0\nsort s\ndrop t", small)
    pd.testing.assert_frame_equal(small, before)


def test_one_stream_runs_through_the_file_and_draws_only_for_chosen_rows(run):
    script = (
        "set obs 4\nset seed 42\ngen double a = runiform() if _n != 2\ngen double b = runiform() - runiform()"
    )
    data, draws = run(script).data, Stream(42).uniforms(11)
    assert f"{data.a[0]:.7f}" == "0.7551555"
    assert_array_equal(data.a.dropna(), draws[:3])
    assert_array_equal(data.b, draws[3::2] - draws[4::2])


def test_merge_and_append(run, small):
    script = """
    tempfile extra
    preserve
    clear
    input g str3 name x
    1 "one" 0
    3 "tri" 9
    end
    save `extra'
    restore
    merge m:1 g using `extra'
    append using `extra'
    """
    data = run(script, small).data
    assert_array_equal(
        data[["g", "x", "_merge"]].T,
        [[1, 1, 1, 2, 2, 3, 1, 3], [1, 3, 8, 5, nan, 9, 0, 9], [3, 3, 3, 1, 1, 2, nan, nan]],
    )
    assert data.name.fillna("").tolist() == ["one"] * 3 + ["", "", "tri", "one", "tri"]


def test_a_merge_key_must_identify_rows(run, small):
    with pytest.raises(DDMLError, match="does not identify"):
        run("tempfile t\nsave `t'\nmerge 1:1 g using `t'", small)


def test_reshape_there_and_back(run, small):
    wide = run("drop s\nreshape wide x, i(g) j(t)", small).data
    assert_array_equal(wide[["g", "x1", "x2", "x4"]], [[1, 1, 3, 8], [2, 5, nan, nan]])
    long = run("reshape long x, i(g) j(t)", wide).data
    assert_array_equal(long.T, [[1, 1, 1, 2, 2, 2], [1, 2, 4] * 2, [1, 3, 8, 5, nan, nan]])


def test_import_delimited_follows_statas_names_and_types(run):
    Path("raw.csv").write_text("My Var,2nd,Big,Note\n0.1,1,123456789,NA\n.,2,1,x\n")
    data = run("import delimited raw").data
    assert list(data.columns) == ["myvar", "v2", "big", "note"]
    assert data.iloc[0].tolist() == [float(np.float32(0.1)), 1, 123456789, "NA"]
    assert run("import delimited raw, asdouble case(preserve)").data.MyVar[0] == 0.1


def test_saved_files_keep_values_types_and_labels(run, small):
    script = """
    label define side 1 "left" 2 "right"
    label values g side
    label variable x "Größe"
    gen f = t / 10
    save out
    export delimited g f s using out
    """
    run(script, small)
    saved = read("out.dta")
    assert_array_equal(saved.x, small.x)
    assert saved.f.dtype == np.float32
    assert (saved.attrs["variable_labels"]["x"], saved.attrs["value_labels"]["g"][2]) == ("Größe", "right")
    assert Path("out.csv").read_text().splitlines()[:2] == ["g,f,s", "right,0.1,b"]


def test_supplied_data_stands_in_for_the_first_file_each_time_it_is_loaded(run, small):
    script = (
        'clear all\ncd "D:/项目"\nuse "C:\\me\\数据.dta", clear\ndrop in 1/3\nuse "C:\\me\\数据.dta", clear'
    )
    assert len(run(script, small).data) == 5
    assert len(run("clear all\ncount", small).data) == 5
    assert len(run("clear\nset obs 2", small).data) == 2
    with pytest.raises(DDMLError, match=r"other\.dta not found"):
        run("use first\nuse other", small)


def test_the_data_folder_serves_paths_and_urls_by_file_name(run, small, tmp_path):
    (tmp_path / "data").mkdir()
    small.to_stata(tmp_path / "data" / "small.dta", write_index=False)
    script = "use https://example.invalid/a/small.dta\nappend using /Users/someone/small\nwebuse small, clear"
    assert len(run(script, data_dir=tmp_path / "data").data) == 5


def test_import_delimited_keeps_text_as_typed_and_cells_beyond_the_header(run):
    Path("raw.csv").write_text("a,b,c,d,e\nTRUE,true,inf,., \nFALSE,,1,x,2,7\n")
    data = run("import delimited raw").data
    assert data[list("abcd")].fillna("").T.to_numpy().tolist() == [
        ["TRUE", "FALSE"],
        ["true", ""],
        ["inf", "1"],
        [".", "x"],
    ]
    assert_array_equal(data[["e", "v6"]], [[nan, nan], [2, 7]])
    data = run("import delimited raw, numericcols(3) stringcols(6)").data
    assert_array_equal(data.c, [nan, 1])
    assert data.v6[1] == "7"


def test_without_abbreviations_a_short_name_is_no_variable(run, small):
    script = """
    rename x xylophone
    set varabbrev off
    capture drop x
    capture confirm variable xy
    assert _rc == 111
    capture replace x = 0
    scalar x = 9
    gen r = x + xylophone
    summarize xy* i.g
    set varabbrev on
    drop xy
    """
    data = run(script, small).data
    assert_array_equal(data.r, small.x + 9)
    assert list(data) == ["g", "t", "s", "r"]


def test_results_pile_up_in_a_temporary_file(run, small):
    script = """
    tempfile pile
    forvalues i = 1/3 {
        clear
        set obs 1
        gen r = `i'
        capture confirm file `pile'
        if !_rc append using `pile'
        save `pile', replace
    }
    """
    assert_array_equal(run(script).data.r, [3, 2, 1])


def test_a_pile_that_starts_empty_does_not_start_from_the_supplied_data(run, small):
    script = "clear\ntempfile pile\nsave `pile', emptyok\nuse survey\nappend using `pile'"
    assert len(run(script, small).data) == 5
    small.to_stata("part.dta", write_index=False)
    assert len(run("clear\nappend using part part", small).data) == 10


def test_a_merge_key_is_not_abbreviated_in_the_other_file(run, small):
    small.rename(columns={"x": "xx"}).to_stata("other.dta", write_index=False)
    with pytest.raises(DDMLError, match="x not found in the using data"):
        run("merge 1:m x using other", small)


@pytest.mark.parametrize("line", ["keep in 1", "summarize x in 1/2", "xi: summarize i.t", "{\ncount\n}"])
def test_by_is_never_dropped_in_silence(run, small, line):
    with pytest.raises(DDMLError, match=r"combined with by|not supported"):
        run(f"bysort g: {line}", small)
