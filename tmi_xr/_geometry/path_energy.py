"""Equation 14 on a path of n + 1 nodes: the squared lengths of its segments, and derivatives.

A segment is measured by how q differs between its ends, not by the metric at some point on it, so
a path cannot look short by striding over a costly region.
"""

from typing import NamedTuple, Protocol

import numpy as np

from tmi_xr._arrays import Array, pair_of, pair_products
from tmi_xr._geometry.fisher import SecondMoments, deviations, outer
from tmi_xr._geometry.friction import Rates
from tmi_xr._model import Manifold

_TILE_CELLS = 2**16
_LARGEST_TILE_CELLS = 2**22


class Derivatives(NamedTuple):
    """Of half the energy, at the n − 1 free nodes. The Hessian is block tridiagonal."""

    gradient: Array  # (n − 1, K)
    diagonal: Array  # (n − 1, K, K): of the Gauss-Newton matrix, which is never indefinite
    beside: Array  # (n − 2, K, K): rows for a node, columns for the next
    curvature: Array  # (n − 1, K, K): what the exact Hessian adds to the diagonal
    damping: Array  # (n − 1, K, K): the metric with √q for q, which minds the rare states
    # that a step could raise


class Ruler(Protocol):
    def squares(self, nodes: Array) -> Array:
        """Return the squared segments of paths (..., n + 1, K), which sum to their energies."""


class PathEnergy(Ruler, Protocol):
    def derivatives(self, nodes: Array) -> Derivatives:
        """Return the derivatives for one path."""


