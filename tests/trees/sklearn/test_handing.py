"""Both ways of passing sorted lists to a node's children, against a stable sort."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from ddml_py.trees.intrinsics import offset, pointers
from ddml_py.trees.sklearn import handing
from ddml_py.trees.sklearn.workspace import NEAR


class Space(NamedTuple):
    places: np.ndarray
    near_places: np.ndarray
    turns: np.ndarray


@pytest.mark.parametrize("hand", [handing.one_by_one, handing.hand_lists], ids=["anywhere", "here"])
def test_each_child_gets_its_entries_in_order_and_nothing_else_is_written(hand):
    @numba.njit
    def run(space, source, destination, bounds):
        hand(pointers(space), 2, offset(source, 0), offset(destination, 0), bounds)

    rng = np.random.default_rng(0)
    for size in [*range(2, 20), NEAR - 1, NEAR, NEAR + 1, 500] * 5:
        start = int(rng.integers(400))
        middle, end = start + int(rng.integers(1, size)), start + size
        members = np.arange(start, end)
        space = Space(np.zeros(1000, np.int32), np.zeros(NEAR, np.uint8), np.array([1000, 0], np.int64))
        space.places[members] = rng.permutation(members)
        space.near_places[members % NEAR] = space.places[members] % 256
        source = rng.integers(-(2**63), 2**63 - 1, (2, 1000), np.int64)
        passed, expected = np.full_like(source, -1), np.full_like(source, -1)
        for old, new in zip(source, expected, strict=True):
            order, values = rng.permutation(members), old[members] >> 32 << 32
            old[members] = values | order
            places = space.places[order]
            new[members] = (values | places)[np.argsort(places >= middle, kind="stable")]
        run(space, source, passed, (start, middle, end))
        np.testing.assert_array_equal(passed, expected)
