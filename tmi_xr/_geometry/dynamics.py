"""Reversible dynamics on the states, as conductances c = q_a·κ_ab on the edges of a graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.graph import as_graph, name_edges
from tmi_xr._schema.model import Model

if TYPE_CHECKING:
    from tmi_xr._geometry.laplacian import Network

Matrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
_BALANCE = 1e-6  # how far, relatively, the flows along an edge may differ: float32 passes
_NEGLIGIBLE_FLOW = 1e-280  # below this, underflow may unbalance a user's rates
_NUDGE = 1e-6  # of ln q, to differentiate a user's rates to about six digits


def max_entropy(q_a: Array, q_b: Array) -> Array:
    """Return q_a·κ_ab for equation 16."""
    return np.sqrt(q_a) * np.sqrt(q_b)


def glauber(q_a: Array, q_b: Array) -> Array:
    """Return q_a·κ_ab for equation 17."""
    return 1 / (1 / q_a + 1 / q_b)


RULES = {"max_entropy": max_entropy, "glauber": glauber}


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

    graph: Matrix | xr.Dataset | None = field(default=None, repr=False)
    rule: str = "max_entropy"
    rates: Callable[[Array], Matrix] | None = None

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


class Response(NamedTuple):
    """How the conductances at a few points change with λ."""

    network: "Network"
    conductances: Array  # (point, edge)
    slopes: Array  # (point, edge, K): ∇ ln c
    curvatures: Array | None  # (point, edge): β in ∇² ln c = −Cov(Y) − β·ΔY·ΔYᵀ; None for 0


class GraphRates:
    """One of the paper's rules on a weighted graph."""

    def __init__(self, graph: sparse.csr_array, rule: str, states: pd.Index) -> None:
        edges = sparse.triu(graph, format="coo")
        _check_connected(edges.row, edges.col, states)
        self._network = _network(len(states), edges.row, edges.col)
        self._weights, self._rule = edges.data, rule
        self.cost = 20_000 + self._network.cost  # of a point, in cells, with Python's overhead

    def conductances(self, q: Array) -> tuple["Network", Array]:
        """Return the edges, and their conductances for each row of q."""
        ends = q[:, self._network.first], q[:, self._network.second]
        return self._network, self._weights * RULES[self._rule](*ends)

    def response(self, q: Array, deltas: Array) -> Response:
        """Return the same with derivatives, given δY of shape (point, state, K)."""
        a, b = self._network.first, self._network.second
        if self._rule == "max_entropy":
            return Response(*self.conductances(q), -(deltas[:, a] + deltas[:, b]) / 2, None)
        share = q[:, a] / (q[:, a] + q[:, b])
        slopes = share[..., None] * (deltas[:, a] - deltas[:, b]) - deltas[:, a]
        return Response(*self.conductances(q), slopes, share * (1 - share))


class UserRates:
    """A user's function, checked at every q. An edge a < b is known by the key a·d + b."""

    def __init__(self, function: Callable[[Array], Matrix], states: pd.Index) -> None:
        self._function, self._states = function, states
        self._seen: tuple[Array, Network] | None = None  # edges may come and go with q
        self.cost = 100_000 + 100 * len(states)  # a guess, since the function is unknown

    def conductances(self, q: Array) -> tuple["Network", Array]:
        found, seen, d = [self._flows(row) for row in q], self._seen, len(self._states)
        for keys, _ in found:
            if seen is None or not np.array_equal(keys, seen[0]):
                _check_connected(*np.divmod(keys, d), self._states)
                union = keys if seen is None else np.union1d(keys, seen[0])
                if seen is None or union.size > seen[0].size:
                    seen = self._seen = union, _network(d, *np.divmod(union, d))
        assert seen is not None
        conductances = np.zeros((len(q), seen[0].size))
        for row, (keys, flows) in zip(conductances, found, strict=True):
            row[np.searchsorted(seen[0], keys)] = flows
        return seen[1], conductances

    def response(self, q: Array, deltas: Array) -> Response:
        n, d, k = deltas.shape
        steps = _NUDGE / np.maximum(np.abs(deltas).max(axis=1, keepdims=True), 1e-100)
        nudged = (q[..., None] * np.exp(-steps * deltas)).transpose(0, 2, 1).reshape(-1, d)
        network, found = self.conductances(np.concatenate([q, nudged]))
        here, there = found[:n, :, None], found[n:].reshape(n, k, -1).transpose(0, 2, 1)
        ratios = np.divide(there, here, out=np.ones_like(there), where=(here > 0) & (there > 0))
        return Response(network, found[:n], np.log(ratios) / steps, None)

    def _flows(self, q: Array) -> tuple[Array, Array]:
        """Return the keys of the edges, in rising order, and q_a·κ_ab on each."""
        source, target, rates = self._rates(q)
        keys = np.minimum(source, target) * q.size + np.maximum(source, target)
        keys, edge = np.unique(keys, return_inverse=True)
        flows = q[source] * rates
        forth, back = (
            np.bincount(edge, flows * way, keys.size) for way in (source < target, source > target)
        )
        mean = (forth + back) / 2
        if (bad := np.abs(forth - back) > _BALANCE * mean + _NEGLIGIBLE_FLOW).any():
            raise InputError(
                "The rates are not reversible: q_a·κ_ab differs from q_b·κ_ba for "
                f"{name_edges(self._states, *np.divmod(keys[bad], q.size))} (the first is "
                f"{forth[bad][0]:.6g} against {back[bad][0]:.6g}). Friction needs detailed "
                "balance. Entry [a, b] is the rate from a to b: is your matrix transposed?"
            )
        return keys, mean

    def _rates(self, q: Array) -> tuple[Array, Array, Array]:
        given = self._function(q.copy())
        matrix: Rows = given if sparse.issparse(given) else np.asarray(given)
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
                f"{name_edges(self._states, source[bad], target[bad])}. Off the diagonal they must "
                f"be 0 or more, even where q is as small as {q.min():.0e}."
            )
        return source, target, rates


Rates: TypeAlias = GraphRates | UserRates


def rates_on(model: Model, dynamics: Dynamics) -> Rates:
    """Bind dynamics to a model's states."""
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
    if dynamics.rates is not None:
        return UserRates(dynamics.rates, model.states)
    return GraphRates(as_graph(dynamics.graph, model.states), dynamics.rule, model.states)


def _network(n_states: int, first: Array, second: Array) -> "Network":
    from tmi_xr._geometry.laplacian import Network  # which loads Numba

    return Network(n_states, first, second)


def _check_connected(first: Array, second: Array, states: pd.Index) -> None:
    edges = sparse.csr_array((np.ones(first.size), (first, second)), shape=(len(states),) * 2)
    count, pieces = connected_components(edges, directed=False)
    if count > 1:
        stranded = states[pieces != np.bincount(pieces).argmax()]
        raise InputError(
            f"The graph of the dynamics is disconnected, so friction is infinite. It has {count:,} "
            f"pieces, and these states cannot reach the largest: {name_some(stranded)}. Join them "
            "with more edges, as by a larger neighbors= or epsilon= in a state_graph of this model."
        )
