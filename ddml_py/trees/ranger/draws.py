"""The draws that ranger makes through the C++ library, from the 64-bit Mersenne Twister."""

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import IntArray
from ddml_py.jit import folded, kernel_in_place
from ddml_py.streams.twister import WORDS64, State64, next64
from ddml_py.trees.intrinsics import int64, offset, plain_loops

u64 = np.uint64
_BELOW_ONE = float(np.nextafter(1.0, 0.0))


@folded
def next_share(state: State64) -> float:
    """A uniform draw from [0, 1)."""
    return min(np.float64(next64(state)) * 2.0**-64, _BELOW_ONE)


@folded
def pass_over(state: State64, count: int) -> None:
    """Use up `count` words without computing them."""
    position = int64(state[WORDS64]) + count
    while position > WORDS64:
        state[WORDS64] = WORDS64
        next64(state)  # It renews the words.
        position -= WORDS64
    state[WORDS64] = position


@kernel_in_place
def draw_below(
    state: State64, bound: int, libcxx: bool | np.bool_, out: NDArray[np.int32], count: int
) -> None:
    """Put `count` draws of `uniform_int_distribution(0, bound - 1)` in `out`."""
    size, half = u64(bound), u64(32)
    mask = 0
    while mask < bound - 1:
        mask = 2 * mask + 1
    filled = 0
    while filled < count:
        if libcxx:
            pick = int64(next64(state) & u64(mask)) if mask else 0
            accepted = pick < bound
        else:
            word = next64(state)
            pick = int64(((word >> half) * size + ((word & u64(0xFFFFFFFF)) * size >> half)) >> half)
            accepted = word * size >= size or word * size >= (u64(0) - size) % size
        out[filled] = pick
        filled += accepted


@folded
def draw_candidates(
    state: State64,
    width: int,
    known: int,
    libcxx: bool | np.bool_,
    pool: IntArray,
    chosen: NDArray[np.int32],
    count: int,
) -> None:
    """Put `count` different columns in `chosen`. `pool` holds 0, 1, 2, ... before and after.

    Under a tenth of the `known` columns are drawn by rejection.
    """
    plain_loops()
    if count < known // 10:
        filled = 0
        while filled < count:
            draw_below(state, width, libcxx, offset(chosen, filled), int64(1))
            is_new = pool[chosen[filled]] >= 0
            pool[chosen[filled]] = -1
            filled += is_new
    else:
        for i in range(count):
            other = min(int(i + next_share(state) * (width - i)), width - 1)
            chosen[i] = pool[other]
            pool[other] = pool[i]
    for i in range(count):
        pool[i], pool[chosen[i]] = i, chosen[i]
