"""The passes over large data: the learners' sums, the stack's weights, and the last stage."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ddml_py.arrays import FloatArray
from ddml_py.crossfit.finalest import fit_blend
from ddml_py.dml.diagnostics import POOR_OVERLAP, weak_cautions
from ddml_py.errors import DataError, warn
from ddml_py.inference.estimates import CONSTANT, Estimates
from ddml_py.inference.hypotheses import wald
from ddml_py.inference.splits import aggregated
from ddml_py.linear.partialling import EXPLAINED
from ddml_py.models.base import Fitted, Model
from ddml_py.models.scores import balancing_weights
from ddml_py.partitioned.checks import refuse_explained
from ddml_py.partitioned.chunks import Chunk, Folding
from ddml_py.partitioned.last_stage import Products
from ddml_py.partitioned.linear import Linear
from ddml_py.partitioned.parts import Parts, added
from ddml_py.partitioned.result import PartitionedResult, SplitFit
from ddml_py.partitioned.setup import Learner, Learners, Setup

_MOST_PASSES = 30
STACK = "shortstack"


def fit_in_parts(setup: Setup) -> PartitionedResult:
    outline, plan = setup.outline, setup.outline.plan
    refuse_explained(setup)
    splits = tuple(_Split(setup, folding).fit() for folding in setup.foldings)
    found = aggregated(
        tuple(each.estimates for each in splits), plan.last_stage.aggregate, plan.dialect.aggregation
    )
    cautions = weak_cautions(outline.names.endogenous, np.array([each.strengths for each in splits]))
    if (clipped := max(each.clipped for each in splits)) > POOR_OVERLAP * found.nobs:
        cautions.append(
            f"There is little or no overlap: {clipped:,} of {found.nobs:,} propensity scores are clipped."
        )
    for caution in cautions:
        warn(caution)
    notes = (*_notes(setup, found.nobs), *cautions, *found.notes)
    return PartitionedResult(
        outline.model.title,
        plan.last_stage.effect,
        outline.names,
        replace(found, notes=notes),
        splits,
        setup.foldings[0].count,
        plan.last_stage.aggregate,
        setup.foldings[0].seed,
        plan.weights,
    )


def _notes(setup: Setup, used: int) -> list[str]:
    folding, total = setup.foldings[0], setup.parts.starts[-1]
    kinds = {label: isinstance(x, Linear) for some in setup.learners.values() for label, x in some.items()}
    exact, sampled = (", ".join(label for label in kinds if kinds[label] == kind) for kind in (True, False))
    key = " and ".join(folding.whole) or "each row's position"
    return [
        "The data was read in parts." + ("" if folding.given else f" Folds come from a hash of {key}."),
        *[f"Fitted to all rows, from summed cross-products: {exact}."] * bool(exact),
        *[f"Trained on a random sample of {len(setup.sample):,} rows: {sampled}."] * bool(sampled),
        *[f"Rows with a missing value or a weight of 0 are dropped: {total - used:,}."] * (used < total),
    ]


@dataclass(frozen=True)
class _Split:
    setup: Setup
    folding: Folding

    def fit(self) -> SplitFit:
        setup = self.setup
        learners = self._linear(self._linear(self._sampled(), warming=True))
        work = partial(_stacking_sums, learners, self.folding.count)
        sums = setup.summed(work, _merged_triangles, self.folding, "Stacking")
        blends, figures = {}, {}
        for key, some in learners.items():
            blends[key], figures[key] = self._blend(key, list(some), sums[key])
        work = partial(
            _last_sums, setup.outline.model, learners, blends, sums["arms"], self._scales(learners, blends)
        )
        last = setup.summed(work, added, self.folding, "Estimating")
        estimates, strengths = self._estimates(last["products"])
        return SplitFit(estimates, figures, strengths, int(last["clipped"]))

    def _scales(self, learners: Learners, blends: dict[str, FloatArray]) -> FloatArray | None:
        """By arm, what gives its inverse-probability weights the total of the rows that they stand for."""
        model = self.setup.outline.model
        if not self.setup.outline.plan.options.get("normalize"):
            return None
        work = partial(_balancing_sums, model, {key: learners[key] for key in model.names.assigned}, blends)
        own, balancing = self.setup.summed(work, added, self.folding, "Normalising")["arms"]
        return {"atet": own[1], "ateu": own[0]}.get(model.last_stage.effect, own.sum()) / balancing

    def _sampled(self) -> Learners:
        setup, folding = self.setup, self.folding
        if all(isinstance(each, Linear) for some in setup.learners.values() for each in some.values()):
            return setup.learners
        sample = setup.reader.chunk(setup.sample, setup.sample.index.to_numpy(), folding)
        return {
            key: {
                label: each
                if isinstance(each, Linear)
                else each.trained(sample, folding.count, folding.seed, label)
                for label, each in some.items()
            }
            for key, some in setup.learners.items()
        }

    def _linear(self, learners: Learners, warming: bool = False) -> Learners:
        """`warming` gives the logits a start from the sample, which saves most of their passes."""
        found = {key: dict(some) for key, some in learners.items()}
        setup = replace(self.setup, parts=Parts(self.setup.sample)) if warming else self.setup
        waiting = {
            (key, label): each if each.coefficients is None else replace(each, warm=np.inf)
            for key, some in learners.items()
            for label, each in some.items()
            if isinstance(each, Linear) and (each.logistic or not warming)
        }
        for _ in range(_MOST_PASSES):
            if not waiting:
                return found
            asked = {each.sums_key: each for each in waiting.values()}
            sums = setup.summed(
                partial(_linear_sums, asked, self.folding.count), added, self.folding, "Learning"
            )
            for (key, label), each in list(waiting.items()):
                if (solved := each.solved(sums.get(each.sums_key, {}), self.folding)) is None:
                    if warming:
                        return learners
                    way = "Make folds by row with fcluster=False" if self.folding.whole else "Lower kfolds"
                    raise DataError(f"Too few folds have rows to learn {key} from. {way}.")
                found[key][label] = waiting[key, label] = solved
                if solved.settled:
                    del waiting[key, label]
        if waiting and not warming:
            raise DataError(
                f"The logit of {next(iter(waiting))[0]} does not converge: the controls may predict it fully."
            )
        return learners if waiting else found

    def _blend(
        self, key: str, labels: list[str], triangle: FloatArray
    ) -> tuple[FloatArray, dict[str, tuple[float, float]]]:
        """The learners' weights, and each one's R² and weight."""
        plan, fits, target = self.setup.outline.plan, triangle[:, 1:-1], triangle[:, -1]
        name = plan.stacking.get("ss", ("singlebest",))[0]
        weights = fit_blend(name, fits, target, None, plan.dialect).weights if labels[1:] else np.ones(1)
        errors = np.column_stack([fits, fits @ weights]) - target[:, None]
        left = (errors**2).sum(axis=0) / max(target[1:] @ target[1:], np.finfo(float).tiny)
        if (
            key in self.setup.outline.names.treatments + self.setup.outline.names.instruments
            and left.min() < EXPLAINED
        ):
            raise DataError(
                f"The controls explain {key} fully, so no variation is left to identify the effect."
            )
        figures = zip((1 - left).tolist(), [*weights.tolist(), np.nan], strict=True)
        return weights, dict(zip([*labels, *[STACK] * bool(labels[1:])], figures, strict=False))

    def _estimates(self, sums: Products) -> tuple[Estimates, tuple[float, ...]]:
        model = self.setup.outline.model
        names, stage, count = model.names, model.last_stage, len(model.names.treatments)
        width = int(np.sqrt(2 * len(sums.total)))
        constant = [width - 1] * (stage.constant and model.absorbs)
        regressors = list(range(1, count + 1))
        instruments = list(range(count + 1, width - 1)) or regressors
        variance = model.variance(() if sums.clusters is None else (np.arange(len(sums.clusters)),), ())
        solve = partial(
            sums.solved,
            instruments=instruments + constant,
            variance=variance,
            linear=model.absorbs,
            weighted=bool(self.setup.outline.plan.weights),
        )
        coef, errors = solve(0, regressors + constant)
        strengths, excluded = [], len(names.instruments)
        for column in regressors[: len(names.endogenous)]:
            slopes, spread = solve(column, instruments + constant)
            strengths.append(wald(slopes[:excluded], spread.vcov[:excluded, :excluded]) / excluded)
        counts = dict(zip(stage.cluster, variance.cluster_counts, strict=True))
        return Estimates(
            names.outcome,
            (*names.treatments, CONSTANT)[: len(coef)],
            coef,
            errors.vcov,
            sums.rows,
            variance.kind,
            min(counts.values()) - 1 if variance.kind in ("jackknife", "cr2") else None,
            counts,
            method="DDML",
            labels=self.setup.labels,
            inverse_dof=errors.inverse_dof,
        ), tuple(strengths)


def _linear_sums(asked: dict[Any, Linear], folds: int, chunk: Chunk) -> dict[Any, Any]:
    return {key: learner.sums(chunk, folds) for key, learner in asked.items()}


def _predictions(learner: Learner, chunk: Chunk) -> FloatArray:
    return np.concatenate(
        [learner.predict(chunk.terms[rows], fold) for fold, rows in chunk.spans(chunk.folds)]
    )


def _stacking_sums(learners: Learners, folds: int, chunk: Chunk) -> dict[Any, FloatArray]:
    """For each target, a triangle with the products of the constant, the predictions and the target."""
    found: dict[Any, FloatArray] = {"arms": np.zeros((2, folds))}
    for key, some in learners.items():
        target = next(iter(some.values())).target
        columns = [np.ones(len(chunk)), *(_predictions(each, chunk) for each in some.values())]
        weighted = np.array([*columns, chunk.columns[target.variable]]) * np.sqrt(target.weights(chunk))
        found[key] = np.asarray(np.linalg.qr(weighted.T, "r"))
        if target.by:
            arm = chunk.columns[target.by]
            found["arms"] = np.array(
                [np.bincount(chunk.folds, chunk.counts * (arm == d), folds) for d in (0, 1)]
            )
    return found


def _merged_triangles(first: dict[Any, FloatArray], second: dict[Any, FloatArray]) -> dict[Any, FloatArray]:
    if not (first and second):
        return first or second
    return {
        key: first[key] + value
        if key == "arms"
        else np.asarray(np.linalg.qr(np.vstack([first[key], value]), "r"))
        for key, value in second.items()
    }


def _fitted(learners: Learners, blends: dict[str, FloatArray], chunk: Chunk) -> Fitted:
    predictions, targets = {}, {}
    for key, some in learners.items():
        used = [(each, share) for each, share in zip(some.values(), blends[key], strict=True) if share]
        predictions[key] = sum(
            (share * _predictions(each, chunk) for each, share in used), np.zeros(len(chunk))
        )
        targets[key] = chunk.columns[next(iter(some.values())).target.variable]
    return Fitted(chunk.columns, predictions, chunk.folds, chunk.weights, slice(None), targets)


def _balancing_sums(
    model: Model, learners: Learners, blends: dict[str, FloatArray], chunk: Chunk
) -> dict[str, FloatArray]:
    [propensity] = model.propensities(_fitted(learners, blends, chunk))
    arm, balancing = propensity.arm.astype(np.int64), balancing_weights([propensity], model.last_stage.effect)
    return {"arms": np.array([np.bincount(arm, chunk.counts * each, 2) for each in (1, balancing)])}


def _last_sums(
    model: Model,
    learners: Learners,
    blends: dict[str, FloatArray],
    arms: FloatArray,
    scales: FloatArray | None,
    chunk: Chunk,
) -> dict[str, Any]:
    fitted = replace(_fitted(learners, blends, chunk), arm_weights=arms)
    if scales is not None:
        fitted = replace(fitted, scales=scales[chunk.columns[model.names.assigned[0]].astype(np.int64)])
    [parts] = model.regressions(fitted)
    clipped = sum(each.clipped[end] for each in model.propensities(fitted) for end in each.harmful)
    return {"products": Products.of(parts, chunk.counts, chunk.clusters), "clipped": clipped}
