"""PERMANOVA (Anderson 2001) on coordinates whose signed squares add up to the distances.

The sums of squares of the N×N distances are then those of the coordinates, signed and added.
"""

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._compare.design import Design

_TIE = 1e-9  # permutations that differ by rounding alone


class Permuted:
    """The points less what the covariates explain, which Freedman and Lane (1983) permute."""

    def __init__(self, points: Array, signs: Array, design: Design) -> None:
        # With strata of one size side by side, each size takes one call to shuffle.
        sizes = np.bincount(design.strata)[design.strata]
        order = np.lexsort((design.strata, sizes))
        self._sizes, self._starts = np.unique(sizes[order], return_index=True)
        self._points, self._signs = np.ascontiguousarray(design.residuals(points)[order]), signs
        self._columns, self._bases = sparse.csr_array(design.columns[order].T), design.bases
        self._total = signed_square(self._points, signs)
        self.tested, self.residual = np.ravel(self._squares(np.arange(len(points))[None]))

    @property
    def cost(self) -> int:
        """The numbers that one permutation holds."""
        return len(self._points) + self._columns.nnz + self._columns.shape[0] * len(self._signs)

    def _squares(self, orders: Array) -> tuple[Array, Array]:
        """Return the tested and the residual sum of squares, for each order of the rows."""
        # Renumbering the rows that each column adds up moves no point in memory.
        columns, count = self._columns, len(orders)
        ends = np.cumsum(np.tile(np.diff(columns.indptr), count))
        moved = np.tile(columns.data, count), orders.take(columns.indices, axis=1).ravel()
        adding = sparse.csr_array((*moved, np.append(0, ends)), (len(ends), len(self._points)))
        sums = (adding @ self._points).reshape(count, -1, len(self._signs))
        known, tested = (signed_square(basis.T @ sums, self._signs) for basis in self._bases)
        return tested, self._total - known - tested

    def count_as_large(self, permutations: int, rng: np.random.Generator) -> int:
        """Permute inside the strata, and count how often F is at least the observed one."""
        orders = np.tile(np.arange(len(self._points)), (permutations, 1))
        for size, part in zip(self._sizes, np.hsplit(orders, self._starts[1:]), strict=True):
            strata = part.reshape(permutations, -1, size)
            rng.permuted(strata, axis=2, out=strata)
        least = _share(self.tested, self.residual)
        return int(np.sum(_share(*self._squares(orders)) >= least - _TIE * abs(least) - _TIE**2))


def _share(tested: Array, residual: Array) -> Array:
    """It rises with the pseudo-F, and is finite where the fit is perfect."""
    return tested / np.where(tested + residual, tested + residual, 1)


def signed_square(values: Array, signs: Array) -> Array:
    return np.einsum("...nk,...nk->...k", values, values) @ signs
