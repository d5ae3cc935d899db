"""Lines, macros, expressions, loops and programs."""

import pandas as pd
import pytest

from ddml_py import DDMLError
from ddml_py.dofile.lines import read_statements


def commands(text):
    return [" ".join(each.text.split()) for each in read_statements(text, "a.do") if each.text]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a // b\n* c\nd /* e\n f */ g", ["a", "d g"]),
        ("a ///  more\n\tb\r\nc", ["a b", "c"]),
        ("use https://host/x.dta // there", ["use https://host/x.dta"]),
        ('di "a // b /* c"', ['di "a // b /* c"']),
        ("a /* one /* two */ still */ b", ["a b"]),
        ("* comment ///\nstill the comment\nb", ["b"]),
        ('* an open " quote\nb', ["b"]),
        ("#delimit ;\na\n b; c;\n* d\n e;\n#delimit cr\nf;", ["a b", "c", "f;"]),
        ('# d ;\ndi "a;b";', ['di "a;b"']),
    ],
)
def test_comments_and_delimiters(text, expected):
    assert commands(text) == expected


def test_an_error_names_the_line_on_which_its_command_starts(run):
    with pytest.raises(DDMLError, match=r"script\.do, line 6: Variable nothing not found"):
        run("/* two\nlines */\n#delimit ;\n\nforeach x in 1 {;\n gen a =\n nothing;\n};")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-2^2", "-4"),
        ("2^3^2", "64"),
        ("2^-1", ".5"),
        ("1/3", ".33333333"),
        ("1/0", "."),
        ("sqrt(-1)", "."),
        (".^0", "."),
        (". > 1e300", "1"),
        (". == .", "1"),
        ("!.", "0"),
        (". & 1", "1"),
        ("!0 + 1", "2"),
        ("1 | 0 & 0", "1"),
        ("1 ~= 2", "1"),
        ("round(-2.5) + round(2.5)", "1"),
        ("round(1.26, .1)", "1.3"),
        ("mod(-1, 3)", "2"),
        ("int(-1.7)", "-1"),
        ("max(1, ., 3)", "3"),
        ("cond(., 1, 2, 3)", "3"),
        ("inrange(., 1, .)", "0"),
        ("inrange(5, 1, .)", "1"),
        ('inlist("b", "a", "b")', "1"),
        ("float(.1) == .1", "0"),
        ('"ab" + "c" * 2', "abcc"),
        ('substr("abcdef", -3, 2)', "de"),
        ('substr("北京市", 1, 6)', "北京"),
        ('subinstr("aaa", "a", "b", 2)', "bba"),
        ('word("a b c", -1)', "c"),
        ('real("x")', "."),
        ('string(1234.5, "%9.2fc")', "1,234.50"),
        ('regexm("ab12", "[0-9]+$")', "1"),
        ("mdy(2, 29, 2020)", "21974"),
        ("mdy(2, 30, 2020)", "."),
        ("year(21974) + month(21974) + day(21974)", "2051"),
        ("invnormal(.975)", "1.959964"),
        ("2 * ttail(10, 2)", ".07338803"),
        ('%04.1f 2 "  " %-4s "a" "|" _dup(3) "-" _col(16) `"q"q"\'', '02.0  a   |--- q"q'),
        ('as text "{bf:a} {hline 3}" in red 1', "a ---1"),
    ],
)
def test_expressions(shown, expression, expected):
    assert shown(f"display {expression}") == [expected]


@pytest.mark.parametrize(
    ("setup", "text", "expected"),
    [
        ("local a = 1/3", "`a'", ".3333333333333333"),
        ("loc i 2\nloc x2 deep", "`x`i''", "deep"),
        ("gl x2 deep\nloc i 2", "$x`i' ${x`i'}er", "deep deeper"),
        ("gl a 1\ngl b \\$a\ngl a 2", "$b", "2"),
        ("loc i 1", "`++i' `i++' `i' `=`i'*2'", "2 2 3 6"),
        ("loc a x y z\nloc b y w\nloc c : list a | b", "`c' `: list a & b' `: list a - b'", "x y z w y x z"),
        ("loc a b a b", "`: list uniq a' `: list sizeof a' `: list posof \"a\" in a'", "b a 3 2"),
        ('loc a `""one two" three"\'', "`: word count `a'' `: word 1 of `a''", "2 one two"),
        ('loc a x xy x\nloc a : subinstr local a "x" "q", word all', "`a'", "q xy q"),
        ("loc a : di %5.2f _pi", "[`a']", "[ 3.14]"),
        ("loc 变量 好", "`变量'", "好"),
        ("", "a${nothing}`nothing'b", "ab"),
        ("tokenize a b c\nmacro shift", "`1' `*'", "b b c"),
        ("loc a one two three\ngettoken b a : a", "`b'|`a'", "one| two three"),
    ],
)
def test_macros(shown, setup, text, expected):
    assert shown(f'{setup}\ndisplay "{text}"') == [expected]


