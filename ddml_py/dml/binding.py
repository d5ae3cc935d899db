"""Giving each learner its method and its matrix of controls."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray, fits_float32
from ddml_py.crossfit.calls import BoundCall, Member
from ddml_py.crossfit.equation import Equation
from ddml_py.crossfit.nuisance import is_binary
from ddml_py.crossfit.records import Observed
from ddml_py.dml.plan import Plan
from ddml_py.dml.result import list_key
from ddml_py.errors import FormulaError
from ddml_py.formula.design import Design
from ddml_py.learners.base import Controls, Method
from ddml_py.learners.registry import Setting, is_classifier, needs_classes, resolve
from ddml_py.learners.spec import Call, LearnerSpec
from ddml_py.linear.absorb import absorb
from ddml_py.linear.explained import with_explained
from ddml_py.models.catalogue import MODELS

_FLOAT32_SPREAD = 1e4
"""How many standard deviations from 0 a target may lie before float32 would blur its predictions."""
_FEW_UNITS = 10
"""The mean number of clusters, or else rows, below which strata are small."""


class _Key(NamedTuple):
    """What decides a learner's matrix."""

    listed: str
    instruments: bool
    swept: bool
    automatic: bool
    centred: bool


def setting_of(plan: Plan) -> Setting:
    dialect = plan.dialect
    return Setting(dialect.catalogue, dialect.cxx, plan.engine, plan.weights is not None, dialect.log_loss)


