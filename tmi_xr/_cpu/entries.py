"""Loops over the entries of a CSR matrix. Dense operands are `padded`, and values are float32."""

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._cpu.lanes import WIDTH, add_multiple, add_product, lane_sum, load, store, zeros

_F32 = np.float32
_STEEPNESS = _F32(5)  # of the rise from dropped to kept; a jump would magnify rounding errors
_ITERATIONS = 5  # of conjugate gradients; always as many, so that rounding makes no jump


@compiled(forceinline=True)
def _dot(left: Array, i: int, right: Array, j: int) -> float:
    total = zeros()
    for k in range(0, left.shape[1], WIDTH):
        total = add_product(total, load(left, i, k), load(right, j, k))
    return lane_sum(total)


@compiled(forceinline=True)
def _add(to: Array, i: int, factor: float, rows: Array, j: int) -> None:
    for k in range(0, to.shape[1], WIDTH):
        store(to, i, k, add_multiple(load(to, i, k), factor, load(rows, j, k)))


@compiled()
def entry_dots(pointers: Array, indices: Array, of_rows: Array, of_columns: Array) -> Array:
    """Return the dot product of each entry's row and column."""
    dots = np.empty(len(indices), _F32)
    for row in range(len(pointers) - 1):
        for entry in range(np.uintp(pointers[row]), np.uintp(pointers[row + 1])):
            dots[entry] = _dot(of_rows, row, of_columns, indices[entry])
    return dots


@compiled()
def add_products(
    pointers: Array, indices: Array, values: Array, right: Array, out: Array, transposed: bool
) -> None:
    """Add the product of the matrix, or of its transpose, with `right` to `out`."""
    for row in range(len(pointers) - 1):
        entries = range(np.uintp(pointers[row]), np.uintp(pointers[row + 1]))
        for k in range(0, out.shape[1], WIDTH):
            if transposed:
                lanes = load(right, row, k)
                for entry in entries:
                    column = indices[entry]
                    store(out, column, k, add_multiple(load(out, column, k), values[entry], lanes))
            else:
                lanes = load(out, row, k)
                for entry in entries:
                    lanes = add_multiple(lanes, values[entry], load(right, indices[entry], k))
                store(out, row, k, lanes)


@compiled()
def thinned(
    pointers: Array, indices: Array, values: Array, of_rows: Array, of_columns: Array
) -> tuple[Array, Array, Array]:
    """Keep a value below its least size by chance, raised to that size, so that sums are unbiased.

    `of_rows` and `of_columns` each hold a factor of that size, and of a uniform random number.
    """
    kept, columns, ends = np.empty(len(values) + 1, _F32), np.empty_like(indices), pointers.copy()
    count = 0
    for row in range(len(pointers) - 1):
        for entry in range(np.uintp(pointers[row]), np.uintp(pointers[row + 1])):
            column = np.uintp(indices[entry])
            least = of_rows[row, 0] * of_columns[column, 0]
            bar = least * of_rows[row, 1] * of_columns[column, 1] + _F32(1e-30)
            share = min((values[entry] / bar - _F32(1)) * _STEEPNESS + _F32(0.5), _F32(1))
            kept[count], columns[count] = share * max(values[entry], least), column
            count += int(share > 0)
        ends[row + 1] = count
    return kept[:count], columns[:count], ends


@compiled(fastmath={"contract", "reassoc", "arcp"})
def solve_scattered(
    pointers: Array,
    indices: Array,
    weights: Array,
    points: Array,
    centres: Array,
    outer: Array,
    diagonals: Array,
    vectors: Array,
    scratch: Array,
) -> None:
    """Replace each row's vector b by H⁻¹b, by conjugate gradients that never form H.

    H = Σ weight·(point − centre)(point − centre)ᵀ + outer·centre·centreᵀ + diag(diagonal), over
    the row's entries. `scratch` has seven rows more than any row has entries.
    """
    inverse, residual, scaled, direction, image = 0, 1, 2, 3, 4
    work, terms, width = scratch[:5], scratch[5:], points.shape[1]
    along = np.zeros(len(terms), _F32)
    for i in range(len(pointers) - 1):
        first, count = pointers[i], pointers[i + 1] - pointers[i]
        for k in range(0, width, WIDTH):
            centre = load(centres, i, k)
            term = add_multiple(zeros(), np.sqrt(outer[i]), centre)
            store(terms, count, k, term)
            squares = add_product(load(diagonals, i, k), term, term)
            for j in range(count):
                term = add_multiple(load(points, indices[first + j], k), -1, centre)
                term = add_multiple(zeros(), np.sqrt(weights[first + j]), term)
                store(terms, j, k, term)
                squares = add_product(squares, term, term)
            store(work, inverse, k, squares)
            store(work, residual, k, load(vectors, i, k))
            store(work, direction, k, zeros())
            store(vectors, i, k, zeros())
        for k in range(width):
            work[inverse, k] = _F32(1) / (work[inverse, k] + _F32(1e-30))
        before, along[count + 1] = _F32(1), 0
        for _ in range(_ITERATIONS):
            for k in range(0, width, WIDTH):
                lanes = add_product(zeros(), load(work, inverse, k), load(work, residual, k))
                store(work, scaled, k, lanes)
            size = _dot(work, scaled, work, residual)
            if not size > _F32(1e-30):
                break
            for k in range(0, width, WIDTH):
                lanes = add_multiple(load(work, scaled, k), size / before, load(work, direction, k))
                store(work, direction, k, lanes)
            for j in range(count + 1):
                along[j] = _dot(terms, j, work, direction)
            for k in range(0, width, WIDTH):
                lanes = add_product(zeros(), load(diagonals, i, k), load(work, direction, k))
                more = zeros()
                for j in range(0, count + 1, 2):  # two sums, so that neither waits for the other
                    lanes = add_multiple(lanes, along[j], load(terms, j, k))
                    more = add_multiple(more, along[j + 1], load(terms, j + 1, k))
                store(work, image, k, add_multiple(lanes, 1, more))
            curvature, before = _dot(work, direction, work, image), size
            if not curvature > 0:
                break
            _add(vectors, i, size / curvature, work, direction)
            _add(work, residual, -size / curvature, work, image)
