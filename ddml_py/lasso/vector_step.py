"""The innermost loop of a sweep, written in LLVM's vectors.

Left to itself, the compiler spends as long on tests of overlap and on remainders as on a row of 100 numbers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ddml_py.vectors import loaded, repeated, store

VECTOR_WIDTH = 8
"""The numbers in a cache line."""


def _subtract_rows(typing_context: Any, vector: Any, rows: Any, steps: Any) -> Any:
    """`vector -= step * row` for tuples of rows and steps, in one pass. The arrays are contiguous floats."""

    if any((kind.dtype, kind.ndim, kind.layout) != (types.float64, 1, "C") for kind in (vector, *rows)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out = context.make_array(vector)(context, builder, arguments[0])
        starts = [
            context.make_array(kind)(context, builder, row).data
            for kind, row in zip(rows, cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        ]
        terms = list(zip(starts, cgutils.unpack_tuple(builder, arguments[2]), strict=True))
        size = builder.extract_value(out.shape, 0)
        whole = builder.and_(size, size.type(-VECTOR_WIDTH))
        for width, first, stop in (VECTOR_WIDTH, size.type(0), whole), (1, whole, size):
            with cgutils.for_range_slice(builder, first, stop, size.type(width)) as (place, _):
                _subtract_at(builder, width, place, out.data, terms)
        return context.get_dummy_value()

    return types.void(vector, rows, steps), generate


def _subtract_at(builder: Any, width: int, place: Any, out: Any, terms: list[tuple[Any, Any]]) -> None:
    def values_at(start: Any) -> Any:
        return loaded(builder, builder.gep(start, [place]), ir.DoubleType(), width)

    values = values_at(out)
    for start, step in terms:
        # Not fused: that moves last bits, which SLSQP magnifies into Stata's printed digits.
        values = builder.fsub(values, builder.fmul(repeated(builder, step, width), values_at(start)))
    store(builder, values, builder.gep(out, [place]))


subtract_rows: Any = intrinsic(_subtract_rows)
