"""LLVM's vectors, for the intrinsics of the kernels."""

from typing import Any

from llvmlite import ir


def repeated(builder: Any, value: Any, count: int) -> Any:
    """A vector with one value in every place."""
    word, blank = ir.IntType(32), ir.VectorType(value.type, count)(None)
    return builder.shuffle_vector(
        builder.insert_element(blank, value, word(0)), blank, ir.VectorType(word, count)(None)
    )


def loaded(builder: Any, pointer: Any, kind: Any, count: int) -> Any:
    """A vector of the values at a pointer."""
    return builder.load(builder.bitcast(pointer, ir.VectorType(kind, count).as_pointer()), align=1)


def store(builder: Any, vector: Any, pointer: Any) -> None:
    """Write a vector's values at a pointer."""
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)
