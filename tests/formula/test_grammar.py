import contextlib
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ddml_py.errors import DDMLError, FormulaError
from ddml_py.formula.design import build_design
from ddml_py.formula.parts import make_formula, parse_formula
from ddml_py.formula.render import stata_varlist, with_effect
from ddml_py.formula.roles import outcome_names
from ddml_py.formula.varlist import expand

NAMES = ["y", "d", "z", "a", "b", "x1", "x2", "x3", "v_ee", "log gdp", "a*t^2", "Sepal.Length", "收入", "log"]
DATA = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (24, len(NAMES))), columns=NAMES)
DATA["g"], DATA["h"] = np.arange(24) % 3 + 1, np.arange(24) % 2
DATA["area"] = ["west", "east"] * 4 + ["north"] * 16


def columns(text, data=DATA):
    return list(build_design(f"y ~ d | {text}", data).blocks["controls"].names)


@pytest.mark.parametrize(
    ("text", "lists"),
    [
        ("y~x*", ("y", "x*", "", "", "", "")),
        ("y1 y2 ~ d1 + d2 | a-b | firm + year", ("y1 y2", "d1 + d2", "", "", "a-b", "firm + year")),
        ("y ~ w + [d ~ z*] | x", ("y", "w", "d", "z*", "x", "")),
        ("y ~ (d1 d2 = z) + w | 1 | firm", ("y", "w", "d1 d2", "z", "", "firm")),
        ("y ~ bs(d, df=4) | {a | ~b} `p|q`", ("y", "bs(d, df=4)", "", "", "{a | ~b} `p|q`", "")),
    ],
)
def test_parts(text, lists):
    f = parse_formula(text)
    assert (f.outcomes, f.treatments, f.endogenous, f.instruments, f.controls, f.effects) == lists
    assert parse_formula(make_formula(*lists).text).controls == f.controls


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b a + b", "b,a,b"),
        ("x1-x3", "x1,x2,x3"),
        ("x* - x2", "x1,x3"),
        ("x*-x2", "x1,x3"),
        ("x* - x1-x2", "x3"),
        ("x? *_ee", "x1,x2,x3,v_ee"),
        ("a * b", "a,b,a:b"),
        ("a*b + a*z", "a,b,a:b,z,a:z"),
        ("(a + b + z)**2", "a,b,z,a:b,a:z,b:z"),
        ("(a b):z", "a:z,b:z"),
        ("log gdp a*t^2 Sepal.Length 收入", "log gdp,a*t^2,Sepal.Length,收入"),
        ("`log gdp`-Sepal.Length", "log gdp,a*t^2,Sepal.Length"),
        ("1 + a", "a"),
        ("x1 + . - z-b - v_ee-log - area", "x1,x2,x3,g,h"),
        ("i.g", "2.g,3.g"),
        ("ib2.g", "1.g,3.g"),
        ("ib(last).g", "1.g,2.g"),
        ("ib(#2).g", "1.g,3.g"),
        ("ib(freq).area", "east.area,west.area"),
        ("ibn.g", "1.g,2.g,3.g"),
        ("2.g i(1 3).g", "2.g,1.g,3.g"),
        ("i.(g h)", "2.g,3.g,1.h"),
        ("area", "north.area,west.area"),
        ("c.(a b)##c.(a b)", "a,b,c.a#c.a,c.a#c.b,c.b#c.b"),
        ("c.(a b)#c.(a b)", "c.a#c.a,c.a#c.b,c.b#c.b"),
        ("c.a##c.a##c.a", "a,c.a#c.a,c.a#c.a#c.a"),
        ("g##h", "2.g,3.g,1.h,2.g#1.h,3.g#1.h"),
        ("g#h", "1.g#1.h,2.g#0.h,2.g#1.h,3.g#0.h,3.g#1.h"),
        ("i.g i.g#i.h", "2.g,3.g,1.g#1.h,2.g#1.h,3.g#1.h"),
        ("c.a#i.g", "1.g#c.a,2.g#c.a,3.g#c.a"),
        ("i.g i.g##c.a", "2.g,3.g,a,2.g#c.a,3.g#c.a"),
        ("i.g*a", "2.g,3.g,a,2.g:a,3.g:a"),
        ("C(g)", "C(g)[T.2],C(g)[T.3]"),
        ("log(log) {a**2} a*np.exp(`log gdp`)", "log(log),a ** 2,a,np.exp(`log gdp`),a:np.exp(`log gdp`)"),
    ],
)
def test_lists_give_their_columns_in_order(text, expected):
    assert columns(text) == expected.split(",")


