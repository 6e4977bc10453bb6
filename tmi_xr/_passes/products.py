"""Products of a table with factors. Factors in float32 take the compiled loops."""

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows, at_entries, row_dots, with_values

_GATHER_BELOW = 0.25  # products for each cell, under which picking the entries' factors is quicker
_TILE_CELLS = 2**18  # so that a tile stays in cache


def product(
    matrix: Rows, right: Array, *, transposed: bool = False, compiled: bool = True
) -> Array:
    """Return matrix·right, or matrixᵀ·right, in the type of `right`."""
    if compiled and sparse.issparse(matrix) and right.dtype == np.float32:
        from tmi_xr._cpu.entries import add_products
        from tmi_xr._cpu.lanes import padded, zeros_in_lanes

        out = zeros_in_lanes(matrix.shape[transposed], right.shape[1])
        values = matrix.data.astype(np.float32, copy=False)
        add_products(matrix.indptr, matrix.indices, values, padded(right), out, transposed)
        return out[:, : right.shape[1]]
    if sparse.issparse(matrix):
        matrix = with_values(matrix, matrix.data.astype(right.dtype, copy=False))
    else:
        matrix = matrix.astype(right.dtype, copy=False)
    return (matrix.T if transposed else matrix) @ right


def entry_energies(matrix: Rows, intensive: Array, extensive: Array) -> Array:
    """Return λY at the entries of a CSR matrix, in the type of `extensive`."""
    if extensive.dtype == np.float32:
        from tmi_xr._cpu.entries import entry_dots
        from tmi_xr._cpu.lanes import padded

        return entry_dots(matrix.indptr, matrix.indices, padded(intensive), padded(extensive))
    (n_rows, width), parts = matrix.shape, []
    if matrix.nnz * intensive.shape[1] <= _GATHER_BELOW * n_rows * width:
        return row_dots(intensive[at_entries(matrix, np.arange(n_rows))], extensive[matrix.indices])
    height = max(16, _TILE_CELLS // width)
    places = at_entries(matrix, np.arange(n_rows) % height * width) + matrix.indices
    for start in range(0, n_rows, height):
        own = slice(*matrix.indptr[[start, min(start + height, n_rows)]])
        parts.append((intensive[start : start + height] @ extensive.T).take(places[own]))
    return np.concatenate(parts)
