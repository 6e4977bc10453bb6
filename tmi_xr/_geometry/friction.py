"""The friction tensor of reversible dynamics on the states, and the energy of a path under it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._geometry.fisher import deviations, gram
from tmi_xr._geometry.relaxation import Derivatives
from tmi_xr._geometry.volume import half_log_det
from tmi_xr._model import Manifold

if TYPE_CHECKING:
    from tmi_xr._geometry.laplacian import Network

_NUDGE = 1e-7  # of ln q, to differentiate the rates: about the root of the rounding error


@dataclass(frozen=True, eq=False)
class Friction:
    """The friction tensor of one manifold, at points λ of shape (n, K)."""

    manifold: Manifold
    # From rows of q to a graph, and to each row's conductances q_a·κ_ab on its edges.
    conductances: Callable[[Array], tuple["Network", Array]]
    cost: int  # the work for one point, in cells of a table

    def metric(self, points: Array) -> Array:
        return np.array([root.T @ root for root in map(self._root, points)])

    def log_volume(self, points: Array) -> Array:
        return half_log_det(self.metric(points), lambda i: self._root(points[i]))

    def _root(self, point: Array) -> Array:
        """Return R, where RᵀR = BᵀL⁺B with B = q∘δY is equation 15, and equals equation C7."""
        q = self.manifold.tile(point[None]).values
        network, conductances = self.conductances(q)
        return network.factor(conductances, q).root((q * deviations(self.manifold, q[0])).T)

    def squares(self, nodes: Array) -> Array:
        """Return ΔqᵀL⁺Δq along paths (..., n + 1, K), with L midway between a segment's ends."""
        squares = np.empty((*nodes.shape[:-2], nodes.shape[-2] - 1))
        for *path, i in np.ndindex(squares.shape):
            q = self.manifold.tile(nodes[*path, i : i + 2]).values
            network, conductances = self.conductances(q)
            squares[*path, i] = np.sum(network.factor(conductances, q).root(np.diff(q.T)) ** 2)
        return squares

    def derivatives(self, nodes: Array) -> Derivatives:
        parts = (self._segment(nodes[i : i + 2]) for i in range(len(nodes) - 1))
        gradient, convex, curvature, damping = map(np.array, zip(*parts, strict=True))
        # A free node is the end of one segment and the start of the next.
        return Derivatives(
            gradient[:-1, 1] + gradient[1:, 0],
            convex[:-1, 1, :, 1] + convex[1:, 0, :, 0],
            convex[1:, 0, :, 1],
            curvature[:-1, 1] + curvature[1:, 0],
            damping[:-1, 1] + damping[1:, 0],
        )

    def _segment(self, ends: Array) -> tuple[Array, ...]:
        """Differentiate ½ΔqᵀL⁺Δq by λ at both ends.

        With φ = L⁺Δq, the first variation is φ·dΔq − ½φᵀ·dL·φ. The second is UᵀL⁺U, where
        U = dΔq − dL·φ, plus the first with d² in place of d. There ∇² ln c is taken as −Cov(Y),
        which is exact for equation 16.
        """
        q = self.manifold.tile(ends).values
        deltas, k = deviations(self.manifold, q), ends.shape[1]
        network, conductances, slopes = self._with_slopes(q, deltas)
        factor = network.factor(conductances, q)
        potentials = factor.potentials(factor.root(np.diff(q.T))[:, 0])
        drops = network.incidence @ potentials
        currents, signed = conductances * drops / 2, q * [[-1.0], [1.0]]
        heat, work = currents * drops / 2, signed * potentials
        gradient = -(deltas @ work[..., None] + slopes @ heat[..., None])[..., 0]
        inflows = network.incidence.T @ np.vstack(currents[:, None] * slopes).T
        root = factor.root(np.vstack(signed[:, None] * deltas).T + inflows)
        surplus = (heat.sum(axis=1) - work.sum(axis=1))[:, None]
        curvature = gram(deltas, work + surplus * q) - gram(slopes, heat)
        # Damp as for the Fisher metric, in units of this segment's friction.
        roots = np.sqrt(q)
        slowness = np.abs(work.sum()) / max(4 * np.square(roots[1] - roots[0]).sum(), 1e-300)
        damping = gram(deltas, slowness * roots * roots.max(axis=1, keepdims=True))
        return gradient, (root.T @ root).reshape(2, k, 2, k), curvature, damping

    def _with_slopes(self, q: Array, deltas: Array) -> tuple["Network", Array, Array]:
        """Return the conductances c, and ∇ ln c over (row, K, edge) by finite differences."""
        steps = _NUDGE / np.maximum(np.abs(deltas).max(axis=2, keepdims=True), 1e-100)
        network, found = self.conductances(np.vstack([q, *(q[:, None] * (1 - steps * deltas))]))
        here, there = found[: len(q), None], found[len(q) :].reshape(*steps.shape[:2], -1)
        ratios = np.divide(there, here, out=np.ones_like(there), where=(here > 0) & (there > 0))
        return network, here[:, 0], np.log(ratios) / steps
