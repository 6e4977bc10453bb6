"""Compiled loops over a sparse table's entries. Dense operands are float32, and `padded`."""

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._cpu.lanes import WIDTH, add_multiple, add_product, lane_sum, load, store, zeros
from tmi_xr._cpu.products import on_a_line

Pattern = tuple[Array, Array]  # the pointers and indices of a CSR matrix

_F32 = np.float32
_ITERATIONS = 5  # always as many, so that rounding cannot make the result jump


@compiled(forceinline=True)
def dot(left: Array, i: int, right: Array, j: int) -> float:
    total = zeros()
    for k in range(0, left.shape[1], WIDTH):
        total = add_product(total, load(left, i, k), load(right, j, k))
    return lane_sum(total)


@compiled(forceinline=True)
def add(to: Array, i: int, factor: float, rows: Array, j: int) -> None:
    for k in range(0, to.shape[1], WIDTH):
        store(to, i, k, add_multiple(load(to, i, k), factor, load(rows, j, k)))


@compiled()
def add_entries(pattern: Pattern, values: Array, to: Array, of: Array, transposed: bool) -> None:
    """Add the product of a CSR matrix, or of its transpose, with `of`."""
    pointers, indices = pattern
    for row in range(len(pointers) - 1):
        for entry in range(pointers[row], pointers[row + 1]):
            column = np.intp(indices[entry])
            add(to, column if transposed else row, values[entry], of, row if transposed else column)


@compiled(fastmath={"contract", "reassoc"})
def solve_scattered(
    pattern: Pattern, weights: Array, rows: Array, points: Array, scales: Array, *vectors: Array
) -> Array:
    """Solve H·x = b for each of these rows by conjugate gradients, without ever forming H.

    H = s₀·Σ weight·(point − centre)(point − centre)ᵀ / Σ weight + s₁·centre·centreᵀ + diag(D), with
    s from `scales`. `vectors` are the centres, D and b.
    """
    (pointers, indices), (centres, diagonals, right) = pattern, vectors
    width, most = points.shape[1], 0
    for row in rows:
        most = max(most, pointers[row + 1] - pointers[row])
    terms, work, along = on_a_line(most + 2, width), on_a_line(5, width), np.zeros(most + 2, _F32)
    inverse, residual, scaled, direction, image = 0, 1, 2, 3, 4
    solution = np.zeros(right.shape, _F32)
    for i in range(len(rows)):
        first, count, total = pointers[rows[i]], pointers[rows[i] + 1] - pointers[rows[i]], 1e-300
        for j in range(count):
            total += weights[first + j]
        unit = _F32(min(scales[i, 0] / total, 1e30))
        for k in range(0, width, WIDTH):
            centre = load(centres, i, k)
            term = add_multiple(zeros(), np.sqrt(scales[i, 1]), centre)
            store(terms, count, k, term)
            squares = add_product(load(diagonals, i, k), term, term)
            for j in range(count):
                term = add_multiple(load(points, indices[first + j], k), -1, centre)
                root = np.sqrt(unit * weights[first + j])
                term = add_multiple(zeros(), root, term)
                store(terms, j, k, term)
                squares = add_product(squares, term, term)
            store(work, inverse, k, squares)
            store(work, residual, k, load(right, i, k))
            store(work, direction, k, zeros())
        for k in range(width):
            work[inverse, k] = _F32(1) / (work[inverse, k] + _F32(1e-30))
        before, along[count + 1] = _F32(1), 0
        for _ in range(_ITERATIONS):
            for k in range(0, width, WIDTH):
                lanes = add_product(zeros(), load(work, inverse, k), load(work, residual, k))
                store(work, scaled, k, lanes)
            size = dot(work, scaled, work, residual)
            if not size > _F32(1e-25):
                break
            for k in range(0, width, WIDTH):
                lanes = add_multiple(load(work, scaled, k), size / before, load(work, direction, k))
                store(work, direction, k, lanes)
            for j in range(count + 1):
                along[j] = dot(terms, j, work, direction)
            for k in range(0, width, WIDTH):
                lanes, more = (
                    add_product(zeros(), load(diagonals, i, k), load(work, direction, k)),
                    zeros(),
                )
                for j in range(0, count + 1, 2):  # two sums, so that neither waits for the other
                    lanes = add_multiple(lanes, along[j], load(terms, j, k))
                    more = add_multiple(more, along[j + 1], load(terms, j + 1, k))
                store(work, image, k, add_multiple(lanes, 1, more))
            bend, before = dot(work, direction, work, image), size
            if not bend > 0:
                break
            add(solution, i, size / bend, work, direction)
            add(work, residual, -size / bend, work, image)
    return solution
