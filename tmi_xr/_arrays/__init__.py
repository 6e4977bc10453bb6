"""The array types that the layers pass around, and small helpers for them."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
# Some rows of a table: a `scipy.sparse.csr_array` or a NumPy array. SciPy ships no types.
Rows: TypeAlias = Any


def dense(rows: Rows) -> Array:
    return rows.toarray() if sparse.issparse(rows) else rows


def pair_products(factors: Array) -> Array:
    """Return the product of each pair of rows i ≤ j."""
    first, second = np.triu_indices(len(factors))
    return factors[first] * factors[second]


@cache
def pair_of(size: int) -> Array:
    """Return the square matrix of positions in `pair_products`."""
    first, second = np.triu_indices(size)
    positions = np.empty((size, size), np.intp)
    positions[first, second] = positions[second, first] = np.arange(first.size)
    return positions


def fixed_signs(points: Array) -> Array:
    """Return the signs that make each column's farthest point positive; of a tie, the first."""
    farthest = [np.argmax(size >= (1 - 1e-6) * size.max()) for size in map(np.abs, points.T)]
    return np.where(points[farthest, np.arange(points.shape[1])] < 0, -1, 1)


def row_dots(left: Array, right: Array) -> Array:
    return np.einsum("nk,nk->n", left, right)


def row_sums(matrix: Rows, values: Array) -> Array:
    """Add up a value for each entry of a CSR matrix."""
    sums, filled = np.zeros(matrix.shape[0]), np.flatnonzero(np.diff(matrix.indptr))
    sums[filled] = np.add.reduceat(values, matrix.indptr[filled])
    return sums


def at_entries(matrix: Rows, of_rows: Array) -> Array:
    """Give each entry of a CSR matrix the value of its row."""
    return np.repeat(of_rows, np.diff(matrix.indptr))


def with_values(matrix: Rows, values: Array) -> Rows:
    """Return a CSR matrix with the same entries and other values."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
