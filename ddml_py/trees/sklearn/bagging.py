"""The kernel of scikit-learn's forests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import in_place, kernel_in_place
from ddml_py.streams.twister import State32, seed32
from ddml_py.trees.draws import weighted_pick
from ddml_py.trees.intrinsics import offset, plain_loops, pointers
from ddml_py.trees.options import Limits
from ddml_py.trees.sklearn import draws
from ddml_py.trees.sklearn.following import enlist
from ddml_py.trees.sklearn.grower import grow
from ddml_py.trees.sklearn.splits import Scoring
from ddml_py.trees.sklearn.workspace import TreeMemory, fill_root
from ddml_py.trees.tree import find_leaves


class BaggedForest(NamedTuple):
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
    seeder: State32
    """The forest's generator, which seeds the trees."""
    batch: State32
    state: State32
    """The current tree's generator, once it has left the batch."""
    draws: int
    """The size of a bootstrap sample, or 0 to use `weights` as they are."""
    weighted: bool


@in_place
def _draw_sample(bag: BaggedForest, words: State32, size: int) -> None:
    for i in range(size):
        bag.weights[i] = 0
    if bag.weighted:
        draws.leave_batch(words, bag.state)
        for _ in range(bag.draws):
            bag.weights[weighted_pick(bag.chances, size, draws.next_uniform(bag.state))] += 1
    else:
        draws.count_even_draws(words, bag.state, size, bag.draws, bag.weights)


@kernel_in_place
def add_trees(
    memory: TreeMemory,
    bag: BaggedForest,
    limits: Limits,
    scoring: Scoring,
    replay: IntArray | None,
    seed: int,
    first: int,
    last: int,
) -> bool:
    """Add the predictions of trees `first` to `last - 1` to `bag.totals`. Calls must follow in order.

    False means that a tree needs `replay`, so the forest must start again with it.
    """
    plain_loops()
    size, wanted = len(bag.train), len(bag.predict)
    memory_ = pointers(memory)
    tree, space, _, columns = memory_
    bag_ = pointers(bag)
    if first == 0:
        seed32(bag_.seeder, seed)
    followed = enlist(space.followers, columns, bag_.predict, wanted)
    leaves = space.followers.nodes if followed else bag_.leaves
    for number in range(first, last):
        if number % draws.BATCH == 0:
            draws.seed_batch(bag_.batch, bag_.seeder)
        # The sample and the order of columns both start from the tree's first word.
        words = offset(bag_.batch, number % draws.BATCH)
        if bag_.draws > 0:
            _draw_sample(bag_, words, size)
        members = fill_root(space, columns, bag_.train, bag_.target, bag_.weights, size, columns.presorted)
        if grow(memory_, members, limits, scoring, draws.first_seed(words), followed, replay) == 0:
            return False
        if not followed:
            find_leaves(tree, columns, bag_.predict, wanted, leaves)
        for i in range(wanted):
            bag_.totals[i] += tree.value[leaves[i]]
    return True
