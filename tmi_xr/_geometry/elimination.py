"""Compiled loops for Gaussian elimination of a graph Laplacian. Importing this loads Numba.

Column k of the factor holds the later nodes `rows[starts[k]:starts[k + 1]]`, in rising order, and
the share of node k's conductance that leads to each.
"""

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled

_compiled = compiled(fastmath={"contract"})


@_compiled
def trace_fill(indptr: Array, earlier: Array, starts: Array, rows: Array, most: int) -> Array:
    """Return the size of each column of the factor, given each node's earlier neighbours.

    If `rows` has room, the columns are written into it from `starts` on. The count stops once it
    passes `most`.
    """
    n = indptr.size - 1
    parent, seen_from, sizes = np.full(n, -1), np.full(n, -1), np.zeros(n, np.int64)
    for row in range(n):
        if most < 0:
            break
        seen_from[row] = row
        for entry in range(indptr[row], indptr[row + 1]):
            column = earlier[entry]
            while seen_from[column] != row:
                seen_from[column] = row
                if rows.size:
                    rows[starts[column] + sizes[column]] = row
                sizes[column] += 1
                most -= 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
    return sizes


@_compiled
def eliminate(starts: Array, rows: Array, shares: Array, to_ground: Array) -> Array:
    """Turn conductances into shares in place, by star-mesh transforms, and return the pivots.

    A pivot is the sum of the conductances that a node has left, never a diagonal entry less its
    updates. With no subtraction, every number keeps its relative accuracy.
    """
    n = to_ground.size
    pivots, gathered = np.empty(n), np.zeros(n)
    # Finished columns wait in a linked list for the next row that they touch.
    waiting, behind, cursor = np.full(n, -1), np.full(n, -1), starts[:-1].copy()
    for node in range(n):
        column = waiting[node]
        while column >= 0:
            here, end, following = cursor[column], starts[column + 1], behind[column]
            conductance = shares[here] * pivots[column]
            to_ground[node] += shares[here] * to_ground[column]
            for entry in range(np.uint64(here + 1), np.uint64(end)):
                gathered[rows[entry]] += conductance * shares[entry]
            if here + 1 < end:
                cursor[column] = here + 1
                behind[column], waiting[rows[here + 1]] = waiting[rows[here + 1]], column
            column = following
        first, end, total = starts[node], starts[node + 1], to_ground[node]
        for entry in range(first, end):
            shares[entry] += gathered[rows[entry]]
            gathered[rows[entry]] = 0.0
            total += shares[entry]
        pivots[node] = total
        for entry in range(first, end):
            shares[entry] /= total
        if first < end:
            behind[node], waiting[rows[first]] = waiting[rows[first]], node
    return pivots


@_compiled
def pass_on(starts: Array, rows: Array, shares: Array, currents: Array) -> None:
    """Forward substitution, in place: each node hands its currents to the later ones."""
    for node in range(starts.size - 1):
        given = currents[node]
        for entry in range(starts[node], starts[node + 1]):
            share, taken = shares[entry], currents[rows[entry]]
            for k in range(given.size):
                taken[k] += share * given[k]


@_compiled
def pass_back(starts: Array, rows: Array, shares: Array, potentials: Array) -> None:
    """Back substitution, in place: each node adds the mean potential of the later ones."""
    for node in range(starts.size - 2, -1, -1):
        for entry in range(starts[node], starts[node + 1]):
            potentials[node] += shares[entry] * potentials[rows[entry]]
