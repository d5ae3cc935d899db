"""Refusing what the data cannot identify: before any learner runs, wherever that can be told."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.linalg import lapack

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.crossfit.equation import Equation
from ddml_py.crossfit.records import Observed
from ddml_py.dml.determined import SUSPECT, fixed_error, fixing_controls, is_linear_residual
from ddml_py.dml.result import FirstStage, Outline, list_key
from ddml_py.dml.specs import chosen_predictions, default_spec
from ddml_py.errors import DataError
from ddml_py.formula.design import Design
from ddml_py.learners.registry import needs_classes
from ddml_py.learners.spec import LearnerSpec
from ddml_py.linear.absorb import Absorber, absorb
from ddml_py.linear.least_squares import least_squares
from ddml_py.linear.partialling import EXPLAINED

_SPARE_ROWS = 30
_MOST_COLUMNS, _NARROW = 2_000, 100
_MUCH = 0.01
_FEW_VALUES = 2**18
_PENALISED = ("lassoic", "rlasso", "glmnet")


def raw_columns(design: Design, others: Iterable[str] = ()) -> dict[str, FloatArray]:
    """The outcome, treatments, instruments and the lists in `others`, each in memory of its own."""
    blocks = [
        design.blocks[role] for role in ("outcomes", "endogenous", "treatments", "instruments", *others)
    ]
    return {
        name: np.array(column)
        for block in blocks
        for name, column in zip(block.names, block.values.T, strict=True)
    }


def check_variables(outline: Outline, columns: dict[str, FloatArray], observed: Observed) -> None:
    for name, values in columns.items():
        present = values[~np.isnan(values)] if np.isnan(values.sum()) else values
        if not present.size or present.min() == present.max():
            state = "constant in the sample" if present.size else "missing in every row"
            raise DataError(f"{name} is {state}, so no effect can be estimated.")
        if observed.effects and observed.columns[name].var() <= EXPLAINED * values.var():
            raise DataError(f"The fixed effects ({', '.join(outline.effects)}) explain {name} fully.")


def check_not_explained(names: tuple[str, ...], role: str, values: FloatArray, observed: Observed) -> None:
    """Refuse a variable that the controls, or they and the variables before it, fit exactly."""
    targets = np.column_stack([observed.columns[name] for name in names])
    width = values.shape[1] + len(names)
    # An exact fit holds in any rows, so a few clear most data without a pass over all of it.
    few = np.linspace(0, len(values) - 1, min(len(values), width + _SPARE_ROWS)).astype(np.int64)
    if width > _MOST_COLUMNS:
        return
    some = _absorbed_at(values, observed, few), targets[few]
    if _plainly_free(*some) or _fits_anything(some[0]) or _first_explained(*some, suspicious=True) is None:
        return
    values = absorb(values, observed.effects, observed.weights)
    if (found := _first_explained(values, targets, suspicious=False)) is not None:
        position, alone = found
        others = "" if alone else f" and {', '.join(names[:position])}"
        raise DataError(
            f"The controls{others} explain the {role} {names[position]} fully, so no variation is left to "
            "identify the effect. Look for a copy or a transformation of it among them."
        )


def check_not_determined(
    first: FirstStage, equations: Sequence[Equation], raw: dict[str, FloatArray], design: Design
) -> None:
    """Refuse a treatment or instrument of which the learners leave little but their own errors."""
    names, observed, size = first.outline.names, first.observed, len(first.rows)
    for equation in equations:
        name, specs = equation.variable, [spec for call in equation.calls for spec in call.members]
        caused = name in names.treatments + names.instruments
        if not caused or equation.instruments or equation.by or all(map(_is_additive, specs)):
            continue
        values = observed.columns[name]
        residuals = values - chosen_predictions(first, default_spec(first), 0)[equation.key()][:size]
        if (left := np.nanmean(residuals**2) / np.nanvar(values)) > SUSPECT:
            continue
        for block in (design.blocks[key] for key in dict.fromkeys(list_key(spec.x) for spec in specs)):
            if not (fixing := fixing_controls(raw[name], residuals, first.splits[0].folds, block)):
                continue
            if not is_linear_residual(
                values, residuals, absorb(block.values, observed.effects, observed.weights)
            ):
                raise fixed_error(name, fixing, float(left))


def _is_additive(spec: LearnerSpec) -> bool:
    traits = spec.traits
    return (traits.linear or traits.tuned or spec.name in _PENALISED) and not (
        spec.pipeline or needs_classes(spec)
    )


def _absorbed_at(values: FloatArray, observed: Observed, rows: IntArray) -> FloatArray:
    """Some rows of the controls less their fixed effects, without a copy of all the others."""
    if not observed.effects or not values.size:
        return values[rows]
    absorber = Absorber(observed.effects, observed.weights)
    step = min(absorber.columns_at_once, max(values.shape[1] // 4, _FEW_VALUES // len(values), 1))
    return np.hstack([absorber(values[:, at : at + step])[rows] for at in range(0, values.shape[1], step)])


def _plainly_free(values: FloatArray, targets: FloatArray) -> bool:
    """Whether one QR leaves much of each target. Collinear controls only make it leave less."""
    count = targets.shape[1]
    if 1 + values.shape[1] + count > min(len(values), _NARROW):
        return False
    columns = np.hstack([np.ones((len(values), 1)), values - values[0], targets - targets[0]])
    if not np.isfinite(columns).all():
        return False
    left = lapack.dgeqrf(columns)[0].diagonal()[-count:]
    return bool((np.abs(left) > _MUCH * np.abs(columns[:, -count:]).max(axis=0)).all())


def _fits_anything(values: FloatArray) -> bool:
    """Whether the first controls already span all rows, so that an exact fit says nothing."""
    rows, width = values.shape
    if width < rows or not np.isfinite(values).all():
        return False
    return np.count_nonzero(least_squares(values[:, : rows - 1], values[:, -1]).kept) == rows - 1


def _first_explained(values: FloatArray, targets: FloatArray, suspicious: bool) -> tuple[int, bool] | None:
    """The position of the first such target, and whether the controls alone explain it."""
    complete = ~np.isnan(targets).any(axis=1) & ~np.isnan(values).any(axis=1)
    if not complete.all():
        values, targets = values[complete], targets[complete]
    if len(values) < 2 or (not suspicious and len(values) <= 3):
        return (0, True) if suspicious else None
    solution = least_squares(values, targets)
    if len(values) - np.count_nonzero(solution.kept) - targets.shape[1] < 3:
        return (0, True) if suspicious and not complete.all() else None
    floors = EXPLAINED * len(targets) * targets.var(axis=0)
    alone = (solution.residuals**2).sum(axis=0) <= floors
    jointly = np.diag(np.linalg.qr(solution.residuals, "r")) ** 2 <= floors
    explained = np.flatnonzero(alone | jointly | (floors == 0))
    return (int(explained[0]), bool(alone[explained[0]])) if explained.size else None
