"""The Fisher metric, its volume element, and the energy of a path under it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmi_xr._arrays import Array, pair_of, pair_products
from tmi_xr._geometry.relaxation import Derivatives
from tmi_xr._geometry.volume import half_log_det
from tmi_xr._model import GIBBS, Manifold

_MOST_CELLS = 2**22  # 32 MB, so that every thread can hold a few such arrays
_CACHE_CELLS = 2**16  # 512 kB, which stay in the cache
_CANCELLED = 1e-4  # a difference that is less of its terms than this has lost four digits


class SecondMoments:
    """Σₐ w·Y·Yᵀ for each row of weights: one product for all rows, if the pairs of Y's rows fit."""

    def __init__(self, extensive: Array) -> None:
        fits = extensive.size * len(extensive) <= 2 * _MOST_CELLS
        self._extensive, self._pairs = extensive, pair_products(extensive) if fits else None

    def __call__(self, weights: Array) -> Array:
        if self._pairs is None:
            return np.stack([gram(self._extensive, row) for row in weights])
        return (weights @ self._pairs.T)[:, pair_of(len(self._extensive))]


def gram(vectors: Array, weights: Array) -> Array:
    """Return Σₐ w·v·vᵀ over the last axis, for v of shape (..., K, d)."""
    return (vectors * weights[..., None, :]) @ vectors.swapaxes(-1, -2)


def outer(left: Array, right: Array) -> Array:
    return left[:, :, None] * right[:, None]


def deviations(manifold: Manifold, q: Array) -> Array:
    """Return δY = −∂ ln q/∂λ for each row of q: Y − ⟨Y⟩, or Y if q is not normalised."""
    extensive = manifold.extensive
    if not manifold.family.normalised:
        return np.broadcast_to(extensive, (*q.shape[:-1], *extensive.shape))
    # Measured from the commonest state, it stays accurate where that holds nearly all of q.
    from_mode = extensive - extensive.T[q.argmax(axis=-1), :, None]
    return np.subtract(from_mode, from_mode @ q[..., None], out=from_mode)


@dataclass(frozen=True, eq=False)
class Fisher:
    """The Fisher metric of one manifold, at points λ of shape (n, K)."""

    manifold: Manifold

    @property
    def cost(self) -> int:
        """The work for one point, in cells of a table."""
        k, d = self.manifold.extensive.shape
        return d * (1 + k**2 // 200)

    def metric(self, points: Array) -> Array:
        metrics, log_total = self._over_total(points)
        with np.errstate(over="ignore", invalid="ignore"):
            return metrics * np.exp(log_total)[:, None, None]

    def log_volume(self, points: Array) -> Array:
        metrics, log_total = self._over_total(points)
        scaled = half_log_det(metrics, lambda i: self._root(points[i]))
        return scaled + 0.5 * points.shape[1] * log_total

    def _over_total(self, points: Array) -> tuple[Array, Array]:
        """Equation 18: return g ÷ Σq and ln Σq, since a Poisson model's Σq could overflow."""
        family, shares = self.manifold.family, replace(self.manifold, family=GIBBS)
        extensive = family.centred(shares.extensive, shares.values(points.mean(axis=0)))
        moments, parts = SecondMoments(extensive), []
        for tile in shares.tiles(points):
            q = tile.values
            parts.append((moments(q), family.normalised * (q @ extensive.T), tile.log_z))
        metrics, mean, log_z = map(np.concatenate, zip(*parts, strict=True))
        metrics -= outer(mean, mean)
        for i in np.flatnonzero((np.einsum("nkk->nk", metrics) < _CANCELLED * mean**2).any(axis=1)):
            root = self._root(points[i])
            metrics[i] = root.T @ root
        return metrics, log_z * (not family.normalised)

    def _root(self, point: Array) -> Array:
        """Return R, of shape (d, K), with RᵀR = g ÷ Σq."""
        roots = np.exp(0.5 * GIBBS.log_values(self.manifold.energy(point)))
        return (deviations(self.manifold, roots**2) * roots).T

    def squares(self, nodes: Array) -> Array:
        """Return ‖Δψ‖² along paths (..., n + 1, K). In ψ = 2√q the metric is Euclidean."""
        flat = nodes.reshape(-1, nodes.shape[-1])
        squares, height = np.empty(len(flat)), max(16, _CACHE_CELLS // self.manifold.offset.size)
        for start in range(0, len(flat) - 1, height):
            q = self.manifold.tile(flat[start : start + height + 1]).values
            chords = np.diff(np.sqrt(q), axis=0)
            squares[start : start + len(chords)] = 4 * np.einsum("nd,nd->n", chords, chords)
        return squares.reshape(nodes.shape[:-1])[..., :-1]

    @cached_property
    def moments(self) -> SecondMoments:
        return SecondMoments(self.manifold.extensive)

    def derivatives(self, nodes: Array) -> Derivatives:
        height = max(1, _MOST_CELLS // self.manifold.offset.size)
        parts = (self._at(nodes[i : i + height + 2]) for i in range(0, len(nodes) - 2, height))
        return Derivatives(*map(np.concatenate, zip(*parts, strict=True)))

    def _at(self, nodes: Array) -> Derivatives:
        """Differentiate ½Σ‖Δψ‖², where ∂ψ/∂λ = −√q·δY, at all of these nodes but the ends."""
        family, q = self.manifold.family, self.manifold.tile(nodes).values
        extensive, moments = self.manifold.extensive, self.moments
        means = family.normalised * (q @ extensive.T)

        def sums(weights: Array, other_means: Array = means[1:-1]) -> tuple[Array, Array]:
            """Return Σ w·δY and Σ w·δY·(Y − other mean)ᵀ."""
            plain = weights @ extensive.T
            first = plain - weights.sum(axis=1, keepdims=True) * means[1:-1]
            return first, moments(weights) - outer(first, other_means) - outer(means[1:-1], plain)

        roots = np.sqrt(q)
        own, metric = roots[1:-1], sums(q[1:-1])[1]
        residual = own * (2 * own - roots[:-2] - roots[2:])
        first, second = sums(residual)
        return Derivatives(
            gradient=-2 * first,
            diagonal=2 * metric,
            beside=-sums(own * roots[2:], means[2:])[1],
            curvature=second - 2 * family.normalised * residual.sum(1)[:, None, None] * metric,
            damping=sums(own * own.max(axis=1, keepdims=True))[1],
        )
