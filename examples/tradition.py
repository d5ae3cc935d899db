"""Does an unstable climate weaken tradition? Giuliano and Nunn's 74 countries.

Run: python examples/tradition.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

from ddml_py import datasets, ddml, regress, table

FORMULA = "A198new ~ sd_EE | v104_ee + settlement_ee + polhierarchies_ee + loggdp"
SETUP = {"learners": ["ols", "lassocv", "rf"], "kfolds": 10, "shortstack": True, "seed": 42}


def scatter(data, fit):
    figure, axis = plt.subplots(layout="constrained")
    axis.scatter(data.sd_EE, data.A198new, s=10)
    for row in data.itertuples():
        axis.annotate(row.isocode, (row.sd_EE, row.A198new), (2, 2), textcoords="offset points", fontsize=6)
    axis.axline((0, fit.coef()["_cons"]), slope=fit.coef()["sd_EE"], color="C1")
    axis.set(xlabel="Climatic instability", ylabel="Tradition", ylim=(data.A198new.min() - 0.2, None))
    return figure


def main(folder="."):
    data = datasets.load("gn")
    data.attrs["variable_labels"]["sd_EE"] = "Climatic instability"

    raw = regress("A198new ~ sd_EE", data)
    scatter(data.dropna(subset=["sd_EE", "A198new"]), raw).savefig(Path(folder, "tradition_scatter.png"))

    once = ddml(FORMULA, data, crossfit_seed=12345, **SETUP)
    print(table(once, by_learner=True, keep="sd_EE", title="One split, by learner"))
    once.plot_residuals("isocode").savefig(Path(folder, "tradition_residuals.png"))

    repeated = ddml(FORMULA, data, reps=11, **SETUP)
    repeated.plot_splits().savefig(Path(folder, "tradition_splits.png"))
    repeated.plot_weights().savefig(Path(folder, "tradition_weights.png"))

    fits = {"No controls": raw, "OLS": regress(FORMULA, data), "One split": once, "Eleven splits": repeated}
    results = table(fits, keep="sd_EE")
    print(results)
    results.save(Path(folder, "tradition.docx"))
    return fits


if __name__ == "__main__":
    main(*sys.argv[1:])
