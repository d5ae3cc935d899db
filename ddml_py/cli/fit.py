"""`ddml fit`."""

import json
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import ddml_py
from ddml_py.cli.words import further_keywords, learners_from, respelled
from ddml_py.errors import DDMLError, DDMLWarning, OptionError, import_extra

_ESTIMATORS = (
    "ddml",
    "did",
    "rdd",
    "balance",
    "regress",
    "rlasso",
    "lasso2",
    "cvlasso",
    "pdslasso",
    "ivlasso",
    "elasticnet",
    "teffects",
    "causal_forest",
)
_EXACT_NAMES = (".dta", ".parquet", ".feather", ".arrow", ".rda", ".rdata", ".rds")
"""A program wrote these headers. In other files, people type them in any letter case."""
_COLUMN_OPTIONS = {"cluster", "fcluster", "weights", "folds", "foldvar", "fe", "time"}
_COLUMN_OPTIONS |= {"partial", "pnotpen", "notpen", "aset", "excluded", "fuzzy", "strata", "propensity"}
_COLUMN_OPTIONS |= {"always", "tcontrols", "talways", "hetprobit", "offset", "exposure"}
# Any keyword reaches the estimator without a line here. A line gives it a type and a place in --help.
_KEYWORDS: dict[str, tuple[type, str]] = {
    "model": (
        str,
        "One of partial, iv, fiv, interactive, late, quantile, selection, bounds, logit, poisson or dose.",
    ),
    "kfolds": (int, "The number of folds in each split."),
    "inner_folds": (int, "The number of folds in a standard stack."),
    "reps": (int, "The number of splits."),
    "seed": (int, "It fixes the folds and the learners, as `set seed` or `set.seed` does."),
    "crossfit_seed": (int, "Seed again once the folds are drawn."),
    "shortstack": (bool, "Stack the cross-fitted predictions."),
    "stdstack": (bool, "Stack within each fold."),
    "poolstack": (bool, "Stack the inner predictions of all folds."),
    "finalest": (str, "How a stack gets its weights."),
    "folds": (str, "Columns that hold the folds."),
    "missing": (str, "What becomes of rows with gaps: drop, fill, keep or stata."),
    "vce": (str, "The standard errors: robust, ols, hc0, hc2, hc3, jackknife or cr2."),
    "cluster": (str, "One or two columns that hold the clusters."),
    "weights": (str, "The column of sampling weights."),
    "effect": (str, "Which effect to estimate: ate, atet, ateu or cvar."),
    "trim": (float, "Where propensity scores are clipped."),
    "aggregate": (str, "How splits are combined: median or mean."),
    "constant": (bool, "Fit a constant in the last stage."),
    "dialect": (str, "Whose conventions hold: stata or r."),
    "engine": (str, "What grows the trees: fast or sklearn."),
    "n_jobs": (int, "The number of threads; by default all cores."),
}
_READING: dict[str, tuple[type, str]] = {
    "separator": (str, "The separator of a text file, if it is ambiguous."),
    "decimal": (str, "The decimal mark of a text file, if it is ambiguous."),
    "encoding": (str, "The encoding of a text file, if it is not UTF-8."),
    "sheet": (str, "The sheet of an Excel file."),
    "element": (str, "The object of an R file."),
    "float32": (bool, "Round a text file's numbers as Stata's import does."),
}


def _with_keywords(command: Callable[..., None]) -> Callable[..., None]:
    for name, (kind, text) in reversed((_KEYWORDS | _READING).items()):
        spellings = list(dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]))
        spellings = [f"--{name}/--no-{name}"] if kind is bool else spellings
        command = click.option(*spellings, name, type=kind, default=None, help=text)(command)
    return command


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("data")
@click.argument("formula")
@click.argument("further", nargs=-1, type=click.UNPROCESSED, metavar="")
@click.option(
    "--estimator", type=click.Choice(_ESTIMATORS), default="ddml", show_default=True, help="The call to make."
)
@click.option(
    "--learners", multiple=True, help="Such as ols,lassocv,rf; or by equation, 'y:rf(max_depth=4) d:logit'."
)
@_with_keywords
@click.option("--json", "as_json", is_flag=True, help="Print coef, se and nobs as JSON.")
@click.option("--save", metavar="FILE", help="Save the fit, for ddml_py.load.")
@click.option("--table", metavar="FILE", help="Write a table: .tex, .docx, .html, .md, .csv or .xlsx.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask cluster.")
def fit(data: str, formula: str, further: tuple[str, ...], estimator: str, **options: Any) -> None:
    """Fit FORMULA, such as "y ~ d | x1 + x2", to the file DATA.

    Every other keyword of the estimator is an option too, as in --fcluster id or --no-robust. The defaults
    are those of the Python call. In a text or Excel file, a name may differ in letter case if that is
    unambiguous.

    \b
    ddml fit data.dta "y ~ d | x*" --learners "ols,rf(max_depth=8)" --kfolds 10 --seed 42
    ddml fit data.csv "y ~ d | x*" --estimator pdslasso --cluster state --json
    ddml fit panel.csv "y ~ d | x | unit + year" --estimator did --table did.tex
    """
    from ddml_py.data.read import PARQUET

    given = {name: value for name, value in options.items() if value is not None}
    reading = {name: given[name] for name in _READING if name in given}
    columnar = not reading and (Path(data).suffix.lower() in PARQUET or Path(data).is_dir())
    frame: Any = data if columnar else ddml_py.read(data, **reading)  # `ddml` may read a large one in parts.
    keywords = {name: given[name] for name in _KEYWORDS if name in given}
    if options["learners"]:
        bare = next((at for at, word in enumerate(further) if word.startswith("--")), len(further))
        keywords["learners"], further = learners_from([*options["learners"], *further[:bare]]), further[bare:]
    keywords |= further_keywords(further, _COLUMN_OPTIONS)
    if not columnar and Path(data).suffix.lower() not in _EXACT_NAMES:
        named = [keywords[name] for name in sorted(_COLUMN_OPTIONS) if isinstance(keywords.get(name), str)]
        frame = frame.rename(columns=respelled(list(frame.columns), [formula, *named]))
    if taken := {"data", "formula"} & set(keywords):
        raise OptionError(f"{taken.pop()} is not an option. Write: ddml fit DATA FORMULA.")
    with _on_cluster(options["scheduler"]), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DDMLWarning)
        found = getattr(ddml_py, estimator)(formula, frame, **keywords)
    fits = found if isinstance(found, list) else [found]
    text = _as_json(fits) if options["as_json"] else "\n\n".join(map(str, fits))
    click.echo(text)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        if message not in text:
            click.echo(f"Warning: {message}", err=True)
    if options["table"]:
        ddml_py.table(fits).save(options["table"])
    if options["save"]:
        if len(fits) > 1:
            raise OptionError("--save takes one fit, but the formula has several outcomes.")
        fits[0].save(options["save"])


def _as_json(fits: list[Any]) -> str:
    def by_term(values: Any) -> dict[str, float | None]:
        return {term: value if math.isfinite(value) else None for term, value in values.items()}

    records = [
        {
            "outcome": fit.estimates.outcome,
            "coef": by_term(fit.coef()),
            "se": by_term(fit.se()),
            "nobs": int(fit.nobs),
        }
        for fit in fits
    ]
    return json.dumps(records[0] if len(records) == 1 else records, indent=2)


@contextmanager
def _on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    import joblib

    try:
        client = import_extra("distributed", "dask").Client(address)
    except (OSError, ValueError) as error:
        raise DDMLError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client, joblib.parallel_config(backend="dask"):
        yield
