"""Four numbers that the kernels treat as one, so that four columns are searched side by side.

Arithmetic and comparisons work lane by lane, round as they do on single numbers, and spread a plain number
over all lanes. LLVM uses whatever vector instructions the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from ddml_py.trees.intrinsics import intrinsic
from ddml_py.vectors import store

LANES = 4

Lanes = Any

_WORD = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"lanes({dtype})")
        self.dtype = dtype


_DOUBLES, _TRUTHS = _LanesType(types.float64), _LanesType(types.boolean)


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, LANES), None)
    for place, value in enumerate(values):
        vector = builder.insert_element(vector, value, _WORD(place))
    return vector


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as vectors. Plain numbers take the precision of the others, or else float64."""
    given = [kind for kind in signature.args if isinstance(kind, _LanesType) and kind != _TRUTHS]
    dtype = given[0].dtype if given else types.float64
    return [
        value
        if isinstance(kind, _LanesType)
        else _vector(builder, [context.cast(builder, value, kind, dtype)] * LANES)
        for value, kind in zip(arguments, signature.args, strict=True)
    ]


def _define(operation: Any, build: Callable[..., Any], result: Any = None) -> None:
    def result_of(left: Any, right: Any) -> Any:
        return next((result or kind for kind in (left, right) if isinstance(kind, _LanesType)), None)

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return build(builder, *_operands(context, builder, *call))

    type_callable(operation)(lambda _: result_of)
    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(operation, *kinds)(generate)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.gt, lambda builder, left, right: builder.fcmp_ordered(">", left, right), _TRUTHS)


@intrinsic
def spread(typing_context: Any, number: Any) -> Any:
    """A number in every lane, as a float64."""
    return _DOUBLES(number), lambda *call: _operands(*call)[0]


@intrinsic
def lane(typing_context: Any, values: Any, place: Any) -> Any:
    """`values[place]`."""
    return values.dtype(values, types.intp), lambda _, builder, __, given: builder.extract_element(*given)


@intrinsic
def where(typing_context: Any, truths: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where`, for float64."""
    return _DOUBLES(truths, if_true, if_false), lambda *call: call[1].select(*_operands(*call))


@intrinsic
def any_lane(typing_context: Any, truths: Any) -> Any:
    """`any(truths)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(arguments[0], bits), bits(0))

    return types.boolean(truths), generate


@intrinsic
def highest(typing_context: Any, values: Any) -> Any:
    """`max(values)` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        most = arguments[0]
        for order in ([1, 0, 3, 2], [2, 3, 0, 1]):
            other = builder.shuffle_vector(most, most, ir.Constant(ir.VectorType(_WORD, LANES), order))
            most = builder.select(builder.fcmp_ordered(">", other, most), other, most)
        return most

    return values(values), generate


@intrinsic
def put(typing_context: Any, pointer: Any, values: Any) -> Any:
    """`pointer[:LANES] = values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        store(builder, arguments[1], arguments[0])
        return context.get_dummy_value()

    return types.none(pointer, values), generate


@intrinsic
def lanes_of(typing_context: Any, numbers: Any) -> Any:
    """A tuple of four floats as lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _vector(builder, [builder.extract_value(arguments[0], place) for place in range(LANES)])

    return _LanesType(numbers.dtype)(numbers), generate


@intrinsic
def pairs_at(typing_context: Any, values: Any, places: Any) -> Any:
    """The first and the second halves of four float64 pairs at a pointer. `places` count pairs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pair(place: int) -> Any:
            return builder.load(builder.gep(pairs, [builder.extract_value(arguments[1], place)]), align=8)

        def shuffled(left: Any, right: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_WORD, LANES), order))

        pairs = builder.bitcast(arguments[0], ir.VectorType(ir.DoubleType(), 2).as_pointer())
        even, odd = (shuffled(pair(first), pair(first + 2), [0, 1, 2, 3]) for first in (0, 1))
        halves = [shuffled(even, odd, [0, 4, 2, 6]), shuffled(even, odd, [1, 5, 3, 7])]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_DOUBLES, 2)(values, places), generate
