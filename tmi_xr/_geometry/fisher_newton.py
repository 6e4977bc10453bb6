"""Undamped Newton steps on the Fisher energy of a path, compiled. Importing this loads Numba.

Most geodesics are easy, and on those NumPy's overheads are most of the time. `table` has a row for
1, each Y_k and each product Y_j·Y_k, and `place[j, k]` is the row of that product.
"""

import math

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled

_compiled = compiled(fastmath={"contract", "reassoc"})
_MOST_STEPS = 15
_LEAST_PIVOT = 1e-9  # of the second moments that it comes from, or it is mostly rounding
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@_compiled
def measure(nodes: Array, table: Array, offset: Array, centred: bool) -> tuple[Array, Array]:
    """Return √q at the nodes, and the squared segments."""
    (n, k), d = nodes.shape, offset.size
    roots, squares = np.empty((n, d)), np.empty(n - 1)
    for i in range(n):
        row = roots[i]
        for a in range(d):
            row[a] = offset[a]
        for j in range(k):
            point, y = nodes[i, j], table[1 + j]
            for a in range(d):
                row[a] += point * y[a]
        # If this misses the lowest energy by much, the bounds below are hit and the total says so.
        lowest, total = 0.0, 0.0
        for a in range(0, d if centred else 0, 1 + d // 64):
            lowest = row[a] if a == 0 else min(lowest, row[a])
        for a in range(d):
            # exp(x) as exp(x/1024)^1024, which vectorises where the library's exp does not.
            x, value = min(max(lowest - row[a], -600.0), 600.0) / 2048, 0.0
            for coefficient in _TAYLOR:
                value = value * x + coefficient
            for _ in range(10):
                value *= value
            row[a] = value
            total += value * value
        scale = np.nan if total > 1e250 else total**-0.5 if centred else 1.0
        for a in range(d):
            row[a] *= scale
        if i:
            before, total = roots[i - 1], 0.0
            for a in range(d):
                total += (row[a] - before[a]) ** 2
            squares[i - 1] = 4 * total
    return roots, squares


@_compiled
def settle(
    nodes: Array, table: Array, place: Array, offset: Array, centred: bool, tolerance: float
) -> tuple[Array, Array, bool]:
    """Return nodes, squared segments, and whether they are at a clear minimum of the energy."""
    roots, squares = measure(nodes, table, offset, centred)
    for _ in range(_MOST_STEPS):
        sums, total = _sums(roots, table), squares.sum()
        step, promised = _step(sums, place, centred, 1.0)
        done = promised <= tolerance * total
        if np.isnan(promised):
            step, promised = _step(sums, place, centred, 0.0)
        for halvings in range(8):
            trial = nodes.copy()
            for entry in range(step.size):
                trial[1 + entry // len(place), entry % len(place)] += step[entry] * 0.5**halvings
            roots, tried = measure(trial, table, offset, centred)
            if done or tried.sum() < total:
                break
        if not tried.sum() < total:
            return nodes, squares, done
        nodes, squares = trial, tried
        if done:
            return nodes, squares, True
    return nodes, squares, False


@_compiled
def _sums(roots: Array, table: Array) -> Array:
    """Sum the table under q, the overlap and the strain of `FisherEnergy`, three rows a node."""
    n, d = roots.shape
    weights = np.empty((3 * n - 6, d))
    for i in range(n - 2):
        before, here, after = roots[i], roots[i + 1], roots[i + 2]
        q, overlap, strain = weights[3 * i], weights[3 * i + 1], weights[3 * i + 2]
        for a in range(d):
            q[a] = here[a] * here[a]
        for a in range(d):
            overlap[a] = here[a] * after[a]
        for a in range(d):
            strain[a] = here[a] * (2 * here[a] - before[a] - after[a])
    return np.dot(weights, table.T)


@_compiled
def _centred(sums: Array, product: int, i: int, j: int, mean_i: float, mean_j: float) -> float:
    return sums[product] - mean_i * sums[1 + j] - mean_j * (sums[1 + i] - mean_i * sums[0])


@_compiled
def _step(sums: Array, place: Array, centred: bool, exact: float) -> tuple[Array, float]:
    """Return Newton's step (Gauss-Newton's for `exact` = 0) and its promise; NaN if indefinite."""
    k, free = len(place), len(sums) // 3
    size, width = free * k, 2 * k
    # Row r of the band holds the Hessian's entries from (r, r) on.
    band, step, floor = np.zeros((size, width)), np.empty(size), np.empty(size)
    for node in range(free):
        q, overlap, strain = sums[3 * node], sums[3 * node + 1], sums[3 * node + 2]
        for i in range(k):
            row, mean = node * k + i, centred * q[1 + i]
            step[row] = 2 * (strain[1 + i] - mean * strain[0])
            floor[row] = _LEAST_PIVOT * q[place[i, i]]
            for j in range(i, k):
                metric = _centred(q, place[i, j], i, j, mean, centred * q[1 + j])
                bend = _centred(strain, place[i, j], i, j, mean, centred * q[1 + j])
                band[row, j - i] = 2 * metric + exact * (bend - 2 * centred * strain[0] * metric)
            for j in range(k if node + 1 < free else 0):
                onward = centred * sums[3 * node + 3, 1 + j]
                band[row, k + j - i] = -_centred(overlap, place[i, j], i, j, mean, onward)
    promised = 0.0
    for row in range(size):
        pivot = band[row]
        if not pivot[0] > floor[row]:
            return step, np.nan
        promised += step[row] ** 2 / pivot[0]
        for ahead in range(1, min(width, size - row)):
            ratio, later, tail = pivot[ahead] / pivot[0], band[row + ahead], pivot[ahead:]
            step[row + ahead] -= ratio * step[row]
            for entry in range(tail.size):
                later[entry] -= ratio * tail[entry]
    for row in range(size - 1, -1, -1):
        for ahead in range(1, min(width, size - row)):
            step[row] -= band[row, ahead] * step[row + ahead]
        step[row] /= band[row, 0]
    return step, promised
