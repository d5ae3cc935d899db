"""The draws of NumPy's `RandomState` that scikit-learn's ensembles make, inside kernels."""

import numpy as np

from ddml_py.arrays import FloatArray
from ddml_py.jit import folded, in_place
from ddml_py.streams.twister import WORDS32, State32, mixed32, next32, seeded32, tempered32, twist32
from ddml_py.trees.intrinsics import int64, plain_loops

BATCH = 16
"""Seeding is a chain of 624 steps, so a forest seeds this many trees side by side."""

_SEED_LIMIT = 2**31 - 1


def empty_states(count: int = 1) -> State32:
    """Room for generators that have yet to be seeded."""
    return np.empty((WORDS32 + 1) * count, np.uint32)


@in_place
def next_seed(state: State32) -> int:
    """`randint(2**31 - 1)`, by which an ensemble seeds a tree, and a tree its order of columns."""
    value = _SEED_LIMIT
    while value == _SEED_LIMIT:
        value = int(next32(state)) & _SEED_LIMIT
    return value


@in_place
def next_uniform(state: State32) -> float:
    """`random_sample()`."""
    bits = 0
    for kept in (27, 26):
        bits = bits << kept | int(next32(state)) >> (32 - kept)
    return bits / 2.0**53


@in_place
def seed_batch(batch: State32, seeder: State32) -> None:
    """Seed and twist the generators of a forest's next `BATCH` trees, whose words are interleaved."""
    for member in range(BATCH):
        batch[member] = next_seed(seeder)
    for i in range(BATCH, WORDS32 * BATCH):
        batch[i] = seeded32(batch[i - BATCH], i // BATCH)
    for i in range(227 * BATCH):
        batch[i] = mixed32(batch[i], batch[i + BATCH], batch[i + 397 * BATCH])
    # The last word is mixed with the new first one.
    for member in range(BATCH):
        batch[WORDS32 * BATCH + member] = batch[member]
    for i in range(227 * BATCH, WORDS32 * BATCH):
        batch[i] = mixed32(batch[i], batch[i + BATCH], batch[i - 227 * BATCH])


@folded
def first_seed(words: State32) -> int:
    """`next_seed` for a generator in a batch, which stays where it is."""
    value, used = _SEED_LIMIT, 0
    while value == _SEED_LIMIT:
        value, used = int(tempered32(words[used])) & _SEED_LIMIT, used + BATCH
    return value


@in_place
def leave_batch(words: State32, state: State32) -> None:
    """Copy a generator from its batch to a state of its own."""
    plain_loops()
    for place in range(WORDS32):
        state[place] = words[place * BATCH]
    state[WORDS32] = 0


@in_place
def count_even_draws(words: State32, state: State32, size: int, draws: int, counts: FloatArray) -> None:
    """Add to `counts` how often each value comes up in `randint(size, size=draws)`.

    A small sample needs only some of the `words` in the batch. A larger one goes on in `state`.
    """
    mask = 0
    while mask < size - 1:
        mask = 2 * mask + 1
    used, step = 0, BATCH
    while draws > 0:
        if used == WORDS32 * step:
            if step == BATCH:
                leave_batch(words, state)
            twist32(state)
            words, used, step = state, 0, 1
        pick = int64(tempered32(words[used])) & mask
        accepted = pick < size
        counts[pick - size * (not accepted)] += accepted
        draws -= accepted
        used += step
