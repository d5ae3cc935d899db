"""AVX-512, for the few steps that LLVM makes slow in their portable form. Each has a plain twin."""

from typing import Any

from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.core.registry import cpu_target

_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
HAS_AVX512 = {"+avx512vbmi", "+avx512vl", "+bmi2"} <= _FEATURES


def x86(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's x86 intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.x86.{name}"), arguments)
