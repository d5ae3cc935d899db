"""Passes a node's sorted lists to its children, eight entries at a time where AVX-512 allows."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, unpack_tuple

from ddml_py.arrays import IntArray
from ddml_py.jit import folded
from ddml_py.trees.intrinsics import choose, int64, intrinsic, offset, plain_loops
from ddml_py.trees.sklearn.workspace import NEAR, Workspace
from ddml_py.trees.sorting import LOW_HALF
from ddml_py.trees.x86 import HAS_AVX512, x86
from ddml_py.vectors import loaded, repeated

Bounds = tuple[int, int, int]
"""Where a node starts, where its right child starts, and where both end."""

_STEP = 8
_LONG, _WORD, _BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_LONGS, _WORDS = ir.VectorType(_LONG, _STEP), ir.VectorType(_WORD, _STEP)


def _bits_between(builder: Any, start: Any, end: Any) -> Any:
    """A byte with a bit for each of the eight places from `start` that come before `end`."""
    count = builder.sub(end, start)
    count = builder.select(builder.icmp_signed("<", count, _LONG(_STEP)), count, _LONG(_STEP))
    return builder.trunc(x86(builder, "bmi.bzhi.64", _LONG, _LONG(-1), count), _BYTE)


def _near_places(builder: Any, table: Any, entries: Any, start: Any) -> Any:
    """A small node's table fits in two registers, which are far quicker to look up than memory."""
    low, high = (loaded(builder, builder.gep(table, [_LONG(first)]), _BYTE, 64) for first in (0, 64))
    found = x86(builder, "avx512.vpermi2var.qi.512", low.type, low, builder.bitcast(entries, low.type), high)
    starts = repeated(builder, start, _STEP)
    return builder.add(
        starts, builder.and_(builder.sub(builder.bitcast(found, _LONGS), starts), _LONGS(0xFF))
    )


def _far_places(builder: Any, table: Any, entries: Any, bits: Any) -> Any:
    table, members = builder.bitcast(table, _BYTE.as_pointer()), builder.trunc(entries, _WORDS)
    mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), _STEP))
    found = x86(builder, "avx512.mask.gather3siv8.si", _WORDS, _WORDS(None), table, members, mask, _WORD(4))
    return builder.zext(found, _LONGS)


def _eight_places(builder: Any, table: Any, entries: Any) -> Any:
    """`_far_places` for a whole step of the entries at a pointer. Plain loads are quicker than a gather."""
    found, halves = _WORDS(None), builder.bitcast(entries, _WORD.as_pointer())
    for step in range(_STEP):
        member = builder.zext(builder.load(builder.gep(halves, [_LONG(2 * step)])), _LONG)
        found = builder.insert_element(found, builder.load(builder.gep(table, [member])), _WORD(step))
    return builder.zext(found, _LONGS)


@intrinsic
def _pass_eight(typing_context: Any, table: Any, source: Any, destination: Any, at: Any, bounds: Any) -> Any:
    """Pass on up to eight entries, with their new places from `table`. If eight, count those that go left.

    `at` says where to read, where to write on the left, and where on the right. Each side is filled as far
    as it has room, and what is not its own is overwritten by the next step.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        read, left, right = unpack_tuple(builder, arguments[3])
        start, middle, end = unpack_tuple(builder, arguments[4])
        entries = loaded(builder, builder.gep(arguments[1], [read]), _LONG, _STEP)
        if table.dtype == types.uint8:
            places = _near_places(builder, arguments[0], entries, start)
        else:
            found = alloca_once(builder, _LONGS)
            with builder.if_else(builder.icmp_signed("<=", builder.add(read, _LONG(_STEP)), end)) as (
                whole,
                part,
            ):
                with whole:
                    builder.store(
                        _eight_places(builder, arguments[0], builder.gep(arguments[1], [read])), found
                    )
                with part:
                    builder.store(
                        _far_places(builder, arguments[0], entries, _bits_between(builder, read, end)), found
                    )
            places = builder.load(found)
        entries = builder.or_(builder.and_(entries, _LONGS(~LOW_HALF)), places)
        lefts = builder.icmp_signed("<", places, repeated(builder, middle, _STEP))
        for side, first, last in ((lefts, left, middle), (builder.not_(lefts), right, end)):
            packed = x86(builder, "avx512.mask.compress.v8i64", _LONGS, entries, entries, side)
            address = builder.bitcast(builder.gep(arguments[2], [first]), _BYTE.as_pointer())
            room = _bits_between(builder, first, last)
            x86(builder, "avx512.mask.storeu.q.512", ir.VoidType(), address, packed, room)
        return builder.ctpop(builder.zext(builder.bitcast(lefts, _BYTE), _LONG))

    return types.int64(table, source, destination, at, bounds), generate


@folded
def by_eights(space: Workspace, count: int, source: IntArray, destination: IntArray, bounds: Bounds) -> None:
    """`one_by_one`, with AVX-512."""
    plain_loops()
    start, middle, end = bounds
    if end - start <= _STEP:
        for turn in range(count):
            old, new = offset(source, space.turns[turn]), offset(destination, space.turns[turn])
            _pass_eight(space.near_places, old, new, (start, start, middle), bounds)
        return
    for turn in range(count):
        old, new, left = offset(source, space.turns[turn]), offset(destination, space.turns[turn]), start
        for i in range(start, end, _STEP):
            if end - start <= NEAR:
                left += _pass_eight(space.near_places, old, new, (i, left, middle + i - left), bounds)
            else:
                left += _pass_eight(space.places, old, new, (i, left, middle + i - left), bounds)


@folded
def one_by_one(space: Workspace, count: int, source: IntArray, destination: IntArray, bounds: Bounds) -> None:
    """Pass on `count` lists, which lie as far from `source` and from `destination` as `space.turns` says."""
    plain_loops()
    start, middle, end = bounds
    for turn in range(count):
        old, new, left = offset(source, space.turns[turn]), offset(destination, space.turns[turn]), start
        for i in range(start, end):
            place = int64(np.uint32(space.places[old[i] & LOW_HALF]))
            new[choose(place < middle, left, middle + i - left)] = old[i] & ~LOW_HALF | place
            left += place < middle


hand_lists = by_eights if HAS_AVX512 else one_by_one
