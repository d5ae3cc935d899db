"""Compiled kernels on disk. Whatever is wrong with a file, the kernel is just compiled again.

Numba's own cache watches only a kernel's own file, trusts what it reads, and numbers its files through an
index on which two processes can race. Here a file's name is a digest of all that went into it.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys

from ddml_py.ahead import await_children, report
from ddml_py.errors import DDMLError
from ddml_py.files import replacing

_IMPORT = re.compile(rb"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _KernelFiles(Path(self.cache_path), function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it can compile, which takes far longer than loading does.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, DDMLError):  # A full or read-only disk costs only the next run's time.
            super().save_overload(sig, data)
        report("")


class _KernelFiles:
    """Each file holds a checksum, and then one signature's code."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._module = folder, function.__module__
        name = f"{self._module.rpartition('.')[2]}.{function.__qualname__}"
        self._stem = re.sub(r"[<>]", "", f"{name}.{sys.implementation.cache_tag}")

    def load(self, key: Any) -> Any:
        if not (path := self._path(key)).exists():
            await_children(path.name, numba.config.CACHE_DIR)  # type: ignore[attr-defined]
        with suppress(OSError):
            stored = path.read_bytes()
            if _digest(stored[32:]).encode() == stored[:32]:
                return pickle.loads(stored[32:])
        return None

    def save(self, key: Any, data: Any) -> None:
        for path in self._folder.glob(f"{self._stem}.*.nbc"):
            if _source_digest(self._module) not in path.name:
                path.unlink(missing_ok=True)
        content = serialize.dumps(data)
        with replacing(self._path(key)) as draft:
            draft.write_bytes(_digest(content).encode() + content)

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._stem}.{_source_digest(self._module)}.{_digest(repr(key).encode())}.nbc"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@cache
def _source_digest(module: str) -> str:
    """Of the module and of all that it imports from its own package, which hold its callees and constants."""
    package, found, waiting = module.partition(".")[0], {}, [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name] = source = Path(str(sys.modules[name].__file__)).read_bytes()
            for home, items in _IMPORT.findall(source):
                named = [
                    home.decode(),
                    *(f"{home.decode()}.{item}" for item in re.findall(r"\w+", items.decode())),
                ]
                waiting += [
                    each for each in named if each.partition(".")[0] == package and each in sys.modules
                ]
    return _digest(b"".join([numba.__version__.encode(), *(found[name] for name in sorted(found))]))
