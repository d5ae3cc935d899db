"""The kernel of scikit-learn's forests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import kernel, subkernel
from ddml_py.learners.trees import draws
from ddml_py.learners.trees.columns import Columns
from ddml_py.learners.trees.draws import Twister
from ddml_py.learners.trees.grower import grow
from ddml_py.learners.trees.options import Limits
from ddml_py.learners.trees.pointers import pointers
from ddml_py.learners.trees.sorting import Sorter
from ddml_py.learners.trees.splits import Scoring
from ddml_py.learners.trees.tree import Tree, find_leaves
from ddml_py.learners.trees.workspace import Workspace, fill_root


class Bag(NamedTuple):
    """One forest's rows, and what it has predicted so far."""

    train: IntArray
    target: FloatArray
    weights: FloatArray
    """The training rows' weights in the current tree."""
    chances: FloatArray
    """If `weighted`, the running sum of the training rows' chances of being drawn."""
    predict: IntArray
    leaves: NDArray[np.int32]
    totals: FloatArray
    states: NDArray[np.uint32]
    draws: int
    """The size of a bootstrap sample, or 0 to use `weights` as they are."""
    weighted: bool


@subkernel
def _draw_evenly(bag: Bag, size: int, twister: Twister) -> None:
    mask = 0
    while mask < size - 1:
        mask = 2 * mask + 1
    drawn = 0
    while drawn < bag.draws:
        if twister.used[0] == draws.WORDS:
            draws.refill(twister)
        used = twister.used[0]
        while used < draws.WORDS and drawn < bag.draws:
            pick = twister.words[used] & mask
            accepted = pick < size
            bag.weights[pick - size * (not accepted)] += accepted
            drawn += accepted
            used += 1
        twister.used[0] = used


@subkernel
def _draw_by_weight(bag: Bag, size: int, twister: Twister) -> None:
    for _ in range(bag.draws):
        uniform = draws.next_uniform(twister)
        pick, span = 0, size
        while span > 1:
            half = span >> 1
            pick += half * (bag.chances[pick + half - 1] <= uniform)
            span -= half
        bag.weights[pick] += 1


@kernel
def add_trees(
    tree: Tree,
    space: Workspace,
    sorter: Sorter,
    columns: Columns,
    bag: Bag,
    seeder: Twister,
    twister: Twister,
    limits: Limits,
    scoring: Scoring,
    seed: int,
    first: int,
    last: int,
) -> None:
    """Add the predictions of trees `first` to `last - 1` to `bag.totals`. Calls must follow in order."""
    size, wanted = len(bag.train), len(bag.predict)
    tree_, space_, sorter_, columns_ = pointers(tree), pointers(space), pointers(sorter), pointers(columns)
    bag_, seeder_, twister_ = pointers(bag), pointers(seeder), pointers(twister)
    if first == 0:
        draws.seed(seeder_, seed)
    for number in range(first, last):
        if number % draws.BATCH == 0:
            for member in range(draws.BATCH):
                bag_.states[member] = draws.next_seed(seeder_)
            draws.seed_batch(bag_.states)
        draws.restart(twister_, bag_.states, number % draws.BATCH)
        column_seed = draws.next_seed(twister_)
        if bag_.draws > 0:
            # The sample and the order of columns both start from the tree's seed.
            twister_.used[0] = 0
            for i in range(size):
                bag_.weights[i] = 0
            if bag_.weighted:
                _draw_by_weight(bag_, size, twister_)
            else:
                _draw_evenly(bag_, size, twister_)
        members = fill_root(space_, columns_, bag_.train, bag_.target, bag_.weights, size)
        grow(tree_, space_, sorter_, columns_, members, limits, scoring, column_seed)
        find_leaves(tree_, columns_, bag_.predict, wanted, bag_.leaves)
        for i in range(wanted):
            bag_.totals[i] += tree_.value[bag_.leaves[i]]
