"""Z and its first moments over chosen states, fused so that no cell leaves the nearest caches.

A tile is `WIDTH` samples, one in each lane. Dense operands are float32, and `padded`.
"""

from typing import Any

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.compiled import log1p_share
from tmi_xr._cpu.entries import Pattern, add, dot
from tmi_xr._cpu.exponential import HIGHEST, exponential
from tmi_xr._cpu.jit import compiled
from tmi_xr._cpu.lanes import WIDTH, add_multiple, add_product, load, store, zeros
from tmi_xr._cpu.products import on_a_line, six_rows

_F32 = np.float32
_BAND = 120  # states at a time
_OVERFLOWED = 1e26  # just under the exponential of the highest logit
_MOST_SHIFTS = 50


@compiled(fastmath=True)
def partition_sums(
    logits: Array,
    rows: Array,
    points: Array,
    drawn: tuple[Array, Array, Array],
    pattern: Pattern,
    size: int,
    sums: Array,
    n_means: int,
    by_state: tuple[Array, Array, bool],
    missing: tuple[Array, Array, Array],
    saturation: Any,
) -> None:
    """Sum exp(logits·point) over the `drawn` states, weighted. A row's entries count once.

    A row of `logits` is −λ, a shift and 1, and a row of `points` is Y, 1 and 0; Y has `size`
    numbers. The shift is lowered if need be. `sums` gets Z·⟨Y⟩ for `n_means` components, and at
    `size` Z itself, both times exp(shift).

    `by_state` is an array over the states, the rows' w, and whether q is normalised. Unless that
    array is empty, Σ w·q·(λ, 1) is added to it.

    `missing` is the arrays of a `Missing`, or empty. With a float32 `saturation` s and no shift, a
    cell c counts as c/(1 + s·c), and `sums` gets Σ ln(1 + s·c)/s after Z.
    """
    (states, weights, log_weights), (moments, row_weights, normalised) = drawn, by_state
    width, keep = points.shape[1], len(moments) > 0
    padded_count = -(-len(states) // 6) * 6
    left, gathered = on_a_line(padded_count, width), on_a_line(padded_count * keep, width)
    own_share = np.ones(len(points), _F32)  # of an entry, beyond what its being drawn gives it
    for j in range(len(states)):
        add(left, j, 1, points, states[j])
        left[j, size + 1] = log_weights[j]
        own_share[states[j]] -= weights[j]
    left[len(states) :, size + 1] = -1e30
    (gap_pointers, gap_states, gaps_of), veiled = missing, len(missing[2]) > 0
    veil = on_a_line((padded_count + 1) * veiled, WIDTH)  # its last row takes states not drawn
    places = np.full(len(points) * veiled, padded_count)
    for j in range(len(states) * veiled):
        places[states[j]] = j

    right, powers, means = (
        on_a_line(size + 2, WIDTH),
        on_a_line(WIDTH, width),
        on_a_line(max(n_means, 1), WIDTH),
    )
    cells = on_a_line(padded_count if keep else _BAND, WIDTH)
    partial, totals = on_a_line(1, WIDTH), np.empty(WIDTH)
    free, free_part = np.empty(WIDTH), np.empty(WIDTH, _F32)
    most = 0
    for row in rows:
        most = max(most, pattern[0][row + 1] - pattern[0][row])
    own_states, own_cells = np.empty(most, np.intp), on_a_line(1, most + WIDTH)
    for first in range(0, len(rows), WIDTH):
        tile = rows[first : first + WIDTH]
        if veiled:
            veil[:] = 1
            for i in range(len(tile)):
                gaps = gaps_of[tile[i]]
                for j in range(gap_pointers[gaps], gap_pointers[gaps + 1]):
                    veil[places[gap_states[j]], i] = 0
        for _ in range(_MOST_SHIFTS):
            for i in range(len(tile)):
                for k in range(size + 2):
                    right[k, i] = logits[tile[i], k]
            totals[:] = 0
            free[:] = 0
            for start in range(0, padded_count, _BAND):
                band = left[start : start + _BAND]
                out = cells[start * keep :][: len(band)]
                for j in range(0, len(band), 6):
                    six_rows(band, right, out, j, 0, (0, size + 2), False)
                for j in range(len(band)):
                    lanes = exponential(load(out, j, 0))
                    if veiled:
                        lanes = add_product(zeros(), lanes, load(veil, start + j, 0))
                    store(out, j, 0, lanes)
                if saturation:
                    _saturate(out, weights[start:], saturation, free_part)
                    for i in range(WIDTH):
                        free[i] += free_part[i]
                lanes = zeros()
                for j in range(len(band)):
                    lanes = add_multiple(lanes, 1, load(out, j, 0))
                store(partial, 0, 0, lanes)
                for i in range(WIDTH):
                    totals[i] += partial[0, i]
                for k in range(0, n_means, 6):
                    six_rows(band.T[:n_means], out, means, k, 0, (0, len(band)), start > 0)
            overflowed = False
            for i in range(len(tile)):
                if totals[i] > _OVERFLOWED:
                    logits[tile[i], size] -= HIGHEST
                    overflowed = True
            if not overflowed:
                break

        for i in range(len(tile)):
            row, total = tile[i], totals[i]
            count = _own_cells(logits, row, points, pattern, own_share, own_states, own_cells)
            for k in range(n_means):
                sums[row, k] = means[k, i]
            for j in range(count):
                cell, share = own_cells[0, j], own_share[own_states[j]]
                if saturation:
                    free[i] += share * cell * log1p_share(saturation * cell)
                    cell /= _F32(1) + saturation * cell
                own_cells[0, j] = cell = share * cell
                total += cell
                if n_means:
                    add(sums, row, cell, points, own_states[j])
            sums[row, size] = total = max(total, 1e-6 * totals[i])
            sums[row, size + 1] = free[i]
            if keep:
                factor = row_weights[row] * (
                    1 / total if normalised else np.exp(-np.float64(logits[row, size]))
                )
                factor = min(factor, 1e25 / total)  # only a pass that will be rejected gets there
                for k in range(size):
                    powers[i, k] = -factor * logits[row, k]
                powers[i, size] = factor
                for j in range(count):
                    add(moments, own_states[j], own_cells[0, j], powers, i)
        for j in range(0, padded_count * keep, 6):
            for k in range(0, size + 1, WIDTH):
                six_rows(cells, powers, gathered, j, k, (0, len(tile)), True)
    for j in range(len(states) * keep):
        add(moments, states[j], 1, gathered, j)


@compiled(forceinline=True, fastmath=True)
def _own_cells(
    logits: Array,
    row: int,
    points: Array,
    pattern: Pattern,
    share: Array,
    states: Array,
    cells: Array,
) -> int:
    """Fill in the states and cells of a row's entries that have a share, and return how many.

    In separate loops without branches, no entry waits for the one before it.
    """
    (pointers, indices), count = pattern, 0
    for entry in range(pointers[row], pointers[row + 1]):
        states[count] = indices[entry]
        count += share[indices[entry]] != 0
    for j in range(count):
        cells[0, j] = dot(logits, row, points, states[j])
    for j in range(0, count, WIDTH):
        store(cells, 0, j, exponential(load(cells, 0, j)))
    return count


@compiled(fastmath=True)
def _saturate(cells: Array, weights: Array, saturation: float, free: Array) -> None:
    """The cells hold their states' `weights` as factors."""
    free[:] = 0
    for j in range(min(len(cells), len(weights))):
        row, unit = cells[j], saturation / weights[j]
        for i in range(len(row)):
            crowding = unit * row[i]
            free[i] += row[i] * log1p_share(crowding)
            row[i] /= _F32(1) + crowding
