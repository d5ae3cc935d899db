"""Room on Python's stack for deep recursion, such as that of imports and of Numba's compiler.

From 3.11, Python maps a small block of stack whenever a call passes the end of the last, and unmaps it on
return. A loop that happens to straddle an end spends most of its time in the operating system.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def roomy(function: Function) -> Function:
    """Give it a frame of just over 512 KB. That takes a block of 1 MB, whose rest holds all its callees."""
    function.__code__ = function.__code__.replace(co_stacksize=2**16)
    return function
