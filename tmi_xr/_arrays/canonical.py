"""Any SciPy sparse matrix as checked CSR."""

import copy

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Rows
from tmi_xr._errors import InputError


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """Return the type in which values of this type are added up."""
    if dtype.kind == "f" or dtype == np.uint64:
        return np.dtype(np.float64 if dtype.kind == "f" else np.uint64)
    return np.dtype(np.int64)


def canonical_csr(matrix: Rows) -> Rows:
    """Return a copy with indices in range and sorted, repeats added up and no stored zeros."""
    if matrix.dtype.kind not in "biuf":
        raise InputError(
            f"The table must hold real numbers, not {matrix.dtype}. Convert it with .astype(float)."
        )
    try:
        if matrix.format in ("csr", "csc", "bsr"):
            # SciPy's conversions trust the indices. Its check rebinds attributes, hence the copy.
            matrix = copy.copy(matrix)
            matrix.check_format(full_check=True)
        elif matrix.format == "coo":
            matrix = sparse.coo_array((matrix.data, matrix.coords), shape=matrix.shape)
    except ValueError as error:
        raise InputError(
            f"The sparse matrix of shape {matrix.shape} is malformed: {error}. Build it again with "
            "a shape that holds every index."
        ) from error
    rows = sparse.csr_array(matrix, copy=True)
    rows.sum_duplicates()
    if rows.nnz < matrix.nnz and rows.dtype.kind != "f" and rows.dtype.itemsize < 8:
        # The sums may have wrapped around.
        entries = matrix.tocoo()
        rows = sparse.csr_array((entries.data.astype(np.int64), entries.coords), matrix.shape)
    rows.eliminate_zeros()
    return rows
