"""The friction tensor (equation 15) of reversible dynamics on the states."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._geometry.fisher import deviations, half_log_det
from tmi_xr._model import Manifold

if TYPE_CHECKING:
    from tmi_xr._geometry.laplacian import Network


class Response(NamedTuple):
    """How the conductances c = q_a·κ_ab at a few points change with λ."""

    network: "Network"
    conductances: Array  # (point, edge)
    slopes: Array  # (point, edge, K): ∇ ln c
    bends: Array | None  # (point, edge): β in ∇² ln c = −Cov(Y) − β·ΔY·ΔYᵀ; None for 0


class Rates(Protocol):
    """Reversible rates, as the conductances that they give to the edges of a graph."""

    @property
    def cost(self) -> int: ...

    def conductances(self, q: Array) -> tuple["Network", Array]:
        """Return the edges, and their conductances for each row of q."""

    def response(self, q: Array, deltas: Array) -> Response:
        """Return the same with derivatives, given δY of shape (point, state, K)."""


def max_entropy(q_a: Array, q_b: Array) -> Array:
    """Return q_a·κ_ab for equation 16."""
    return np.sqrt(q_a) * np.sqrt(q_b)


def glauber(q_a: Array, q_b: Array) -> Array:
    """Return q_a·κ_ab for equation 17."""
    return 1 / (1 / q_a + 1 / q_b)


RULES = {"max_entropy": max_entropy, "glauber": glauber}


@dataclass(frozen=True, eq=False)
class GraphRates:
    """One of the paper's rules on a weighted graph."""

    network: "Network"
    weights: Array
    rule: str

    @property
    def cost(self) -> int:
        return 20_000 + self.network.cost

    def conductances(self, q: Array) -> tuple["Network", Array]:
        ends = q[:, self.network.first], q[:, self.network.second]
        return self.network, self.weights * RULES[self.rule](*ends)

    def response(self, q: Array, deltas: Array) -> Response:
        first, second = self.network.first, self.network.second
        if self.rule == "max_entropy":
            return Response(
                *self.conductances(q), -(deltas[:, first] + deltas[:, second]) / 2, None
            )
        lean = q[:, first] / (q[:, first] + q[:, second])
        slopes = lean[..., None] * (deltas[:, first] - deltas[:, second]) - deltas[:, first]
        return Response(*self.conductances(q), slopes, lean * (1 - lean))


@dataclass(frozen=True, eq=False)
class Friction:
    """The friction tensor of one manifold, at points λ of shape (n, K)."""

    manifold: Manifold
    rates: Rates

    @property
    def cost(self) -> int:
        """The work for one point, in cells of a table."""
        return self.rates.cost + self.manifold.extensive.size

    def metric(self, points: Array) -> Array:
        metrics = np.empty((*points.shape, points.shape[1]))
        for i, point in enumerate(points):
            root = self._root(point)
            metrics[i] = root.T @ root
        return metrics

    def log_volume(self, points: Array) -> Array:
        return half_log_det(self.metric(points), lambda i: self._root(points[i]))

    def _root(self, point: Array) -> Array:
        """Return R, where RᵀR = BᵀL⁺B with B = q∘δY is equation 15, and equals equation C7."""
        q = self.manifold.tile(point[None]).values[0]
        network, conductances = self.rates.conductances(q[None])
        factor = network.factor(conductances[0], ground=q.argmax())
        return factor.root((q * deviations(self.manifold.extensive, q)).T)
