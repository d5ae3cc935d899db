"""Refusing a treatment or instrument that large data cannot identify."""

from functools import partial

import numpy as np

from ddml_py.arrays import FloatArray
from ddml_py.errors import DataError
from ddml_py.partitioned.chunks import Chunk, products
from ddml_py.partitioned.linear import from_products
from ddml_py.partitioned.parts import added
from ddml_py.partitioned.setup import Setup

_EXPLAINED = 1e-10
"""Looser than in memory, since cross-products keep half of the digits."""


def refuse_explained(setup: Setup) -> None:
    """An exact fit holds in any rows, so the data is read only if the sample shows one."""
    for message, origins in setup.suspects.items():
        sums = setup.summed(partial(_sums, origins), added, setup.foldings[0], "Checking")["all"]
        if any(_is_explained(sums[: len(sums) - at, : len(sums) - at]) for at in range(len(origins))):
            raise DataError(message)


def _sums(origins: dict[str, float], chunk: Chunk) -> dict[str, FloatArray]:
    targets = np.column_stack([chunk.columns[name] - origin for name, origin in origins.items()])
    return {"all": products(chunk.terms, targets, chunk.counts)}


def _is_explained(sums: FloatArray) -> bool:
    """Whether the last column is, by the others."""
    return bool(sums[-1, -1] - from_products(sums) @ sums[:-1, -1] <= _EXPLAINED * sums[-1, -1])