def test_two_habits_of_stata_get_a_note(run, panel):
    result = run("global X region year\nregress y d i.$X $Nothing", panel)
    assert list(result.fit.coef().index) == ["d", "1.region", "2.region", "year", "_cons"]
    assert "i. marks only region" in result.log
    assert "$Nothing is not defined" in result.log


def test_loops_and_branches(shown):
    script = """
    foreach n of numlist 1 3(2)7 10/9 {
        if `n' == 3 continue
        else if `n' == 5 di "five"
        else if (`n' > 9) {
            continue, break
        }
        else {
            if 0 di "never"
            di `n'
        }
    }
    forv i = 2/1 {
        di "never"
    }
    local k 0
    while `k' < 2 {
        local ++k
        di "k`k'"
    }
    if 1 {
        di "yes"
    } else {
        di "never"
    }
    """
    assert shown(script) == ["1", "five", "7", "k1", "k2", "yes"]


def test_capture_keeps_the_code_and_quietly_the_silence(shown):
    script = """
    capture confirm variable absent
    di _rc
    capture {
        di "hidden"
        error 459
        di "never"
    }
    di _rc
    quietly {
        di "hidden"
        noisily di "heard"
    }
    """
    assert shown(script) == ["111", "459", "heard"]


def test_a_program_reads_its_syntax_and_cleans_up(run):
    script = """
    program define scaled, rclass
        syntax varlist [if], Factor(real 1) [noCENTer]
        marksample touse
        summarize `varlist' if `touse', meanonly
        return scalar value = r(sum) * `factor'
        return local center "`center'"
        preserve
        drop if `touse'
    end
    local factor outer
    scaled a if a > 1, f(10) nocent
    assert r(value) == 50 & "`r(center)'" == "nocenter" & "`factor'" == "outer"
    """
    assert run(script, pd.DataFrame({"alpha": [1, 2, 3, None]})).data.shape == (4, 1)


def test_another_do_file_has_its_own_locals_unless_included(shown, tmp_path):
    (tmp_path / "other.do").write_text("args a\nlocal b inner\nglobal g `a'\nexit\nglobal g never")
    assert shown('local b outer\ndo other 5\ndi "`b\' $g"\ninclude other.do\ndi "`b\'"') == [
        "outer 5",
        "inner",
    ]


def test_matrices(shown):
    script = """
    matrix A = (1, 2 \\ 3, 4)
    matrix B = A * inv(A)' + J(2, 2, 0)
    matrix A[1, 2] = 7
    matrix C = nullmat(C) \\ A[1, 1...]
    matrix C = nullmat(C) \\ -A[2, 1..2] / 2
    matrix colnames C = p q
    di B[1, 2] " " C[1, "q"] " " el(C, 2, 1) " " rowsof(C) " " C[3, 1] " `: colnames C'"
    """
    assert shown(script) == [".5 7 -1.5 2 . p q"]


def test_a_while_condition_is_expanded_once_for_each_pass(shown):
    assert shown("local i 0\nwhile `++i' <= 3 {\ndisplay `i'\n}") == ["1", "2", "3"]


def test_a_nearly_singular_matrix_has_no_inverse_but_a_badly_scaled_one_has(run, shown):
    with pytest.raises(DDMLError, match="singular"):
        run("matrix A = inv((.1, .2, .3 \\ .4, .5, .6 \\ .7, .8, .9))")
    assert shown("matrix A = invsym((1e20, 1e5 \\ 1e5, 2e-10))\ndisplay A[2, 2] / 1e10") == ["1"]


def test_an_old_version_holds_for_its_own_do_file(run, tmp_path):
    (tmp_path / "old.do").write_text("version 13\ngen a = runiform()")
    notes = run("set obs 1\ndo old\ngen b = runiform()").notes
    assert [note.partition(":")[0] for note in notes if "older generator" in note] == ["old.do, line 2"]
