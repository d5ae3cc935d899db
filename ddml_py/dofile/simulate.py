"""`simulate`: a command many times over, with its results as the new data."""

from collections.abc import Callable

import numpy as np

from ddml_py.dofile.dataset import Dataset
from ddml_py.dofile.errors import MAX_PASSES, DoFileError, Unsupported, check_limit
from ddml_py.dofile.expressions import evaluate
from ddml_py.dofile.session import Session
from ddml_py.dofile.syntax import read_options
from ddml_py.dofile.values import single
from ddml_py.dofile.words import bound_words, integer, partition, split


def simulate(session: Session, head: str, run_once: Callable[[], None]) -> None:
    listed, _, option_text = partition(head, ",")
    options = read_options(option_text, "Reps() seed() NODOTS dots(?) NOLegend", "simulate")
    reps = integer(options.get("reps", ""))
    check_limit(reps, MAX_PASSES, "replications")
    if "seed" in options:
        session.set_seed(integer(options["seed"]))
    items = bound_words("=".join(split(listed, "=")))
    rows = []
    for _ in range(min(reps, 1) if session.rehearsal else reps):
        run_once()
        rows.append(_results(session, items))
    if not rows or not rows[0]:
        raise DoFileError("simulate needs reps() of 1 or more, and results to collect.")
    session.loaded = data = Dataset.of({}, reps)
    for name in rows[0]:
        data.add(name, np.array([row.get(name, np.nan) for row in rows]), "float")


def _results(session: Session, items: list[str]) -> dict[str, float]:
    session.need_data()
    returned = {name: value for name, value in session.returned.items() if isinstance(value, float)}
    if not items and returned:
        return returned
    results: dict[str, float] = {}
    for item in items or ["_b"]:
        name, equals, expression = partition(item, "=")
        if item in ("_b", "_se"):
            posted = session.last_estimates()
            values = posted.coefficients if item == "_b" else posted.errors
            results |= {
                f"{item}_{term.lstrip('_')}": float(x) for term, x in zip(posted.terms, values, strict=True)
            }
        elif equals:
            results[name] = single(evaluate(session, expression))
        else:
            raise Unsupported("simulate collects name=expression, _b and _se here.")
    return results
