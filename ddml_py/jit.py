"""The decorator of every Numba kernel. Importing this module loads Numba, so import kernels late."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from ddml_py.call_stack import roomy
from ddml_py.kernel_cache import KernelCache
from ddml_py.linking import LinkedOnly

Function = TypeVar("Function", bound=Callable[..., Any])


class _Announcer(event.Listener):
    """Says once that kernels are being compiled, so that the wait is not taken for the package's speed."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("ddml_py."):
            self.announced = True
            print("ddml_py: compiling kernels on their first use; later runs load them.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def _compiled(function: Function, **options: Any) -> Function:
    settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    return cast(Function, numba.njit(**settings)(function))


def _linked(function: Function, **options: Any) -> Function:
    return _compiled(function, no_cpython_wrapper=True, pipeline_class=LinkedOnly, **options)


@roomy
def _briskly(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Compile without the garbage collector, whose searches would add a tenth to the time."""
    with global_compiler_lock:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return compile_for(signature)
        finally:
            if collecting:
                gc.enable()


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the interpreter lock."""
    compiled: Any = _compiled(function, **options)
    compiled.compile = partial(_briskly, compiled.compile)
    # Other packages' extensions of Numba are of no use in loading, and the compiler imports them itself.
    compiled._compilation_chain_init_hook = lambda: None
    with suppress(RuntimeError):  # Numba found no writable folder for its cache.
        compiled._cache = KernelCache(function)
    return compiled


def kernel_in_place(function: Function) -> Function:
    """A kernel that allocates nothing, nor do its callees. Counting no references, it runs much faster."""
    return kernel(function, _nrt=False)


def in_place(function: Function) -> Function:
    """A subkernel that allocates nothing and returns no array."""
    return _linked(function, _nrt=False)


def summing(function: Function) -> Function:
    """An `in_place` subkernel whose sums may be taken in any order, so that they are vectorised."""
    return _linked(function, _nrt=False, fastmath={"reassoc", "contract"})


def subkernel(function: Function) -> Function:
    """Compile a function that only other kernels call. Leaving out Python's wrapper compiles faster."""
    return _linked(function)


def inlined(function: Function) -> Function:
    """Paste a small function into the kernels that call it."""
    return _compiled(function, inline="always")


def folded(function: Function) -> Function:
    """An `in_place` subkernel that LLVM always inlines. Unlike an `inlined` one, it is typed only once."""
    # Unless told, Numba would take `fastmath` from whichever caller is compiled first.
    return _linked(function, _nrt=False, forceinline=True, fastmath=False)
