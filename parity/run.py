"""Running a case through its recipe, and giving it a class."""

import importlib
import pkgutil
import warnings
from dataclasses import dataclass
from types import ModuleType

from ddml_py import DDMLWarning
from ddml_py.data.datasets import DownloadError
from parity import recipes
from parity.cases import Case
from parity.figures import Figure, worst


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """One of the four classes, or "skipped"."""
    reason: str = ""
    figures: tuple[Figure, ...] = ()


def recipe_for(case: Case) -> ModuleType | None:
    for found in pkgutil.iter_modules(recipes.__path__, "parity.recipes."):
        module = importlib.import_module(found.name)
        if module.handles(case):
            return module
    return None


def run_case(case: Case, **options: str) -> Outcome:
    recipe = recipe_for(case)
    if recipe is None:
        return Outcome("gap", "no recipe")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DDMLWarning)
            checked = tuple(recipe.run(case, **options))
    except DownloadError as error:
        return Outcome("skipped", str(error))
    if unchecked := set(case.expect) - {figure.key for figure in checked}:
        return Outcome("gap", f"not compared: {', '.join(sorted(unchecked))}", checked)
    verdict = worst(checked)
    behind = [figure for figure in checked if figure.verdict == verdict]
    reasons = {
        "exact": "",
        "close": str(max(behind, key=lambda figure: figure.miss / (figure.slack or 1))),
        "departure": " ".join(dict.fromkeys(figure.departure for figure in behind)),
        "gap": "; ".join(map(str, behind[:4])),
    }
    return Outcome(verdict, reasons[verdict], checked)
