"""Compiling a subkernel no further than its callers need.

A kernel links in its own copy of each subkernel, optimises the whole and makes machine code of it. Numba
would also take those two steps for each subkernel alone, which is over a third of the time to compile.
"""

from typing import Any

from numba.core import codegen, compiler


class LinkedOnly(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _Library(self.state.targetctx.codegen(), bool(self.state.flags.fastmath))


class _Library(codegen.JITCodeLibrary):
    def __init__(self, owner: Any, reorders_sums: bool) -> None:
        super().__init__(owner, "subkernel")
        self._reorders_sums = reorders_sums

    def _optimize_final_module(self) -> None:
        if self._reorders_sums:  # Their order is settled here, and not anew by each caller.
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Numba asks it to `set_env` in the machine code, of which there is none."""
        return self

    def set_env(self, *_: Any) -> None:
        pass
