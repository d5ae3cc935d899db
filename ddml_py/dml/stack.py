"""One stack fitted on a whole sample: a single fold, whose held-out rows are those to predict."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ddml_py.ahead import compiling_ahead
from ddml_py.arrays import FloatArray
from ddml_py.crossfit.calls import Task
from ddml_py.crossfit.equation import Equation
from ddml_py.crossfit.fits import NuisanceFits, SplitContext
from ddml_py.crossfit.inputs import fold_inputs
from ddml_py.crossfit.nuisance import Nuisance
from ddml_py.crossfit.queue import Execution, FitQueue
from ddml_py.crossfit.records import Observed
from ddml_py.crossfit.replay import Replay
from ddml_py.crossfit.splitting import Folds, Splitter, numbered
from ddml_py.crossfit.stacking import Stacker
from ddml_py.crossfit.trials import trials
from ddml_py.dml.binding import Binder
from ddml_py.dml.plan import Plan
from ddml_py.dml.stack_result import StackResult
from ddml_py.errors import DataError, warn
from ddml_py.formula.block import Block
from ddml_py.formula.design import Design
from ddml_py.formula.recipe import rebuild
from ddml_py.parallel import serial_blas
from ddml_py.streams.stream import Stream


def fit_stack(
    plan: Plan, design: Design, new: pd.DataFrame, stream: Stream, execution: Execution
) -> StackResult:
    """Fit on the design's sample, and predict each row of `new`."""
    [call], outcome, nobs = plan.learners["y"], design.blocks["outcomes"], design.sample.nobs
    if np.ptp(outcome.values[:, 0]) == 0:
        raise DataError(f"{outcome.names[0]} is constant in the sample, so there is nothing to predict.")

    def padded(values: FloatArray, filler: float) -> FloatArray:
        return np.concatenate([values, np.full(len(new), filler)])

    weights = None if design.sample.weights is None else padded(design.sample.weights, 1)
    observed = Observed({outcome.names[0]: padded(outcome.values[:, 0], np.nan)}, weights)
    blocks = {
        name: _with_new_rows(block, new, design)
        for name, block in design.blocks.items()
        if name != "outcomes"
    }
    equation = Equation("y", outcome.names[0], (call,))
    [bound] = Binder(replace(plan, missing="stata"), replace(design, blocks=blocks), observed).calls(equation)
    folds = Folds(padded(np.ones(nobs), 0).astype(np.int64), 2)
    if given := design.groups.get("folds"):
        inner = numbered(given[0].name, given[0].codes)
        folds = replace(folds, inner=(padded(inner.outer.astype(float), -1).astype(np.int64),))
        bound = replace(
            bound, inner_folds=inner.count * bool(bound.inner_folds), call=replace(call, norandom=True)
        )
    groups = design.groups.get("cluster")
    clusters = padded(groups[0].codes.astype(float), -1).astype(np.int64) if groups else None
    splitter = Splitter(plan.dialect.draws, len(folds.outer), 2, 2, inner_clusters=clusters)
    schedule = Replay(stream.seed, splitter, [], stream)
    context = SplitContext(0, folds, schedule, Stacker(observed, plan.dialect))
    nuisance, queue = (
        Nuisance(equation.variable, "y", observed.columns[equation.variable]),
        FitQueue(execution),
    )
    task = Task(nuisance, equation, None, (bound,))
    fits = NuisanceFits(context, task, [fold_inputs(nuisance, weights)])
    with serial_blas, compiling_ahead(trials([task]), execution.n_jobs):
        fits.start(0, 0, queue)
        queue.run()
        shares = fits.blend(0, 0, call.finalest or "nnls1").weights
    for note in queue.remarks.notes.values():
        warn(note)
    validated = None
    if bound.inner_folds and len(new) == design.sample.total:
        validated = np.full((len(new), len(call.members)), np.nan)
        validated[design.sample.rows] = fits.validated(0, 0)
    stacked, members = fits.fitted(0, 0)[nobs:, 0], fits.members(0, 0)[nobs:]
    notes = (*design.sample.notes, *queue.remarks.notes.values())
    return StackResult(
        outcome.names[0], nobs, call.labels, shares, new.index, stacked, members, validated, notes
    )


def _with_new_rows(block: Block, new: pd.DataFrame, design: Design) -> Block:
    added = rebuild(block.recipe, block.names, new, block.programs, unseen_as_base=design.formula.stata)
    return replace(block, values=np.asfortranarray(np.vstack([block.values, added])))
