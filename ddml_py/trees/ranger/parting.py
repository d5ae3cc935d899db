"""Reorders a split node's rows as ranger does, sixteen at a time where AVX-512 allows.

ranger swaps each row that goes right with the last one not yet seen. So the places on the left that such
rows leave are filled with the last rows that go left, backwards. On the right, a row that belongs there
moves one place down, and the places in between take the first rows that go right, backwards.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ddml_py.jit import folded
from ddml_py.trees.intrinsics import (
    VECTOR,
    choose,
    compared,
    count_bits,
    int64,
    intrinsic,
    offset,
    plain_loops,
)
from ddml_py.trees.ranger.slots import Int32Array
from ddml_py.trees.ranger.splits import Search, SlotSplit
from ddml_py.trees.sorting import LOW_HALF
from ddml_py.trees.x86 import HAS_AVX512, x86
from ddml_py.vectors import loaded, store

_WORD = ir.IntType(32)
_WORDS, _TRUTHS = ir.VectorType(_WORD, VECTOR), ir.VectorType(ir.IntType(1), VECTOR)


@intrinsic
def _above(typing_context: Any, slots: Any, cut: Any) -> Any:
    """The bits of those of sixteen slots that are above the cut."""
    return types.int64(slots, types.int32), lambda _, builder, __, given: compared(
        builder, ">", given[0], given[1], VECTOR
    )


@intrinsic
def _pack(typing_context: Any, rows: Any, bits: Any, packed: Any) -> Any:
    """Write the rows that have a bit to `packed`, and after them anything, sixteen in all."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, mask = loaded(builder, arguments[0], _WORD, VECTOR), builder.bitcast(arguments[1], _TRUTHS)
        packed = x86(builder, "avx512.mask.compress.v16i32", _WORDS, rows, rows, mask)
        store(builder, packed, arguments[2])
        return context.get_dummy_value()

    return types.none(rows, types.uint16, packed), generate


@intrinsic
def _refill(typing_context: Any, new: Any, room: Any, old: Any, bits: Any, end: Any) -> Any:
    """Copy the `old` rows with a bit in `room`. Those in `bits` give way to the rows before `end`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        new, room, old, bits, end = arguments
        last = loaded(builder, builder.gep(end, [_WORD(-VECTOR)]), _WORD, VECTOR)
        last = builder.shuffle_vector(last, last, _WORDS(list(reversed(range(VECTOR)))))
        old, mask = loaded(builder, old, _WORD, VECTOR), builder.bitcast(bits, _TRUTHS)
        rows = x86(builder, "avx512.mask.expand.v16i32", _WORDS, last, old, mask)
        address = builder.bitcast(new, ir.IntType(8).as_pointer())
        x86(builder, "avx512.mask.storeu.d.512", ir.VoidType(), address, rows, room)
        return context.get_dummy_value()

    return types.none(new, types.uint16, old, types.uint16, end), generate


@folded
def by_sixteens(search: Search, split: SlotSplit, rows: Int32Array, size: int) -> None:
    """`one_by_one`, with AVX-512."""
    plain_loops()
    slots, lefts = offset(search.slots, split.start), offset(search.ranks, VECTOR)
    rights, found = offset(lefts, search.capacity), 0
    slots[size] = 0  # The last place is filled as if a row that goes left came after it.
    for i in range(0, size, VECTOR):
        bits = _above(offset(slots, i), split.slot)
        _pack(offset(rows, i), bits, offset(rights, found))
        _pack(offset(rows, i), ~bits, offset(lefts, i - found))
        found += count_bits(bits)
    moved = 0
    for i in range(0, split.size, VECTOR):
        room = (1 << min(split.size - i, VECTOR)) - 1
        bits = _above(offset(slots, i), split.slot) & room
        _refill(offset(rows, i), room, offset(rows, i), bits, offset(lefts, split.size - moved))
        moved += count_bits(bits)
    moved += slots[split.size] > split.slot
    for i in range(split.size, size, VECTOR):
        room = (1 << min(size - i, VECTOR)) - 1
        bits = ~_above(offset(slots, i + 1), split.slot) & room
        _refill(offset(rows, i), room, offset(rows, i + 1), bits, offset(rights, moved))
        moved -= count_bits(bits)


@folded
def one_by_one(search: Search, split: SlotSplit, rows: Int32Array, size: int) -> None:
    """Listing the rows that go right first spares each step from waiting for the one before."""
    plain_loops()
    slots, holes, found = offset(search.slots, split.start), search.words, 0
    for i in range(size):
        holes[found] = i << 32 | int64(np.uint32(rows[i]))
        found += slots[i] > split.slot
    filled, moved = 0, holes[0] & LOW_HALF
    for i in range(size - 1, split.size - 1, -1):
        row, goes_left = rows[i], slots[i] <= split.slot
        rows[holes[filled] >> 32] = row
        rows[i] = moved
        filled += goes_left
        moved = choose(goes_left, holes[filled] & LOW_HALF, row)


part_rows = by_sixteens if HAS_AVX512 else one_by_one
