"""The friction tensor (equation 15) of reversible dynamics, at points and along a path."""

from dataclasses import dataclass

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._geometry.dynamics import Rates
from tmi_xr._geometry.fisher import deviations, half_log_det
from tmi_xr._geometry.paths import Derivatives
from tmi_xr._model import Manifold


@dataclass(frozen=True, eq=False)
class Friction:
    """The tensor at points λ of shape (n, K), and a `PathEnergy`.

    A path's energy is Σ ΔqᵀL⁺Δq, where L has the mean of the conductances at a segment's two ends.
    """

    manifold: Manifold
    rates: Rates

    @property
    def cost(self) -> int:
        """The work for one point, in cells of a table."""
        return self.rates.cost + self.manifold.extensive.size

    def metric(self, points: Array) -> Array:
        return np.array([root.T @ root for root in map(self._root, points)])

    def log_volume(self, points: Array) -> Array:
        return half_log_det(self.metric(points), points, self._root)

    def _root(self, point: Array) -> Array:
        """Return R, where RᵀR = BᵀL⁺B with B = q∘δY is equation 15, and equals equation C7."""
        q = self.manifold.tile(point[None]).values[0]
        network, conductances = self.rates.conductances(q[None])
        factor = network.factor(conductances[0], ground=q.argmax())
        return factor.root((q * deviations(self.manifold.extensive, q)).T)

    def squares(self, nodes: Array) -> Array:
        squares = np.empty((*nodes.shape[:-2], nodes.shape[-2] - 1))
        for *path, i in np.ndindex(squares.shape):
            q = self.manifold.tile(nodes[*path, i : i + 2]).values
            network, conductances = self.rates.conductances(q)
            factor = network.factor(conductances.mean(axis=0), ground=q.sum(axis=0).argmax())
            squares[*path, i] = np.square(factor.root((q[1] - q[0])[:, None])).sum()
        return squares

    def derivatives(self, nodes: Array) -> Derivatives:
        n, k = nodes.shape
        gradient, blocks = np.zeros((n, k)), np.zeros((4, n, k, k))
        for i in range(n - 1):
            ends = slice(i, i + 2)
            self._add_segment(nodes[ends], Derivatives(gradient[ends], *blocks[:, ends]))
        return Derivatives(gradient[1:-1], *blocks[:, 1:-1])

    def _add_segment(self, ends: Array, sums: Derivatives) -> None:
        """Add the derivatives of ½ΔqᵀL⁺Δq by λ at both ends.

        With φ = L⁺Δq, the first variation is φ·dΔq − ½φᵀ·dL·φ. The second is UᵀL⁺U, where
        U = dΔq − dL·φ, plus the first with d² in place of d.
        """
        q, k = self.manifold.tile(ends).values, ends.shape[1]
        deltas = np.stack([deviations(self.manifold.extensive, row).T for row in q])
        network, conductances, slopes, curvatures = self.rates.response(q, deltas)
        factor = network.factor(conductances.mean(axis=0), ground=q.sum(axis=0).argmax())
        potentials = factor.potentials(q[1] - q[0])
        drops = potentials[network.first] - potentials[network.second]
        currents = conductances * drops / 2
        heat, signed = currents * drops / 2, q * [[-1.0], [1.0]]
        work = signed * potentials
        sums.gradient[:] -= (work[:, None] @ deltas + heat[:, None] @ slopes)[:, 0]

        outflows = [network.incidence @ flows for flows in currents[..., None] * slopes]
        root = factor.root(np.hstack(signed[..., None] * deltas + outflows))
        convex = root.T @ root
        sums.diagonal[:] += convex[:k, :k], convex[k:, k:]
        sums.beside[0] = convex[:k, k:]
        surplus = heat.sum(axis=1, keepdims=True) - work.sum(axis=1, keepdims=True)
        sums.curvature[:] += _gram(deltas, work + surplus * q) - _gram(slopes, heat)
        if curvatures is not None:
            across = deltas[:, network.first] - deltas[:, network.second]
            sums.curvature[:] += _gram(across, heat * curvatures)
        # Damp as for the Fisher metric, in units of this segment's friction.
        roots = np.sqrt(q)
        slowness = np.abs(work.sum()) / max(4 * np.square(roots[1] - roots[0]).sum(), 1e-300)
        sums.damping[:] += _gram(deltas, slowness * roots * roots.max(axis=1, keepdims=True))


def _gram(rows: Array, weights: Array) -> Array:
    return rows.mT @ (rows * weights[..., None])
