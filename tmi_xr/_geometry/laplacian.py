"""Solving with the Laplacian of a connected graph whose conductances differ hugely.

Column k of the factor holds the later nodes `rows[starts[k]:starts[k + 1]]`, in rising order, and
the share of node k's conductance that leads to each. Importing this loads Numba.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._errors import InputError

_LEAST_CONDUCTANCE = 1e-300  # so that underflow cannot cut the graph
_MOST_FILL, _MOST_OPERATIONS = 10**8, 10**11  # a gigabyte, and minutes, for each point
_QUICKLY_ORDERED = 10_000  # nodes; minimum degree takes minutes on a larger, hopeless graph
_compiled = compiled(fastmath={"contract"})


class Network:
    """The edges of a graph, each once, and an order that eliminates its nodes with little fill."""

    def __init__(self, n_nodes: int, first: Array, second: Array) -> None:
        self.first, self.second = first, second
        nodes = sparse.eye_array(n_nodes, format="csr")
        self.incidence = nodes[first] - nodes[second]  # over (edge, node)
        if n_nodes > _QUICKLY_ORDERED:
            self._plan("COLAMD", slack=10)  # which is rougher, and refuses at once
        self.rank, earlier, sizes = self._plan("MMD_AT_PLUS_A", slack=1)
        self.order, self.operations = np.argsort(self.rank), int(sizes @ sizes) // 2
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.rows = np.empty(self.starts[-1], np.uint32)
        _trace_fill(*earlier, self.starts, self.rows, _MOST_FILL)
        early, late = np.sort([self.rank[first], self.rank[second]], axis=0)
        filled = np.repeat(np.arange(n_nodes) * n_nodes, sizes) + self.rows
        self._slots = np.searchsorted(filled, early * n_nodes + late)

    def _plan(self, ordering: str, slack: int) -> tuple[Array, tuple[Array, Array], Array]:
        """Return the nodes' ranks, their earlier neighbours and the factor's column sizes."""
        n_nodes, most = self.incidence.shape[1], slack * _MOST_FILL
        # SciPy gives SuperLU's ordering only with a factorisation: ask for one that drops all.
        laplacian = self.incidence.T @ self.incidence
        dominant = sparse.csc_array(laplacian + 2.0 * n_nodes * sparse.eye_array(n_nodes))
        dominant.indices, dominant.indptr = sparse.safely_cast_index_arrays(dominant)
        options = {"SymmetricMode": True, "DiagPivotThresh": 0.0, "ColPerm": ordering}
        rank = spilu(dominant, 1.0, fill_factor=1, options=options).perm_c.astype(np.int64)
        order = np.argsort(rank)
        below = sparse.tril(laplacian[order][:, order], -1, format="csr")
        earlier = below.indptr.astype(np.int64), below.indices.astype(np.int64)
        sizes = _trace_fill(*earlier, np.empty(0, np.int64), np.empty(0, np.uint32), most)
        if sizes.sum() > most or sizes @ sizes / 2 > slack**2 * _MOST_OPERATIONS:
            raise InputError(
                f"This graph of {n_nodes:,} states is too interconnected for friction: each point "
                f"would take more than {_MOST_FILL:,} numbers or {_MOST_OPERATIONS:.0e} operations."
                " Use fewer neighbors or fewer states, or the Fisher metric (dynamics=None)."
            )
        return rank, earlier, sizes

    def factor(self, conductances: Array, q: Array) -> "Factor":
        """Factor the Laplacian of the mean of some rows of conductances, which those of q gave.

        The most probable state is grounded. It has the largest currents, whose rounding error then
        drains away there, and is not forced through some weak edge.
        """
        ground = int(q.sum(axis=0).argmax())
        mean = np.maximum(conductances.mean(axis=0), _LEAST_CONDUCTANCE)
        grounded = np.flatnonzero((self.first == ground) | (self.second == ground))
        to_ground, shares = np.zeros(self.rank.size), np.zeros(self.rows.size)
        to_ground[self.rank[self.first[grounded] + self.second[grounded] - ground]] = mean[grounded]
        to_ground[self.rank[ground]], mean[grounded] = 1.0, 0.0
        shares[self._slots] = mean
        pivots = _eliminate(self.starts, self.rows, shares, to_ground)
        return Factor(self, shares, 1 / np.sqrt(pivots), ground)


@dataclass(frozen=True, eq=False)
class Factor:
    """W, with L⁺ = WᵀW for currents that sum to zero."""

    network: Network
    shares: Array
    scales: Array
    ground: int

    def root(self, currents: Array) -> Array:
        """Return W·B for B of shape (d, m), so that BᵀL⁺B is its Gram matrix."""
        passed = np.ascontiguousarray(currents[self.network.order])
        passed[self.network.rank[self.ground]] = 0.0
        _substitute_forward(self.network.starts, self.network.rows, self.shares, passed)
        return passed * self.scales[:, None]

    def potentials(self, root: Array) -> Array:
        """Return L⁺b, less its value at the ground, from the vector W·b."""
        potentials = root * self.scales
        _substitute_back(self.network.starts, self.network.rows, self.shares, potentials)
        return potentials[self.network.rank]


@_compiled
def _trace_fill(indptr: Array, earlier: Array, starts: Array, rows: Array, most: int) -> Array:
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
def _eliminate(starts: Array, rows: Array, shares: Array, to_ground: Array) -> Array:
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
def _substitute_forward(starts: Array, rows: Array, shares: Array, currents: Array) -> None:
    """In place, each node hands its currents to the later ones."""
    for node in range(starts.size - 1):
        given = currents[node]
        for entry in range(starts[node], starts[node + 1]):
            share, taken = shares[entry], currents[rows[entry]]
            for k in range(given.size):
                taken[k] += share * given[k]


@_compiled
def _substitute_back(starts: Array, rows: Array, shares: Array, potentials: Array) -> None:
    """In place, each node adds the mean potential of the later ones."""
    for node in range(starts.size - 2, -1, -1):
        for entry in range(starts[node], starts[node + 1]):
            potentials[node] += shares[entry] * potentials[rows[entry]]
