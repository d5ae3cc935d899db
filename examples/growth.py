"""Do poor countries catch up? Barro and Lee's 90 countries, with 60 controls.

Run: python examples/growth.py [FOLDER]
"""

import sys
from pathlib import Path

from ddml_py import coefplot, datasets, pdslasso, regress, rlasso, table

LABELS = {"Outcome": "Growth of GDP per head", "gdpsh465": "Log initial GDP"}


def main(folder="."):
    data = datasets.load("growth").drop(columns="intercept")
    formula = "Outcome ~ gdpsh465 | ."

    # A lasso that only predicts growth has no reason to keep the variable of interest.
    naive = rlasso("Outcome ~ .", data, dialect="r")
    print("The naive lasso keeps:", *naive.selected)

    fits = {
        "OLS": regress(formula, data, vce="ols", dialect="r"),
        "Naive lasso": naive,
        "Partialling out": pdslasso(formula, data, method="post-lasso", dialect="r"),
        "Double selection": pdslasso(formula, data, dialect="r"),
    }
    results = table(fits, keep="gdpsh465", labels=LABELS)
    print(results)

    results.save(Path(folder, "growth.tex"))
    coefplot(fits, labels=LABELS).savefig(Path(folder, "growth_estimates.png"))
    fits["Double selection"].plot_selected().savefig(Path(folder, "growth_selected.png"))
    return fits


if __name__ == "__main__":
    main(*sys.argv[1:])
