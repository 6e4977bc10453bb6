"""The float32 products of a pass, in which one side is a tile and the other is thin.

BLAS first copies both operands into its own layout, which with so few components costs about as
much as the arithmetic. These read the tile where it lies.
"""

import math
from typing import Any

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._cpu.lanes import WIDTH, add_multiple, load, store, zeros

_ROWS = 6  # of the result at a time: with two registers each, even AVX2 has room for them
_THIN = 48  # the shortest side, past which BLAS's copies pay
_DEPTH = 256  # terms summed at a time, which also bounds their rounding error
_CACHED = 2**13  # entries of the right operand that stay in the nearest cache
_LINE = 64  # bytes in a line of the cache


def product(left: Array, right: Array, out: Array | None = None) -> Array:
    """Return left @ right. `right` and `out` must be C-contiguous."""
    whole = right.shape[1] // WIDTH * WIDTH
    if right.dtype != np.float32 or not whole or min(*left.shape, whole) > _THIN:
        return np.matmul(left, right, out=out)
    if out is None:
        out = aligned((len(left), right.shape[1]))
    assert right.flags.c_contiguous
    assert out.flags.c_contiguous
    assert (*out.shape, left.shape[1]) == (len(left), right.shape[1], len(right))
    _product(np.ascontiguousarray(left), right, out, whole)
    if whole < right.shape[1]:
        out[:, whole:] = left @ right[:, whole:]
    return out


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Return an empty array that starts on a cache line, so that no load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + _LINE, np.uint8)
    return spare[-spare.ctypes.data % _LINE :][:size].view(dtype).reshape(shape)


def padded(matrix: Array, spare: int = 0) -> Array:
    """Return a matrix in float32, with columns of zeros added up to a whole number of lanes."""
    result = aligned((len(matrix), -(-(matrix.shape[1] + spare) // WIDTH) * WIDTH))
    result[:, : matrix.shape[1]], result[:, matrix.shape[1] :] = matrix, 0
    return result


def as_right_operand(matrix: Array) -> Array:
    """Lay a thin matrix out for `product`, which may give it more columns, of zeros."""
    if matrix.dtype == np.float32 and matrix.shape[1] % WIDTH > WIDTH // 8:
        return padded(matrix)
    return np.ascontiguousarray(matrix)


@compiled()
def on_a_line(n_rows: int, width: int) -> Array:
    """`aligned` for compiled code, in float32 and filled with zeros."""
    spare = np.zeros(n_rows * width + _LINE, np.float32)
    return spare[-np.intp(spare.ctypes.data) % _LINE // 4 :][: n_rows * width].reshape(
        n_rows, width
    )


@compiled(forceinline=True)
def six_rows(
    left: Array, right: Array, out: Array, row: int, column: int, terms: tuple[int, int], add: bool
) -> None:
    """Set one strip of `out` to the range `terms` of its sums, or add that to it."""
    last, unsigned = len(left) - 1, np.uintp  # a row past the end repeats the last one
    a, b, c = unsigned(row), unsigned(min(row + 1, last)), unsigned(min(row + 2, last))
    d, e = unsigned(min(row + 3, last)), unsigned(min(row + 4, last))
    f = unsigned(min(row + 5, last))
    sa = sb = sc = sd = se = sf = zeros()
    for k in range(unsigned(terms[0]), unsigned(terms[1])):
        lanes = load(right, k, column)
        sa, sb = add_multiple(sa, left[a, k], lanes), add_multiple(sb, left[b, k], lanes)
        sc, sd = add_multiple(sc, left[c, k], lanes), add_multiple(sd, left[d, k], lanes)
        se, sf = add_multiple(se, left[e, k], lanes), add_multiple(sf, left[f, k], lanes)
    if add:
        sa = add_multiple(sa, 1, load(out, a, column))
        sb = add_multiple(sb, 1, load(out, b, column))
        sc = add_multiple(sc, 1, load(out, c, column))
        sd = add_multiple(sd, 1, load(out, d, column))
        se = add_multiple(se, 1, load(out, e, column))
        sf = add_multiple(sf, 1, load(out, f, column))
    store(out, a, column, sa)
    store(out, b, column, sb)
    store(out, c, column, sc)
    store(out, d, column, sd)
    store(out, e, column, se)
    store(out, f, column, sf)


@compiled()
def _product(left: Array, right: Array, out: Array, n_columns: int) -> None:
    depth = len(right)
    span = _CACHED // min(depth, _DEPTH) // WIDTH * WIDTH
    for start in range(0, n_columns, span):
        for first in range(0, depth, _DEPTH):
            terms = first, min(first + _DEPTH, depth)
            for row in range(0, len(left), _ROWS):
                for column in range(start, min(start + span, n_columns), WIDTH):
                    six_rows(left, right, out, row, column, terms, first > 0)


@compiled(fastmath=True)
def scatter_matrices(
    values: Array, indices: Array, pointers: Array, points: Array, centres: Array, size: int
) -> Array:
    """Return Σ value·(point − centre)(point − centre)ᵀ for each row of a CSR matrix.

    `points` and `centres` have `size` columns, and are `padded`.
    """
    width = points.shape[1]
    result = np.zeros((len(centres), size, size))
    depth = max(32, _CACHED // 2 // width)
    offsets = on_a_line(depth, width)
    transposed, lower = offsets.T, np.empty((width, width), np.float32)
    for i in range(len(centres)):
        start, stop = pointers[i], pointers[i + 1]
        for first in range(start, max(stop, start + 1), depth):
            count = min(depth, stop - first)
            for j in range(count):
                cell = np.uintp(first + j)
                root = np.sqrt(values[cell])
                for k in range(0, width, WIDTH):
                    offset = add_multiple(load(points, indices[cell], k), -1, load(centres, i, k))
                    store(offsets, j, k, add_multiple(zeros(), root, offset))
            for row in range(0, size, _ROWS):
                for column in range(0, min(row + _ROWS, size), WIDTH):
                    six_rows(transposed, offsets, lower, row, column, (0, count), first > start)
        for j in range(size):
            for k in range(j + 1):
                result[i, j, k] = result[i, k, j] = lower[j, k]
    return result
