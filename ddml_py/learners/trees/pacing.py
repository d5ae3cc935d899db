"""Cuts a long run of trees into kernel calls short enough for Ctrl-C."""

from collections.abc import Iterator

from ddml_py.parallel import checkpoint

_CELLS_PER_CALL = 2 * 10**7
"""Trees times rows times columns: about half a second of deep trees."""


def stretches(trees: int, rows: int, columns: int) -> Iterator[tuple[int, int]]:
    """The first tree of each kernel call, and the one after its last."""
    step = max(1, _CELLS_PER_CALL // (rows * (columns + 4)))
    for first in range(0, trees, step):
        checkpoint()
        yield first, min(first + step, int(trees))
