"""The kernels of scikit-learn's gradient boosting."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import in_place, kernel_in_place
from ddml_py.streams.twister import State32, seed32
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import choose, int64, offset, plain_loops, pointers
from ddml_py.trees.options import Limits
from ddml_py.trees.sklearn import draws
from ddml_py.trees.sklearn.bin_grower import grow_by_bins
from ddml_py.trees.sklearn.bins import Bins
from ddml_py.trees.sklearn.grower import grow
from ddml_py.trees.sklearn.splits import Scoring
from ddml_py.trees.sklearn.within_groups import Grouping, absorb_groups
from ddml_py.trees.sklearn.workspace import TreeMemory, fill_root
from ddml_py.trees.tree import LEAF, Tree, find_leaves

_FEW_NODES = 64
_FLAT = 1e-150
"""A leaf whose mean curvature is below this takes no step."""


class Booster(NamedTuple):
    """One boosted fit. `rows`, `scores` and `leaves` list the training rows, then the rows to predict."""

    rows: IntArray
    scores: FloatArray
    """The fit so far; log odds when classifying."""
    leaves: NDArray[np.int32]
    target: FloatArray
    weights: FloatArray
    residuals: FloatArray
    stage_weights: FloatArray
    """`weights`, with zeros for the rows left out of the current stage."""
    leaf_sums: FloatArray
    """Pairs by node: the sums of weight and of weighted curvature."""
    root_lists: IntArray
    """Room to keep the first stage's sorted lists for the others, or none."""
    grouping: Grouping
    state: State32
    learning_rate: float
    sampled: int
    """How many rows each stage draws, or 0 for all."""
    classify: bool


@in_place
def _sweep_leaves(tree: Tree, nodes: int, columns: TreeColumns, leaves: NDArray[np.int32]) -> None:
    """Put every row's leaf in `leaves`, with one vectorised pass over a contiguous column for each split."""
    for row in range(columns.rows):
        leaves[row] = 0
    for node in range(nodes):
        if tree.left[node] != LEAF:
            values = offset(columns.values, tree.column[node] * columns.column_step)
            parent, left, threshold = np.int32(node), tree.left[node], tree.value[node]
            for row in range(columns.rows):
                child = np.int32(left + (values[row] > threshold))
                leaves[row] = choose(leaves[row] == parent, child, leaves[row])


@in_place
def _subsample(booster: Booster, size: int) -> None:
    wanted = booster.sampled
    for i in range(size):
        taken = draws.next_uniform(booster.state) * (size - i) < wanted
        booster.stage_weights[i] = booster.weights[i] * taken
        wanted -= taken


@in_place
def _update_residuals(booster: Booster, size: int) -> None:
    target, scores = booster.target, booster.scores
    if not booster.classify:
        for i in range(size):
            booster.residuals[i] = target[i] - scores[i]
        return
    for i in range(size):
        odds_against = np.exp(min(-scores[i], 700.0))
        booster.residuals[i] = (target[i] * odds_against - (1 - target[i])) / (1 + odds_against)


@in_place
def _take_newton_steps(tree: Tree, nodes: int, booster: Booster, size: int) -> None:
    """Divide each leaf's mean residual by its mean curvature of the log loss."""
    plain_loops()
    sums = booster.leaf_sums
    for i in range(2 * nodes):
        sums[i] = 0
    for i in range(size):
        probability = booster.target[i] - booster.residuals[i]
        sums[2 * booster.leaves[i]] += booster.stage_weights[i]
        sums[2 * booster.leaves[i] + 1] += booster.stage_weights[i] * (probability * (1 - probability))
    for node in range(nodes):
        if tree.left[node] == LEAF:
            curvature = sums[2 * node + 1] / sums[2 * node]
            tree.value[node] = tree.value[node] / curvature if abs(curvature) >= _FLAT else 0.0


@in_place
def _start_stage(booster: Booster, size: int) -> int:
    """Set the stage's residuals and weights, and return the seed of its order of columns."""
    if booster.sampled > 0:
        _subsample(booster, size)
    _update_residuals(booster, size)
    if booster.grouping.size > 0:
        absorb_groups(booster.grouping, booster.residuals, size)
    return draws.next_seed(booster.state)


@kernel_in_place
def add_stages(
    memory: TreeMemory,
    booster: Booster,
    limits: Limits,
    replay: IntArray | None,
    seed: int,
    first: int,
    last: int,
) -> None:
    """Add stages `first` to `last - 1` to `booster.scores`. Calls must follow in order."""
    size, followed = len(booster.target), len(booster.rows)
    memory_ = pointers(memory)
    tree, space, _, columns = memory_
    booster_, kept = pointers(booster), len(booster.root_lists)
    if first == 0:
        seed32(booster_.state, seed)
    for stage in range(first, last):
        column_seed = _start_stage(booster_, size)
        sorts = columns.presorted and (stage == 0 or kept == 0)
        members = fill_root(
            space, columns, booster_.rows, booster_.residuals, booster_.stage_weights, size, sorts
        )
        lists = space.sorted_lists, booster_.root_lists
        source, copy = lists if sorts else lists[::-1]
        for i in range(kept):
            copy[i] = source[i]
        if members == 0:
            continue
        nodes = grow(
            memory_,
            members,
            limits,
            Scoring(False, replay is not None, np.inf),
            column_seed,
            int64(0),
            replay,
        )
        if columns.row_step == 1 and nodes <= _FEW_NODES:
            _sweep_leaves(tree, nodes, columns, space.places)
            for i in range(followed):
                booster_.leaves[i] = space.places[booster_.rows[i]]
        else:
            find_leaves(tree, columns, booster_.rows, followed, booster_.leaves)
        if booster_.classify:
            _take_newton_steps(tree, nodes, booster_, size)
        for i in range(followed):
            booster_.scores[i] += booster_.learning_rate * tree.value[booster_.leaves[i]]


@kernel_in_place
def add_binned_stages(
    memory: TreeMemory, booster: Booster, limits: Limits, bins: Bins, seed: int, first: int, last: int
) -> None:
    """`add_stages`, with trees that search by bins."""
    size, followed = len(booster.target), len(booster.rows)
    memory_, booster_, bins_ = pointers(memory), pointers(booster), pointers(bins)
    tree = memory_.tree
    if first == 0:
        seed32(booster_.state, seed)
    for stage in range(first, last):
        column_seed = _start_stage(booster_, size)
        for i in range(size):
            bins_.targets[booster_.rows[i]] = booster_.residuals[i]
        for i in range(size if stage == 0 or booster_.sampled > 0 else 0):
            bins_.weights[booster_.rows[i]] = booster_.stage_weights[i]
        nodes = grow_by_bins(memory_, bins_, limits, column_seed)
        if nodes == 0:
            continue
        if booster_.classify:
            for i in range(size):
                booster_.leaves[i] = bins_.labels[booster_.rows[i]] >> 1
            _take_newton_steps(tree, nodes, booster_, size)
        for i in range(followed):
            booster_.scores[i] += booster_.learning_rate * tree.value[bins_.labels[booster_.rows[i]] >> 1]