class FisherEnergy:
    """Σ‖ψ_{i+1} − ψ_i‖² with ψ = 2√q, in which the Fisher metric is Euclidean."""

    def __init__(self, manifold: Manifold) -> None:
        self._manifold, self._extensive = manifold, manifold.extensive
        self._moments: SecondMoments | None = None

    def amplitudes(self, nodes: Array) -> Array:
        """Return √q."""
        return np.sqrt(self._manifold.tile(nodes).values)

    def squares(self, nodes: Array) -> Array:
        flat = nodes.reshape(-1, nodes.shape[-1])
        squares, height = np.empty(len(flat)), max(16, _TILE_CELLS // self._manifold.offset.size)
        for start in range(0, len(flat) - 1, height):
            chords = np.diff(self.amplitudes(flat[start : start + height + 1]), axis=0)
            squares[start : start + len(chords)] = 4 * np.einsum("nd,nd->n", chords, chords)
        return squares.reshape(nodes.shape[:-1])[..., :-1]

    def derivatives(self, nodes: Array) -> Derivatives:
        height = max(1, _LARGEST_TILE_CELLS // self._manifold.offset.size)
        tiles = [self._tile(nodes[i : i + height + 2]) for i in range(0, len(nodes) - 2, height)]
        gradient, diagonal, beside, *rest = map(np.concatenate, zip(*tiles, strict=True))
        return Derivatives(gradient, diagonal, beside[:-1], *rest)

    def _tile(self, nodes: Array) -> tuple[Array, ...]:
        roots, free = self.amplitudes(nodes), len(nodes) - 2
        # Every term is a sum over states of 1, Y or Y·Yᵀ, under one of these four weights.
        weights = np.empty((4, free, roots.shape[1]))
        q, overlap, strain, cautious = weights
        np.square(roots[1:-1], out=q)
        np.multiply(roots[1:-1], roots[2:], out=overlap)
        chords = np.diff(roots, axis=0)
        np.multiply(roots[1:-1], chords[:-1] - chords[1:], out=strain)
        np.multiply(roots[1:-1], roots[1:-1].max(axis=1, keepdims=True), out=cautious)
        self._moments = self._moments or SecondMoments(self._extensive)
        totals, firsts = weights.sum(axis=2), weights @ self._extensive.T
        seconds = self._moments(weights.reshape(4 * free, -1)).reshape(*firsts.shape, -1)
        centred = self._manifold.family.normalised
        means = np.vstack([firsts[0], self._extensive @ roots[-1] ** 2]) * centred
        # The overlap pairs δY at one node with δY at the next.
        mean, other = means[:-1], np.stack([means[:-1], means[1:], means[:-1], means[:-1]])
        about = firsts - totals[..., None] * mean
        metric, cross, bend, damping = (
            seconds - about[..., None] * other[..., None, :] - outer(mean, firsts)
        )
        if centred:
            bend -= 2 * totals[2, :, None, None] * metric
        return -2 * about[2], 2 * metric, -cross, bend, damping


class QuickFisherEnergy:
    """The same energy, compiled, where all products of Y's rows fit in memory."""

    def __init__(self, manifold: Manifold) -> None:
        from tmi_xr._geometry import fisher_newton

        extensive, offset = manifold.extensive, manifold.offset
        self._kernels, self._normalised = fisher_newton, manifold.family.normalised
        self._table = np.vstack([np.ones(offset.size), extensive, pair_products(extensive)])
        self._place = pair_of(len(extensive)) + 1 + len(extensive)
        self._offset = np.array(offset, float)

    def squares(self, nodes: Array) -> Array:
        if nodes.ndim > 2:
            return np.array([self.squares(path) for path in nodes])
        nodes = np.ascontiguousarray(nodes)
        return self._kernels.measure(nodes, self._table, self._offset, self._normalised)[1]

    def settle(self, nodes: Array, tolerance: float) -> tuple[Array, Array, bool]:
        """Return the nodes after Newton's steps, their segments, and whether that sufficed."""
        nodes, squares, settled = self._kernels.settle(
            nodes, self._table, self._place, self._offset, self._normalised, tolerance
        )
        return nodes, np.sqrt(squares), settled


class FrictionEnergy:
    """Σ ΔqᵀL⁺Δq, where L has the mean of the conductances at a segment's two ends."""

    def __init__(self, manifold: Manifold, rates: Rates) -> None:
        self._manifold, self._extensive, self._rates = manifold, manifold.extensive, rates

    def squares(self, nodes: Array) -> Array:
        squares = np.empty((*nodes.shape[:-2], nodes.shape[-2] - 1))
        for *path, i in np.ndindex(squares.shape):
            q = self._manifold.tile(nodes[*path, i : i + 2]).values
            network, conductances = self._rates.conductances(q)
            factor = network.factor(conductances.mean(axis=0), q.sum(axis=0).argmax())
            squares[*path, i] = np.square(factor.root((q[1] - q[0])[:, None])).sum()
        return squares

    def derivatives(self, nodes: Array) -> Derivatives:
        n, k = nodes.shape
        gradient, (diagonal, beside, curvature, damping) = np.zeros((n, k)), np.zeros((4, n, k, k))
        for i in range(n - 1):
            slopes, convex, bends, cautious = self._segment(nodes[i : i + 2])
            gradient[i : i + 2] += slopes
            diagonal[i : i + 2] += convex[:k, :k], convex[k:, k:]
            beside[i] = convex[:k, k:]
            curvature[i : i + 2] += bends
            damping[i : i + 2] += cautious
        free = slice(1, -1)
        return Derivatives(
            gradient[free], diagonal[free], beside[1:-2], curvature[free], damping[free]
        )

    def _segment(self, ends: Array) -> tuple[Array, ...]:
        """Differentiate ½ΔqᵀL⁺Δq by λ at both ends.

        With φ = L⁺Δq, the first variation is φ·dΔq − ½φᵀ·dL·φ. The second is UᵀL⁺U, where
        U = dΔq − dL·φ, plus the first with d² in place of d.
        """
        q = self._manifold.tile(ends).values
        deltas = np.stack([deviations(self._extensive, row).T for row in q])
        network, conductances, slopes, bends = self._rates.response(q, deltas)
        factor = network.factor(conductances.mean(axis=0), q.sum(axis=0).argmax())
        potentials = factor.potentials(q[1] - q[0])
        drops = potentials[network.first] - potentials[network.second]
        currents = conductances * drops / 2
        heat, signed = currents * drops / 2, q * [[-1.0], [1.0]]
        work = signed * potentials
        gradient = -(work[:, None] @ deltas + heat[:, None] @ slopes)[:, 0]
        unbalanced = [
            signed[end, :, None] * deltas[end]
            + network.incidence @ (currents[end, :, None] * slopes[end])
            for end in (0, 1)
        ]
        root = factor.root(np.hstack(unbalanced))
        surplus = (heat.sum(axis=1) - work.sum(axis=1))[:, None]
        curvature = _gram(deltas, work + surplus * q) - _gram(slopes, heat)
        if bends is not None:
            curvature += _gram(deltas[:, network.first] - deltas[:, network.second], heat * bends)
        # Damp as for the Fisher metric, in units of this segment's friction.
        roots = np.sqrt(q)
        slowness = np.abs(work.sum()) / max(4 * np.square(roots[1] - roots[0]).sum(), 1e-300)
        damping = _gram(deltas, slowness * roots * roots.max(axis=1, keepdims=True))
        return gradient, root.T @ root, curvature, damping


def _gram(rows: Array, weights: Array) -> Array:
    return rows.transpose(0, 2, 1) @ (rows * weights[..., None])
