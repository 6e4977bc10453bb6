"""The inner loops of a fit, compiled by Numba on first use, cached on disk, free of the GIL."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from tmi_xr._kernels.arrays import Array

# Sums may be reordered, which lets them vectorise; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}
_F32 = np.float32


@intrinsic
def _bits_as_float(_context: Any, _bits: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float32))

    return types.float32(types.int32), build


@intrinsic
def _smaller(_context: Any, _left: Any, _right: Any) -> Any:
    """A minimum that LLVM will vectorise: Numba's own runs 13 times slower in a reduction."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        less = builder.fcmp_ordered("<", *args, flags=["fast"])
        return builder.select(less, *args, flags=["fast"])

    return types.float32(types.float32, types.float32), build


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def boltzmann_rows(energy: Array, lowest: Array, sums: Array) -> None:
    """Turn float32 energies into exp(lowest − energy) in place, and fill each row's two numbers."""
    for i in range(energy.shape[0]):
        row = energy[i]
        low = row[0]
        for a in range(row.size):
            low = _smaller(row[a], low)  # type: ignore[call-arg]
        total = _F32(0)
        for a in range(row.size):
            # exp(x) = 2ⁿ·2ᶠ with |f| ≤ ½. The floor keeps later products from going subnormal.
            x = (low - row[a]) * _F32(1.4426950408889634)
            x = x if x > _F32(-72) else _F32(-72)
            n = np.floor(x + _F32(0.5))
            f = x - n
            # Chebyshev interpolant of 2ᶠ; its error is far below float32's rounding.
            p = _F32(1.5461444697e-04) * f + _F32(1.3400428177e-03)
            p = p * f + _F32(9.6180566785e-03)
            p = p * f + _F32(5.5503272267e-02)
            p = p * f + _F32(2.4022650922e-01)
            p = p * f + _F32(6.9314720670e-01)
            p = p * f + _F32(1.0)
            bits = np.int32((np.int32(n) + 127) << 23)
            value = p * _bits_as_float(bits)  # type: ignore[call-arg]
            row[a] = value
            total += value
        lowest[i] = low
        sums[i] = total


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def draw_cells(
    cells: Array, row_rate: Array, column_rate: Array, row_luck: Array, column_luck: Array
) -> tuple[Array, Array, Array]:
    """Keep each cell with probability min(1, cell·row_rate·column_rate), divided by that.

    The lucks are uniform on [0, 1). Returns the values, indices and pointers of a CSR matrix.
    """
    n_rows, n_columns = cells.shape
    n_words = (n_columns + 7) // 8
    words = np.zeros((n_rows, n_words), np.uint64)
    pointers = np.zeros(n_rows + 1, np.int32)
    for i in range(n_rows):
        row, kept, rate, luck = cells[i], words[i].view(np.uint8), row_rate[i], row_luck[i]
        count = np.int32(0)
        for a in range(n_columns):
            draw = column_luck[a] + luck
            keep = row[a] * rate * column_rate[a] > draw - np.floor(draw)
            kept[a] = keep
            count = np.int32(count + keep)
        pointers[i + 1] = pointers[i] + count

    indices = np.empty(pointers[-1] + 8, np.int32)
    values = np.empty(pointers[-1], cells.dtype)
    filled = np.empty(n_words + 1, np.int32)
    for i in range(n_rows):
        # Most words are empty. Neither loop branches, as no branch here could be predicted.
        row, row_words, kept = cells[i], words[i], words[i].view(np.uint8)
        n_filled = 0
        for word in range(n_words):
            filled[n_filled] = word
            n_filled += row_words[word] != 0
        place = np.uint64(pointers[i])
        for j in range(n_filled):
            first = np.uint64(filled[j] * 8)
            for step in range(8):
                column = first + np.uint64(step)
                indices[place] = column
                place += np.uint64(kept[column])
        for j in range(pointers[i], pointers[i + 1]):
            a = indices[j]
            values[j] = max(row[a], _F32(1) / (row_rate[i] * column_rate[a]))
    return values, indices[: pointers[-1]], pointers


@njit(nogil=True, cache=True, fastmath=_REORDER, error_model="numpy")
def scatter_matrices(
    values: Array, indices: Array, pointers: Array, points: Array, centres: Array
) -> Array:
    """Return Σ value·(point − centre)(point − centre)ᵀ for each row of a CSR matrix."""
    n_rows, size = centres.shape
    result = np.zeros((n_rows, size, size), points.dtype)
    gathered = np.empty((np.diff(pointers).max(), size), points.dtype)
    for i in range(n_rows):
        count = pointers[i + 1] - pointers[i]
        for j in range(count):
            root, point = np.sqrt(values[pointers[i] + j]), indices[pointers[i] + j]
            for k in range(size):
                gathered[j, k] = root * (points[point, k] - centres[i, k])
        if count:
            np.dot(gathered[:count].T, gathered[:count], result[i])
    return result


@njit(nogil=True, cache=True, fastmath=_REORDER, error_model="numpy")
def solve_positive(matrices: Array, vectors: Array) -> Array:
    """Solve many small positive definite systems by Cholesky.

    A direction whose curvature was lost to rounding is left out of the solution.
    """
    size = vectors.shape[1]
    result = vectors.copy()
    lower = np.zeros((size, size))
    inverse_pivot = np.zeros(size)
    for n in range(len(vectors)):
        x = result[n]
        for i in range(size):
            for j in range(i + 1):
                rest = matrices[n, i, j]
                for k in range(j):
                    rest -= lower[i, k] * lower[j, k]
                if j < i:
                    lower[i, j] = rest * inverse_pivot[j]
                else:
                    usable = rest > 1e-14 * matrices[n, i, i] and rest > 1e-290
                    inverse_pivot[i] = 1 / np.sqrt(rest) if usable else 0.0
            rest = x[i]
            for k in range(i):
                rest -= lower[i, k] * x[k]
            x[i] = rest * inverse_pivot[i]
        for i in range(size - 1, -1, -1):
            x[i] *= inverse_pivot[i]
            for k in range(i):
                x[k] -= lower[i, k] * x[i]
    return result
