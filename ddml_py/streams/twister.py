"""The two Mersenne Twisters as kernels. A state array holds the words, then the position of the next."""

import numpy as np
from numpy.typing import NDArray

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.jit import inlined, kernel, subkernel

State32 = NDArray[np.uint32]
State64 = NDArray[np.uint64]
WORDS32 = 624
WORDS64 = 312

u32 = np.uint32
u64 = np.uint64


@kernel
def seed64(state: State64, seed: int) -> None:
    """Start MT19937-64, as Stata's `set seed` and C++'s `mt19937_64` do."""
    word = u64(seed)
    for i in range(WORDS64):
        state[i] = word
        word = u64(6364136223846793005) * (word ^ (word >> u64(62))) + u64(i + 1)
    state[WORDS64] = WORDS64


@inlined
def _mixed64(word: np.uint64, following: np.uint64, far: np.uint64) -> np.uint64:
    joined = (word & u64(0xFFFFFFFF80000000)) | (following & u64(0x7FFFFFFF))
    return far ^ (joined >> u64(1)) ^ ((u64(0) - (joined & u64(1))) & u64(0xB5026F5AA96619E9))


@subkernel
def _twist64(state: State64) -> None:
    for i in range(156):
        state[i] = _mixed64(state[i], state[i + 1], state[i + 156])
    for i in range(155):
        state[i + 156] = _mixed64(state[i + 156], state[i + 157], state[i])
    state[311] = _mixed64(state[311], state[0], state[155])
    state[WORDS64] = 0


@inlined
def _tempered64(word: np.uint64) -> np.uint64:
    word ^= (word >> u64(29)) & u64(0x5555555555555555)
    word ^= (word << u64(17)) & u64(0x71D67FFFEDA60000)
    word ^= (word << u64(37)) & u64(0xFFF7EEE000000000)
    return word ^ (word >> u64(43))


@inlined
def next64(state: State64) -> np.uint64:
    if state[WORDS64] == u64(WORDS64):
        _twist64(state)
    word = state[state[WORDS64]]
    state[WORDS64] += u64(1)
    return _tempered64(word)


@inlined
def unit64(word: np.uint64) -> float:
    """The midpoint of the interval that the top 52 bits name, so never 0 or 1."""
    return float(np.int64((word >> u64(11)) | u64(1))) * 2.0**-53


@kernel
def stata_uniforms(state: State64, skipped: int, out: FloatArray) -> None:
    """Pass over `skipped` draws without computing them, then fill `out`."""
    position, done = int(np.int64(state[WORDS64])) + skipped, 0
    while True:
        # All the words at hand in one loop, which is vectorised.
        count = max(min(WORDS64 - position, out.size - done), 0)
        for i in range(count):
            out[u64(done + i)] = unit64(_tempered64(state[u64(position + i)]))
        position, done = position + count, done + count
        if done == out.size and position <= WORDS64:
            break
        _twist64(state)
        position -= WORDS64
    state[WORDS64] = position


@inlined
def seeded32(previous: np.uint32, place: int) -> np.uint32:
    return u32(u32(1812433253) * (previous ^ (previous >> u32(30))) + u32(place))


@subkernel
def seed32(state: State32, seed: int) -> None:
    """Start MT19937, as NumPy's `RandomState(seed)` does."""
    word = u32(seed)
    for i in range(WORDS32):
        state[i] = word
        word = seeded32(word, i + 1)
    state[WORDS32] = WORDS32


@inlined
def mixed32(word: np.uint32, following: np.uint32, far: np.uint32) -> np.uint32:
    joined = u32((word & u32(0x80000000)) | (following & u32(0x7FFFFFFF)))
    return u32(far ^ (joined >> u32(1)) ^ ((joined & u32(1)) * u32(0x9908B0DF)))


@inlined
def tempered32(word: np.uint32) -> np.uint32:
    word = u32(word ^ (word >> u32(11)))
    word = u32(word ^ ((word << u32(7)) & u32(0x9D2C5680)))
    word = u32(word ^ ((word << u32(15)) & u32(0xEFC60000)))
    return u32(word ^ (word >> u32(18)))


@subkernel
def twist32(state: State32) -> None:
    for i in range(227):
        state[i] = mixed32(state[i], state[i + 1], state[i + 397])
    for i in range(396):
        state[i + 227] = mixed32(state[i + 227], state[i + 228], state[i])
    state[623] = mixed32(state[623], state[0], state[396])
    state[WORDS32] = 0


@inlined
def next32(state: State32) -> np.uint32:
    if state[WORDS32] == WORDS32:
        twist32(state)
    word = state[state[WORDS32]]
    state[WORDS32] += u32(1)
    return tempered32(word)


@kernel
def r_uniforms(state: State32, skipped: int, out: FloatArray) -> None:
    """Pass over `skipped` draws, then fill `out`. R never returns 0."""
    for i in range(-skipped, out.size):
        word = next32(state)
        if i >= 0:
            out[i] = word * 2.3283064365386963e-10 if word else 0.5 * 2.328306437080797e-10


@kernel
def r_sample(state: State32, pool: IntArray, out: IntArray) -> None:
    """Fill `out` from `pool` without replacement, by the rejection sampling of R since 3.6."""
    bits, done = 0, 0
    while (1 << bits) < pool.size:
        bits += 1
    while done < out.size:
        if bits and (1 << (bits - 1)) >= pool.size - done:
            bits -= 1
        index = np.int64(next32(state)) >> 16
        for _ in range(bits >> 4):
            index = (index << 16) + (np.int64(next32(state)) >> 16)
        # A rejected draw is written over, since a branch on it would often be mispredicted.
        out[done] = index = index & ((1 << bits) - 1)
        done += int(index < pool.size - done)
    for i in range(out.size):
        index = out[i]
        out[i], pool[index] = pool[index], pool[pool.size - 1 - i]
