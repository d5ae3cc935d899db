"""A Wald test as text."""

from ddml_py.results.hypotheses import WaldTest


def wald_lines(test: WaldTest) -> list[str]:
    """Stata's layout of `test`."""
    lines = [f" ({at:2})  {hypothesis}" for at, hypothesis in enumerate(test.hypotheses, 1)]
    name, tail = (f"chi2({test.df:3})", "chi2") if test.dof is None else (f"F({test.df:3},{test.dof:6})", "F")
    return [*lines, "", f"{name:>20} = {test.statistic:7.2f}", f"{'Prob > ' + tail:>20} = {test.pvalue:9.4f}"]
