"""Bare pointers for the tree kernels.

A node of three rows costs less than Numba's upkeep of the arrays passed to it: reference counts, shapes
and negative indices. So the kernels that Python calls turn their arrays into pointers, which index like
flat arrays, and nothing below them checks a bound.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _pointer_type(kind: Any) -> Any:
    return types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind


def _pointer_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


@intrinsic
def pointers(typing_context: Any, record: Any) -> Any:
    """A named tuple with a pointer in place of each contiguous array. The caller keeps the arrays alive."""
    result = types.BaseTuple.from_types([_pointer_type(kind) for kind in record], record.instance_class)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = [
            _pointer_value(context, builder, kind, builder.extract_value(arguments[0], place))
            for place, kind in enumerate(record)
        ]
        return context.make_tuple(builder, result, fields)

    return result(record), generate


@intrinsic
def offset(typing_context: Any, values: Any, start: Any) -> Any:
    """`values[start:]`, as a pointer, for a pointer or a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(_pointer_value(context, builder, values, arguments[0]), [arguments[1]])

    return _pointer_type(values)(values, types.intp), generate


@intrinsic
def record_at(typing_context: Any, records: Any, place: Any) -> Any:
    """`records[place]` for a pointer to records. Writing to the result writes to the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return records.dtype(records, types.intp), generate
