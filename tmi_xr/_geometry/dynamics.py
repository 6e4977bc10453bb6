"""Dynamics on the states, which turn the Fisher metric into a friction tensor."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError, name_some
from tmi_xr._geometry.fisher import Fisher
from tmi_xr._geometry.friction import Friction
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.graph import Graph, as_graph, name_edges
from tmi_xr._schema.model import Model

if TYPE_CHECKING:
    from tmi_xr._geometry.laplacian import Network

_BALANCE = 1e-6  # how far, relatively, the two flows along an edge may differ: float32 passes
_NEGLIGIBLE_FLOW = 1e-280  # below this, a product may have underflowed
# The conductance q_a·κ_ab of an edge of unit weight.
RULES = {
    "max_entropy": lambda q_a, q_b: np.sqrt(q_a) * np.sqrt(q_b),  # equation 16
    "glauber": lambda q_a, q_b: 1 / (1 / q_a + 1 / q_b),  # equation 17
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Dynamics:
    """How probability moves between states. Give either `graph` or `rates`.

    Parameters
    ----------
    graph
        What `state_graph` returns, or a symmetric d×d matrix of weights w, dense or sparse, in the
        order of the states. It must be connected.
    rule
        The rate from a to b on that graph: `"max_entropy"` is w·√(q_b/q_a), and `"glauber"` is
        w·q_b/(q_a + q_b).
    rates
        A function from q, a NumPy array over the states, to a d×d matrix, dense or sparse, whose
        entry [a, b] is the rate from a to b. Its diagonal is ignored. The rates must be
        reversible: q_a·κ_ab = q_b·κ_ba.

    Examples
    --------
    >>> import tmi_xr
    >>> coin = tmi_xr.make_model([[0.0]], [[-1.0, 1.0]])
    >>> flips = tmi_xr.Dynamics(graph=[[0, 1], [1, 0]])
    >>> round(coin.tmi.metric(dynamics=flips).item(), 6)
    0.5
    """

    __module__ = "tmi_xr"

    graph: Graph | None = field(default=None, repr=False)
    rule: str = "max_entropy"
    rates: Callable[[Array], Rows] | None = None

    def __post_init__(self) -> None:
        one_of("rule", self.rule, RULES)
        if (self.graph is None) == (self.rates is None):
            raise InputError(
                "Give either graph= or rates=, as in Dynamics(graph=tmi_xr.state_graph(model))."
            )
        if self.rates is not None and not callable(self.rates):
            raise InputError(
                f"rates must be a function from q to a d×d matrix, not {type(self.rates).__name__}"
                ", since rates change with q. For fixed weights, use graph=."
            )
        if self.rates is not None and self.rule != "max_entropy":
            raise InputError("rule= applies to graph=, not to your own rates=. Leave it out.")


def tensor_of(model: Model, dynamics: Dynamics | None) -> Fisher | Friction:
    """Return the model's metric under these dynamics, as a function of plain arrays."""
    if dynamics is None:
        return Fisher(model.manifold)
    if not model.family.normalised:
        raise InputError(
            "Friction needs the Gibbs family. Moves between states never change a sample's total, "
            f"so for the {model.family.name.title()} family it is infinite. Leave out dynamics=, "
            "or fit with family='gibbs'."
        )
    if not isinstance(dynamics, Dynamics):
        raise InputError(
            f"dynamics must be a tmi_xr.Dynamics, not {type(dynamics).__name__}. "
            "Wrap a graph as Dynamics(graph=...), or a function as Dynamics(rates=...)."
        )
    cost = 20_000 + model.extensive.size  # NumPy's overheads take as long as that many cells
    if dynamics.rates is not None:
        return Friction(model.manifold, _OwnRates(dynamics.rates, model.states), 10 * cost)
    edges = sparse.triu(as_graph(dynamics.graph, model.states), format="coo")
    network = _network(edges.row, edges.col, model.states)
    conductances = partial(_by_rule, dynamics.rule, network, edges.data)
    return Friction(model.manifold, conductances, cost + network.operations // 8)


def _by_rule(rule: str, network: "Network", weights: Array, q: Array) -> tuple["Network", Array]:
    return network, weights * RULES[rule](q.take(network.first, 1), q.take(network.second, 1))


def _network(first: Array, second: Array, states: pd.Index) -> "Network":
    from scipy.sparse.csgraph import connected_components

    from tmi_xr._geometry.laplacian import Network

    edges = sparse.csr_array((np.ones(first.size), (first, second)), shape=(len(states),) * 2)
    count, pieces = connected_components(edges, directed=False)
    if count > 1:
        stranded = states[pieces != np.bincount(pieces).argmax()]
        raise InputError(
            f"The graph of the dynamics is disconnected, so friction is infinite. It has {count:,} "
            f"pieces, and these states cannot reach the largest: {name_some(stranded)}. Join them "
            "with more edges, as by a larger neighbors= or epsilon= in a state_graph of this model."
        )
    return Network(len(states), first, second)


@dataclass(eq=False)
class _OwnRates:
    """The conductances of a user's function, checked at every q. An edge a < b is a·d + b."""

    function: Callable[[Array], Rows]
    states: pd.Index
    latest: tuple[Array, "Network"] | None = None  # edges may come and go with q, but seldom do

    def __call__(self, q: Array) -> tuple["Network", Array]:
        found, latest = [self._flows(row) for row in q], self.latest
        edges = np.unique(np.concatenate([own for own, _ in found]))
        if latest is None or not np.array_equal(edges, latest[0]):
            latest = self.latest = edges, _network(*np.divmod(edges, q.shape[1]), self.states)
        rows = [np.bincount(edges.searchsorted(own), flows, edges.size) for own, flows in found]
        return latest[1], np.array(rows)

    def _flows(self, q: Array) -> tuple[Array, Array]:
        """Return the edges, and q_a·κ_ab on each."""
        source, target, rates = self._rates(q)
        edges = np.minimum(source, target) * q.size + np.maximum(source, target)
        edges, place = np.unique(edges, return_inverse=True)
        ways = source < target, source > target
        forth, back = (np.bincount(place, q[source] * rates * way, edges.size) for way in ways)
        mean = (forth + back) / 2
        if (bad := np.abs(forth - back) > _BALANCE * mean + _NEGLIGIBLE_FLOW).any():
            raise InputError(
                "The rates are not reversible: q_a·κ_ab differs from q_b·κ_ba for "
                f"{name_edges(self.states, *np.divmod(edges[bad], q.size))} (the first is "
                f"{forth[bad][0]:.6g} against {back[bad][0]:.6g}). Friction needs detailed "
                "balance. Entry [a, b] is the rate from a to b: is your matrix transposed?"
            )
        return edges, mean

    def _rates(self, q: Array) -> tuple[Array, Array, Array]:
        matrix = self.function(q.copy())
        matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix)
        if matrix.shape != (q.size, q.size) or matrix.dtype.kind not in "biuf":
            raise InputError(
                f"rates(q) must return real numbers in the shape {(q.size, q.size)}, but it "
                f"returned {matrix.dtype} in the shape {matrix.shape}."
            )
        entries = sparse.coo_array(matrix, dtype=np.float64)
        kept = (entries.row != entries.col) & (entries.data != 0)
        source, target = (index[kept].astype(np.int64) for index in entries.coords)
        rates = entries.data[kept]
        if (bad := ~(np.isfinite(rates) & (rates > 0))).any():
            raise InputError(
                "rates(q) returned negative, NaN or infinite rates, from "
                f"{name_edges(self.states, source[bad], target[bad])}. Off the diagonal they must "
                f"be 0 or more, even where q is as small as {q.min():.0e}."
            )
        return source, target, rates
