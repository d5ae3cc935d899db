import io

import numpy as np
import pyfixest
import pytest

from ddml_py import DDMLError, coefplot, cvlasso, lasso2, pdslasso, regress


def rows(axis):
    return [label.get_text() for label in axis.get_yticklabels()]


def spans(axis):
    return np.array([line.get_xdata() for line in axis.lines[:-1:2]])


def test_coefplot_draws_each_interval(trial):
    fits = {"Raw": regress("y ~ d", trial), "Theirs": pyfixest.feols("y ~ d + x1", trial, vcov="hetero")}
    [axis] = coefplot(fits, alpha=0.1).axes
    assert rows(axis) == ["Raw", "Theirs"]
    assert spans(axis) == pytest.approx(np.array([fit.confint(alpha=0.1).loc["d"] for fit in fits.values()]))


def test_outcomes_get_rows_or_panels(trial):
    assert rows(coefplot(regress("y + y2 ~ d", trial)).axes[0]) == ["Income", "y2"]
    axes = coefplot({x: regress(f"y + y2 ~ d | {x}", trial) for x in ("x1", "x2")}).axes
    assert [axis.get_title() for axis in axes] == ["Income", "y2"]
    assert rows(axes[0]) == ["x1", "x2"]


def test_labels_are_not_mathematics(trial):
    fit = regress("y ~ d + d2", trial)
    figure = coefplot({"_a": fit, "b": fit}, labels={"d": r"$5 \frac and $6"})
    figure.savefig(io.BytesIO())
    assert [text.get_text().strip() for text in figure.axes[0].get_legend().get_texts()] == ["_a", "b"]


def test_lasso_plots_show_the_fit(trial):
    fit = lasso2("y ~ x1 x2 x3", trial)
    assert fit.plot_path().axes[0].lines[0].get_ydata() == pytest.approx(fit.path().x1.to_numpy())
    with pytest.raises(DDMLError, match="Use cvlasso"):
        fit.plot_cv()
    fit = cvlasso("y ~ x1 x2 x3", trial, seed=1)
    curve, lopt, lse = fit.plot_cv().axes[0].lines
    assert curve.get_ydata() == pytest.approx(fit.criteria().mspe.to_numpy())
    assert (lopt.get_xdata()[0], lse.get_xdata()[0]) == (fit.lopt, fit.lse)


def test_selected_controls_by_equation(trial):
    fit = pdslasso("y ~ d | x1 x2 x3", trial)
    [axis] = fit.plot_selected().axes
    dots = [[rows(axis)[at] for at in line.get_ydata()] for line in axis.lines]
    assert dots == list(fit.selected_by.values())
