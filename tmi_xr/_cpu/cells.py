"""Sums over the cells of a table, fused so that no cell leaves the nearest cache."""

from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.exponential import exponential
from tmi_xr._cpu.jit import compiled
from tmi_xr._cpu.lanes import WIDTH, add_multiple, load, spread, store, zeros, zeros_in_lanes

_ROWS = 6  # of a product at a time: with two registers each, even AVX2 has room for them
_BAND = 20 * _ROWS  # rows of cells at a time, which with their operands fill 32 kB


class Side(NamedTuple):
    """Some samples with their λ, or some states with their Y."""

    points: Array  # of all, in float32
    offsets: Array  # of all, in float32
    chosen: Array
    weights: Array  # of the chosen, in float32


def add_cell_sums(inner: Side, outer: Side, size: int, totals: Array, sums: Array) -> None:
    """Add Σ cell to `totals` and Σ cell·point to `sums`, over the inner side, for each outer one.

    A cell is exp(offset + offset − point·point) times the two weights, for points of `size`
    numbers. `sums` may have fewer columns.
    """
    scratch = zeros_in_lanes(2 * size + 2 + _BAND, WIDTH)
    parts = scratch[: size + 1], scratch[size + 1 : -_BAND], scratch[-_BAND:]
    _add_cell_sums(*inner, *outer, *parts, totals, sums)


@compiled(fastmath=True)
def _add_cell_sums(
    of_inner: Array,
    inner_offsets: Array,
    inner_chosen: Array,
    inner_weights: Array,
    outer: Array,
    outer_offsets: Array,
    chosen: Array,
    outer_weights: Array,
    lanes: Array,
    partial: Array,
    cells: Array,
    totals: Array,
    sums: Array,
) -> None:
    """Each lane holds one outer point. The last rows of `lanes` and `partial` are for scalars."""
    size, n_sums = len(lanes) - 1, sums.shape[1]
    inner = np.empty((len(inner_chosen), size), np.float32)
    for j, row in enumerate(inner_chosen):
        for k in range(size):
            inner[j, k] = of_inner[row, k]
    for first in range(0, len(chosen), WIDTH):
        count = min(WIDTH, len(chosen) - first)
        for i in range(count):
            for k in range(size):
                lanes[k, i] = outer[chosen[first + i], k]
            lanes[size, i] = outer_offsets[chosen[first + i]]
        offsets = load(lanes, size, 0)
        for start in range(0, len(inner), _BAND):
            band, total = inner[start : start + _BAND], zeros()
            for j in range(0, len(band), _ROWS):
                _product(band, lanes, cells, j, False)
            for j in range(len(band)):
                logits = add_multiple(spread(inner_offsets[inner_chosen[start + j]]), 1, offsets)
                values = exponential(add_multiple(logits, -1, load(cells, j, 0)))
                values = add_multiple(zeros(), inner_weights[start + j], values)
                store(cells, j, 0, values)
                total = add_multiple(total, 1, values)
            store(partial, size, 0, total)
            for i in range(count):  # in float64, since ln Z enters the objective
                totals[chosen[first + i]] += outer_weights[first + i] * partial[size, i]
            for k in range(0, n_sums, _ROWS):
                _product(band.T[:n_sums], cells, partial, k, start > 0)
        for i in range(count * (len(inner) > 0)):
            for k in range(n_sums):
                sums[chosen[first + i], k] += outer_weights[first + i] * partial[k, i]


@compiled(forceinline=True)
def _product(left: Array, right: Array, out: Array, row: int, add: bool) -> None:
    """Put six rows of left·right into `out`, or add them. `right` is one lane wide."""
    last, unsigned = len(left) - 1, np.uintp  # a row past the end repeats the last one
    a, b, c = unsigned(row), unsigned(min(row + 1, last)), unsigned(min(row + 2, last))
    d, e = unsigned(min(row + 3, last)), unsigned(min(row + 4, last))
    f = unsigned(min(row + 5, last))
    sa = sb = sc = sd = se = sf = zeros()
    for k in range(unsigned(left.shape[1])):
        lanes = load(right, k, 0)
        sa, sb = add_multiple(sa, left[a, k], lanes), add_multiple(sb, left[b, k], lanes)
        sc, sd = add_multiple(sc, left[c, k], lanes), add_multiple(sd, left[d, k], lanes)
        se, sf = add_multiple(se, left[e, k], lanes), add_multiple(sf, left[f, k], lanes)
    if add:
        sa, sb = add_multiple(sa, 1, load(out, a, 0)), add_multiple(sb, 1, load(out, b, 0))
        sc, sd = add_multiple(sc, 1, load(out, c, 0)), add_multiple(sd, 1, load(out, d, 0))
        se, sf = add_multiple(se, 1, load(out, e, 0)), add_multiple(sf, 1, load(out, f, 0))
    store(out, a, 0, sa)
    store(out, b, 0, sb)
    store(out, c, 0, sc)
    store(out, d, 0, sd)
    store(out, e, 0, se)
    store(out, f, 0, sf)