class Binder:
    def __init__(
        self, plan: Plan, design: Design, observed: Observed, raw: dict[str, FloatArray] | None = None
    ) -> None:
        """`raw` has the variables as they were before any effects were absorbed."""
        self.names: dict[Controls, tuple[str, ...]] = {}
        """The columns of each matrix. Those that the fixed effects add have no name."""
        self._plan, self._design, self._observed, self._raw = plan, design, observed, raw or {}
        self._controls: dict[_Key, Controls] = {}
        self._methods: dict[Method, Method] = {}
        self._rooms = {
            name: block.room for name, block in design.blocks.items() if block.values.base is block.room
        }

    def calls(self, equation: Equation) -> tuple[BoundCall, ...]:
        rounds = any(call.pystacked for call in equation.calls) and self._rounds(equation)
        labels = [[equation.learners[at]] for at in range(len(equation.calls))]
        return tuple(
            self._bound(equation, call, list(call.labels) if len(call.members) > 1 else labels[at], rounds)
            for at, call in enumerate(equation.calls)
        )

    def _rounds(self, equation: Equation) -> bool:
        """Whether pystacked's rounding to float32 is harmless, or needed."""
        target = self._observed.columns[equation.variable]
        # These predictions become a tree's target, whose last bits decide its ties.
        feeds_trees = (
            self._plan.engine == "sklearn" and "dh" in MODELS[self._plan.model].roles and equation.role != "y"
        )
        return (feeds_trees or (fits_float32(target[:100]) and fits_float32(target))) and _is_near_zero(
            target
        )

    def _bound(self, equation: Equation, call: Call, labels: list[str], rounds: bool) -> BoundCall:
        setting = replace(setting_of(self._plan), pystacked=call.pystacked)
        if equation.weighted:
            setting = replace(setting, weighted=True)
        members = []
        for label, spec in zip(labels, call.members, strict=True):
            learner = resolve(spec, setting)
            method = self._informed(learner.method, spec)
            as_given = method is not learner.method
            # Equal methods become one object, so that the fits of all equations can run in one batch.
            learner = replace(learner, method=self._methods.setdefault(method, method))
            classes = self._labels(spec, equation)
            members.append(Member(label, learner, self._matrix(spec, equation, as_given), *classes))
        complete = self._complete([member.controls for member in members])
        folds = (call.folds or self._plan.splitting.inner_folds) if _is_validated(equation, call) else 0
        classify = all(map(is_classifier, call.members)) and members[0].labels is None
        return BoundCall(call, tuple(members), complete, folds, call.pystacked and rounds, classify)

    def _informed(self, method: Method, spec: LearnerSpec) -> Method:
        if not (spec.frame or spec.pipeline or hasattr(getattr(method, "method", method), "estimator")):
            return method
        from ddml_py.dml.informing import informed  # It loads scikit-learn.

        return informed(method, spec, self._plan, self._design)

    def _labels(self, spec: LearnerSpec, equation: Equation) -> tuple[FloatArray | None, FloatArray | None]:
        """Taking levels out, or projecting a fit, makes a target that no classifier can learn."""
        raw = self._raw.get(equation.variable)
        if raw is None or not needs_classes(spec) or not is_binary(raw):
            return None, None
        if not is_binary(target := self._observed.columns[equation.variable]):
            return raw, np.broadcast_to(np.nanmean(target - raw), len(raw))
        return raw if equation.projection else None, None

    def _matrix(self, spec: LearnerSpec, equation: Equation, as_given: bool) -> Controls:
        swept = bool(self._observed.effects) and spec.traits.tuned and not (spec.pipeline or as_given)
        centred = (self._observed.offset is not None or self._has_small_strata()) and not as_given
        key = _Key(list_key(spec.x), instruments := equation.instruments, swept, equation.automatic, centred)
        if key not in self._controls:
            block, extra = self._design.blocks[key.listed], self._design.blocks["instruments"]
            values, names = block.values, block.names
            if instruments and (new := [at for at, name in enumerate(extra.names) if name not in names]):
                values = np.asfortranarray(np.hstack([values, extra.values[:, new]]))
                names += tuple(extra.names[at] for at in new)
            if centred:
                values, names = self._within_strata(values, names)
            stalls = False
            if self._observed.effects and not equation.automatic:  # That absorbs them from whatever it fits.
                room = self._rooms.pop(key.listed, None) if values is block.values else None
                values, stalls = with_explained(
                    values, self._observed.effects, self._observed.weights, swept, room
                )
            self._controls[key] = Controls(values, *self._observed.effects[:1])
            if not stalls:
                self._controls[key._replace(swept=not swept)] = self._controls[key]
            self.names[self._controls[key]] = names
        if not self.names[self._controls[key]] and spec.traits.needs_controls:
            raise FormulaError(
                f"The learner {spec.name} has no controls. List them after a bar: y ~ d | x1 + x2."
            )
        return self._controls[key]

    def _has_small_strata(self) -> bool:
        """A stratum's level would then be learnt from a unit's few neighbours, whose noise is no error."""
        if (blocks := self._observed.blocks) is None:
            return False
        units = next((group.count for group in self._design.groups.get("cluster", ())), len(blocks))
        return units < _FEW_UNITS * (blocks.max() + 1)

    def _within_strata(
        self, values: FloatArray, names: tuple[str, ...]
    ) -> tuple[FloatArray, tuple[str, ...]]:
        """Each control less its stratum's mean, if the outcome is. A stratum's own would only add noise."""
        blocks, weights = np.asarray(self._observed.blocks), self._observed.weights
        within = absorb(values, [blocks], weights)
        varying = within.std(axis=0) > 1e-8 * values.std(axis=0)
        if not varying.any():
            return np.zeros((len(values), 1), order="F"), ("",)
        kept = values if self._observed.offset is None else within
        return np.asfortranarray(kept[:, varying]), tuple(compress(names, varying))

    def _complete(self, matrices: list[Controls]) -> BoolArray | None:
        if self._plan.missing != "stata":
            return None
        complete = ~np.any([np.isnan(controls.values).any(axis=1) for controls in matrices], axis=0)
        return None if complete.all() else complete


def _is_validated(equation: Equation, call: Call) -> bool:
    """Whether the call needs an inner cross-validation for its stack."""
    if not equation.by_member:
        return len(call.members) > 1 and not call.voteweights
    standard = equation.stacking.get("st", ())
    # R skips it when the only stack is the average; pystacked never does.
    return "ps" in equation.stacking or bool(
        standard and (call.pystacked or set(standard) - {"avg", "average"})
    )


def _is_near_zero(target: FloatArray) -> bool:
    return bool(np.nanmax(np.abs(target)) <= _FLOAT32_SPREAD * np.nanstd(target))