@pytest.mark.parametrize(
    ("text", "cause", "token"),
    [
        ("y ~ d | a + v_e", "Did you mean 'v_ee'", "v_e"),
        ("y ~ [d ~ zz] | a", "no column 'zz'", "zz"),
        ("y ~ [d ~ z] + aa | b", "no column 'aa'", "aa"),
        ("y ~ d | x1-x30", "The last match is x3", "x30"),
        ("y ~ d | x3-x1", "x1 comes before x3", "x3-x1"),
        ("y ~ d | x2 + x1-x2", "x2 is already listed", "x1-x2"),
        ("y ~ d | x1 - x3", "removes nothing", "x3"),
        ("y ~ d | w*", "No column matches", "w*"),
        ("y ~ d | a**2", r"c\.a#c\.a", "a**2"),
        ("y ~ d | a:a", r"c\.a#c\.a", "a:a"),
        ("y ~ d | a - 1", "constant=False", "1"),
        ("y ~ d | a, b", "Join variables", ","),
        ("y ~ d | L.a", "lags", "L.a"),
        ("y ~ d | log(v_e)", "Did you mean 'v_ee'", "log(v_e)"),
        ("y ~ d | sqrt(a)", r"Write np\.sqrt", "sqrt(a)"),
        ("y ~ d | (a + b", "never closed", "("),
        ("y = d", "needs a '~'", "="),
        ("y ~ a | g | d ~ z", "belongs in brackets", "~"),
        ("y ~ a | [d ~ z]", "before the first", "~"),
        ("y ~ d | a | g | h", "too many parts", "|"),
    ],
)
def test_errors_point_at_the_token(text, cause, token):
    with pytest.raises(FormulaError, match=cause) as caught:
        build_design(text, DATA)
    _, shown, carets = str(caught.value).splitlines()
    assert shown[carets.index("^") : len(carets)] == token


def test_a_star_between_columns_is_refused_if_it_is_also_a_pattern():
    data = DATA.assign(a_to_b=1.0)
    with pytest.raises(FormulaError, match="could cross two columns, or be a pattern for 'a_to_b'"):
        columns("a*b", data)
    assert columns("a * b", data) == ["a", "b", "a:b"]


def test_an_exact_name_wins():
    data = DATA.assign(**{"x1-x3": 1.0, "i.g": 1.0, "x*": 1.0, "log(a)": 1.0, "1": 1.0})
    assert columns("x1-x3 i.g x* log(a) 1", data) == ["x1-x3", "i.g", "x*", "log(a)", "1"]


def test_a_list_may_be_names_and_items():
    assert [term.name for term in expand(["log gdp", "x1-x2", "i.g"], DATA)] == ["log gdp", "x1", "x2", "i.g"]


def test_values_and_index_levels_are_not_taken_for_columns():
    with pytest.raises(FormulaError, match="not values such as 1"):
        build_design("y ~ d", DATA, keys={"cluster": DATA["g"]})
    with pytest.raises(FormulaError, match="reset_index"):
        build_design("y ~ d | a | g", DATA.set_index(["g", "h"]))


def test_a_do_file_reads_lists_as_stata_does():
    terms = expand("x1 - x3 v_ S~h i.ar a*a", DATA, stata=True)
    assert [term.name for term in terms] == ["x1", "x2", "x3", "v_ee", "Sepal.Length", "i.area", "area"]
    with pytest.raises(FormulaError, match="ambiguous abbreviation"):
        expand("x", DATA, stata=True)


def test_the_dot_leaves_out_other_roles_but_not_a_moderator():
    data = DATA[["y", "b", "d", "z", "a", "x1", "x2", "x3", "g", "h"]]
    design = build_design("y b ~ [d d:a ~ z] | . | g", data, keys={"cluster": "h"}, weights="x3", outcome="y")
    assert design.blocks["controls"].names == ("a", "x1", "x2")
    assert build_design("y ~ . | z-h", data).blocks["treatments"].names == ("b", "d")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y ~ d | a y", "y is the outcome, but is also among the controls"),
        ("y ~ d | c.a#c.d", r"d is a treatment, but is also among the controls, in c\.a#c\.d"),
        ("y ~ log(d) | d", "is a treatment"),
        ("y ~ [d ~ z] | *", "y is the outcome"),
        ("y ~ [d ~ z] | z", "z is an instrument"),
        ("y ~ [d ~ d]", "among the instruments"),
        ("y ~ z + [d ~ z]", "z is an instrument"),
        ("i.g ~ d", "gives 2 columns"),
        ("y ~ d + y", "y is the outcome"),
        ("y ~ i.g | a | g", "the fixed effects absorb it"),
        ("y ~ d | a | g#c.a", "cannot define groups"),
    ],
)
def test_two_roles_are_refused(text, cause):
    with pytest.raises(FormulaError, match=cause):
        build_design(text, DATA)


def test_a_learners_own_controls_are_checked_too():
    with pytest.raises(FormulaError, match="d is a treatment, but is also among the controls of rf"):
        build_design("y ~ d", DATA, lists={"rf": "a d"})
    with pytest.raises(FormulaError, match="b is the outcome"):
        build_design("y b ~ d | b", DATA, outcome="y")


def test_a_treatments_product_drops_what_the_controls_span():
    assert build_design("y ~ g#h | i.g i.h", DATA).blocks["treatments"].names == ("2.g#1.h", "3.g#1.h")


