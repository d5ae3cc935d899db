"""The draws of NumPy's `RandomState` that scikit-learn's ensembles make, inside kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import IntArray
from ddml_py.jit import inlined, subkernel

WORDS = 624
BATCH = 16
"""Seeding is a chain of 624 steps, so a forest seeds this many trees side by side."""

_LAG = 397
_SEED_LIMIT = 2**31 - 1


class Twister(NamedTuple):
    """The 32-bit Mersenne Twister."""

    state: NDArray[np.uint32]
    words: NDArray[np.uint32]
    """The current block of output."""
    used: IntArray
    """One number: how many of `words` are spent."""


def empty_twister() -> Twister:
    """A generator that has yet to be seeded."""
    return Twister(np.empty(WORDS + 1, np.uint32), np.empty(WORDS, np.uint32), np.empty(1, np.int64))


@inlined
def _next_seed_word(word: int, place: int) -> np.uint32:
    return np.uint32(1812433253 * (word ^ (word >> 30)) + place)


@subkernel
def seed(twister: Twister, value: int) -> None:
    """Start as `RandomState(value)` does."""
    twister.state[0] = value
    for place in range(1, WORDS):
        twister.state[place] = _next_seed_word(twister.state[place - 1], place)
    twister.used[0] = WORDS


@subkernel
def seed_batch(states: NDArray[np.uint32]) -> None:
    """Turn the `BATCH` seeds at the head of `states` into as many interleaved states."""
    for place in range(1, WORDS):
        for member in range(BATCH):
            states[place * BATCH + member] = _next_seed_word(states[(place - 1) * BATCH + member], place)


@inlined
def restart(twister: Twister, states: NDArray[np.uint32], member: int) -> None:
    """Start from one of the states of `seed_batch`."""
    for place in range(WORDS):
        twister.state[place] = states[place * BATCH + member]
    twister.used[0] = WORDS


@inlined
def _twisted(word: int, following: int) -> int:
    return ((word & 0x80000000 | following & 0x7FFFFFFF) >> 1) ^ ((following & 1) * 0x9908B0DF)


@subkernel
def refill(twister: Twister) -> None:
    """Make the next block of words."""
    state = twister.state
    for i in range(WORDS - _LAG):
        state[i] = state[i + _LAG] ^ _twisted(state[i], state[i + 1])
    state[WORDS] = state[0]
    for i in range(WORDS - _LAG, WORDS):
        state[i] = state[i + _LAG - WORDS] ^ _twisted(state[i], state[i + 1])
    for i in range(WORDS):
        word = state[i] ^ (state[i] >> 11)
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        twister.words[i] = word ^ (word >> 18)
    twister.used[0] = 0


@subkernel
def next_word(twister: Twister) -> int:
    """The next 32 bits."""
    if twister.used[0] == WORDS:
        refill(twister)
    twister.used[0] += 1
    return int(twister.words[twister.used[0] - 1])


@subkernel
def next_seed(twister: Twister) -> int:
    """`randint(2**31 - 1)`, by which an ensemble seeds a tree, and a tree its order of columns."""
    value = _SEED_LIMIT
    while value == _SEED_LIMIT:
        value = next_word(twister) & _SEED_LIMIT
    return value


@inlined
def next_uniform(twister: Twister) -> float:
    """`random_sample()`."""
    high = next_word(twister) >> 5
    return (high << 26 | next_word(twister) >> 6) / 2.0**53
