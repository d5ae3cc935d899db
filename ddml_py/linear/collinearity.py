"""Which columns to keep: from left to right, those that the kept ones do not explain."""

from dataclasses import dataclass

import numpy as np

from ddml_py.arrays import BoolArray, FloatArray, fits_float32

_FIRST_LOOK = 32


@dataclass(frozen=True)
class RankRule:
    """A column goes if the norm that the kept ones leave of it is at most a share of its own."""

    share: float = 1e-10
    share_if_rounded: float = 1e-6
    """For fractions stored as float32, whose rounding blurs an exact dependence."""
    about_mean: bool = True
    """Whether its own norm is taken after centring, in a model with a constant."""

    def shares(self, matrix: FloatArray) -> FloatArray:
        """The share that applies to each column."""
        shares = np.full(matrix.shape[1], self.share)
        if self.share != self.share_if_rounded:
            first = matrix[:_FIRST_LOOK]
            with np.errstate(over="ignore", invalid="ignore"):
                blurred = (np.abs(first.astype(np.float32) - first) > 0).any(axis=0)
            shares[[j for j in np.flatnonzero(~blurred) if _is_rounded(matrix[:, j])]] = self.share_if_rounded
        return shares


UNIT_FREE = RankRule()
R_LM = RankRule(share=1e-7, share_if_rounded=1e-7, about_mean=False)


def _is_rounded(column: FloatArray) -> bool:
    return bool(np.any(np.abs(column - np.rint(column)) > 0)) and fits_float32(column)


def keep_in_order(triangle: FloatArray, floors: FloatArray) -> tuple[BoolArray, FloatArray]:
    """Drop each column of a QR factor whose remaining norm is at most its floor.

    Returns the columns kept, and the factor turned so that they form a triangle, one row for each.
    Columns past the last floor, such as targets, are turned along.
    """
    factor = np.array(triangle, order="C")
    kept = np.zeros(len(floors), np.bool_)
    rank = 0
    for j, floor in enumerate(floors):
        # Column j is zero below row j, so a reflection touches one row more than there are dropped columns.
        block = factor[rank : j + 1, j:]
        norm = np.sqrt(block[:, 0] @ block[:, 0])
        if norm <= floor:
            continue
        if len(block) > 1:
            mirror = block[:, 0].copy()
            mirror[0] += np.copysign(norm, mirror[0])
            block -= np.outer(mirror / (norm * abs(mirror[0])), mirror @ block)
            block[1:, 0] = 0.0
        kept[j] = True
        rank += 1
    return kept, factor[:rank]