def test_one_arm_may_be_the_treatment_and_another_a_control():
    assert build_design("y ~ 2.g | 3.g", DATA).blocks["controls"].names == ("3.g",)


def test_outcomes_are_listed():
    assert outcome_names("x* log(a) ~ d", DATA) == ("x1", "x2", "x3", "log(a)")


@pytest.mark.parametrize("item", ["{a.to_csv(PATH)}", "print(a, file=open(PATH, 'w'))"])
def test_python_runs_only_from_a_typed_formula(item, tmp_path):
    code = item.replace("PATH", repr((tmp_path / "ran").as_posix()))
    for formula in (
        parse_formula(f"y ~ d | {code}", python_terms=False),
        make_formula("y", "d", controls=code),
    ):
        with pytest.raises(FormulaError, match="Python terms are not run"):
            build_design(formula, DATA)
    data = DATA[["y", "d", "a"]].assign(**{code: 1.0})
    assert columns(".", data) == ["a", code]
    assert columns(f"log(`{code}`)", data) == [f"log(`{code}`)"]
    assert not (tmp_path / "ran").exists()


def test_formulaic_is_loaded_only_for_python_terms():
    code = (
        "import sys, pandas; from ddml_py.formula.design import build_design;"
        "build_design('y ~ d | a*b C(a)', pandas.DataFrame(dict.fromkeys('ydab', [1, 2])));"
        "sys.exit('formulaic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(" * 500 + "a" + ")" * 500, "nested more than 30"),
        ("#".join(["c.a"] * 500), "more than 16 variables"),
        ("i(1/999999999).g", "more than 10,000 levels"),
        ("c.(w*)##c.(w*)", "640,000 terms"),
        ("(w*)**3", "the limit is 500,000"),
        ("{" + "-" * 900 + "a}", "nested too deeply|not a Python expression"),
    ],
)
def test_limits_of_size(text, cause):
    wide = pd.concat([DATA, pd.DataFrame(np.ones((24, 800))).add_prefix("w")], axis=1)
    with pytest.raises(FormulaError, match=cause):
        expand(text, wide, python_terms=True)


def test_stata_varlist_says_what_it_leaves_out():
    terms = expand("a a:b ib2.g#c.a area C(h) log(a) `log gdp`", DATA, python_terms=True)
    assert stata_varlist(terms) == ("a c.a#c.b ib2.g#c.a i.area i.h", ("log(a)", "log gdp"))


@pytest.mark.parametrize(
    ("text", "factor", "moved"),
    [
        ("y ~ d | a + i.g + b", "i.g", "y ~ d | a + b | g"),
        ("y ~ d | i.g a | h", "i.g", "y ~ d | a | h + g"),
        ("y ~ [d ~ z] | area", "i.area", "y ~ [d ~ z] | 1 | area"),
        ("y ~ d | i.(g h)", "i.g", "y ~ d | i.(g h) - i.g | g"),
        ("y ~ d | a g#h", "i.g#i.h", "y ~ d | a | g#h"),
    ],
)
def test_a_factor_moves_to_the_fixed_effects(text, factor, moved):
    assert with_effect(build_design(text, DATA), factor) == moved
    assert factor not in [group.name for group in build_design(moved, DATA).blocks["controls"].factors]


WORDS = [
    "a",
    "b",
    "g",
    "h",
    "area",
    "x1",
    "x3",
    "x*",
    "log gdp",
    "收入",
    ".",
    "1",
    "0",
    "2",
    "nope",
    "log(a)",
]
SIGNS = [" ", " ", " + ", " - ", "-", "*", " * ", "#", "##", ":", "**", "^", "|", "~", "=", ",", "\n", "\0"]
MARKS = ["", "", "", "", "i.", "c.", "ib2.", "ibn.", "2.", "(", "c.(", "C(", "{", "[", "`", "'", "?"]


@pytest.mark.parametrize("stata", [False, True])
def test_any_text_gives_a_design_or_a_clear_error(stata):
    draw, built = random.Random(0), 0
    closers = {"(": ")", "c.(": ")", "C(": ")", "{": "}", "`": "`", "[": "]"}
    for _ in range(2500):
        text = ""
        for at in range(draw.randint(1, 4)):
            mark = draw.choice(MARKS)
            text += draw.choice(SIGNS) * (at > 0) + mark + draw.choice(WORDS)
            text += closers.get(mark, "") if draw.random() < 0.8 else draw.choice(["", ")"])
        with contextlib.suppress(DDMLError):
            shape = draw.choice(["y ~ d | {}", "y ~ {}", "{} ~ d", "y ~ d | a | {}", "y ~ [d ~ {}]"])
            formula = make_formula("y", "d", controls=text, stata=True) if stata else shape.format(text)
            for block in build_design(formula, DATA).blocks.values():
                assert block.values.shape == (24, len(block.names)) == (24, len(block.term_of))
                assert np.isfinite(block.values).all()
            built += 1
    assert built > 200
