"""A path's energy under the Fisher metric. Importing this loads Numba.

The loops are compiled because, with a few components, NumPy's overheads would be most of the time.
"""

import math

import numpy as np

from tmi_xr._arrays import Array, pair_of
from tmi_xr._cpu.jit import compiled
from tmi_xr._geometry.fisher import SecondMoments
from tmi_xr._geometry.paths import TOLERANCE, Derivatives, Path
from tmi_xr._model import Manifold
from tmi_xr._model.family import LOG_RANGE

_compiled = compiled(fastmath=True)
_TILE_CELLS = 2**22  # of √q, which with its weights takes 128 MB
_MOST_STEPS, _MOST_HALVINGS = 15, 8  # without damping, which are plenty for an easy path
_LEAST_PIVOT = 1e-9  # of the second moment that it comes from, or it is mostly rounding
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, 0, -1))  # exact up to 0.3


class FisherEnergy:
    """A `PathEnergy`: Σ‖Δψ‖² with ψ = 2√q, in which the Fisher metric is Euclidean."""

    def __init__(self, manifold: Manifold) -> None:
        self._manifold, self._normalised = manifold, manifold.family.normalised
        self._moments = SecondMoments(
            np.vstack([np.ones(manifold.offset.size), manifold.extensive])
        )
        self._height = max(1, _TILE_CELLS // manifold.offset.size)
        self._last = b"", (np.empty(0), np.empty(0))

    def _measured(self, nodes: Array) -> tuple[Array, Array]:
        """Return √q and the squared segments. The last are kept, since `derivatives` comes next."""
        if (key := nodes.tobytes()) != self._last[0]:
            rows = self._manifold.rows
            self._last = key, _measure(np.ascontiguousarray(nodes), rows, self._normalised)
        return self._last[1]

    def squares(self, nodes: Array) -> Array:
        if nodes.ndim == 2 and len(nodes) <= self._height:
            return self._measured(nodes)[1]
        flat = nodes.reshape(-1, nodes.shape[-1])
        squares = np.empty(len(flat))
        for start in range(0, len(flat) - 1, self._height):
            tile = flat[start : start + self._height + 1]
            squares[start : start + len(tile) - 1] = self._measured(tile)[1]
        return squares.reshape(nodes.shape[:-1])[..., :-1]

    def derivatives(self, nodes: Array) -> Derivatives:
        n, k = len(nodes) - 2, nodes.shape[1]
        gradient, blocks = np.empty((n, k)), np.empty((n, 4, k, k))
        for start in range(0, n, self._height):
            stop = start + self._height
            roots, _ = self._measured(nodes[start : stop + 2])
            sums = self._moments(_weights(roots, roots.max(axis=1)))
            _differentiate(sums, self._normalised, gradient[start:stop], blocks[start:stop])
        return Derivatives(gradient, *blocks.swapaxes(0, 1))

    def relax_undamped(self, nodes: Array) -> Path:
        """Take plain Newton steps in one compiled loop, which is several times quicker."""
        rows, products = self._manifold.rows, self._moments.products
        if products is None or len(nodes) > self._height:
            return Path(nodes, np.sqrt(self.squares(nodes)), False)
        of_manifold = rows, products, pair_of(len(rows)), self._normalised
        nodes, squares, done = _newton(np.ascontiguousarray(nodes), *of_manifold, TOLERANCE)
        return Path(nodes, np.sqrt(squares), done)


@_compiled
def _exp(x: float) -> float:
    """Return exp(x/1024)^1024, which vectorises where the library's exp does not."""
    x, value = x / 1024, 0.0
    for coefficient in _TAYLOR:
        value = (value + coefficient) * x
    for _ in range(5):  # squaring 1 + value, without the 1, keeps the digits of a small value
        value *= value + 2
    return (1 + value) ** 32


@_compiled
def _roots(root: Array, point: Array, rows: Array, every: int) -> float:
    """Fill in exp(−λY/2) and return its squares' sum, about the lowest of `every` nth energy."""
    k, shift, total = len(point), 0.0, 0.0
    for a in range(len(root)):
        root[a] = rows[k, a]
    for j in range(k):
        factor, row = point[j], rows[j]
        for a in range(len(root)):
            root[a] += factor * row[a]
    if every:
        shift = root[::every].min()
    for a in range(len(root)):
        root[a] = _exp(min(max(shift - root[a], -LOG_RANGE), LOG_RANGE) / 2)
        total += root[a] ** 2
    return total


@_compiled
def _measure(nodes: Array, rows: Array, normalised: bool) -> tuple[Array, Array]:
    """Return √q at the nodes (equation 1 or B2), and the squared segments."""
    n, d = len(nodes), rows.shape[1]
    roots, squares = np.empty((n, d)), np.zeros(n - 1)
    for i in range(n):
        root = roots[i]
        total = _roots(root, nodes[i], rows, normalised * (1 + d // 32))
        if normalised and total > 1e50:  # a few states were not enough to find the peak
            total = _roots(root, nodes[i], rows, 1)
        root *= total**-0.5 if normalised else 1.0
        if i:
            before, total = roots[i - 1], 0.0
            for a in range(d):
                total += (root[a] - before[a]) ** 2
            squares[i - 1] = 4 * total
    return roots, squares


@_compiled
def _weights(roots: Array, highest: Array) -> Array:
    """Return three rows for each node: q, √q times that of the next node, and that for damping."""
    n, d = roots.shape
    weights = np.empty((3 * n, d))
    for i in range(n):
        root = roots[i]
        np.multiply(root, root, weights[3 * i])
        np.multiply(root, roots[min(i + 1, n - 1)], weights[3 * i + 1])
        np.multiply(root, highest[i], weights[3 * i + 2])
    return weights


@_compiled
def _about(sums: Array, i: int, j: int, mean_i: float, mean_j: float) -> float:
    """Return Σ w·(Y_i − mean_i)(Y_j − mean_j), from the second moments of (1, Y) under w."""
    return (
        sums[i + 1, j + 1]
        - mean_i * sums[0, j + 1]
        - mean_j * (sums[0, i + 1] - mean_i * sums[0, 0])
    )


@_compiled
def _differentiate(sums: Array, normalised: bool, gradient: Array, blocks: Array) -> None:
    """Fill in the `Derivatives` from the moments under `_weights`, given that ∇√q = −½·√q·δY."""
    n, k = gradient.shape
    for node in range(n):
        here = 3 * (node + 1)
        q, overlap, cautious = sums[here], sums[here + 1], sums[here + 2]
        strain = 2 * q - overlap - sums[here - 2]  # √q times minus its second difference
        mean, onward = normalised * q[0, 1:], normalised * sums[here + 3, 0, 1:]
        for i in range(k):
            gradient[node, i] = -2 * (strain[0, i + 1] - mean[i] * strain[0, 0])
            for j in range(k):
                metric = _about(q, i, j, mean[i], mean[j])
                bend = _about(strain, i, j, mean[i], mean[j])
                blocks[node, 0, i, j] = 2 * metric
                blocks[node, 1, i, j] = -_about(overlap, i, j, mean[i], onward[j])
                blocks[node, 2, i, j] = bend - 2 * normalised * strain[0, 0] * metric
                blocks[node, 3, i, j] = _about(cautious, i, j, mean[i], mean[j])


@_compiled
def _newton(
    nodes: Array, rows: Array, products: Array, places: Array, normalised: bool, tolerance: float
) -> tuple[Array, Array, bool]:
    """Return the nodes, their squared segments, and whether that is a clear minimum."""
    n, k = len(nodes) - 2, len(rows) - 1
    roots, squares = _measure(nodes, rows, normalised)
    gradient, blocks = np.empty((n, k)), np.empty((n, 4, k, k))
    for _ in range(_MOST_STEPS):
        sums = _weights(roots, np.zeros(n + 2)) @ products.T
        sums = sums[:, places.ravel()].copy().reshape(-1, k + 1, k + 1)
        _differentiate(sums, normalised, gradient, blocks)
        step, promised = _solved(gradient, blocks, sums, 1.0)
        total = squares.sum()
        done = promised >= 0 and promised <= tolerance * total
        if promised < 0:
            step, promised = _solved(gradient, blocks, sums, 0.0)
        for halvings in range(_MOST_HALVINGS):
            trial = nodes.copy()
            trial[1:-1] += step * 0.5**halvings
            roots, tried = _measure(trial, rows, normalised)
            if done or tried.sum() < total:
                break
        if not tried.sum() < total:
            return nodes, squares, done
        nodes, squares = trial, tried
        if done:
            return nodes, squares, True
    return nodes, squares, False


@_compiled
def _solved(gradient: Array, blocks: Array, sums: Array, exact: float) -> tuple[Array, float]:
    """Return Newton's step, or Gauss-Newton's if not `exact`, and its promise: −1 if indefinite."""
    (n, k), step, promised = gradient.shape, -gradient.ravel(), 0.0
    band = np.zeros((n * k, 2 * k))  # row r holds the Hessian's entries from (r, r) on
    for row in range(n * k):
        own, i = blocks[row // k], row % k
        for j in range(k):
            band[row, k - i + j] = own[1, i, j]
            if j >= i:
                band[row, j - i] = own[0, i, j] + exact * own[2, i, j]
    for row, pivot in enumerate(band):
        if not pivot[0] > _LEAST_PIVOT * sums[3 * (row // k + 1), row % k + 1, row % k + 1]:
            return np.zeros((n, k)), -1.0
        promised += step[row] ** 2 / pivot[0]
        for ahead in range(1, min(2 * k, n * k - row)):
            ratio, later, tail = pivot[ahead] / pivot[0], band[row + ahead], pivot[ahead:]
            step[row + ahead] -= ratio * step[row]
            for entry in range(tail.size):
                later[entry] -= ratio * tail[entry]
    for row in range(n * k - 1, -1, -1):
        for ahead in range(1, min(2 * k, n * k - row)):
            step[row] -= band[row, ahead] * step[row + ahead]
        step[row] /= band[row, 0]
    return step.reshape(n, k), promised
