"""The Fisher metric (equation 18) and its volume element."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmi_xr._arrays import Array, pair_of, pair_products
from tmi_xr._model import GIBBS, Family, Manifold

_TILE_CELLS = 2**17  # of q, so that a tile stays in cache
_MOST_CELLS = 2**22  # 32 MB: of products of Y's rows, or of a tile made taller to reuse them
_SMALLEST_SHARE = 1e-4  # a difference that is less of its terms than this is done another way
_SMALLEST_EIGENVALUE = 1e-6  # of a correlation matrix whose determinant can be trusted


class SecondMoments:
    """Σ_a w_a·Y_a·Y_aᵀ for many rows of weights w, as one matrix product."""

    def __init__(self, extensive: Array) -> None:
        (k, d), self._extensive = extensive.shape, extensive
        width = max(1, 2 * _MOST_CELLS // (k * (k + 1)))
        self._bands = [slice(start, start + width) for start in range(0, d, width)]
        self.products = pair_products(extensive) if len(self._bands) == 1 else None  # if they fit

    def __call__(self, weights: Array) -> Array:
        places = pair_of(len(self._extensive))
        if self.products is not None:
            return (weights @ self.products.T)[:, places]
        parts = (weights[:, b] @ pair_products(self._extensive[:, b]).T for b in self._bands)
        return np.asarray(sum(parts))[:, places]


def deviations(extensive: Array, q: Array) -> Array:
    """Return δY = Y − ⟨Y⟩, accurate even where one state holds nearly all of q."""
    from_mode = extensive - extensive[:, [q.argmax()]]
    return from_mode - (from_mode @ q)[:, None]


def outer(left: Array, right: Array) -> Array:
    """Return the outer product of each pair of rows."""
    return left[..., :, None] * right[..., None, :]


def half_log_det(metrics: Array, points: Array, root_at: Callable[[Array], Array]) -> Array:
    """Return ½·ln det g. `root_at(point)` gives R with g = RᵀR, for a g that is nearly singular."""
    diagonal = np.einsum("nkk->nk", metrics)
    with np.errstate(all="ignore"):
        scale = 1 / np.sqrt(diagonal)
        correlations = np.nan_to_num(metrics * outer(scale, scale), posinf=0, neginf=0)
        spectrum = np.linalg.eigvalsh(correlations)
        result = 0.5 * (np.log(spectrum) + np.log(diagonal)).sum(axis=1)
    for i in np.flatnonzero(~(spectrum[:, 0] > _SMALLEST_EIGENVALUE) | (diagonal < 1e-250).any(1)):
        result[i] = _graded_half_log_det(root_at(points[i]))
    return result


def _graded_half_log_det(root: Array) -> float:
    """Return ½·ln det RᵀR where the rows of R differ hugely in size, by pivoted Gram-Schmidt."""
    scales = np.abs(root).max(axis=0)
    if not scales.all():
        return -np.inf
    rest, total = np.ascontiguousarray((root / scales).T), np.log(scales).sum()
    shares, noise = np.empty_like(rest), 1e-13 * np.abs(rest).max(axis=0)
    for share in shares:
        sizes = np.abs(rest).max(axis=0)
        # The rounding error left of a large row must not pass for a small row.
        spent = sizes <= noise
        rest[:, spent] = sizes[spent] = 0
        if not sizes.any():
            return -np.inf
        direction = rest[:, sizes.argmax()] / sizes.max()
        direction /= np.linalg.norm(direction)
        along = direction @ rest
        rest -= direction[:, None] * along
        share[:] = along / sizes.max()
        total += np.log(sizes.max())
    return total + 0.5 * np.linalg.slogdet(shares @ shares.T)[1]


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
        metrics, log_scale = self._scaled(points)
        with np.errstate(over="ignore", invalid="ignore"):
            return metrics * np.exp(log_scale)[:, None, None]

    def log_volume(self, points: Array) -> Array:
        metrics, log_scale = self._scaled(points)
        return half_log_det(metrics, points, self._root) + 0.5 * points.shape[1] * log_scale

    def _scaled(self, points: Array) -> tuple[Array, Array]:
        """Return g ÷ s and ln s, where s = Σ q could overflow if q is not normalised."""
        (n, k), d = points.shape, self.manifold.offset.size
        centred, extensive = self.manifold.family.normalised, self.manifold.extensive
        if centred and n:
            extensive = deviations(extensive, self.manifold.values(points.mean(axis=0)))
        moments, shares = SecondMoments(extensive), Manifold(extensive, self.manifold.offset, GIBBS)
        metrics, log_scale = np.empty((n, k, k)), np.zeros(n)
        height = max(1, _TILE_CELLS // d, min(8 * k, _MOST_CELLS // d))
        for start in range(0, n, height):
            rows = slice(start, start + height)
            tile = shares.tile(points[rows])
            metrics[rows] = moments(tile.cells) * tile.factor[:, None, None]
            if centred:
                mean = tile.cells @ extensive.T * tile.factor[:, None]
                self._centre(metrics[rows], mean, points[rows])
            else:
                log_scale[rows] = tile.log_z
        return metrics, log_scale

    def _centre(self, moments: Array, mean: Array, points: Array) -> None:
        """Equation 18. Rows where its subtraction cancels are summed again about their own mean."""
        moments -= outer(mean, mean)
        cancelled = np.einsum("nkk->nk", moments) < _SMALLEST_SHARE * mean**2
        for i in np.flatnonzero(cancelled.any(axis=1)):
            root = self._root(points[i])
            moments[i] = root.T @ root

    def _root(self, point: Array) -> Array:
        """Return R, of shape (d, K), with RᵀR = g ÷ s."""
        amplitudes = np.exp(0.5 * GIBBS.log_values(self.manifold.energy(point)))
        extensive = self.manifold.extensive
        if self.manifold.family.normalised:
            extensive = deviations(extensive, amplitudes**2)
        return (extensive * amplitudes).T


def independent_directions(extensive: Array, family: Family) -> tuple[Array, Array]:
    """Return an orthonormal basis of the rows of Y that move q, and C with Y = C·basis.

    Where q is normalised, that holds up to a constant in each row.
    """
    sizes = np.linalg.norm(extensive, axis=1, keepdims=True)
    sizes[sizes == 0] = 1
    left, values, basis = np.linalg.svd(family.centred(extensive) / sizes, full_matrices=False)
    kept = values > 1e-13
    return basis[kept], sizes * left[:, kept] * values[kept]
