"""Both ways of reordering a split node's rows, and the rows next to the cut, against the obvious ones."""

import numba
import numpy as np
import pytest

from ddml_py.trees.intrinsics import offset, pointers
from ddml_py.trees.ranger import parting
from ddml_py.trees.ranger.slots import TABLE_LEVELS, fill_slots, places_around
from ddml_py.trees.ranger.splits import AHEAD, SlotSplit, empty_search

SIZES = [*range(2, 36), 63, 64, 65, 128, 500]


def swapped(rows, goes_left):
    rows, place, end = list(rows), 0, len(rows)
    while place < end:
        if goes_left[rows[place]]:
            place += 1
        else:
            end -= 1
            rows[place], rows[end] = rows[end], rows[place]
    return rows


@pytest.mark.parametrize("part", [parting.one_by_one, parting.part_rows], ids=["anywhere", "here"])
def test_rows_are_swapped_as_ranger_does_and_the_next_node_is_left_alone(part):
    @numba.njit
    def run(search, split, rows, size):
        part(pointers(search), split, offset(rows, 0), size)

    rng = np.random.default_rng(0)
    for size in SIZES * 8:
        search, count = empty_search(size), int(rng.integers(1, size))
        search.slots[:] = rng.integers(-5, size, len(search.slots))
        search.slots[:size] = rng.permutation(size)
        expected = swapped(range(size), search.slots < count)
        rows = np.arange(size + AHEAD, dtype=np.int32)
        run(search, SlotSplit(0, 0, count - 1, count), rows, size)
        assert rows.tolist() == [*expected, *range(size, size + AHEAD)]


def test_slots_follow_the_ranks_and_name_the_rows_next_to_a_cut():
    @numba.njit
    def run(search, size, levels, place, count):
        _, _, words, table, _, _ = pointers(search)
        slots = offset(search.slots, 0)
        used = fill_slots(offset(search.ranks, 0), size, levels, words, table, slots)
        return used, places_around(slots, size, slots[place], count)

    rng, search = np.random.default_rng(1), empty_search(max(SIZES))
    for size in SIZES:
        for levels in (2, size, size + 1, 5 * size, TABLE_LEVELS, TABLE_LEVELS + 1, 10**7):
            search.ranks[:size] = ranks = rng.permutation([0, levels - 1, *rng.integers(0, levels, size - 2)])
            place = rng.choice(np.flatnonzero(ranks < levels - 1))
            used, (below, above) = run(search, size, levels, place, np.sum(ranks <= ranks[place]))
            slots = search.slots[:size]
            assert 0 <= slots.min() <= slots.max() < used <= size
            np.testing.assert_array_equal(slots[:, None] < slots, ranks[:, None] < ranks)
            assert (ranks[below], ranks[above]) == (ranks[place], ranks[ranks > ranks[place]].min())
