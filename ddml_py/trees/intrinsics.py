"""What the tree kernels need from LLVM and Numba does not offer: bare pointers, hints, vector steps.

A node of three rows costs less than Numba's upkeep of the arrays passed to it: reference counts, shapes
and negative indices. So the kernels that Python calls turn their arrays into pointers, which index like
flat arrays, and nothing below them checks a bound.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

from ddml_py.vectors import loaded, repeated, store

VECTOR = 16

int64: Any = np.int64
"""Widens an integer. It also stops Numba from compiling a callee again for a literal argument."""


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's decorator, whose own annotations count the typing context among a call's arguments."""
    return _intrinsic(definition)


def _is_record(kind: Any) -> bool:
    return isinstance(kind, types.BaseNamedTuple)


def _pointer_type(kind: Any) -> Any:
    if _is_record(kind):
        return types.BaseTuple.from_types([_pointer_type(field) for field in kind], kind.instance_class)
    return types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind


def _pointer_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if _is_record(kind):
        fields = [
            _pointer_value(context, builder, field, builder.extract_value(value, place))
            for place, field in enumerate(kind)
        ]
        return context.make_tuple(builder, _pointer_type(kind), fields)
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


@intrinsic
def pointers(typing_context: Any, record: Any) -> Any:
    """A named tuple with a pointer in place of each contiguous array. The caller keeps the arrays alive."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pointer_value(context, builder, record, arguments[0])

    return _pointer_type(record)(record), generate


@intrinsic
def offset(typing_context: Any, values: Any, start: Any) -> Any:
    """`values[start:]`, as a pointer, for a pointer or a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(_pointer_value(context, builder, values, arguments[0]), [arguments[1]])

    return _pointer_type(values)(values, types.intp), generate


@intrinsic
def as_floats(typing_context: Any, values: Any) -> Any:
    """`values.view(np.float32)` for a pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(values), generate


@intrinsic
def record_at(typing_context: Any, records: Any, place: Any) -> Any:
    """`records[place]` for a pointer to records. Writing to the result writes to the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return records.dtype(records, types.intp), generate


@intrinsic
def prefetch(typing_context: Any, values: Any, place: Any) -> Any:
    """Start loading `values[place]` into the cache. Any place is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(values, types.intp), generate


@intrinsic
def plain_loops(typing_context: Any) -> Any:
    """Keep LLVM from unrolling the calling function's loops, which for short ones costs only compile time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def choose(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, marked so that LLVM does not turn it into a branch."""
    kind = typing_context.unify_types(types.unliteral(if_true), types.unliteral(if_false))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(types.boolean, kind, kind), generate


def compared(builder: Any, how: str, values: Any, limit: Any, count: int) -> Any:
    """An int64 with a bit for each of `count` int32 values at a pointer, set where the comparison holds."""
    truths = builder.icmp_signed(
        how, loaded(builder, values, limit.type, count), repeated(builder, limit, count)
    )
    bits = builder.bitcast(truths, ir.IntType(count))
    return builder.zext(bits, ir.IntType(64))


@intrinsic
def count_below(typing_context: Any, values: Any, limit: Any) -> Any:
    """How many of the `VECTOR` int32 values at a pointer are below `limit`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(compared(builder, "<", arguments[0], arguments[1], VECTOR))

    return types.int64(types.CPointer(types.int32), types.int32), generate


@intrinsic
def count_all_below(typing_context: Any, limits: Any, values: Any, size: Any, counts: Any) -> Any:
    """For `2 * VECTOR` int32 limits, count how many of `size` values are below each. None is negative."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limits = loaded(builder, arguments[0], ir.IntType(32), 2 * VECTOR)
        counts = cgutils.alloca_once(builder, limits.type)
        builder.store(limits.type(None), counts)
        with cgutils.for_range(builder, arguments[2]) as loop:
            value = repeated(builder, builder.load(builder.gep(arguments[1], [loop.index])), 2 * VECTOR)
            below = builder.lshr(builder.sub(value, limits), limits.type(31))
            builder.store(builder.add(builder.load(counts), below), counts)
        store(builder, builder.load(counts), arguments[3])
        return context.get_dummy_value()

    return types.none(limits, values, types.intp, counts), generate


@intrinsic
def run_up(typing_context: Any, marks: Any, size: Any, sums: Any) -> Any:
    """Put in `sums` how many uint16 marks of 1 come before each, clear them, and return their number.

    It reads and writes whole vectors.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, long = 2 * VECTOR, ir.IntType(64)
        kind, order = ir.VectorType(ir.IntType(16), wide), ir.VectorType(ir.IntType(32), wide)
        before = cgutils.alloca_once_value(builder, kind(None))
        with cgutils.for_range_slice(builder, long(0), arguments[1], long(wide)) as (first, _):
            source, out = (
                builder.bitcast(builder.gep(arguments[k], [first]), kind.as_pointer()) for k in (0, 2)
            )
            running = marks = builder.load(source, align=2)
            builder.store(kind(None), source, align=2)
            for step in (1, 2, 4, 8, 16):
                earlier = order(list(range(wide - step, 2 * wide - step)))
                running = builder.add(running, builder.shuffle_vector(kind(None), running, earlier))
            builder.store(builder.add(builder.load(before), builder.sub(running, marks)), out, align=2)
            count = builder.shuffle_vector(running, running, order(wide - 1))
            builder.store(builder.add(builder.load(before), count), before)
        return builder.zext(builder.extract_element(builder.load(before), long(0)), long)

    return types.int64(marks, types.intp, sums), generate


@intrinsic
def equal_bits(typing_context: Any, values: Any, wanted: Any) -> Any:
    """Which of the 64 int32 values at a pointer equal `wanted`, from the lowest bit up."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return compared(builder, "==", arguments[0], arguments[1], 64)

    return types.int64(types.CPointer(types.int32), types.int32), generate


@intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """How many bits of an int64 are set."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@intrinsic
def add_each(typing_context: Any, values: Any, terms: Any) -> Any:
    """Add a tuple of float64 values to as many at a pointer, in one step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), len(terms))
        address, added = builder.bitcast(arguments[0], vector.as_pointer()), ir.Constant(vector, None)
        for place in range(len(terms)):
            term = builder.extract_value(arguments[1], place)
            added = builder.insert_element(added, term, ir.IntType(32)(place))
        builder.store(builder.fadd(builder.load(address, align=8), added), address, align=8)
        return context.get_dummy_value()

    return types.none(values, terms), generate
