"""Compiling on idle cores. Numba compiles one kernel at a time in a process, so other processes do it.

A trial is a small call that uses the kernels which a large one will need later. If the large call meets a
kernel that is not in the cache, child processes run the trials and so fill it. Nothing depends on them:
whatever becomes of one, the caller compiles what it does not find.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ddml_py.parallel import checkpoint, spare_cores

Trial = Callable[[], object]

_LONGEST_WAIT = 60.0
"""In seconds, for a child that has been suspended."""
# Not `multiprocessing`, which would run the caller's script again.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from ddml_py.ahead import serve; serve()"

_waiting: list[Callable[[str], None]] = []
"""For each call that has not met an uncached kernel yet, what starts its children."""
_compiling: dict["_Child", str] = {}
"""The file in the cache that each child is working on."""
_serving = False


@contextmanager
def compiling_ahead(trials: Sequence[Trial], n_jobs: int | None) -> Iterator[None]:
    """Let children run the trials, the first ones first, until the block ends."""
    children: list[_Child] = []

    def start(cache_folder: str) -> None:
        with suppress(OSError):
            for number in range(count):
                children.append(_Child(cache_folder))
                children[-1].begin(trials[number::count])

    count = min(len(trials), spare_cores(n_jobs)) if trials and _can_start_python() else 0
    _waiting.append(start)
    try:
        yield
    finally:
        with suppress(ValueError):
            _waiting.remove(start)
        for child in children:
            child.stop()


def await_children(file: str, cache_folder: str) -> None:
    """Called on missing a file in the cache. It returns once no child is compiling that file."""
    report(file)
    with suppress(IndexError):
        while True:
            _waiting.pop()(cache_folder)
    deadline = time.monotonic() + _LONGEST_WAIT
    while file in _compiling.copy().values() and time.monotonic() < deadline:
        checkpoint()
        time.sleep(0.005)


def report(file: str) -> None:
    """In a child, tell the caller which file is begun, or with "" that it is done.

    If the caller has been killed, this fails and so ends the child.
    """
    if _serving:
        print(file, flush=True)


def serve() -> None:
    """The life of a child."""
    global _serving
    _serving = True
    for trial in pickle.load(sys.stdin.buffer):
        trial()


def _can_start_python() -> bool:
    """In a frozen or embedded Python, such as Stata's, the executable can be another program."""
    return Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")


class _Child:
    def __init__(self, cache_folder: str) -> None:
        settings = {"NUMBA_CACHE_DIR": cache_folder, "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
        )

    def begin(self, trials: Sequence[Trial]) -> None:
        threading.Thread(target=self._follow, args=[pickle.dumps(trials)], daemon=True).start()

    def _follow(self, message: bytes) -> None:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError), self._process.stdout as reports:
            with self._process.stdin as orders:
                orders.write(message)
            for line in reports:
                _compiling[self] = line.decode(errors="replace").strip()
        _compiling.pop(self, None)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
