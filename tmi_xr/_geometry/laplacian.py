"""Solving with the Laplacian of a connected graph whose conductances differ hugely."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError

_LEAST_CONDUCTANCE = 1e-300  # so that underflow cannot cut the graph
_MOST_FILL = 10**8
_MOST_OPERATIONS = 10**11
_QUICKLY_ORDERED = 10_000  # nodes


class Network:
    """The edges of a graph, each once, and a plan to eliminate its nodes with little fill."""

    def __init__(self, n_nodes: int, first: Array, second: Array) -> None:
        from tmi_xr._geometry.elimination import trace_fill

        self.first, self.second = first, second
        if n_nodes > _QUICKLY_ORDERED:
            # The better ordering takes minutes on a hopeless graph; a rough one tells at once.
            _plan(n_nodes, first, second, "COLAMD", slack=10)
        self.rank, pattern, sizes = _plan(n_nodes, first, second, "MMD_AT_PLUS_A", slack=1)
        self.order, self.operations = np.argsort(self.rank), int(sizes @ sizes) // 2
        early, late = np.sort([self.rank[first], self.rank[second]], axis=0)
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.rows = np.empty(self.starts[-1], np.uint32)
        trace_fill(*pattern, self.starts, self.rows, _MOST_FILL)
        filled = np.repeat(np.arange(n_nodes) * n_nodes, sizes) + self.rows
        self._slots = np.searchsorted(filled, early * n_nodes + late)
        # Row a holds +1 for the edges that leave node a, and −1 for those that reach it.
        self.incidence = sparse.csr_array(
            (
                np.repeat([1.0, -1.0], first.size),
                (np.concatenate([first, second]), np.tile(np.arange(first.size), 2)),
            ),
            shape=(n_nodes, first.size),
        )

    def factor(self, conductances: Array, ground: int) -> "Factor":
        """Factor the Laplacian with the potential of `ground` held at 0.

        Ground the node with the largest currents: their rounding error then drains away there,
        and is not forced through some weak edge.
        """
        from tmi_xr._geometry.elimination import eliminate

        conductances = np.maximum(conductances, _LEAST_CONDUCTANCE)
        grounded = self.incidence.indices[slice(*self.incidence.indptr[ground : ground + 2])]
        neighbours = self.first[grounded] + self.second[grounded] - ground
        to_ground = np.zeros(self.rank.size)
        to_ground[self.rank[neighbours]] = conductances[grounded]
        to_ground[self.rank[ground]] = 1.0
        conductances[grounded] = 0.0
        shares = np.zeros(self.rows.size)
        shares[self._slots] = conductances
        pivots = eliminate(self.starts, self.rows, shares, to_ground)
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
        from tmi_xr._geometry.elimination import pass_on

        network = self.network
        passed = np.ascontiguousarray(currents[network.order])
        passed[network.rank[self.ground]] = 0.0
        pass_on(network.starts, network.rows, self.shares, passed)
        return passed * self.scales[:, None]

    def potentials(self, root: Array) -> Array:
        """Return L⁺b, less its value at the ground, from the vector W·b."""
        from tmi_xr._geometry.elimination import pass_back

        network, potentials = self.network, root * self.scales
        pass_back(network.starts, network.rows, self.shares, potentials)
        return potentials[network.rank]


def _plan(
    n_nodes: int, first: Array, second: Array, ordering: str, slack: int
) -> tuple[Array, tuple[Array, Array], Array]:
    """Return the nodes' ranks, their earlier neighbours and the sizes of the factor's columns."""
    from tmi_xr._geometry.elimination import trace_fill

    rank, most = _ranks(n_nodes, first, second, ordering), slack * _MOST_FILL
    early, late = np.sort([rank[first], rank[second]], axis=0)
    below = sparse.csr_array((np.ones(first.size), (late, early)), shape=(n_nodes, n_nodes))
    pattern = below.indptr.astype(np.int64), below.indices.astype(np.int64)
    sizes = trace_fill(*pattern, np.empty(0, np.int64), np.empty(0, np.uint32), most)
    if sizes.sum() > most or sizes @ sizes / 2 > slack**2 * _MOST_OPERATIONS:
        raise InputError(
            f"This graph of {n_nodes:,} states is too interconnected for friction: each point "
            f"would take more than {_MOST_FILL:,} numbers or {_MOST_OPERATIONS:.0e} operations. "
            "Use fewer neighbors or fewer states, or the Fisher metric (dynamics=None)."
        )
    return rank, pattern, sizes


def _ranks(n_nodes: int, first: Array, second: Array, ordering: str) -> Array:
    """Return when each node is eliminated."""
    from scipy.sparse.linalg import spilu

    # SciPy gives SuperLU's ordering only with a factorisation: ask for one that drops everything.
    edges = sparse.csc_array((np.ones(first.size), (first, second)), shape=(n_nodes, n_nodes))
    dominant = sparse.csc_array(edges + edges.T + 2.0 * n_nodes * sparse.eye_array(n_nodes))
    dominant.indices, dominant.indptr = sparse.safely_cast_index_arrays(dominant)
    factors = spilu(
        dominant,
        drop_tol=1.0,
        fill_factor=1,
        permc_spec=ordering,
        diag_pivot_thresh=0.0,
        options={"SymmetricMode": True},
    )
    return factors.perm_c.astype(np.int64)
