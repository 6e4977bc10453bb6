"""The model on a cache-sized tile of rows: its cost, and its derivatives in λ."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tmi_xr._arrays import Array, pair_of, pair_products
from tmi_xr._cpu.compiled import draw_cells
from tmi_xr._cpu.products import (
    aligned,
    as_right_operand,
    padded,
    product,
    scatter_matrices,
)
from tmi_xr._model import EXCLUDED, Tile
from tmi_xr._model.missing import Missing
from tmi_xr._passes.plan import Plan

_TILE_CELLS = 2**21
_FEWEST_ROWS = 96  # thinner tiles spend their time reading Y
_TILE_CURVATURE_ENTRIES = 2**21
_GOLDEN = 0.6180339887498949


class Tiler:
    """A fixed Y, laid out for the products that tiles need."""

    def __init__(self, extensive: Array, plan: Plan) -> None:
        self.plan = plan
        self.extensive = aligned(extensive.shape, plan.dtype)
        self.extensive[:] = extensive
        self._free = self.extensive[: plan.n_free].T
        self.reach = float(np.linalg.norm(extensive[: plan.n_free], axis=0).max())
        self.epsilon = float(np.finfo(plan.dtype).eps)
        size, n_states = extensive.shape
        most_rows = max(1, _TILE_CURVATURE_ENTRIES // size**2)
        self._rows = min(max(_FEWEST_ROWS, _TILE_CELLS // n_states), most_rows, 2048)
        self._buffer = aligned((self._rows, n_states), plan.dtype)

    def tiles(self, n_rows: int) -> Iterator[slice]:
        size = -(-n_rows // -(-n_rows // self._rows))
        return (slice(start, start + size) for start in range(0, n_rows, size))

    def evaluate(
        self,
        intensive: Array,
        weight: Array,
        missing: Missing | None = None,
        *,
        scratch: bool = True,
    ) -> Tile:
        """A `scratch` tile lasts until the next such is made."""
        out = self._buffer[: len(intensive)] if scratch else None
        cells = product(intensive.astype(self.plan.dtype), self.extensive, out)
        if missing:
            missing.fill(cells, EXCLUDED)
        return self.plan.family.tile(cells, weight)

    def moments(self, tile: Tile, *, for_curvature: bool = True) -> Array:
        """Return ⟨Y⟩, the model's side of equation 7, and then any means that curvature needs."""
        exact = for_curvature and not self.plan.draws_per_sample
        sums = product(tile.cells, self._with_pairs if exact else self._for_means)
        return sums * (tile.factor / tile.mass)[:, None]

    def curvature(self, tile: Tile, moments: Array, ranks: Array) -> Array:
        """Return each row's Hessian in λ, which is w times its Fisher matrix (equation A1)."""
        n_free = self.plan.n_free
        mean = moments[:, :n_free]
        outer = mean[:, :, None] * mean[:, None, :]
        if self.plan.draws_per_sample:
            spread = self._drawn_spread(tile, mean, moments[:, n_free], ranks)
        else:
            spread = moments.take(n_free + pair_of(n_free), axis=1)
            # Rounding in ⟨YY⟩ − ⟨Y⟩⟨Y⟩ must not leave the result indefinite.
            diagonal = np.einsum("nkk->nk", spread)
            diagonal *= 1 + 8 * self.epsilon
            spread -= outer
        if not self.plan.family.normalised:
            spread += outer
        spread *= tile.mass[:, None, None]
        return spread

    def draw(
        self, cells: Array, ranks: Array, row_rate: Array, column_rate: Array
    ) -> tuple[Array, Array, Array]:
        """Return CSR arrays of a random few of the cells, weighted so that sums are unbiased."""
        row_uniform = _GOLDEN * ranks % 1
        row_rate = np.clip(row_rate, 1e-18, 1e18)
        rest = (row_rate, column_rate, row_uniform, self._column_uniform)
        return draw_cells(cells, *(part.astype(cells.dtype, copy=False) for part in rest))

    def _drawn_spread(self, tile: Tile, mean: Array, mean_leverage: Array, ranks: Array) -> Array:
        unit = tile.factor / tile.mass
        rate = self.plan.draws_per_sample * unit / mean_leverage
        drawn = self.draw(tile.cells, ranks, rate, self._leverage)
        spread = scatter_matrices(*drawn, self._points, padded(mean), self.plan.n_free)
        spread *= unit[:, None, None]
        return spread

    @cached_property
    def _column_uniform(self) -> Array:
        uniform = np.random.default_rng(self.plan.seed).random(len(self._free))
        return uniform[self.plan.state_ranks].astype(self.plan.dtype)

    @cached_property
    def _leverage(self) -> Array:
        return leverage(self._free - self._free.mean(axis=0)).astype(self.plan.dtype)

    @cached_property
    def _points(self) -> Array:
        return padded(self._free)

    @cached_property
    def _for_means(self) -> Array:
        rest = [self._leverage] if self.plan.draws_per_sample else []
        return as_right_operand(np.column_stack([self._free, *rest]))

    @cached_property
    def _with_pairs(self) -> Array:
        return as_right_operand(np.hstack([self._free, pair_products(self._free.T).T]))


def whitening(points: Array) -> Array:
    """Return a matrix that gives points the identity as their second moment, where they vary."""
    values, vectors = np.linalg.eigh((points.T @ points).astype(np.float64) / len(points))
    return vectors / np.sqrt(np.maximum(values, 1e-8 * values[-1] + 1e-100))


def leverage(points: Array, whiten: Array | None = None) -> Array:
    """Return how far out each point lies, scaled to a mean of about 1 and never below ½."""
    white = points @ (whitening(points) if whiten is None else whiten)
    return 0.5 + 0.5 * np.einsum("nk,nk->n", white, white) / points.shape[1]
