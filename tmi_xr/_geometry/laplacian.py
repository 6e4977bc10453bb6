"""Gaussian elimination of a connected graph's Laplacian L. Importing this loads Numba.

Conductances may span hundreds of orders of magnitude, where a library's Cholesky factor has no
correct digit. Column k of our factor holds the later nodes `rows[starts[k]:starts[k + 1]]`, in
rising order, and the share of node k's conductance that leads to each.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._errors import InputError

_compiled = compiled(fastmath={"contract"})
_LEAST_CONDUCTANCE = 1e-300  # so that underflow cannot cut the graph
_MOST_FILL, _MOST_OPERATIONS = 10**8, 10**11  # a gigabyte and minutes, for each point
_ORDERED_EDGES = 32  # for each node; more take long to order, and hardly lessen the fill


class Network:
    """The edges of a graph, each once, and the pattern of its factor."""

    def __init__(self, n_nodes: int, first: Array, second: Array) -> None:
        self.first, self.second = first, second
        # A dense random graph takes minutes to order. A sample of its edges is refused in seconds,
        # and more edges would only add to the fill.
        count = 4 * n_nodes
        while 2 * count < first.size and n_nodes**3 > 6 * _MOST_OPERATIONS:
            some = np.random.default_rng(0).choice(first.size, count, replace=False)
            _pattern(n_nodes, first[some], second[some])
            count *= 3
        self.rank, self.starts, self.rows = _pattern(n_nodes, first, second)
        self.order, sizes = np.argsort(self.rank), np.diff(self.starts)
        self.cost = self.rows.size + int(sizes @ sizes) // 16  # of factoring, in cells of a table
        early, late = np.sort([self.rank[first], self.rank[second]], axis=0)
        filled = np.repeat(np.arange(n_nodes) * n_nodes, sizes) + self.rows
        self.slots = np.searchsorted(filled, early * n_nodes + late)  # of the edges, in `rows`
        self.incidence = _incidence(n_nodes, first, second)

    def factor(self, conductances: Array, ground: np.intp) -> "Factor":
        return Factor(self, conductances, ground)


class Factor:
    """W, with L⁺ = WᵀW for currents that sum to zero.

    The potential of `ground` is held at 0. Choose the node with the largest currents: their
    rounding error then drains away there, and is not forced through some weak edge.
    """

    def __init__(self, network: Network, conductances: Array, ground: np.intp) -> None:
        self._network, self._ground = network, network.rank[ground]
        conductances = np.maximum(conductances, _LEAST_CONDUCTANCE)
        grounded = (network.first == ground) | (network.second == ground)
        neighbours = network.first[grounded] + network.second[grounded] - ground
        to_ground, shares = np.zeros(network.rank.size), np.zeros(network.rows.size)
        to_ground[network.rank[neighbours]] = conductances[grounded]
        to_ground[self._ground] = 1.0
        shares[network.slots] = np.where(grounded, 0.0, conductances)
        self._columns = network.starts, network.rows, shares
        self._scales = 1 / np.sqrt(_eliminate(*self._columns, to_ground))

    def root(self, currents: Array) -> Array:
        """Return W·B for B of shape (d, m), so that BᵀL⁺B is its Gram matrix."""
        passed = np.ascontiguousarray(currents[self._network.order])
        passed[self._ground] = 0.0
        _substitute_forward(*self._columns, passed)
        return passed * self._scales[:, None]

    def potentials(self, currents: Array) -> Array:
        """Return L⁺b for a vector b, less its value at the ground."""
        potentials = self.root(currents[:, None])[:, 0] * self._scales
        _substitute_back(*self._columns, potentials)
        return potentials[self._network.rank]


def _incidence(n_nodes: int, first: Array, second: Array) -> sparse.csr_array:
    """Row a holds +1 for the edges that leave node a, and −1 for those that reach it."""
    places = np.concatenate([first, second]), np.tile(np.arange(first.size), 2)
    return sparse.csr_array((np.repeat([1.0, -1.0], first.size), places), (n_nodes, first.size))


def _ranks(incidence: sparse.csr_array) -> Array:
    """Return when each node is eliminated, by approximate minimum degree.

    COLAMD orders the columns of A for AᵀA, which is L where A has a row for each edge. SciPy gives
    it only with a factorisation, so A is made square, and the factorisation drops everything.
    """
    n_nodes, size = incidence.shape[0], sum(incidence.shape)
    below = sparse.csc_array(incidence.T)
    below.resize(size, size)
    below.indices += n_nodes
    square = sparse.csc_array(below + 4 * sparse.eye_array(size))
    square.indices, square.indptr = sparse.safely_cast_index_arrays(square)
    factors = spilu(square, drop_tol=1, fill_factor=1, permc_spec="COLAMD", panel_size=1)
    return factors.perm_c[:n_nodes].argsort().argsort()


def _pattern(n_nodes: int, first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Return the nodes' ranks, and the factor's `starts` and `rows`. Refuse too large a factor."""
    some = slice(None, None, 1 + first.size // (_ORDERED_EDGES * n_nodes))
    rank = _ranks(_incidence(n_nodes, first[some], second[some]))
    early, late = np.sort([rank[first], rank[second]], axis=0)
    below = sparse.csr_array((np.ones(first.size), (late, early)), shape=(n_nodes, n_nodes))
    earlier = below.indptr.astype(np.int64), below.indices.astype(np.int64)
    sizes = _trace_fill(*earlier, np.empty(0, np.int64), np.empty(0, np.uint32))
    if sizes.sum() > _MOST_FILL or sizes @ sizes / 2 > _MOST_OPERATIONS:
        raise InputError(
            f"This graph of {n_nodes:,} states is too interconnected for friction: each point "
            f"would take more than {_MOST_FILL:,} numbers or {_MOST_OPERATIONS:.0e} operations. "
            "Use fewer neighbors or fewer states, or the Fisher metric (dynamics=None)."
        )
    starts, rows = np.append(0, np.cumsum(sizes)), np.empty(sizes.sum(), np.uint32)
    _trace_fill(*earlier, starts, rows)
    return rank, starts, rows


@_compiled
def _trace_fill(indptr: Array, earlier: Array, starts: Array, rows: Array) -> Array:
    """Return the size of each column of the factor, given each node's earlier neighbours.

    If `rows` has room, the columns are written into it. The count stops once it passes the limit.
    """
    n, total = indptr.size - 1, 0
    parent, seen_from, sizes = np.full(n, -1), np.full(n, -1), np.zeros(n, np.int64)
    for row in range(n):
        if total > _MOST_FILL:
            break
        seen_from[row] = row
        for column in earlier[indptr[row] : indptr[row + 1]]:
            while seen_from[column] != row:
                seen_from[column] = row
                if rows.size:
                    rows[starts[column] + sizes[column]] = row
                sizes[column] += 1
                total += 1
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
