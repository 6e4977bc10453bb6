"""The inner loops of a fit."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from tmi_xr._arrays import Array
from tmi_xr._cpu.exponential import exponential
from tmi_xr._cpu.jit import compiled
from tmi_xr._cpu.lanes import WIDTH, add_multiple, lane_sum, load, spread, store, zeros

# Sums may be reordered, which lets them vectorise; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}
_F32 = np.float32
_FADE = _F32(0.25)  # the share of a drawn cell's probability over which its weight rises
_SURE = _F32(1) / (_F32(1) - _FADE)
_PACK = np.uint64(0x0102040810204080)  # multiplies eight bytes of 0 or 1 into the top eight bits


@intrinsic
def _bits_as_float(_context: Any, _bits: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float32))

    return types.float32(types.int32), build


@intrinsic
def _float_as_bits(_context: Any, _value: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.int32))

    return types.int32(types.float32), build


@intrinsic
def _lowest_bit(_context: Any, _bits: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), build


@intrinsic
def _smaller(_context: Any, _left: Any, _right: Any) -> Any:
    """A minimum that LLVM will vectorise: Numba's own runs 13 times slower in a reduction."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        less = builder.fcmp_ordered("<", *args, flags=["fast"])
        return builder.select(less, *args, flags=["fast"])

    return types.float32(types.float32, types.float32), build


@compiled(forceinline=True, fastmath=True)
def log1p_share(z: Any) -> Any:
    """ln(1 + z)/z in float32 for z ≥ 0, as 1 + z = 2ⁿ·(1 + s)/(1 − s) with |s| < 0.18."""
    z = _F32(z) if z > _F32(1e-20) else _F32(1e-20)
    n = np.int32(_float_as_bits((_F32(1) + z) * _F32(1.41421356)) >> 23) - np.int32(127)  # type: ignore[call-arg]
    power = _bits_as_float(np.int32((n + 127) << 23))  # type: ignore[call-arg]
    s = (z + (_F32(1) - power)) / (z + _F32(1) + power)
    t = s * s
    series = _F32(2) + t * (_F32(2 / 3) + t * (_F32(2 / 5) + t * _F32(2 / 7)))
    return (_F32(n) * _F32(0.69314718) + s * series) / z


@compiled()
def fill_cells(
    cells: Array, pointers: Array, indices: Array, patterns: Array, value: float
) -> None:
    """Set the cells that each row's pattern, a row of a CSR matrix, lists."""
    for row, pattern in enumerate(patterns):
        for entry in range(pointers[pattern], pointers[pattern + 1]):
            cells[row, indices[entry]] = value


@compiled(fastmath=True)
def boltzmann_rows(energy: Array, lowest: Array, sums: Array) -> None:
    """Turn float32 energies into exp(lowest − energy) in place, and fill each row's two numbers."""
    for i in range(energy.shape[0]):
        row = energy[i]
        low = row[0]
        for a in range(row.size):
            low = _smaller(row[a], low)  # type: ignore[call-arg]
        whole, totals = row.size // WIDTH * WIDTH, zeros()
        for a in range(0, whole, WIDTH):
            lanes = exponential(add_multiple(spread(low), -1, load(energy, i, a)))
            store(energy, i, a, lanes)
            totals = add_multiple(totals, 1, lanes)
        total = lane_sum(totals)
        for a in range(whole, row.size):
            row[a] = exponential(low - row[a])
            total += row[a]
        lowest[i] = low
        sums[i] = total


@compiled(fastmath=True)
def draw_cells(
    cells: Array, row_rate: Array, column_rate: Array, row_uniform: Array, column_uniform: Array
) -> tuple[Array, Array, Array]:
    """Keep each cell with probability p = cell·row_rate·column_rate, weighted to be unbiased.

    A cell's threshold is the sum of its two uniforms, modulo 1. Its weight fades in as p passes
    that, so rounding cannot make the result jump. Returns the three arrays of a CSR matrix.
    """
    n_rows, n_columns = cells.shape
    n_words = (n_columns + 63) // 64
    words = np.empty((n_rows, n_words), np.uint64)  # a bit for each cell
    eights = np.zeros(8 * n_words, np.uint64)  # a byte for each cell of one row
    kept, pointers = eights.view(np.uint8), np.zeros(n_rows + 1, np.int32)
    for i in range(n_rows):
        row, packed, rate, luck = cells[i], words[i].view(np.uint8), row_rate[i], row_uniform[i]
        count = np.int32(0)
        for a in range(n_columns):
            draw = column_uniform[a] + luck
            keep = row[a] * rate * column_rate[a] > draw - np.floor(draw)
            kept[a] = keep
            count = np.int32(count + keep)
        for j in range(eights.size):
            packed[j] = eights[j] * _PACK >> np.uint64(56)
        pointers[i + 1] = pointers[i] + count

    indices = np.empty(pointers[-1] + 1, np.int32)
    values = np.empty(pointers[-1], np.float32)
    for i in range(n_rows):
        row, place = cells[i], np.uint64(pointers[i])
        for word in range(n_words):
            bits = words[i, word]
            while True:
                # Four bits at a time, present or not, as no branch on one could be predicted.
                for _ in range(4):
                    indices[place] = 64 * word + _lowest_bit(bits)  # type: ignore[call-arg]
                    place += np.uint64(bits != 0)
                    bits &= bits - np.uint64(1)
                if not bits:
                    break
        for cell in range(np.uint64(pointers[i]), place):
            column = np.uint32(indices[cell])
            draw = column_uniform[column] + row_uniform[i]
            p = min(row[column] * row_rate[i] * column_rate[column], _SURE)
            fade, beyond = _FADE * p, max(p - _F32(1), _F32(0))
            share = min(max(p - (draw - np.floor(draw)), _F32(0)), fade)
            mean_share = fade * (p - fade / _F32(2)) - beyond * beyond / _F32(2)
            values[cell] = row[column] * share / max(mean_share, _F32(1e-36))
    return values, indices[: pointers[-1]], pointers


@compiled()
def append_columns(
    values: Array,
    indices: Array,
    pointers: Array,
    shift: int,
    all_values: Array,
    all_indices: Array,
    places: Array,
) -> None:
    """Copy each row of a CSR matrix to its place in a wider one, and move the place on."""
    for i in range(len(places)):
        start, place, count = pointers[i], places[i], pointers[i + 1] - pointers[i]
        to_values, to_indices = all_values[place:], all_indices[place:]
        from_values, from_indices = values[start:], indices[start:]
        for j in range(count):
            to_values[j], to_indices[j] = from_values[j], from_indices[j] + shift
        places[i] += count


@compiled(fastmath=_REORDER)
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
