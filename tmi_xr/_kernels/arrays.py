"""The array types that the layers pass around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
# Some rows of a table: a `scipy.sparse.csr_array` or a NumPy array. SciPy ships no types.
Rows: TypeAlias = Any


def dense(rows: Rows) -> Array:
    return rows.toarray() if sparse.issparse(rows) else rows
