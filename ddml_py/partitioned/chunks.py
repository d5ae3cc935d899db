"""Some rows of large data as numbers, with their folds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.data.columns import Columns
from ddml_py.errors import DataError
from ddml_py.formula.block import Block
from ddml_py.formula.recipe import rebuild
from ddml_py.partitioned.survey import complete_rows, mixed


@dataclass(frozen=True, eq=False)
class Chunk:
    """The usable rows, sorted by cell. A cell is a part of a fold, and a fold of a learner's own tuning."""

    terms: Any
    """The constant, and then the controls less their pivots: an array, or a sparse one."""
    columns: dict[str, FloatArray]
    weights: FloatArray | None
    clusters: np.ndarray | None
    cells: IntArray
    folds: IntArray

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def counts(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def spans(self, codes: IntArray) -> list[tuple[int, slice]]:
        """The rows of each cell, or of each fold, that has any."""
        present, starts = np.unique(codes, return_index=True)
        return list(zip(present.tolist(), map(slice, starts, [*starts[1:], len(self)]), strict=False))


@dataclass(frozen=True, eq=False)
class Folding:
    """A row's fold is a hash of its cluster or of its position, and so the same for any partitions."""

    count: int
    seed: int
    split: int
    whole: tuple[str, ...] = ()
    given: tuple[str, pd.Index] | None = None
    """A column of folds, and its levels."""

    @property
    def parts(self) -> int:
        """The cells of each fold: enough that the other folds hold at least four."""
        return -(-4 // (self.count - 1))

    def cells(self, rows: pd.DataFrame, positions: np.ndarray) -> IntArray:
        keys = hashed(rows, self.whole) if self.whole else positions
        cells = (mixed(keys, self.seed, self.split) % np.uint64(self.count * self.parts)).astype(np.int64)
        if self.given is None:
            return cells
        return self.given[1].get_indexer(rows[self.given[0]]) * self.parts + cells % self.parts


@dataclass(frozen=True, eq=False)
class Reader:
    """It builds, in any rows, the columns that the design has in the sample. Its blocks hold no values."""

    variables: tuple[Block, ...]
    controls: Block
    pivots: FloatArray
    """What each control is counted from, which keeps the digits of sums of products."""
    sparse: tuple[str, ...]
    """The controls that are sparse columns. They come last, and are counted from 0."""
    binary: tuple[str, ...]
    """The variables that the model needs to be 0/1."""
    weights: str | None
    cluster: tuple[str, ...]

    def chunk(self, rows: pd.DataFrame, positions: np.ndarray, folding: Folding) -> Chunk:
        usable, weights = complete_rows(rows), None
        if self.weights:
            weights = Columns(rows).numbers(self.weights)
            if not (np.isfinite(weights[usable]) & (weights[usable] >= 0)).all():
                raise DataError(f"The weight {self.weights} is negative or infinite in some rows.")
            usable &= weights > 0
        dense, kept = rows.drop(columns=list(self.sparse)), np.flatnonzero(usable)
        labels = dense[list(dict.fromkeys([*folding.whole, *(folding.given or ())[:1]]))]
        cells = folding.cells(labels.iloc[kept], positions[kept])
        order = np.argsort(cells.astype(np.min_scalar_type(folding.count * folding.parts)), kind="stable")
        kept, cells = kept[order], cells[order]
        dense = dense.iloc[kept]
        columns = {
            n: v for block in self.variables for n, v in zip(block.names, _built(block, dense).T, strict=True)
        }
        for name in self.binary:
            if not np.isin(columns[name], (0, 1)).all():
                raise DataError(f"{name} must be 0 or 1 for the interactive model, but has other values.")
        terms: Any = np.ones((len(kept), 1 + len(self.pivots)), order="F")
        np.subtract(_built(self.controls, dense), self.pivots, out=terms[:, 1:])
        if self.sparse:
            others = sparse.csr_array(rows[list(self.sparse)].sparse.to_coo(), dtype=np.float64)[kept]
            _refuse_infinite(self.sparse, np.isfinite(others.sum(axis=0)))
            terms = sparse.hstack([sparse.csr_array(terms), others], format="csr")
        clusters = hashed(dense, self.cluster) if self.cluster else None
        return Chunk(
            terms,
            columns,
            None if weights is None else weights[kept],
            clusters,
            cells,
            cells // folding.parts,
        )

    def apply(self, work: Callable[[Chunk], Any], folding: Folding, rows: pd.DataFrame, start: int) -> Any:
        chunk = self.chunk(rows, np.arange(start, start + len(rows)), folding)
        return work(chunk) if len(chunk) else {}


def _built(block: Block, rows: pd.DataFrame) -> FloatArray:
    values = (
        rebuild(block.recipe, block.names, rows, block.programs)
        if len(rows)
        else np.empty((0, len(block.names)))
    )
    _refuse_infinite(block.names, np.isfinite(values).all(axis=0))
    return values


def _refuse_infinite(names: tuple[str, ...], finite: Any) -> None:
    if not finite.all():
        raise DataError(
            f"{names[int(finite.argmin())]} is infinite or undefined in some rows. Correct or drop them."
        )


def hashed(rows: pd.DataFrame, names: tuple[str, ...]) -> np.ndarray:
    """Whole numbers hash alike in a partition that holds them as floats, as one with gaps does."""
    keys = np.zeros(len(rows), np.uint64)
    for name in names:
        own = pd.util.hash_pandas_object(rows[name], index=False).to_numpy()
        if pd.api.types.is_float_dtype(rows[name]):
            values = rows[name].to_numpy(np.float64, na_value=0.0)
            own = np.where(values == values.round(), pd.util.hash_array(values.astype(np.int64)), own)
        keys = pd.util.hash_array(keys + own)
    return keys


def products(terms: Any, target: FloatArray, weights: FloatArray) -> FloatArray:
    """The weighted cross-products of the terms and, last, the target or targets."""
    root = np.sqrt(weights)[:, None]
    if sparse.issparse(terms):
        values = sparse.csr_array(
            sparse.hstack([terms, sparse.csr_array(target.reshape(len(root), -1))]).multiply(root)
        )
        return (values.T @ values).toarray()
    values = np.column_stack([terms, target]) * root
    return values.T @ values
