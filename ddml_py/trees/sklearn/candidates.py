"""The columns that a node tries, drawn as scikit-learn draws them."""

from typing import Any

import numpy as np

from ddml_py.jit import folded
from ddml_py.learners.scaling import GAP
from ddml_py.trees.columns import TreeColumns
from ddml_py.trees.intrinsics import choose, int64, offset, plain_loops
from ddml_py.trees.sklearn.bin_search import tallies_of
from ddml_py.trees.sklearn.bins import TALLY, Bins
from ddml_py.trees.sklearn.workspace import Workspace, flags_of, sorted_list_of, value_in
from ddml_py.trees.sorting import LOW_HALF, Sorter
from ddml_py.trees.tree import value_at

_INFINITY: Any = np.float32(np.inf)


@folded
def _is_constant_by_bins(
    bins: Bins, columns: TreeColumns, node: Any, column: int, row: int, tallied: bool
) -> bool:
    """`row` is the node's first member. If the node is tallied already, its bin mostly settles the matter."""
    plain_loops()
    code = bins.codes[row * columns.width + column]
    if tallied:
        holds_all = tallies_of(bins, node.index, node.depth)[code + 3] == node.end - node.start
        if not (holds_all and bins.divisible[code // TALLY]):
            return holds_all
    lowest, highest = _INFINITY, -_INFINITY
    while row < columns.rows and highest <= lowest + GAP:
        if bins.labels[row] == 2 * node.index:
            value = value_at(columns, row, column)
            lowest, highest = min(lowest, value), max(highest, value)
        row += 1
    return highest <= lowest + GAP


@folded
def _is_constant(space: Workspace, columns: TreeColumns, node: Any, column: int) -> bool:
    plain_loops()
    bit = space.dummies.bit[column]
    if bit >= 0:
        return space.mixed[bit >> 6] >> (bit & 63) & 1 == 0
    rows = offset(space.rows, (node.depth & 1) * space.capacity)
    lowest = highest = value_at(columns, rows[node.start], column)
    place = node.start + 1
    while place < node.end and highest <= lowest + GAP:
        value = value_at(columns, rows[place], column)
        lowest, highest = min(lowest, value), max(highest, value)
        place += 1
    return highest <= lowest + GAP


@folded
def _mark_constants(space: Workspace, columns: TreeColumns, node: Any, dummies: np.bool_) -> bool:
    """Set the high half of the presorted columns in `shuffled` that have become constant in this node.

    Returns whether the node has any constant column.
    """
    plain_loops()
    start, last, depth, found = node.start, node.end - 1, node.depth, node.constants > 0
    for i in range(node.constants, columns.width):
        column = space.shuffled[i] & LOW_HALF
        sorted_list = sorted_list_of(space, column, depth)
        constant = value_in(sorted_list, last) <= value_in(sorted_list, start) + GAP
        if dummies:
            bit = space.dummies.bit[column]
            constant = choose(bit < 0, constant, space.mixed[max(bit, 0) >> 6] >> (bit & 63) & 1 == 0)
        space.shuffled[i] = choose(constant, column | ~LOW_HALF, column)
        found |= constant
    return found


@folded
def _next_word(word: int) -> int:
    word ^= word << 13 & LOW_HALF
    word ^= word >> 17
    return word ^ word << 5 & LOW_HALF


@folded
def _below(word: int, bound: int) -> int:
    return int64(np.uint32(word & 0x7FFFFFFF) % np.uint32(bound))


@folded
def _draw_varying(space: Workspace, width: int, wanted: int, state: int) -> int:
    """Without constant columns, the draws are a plain shuffle, which need not wait for the tests of them."""
    plain_loops()
    for k in range(wanted):
        state, place = _next_word(state), width - 1 - k
        pick = _below(state, width - k)
        column = space.shuffled[pick]
        space.shuffled[pick] = space.shuffled[place]
        space.shuffled[place] = space.chosen[k] = column
        space.found_at[column] = place
    return state


@folded
def draw_columns(
    space: Workspace,
    columns: TreeColumns,
    node: Any,
    wanted: int,
    state: int,
    sorter: Sorter | None,
    bins: Bins | None,
) -> tuple[int, int]:
    """Draw the columns that a node tries into `space.chosen`. Returns their count and the generator's state.

    Constant columns use up draws too. Those newly found are added to the node's, for its children.
    With neither a `sorter` nor `bins`, the columns are presorted.
    """
    plain_loops()
    for word in range(space.dummies.words):
        flags, mixed = flags_of(space, word, node.depth), 0
        for place in range(node.start, node.end):
            mixed |= flags[place] ^ flags[node.start]
        space.mixed[word] = mixed
    # Where it is cheap, all columns are tested first, so that no draw has a branch that cannot be predicted.
    if sorter is None and bins is None:
        if space.dummies.words > 0:  # Two calls, so that each gets a loop of its own.
            _mark_constants(space, columns, node, np.bool_(True))
        elif not _mark_constants(space, columns, node, np.bool_(False)):
            return wanted, _draw_varying(space, columns.width, wanted, state)
    first = int64(0)
    if bins is not None:
        while bins.labels[first] != 2 * node.index:
            first += 1
    # The columns from `low` to `high` are yet to be drawn, and so are `known` of the known constant ones.
    shuffled, known, low, high = space.shuffled, node.constants, node.constants, columns.width
    undrawn, spared, chosen = columns.width, columns.width - wanted, 0
    word = state
    while undrawn > spared or (chosen == 0) & (low < high):
        word = _next_word(word)
        # scikit-learn stops once only known constants are left. Idle draws keep the loop predictable.
        state = choose(low < high, word, state)
        pick = _below(word, undrawn) - known
        undrawn -= 1
        is_new = pick >= 0
        # A known column's draw moves nothing: it swaps a spare place with itself.
        pick = choose(is_new, low + pick, columns.width)
        column = shuffled[pick]
        if bins is not None:
            tallied = wanted == columns.width and node.index > 0
            constant = is_new and _is_constant_by_bins(bins, columns, node, column, first, tallied)
        elif sorter is not None:
            constant = is_new and _is_constant(space, columns, node, column)
        else:
            constant = column < 0
        place = choose(constant, low, choose(is_new, high - 1, pick))
        shuffled[pick] = shuffled[place]
        shuffled[place] = space.chosen[chosen] = column = column & LOW_HALF
        space.found_at[column] = place
        known, low, high = known - (not is_new), low + constant, high - (is_new > constant)
        chosen = columns.width - high
    node.constants = low
    return chosen, state
